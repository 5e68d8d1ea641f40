#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "engine/join_search.h"
#include "fused/dictionary.h"
#include "fused/folds.h"
#include "fused/groups.h"

/* A table of all slots has no more than this, or than twice the rows. */
#define MOST_EMPTY_SLOTS 65536

/* A device has copies of a table up to these limits. */
#define MOST_COPIES 256
#define MOST_COPIED_WORDS 65536

typedef struct SlotPlace
{
	uint64 slot;
	uint32 place;
	char status;
} SlotPlace;

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE SlotPlace
#define SH_KEY_TYPE uint64
#define SH_KEY slot
#define SH_HASH_KEY(table, key) ((uint32) ((key) *UINT64CONST(0x9e3779b97f4a7c15) >> 32))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct GroupKey
{
	Var *column;
	uint32 side, input;
	Coder coder;
	uint64 radix, stride;
} GroupKey;

struct Groups
{
	List *aggregates;
	int first_state; /* the column of the first */
	GroupKey keys[GG_MOST_GROUP_KEYS];
	int key_count;
	uint32 fold_count;
	bool folds_on_host;
	FormulaColumns *formulas; /* NULL if there are none */
	Size most_bytes;
	MemoryContext code_memory[GG_SIDES], table_memory;

	bool is_laid_out;
	uint32 build_rows; /* if not 0, the build row's number stands for that side's keys */
	double slot_count;

	/* Without `places`, a slot is its own place. */
	FoldCell *cells;
	slots_hash *places;
	uint64 *slots; /* by place */
	uint32 used, room, returned;
};

Groups *
groups_compile(Program *program, List *columns, List *arguments, List *filters)
{
	Groups *groups = palloc0(sizeof(Groups));
	ListCell *cell, *filter;

	groups->first_state = list_length(program->spec->column_sides) + 1;
	if (list_length(program->spec->group_columns) > (int) GG_MOST_GROUP_KEYS)
		return NULL;
	foreach(cell, program->spec->group_columns)
	{
		GroupKey *key = &groups->keys[groups->key_count++];

		key->column = makeVarFromTargetEntry(INDEX_VAR, list_nth(columns, lfirst_int(cell) - 1));
		key->side = column_side(program->spec, lfirst_int(cell));
		key->input = program_add_input(program, (Input){USE_GROUP, key->column}, key->side);
		if (key->input == GG_NO_INPUT)
			return NULL;
	}
	aggregates_begin(program);
	forboth(cell, arguments, filter, filters)
	{
		const TargetEntry *entry =
			list_nth(columns, groups->first_state - 1 + foreach_current_index(cell));

		groups->aggregates =
			lappend(groups->aggregates, aggregate_compile(program, castNode(Aggref, entry->expr),
														  lfirst(cell), lfirst(filter)));
		if (llast(groups->aggregates) == NULL)
			return NULL;
	}
	groups->fold_count = program->join->fold_count;
	groups->folds_on_host = program->folds_on_host;
	groups->formulas = program->join->formula_count > 0 ? palloc(sizeof(FormulaColumns)) : NULL;
	return groups;
}

static void
codes_reset(Groups *groups, uint32 side)
{
	MemoryContext before = MemoryContextSwitchTo(groups->code_memory[side]);

	MemoryContextReset(groups->code_memory[side]);
	for (GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
		if (key->side == side)
			key->coder = coder_make(get_typlen(key->column->vartype),
									get_typbyval(key->column->vartype), side == GG_PROBE_SIDE);
	MemoryContextSwitchTo(before);
	groups->is_laid_out = false;
}

void
groups_reset(Groups *groups)
{
	for (uint32 side = 0; side < GG_SIDES; side++)
		codes_reset(groups, side);
	MemoryContextReset(groups->table_memory);
	groups->used = groups->returned = 0;
}

void
groups_start(Groups *groups, Size most_bytes)
{
	groups->most_bytes = most_bytes;
	for (uint32 side = 0; side < GG_SIDES; side++)
		groups->code_memory[side] =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist codes", ALLOCSET_DEFAULT_SIZES);
	groups->table_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist groups", ALLOCSET_DEFAULT_SIZES);
	groups_reset(groups);
}

/* The probe side's codes have copies of their values, and last while they are few. */
bool
groups_outlast_no_chunk(const Groups *groups, uint32 side)
{
	return side == GG_BUILD_SIDE ||
		   MemoryContextMemAllocated(groups->code_memory[side], false) > groups->most_bytes / 2;
}

void
groups_meet_chunk(Groups *groups, Side *side)
{
	if (groups_outlast_no_chunk(groups, side->number))
		codes_reset(groups, side->number);
	for (GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
		for (uint32 i = 0; key->side == side->number && i < side->chunk.part_count; i++)
		{
			Part *part = &side->chunk.parts[i];
			HeldImage codes = part->images[GG_LINK_INPUTS + key->input % GG_SIDE_INPUTS];
			const Dictionary *dictionary = image_dictionary(codes.data, codes.bytes);
			HeldImage map = part_allocate(part, dictionary->count * sizeof(int32));

			CHECK_FOR_INTERRUPTS();
			for (uint32 code = 1; code < dictionary->count; code++)
				((uint32 *) map.data)[code] =
					coder_add(&key->coder, dictionary_value(dictionary, code));
			part->images[GG_LINK_MAPS + key->input % GG_SIDE_INPUTS] = map;
		}
}

bool
groups_fit(const Groups *groups)
{
	for (const GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
		if (key->coder.count > key->radix)
			return false;
	return groups->is_laid_out;
}

static Size
slot_bytes(const Groups *groups)
{
	return groups->fold_count * sizeof(FoldCell);
}

static void
strides_choose(Groups *groups, const Side *sides)
{
	uint32 build_rows = sides[GG_BUILD_SIDE].chunk.row_count;
	double build_slots = 1;

	for (GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
	{
		key->radix = sides[key->side].chunk.is_last || key->side == GG_BUILD_SIDE
						 ? key->coder.count
						 : pg_nextpower2_32(key->coder.count);
		build_slots *= key->side == GG_BUILD_SIDE ? (double) key->radix : 1;
	}
	groups->build_rows = build_slots > build_rows + 1.0 ? build_rows : 0;
	groups->slot_count = groups->build_rows + 1.0;
	for (GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
	{
		key->stride = key->side == GG_BUILD_SIDE && groups->build_rows > 0
						  ? 0
						  : (uint64) fmin(groups->slot_count, 0x1p53);
		groups->slot_count *= key->stride > 0 ? (double) key->radix : 1;
	}
}

static void
table_lay_out(Groups *groups, const Side *sides)
{
	double rows =
		(double) sides[GG_PROBE_SIDE].chunk.row_count + sides[GG_BUILD_SIDE].chunk.row_count;
	MemoryContext before = MemoryContextSwitchTo(groups->table_memory);
	bool has_all;

	MemoryContextReset(groups->table_memory);
	strides_choose(groups, sides);
	has_all = groups->slot_count <= Max(MOST_EMPTY_SLOTS, 2 * rows) &&
			  groups->slot_count * (double) slot_bytes(groups) <=
				  (double) Min(groups->most_bytes, MaxAllocSize);
	groups->room = has_all ? (uint32) groups->slot_count : 2 * JOIN_BATCH;
	groups->cells = palloc0(groups->room * slot_bytes(groups));
	groups->places = has_all ? NULL : slots_create(CurrentMemoryContext, groups->room, NULL);
	groups->slots = has_all ? NULL : palloc(groups->room * sizeof(uint64));
	groups->used = 0;
	groups->is_laid_out = true;
	MemoryContextSwitchTo(before);
}

/* Where a slot's number would not be exact, no pair is folded. */
void
groups_prepare(Groups *groups, const Side *sides, GgJoin *join)
{
	if (!groups_fit(groups))
		table_lay_out(groups, sides);
	if (groups->build_rows > 0)
		join->group_keys[join->group_key_count++] = (GgGroupKey){1, GG_NO_INPUT};
	for (const GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
		if (key->stride > 0)
			join->group_keys[join->group_key_count++] = (GgGroupKey){key->stride, key->input};
	join->copies = groups->slot_count < 0x1p53;
	if (groups->places != NULL || groups->folds_on_host)
		return;
	join->flags |= GG_JOIN_FOLDS;
	join->slot_count = groups->room;
	while (join->copies < MOST_COPIES &&
		   (uint64) 2 * join->copies * join->slot_count * join->slot_words <= MOST_COPIED_WORDS)
		join->copies *= 2;
}

/* The arrays double, and so does the hash table, which is never under half full by much. */
bool
groups_have_room(const Groups *groups)
{
	Size bytes = slot_bytes(groups) + sizeof(uint64) + 2 * sizeof(SlotPlace);

	return groups->places == NULL || groups->used + JOIN_BATCH <= groups->room ||
		   2 * groups->room * bytes <= Min(groups->most_bytes, MaxAllocSize);
}

static uint32
place_find(Groups *groups, uint64 slot)
{
	bool found;
	SlotPlace *entry = slots_insert(groups->places, slot, &found);

	if (found)
		return entry->place;
	if (groups->used == groups->room)
	{
		groups->room *= 2;
		groups->cells = repalloc(groups->cells, groups->room * slot_bytes(groups));
		groups->slots = repalloc(groups->slots, groups->room * sizeof(uint64));
	}
	memset(groups->cells + (Size) groups->used * groups->fold_count, 0, slot_bytes(groups));
	groups->slots[groups->used] = slot;
	return entry->place = groups->used++;
}

/* Moves the pairs with odd values to the front, and computes the formulas of the others. */
static uint32
pairs_sift(Groups *groups, const GgJoin *join, GgJoinPair *pairs, uint32 count)
{
	uint32 odd = 0;

	if (!(join->flags & GG_JOIN_HAS_ODD) &&
		(groups->formulas == NULL || formulas_run(join, pairs, count, groups->formulas)))
		return 0;
	for (uint32 i = 0; i < count; i++)
	{
		GgJoinPair pair = pairs[i];

		if (!pair_is_odd((GgJoinView){join}, pair))
			continue;
		pairs[i] = pairs[odd];
		pairs[odd++] = pair;
	}
	if (groups->formulas != NULL && odd < count)
		formulas_run(join, pairs + odd, count - odd, groups->formulas);
	return odd;
}

uint32
groups_fold(Groups *groups, const GgJoin *join, GgJoinPair *pairs, uint32 count)
{
	uint32 refused =
		join->copies == 0 || count == 0 ? count : pairs_sift(groups, join, pairs, count);
	uint64 places[JOIN_BATCH];

	if (refused == count)
		return refused;
	pairs += refused;
	count -= refused;
	pairs_slots(join, pairs, count, places);
	for (uint32 i = 0; groups->places != NULL && i < count; i++)
		places[i] = place_find(groups, places[i]);
	if (groups->places == NULL)
		groups->used = groups->room;
	pairs_fold(join, pairs, groups->formulas, places, count, groups->cells);
	return refused;
}

void
groups_merge(Groups *groups, const GgJoin *join, const uint32 *table)
{
	groups->used = groups->room;
	table_merge(join, table, groups->cells);
}

static NullableDatum
build_row_value(const Side *build, uint32 number, uint32 input)
{
	const Part *part = build->chunk.parts;
	HeldImage codes;
	uint32 code;

	while (number >= part->first + part->segment->count)
		part++;
	codes = part->images[GG_LINK_INPUTS + input % GG_SIDE_INPUTS];
	code = ((const uint32 *) codes.data)[number - part->first];
	return (NullableDatum){dictionary_value(image_dictionary(codes.data, codes.bytes), code),
						   code == 0};
}

static NullableDatum
key_value(const Groups *groups, const GroupKey *key, const Side *build, uint64 slot)
{
	uint64 code =
		key->stride > 0 ? slot / key->stride % key->radix : slot % (groups->build_rows + 1);

	if (code == 0)
		return (NullableDatum){0, true};
	return key->stride > 0 ? (NullableDatum){key->coder.values[code]}
						   : build_row_value(build, (uint32) code - 1, key->input);
}

static void
column_set(TupleTableSlot *scan_tuple, int column, NullableDatum value)
{
	scan_tuple->tts_values[column - 1] = value.value;
	scan_tuple->tts_isnull[column - 1] = value.isnull;
}

bool
groups_next(Groups *groups, const Side *build, TupleTableSlot *scan_tuple)
{
	while (groups->returned < groups->used)
	{
		uint32 place = groups->returned++;
		FoldCell *cells = groups->cells + (Size) place * groups->fold_count;
		ListCell *cell;

		if (cells[0].count == 0)
			continue;
		for (const GroupKey *key = groups->keys; key < groups->keys + groups->key_count; key++)
			column_set(scan_tuple, key->column->varattno,
					   key_value(groups, key, build,
								 groups->places != NULL ? groups->slots[place] : place));
		foreach(cell, groups->aggregates)
			column_set(scan_tuple, groups->first_state + foreach_current_index(cell),
					   aggregate_of_cells(lfirst(cell), cells));
		memset(cells, 0, slot_bytes(groups));
		return true;
	}
	if (groups->used > 0 && groups->places != NULL)
		slots_reset(groups->places);
	groups->used = groups->returned = 0;
	return false;
}

void
groups_single(Groups *groups, PlanState *parent, ExprContext *context)
{
	ListCell *cell;

	foreach(cell, groups->aggregates)
		column_set(context->ecxt_scantuple, groups->first_state + foreach_current_index(cell),
				   aggregate_of_row(lfirst(cell), parent, context));
}
