/*
 * The tests of a wide query's triangles, a block at a time.
 *
 * A column of them has nine rows, in the order of triangles.h.  Only a leaf's entries are
 * triangles; bounds and inner entries are boxes.  A query with GG_MESH puts one such column to one
 * test, whose GgRelation is in the flags of `order`, and it can be ordered only along that ray.
 */
#ifndef GG_MESH_H
#define GG_MESH_H

#ifndef __OPENCL_VERSION__
#include "kernels/box_tests.h"
#include "kernels/triangles.h"
#endif

#define GG_TRIANGLE_ROWS 9u

/* These are bits of GgProbeHead.inexact, above those of the parts. */
#define GG_MESH_INEXACT (1u << GG_MOST_PARTS)

/* Missed triangles are wanted too, after all the hits. */
#define GG_MESH_MISSES_COUNT (2u << GG_MOST_PARTS)

/* A probe's part is a GgRay, the planes of a frustum, or a GgAxisLimits for each axis. */
GG_INLINE uint32_t
mesh_boxes(uint32_t relation)
{
	return relation == GG_IN_VIEW ? GG_FRUSTUM_PLANES : 3;
}

GG_INLINE void
ray_gaps(GgRay ray, GG_GLOBAL const float *rows, bool triangles, float *gaps)
{
	if (triangles)
	{
		GG_VECTORIZE
		for (size_t lane = 0; lane < GG_LANES; lane++)
			gaps[lane] = ray_may_hit(ray, rows + lane, GG_LANES) ? 0.0f : GG_MISSED;
		return;
	}
	GG_VECTORIZE
	for (size_t lane = 0; lane < GG_LANES; lane++)
		gaps[lane] = ray_box_distance(ray, rows + lane, GG_LANES);
}

GG_INLINE void
half_space_cull(GgHalfSpace side, GG_GLOBAL const float *rows, bool triangles, float *gaps)
{
	if (triangles)
	{
		GG_VECTORIZE
		for (size_t lane = 0; lane < GG_LANES; lane++)
			gaps[lane] =
				half_space_meets_triangle(side, rows + lane, GG_LANES) ? gaps[lane] : GG_MISSED;
		return;
	}
	GG_VECTORIZE
	for (size_t lane = 0; lane < GG_LANES; lane++)
		gaps[lane] = half_space_meets_box(side, rows + lane, GG_LANES) ? gaps[lane] : GG_MISSED;
}

/*
 * Sets the gap of each lane that lies outside the limits on one axis to GG_MISSED.  A box's third
 * corner lies within it, so this serves boxes and triangles alike.
 */
GG_INLINE void
axis_cull(GgAxisLimits limits, GG_GLOBAL const float *row, float *gaps)
{
	GG_VECTORIZE
	for (size_t lane = 0; lane < GG_LANES; lane++)
	{
		float a = row[lane], b = row[lane + 3 * GG_LANES], c = row[lane + 6 * GG_LANES];

		gaps[lane] = ((extreme(false, a, b, c) <= limits.b) & (extreme(true, a, b, c) >= limits.c))
						 ? gaps[lane]
						 : GG_MISSED;
	}
}

/*
 * Writes GG_MISSED for each lane that fails.  For the others it writes a lower bound of the
 * distance along a ray, or 0 if the probe is no ray.
 */
GG_INLINE void
mesh_gaps(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe, bool triangles,
		  float *gaps)
{
	GG_GLOBAL const float *rows = ROW(float, block, part.row);

	if (part.flags == GG_HIT_BY)
		ray_gaps(*PROBE_PART(GgRay, probe, part.at), rows, triangles, gaps);
	else
	{
		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
			gaps[lane] = 0.0f;
		for (uint32_t i = 0; i < mesh_boxes(part.flags); i++)
			if (part.flags == GG_IN_VIEW)
				half_space_cull(PROBE_PART(GgHalfSpace, probe, part.at)[i], rows, triangles, gaps);
			else
				axis_cull(PROBE_PART(GgAxisLimits, probe, part.at)[i], rows + i * GG_LANES, gaps);
	}
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		gaps[lane] =
			(ROW(uint32_t, block, 0)[lane] & GG_ENTRY_NONE(part.column)) ? GG_MISSED : gaps[lane];
}

GG_INLINE uint32_t
mesh_test(GgPart part, GG_GLOBAL const GgBlock *block, GG_GLOBAL const GgBox *probe, bool triangles)
{
	float gaps[GG_LANES];
	uint32_t mask = 0;

	mesh_gaps(part, block, probe, triangles, gaps);
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		mask |= (uint32_t) (gaps[lane] < GG_MISSED) << lane;
	return mask;
}

/*
 * Makes the exact test of a triangle that mesh_gaps() let pass.  Returns its distance, or
 * GG_MISSED.
 */
GG_INLINE float
mesh_distance(GgPart part, GG_GLOBAL const GgBlock *block, uint32_t lane,
			  GG_GLOBAL const GgBox *probe)
{
	return part.flags == GG_HIT_BY ? ray_distance(*PROBE_PART(GgRay, probe, part.at),
												  ROW(float, block, part.row) + lane, GG_LANES)
								   : 0.0f;
}

/* Returns the verdict on a hit, given that of the query's other parts. */
GG_INLINE GgVerdict
mesh_verdict(GG_GLOBAL const GgBox *probe, GgVerdict verdict)
{
	return verdict == GG_CERTAIN && (PROBE_PART(GgProbeHead, probe, 0)->inexact & GG_MESH_INEXACT)
			   ? GG_DOUBTFUL
			   : verdict;
}

#if !defined(__OPENCL_VERSION__) && !defined(__CUDACC__)

/*
 * Returns the point by which a ray is sorted: that one step along it, projected askew.  Rays that
 * share an origin or a direction then still spread out.
 */
static inline GgBox
ray_locator(const float origin[3], const float direction[3], const GgRay *ray)
{
	float step = 1 / (ray->pace.z * direction[ray->z_axis]);
	float y = origin[1] + direction[1] * step;

	return (GgBox){origin[0] + direction[0] * step + 0.4f * y,
				   origin[2] + direction[2] * step + 0.7f * y, 0, 0};
}

#endif

#endif
