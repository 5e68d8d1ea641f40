/* Packing geometries on the host.  The layout and the rounding bound are in kernels/geometry.h. */
#ifndef GG_ENGINE_GEOMETRY_H
#define GG_ENGINE_GEOMETRY_H

#include "engine/edge_index.h"
#include "kernels/relate.h"

#define MOST_GEOMETRY_BYTES (1u << 26)
#define LARGEST_PACKED_LENGTH 0x1p40 /* of a coordinate or a distance */

/* geometry_check() takes so many blocks at a time, which bounds the wait for a cancel. */
#define BLOCKS_A_CHECK 128u

/* Points, lines or polygons.  Each of its `rings` is one point, one line or one ring. */
typedef struct Geometry
{
	Polygon paths;
	uint32_t dimension;
} Geometry;

/* Returns the most bytes that it takes when packed; or 0 if that would be too many. */
extern size_t geometry_bytes(const Geometry *geometry);

/*
 * Packs it into geometry_bytes() bytes, which are aligned to 64, and drops repeated vertices.
 * Returns false for a geometry that the tests do not hold for: one with a coordinate that is huge,
 * tiny or not finite, a line of one vertex, or a ring whose area is in doubt.  Polygons must then
 * be checked.
 */
extern bool geometry_pack(GgGeometry *packed, const Geometry *geometry);

/*
 * Checks the blocks of packed polygons from `first` on.  If it is true of all, they are certainly
 * valid, and no two of their rings touch.
 */
extern bool geometry_check(const GgGeometry *packed, uint32_t first);

static inline const GgGeometry *
probe_geometry(const GgRelateProbe *probe, int which)
{
	return (const GgGeometry *) (uintptr_t) probe->geometries[which];
}

#endif
