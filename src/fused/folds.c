#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"

#include "fused/folds.h"

#define WORD_BITS 32

static pg_attribute_always_inline void
kind_gather(GgInputKind kind, const GgSegment *segments, uint32 input, const uint32 *places,
			uint32 count, int64 *restrict values)
{
	for (Size i = 0; i < count; i++)
	{
		const uint64 *links = segments[place_segment(places[2 * i])].links + input;
		uint32 row = place_row(places[2 * i]);
		int32 narrow = kind == GG_INPUT_WIDE ? 0 : join_link(int32, , links[GG_LINK_INPUTS])[row];

		values[i] = kind == GG_INPUT_WIDE
						? join_link(int64, , links[GG_LINK_INPUTS])[row]
						: narrow_widen(kind == GG_INPUT_NARROW
										   ? narrow
										   : join_link(int32, , links[GG_LINK_MAPS])[narrow]);
	}
}

/* Reads an input of each pair.  A side is missing in all of them, or in none. */
static void
inputs_gather(const GgJoin *join, uint32 input, const GgJoinPair *pairs, uint32 count,
			  int64 *values)
{
	const GgSegment *segments = join_segments(join, input / GG_SIDE_INPUTS);
	const uint32 *places = input < GG_SIDE_INPUTS ? &pairs->probe : &pairs->build;

	if (*places == GG_NO_ROW)
		for (uint32 i = 0; i < count; i++)
			values[i] = GG_NULL;
	else if (join->input_kinds[input] == GG_INPUT_WIDE)
		kind_gather(GG_INPUT_WIDE, segments, input % GG_SIDE_INPUTS, places, count, values);
	else if (join->input_kinds[input] == GG_INPUT_NARROW)
		kind_gather(GG_INPUT_NARROW, segments, input % GG_SIDE_INPUTS, places, count, values);
	else
		kind_gather(GG_INPUT_MAPPED, segments, input % GG_SIDE_INPUTS, places, count, values);
}

void
pairs_slots(const GgJoin *join, const GgJoinPair *pairs, uint32 count, uint64 *slots)
{
	int64 codes[JOIN_BATCH];

	memset(slots, 0, count * sizeof(uint64));
	for (const GgGroupKey *key = join->group_keys; key < join->group_keys + join->group_key_count;
		 key++)
	{
		if (key->input != GG_NO_INPUT)
			inputs_gather(join, key->input, pairs, count, codes);
		else
			for (uint32 i = 0; i < count; i++)
				codes[i] = pairs[i].build == GG_NO_ROW
							   ? 0
							   : place_number(join, GG_BUILD_SIDE, pairs[i].build) + 1;
		for (uint32 i = 0; i < count; i++)
			slots[i] += codes[i] == GG_NULL ? 0 : (uint64) codes[i] * key->stride;
	}
}

static pg_attribute_always_inline void
operation_apply(GgOperation operation, GgTerm term, int64 *restrict left,
				const int64 *restrict right, uint32 count)
{
	term.operation = operation;
	for (uint32 i = 0; i < count; i++)
		left[i] = term_apply(term, left[i], right[i]);
}

/* Returns the bits that any value's size has.  A NULL or an odd one has the highest. */
static uint64
sizes_or(const int64 *values, uint32 count)
{
	uint64 bits = 0;

	for (uint32 i = 0; i < count; i++)
		bits |= (uint64) values[i] ^ (0 - ((uint64) values[i] >> 63));
	return bits;
}

/* Integers that are too small to overflow need no checks.  Returns false for any others. */
static bool
small_apply(GgTerm term, int64 *restrict left, const int64 *restrict right, uint32 count)
{
	int left_bits = pg_leftmost_one_pos64(sizes_or(left, count) | 1) + 1;
	int right_bits = pg_leftmost_one_pos64(sizes_or(right, count) | 1) + 1;

	if (term.operation == GG_MULTIPLY && left_bits + right_bits < term.bits)
		for (uint32 i = 0; i < count; i++)
			left[i] *= right[i];
	else if (term.operation == GG_ADD && Max(left_bits, right_bits) < term.bits)
		for (uint32 i = 0; i < count; i++)
			left[i] += right[i];
	else if (term.operation == GG_SUBTRACT && Max(left_bits, right_bits) < term.bits)
		for (uint32 i = 0; i < count; i++)
			left[i] -= right[i];
	else
		return false;
	return true;
}

static void
columns_apply(GgTerm term, int64 *left, const int64 *right, uint32 count)
{
	if (term.shift == 0 && term.bits != 0 && small_apply(term, left, right, count))
		return;
	if (term.operation == GG_ADD)
		operation_apply(GG_ADD, term, left, right, count);
	else if (term.operation == GG_MULTIPLY)
		operation_apply(GG_MULTIPLY, term, left, right, count);
	else
		operation_apply(term.operation, term, left, right, count);
}

bool
formulas_run(const GgJoin *join, const GgJoinPair *pairs, uint32 count, FormulaColumns *results)
{
	int64(*next)[JOIN_BATCH] = results->of;
	bool has_odd = false;

	for (uint32 t = 0; t < join->formula_starts[join->formula_count]; t++)
	{
		GgTerm term = join->terms[t];

		if (term.operation != GG_PUSH)
			columns_apply(term, next[-2], next[-1], count);
		else if (term.input != GG_NO_INPUT)
			inputs_gather(join, term.input, pairs, count, *next);
		else
			for (uint32 i = 0; i < count; i++)
				(*next)[i] = term.literal;
		next += term.operation == GG_PUSH ? 1 : -1;
	}
	for (uint32 formula = 0; formula < join->formula_count; formula++)
		for (uint32 i = 0; i < count; i++)
			has_odd |= results->of[formula][i] == GG_ODD;
	return !has_odd;
}

static inline void
extreme_take(FoldCell *cell, GgFoldKind kind, int64 value)
{
	if (!cell->extreme.is_set ||
		(kind == GG_FOLD_MIN ? value < cell->extreme.value : value > cell->extreme.value))
		cell->extreme.value = value;
	cell->extreme.is_set = true;
}

static pg_attribute_always_inline void
values_fold(GgFoldKind kind, uint32 shift, const int64 *values, const uint64 *places, uint32 count,
			FoldCell *cells, Size stride)
{
	for (uint32 i = 0; i < count; i++)
	{
		FoldCell *cell = cells + places[i] * stride;

		if (values[i] == GG_NULL)
			continue;
		if (kind == GG_FOLD_COUNT)
			cell->count++;
		else if (kind == GG_FOLD_SUM)
			cell->sum += values[i] >> shift;
		else if (kind == GG_FOLD_FLOAT_SUM)
			cell->float_sum += float_of_input(values[i]);
		else if (kind == GG_FOLD_SCALES)
			cell->scales |= 1u << (values[i] & ((1 << GG_SCALE_BITS) - 1));
		else
			extreme_take(cell, kind, values[i]);
	}
}

/* A pair that a fold's filter rejects has NULL for its value. */
static void
fold_values(const GgJoin *join, GgFold fold, const GgJoinPair *pairs,
			const FormulaColumns *formulas, uint32 count, int64 *values)
{
	if (fold.input == GG_NO_INPUT)
		memset(values, 0, count * sizeof(int64));
	else if (fold.input >= GG_FIRST_FORMULA)
		memcpy(values, formulas->of[fold.input - GG_FIRST_FORMULA], count * sizeof(int64));
	else
		inputs_gather(join, fold.input, pairs, count, values);
	for (uint32 i = 0; fold.filter != GG_PASSES && i < count; i++)
		if (filter_run((GgJoinView){join}, fold.filter, pairs[i]) != GG_CERTAIN)
			values[i] = GG_NULL;
}

void
pairs_fold(const GgJoin *join, const GgJoinPair *pairs, const FormulaColumns *formulas,
		   const uint64 *places, uint32 count, FoldCell *cells)
{
	int64 values[JOIN_BATCH];

	for (uint32 i = 0; i < join->fold_count; i++)
	{
		GgFold fold = join->folds[i];

		if (i == 0 || fold.input != join->folds[i - 1].input ||
			fold.filter != join->folds[i - 1].filter)
			fold_values(join, fold, pairs, formulas, count, values);
		if (fold.kind == GG_FOLD_COUNT)
			values_fold(GG_FOLD_COUNT, 0, values, places, count, cells + i, join->fold_count);
		else if (fold.kind == GG_FOLD_SUM)
			values_fold(GG_FOLD_SUM, fold.shift, values, places, count, cells + i,
						join->fold_count);
		else
			values_fold(fold.kind, 0, values, places, count, cells + i, join->fold_count);
	}
}

static uint128
words_read(const uint32 *words, int count)
{
	uint128 number = 0;

	while (count-- > 0)
		number = number << WORD_BITS | words[count];
	return number;
}

/* The two halves of the sum's size are rounded apart, which costs it at most one more step. */
static double
float_sum_read(const uint32 *words)
{
	uint128 low = words_read(words, GG_SUM_WORDS),
			high = words_read(words + GG_SUM_WORDS, GG_SUM_WORDS);
	bool is_negative = (int128) high < 0;
	double size;

	if (is_negative)
	{
		low = -low;
		high = ~high + (low == 0);
	}
	size = (double) high + ldexp((double) low, -GG_FLOAT_SUM_SHIFT);
	return is_negative ? -size : size;
}

static void
slot_merge(const GgJoin *join, const uint32 *slot, FoldCell *cell)
{
	for (const GgFold *fold = join->folds; fold < join->folds + join->fold_count; fold++, cell++)
	{
		const uint32 *words = slot + fold->word;

		if (fold->kind == GG_FOLD_COUNT)
			cell->count += (int64) words_read(words, GG_COUNT_WORDS);
		else if (fold->kind == GG_FOLD_SUM)
			cell->sum += (int128) words_read(words, GG_SUM_WORDS);
		else if (fold->kind == GG_FOLD_FLOAT_SUM)
			cell->float_sum += float_sum_read(words);
		else if (fold->kind == GG_FOLD_SCALES)
			cell->scales |= *words;
		else if (*words != 0)
			extreme_take(cell, fold->kind, input_at((GgJoinView){join}, fold->input, *words - 1));
	}
}

void
table_merge(const GgJoin *join, const uint32 *table, FoldCell *cells)
{
	for (uint32 copy = 0; copy < join->copies; copy++)
		for (Size slot = 0; slot < join->slot_count; slot++, table += join->slot_words)
			if (words_read(table, GG_COUNT_WORDS) != 0)
				slot_merge(join, table, cells + slot * join->fold_count);
}
