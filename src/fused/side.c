#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "rewrite/rewriteManip.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "common/memory.h"
#include "kernels/prefetch.h"
#include "fused/dictionary.h"
#include "fused/side.h"

#define FEWEST_SEGMENT_ROWS 512
#define MOST_CHUNK_ROWS (1u << 27)

/* A private chunk is read in so many segments, so that the last does not overfill it by much. */
#define SEGMENTS_A_CHUNK 4

static void
leaf_open(Leaf *leaf, const Side *side, PlanState *child)
{
	const FusedSpec *spec = side->spec;
	bool reads_heap = side->reads_heap;
	ListCell *cell;

	if (reads_heap && !IsA(child, SeqScanState))
		elog(ERROR, "a table of a gpugist join has no sequential scan");
	leaf->scan = reads_heap ? (ScanState *) child : NULL;
	leaf->slot = reads_heap
					 ? leaf->scan->ss_ScanTupleSlot
					 : ExecInitExtraTupleSlot(child->state, child_rows_descriptor(side->rows),
											  &TTSOpsMinimalTuple);
	leaf->attributes = palloc0((list_length(spec->column_places) + 1) * sizeof(AttrNumber));
	foreach(cell, spec->column_places)
	{
		int column = foreach_current_index(cell) + 1, place = lfirst_int(cell);

		if (column_side(spec, column) == side->number && reads_heap)
			place =
				castNode(Var, list_nth_node(TargetEntry, child->plan->targetlist, place - 1)->expr)
					->varattno;
		leaf->attributes[column] = (AttrNumber) place;
	}
}

/* Decoding a numeric or an interval takes longer than finding it in a dictionary. */
static Output
output_make(int column, TupleDesc columns)
{
	Form_pg_attribute attribute = TupleDescAttr(columns, column - 1);
	ValueForm form = value_form(attribute->atttypid, attribute->atttypmod);

	if (!attribute->attbyval)
		form = (ValueForm){.coding = CODING_NONE};
	return (Output){column, form,
					form.coding == CODING_NONE || value_is_narrow(&form) ? sizeof(int32)
																		 : sizeof(int64)};
}

void
side_open(Side *side, uint32 number, const FusedSpec *spec, PlanState *child, List *keys,
		  const Bitmapset *outputs, TupleDesc columns, bool returns_many, ScanCounters *counts)
{
	const SideSpec *own = &spec->sides[number];
	AppendState *append = own->reads_heap && IsA(child, AppendState) ? (AppendState *) child : NULL;
	int column_count = list_length(spec->column_sides);

	*side = (Side){number,
				   spec,
				   child,
				   child_rows_open(child, spec, number, keys),
				   own->reads_heap,
				   own->has_points,
				   counts,
				   .leaf_count = append != NULL ? append->as_nplans : 1,
				   .columns = palloc(column_count * sizeof(int)),
				   .outputs = palloc(column_count * sizeof(Output)),
				   .images_outputs = returns_many && own->images_output &&
									 (own->reads_heap || spec->is_unindexed)};
	side->leaves = palloc0(side->leaf_count * sizeof(Leaf));
	for (int i = 0; i < side->leaf_count; i++)
		leaf_open(&side->leaves[i], side, append != NULL ? append->appendplans[i] : child);
	for (int column = 1; column <= column_count; column++)
	{
		if (column_side(spec, column) != number)
			continue;
		side->columns[side->column_count++] = column;
		if (bms_is_member(column, outputs))
			side->outputs[side->output_count++] = output_make(column, columns);
	}
	side->chunk.memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist chunk", ALLOCSET_DEFAULT_SIZES);
}

static List *
leaf_filter(const Leaf *leaf)
{
	const Scan *scan = (Scan *) leaf->scan->ps.plan;
	List *filter = copyObject(scan->plan.qual);

	ChangeVarNodes((Node *) filter, (int) scan->scanrelid, 1, 0);
	return filter;
}

void
side_compile(Side *side, Program *program)
{
	List *filter;
	bool is_fused;

	if (!side->reads_heap || side->leaf_count == 0)
		return;
	filter = leaf_filter(&side->leaves[0]);
	is_fused = program_add_scan_filter(program, side->number, filter);
	for (int i = 0; i < side->leaf_count; i++)
		side->leaves[i].fuses_filter = is_fused && equal(filter, leaf_filter(&side->leaves[i]));
}

void
side_take_child_rows(Side *side, Program *program)
{
	MemoryContext before = MemoryContextSwitchTo(side->child->state->es_query_cxt);

	Assert(side->number == GG_PROBE_SIDE && !side->has_begun);
	if (side->reads_heap)
	{
		side->reads_heap = side->images_outputs = false;
		side->leaf_count = 1;
		leaf_open(side->leaves = palloc0(sizeof(Leaf)), side, side->child);
		program->join->scan_filter = program->scan_filters[GG_PROBE_SIDE] = GG_PASSES;
	}
	MemoryContextSwitchTo(before);
}

HeldImage
part_keys(const Side *side, const Part *part, const ColumnForm *form)
{
	const SideSpec *spec = &side->spec->sides[side->number];

	return segment_columns(part->segment, part->leaf->attributes[spec->key],
						   part->leaf->attributes[spec->high], form);
}

HeldImage
part_allocate(const Part *part, Size bytes)
{
	MemoryContext before = MemoryContextSwitchTo(holder_memory(part->segment->holder));
	HeldImage image = {.bytes = TYPEALIGN(GG_ROW_BYTES, bytes)};

	image.data = memset(batch_array(image.bytes), 0, image.bytes);
	MemoryContextSwitchTo(before);
	return image;
}

/* Returns the image of an input or an output, without the part that only the host reads. */
static HeldImage
column_image(const Part *part, AttrNumber attribute, AttrNumber second, const ValueForm *form)
{
	HeldImage image =
		segment_columns(part->segment, attribute, second,
						form->coding != CODING_NONE ? &form->form : dictionary_form());

	image.bytes =
		input_bytes(part->segment->count, form->coding == CODING_NONE || value_is_narrow(form));
	return image;
}

static HeldImage
lookups_map(const Part *part, const Input *input, HeldImage codes, ExprContext *context)
{
	const Dictionary *dictionary = image_dictionary(codes.data, codes.bytes);
	HeldImage map = part_allocate(part, dictionary->count * sizeof(int32));

	for (uint32 code = !dictionary->has_null; code < dictionary->count; code++)
	{
		CHECK_FOR_INTERRUPTS();
		((int32 *) map.data)[code] =
			input_look_up(input, dictionary_value(dictionary, code), code == 0, context);
	}
	return map;
}

static void
inputs_load(const Side *side, Part *part, const ChunkRequest *request)
{
	for (uint32 i = 0; i < request->program->input_counts[side->number]; i++)
	{
		const Input *input = &request->program->inputs[side->number * GG_SIDE_INPUTS + i];
		bool is_scanned = input->column->varno != INDEX_VAR;
		HeldImage *image = &part->images[GG_LINK_INPUTS + i];

		if (is_scanned && !part->leaf->fuses_filter)
			continue;
		*image = column_image(
			part,
			is_scanned ? input->column->varattno : part->leaf->attributes[input->column->varattno],
			input->subtrahend != NULL ? part->leaf->attributes[input->subtrahend->varattno] : 0,
			&input->form);
		if (input->use == USE_VALUE)
			part->has_odd |= value_image_has_odd(image->data, image->bytes);
		else if (input->use == USE_LOOKUP)
			part->images[GG_LINK_MAPS + i] = lookups_map(part, input, *image, request->context);
	}
}

static uint32
part_kinds(const Part *part)
{
	const GgKeyImage *keys = (const GgKeyImage *) part->images[GG_LINK_KEYS].data;

	return keys != NULL ? keys->kinds : 0;
}

static void
shapes_load(const Side *side, Part *part, uint32 link, const ColumnForm *form)
{
	if (form != NULL && part->images[link].data == NULL && (part_kinds(part) & 1u << GG_KEY_BOX))
		part->images[link] = part_keys(side, part, form);
}

void
side_load_shapes(Side *side, uint32 link, const ColumnForm *form)
{
	for (uint32 i = 0; i < side->chunk.part_count; i++)
		shapes_load(side, &side->chunk.parts[i], link, form);
}

/* The shapes that are likely to be needed come now, so that they count towards the chunk's size. */
static void
part_load(const Side *side, Part *part, const ChunkRequest *request)
{
	const Condition *condition = request->condition;
	const AttrNumber *attributes = part->leaf->attributes;

	if (condition->keys[side->number] != NULL)
		part->images[GG_LINK_KEYS] = part_keys(side, part, condition->keys[side->number]);
	if (request->meets_points)
		shapes_load(side, part, GG_LINK_POINT_TARGETS, condition->point_targets[side->number]);
	else
		shapes_load(side, part, GG_LINK_SHAPES, condition->shapes);
	inputs_load(side, part, request);
	if (!side->images_outputs)
		return;
	part->outputs = palloc(side->output_count * sizeof(HeldImage));
	for (int i = 0; i < side->output_count; i++)
		part->outputs[i] =
			column_image(part, attributes[side->outputs[i].column], 0, &side->outputs[i].form);
}

static void
scans_begin(Side *side)
{
	MemoryContext before = MemoryContextSwitchTo(side->child->state->es_query_cxt);

	for (int i = 0; i < side->leaf_count && side->leaves[i].scan != NULL; i++)
	{
		Leaf *leaf = &side->leaves[i];

		leaf->heap = heap_segments_begin(leaf->scan->ss_currentRelation,
										 side->child->state->es_snapshot, side->counts);
		leaf->run_count =
			side->shared != NULL ? side->shared->run_counts[i] : heap_run_count(leaf->heap);
	}
	side->has_begun = true;
	MemoryContextSwitchTo(before);
}

/* Starts the next unit, and returns false if there is none. */
static bool
unit_start(Side *side)
{
	uint32 unit =
		side->shared != NULL ? pg_atomic_fetch_add_u32(&side->shared->next, 1) : side->next_unit++;
	uint32 run = unit / side_stripes(side);

	side->stripe = (int) (unit % side_stripes(side));
	for (Leaf *leaf = side->leaves; leaf < side->leaves + side->leaf_count;
		 run -= leaf++->run_count)
		if (run < leaf->run_count)
		{
			side->leaf = leaf;
			heap_run_start(leaf->heap, run);
			return true;
		}
	return false;
}

/* Parallel workers take ever fewer units at a time, so that they end together. */
static uint32
units_to_take(const Side *side)
{
	int64 left = 0;

	if (side->shared == NULL)
		return PG_UINT32_MAX;
	for (int i = 0; i < side->leaf_count; i++)
		left += (int64) side->leaves[i].run_count * side_stripes(side);
	left -= pg_atomic_read_u32(&side->shared->next);
	return (uint32) Max(left / 2 / side->shared->processes, 1);
}

/* Returns NULL at the end of the tables, which it notes, or of the units. */
static Segment *
heap_segment_next(Side *side, uint32 most_rows, uint32 *units)
{
	Segment *segment;

	while (side->leaf == NULL || (segment = heap_run_next(side->leaf->heap, most_rows)) == NULL)
	{
		side->leaf = NULL;
		if ((*units)-- == 0 || (side->chunk.is_last = !unit_start(side)))
			return NULL;
	}
	return segment;
}

static Segment *
copies_next(Side *side, uint32 most_rows, Size most_bytes)
{
	Segment *segment = NULL;

	side->leaf = side->leaves;
	while (!side->chunk.is_last &&
		   (segment == NULL ||
			(segment->count < most_rows && holder_bytes(segment->holder).own < most_bytes)))
	{
		TupleTableSlot *row = child_rows_next(side->rows);

		side->chunk.is_last = row == NULL;
		if (side->chunk.is_last)
			break;
		if (segment == NULL)
			segment = segment_of_copies(side->leaf->slot->tts_tupleDescriptor, side->counts);
		segment_append(segment, row);
	}
	return segment;
}

static void
chunk_free(Side *side)
{
	for (int i = 0; i < side->leaf_count; i++)
		ExecClearTuple(side->leaves[i].slot);
	for (uint32 i = 0; i < side->chunk.part_count; i++)
		segment_free(side->chunk.parts[i].segment);
	MemoryContextReset(side->chunk.memory);
	side->chunk = (Chunk){side->chunk.memory};
}

void
side_rewind(Side *side)
{
	chunk_free(side);
	for (int i = 0; i < side->leaf_count; i++)
	{
		if (side->leaves[i].heap != NULL)
			heap_segments_end(side->leaves[i].heap);
		side->leaves[i].heap = NULL;
	}
	child_rows_rewind(side->rows);
	side->has_begun = false;
	side->next_unit = 0;
	side->leaf = NULL;
}

static void
bytes_add(HolderBytes *total, const ImageHolder *holder)
{
	HolderBytes more = holder_bytes(holder);

	*total = (HolderBytes){total->shared + more.shared, total->own + more.own};
}

HolderBytes
side_bytes(const Side *side)
{
	HolderBytes total = {0};

	for (uint32 i = 0; i < side->chunk.part_count; i++)
		bytes_add(&total, side->chunk.parts[i].segment->holder);
	if (side->chunk.holder != NULL)
		bytes_add(&total, side->chunk.holder);
	return total;
}

static void
chunk_fill(Side *side, const ChunkRequest *request)
{
	const SideSpec *spec = &side->spec->sides[side->number];
	Size segment_bytes = request->most.own / SEGMENTS_A_CHUNK;
	uint32 most_rows =
		(uint32) Min(Max(segment_bytes / spec->row_bytes, FEWEST_SEGMENT_ROWS), SEGMENT_MOST_ROWS);
	uint32 units = units_to_take(side), room = 8;
	Size most_shared = request->most.shared / (side->shared != NULL ? side->shared->processes : 1);
	Chunk *chunk = &side->chunk;
	HolderBytes bytes = {0};

	chunk->parts = palloc(room * sizeof(Part));
	while (bytes.own < request->most.own && bytes.shared < most_shared &&
		   chunk->part_count < GG_MOST_SEGMENTS &&
		   chunk->row_count < (request->takes_one_row ? 1 : MOST_CHUNK_ROWS))
	{
		Segment *segment =
			side->reads_heap
				? heap_segment_next(side, most_rows, &units)
				: copies_next(side, request->takes_one_row ? 1 : most_rows, segment_bytes);
		Part *part;

		if (segment == NULL)
			break;
		if (chunk->part_count == room)
			chunk->parts = repalloc(chunk->parts, (room *= 2) * sizeof(Part));
		part = &chunk->parts[chunk->part_count++];
		*part = (Part){segment, side->leaf, chunk->row_count, .stripe = side->stripe};
		part_load(side, part, request);
		chunk->row_count += segment->count;
		chunk->kinds |= part_kinds(part);
		bytes_add(&bytes, segment->holder);
	}
}

/*
 * Every worker reads the whole build side, and would make each missing image beside the others.  So
 * they first share out its runs, and leave their images in the cache.
 */
static void
imaging_share(Side *side, const ChunkRequest *request)
{
	uint32 run = pg_atomic_fetch_add_u32(request->next_to_image, 1), first = 0;

	for (Leaf *leaf = side->leaves; leaf < side->leaves + side->leaf_count;
		 first += leaf++->run_count)
		for (; run < first + leaf->run_count;
			 run = pg_atomic_fetch_add_u32(request->next_to_image, 1))
		{
			Part part = {heap_run_shared(leaf->heap, run - first), leaf};

			if (part.segment == NULL)
				continue;
			part_load(side, &part, request);
			segment_free(part.segment);
		}
}

void
side_advance(Side *side, const ChunkRequest *request)
{
	MemoryContext before;

	if (side->chunk.is_last)
		side_rewind(side);
	chunk_free(side);
	side->chunk.is_first = !side->has_begun;
	if (!side->has_begun)
		scans_begin(side);
	before = MemoryContextSwitchTo(side->chunk.memory);
	side->chunk.holder = holder_create();
	if (request->next_to_image != NULL && side->reads_heap && side->chunk.is_first)
		imaging_share(side, request);
	chunk_fill(side, request);
	MemoryContextSwitchTo(before);
}

/* Returns false for an odd value. */
static inline bool
output_read(const Output *output, HeldImage image, uint32 row, Datum *value, bool *is_null)
{
	int64 number;

	if (output->form.coding == CODING_NONE)
	{
		uint32 code = ((const uint32 *) image.data)[row];

		*is_null = code == 0;
		*value = dictionary_value(image_dictionary(image.data, image.bytes), code);
		return true;
	}
	number = output->row_bytes == sizeof(int32) ? narrow_widen(((const int32 *) image.data)[row])
												: ((const int64 *) image.data)[row];
	*is_null = number == GG_NULL;
	*value = number > GG_ODD ? value_decode(&output->form, number) : 0;
	return number != GG_ODD;
}

void
side_row(const Side *side, uint32 place, bool whole, TupleTableSlot *scan_tuple)
{
	Datum *values = scan_tuple->tts_values - 1;
	bool *nulls = scan_tuple->tts_isnull - 1;
	bool is_read = !whole && (side->images_outputs || side->output_count == 0);
	const Part *part;

	if (place == GG_NO_ROW)
	{
		for (int i = 0; i < side->column_count; i++)
			nulls[side->columns[i]] = true;
		return;
	}
	part = &side->chunk.parts[place_segment(place)];
	for (int i = 0; is_read && i < side->output_count; i++)
		is_read = output_read(&side->outputs[i], part->outputs[i], place_row(place),
							  &values[side->outputs[i].column], &nulls[side->outputs[i].column]);
	if (is_read)
		return;
	segment_row(part->segment, place_row(place), part->leaf->slot);
	for (int i = 0; i < side->column_count; i++)
		values[side->columns[i]] = slot_getattr(
			part->leaf->slot, part->leaf->attributes[side->columns[i]], &nulls[side->columns[i]]);
}

void
side_row_prefetch(const Side *side, uint32 place)
{
	for (int i = 0; side->images_outputs && place != GG_NO_ROW && i < side->output_count; i++)
		PREFETCH(side->chunk.parts[place_segment(place)].outputs[i].data +
				 (Size) place_row(place) * side->outputs[i].row_bytes);
}

Size
side_shared_size(const Side *side)
{
	return MAXALIGN(sizeof(SharedRuns) + side->leaf_count * sizeof(uint32));
}

void
side_shared_init(const Side *side, SharedRuns *shared, int processes)
{
	pg_atomic_init_u32(&shared->next, 0);
	pg_atomic_init_u32(&shared->next_to_image, 0);
	shared->processes = processes;
	for (int i = 0; i < side->leaf_count && side->leaves[i].scan != NULL; i++)
		shared->run_counts[i] =
			runs_of_pages(RelationGetNumberOfBlocks(side->leaves[i].scan->ss_currentRelation));
}
