/*
 * Building edge indexes and regions, and the float64 tests that only the host makes.  The layout
 * and the rounding bound are in kernels/edge_index.h.
 */
#ifndef GG_ENGINE_EDGE_INDEX_H
#define GG_ENGINE_EDGE_INDEX_H

#include "kernels/region.h"

/* Limits one edge index, without its remainders. */
#define MOST_EDGE_INDEX_BYTES (1u << 26)
#define NO_DISTANCE (-1.0)
#define LARGEST_LENGTH 1e15 /* of a coordinate or a distance */

/* The function that ours stands in for may skip a ring's edges that are under half of this. */
#define SHORTEST_EDGE 2e-12

/* A ring of a polygon.  Its last vertex is joined to its first. */
typedef struct Ring
{
	const char *vertices; /* float64 x and y, at any address */
	uint32_t count;
	bool hole; /* it is a hole in the last ring before it that is no hole */
} Ring;

typedef struct Polygon
{
	const Ring *rings;
	uint32_t ring_count;
	uint32_t stride; /* bytes from one vertex to the next */

	/* That of the function which ours stands in for, on lengths and on cross products. */
	double tolerance;
} Polygon;

/*
 * Returns the size of the polygon's edge index on the host, remainders included; or 0 if it would
 * be too large.
 */
extern size_t edge_index_bytes(const Polygon *polygon);

/*
 * Builds the edge index in edge_index_bytes() bytes, which are aligned to 64.  Returns false for a
 * polygon that the rounding bound does not hold for: one that is huge, tiny or not finite, or has a
 * sloping edge shorter than SHORTEST_EDGE.
 */
extern bool edge_index_build(GgEdgeIndex *index, const Polygon *polygon);

/*
 * These set all of a region but its window.  A distance is not negative, or is NO_DISTANCE.  The
 * region keeps the pointer to the edge index.
 */
extern void circle_region(GgRegion *region, double x, double y, double radius);
extern void polygon_region(GgRegion *region, const GgEdgeIndex *index, double distance);

/* Makes a probe for JOB_REFINE, which tests the point x, y against the polygon. */
extern void refine_probe_make(GgRegion *region, const GgEdgeIndex *index, double x, double y,
							  double distance);

/*
 * These judge one point in float64: against a polygon, or at dx, dy from a circle's middle.  They
 * are doubtful far less often than the float32 tests.
 */
extern GgVerdict edge_index_judge_float64(const GgEdgeIndex *index, double x, double y,
										  double distance);
extern GgVerdict circle_judge_float64(double dx, double dy, double radius);

static inline const GgEdgeIndex *
region_edges(const GgRegion *region)
{
	return (const GgEdgeIndex *) (uintptr_t) region->edges;
}

/* A loop on the CPU pauses, to let interrupts in, when its tests have cost this much. */
#define TEST_COST_BETWEEN_PAUSES (1 << 20)
#define EDGE_INDEX_BYTES_PER_COST 2048

/* Returns the most that one test against the region can cost, where a circle's costs 1. */
GG_INLINE uint64_t
region_test_cost(const GgRegion *region)
{
	return 1 + (region->edges != 0
					? region_edges(region)->attachment.bytes / EDGE_INDEX_BYTES_PER_COST
					: 0);
}

#endif
