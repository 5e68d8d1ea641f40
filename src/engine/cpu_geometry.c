/* Turning float64 vertices into packed ones and back, with a variant for each vector unit. */
#include "engine/cpu_loops.h"
#include "engine/vertices.h"

/* Returns how far a box must lie beyond a high part. */
GG_INLINE float
high_margin(float high)
{
	return gg_abs(high) * 0x1p-22f + 0x1p-34f;
}

/* Writes one axis of a block, and its bits of the tails.  Returns false if a number is refused. */
GG_INLINE bool
axis_pack(const double *restrict from, float *restrict high, uint32_t *restrict tails, float *least,
		  float *most)
{
	int refused = 0;
	int32_t low = INT32_MAX, top = INT32_MIN;

	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		refused |= coordinate_is_refused(from[lane]);
		high[lane] = (float) from[lane];
		high[2 * GG_LANES + lane] = (float) (from[lane] - (float) from[lane]);
		tails[lane] = coordinate_tail(from[lane]);
	}
	/* These integers have the order of their floats, and their least and greatest vectorize. */
	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		int32_t bits = (int32_t) gg_float_bits(high[lane]), rank = bits ^ (bits >> 31 & INT32_MAX);

		low = rank < low ? rank : low;
		top = rank > top ? rank : top;
	}
	*least = gg_bits_float((uint32_t) (low ^ (low >> 31 & INT32_MAX)));
	*most = gg_bits_float((uint32_t) (top ^ (top >> 31 & INT32_MAX)));
	*least -= high_margin(*least);
	*most += high_margin(*most);
	return !refused;
}

GG_INLINE bool
vertices_pack(GgVertexBlock *block, const double *x, const double *y)
{
	uint32_t y_tails[GG_LANES];
	bool sound = axis_pack(x, block->at, block->tails, &block->box.xlo, &block->box.xhi);

	sound &= axis_pack(y, block->at + GG_LANES, y_tails, &block->box.ylo, &block->box.yhi);
	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
		block->tails[lane] |= y_tails[lane] << 16;
	return sound;
}

GG_INLINE bool
point_pack(PackedPoint *point, double x, double y)
{
	GgVertexBlock *block = &point->block;
	GgVertex p = vertex_of(x, y);
	GgBox box = {p.x - high_margin(p.x), p.y - high_margin(p.y), p.x + high_margin(p.x),
				 p.y + high_margin(p.y)};

	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		block->at[lane] = p.x;
		block->at[GG_LANES + lane] = p.y;
		block->at[2 * GG_LANES + lane] = p.x_low;
		block->at[3 * GG_LANES + lane] = p.y_low;
		block->tails[lane] = p.tail;
	}
	block_begin(block, 1);
	block->box = box;
	point->geometry =
		(GgGeometry){{0, sizeof(PackedPoint)}, 1, .box = box, GG_POINTS, box_slack(box)};
	return !coordinate_is_refused(x) && !coordinate_is_refused(y);
}

GG_INLINE uint32_t
near_edges(const GgGeometry *packed, double x, double y, float distance, Edge *edges)
{
	GgVertex p = vertex_of(x, y);
	float slack = gg_max(packed->slack, box_slack(edge_box(p, p)));
	GgReach reach = reach_of_edge(p, p, distance, false, slack);
	GgDescent descent = descent_make();
	const GgVertexBlock *block;
	int32_t steps = INT32_MAX;
	uint32_t count = 0;

	while ((block = descent_next(packed, &descent, &reach, &steps)) != NULL)
		for (uint32_t lanes =
				 point_near_lanes(block, true, p, (GgBracket){0, distance}, slack) >> GG_LANES;
			 lanes != 0; lanes &= lanes - 1, count++)
		{
			if (count == MOST_NEAR_EDGES)
				return 0;
			vertex_restore(block_vertex(block, gg_lowest_bit(lanes)), edges[count].from);
			vertex_restore(block_vertex(block, gg_lowest_bit(lanes) + 1), edges[count].to);
		}
	return count;
}

#define GEOMETRY_LOOPS(target, unit)                                                               \
	target bool unit##_vertices_pack(GgVertexBlock *block, const double *x, const double *y)       \
	{                                                                                              \
		return vertices_pack(block, x, y);                                                         \
	}                                                                                              \
	target bool unit##_point_pack(PackedPoint *point, double x, double y)                          \
	{                                                                                              \
		return point_pack(point, x, y);                                                            \
	}                                                                                              \
	target uint32_t unit##_near_edges(const GgGeometry *packed, double x, double y,                \
									  float distance, Edge *edges)                                 \
	{                                                                                              \
		return near_edges(packed, x, y, distance, edges);                                          \
	}

VECTOR_UNITS(GEOMETRY_LOOPS)
