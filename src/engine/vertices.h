/* One float64 point as a GgVertex, and back.  kernels/geometry.h has the form. */
#ifndef GG_VERTICES_H
#define GG_VERTICES_H

#include <math.h>
#include <string.h>

#include "engine/geometry.h"

GG_INLINE bool
coordinate_is_refused(double coordinate)
{
	double size = fabs(coordinate);

	return (size >= LARGEST_PACKED_LENGTH) | (size != size) |
		   ((size < SMALLEST_COORDINATE) & (size != 0));
}

GG_INLINE uint32_t
coordinate_tail(double coordinate)
{
	uint64_t bits;

	memcpy(&bits, &coordinate, sizeof(bits));
	return (uint32_t) bits & 0xffffu;
}

GG_INLINE GgVertex
vertex_of(double x, double y)
{
	return (GgVertex){(float) x, (float) y, (float) (x - (float) x), (float) (y - (float) y),
					  coordinate_tail(x) | coordinate_tail(y) << 16};
}

/* Returns the float64 that a vertex's two floats and 16 last bits stand for. */
GG_INLINE double
coordinate_restore(float high, float low, uint32_t tail)
{
	double near = (double) high + low;
	uint64_t bits;

	memcpy(&bits, &near, sizeof(bits));
	bits += (uint64_t) (int64_t) (int16_t) (tail - bits);
	memcpy(&near, &bits, sizeof(bits));
	return near;
}

GG_INLINE void
vertex_restore(GgVertex vertex, double *xy)
{
	xy[0] = coordinate_restore(vertex.x, vertex.x_low, vertex.tail);
	xy[1] = coordinate_restore(vertex.y, vertex.y_low, vertex.tail >> 16);
}

#endif
