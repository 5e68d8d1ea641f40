#include "engine/join_filter.h"

#include <string.h>

#include "engine/asserts.h"

#define ROWS_AT_ONCE 512u

/* Beside GG_PASSES and GG_FAILS, for a row whose way has met an odd value. */
#define MET_ODD 253u

static void
inputs_read(const GgJoin *join, const GgSegment *segment, uint32_t input, uint32_t first,
			uint32_t count, int64_t *restrict values)
{
	const uint64_t *links = segment->links + input % GG_SIDE_INPUTS;
	const int32_t *narrow = join_link(int32_t, , links[GG_LINK_INPUTS]) + first;

	if (join->input_kinds[input] == GG_INPUT_WIDE)
		memcpy(values, join_link(int64_t, , links[GG_LINK_INPUTS]) + first,
			   count * sizeof(int64_t));
	else if (join->input_kinds[input] == GG_INPUT_NARROW)
		for (uint32_t i = 0; i < count; i++)
			values[i] = narrow_widen(narrow[i]);
	else
		for (uint32_t i = 0; i < count; i++)
			values[i] = narrow_widen(join_link(int32_t, , links[GG_LINK_MAPS])[narrow[i]]);
}

/* Moves on the rows that are at this test. */
static void
test_apply(GgTest test, uint32_t number, const int64_t *left, const int64_t *right,
		   size_t right_step, uint32_t count, uint8_t *restrict next)
{
	/* By less, equal and greater; then as many times for NULL, and for an odd value. */
	uint8_t exits[3][4];

	for (uint32_t i = 0; i < 3; i++)
	{
		exits[0][i] = (test.accepts >> i & 1u) ? test.if_true : test.if_false;
		exits[1][i] = (test.accepts & GG_UNKNOWN) ? test.if_true : test.if_false;
		exits[2][i] = MET_ODD;
	}
	for (uint32_t i = 0; i < count; i++)
	{
		int64_t a = left[i], b = right[i * right_step];
		uint32_t special =
			(uint32_t) ((a <= GG_ODD) | (b <= GG_ODD)) + ((a == GG_ODD) | (b == GG_ODD));
		uint8_t exit = exits[special][(a >> test.shift >= b >> test.shift) +
									  (a >> test.shift > b >> test.shift)];

		next[i] ^= (uint8_t) ((next[i] ^ exit) & -(next[i] == number));
	}
}

static void
rows_filter(const GgJoin *join, const GgSegment *segment, uint32_t filter, uint32_t first,
			uint32_t count, uint8_t *next)
{
	int64_t left[ROWS_AT_ONCE], right[ROWS_AT_ONCE];

	memset(next, (int) filter, count);
	for (uint32_t number = filter; number < GG_MOST_TESTS; number--)
	{
		GgTest test = join->tests[number];

		if (memchr(next, (int) number, count) == NULL)
			continue;
		GG_ASSERT((test.if_true < number || test.if_true >= GG_PASSES) &&
				  (test.if_false < number || test.if_false >= GG_PASSES));
		inputs_read(join, segment, test.left, first, count, left);
		if (test.right != GG_NO_INPUT)
			inputs_read(join, segment, test.right, first, count, right);
		test_apply(test, number, left, test.right != GG_NO_INPUT ? right : &test.literal,
				   test.right != GG_NO_INPUT, count, next);
	}
	for (uint32_t i = 0; i < count; i++)
		next[i] = next[i] == GG_PASSES ? GG_CERTAIN : next[i] == MET_ODD ? GG_DOUBTFUL : GG_MISS;
}

void
segment_filter(const GgJoin *join, const GgSegment *segment, uint32_t filter, uint8_t *verdicts)
{
	for (uint32_t first = 0; first < segment->count; first += ROWS_AT_ONCE)
		rows_filter(join, segment, filter, first,
					segment->count - first < ROWS_AT_ONCE ? segment->count - first : ROWS_AT_ONCE,
					verdicts + first);
}
