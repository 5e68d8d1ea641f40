/*
 * The tests of one triangle.  Kernels and operators both call these, and get the same bits.
 *
 * That holds on any processor, as they only add, multiply and compare floats, and divide integers.
 * Nor does it matter whether subnormal numbers are flushed: every input is zero or at least
 * GG_LEAST_COORDINATE, and the few results that could still be so small are not looked at.
 *
 * Rounding keeps order, so whatever passes for a triangle passes for every box around it.
 *
 * A triangle is x, y and z of one corner after another, and a box is its low and its high corner.
 * Their numbers lie `stride` floats apart.
 */
#ifndef GG_TRIANGLES_H
#define GG_TRIANGLES_H

#ifndef __OPENCL_VERSION__
#include "kernels/portable.h"
#endif

#define GG_LEAST_COORDINATE 0x1p-40f
#define GG_MOST_COORDINATE 1e10f /* so that a product of three is finite */
#define GG_FRUSTUM_PLANES 6u

/* The distance of a miss. */
#define GG_MISSED gg_bits_float(0x7f800000u)

/* An edge's value may have been rounded to zero, or flushed, only below this. */
#define GG_LEAST_EDGE 0x1p-60f

typedef struct GgPoint
{
	float x, y, z;
} GgPoint;

/* A ray in axes of its own: z is the axis along which it moves fastest. */
typedef struct __attribute__((aligned(16))) GgRay
{
	GgPoint origin;
	float length;
	GgPoint pace; /* distance along it for each unit of an axis; infinite where it stays put */
	float x_slope, y_slope;
	uint32_t x_axis, y_axis, z_axis;
} GgRay;

/* A point is inside if a x + b y + c z + d >= 0. */
typedef struct __attribute__((aligned(16))) GgHalfSpace
{
	float a, b, c, d;
} GgHalfSpace;

/* Returns the lesser value.  Like gg_max(), it gives `b` if `a` is NaN. */
GG_INLINE float
lesser(float a, float b)
{
	return a < b ? a : b;
}

GG_INLINE float
half_space_height(GgHalfSpace side, float x, float y, float z)
{
	return side.a * x + side.b * y + side.c * z + side.d;
}

GG_INLINE bool
half_space_meets_triangle(GgHalfSpace side, GG_GLOBAL const float *at, size_t stride)
{
	return (half_space_height(side, at[0], at[stride], at[2 * stride]) >= 0.0f) |
		   (half_space_height(side, at[3 * stride], at[4 * stride], at[5 * stride]) >= 0.0f) |
		   (half_space_height(side, at[6 * stride], at[7 * stride], at[8 * stride]) >= 0.0f);
}

GG_INLINE bool
half_space_meets_box(GgHalfSpace side, GG_GLOBAL const float *at, size_t stride)
{
	return half_space_height(side, at[(side.a > 0.0f ? 3 : 0) * stride],
							 at[(side.b > 0.0f ? 4 : 1) * stride],
							 at[(side.c > 0.0f ? 5 : 2) * stride]) >= 0.0f;
}

/* Returns a corner in the ray's axes, relative to its origin. */
GG_INLINE GgPoint
ray_corner(GgRay ray, GG_GLOBAL const float *at, size_t stride)
{
	GgPoint corner = {at[ray.x_axis * stride] - ray.origin.x,
					  at[ray.y_axis * stride] - ray.origin.y,
					  at[ray.z_axis * stride] - ray.origin.z};

	return corner;
}

/*
 * Returns more than ray_shear() can move a corner by, in a box that spans these distances along z.
 */
GG_INLINE float
ray_margin(float from, float to)
{
	return gg_max(-from, to) * 0x1p-20f;
}

/*
 * Returns the distance at which the ray enters a box, given the corners that it comes to first and
 * last; or GG_MISSED.  A ray in the plane of a side gives NaN for it, which is passed over.
 */
GG_INLINE float
ray_enters(GgRay ray, GgPoint first, GgPoint last)
{
	float from = first.z * ray.pace.z, to = last.z * ray.pace.z;
	float margin = ray_margin(from, to);

	from = gg_max(first.x * ray.pace.x, gg_max(first.y * ray.pace.y, from));
	to = lesser(last.x * ray.pace.x, lesser(last.y * ray.pace.y, to));
	from = gg_abs(gg_max(from - margin, 0.0f));
	return from <= lesser(to + margin, ray.length) ? from : GG_MISSED;
}

/* Returns a lower bound of the distance of any triangle in the box, or GG_MISSED. */
GG_INLINE float
ray_box_distance(GgRay ray, GG_GLOBAL const float *at, size_t stride)
{
	uint32_t x = ray.pace.x < 0.0f ? 3 : 0, y = ray.pace.y < 0.0f ? 3 : 0,
			 z = ray.pace.z < 0.0f ? 3 : 0;
	GgPoint first = {at[(ray.x_axis + x) * stride] - ray.origin.x,
					 at[(ray.y_axis + y) * stride] - ray.origin.y,
					 at[(ray.z_axis + z) * stride] - ray.origin.z};
	GgPoint last = {at[(ray.x_axis + 3 - x) * stride] - ray.origin.x,
					at[(ray.y_axis + 3 - y) * stride] - ray.origin.y,
					at[(ray.z_axis + 3 - z) * stride] - ray.origin.z};

	return ray_enters(ray, first, last);
}

/*
 * Shears space so that the ray is the z axis, after Woop, Benthin and Wald.  A corner goes to one
 * place whichever triangle it belongs to, so the mesh stays closed.
 */
GG_INLINE GgPoint
ray_shear(GgRay ray, GgPoint corner)
{
	corner.x -= ray.x_slope * corner.z;
	corner.y -= ray.y_slope * corner.z;
	return corner;
}

/*
 * Returns twice the signed area between an edge and the ray.  Its sign is right unless its size is
 * below GG_LEAST_EDGE.
 */
GG_INLINE float
edge_value(GgPoint from, GgPoint to)
{
	return from.x * to.y - from.y * to.x;
}

/*
 * Returns false only if the ray misses the triangle.  It has no branch, so that it can test many
 * triangles at once.
 */
GG_INLINE bool
ray_may_hit(GgRay ray, GG_GLOBAL const float *at, size_t stride)
{
	GgPoint a = ray_shear(ray, ray_corner(ray, at, stride));
	GgPoint b = ray_shear(ray, ray_corner(ray, at + 3 * stride, stride));
	GgPoint c = ray_shear(ray, ray_corner(ray, at + 6 * stride, stride));
	float u = edge_value(b, c), v = edge_value(c, a), w = edge_value(a, b);

	return lesser(-lesser(u, lesser(v, w)), gg_max(u, gg_max(v, w))) < GG_LEAST_EDGE;
}

GG_INLINE uint64_t
float_mantissa(float value)
{
	return (gg_float_bits(value) & 0x7fffffu) | 0x800000u;
}

GG_INLINE int32_t
float_exponent(float value)
{
	return (int32_t) (gg_float_bits(value) >> 23 & 0xffu);
}

/* Returns an integer that orders as the exact product a * b does. */
GG_INLINE int64_t
product_rank(float a, float b)
{
	uint64_t mantissa = float_mantissa(a) * float_mantissa(b);
	uint32_t carry = (uint32_t) (mantissa >> 47);
	int64_t rank = (int64_t) ((uint64_t) (float_exponent(a) + float_exponent(b) + carry) << 48 |
							  mantissa << (1 - carry));

	return a == 0.0f || b == 0.0f ? 0 : (a < 0.0f) != (b < 0.0f) ? -rank : rank;
}

/* As edge_value(), but its sign is always right. */
GG_INLINE float
edge_weight(GgPoint from, GgPoint to)
{
	float value = edge_value(from, to);
	int64_t left, right;

	if (gg_abs(value) >= GG_LEAST_EDGE)
		return value;
	left = product_rank(from.x, to.y);
	right = product_rank(from.y, to.x);
	return left == right ? 0.0f : left > right ? GG_LEAST_EDGE : -GG_LEAST_EDGE;
}

/*
 * Divides with the same result on every processor, as OpenCL lets a float division be off by some
 * steps.  A vanishingly small quotient becomes zero.
 */
GG_INLINE float
portable_quotient(float over, float under)
{
	int32_t exponent = float_exponent(over) - float_exponent(under);
	float size;

	if (gg_abs(over) < 0x1p-100f || exponent < -60)
		return 0.0f;
	size = (float) (int32_t) ((float_mantissa(over) << 30) / float_mantissa(under)) *
		   gg_bits_float((uint32_t) (exponent - 30 + 127) << 23);
	return (over < 0.0f) != (under < 0.0f) ? -size : size;
}

/* Returns the greatest of three if `greatest`, or else the least. */
GG_INLINE float
extreme(bool greatest, float a, float b, float c)
{
	return greatest ? gg_max(a, gg_max(b, c)) : lesser(a, lesser(b, c));
}

/* Returns the corner of the box around three points that the ray comes to last, or else first. */
GG_INLINE GgPoint
ray_extreme(GgRay ray, bool last, GgPoint a, GgPoint b, GgPoint c)
{
	GgPoint corner = {extreme((ray.pace.x < 0.0f) != last, a.x, b.x, c.x),
					  extreme((ray.pace.y < 0.0f) != last, a.y, b.y, c.y),
					  extreme((ray.pace.z < 0.0f) != last, a.z, b.z, c.z)};

	return corner;
}

/*
 * Returns how far along the ray it meets the triangle, from either side; or GG_MISSED.  Edges and
 * corners count.  A triangle that is seen edge on is missed, and so leaves the hit to its
 * neighbours.
 */
GG_INLINE float
ray_distance(GgRay ray, GG_GLOBAL const float *at, size_t stride)
{
	GgPoint a = ray_corner(ray, at, stride), b = ray_corner(ray, at + 3 * stride, stride),
			c = ray_corner(ray, at + 6 * stride, stride);
	float u = edge_weight(ray_shear(ray, b), ray_shear(ray, c)),
		  v = edge_weight(ray_shear(ray, c), ray_shear(ray, a)),
		  w = edge_weight(ray_shear(ray, a), ray_shear(ray, b));
	float distance;

	if ((extreme(false, u, v, w) < 0.0f) == (extreme(true, u, v, w) > 0.0f))
		return GG_MISSED;
	distance = (a.z + portable_quotient(v * (b.z - a.z) + w * (c.z - a.z), u + v + w)) * ray.pace.z;
	if (distance < 0.0f || distance > ray.length)
		return GG_MISSED;
	/* A sliver's weights are mostly rounding error, and could put the hit before its box. */
	return gg_max(gg_abs(distance), ray_enters(ray, ray_extreme(ray, false, a, b, c),
											   ray_extreme(ray, true, a, b, c)));
}

#if !defined(__OPENCL_VERSION__) && !defined(__CUDACC__)

/* Makes a GgRay.  The direction may have any length but zero. */
GG_INLINE GgRay
ray_prepare(const float origin[3], const float direction[3], float length)
{
	uint32_t flat = gg_abs(direction[1]) > gg_abs(direction[0]);
	uint32_t z = gg_abs(direction[2]) > gg_abs(direction[flat]) ? 2 : flat;
	uint32_t x = z == 2 ? 0 : z + 1, y = z == 0 ? 2 : z - 1;
	float least = gg_abs(direction[z]) * GG_LEAST_COORDINATE;
	GgPoint along = {gg_abs(direction[x]) < least ? 0 : direction[x],
					 gg_abs(direction[y]) < least ? 0 : direction[y], direction[z]};
	float size = __builtin_sqrtf(along.x * along.x + along.y * along.y + along.z * along.z);

	return (GgRay){{origin[x], origin[y], origin[z]},
				   length,
				   {size / along.x, size / along.y, size / along.z},
				   along.x / along.z,
				   along.y / along.z,
				   x,
				   y,
				   z};
}

#endif

#endif
