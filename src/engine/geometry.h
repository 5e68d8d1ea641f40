/* Packing geometries on the host.  The layout and the rounding bound are in kernels/geometry.h. */
#ifndef GG_ENGINE_GEOMETRY_H
#define GG_ENGINE_GEOMETRY_H

#include "engine/edge_index.h"
#include "kernels/measure.h"

#define MOST_GEOMETRY_BYTES (1u << 26)
#define LARGEST_PACKED_LENGTH 0x1p40 /* of a coordinate or a distance */

/* Below this, two floats and a tail would not tell all coordinates apart. */
#define SMALLEST_COORDINATE 0x1p-60

/* geometry_check() takes so many blocks at a time, which bounds the wait for a cancel. */
#define BLOCKS_A_CHECK 128u

/* Points, lines or polygons.  Each of its `rings` is one point, one line or one ring. */
typedef struct Geometry
{
	Polygon paths;
	uint32_t dimension;
	float limits[6]; /* only on the sphere: the least and most x, y and z of its stored box */
} Geometry;

/* Returns the most bytes that it takes when packed; or 0 if that would be too many. */
extern size_t geometry_bytes(const Geometry *geometry);

/*
 * Packs it into geometry_bytes() bytes, which are aligned to 64, and drops repeated vertices.
 * Returns false for a geometry that the tests do not hold for: one with a coordinate that is huge,
 * tiny or not finite, a line of one vertex, or a ring with a tiny edge or an area that is in doubt.
 * Polygons must then be checked.
 */
extern bool geometry_pack(GgGeometry *packed, const Geometry *geometry);

typedef struct PackedPoint
{
	GgGeometry geometry;
	GgVertexBlock block;
} PackedPoint;

/* Does the same for one point. */
extern bool geometry_pack_point(PackedPoint *point, double x, double y);

/*
 * Checks the blocks of packed polygons from `first` on, and marks where rings touch.  If it is true
 * of all the blocks in their order, the polygons are certainly valid.
 */
extern bool geometry_check(GgGeometry *packed, uint32_t first);

/* Has the tests of a geometry, after its check, leave open what lies so near to its outline. */
extern void geometry_blur(GgGeometry *packed, float tolerance);

typedef struct Edge
{
	double from[2], to[2];
} Edge;

#define MOST_NEAR_EDGES 16

/*
 * Lists the edges of packed lines or polygons that may lie within a distance of a point, with their
 * exact coordinates and in their order.  Returns their number; or 0 if that exceeds
 * MOST_NEAR_EDGES.
 */
extern uint32_t geometry_near_edges(const GgGeometry *packed, double x, double y, float distance,
									Edge *edges);

/* These run one probe of a JOB_RELATE or a JOB_MEASURE at once, on the CPU. */
extern GgVerdict geometries_relate(const GgRelateProbe *probe);
extern GgBracket geometries_measure(const GgRelateProbe *probe);

/* Sets all of a block but its vertices and its box, for `count` points or edges. */
GG_INLINE void
block_begin(GgVertexBlock *block, uint32_t count)
{
	block->at[4 * GG_LANES] = block->ring_y = 0;
	block->lanes = (2u << count) - 2u;
	block->marks = block->flags = block->ring = block->shell = block->own_touches = 0;
}

/* Returns the `slack` of the rounding bound, for a geometry with this box. */
GG_INLINE float
box_slack(GgBox box)
{
	return gg_max(gg_max(-box.xlo, box.xhi), gg_max(-box.ylo, box.yhi)) * 0x1p-44f + 0x1p-36f;
}

static inline const GgGeometry *
probe_geometry(const GgRelateProbe *probe, int which)
{
	return (const GgGeometry *) (uintptr_t) probe->geometries[which];
}

#endif
