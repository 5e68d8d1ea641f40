/*
 * What wide_image.c needs to know of a column of triangles.  `words` are one entry's nine floats.
 */
#ifndef GG_MESH_IMAGE_H
#define GG_MESH_IMAGE_H

#include "kernels/mesh.h"

/* Returns the low or the high side of a triangle's bounding box along an axis. */
static inline float
triangle_side(const uint32_t *words, uint32_t axis, bool high)
{
	return extreme(high, gg_bits_float(words[axis]), gg_bits_float(words[axis + 3]),
				   gg_bits_float(words[axis + 6]));
}

/* Returns twice the middle of a triangle's bounding box along an axis. */
static inline double
triangle_middle(const uint32_t *words, uint32_t axis)
{
	return (double) triangle_side(words, axis, false) + triangle_side(words, axis, true);
}

/*
 * Widens a bound to take in a triangle.  The bound is left as a box, though it may have started as
 * a triangle.
 */
static inline void
triangle_widen(uint32_t *bound, const uint32_t *words)
{
	for (uint32_t axis = 0; axis < 3; axis++)
	{
		float low = lesser(triangle_side(bound, axis, false), triangle_side(words, axis, false));
		float high = gg_max(triangle_side(bound, axis, true), triangle_side(words, axis, true));

		bound[axis] = gg_float_bits(low);
		bound[axis + 3] = bound[axis + 6] = gg_float_bits(high);
	}
}

#endif
