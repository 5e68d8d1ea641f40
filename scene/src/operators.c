#include "postgres.h"

#include "operators.h"
#include "vector.h"

#define TIE_BITS 28 /* less than half of a float4's last place, in a float8 */

/* A value has no NaN, and only one zero. */
#define VALUES_EQUAL(a, b) (memcmp((const char *) (a), (const char *) (b), sizeof(*(a))) == 0)

/* The last ray is cached, as a scan asks about one ray for key after key. */
const GgRay *
ray_prepared(const Ray *ray)
{
	static Ray last;
	static GgRay prepared;

	if (!VALUES_EQUAL(ray, &last))
	{
		prepared = ray_prepare(ray->origin, ray->direction, ray->length);
		last = *ray;
	}
	return &prepared;
}

static bool
boxes_overlap(const float *a, const float *b)
{
	return a[0] <= b[3] && b[0] <= a[3] && a[1] <= b[4] && b[1] <= a[4] && a[2] <= b[5] &&
		   b[2] <= a[5];
}

static GgHalfSpace
frustum_side(const Frustum *frustum, uint32 side)
{
	const float *plane = frustum->planes[side];

	return (GgHalfSpace){plane[0], plane[1], plane[2], plane[3]};
}

static bool
axis_separates(Vector axis, const Triangle *const pair[2])
{
	double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};

	for (int i = 0; i < 2; i++)
		for (Size corner = 0; corner < 3; corner++)
		{
			double at = dot(axis, vector_of(pair[i]->numbers + 3 * corner));

			low[i] = Min(low[i], at);
			high[i] = Max(high[i], at);
		}
	return low[0] > high[1] || low[1] > high[0];
}

/*
 * Triangles that are apart have a gap along an axis square to two of their edges.  Where the edges
 * all lie in a plane or a line, the coordinate axes make up for those that are lacking.
 */
static bool
triangles_meet(const Triangle *a, const Triangle *b)
{
	const Triangle *const pair[2] = {a, b};
	Vector edges[9] = {[6] = {1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

	for (Size i = 0; i < 6; i++)
		edges[i] = between(vector_of(pair[i % 2]->numbers + i / 2 * 3),
						   vector_of(pair[i % 2]->numbers + (i / 2 + 1) % 3 * 3));
	for (Size i = 0; i < 6; i++)
		for (Size j = i + 1; j < lengthof(edges); j++)
			if (axis_separates(cross(edges[i], edges[j]), pair))
				return false;
	return true;
}

bool
box_passes(const float *box, StrategyNumber strategy, const void *operand)
{
	switch (strategy)
	{
		case STRATEGY_RAY:
			return ray_box_distance(*ray_prepared(operand), box, 1) < GG_MISSED;
		case STRATEGY_TRIANGLE:
			return boxes_overlap(box, triangle_box(operand).numbers);
		case STRATEGY_BOX:
			return boxes_overlap(box, ((const Box3 *) operand)->numbers);
		case STRATEGY_FRUSTUM:
			for (uint32 side = 0; side < GG_FRUSTUM_PLANES; side++)
				if (!half_space_meets_box(frustum_side(operand, side), box, 1))
					return false;
			return true;
		default:
			elog(ERROR, "unrecognized strategy number: %d", strategy);
	}
}

bool
triangle_passes(const Triangle *triangle, StrategyNumber strategy, const void *operand)
{
	const GgRay *ray;

	switch (strategy)
	{
		case STRATEGY_RAY:
			ray = ray_prepared(operand);
			return ray_may_hit(*ray, triangle->numbers, 1) &&
				   ray_distance(*ray, triangle->numbers, 1) < GG_MISSED;
		case STRATEGY_FRUSTUM:
			for (uint32 side = 0; side < GG_FRUSTUM_PLANES; side++)
				if (!half_space_meets_triangle(frustum_side(operand, side), triangle->numbers, 1))
					return false;
			return true;
		default:
			return box_passes(triangle_box(triangle).numbers, strategy, operand) &&
				   (strategy == STRATEGY_BOX || triangles_meet(triangle, operand));
	}
}

double
triangle_rank(const Triangle *triangle, const GgRay *ray)
{
	double distance = ray_distance(*ray, triangle->numbers, 1);
	uint64 bits, mixed = 0;

	if (isinf(distance))
		return distance;
	for (Size i = 0; i < lengthof(triangle->numbers); i++)
		mixed = (mixed ^ mixed >> 32 ^ gg_float_bits(triangle->numbers[i])) *
				UINT64CONST(0x9e3779b97f4a7c15);
	memcpy(&bits, &distance, sizeof(bits));
	bits |= mixed >> (64 - TIE_BITS);
	memcpy(&distance, &bits, sizeof(bits));
	return distance;
}

/* The triangle is argument `place`, and the operand the other. */
#define TEST_FUNCTION(name, strategy, place)                                                       \
	SQL_FUNCTION(name)                                                                             \
	{                                                                                              \
		PG_RETURN_BOOL(                                                                            \
			triangle_passes(PG_GETARG_VALUE(place), strategy, PG_GETARG_VALUE(1 - (place))));      \
	}                                                                                              \
	extern int no_such_variable

TEST_FUNCTION(scene_triangle_meets_ray, STRATEGY_RAY, 0);
TEST_FUNCTION(scene_ray_meets_triangle, STRATEGY_RAY, 1);
TEST_FUNCTION(scene_triangle_meets_triangle, STRATEGY_TRIANGLE, 0);
TEST_FUNCTION(scene_triangle_overlaps_box3, STRATEGY_BOX, 0);
TEST_FUNCTION(scene_box3_overlaps_triangle, STRATEGY_BOX, 1);
TEST_FUNCTION(scene_triangle_overlaps_frustum, STRATEGY_FRUSTUM, 0);
TEST_FUNCTION(scene_frustum_overlaps_triangle, STRATEGY_FRUSTUM, 1);

/*
 * The last result is cached, as a query that gets a hit's distance is likely to bounce the ray off
 * it next.
 */
float
triangle_distance(const Triangle *triangle, const Ray *ray)
{
	static Triangle last_triangle;
	static Ray last_ray;
	static float distance;

	if (!VALUES_EQUAL(triangle, &last_triangle) || !VALUES_EQUAL(ray, &last_ray))
	{
		last_triangle = *triangle;
		last_ray = *ray;
		distance = ray_distance(ray_prepare(ray->origin, ray->direction, ray->length),
								triangle->numbers, 1);
	}
	return distance;
}

SQL_FUNCTION(scene_triangle_ray_distance)
{
	PG_RETURN_FLOAT4(triangle_distance(PG_GETARG_VALUE(0), PG_GETARG_VALUE(1)));
}

SQL_FUNCTION(scene_ray_triangle_distance)
{
	PG_RETURN_FLOAT4(triangle_distance(PG_GETARG_VALUE(1), PG_GETARG_VALUE(0)));
}
