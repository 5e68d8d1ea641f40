#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/attempt.h"
#include "executor/tree_part.h"
#include "fused/round.h"
#include "tree/built_source.h"

#define FIRST_ROOM 256
#define MOST_ROWS (1u << 25)
#define FEWEST_BYTES (64 * 1024)

/* Between two looks at the clock, and in one attempt. */
#define ROWS_AT_ONCE 256
#define MOST_STAGED_BYTES (32 * 1024)

/* A row's places in the arrays, while its tree is built and while that is searched. */
#define BYTES_BESIDE_A_ROW (sizeof(Row *) + sizeof(WideKey) + sizeof(GgTarget) + sizeof(uint64))

typedef struct Staging
{
	TreePart *part;
	Row *rows[ROWS_AT_ONCE];
	uint32 count;
} Staging;

void
tree_part_init(TreePart *part, TreeKeys *keys, ScanState *node, ScanCounters *counts)
{
	TupleTableSlot *slot = node->ss_ScanTupleSlot;

	*part = (TreePart){
		keys,
		outerPlanState(node),
		slot,
		counts,
		Max(get_hash_memory_limit() / (keys->spec->siblings + 1), FEWEST_BYTES),
		.memory =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist tree", ALLOCSET_DEFAULT_SIZES),
	};
	rows_init(&part->store, slot->tts_tupleDescriptor, keys->spec->columns);
	rows_init(&part->staged, slot->tts_tupleDescriptor, keys->spec->columns);
}

static void
part_clear(TreePart *part, uint64 first)
{
	rows_reset(&part->store);
	MemoryContextReset(part->memory);
	part->first = first;
	part->room = FIRST_ROOM;
	part->rows = MemoryContextAlloc(part->memory, FIRST_ROOM * sizeof(Row *));
	part->keyed = MemoryContextAlloc(part->memory, FIRST_ROOM * sizeof(WideKey));
	part->count = part->keyed_count = 0;
	part->wild = NIL;
	part->tree = NULL;
	part->is_last = false;
}

static Size
key_bytes(const TreePart *part)
{
	return part->keys->is_open ? part->keys->clauses.layout->rows * sizeof(uint32) : 0;
}

/* A key is kept once by itself, with the allocator's overhead, and once in the tree. */
static bool
part_is_full(const TreePart *part)
{
	return part->count >= MOST_ROWS ||
		   part->store.bytes + part->count * (BYTES_BESIDE_A_ROW + 3 * key_bytes(part)) >=
			   part->limit;
}

static void
row_take(TreePart *part, TupleTableSlot *slot)
{
	uint32 words[GG_MOST_ROWS];
	RowKind kind = tree_key_make(part->keys, slot, words);
	MemoryContext before;

	if (kind == ROW_USELESS)
		return;
	before = MemoryContextSwitchTo(part->memory);
	if (part->count == part->room)
	{
		part->room *= 2;
		part->rows = repalloc_huge(part->rows, part->room * sizeof(Row *));
		part->keyed = repalloc_huge(part->keyed, part->room * sizeof(WideKey));
	}
	if (kind == ROW_WILD)
		part->wild = lappend_int(part->wild, (int) part->count);
	if (kind == ROW_KEYED)
		part->keyed[part->keyed_count++] =
			(WideKey){memcpy(palloc(key_bytes(part)), words, key_bytes(part)), {part->count}};
	part->rows[part->count++] = rows_add(&part->store, slot);
	MemoryContextSwitchTo(before);
}

static void
staged_rows_take(void *argument)
{
	const Staging *staging = argument;
	TreePart *part = staging->part;

	for (uint32 i = 0; i < staging->count; i++)
	{
		row_load(&part->staged, staging->rows[i], part->slot);
		row_take(part, part->slot);
	}
}

/* The source holds pins from one row to the next, so it cannot run inside an attempt. */
static bool
some_rows_read(TreePart *part, bool attempts)
{
	Staging staging;

	staging.part = part;
	staging.count = 0;
	rows_reset(&part->staged);
	for (int i = 0;
		 i < ROWS_AT_ONCE && part->staged.bytes < MOST_STAGED_BYTES && !part_is_full(part); i++)
	{
		TupleTableSlot *slot = ExecProcNode(part->source);

		if ((part->is_last = TupIsNull(slot)))
			break;
		if (attempts)
			staging.rows[staging.count++] = rows_add(&part->staged, slot);
		else
			row_take(part, slot);
	}
	return staging.count == 0 || attempt(staged_rows_take, &staging);
}

/* An index scan might not have reached a wild row, so it could not be given to the distance. */
static PartStatus
rows_read(TreePart *part, bool attempts, double deadline)
{
	while (!part->is_last && !part_is_full(part))
	{
		if (!some_rows_read(part, attempts) || part->keys->is_unusable ||
			(part->keys->spec->replaces_index && part->wild != NIL))
			return PART_UNUSABLE;
		if (!part->is_last && clock_seconds() > deadline)
			return PART_LATE;
	}
	return PART_READY;
}

static int64
key_number(const TreePart *part, uint32 key)
{
	int64 number;

	memcpy(&number, part->keyed[key].words + part->keys->clause.column->part->row, sizeof(number));
	return number;
}

/*
 * A sort would raise an error if any difference overflowed, and then that to the lowest or to the
 * highest key does.  So those two meet every probe.
 */
static void
extreme_key_remove(TreePart *part, bool highest)
{
	MemoryContext before = MemoryContextSwitchTo(part->memory);
	uint32 extreme = 0;

	for (uint32 i = 1; i < part->keyed_count; i++)
		if ((key_number(part, i) > key_number(part, extreme)) == highest)
			extreme = i;
	part->wild = lappend_int(part->wild, (int) part->keyed[extreme].target.block);
	part->keyed[extreme] = part->keyed[--part->keyed_count];
	MemoryContextSwitchTo(before);
}

static bool
sorts_differences(const TreePart *part)
{
	const TreeScanSpec *spec = part->keys->spec;

	return spec->distance != NULL && !spec->replaces_index &&
		   part->keys->clause.column->opclass->family == GG_INTERVALS;
}

static void
tree_build(TreePart *part)
{
	MemoryContext before = MemoryContextSwitchTo(part->memory);
	GgPart column = *part->keys->clause.column->part;
	WideTree *tree;

	part->tree_bytes = wide_tree_bytes(column, part->keyed_count);
	tree = (WideTree *) huge_array(part->tree_bytes);
	wide_tree_build(tree, column, part->keyed, part->keyed_count,
					huge_array(wide_tree_scratch_bytes(column, part->keyed_count)),
					interrupts_check);
	part->tree =
		built_source_create((BuiltTree){tree, part->tree_bytes, cache_new_ids(tree->node_count)});
	part->trees_built++;
	MemoryContextSwitchTo(before);
}

PartStatus
tree_part_read(TreePart *part, bool first, bool attempts, double deadline)
{
	PartStatus status;

	Assert(!part->is_whole && (first || !part->is_last));
	part_clear(part, first ? 0 : part->first + part->count);
	if (first)
		ExecReScan(part->source);
	TIMED(&part->counts->clock, TIME_READ, status = rows_read(part, attempts, deadline));
	if (status != PART_READY)
		return status;
	for (int end = 0; end < 2 && part->keyed_count > 0 && sorts_differences(part); end++)
		extreme_key_remove(part, end);
	if (part->keyed_count > 0)
		TIMED(&part->counts->clock, TIME_BUILD, tree_build(part));
	part->is_whole = first && part->is_last;
	return PART_READY;
}
