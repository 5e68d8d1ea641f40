/* Turning float64 vertices into packed ones and back, with a variant for each vector unit. */
#include <math.h>
#include <string.h>

#include "engine/cpu_loops.h"
#include "engine/geometry.h"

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
		double size = fabs(from[lane]);
		uint64_t bits;

		memcpy(&bits, &from[lane], sizeof(bits));
		refused |= (size >= LARGEST_PACKED_LENGTH) | (size != size) |
				   ((size < SMALLEST_COORDINATE) & (size != 0));
		high[lane] = (float) from[lane];
		high[2 * GG_LANES + lane] = (float) (from[lane] - (float) from[lane]);
		tails[lane] = (uint32_t) bits & 0xffffu;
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
	*least -= gg_abs(*least) * 0x1p-22f + 0x1p-34f;
	*most += gg_abs(*most) * 0x1p-22f + 0x1p-34f;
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

GG_INLINE uint32_t
near_edges(const GgGeometry *packed, double x, double y, float distance, Edge *edges)
{
	GgVertex p = {(float) x, (float) y, (float) (x - (float) x), (float) (y - (float) y)};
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
	target uint32_t unit##_near_edges(const GgGeometry *packed, double x, double y,                \
									  float distance, Edge *edges)                                 \
	{                                                                                              \
		return near_edges(packed, x, y, distance, edges);                                          \
	}

VECTOR_UNITS(GEOMETRY_LOOPS)
