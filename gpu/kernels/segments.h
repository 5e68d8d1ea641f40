/* Testing one point or edge against all the edges of a vertex block.  geometry.h has the bound. */
#ifndef GG_SEGMENTS_H
#define GG_SEGMENTS_H

#ifndef __OPENCL_VERSION__
#include "kernels/geometry.h"
#endif

/* Returns a bit for each of a block's edges whose box meets another. */
GG_INLINE uint32_t
edges_in_box(GG_GLOBAL const GgVertexBlock *block, GgBox box)
{
	GG_GLOBAL const float *at = block->at;
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		float x = at[lane], y = at[(int) GG_LANES + lane];
		float next_x = at[lane + 1], next_y = at[(int) GG_LANES + lane + 1];

		sum |= ((x <= box.xhi) | (next_x <= box.xhi)) & ((x >= box.xlo) | (next_x >= box.xlo)) &
					   ((y <= box.yhi) | (next_y <= box.yhi)) &
					   ((y >= box.ylo) | (next_y >= box.ylo))
				   ? 1u << lane
				   : 0u;
	}
	return sum & block->lanes;
}

/* Are two edges certainly apart on an axis?  Each number is an end of one less one of the other. */
GG_INLINE bool
spans_apart(float a, float b, float c, float d, float slack)
{
	return ((a > slack) & (b > slack) & (c > slack) & (d > slack)) |
		   ((a < -slack) & (b < -slack) & (c < -slack) & (d < -slack));
}

/*
 * Tests the edge from p to q.  Returns a bit for each edge of the block that is not certainly apart
 * from it, and in the upper 16 bits one for each that certainly crosses it between the ends of
 * both.
 */
GG_INLINE uint32_t
edge_meets_lanes(GG_GLOBAL const GgVertexBlock *block, GgVertex p, GgVertex q, float slack)
{
	GG_GLOBAL const float *at = block->at;
	GgVector own = vector_between(p, q);
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgVector pc = vector_to_lane(p, at, lane), pd = vector_to_lane(p, at, lane + 1);
		GgVector qc = vector_to_lane(q, at, lane), qd = vector_to_lane(q, at, lane + 1);
		GgVector other = lane_edge(at, lane);
		int its_ends = vector_turn(own, pc, slack) * vector_turn(own, pd, slack);
		int own_ends = vector_turn(other, pc, slack) * vector_turn(other, qc, slack);
		bool apart = (its_ends > 0) | (own_ends > 0) | spans_apart(pc.x, pd.x, qc.x, qd.x, slack) |
					 spans_apart(pc.y, pd.y, qc.y, qd.y, slack);

		sum |= (apart ? 0u : 1u << lane) |
			   ((its_ends < 0) & (own_ends < 0) ? 1u << GG_LANES << lane : 0u);
	}
	return sum & (block->lanes | block->lanes << GG_LANES);
}

/*
 * Returns a bit for each edge that the point is not certainly off, and in the upper 16 bits one for
 * each of the others that the ray from it to the right crosses.  A vertex counts as above the ray
 * by its two floats, so the two edges at a vertex agree.
 */
GG_INLINE uint32_t
ray_meets_lanes(GG_GLOBAL const GgVertexBlock *block, GgVertex p, float slack)
{
	GG_GLOBAL const float *at = block->at;
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgVector pc = vector_to_lane(p, at, lane), pd = vector_to_lane(p, at, lane + 1);
		float c_y = at[(int) GG_LANES + lane], d_y = at[(int) GG_LANES + lane + 1];
		bool c_above = (c_y > p.y) | ((c_y == p.y) & (at[3 * (int) GG_LANES + lane] > p.y_low));
		bool d_above = (d_y > p.y) | ((d_y == p.y) & (at[3 * (int) GG_LANES + lane + 1] > p.y_low));
		int turn = vector_turn(pc, lane_edge(at, lane), slack);
		bool beside = spans_apart(pc.x, pd.x, pc.x, pd.x, slack);
		bool off = (turn != 0) | beside | spans_apart(pc.y, pd.y, pc.y, pd.y, slack);
		bool right = (beside & (pc.x > 0.0f)) | (!beside & ((turn > 0) == d_above));

		sum |=
			(off ? 0u : 1u << lane) | ((c_above != d_above) & right ? 1u << GG_LANES << lane : 0u);
	}
	return sum & (block->lanes | block->lanes << GG_LANES);
}

/* Returns a bit for each lane whose vertex is the point, spare lanes and lane 0 included. */
GG_INLINE uint32_t
vertex_lanes(GG_GLOBAL const GgVertexBlock *block, GgVertex p)
{
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
		sum |= (block->tails[lane] == p.tail) & (block->at[lane] == p.x) &
					   (block->at[(int) GG_LANES + lane] == p.y) &
					   (block->at[2 * (int) GG_LANES + lane] == p.x_low) &
					   (block->at[3 * (int) GG_LANES + lane] == p.y_low)
				   ? 1u << lane
				   : 0u;
	return sum;
}

/* Flags that compare the distance between two things with a given one. */
#define GG_NEAR 1u                     /* it is certainly less */
#define GG_MAYBE_NEAR (1u << GG_LANES) /* it is not certainly more */

/*
 * Returns the squared distance from a point to an edge, given the vector to the edge's start and
 * that along it.  The nearest place on the edge is found to within 8u of the two sizes and a few
 * times e.  An error in `along` keeps that place on the edge, and lengthens the distance by less.
 */
GG_INLINE float
point_edge_square(GgVector to_start, GgVector edge)
{
	float along = -(to_start.x * edge.x + to_start.y * edge.y) /
				  (edge.x * edge.x + edge.y * edge.y + 0x1p-100f);
	float share = along < 0.0f ? 0.0f : along > 1.0f ? 1.0f : along;
	float x = to_start.x + share * edge.x, y = to_start.y + share * edge.y;

	return x * x + y * y;
}

/* Returns the margin for such a distance, of 32u and 8e, given the sum of the sizes. */
GG_INLINE float
distance_margin(float sizes, float slack)
{
	return sizes * 0x1p-19f + 4.0f * slack;
}

/* A distance that is known only to lie between two numbers. */
typedef struct GgBracket
{
	float least, most;
} GgBracket;

GG_INLINE uint32_t
point_edge_gap(GgVector to_start, GgVector edge, GgBracket distance, float slack)
{
	float margin =
		distance_margin(vector_size(to_start) + vector_size(edge) + distance.most, slack);
	float square = point_edge_square(to_start, edge);
	float inner = distance.least - margin, outer = distance.most + margin;

	return ((inner > 0.0f) & (square <= inner * inner) ? GG_NEAR : 0u) |
		   (square <= outer * outer ? GG_MAYBE_NEAR : 0u);
}

/* Returns those flags, shifted by the lane, for a point and each edge or point of a block. */
GG_INLINE uint32_t
point_near_lanes(GG_GLOBAL const GgVertexBlock *block, bool has_edges, GgVertex p,
				 GgBracket distance, float slack)
{
	GG_GLOBAL const float *at = block->at;
	float length = has_edges ? 1.0f : 0.0f;
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgVector edge = lane_edge(at, lane);

		edge.x *= length;
		edge.y *= length;
		sum |= point_edge_gap(vector_to_lane(p, at, lane), edge, distance, slack) << lane;
	}
	return sum & (block->lanes | block->lanes << GG_LANES);
}

/*
 * Does the same for the edge from p to q.  A float64 function that intersects the lines of two
 * edges may find that they cross, however far apart they are, if they lie almost on one line.  So
 * edges are certainly far only if one lies wholly to one side of the other's line.
 */
GG_INLINE uint32_t
edge_near_lanes(GG_GLOBAL const GgVertexBlock *block, GgVertex p, GgVertex q, GgBracket distance,
				float slack)
{
	GG_GLOBAL const float *at = block->at;
	GgVector own = vector_between(p, q);
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgVector pc = vector_to_lane(p, at, lane), pd = vector_to_lane(p, at, lane + 1);
		GgVector qc = vector_to_lane(q, at, lane), other = lane_edge(at, lane);
		int its_ends = vector_turn(own, pc, slack) * vector_turn(own, pd, slack);
		int own_ends = vector_turn(other, pc, slack) * vector_turn(other, qc, slack);
		uint32_t flags = point_edge_gap(pc, other, distance, slack) |
						 point_edge_gap(qc, other, distance, slack) |
						 point_edge_gap(vector_back(pc), own, distance, slack) |
						 point_edge_gap(vector_back(pd), own, distance, slack);

		flags |= ((its_ends < 0) & (own_ends < 0) ? GG_NEAR : 0u) |
				 ((its_ends > 0) | (own_ends > 0) ? 0u : GG_MAYBE_NEAR);
		sum |= flags << lane;
	}
	return sum & (block->lanes | block->lanes << GG_LANES);
}

#endif
