/*
 * The adapter for seg's gist_seg_ops.  Every key is a value: two float4 ends, followed by their
 * precisions and marks.  Only equality looks at more than the ends.
 */
#include "postgres.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define SEG_BYTES 12

/* The ends are swapped in the intersection of disjoint values, or by a negative deviation. */
static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	float4 ends[2];

	if (key.size != SEG_BYTES || !key_take(&key, ends, sizeof(ends)))
		return false;
	shape->low = double_rank(ends[0]);
	shape->high = double_rank(ends[1]);
	return ends[0] <= ends[1];
}

static bool
value_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return decode(column, (GgKey){DatumGetPointer(operand), SEG_BYTES}, probe);
}

/* Defines the probe for all that lies between two ranks, which may read the operand's. */
#define SIDE_PROBE(name, from, to)                                                                 \
	static bool name(const GgColumn *column, Datum operand, GgShape *probe)                        \
	{                                                                                              \
		GgShape own;                                                                               \
		if (!value_probe(column, operand, &own))                                                   \
			return false;                                                                          \
		probe->low = (from);                                                                       \
		probe->high = (to);                                                                        \
		return true;                                                                               \
	}

SIDE_PROBE(left_probe, PG_INT64_MIN, own.low - 1)
SIDE_PROBE(over_left_probe, PG_INT64_MIN, own.high)
SIDE_PROBE(over_right_probe, own.low, PG_INT64_MAX)
SIDE_PROBE(right_probe, own.high + 1, PG_INT64_MAX)

static const GgOperator operators[] = {
	{RTLeftStrategyNumber, GG_WITHIN, GG_EXACT, .probe = left_probe},
	{RTOverLeftStrategyNumber, GG_WITHIN, GG_EXACT, .probe = over_left_probe},
	{RTOverlapStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = value_probe},
	{RTOverRightStrategyNumber, GG_WITHIN, GG_EXACT, .probe = over_right_probe},
	{RTRightStrategyNumber, GG_WITHIN, GG_EXACT, .probe = right_probe},
	{RTSameStrategyNumber, GG_SAME, .probe = value_probe},
	{RTContainsStrategyNumber, GG_CONTAINS, GG_EXACT, .probe = value_probe},
	{RTContainedByStrategyNumber, GG_WITHIN, GG_EXACT, .probe = value_probe},
	{0},
};

const GgOpclass seg_ops[] = {
	{"gist_seg_ops", "gseg_consistent", NULL, "seg", "1.", GG_INTERVALS, SEG_BYTES,
	 .decode = decode, .operators = operators},
	{NULL},
};
