/* Making figures and regions, and the finer tests that only the host makes. */
#ifndef GG_EDGE_INDEX_BUILD_H
#define GG_EDGE_INDEX_BUILD_H

#include "kernels/region.h"

#define MOST_EDGE_INDEX_BYTES (1u << 26) /* without remainders; also of all those in a request */
#define NO_DISTANCE (-1.0)
#define LARGEST_LENGTH 1e15 /* of a coordinate or a distance */

/* Its last vertex is joined to its first. */
typedef struct Ring
{
	const char *vertices; /* float64 x and y, at any address */
	uint32_t count;
	bool hole; /* of the last ring before it that is none */
} Ring;

typedef struct Polygon
{
	const Ring *rings;
	uint32_t ring_count;
	uint32_t stride;  /* bytes from one vertex to the next */
	double tolerance; /* of the test that is stood in for, on lengths and on cross products */
} Polygon;

/* On the host, remainders included.  0 if it is too large. */
extern size_t edge_index_bytes(const Polygon *polygon);

/*
 * Fills that many bytes, aligned to 64.  False for a polygon that the bound does not hold for: one
 * that is huge, tiny or not finite, or has a sloping edge that some versions of PostGIS skip.
 */
extern bool edge_index_build(GgEdgeIndex *edges, const Polygon *polygon);

/* These give a region all but its window.  A distance is not negative, or is NO_DISTANCE. */
extern void circle_region(GgRegion *region, double x, double y, double radius);
extern void polygon_region(GgRegion *region, const GgEdgeIndex *edges, double distance);

/* All of a region for GG_PAIRS. */
extern void pair_region(GgRegion *region, const GgEdgeIndex *edges, double x, double y,
						double distance);

/* The float64 tests of one point. */
extern GgVerdict edge_index_judge_float64(const GgEdgeIndex *edges, double x, double y,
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
	return 1 + (region->edges != 0 ? region_edges(region)->bytes / EDGE_INDEX_BYTES_PER_COST : 0);
}

#endif
