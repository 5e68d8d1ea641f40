#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/sortsupport.h"

#include "common/memory.h"
#include "engine/join_filter.h"
#include "engine/packed_tree.h"
#include "fused/dictionary.h"
#include "fused/forms.h"
#include "fused/round.h"

/* With more values than this, to sort them would take longer than to compare those of each pair. */
#define MOST_RANKED 65536

typedef struct Ranked
{
	Datum value;
	int32 *rank;
} Ranked;

static int
ranked_compare(const void *a, const void *b, void *order)
{
	CHECK_FOR_INTERRUPTS();
	return ApplySortComparator(((const Ranked *) a)->value, false, ((const Ranked *) b)->value,
							   false, order);
}

/* Lists an input's values while there is room, with odd ranks for now.  Returns the new count. */
static uint32
ranked_list(Side *sides, uint32 input, Ranked *all, uint32 count)
{
	const Chunk *chunk = &sides[input / GG_SIDE_INPUTS].chunk;

	for (Part *part = chunk->parts; part < chunk->parts + chunk->part_count; part++)
	{
		HeldImage codes = part->images[GG_LINK_INPUTS + input % GG_SIDE_INPUTS];
		HeldImage *map = &part->images[GG_LINK_MAPS + input % GG_SIDE_INPUTS];
		const Dictionary *dictionary = image_dictionary(codes.data, codes.bytes);

		if (codes.data != NULL && map->data == NULL)
			*map = part_allocate(part, dictionary->count * sizeof(int32));
		for (uint32 code = 0; codes.data != NULL && code < dictionary->count; code++)
		{
			((int32 *) map->data)[code] = code == 0 ? GG_NARROW_NULL : GG_NARROW_ODD;
			if (code > 0 && count <= MOST_RANKED)
				all[count++] =
					(Ranked){dictionary_value(dictionary, code), (int32 *) map->data + code};
		}
	}
	return count;
}

/* Returns false if it has left the ranks odd. */
static bool
ranks_give(Side *sides, uint32 number, const Input *input)
{
	Ranked *all = palloc((MOST_RANKED + 1) * sizeof(Ranked));
	uint32 count = ranked_list(sides, input->partner, all, ranked_list(sides, number, all, 0));
	SortSupportData order = {CurrentMemoryContext, input->collation};

	if (count > MOST_RANKED)
		return false;
	PrepareSortSupportFromOrderingOp(input->less, &order);
	qsort_arg(all, count, sizeof(Ranked), ranked_compare, &order);
	for (uint32 i = 0; i < count; i++)
		*all[i].rank =
			i == 0 ? 0 : *all[i - 1].rank + (ranked_compare(&all[i - 1], &all[i], &order) != 0);
	pfree(all);
	return true;
}

static bool
all_ranks_give(Side *sides, const Program *program)
{
	bool all_given = true;

	for (uint32 side = 0; side < GG_SIDES; side++)
		for (uint32 i = side * GG_SIDE_INPUTS;
			 i < side * GG_SIDE_INPUTS + program->input_counts[side]; i++)
			if (program->inputs[i].use == USE_RANK && OidIsValid(program->inputs[i].less))
				all_given &= ranks_give(sides, i, &program->inputs[i]);
	return all_given;
}

/* A stripe goes by the row's place in the heap, as two workers may cut a run in different ways. */
static bool
row_is_scanned(const Side *side, const Part *part, uint32 row, GgVerdict verdict)
{
	bool is_striped = side_stripes(side) > 1;
	PlanState *scan = &part->leaf->scan->ps;
	TupleTableSlot *slot = part->leaf->slot;

	if (verdict == GG_MISS || (verdict == GG_CERTAIN && !is_striped))
		return verdict == GG_CERTAIN;
	CHECK_FOR_INTERRUPTS();
	segment_row(part->segment, row, slot);
	if (is_striped && (ItemPointerGetBlockNumber(&slot->tts_tid) * 7 +
					   ItemPointerGetOffsetNumber(&slot->tts_tid)) %
							  side->spec->stripes !=
						  part->stripe)
		return false;
	scan->ps_ExprContext->ecxt_scantuple = slot;
	return verdict == GG_CERTAIN || ExecQualAndReset(scan->qual, scan->ps_ExprContext);
}

/* Kernels run only the probe side's filter, and only where that cannot be doubtful. */
static bool
needs_mask(const Side *side, const Part *part, uint32 filter, bool has_odd)
{
	if (part->leaf->scan == NULL)
		return false;
	if (!part->leaf->fuses_filter || side_stripes(side) > 1)
		return true;
	return filter != GG_PASSES && (side->number == GG_BUILD_SIDE || has_odd || part->has_odd);
}

static void
masks_make(Side *side, GgJoin *join, uint32 filter, bool has_odd)
{
	for (uint32 i = 0; i < side->chunk.part_count; i++)
	{
		Part *part = &side->chunk.parts[i];
		HeldImage *mask = &part->images[GG_LINK_MASK];

		if (mask->data == NULL && needs_mask(side, part, filter, has_odd))
		{
			uint8 *rows = (uint8 *) (*mask = part_allocate(part, part->segment->count)).data;

			if (part->leaf->fuses_filter)
				segment_filter(join, &join_segments(join, side->number)[i], filter, rows);
			else
				memset(rows, GG_DOUBTFUL, part->segment->count);
			for (uint32 row = 0; row < part->segment->count; row++)
				rows[row] = row_is_scanned(side, part, row, rows[row]);
		}
		((GgSegment *) join_segments(join, side->number))[i].links[GG_LINK_MASK] =
			(uintptr_t) mask->data;
	}
}

ImageName
tree_name(const Chunk *chunk, uint32 kinds)
{
	uint64 form = form_id(FORM_TREE, kinds, 0);
	StringInfoData name;

	initStringInfo(&name);
	appendBinaryStringInfo(&name, (char *) &form, sizeof(form));
	for (const Part *part = chunk->parts; part < chunk->parts + chunk->part_count; part++)
	{
		const HeldImage *mask = &part->images[GG_LINK_MASK];
		uint64 head[] = {part->images[GG_LINK_KEYS].id, mask->bytes};

		if (!part->images[GG_LINK_KEYS].is_shared)
			return (ImageName){0};
		appendBinaryStringInfo(&name, (char *) head, sizeof(head));
		if (mask->data != NULL)
			appendBinaryStringInfo(&name, mask->data, (int) mask->bytes);
	}
	return (ImageName){name.data, name.len};
}

/* Lists the keys that go into the tree, and sets *srid to that of the first.  Returns their count.
 */
static uint32
tree_keys_list(const Chunk *chunk, uint32 kinds, GgKeyRow *keys, int32 *srid)
{
	uint32 count = 0;

	*srid = NO_SRID;
	for (uint32 i = 0; i < chunk->part_count; i++)
	{
		const Part *part = &chunk->parts[i];
		const GgKeyImage *image = (const GgKeyImage *) part->images[GG_LINK_KEYS].data;
		const char *mask = part->images[GG_LINK_MASK].data;

		*srid = *srid == NO_SRID ? image->srid : *srid;
		for (uint32 position = 0; position < part->segment->count; position++)
		{
			GgKeyRow key = probe_key(image, i << GG_ROW_BITS | position);

			if (image->srid != *srid && key_kind(&key) > GG_KEY_OTHER)
				key = key_of_box(GG_KEY_OTHER, key_box(&key, 0), key.place & GG_PLACE);
			keys[count] = key;
			count += (kinds >> key_kind(&key) & 1) && (mask == NULL || mask[place_row(key.place)]);
		}
	}
	return count;
}

void
interrupts_check(void)
{
	CHECK_FOR_INTERRUPTS();
}

/* A search for the nearest returns any row, if it has to. */
static void
tree_make(Chunk *chunk, const GgJoin *join)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist tree", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before = MemoryContextSwitchTo(memory);
	uint32 kinds = join->test == GG_TEST_NEAREST
					   ? ~0u
					   : ~0u << (key_may_match(join, GG_KEY_EMPTY) ? GG_KEY_EMPTY : GG_KEY_WILD);
	ImageName name = tree_name(chunk, kinds);

	if (!holder_find(chunk->holder, name, &chunk->tree))
	{
		GgKeyRow *keys = (GgKeyRow *) huge_array(chunk->row_count * sizeof(GgKeyRow));
		int32 srid;
		uint32 count = tree_keys_list(chunk, kinds, keys, &srid);
		char *tree = huge_array(packed_tree_bytes(count));

		packed_tree_build((GgPackedTree *) tree, keys, count, srid,
						  huge_array(packed_tree_scratch_bytes(count)), interrupts_check);
		chunk->tree = holder_store(chunk->holder, name, tree, packed_tree_bytes(count));
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(memory);
}

static void
shapes_complete(Side *sides, const Condition *condition)
{
	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		if (sides[1 - side].chunk.kinds & 1u << GG_KEY_POINT)
			side_load_shapes(&sides[side], GG_LINK_POINT_TARGETS, condition->point_targets[side]);
		if (sides[1 - side].chunk.kinds & 1u << GG_KEY_BOX)
			side_load_shapes(&sides[side], GG_LINK_SHAPES, condition->shapes);
	}
}

static void
segments_link(JoinJob *job, const Side *sides)
{
	GgSegment *segment = (GgSegment *) (job->join + 1);
	const HeldImage **images = job->images;

	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		const Chunk *chunk = &sides[side].chunk;

		job->join->segment_counts[side] = chunk->part_count;
		job->row_counts[side] = chunk->row_count;
		for (const Part *part = chunk->parts; part < chunk->parts + chunk->part_count;
			 part++, segment++)
		{
			*segment = (GgSegment){part->first, part->segment->count};
			for (int link = 0; link < GG_LINKS; link++)
				segment->links[link] = (uintptr_t) part->images[link].data;
			*images++ = part->images;
			job->join->flags |= part->has_odd ? GG_JOIN_HAS_ODD : 0;
		}
	}
}

JoinJob
round_prepare(Side *sides, const Program *program, const Condition *condition)
{
	Chunk *build = &sides[GG_BUILD_SIDE].chunk;
	uint32 parts = sides[GG_PROBE_SIDE].chunk.part_count + build->part_count;
	JoinJob job = {batch_array(sizeof(GgJoin) + parts * sizeof(GgSegment)),
				   palloc(parts * sizeof(HeldImage *))};
	bool has_odd = !all_ranks_give(sides, program) || program->has_odd_constant;
	bool has_shapes = condition->shapes != NULL &&
					  (sides[GG_PROBE_SIDE].chunk.kinds & build->kinds & 1u << GG_KEY_BOX);
	bool is_nearest = program->join->test == GG_TEST_NEAREST;
	const GgPackedTree *tree;

	shapes_complete(sides, condition);
	*job.join = *program->join;
	job.join->flags |= has_odd ? GG_JOIN_HAS_ODD : 0;
	segments_link(&job, sides);
	for (uint32 side = 0; side < GG_SIDES; side++)
		masks_make(&sides[side], job.join, program->scan_filters[side], has_odd);
	if (condition->wide != NULL)
		return job;
	if (build->tree.data == NULL)
		tree_make(build, job.join);
	job.tree = build->tree;
	tree = (const GgPackedTree *) build->tree.data;
	job.join->tree = (uintptr_t) tree;
	job.join->keep = Min((uint32) program->spec->keep, tree->count);
	job.kind_flags = GG_JOIN | (is_nearest ? GG_ORDERED : 0) |
					 ((is_nearest ? tree->kinds & 1u << GG_KEY_BOX : has_shapes) ? GG_RELATE : 0);
	job.stripes = side_stripes(&sides[GG_PROBE_SIDE]);
	job.is_empty = tree->count == 0 || job.row_counts[GG_PROBE_SIDE] == 0 || condition->is_null;
	return job;
}
