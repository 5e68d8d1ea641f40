/*
 * The adapter for gist_cube_ops.  A key is a header, one corner and, unless it is a point, the
 * opposite corner.  On each axis, either corner may be the lower.
 */
#include "postgres.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define POINT_BIT 0x80000000u
#define TAXICAB_STRATEGY 16
#define EUCLID_STRATEGY 17
#define CHEBYSHEV_STRATEGY 18

/*
 * A key with NaN is refused, because the tests that it passes depend on the order in which keys
 * were merged into their parent.
 */
static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	uint32 head;
	Size corner;

	if (!key_take(&key, &head, sizeof(head)) || (head & ~POINT_BIT) > GG_MOST_DIMENSIONS)
		return false;
	shape->dimensions = (int) (head & ~POINT_BIT);
	corner = shape->dimensions * sizeof(double);
	if (key.size < ((head & POINT_BIT) ? 1 : 2) * corner)
		return false;
	for (int i = 0; i < shape->dimensions; i++)
	{
		double a, b;

		memcpy(&a, key.data + i * sizeof(double), sizeof(a));
		memcpy(&b, key.data + i * sizeof(double) + ((head & POINT_BIT) ? 0 : corner), sizeof(b));
		if (isunordered(a, b))
			return false;
		shape->lows[i] = gpugist_round_down(Min(a, b));
		shape->highs[i] = gpugist_round_up(Max(a, b));
		shape->flags |=
			fabs(a) < GG_PROBE_LIMIT && fabs(b) < GG_PROBE_LIMIT ? 0 : GG_SHAPE_NON_FINITE;
	}
	return true;
}

/* Dimensions that the operand lacks count as 0. */
static bool
cube_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return decode(column, varlena_key(operand), probe) && !(probe->flags & GG_SHAPE_NON_FINITE);
}

/*
 * Containment is batched only among cubes of the column's own dimensions.  On a leaf it ignores the
 * container's extra dimensions, but the overlap test on an inner page does not.
 */
static bool
regular_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return cube_probe(column, operand, probe) && probe->dimensions == column->width;
}

static bool
key_is_irregular(const GgColumn *column, GgKey key, const void *memo)
{
	uint32 head;

	return !key_take(&key, &head, sizeof(head)) || (int) (head & ~POINT_BIT) != column->width;
}

static const GgOperator operators[] = {
	{RTOverlapStrategyNumber, GG_OVERLAPS, .probe = cube_probe},
	{RTSameStrategyNumber, GG_SAME, .probe = cube_probe},
	{RTContainsStrategyNumber, GG_CONTAINS, .probe = regular_probe},
	{RTContainedByStrategyNumber, GG_WITHIN, GG_SPECIALS_PASS_LEAF, .probe = regular_probe,
	 .declines = key_is_irregular},
	{0},
};

static const GgOperator distances[] = {
	{TAXICAB_STRATEGY, .metric = GG_TAXICAB, .probe = cube_probe},
	{EUCLID_STRATEGY, .metric = GG_EUCLID, .probe = cube_probe},
	{CHEBYSHEV_STRATEGY, .metric = GG_CHEBYSHEV, .probe = cube_probe},
	{0},
};

const GgOpclass cube_ops[] = {
	{"gist_cube_ops", "g_cube_consistent", NULL, "cube", "1.", GG_BOXES, -1, .decode = decode,
	 .operators = operators, .distances = distances},
	{NULL},
};
