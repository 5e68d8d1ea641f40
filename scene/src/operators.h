/* The tests behind the operators, which the index shares. */
#ifndef SCENE_OPERATORS_H
#define SCENE_OPERATORS_H

#include "access/stratnum.h"

#include "values.h"

enum
{
	STRATEGY_RAY = 1,
	STRATEGY_TRIANGLE,
	STRATEGY_BOX,
	STRATEGY_FRUSTUM,
	STRATEGY_DISTANCE
};

/*
 * Returns the ray as the tests of kernels/triangles.h take it.  The result lasts until the next
 * call.
 */
extern const GgRay *ray_prepared(const Ray *ray);

/* Returns how far along the ray it hits the triangle, as ray_distance() does. */
extern float triangle_distance(const Triangle *triangle, const Ray *ray);

/*
 * These test by one of the first four strategies.  The first tests a triangle, and the second
 * whether anything in a box could pass.
 */
extern bool triangle_passes(const Triangle *triangle, StrategyNumber strategy, const void *operand);
extern bool box_passes(const float *box, StrategyNumber strategy, const void *operand);

/*
 * Returns the distance that the index orders by.  It rounds to the operator's float4, and its lower
 * bits come from the corners, so that triangles which are equally far have one order everywhere.
 */
extern double triangle_rank(const Triangle *triangle, const GgRay *ray);

#endif
