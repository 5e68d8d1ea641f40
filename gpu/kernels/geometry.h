/*
 * A *packed geometry* holds points, lines or polygons for the tests of relate.h, without float64.
 *
 * Its vertices lie in blocks, in their order, under a tree of the blocks' bounds.  A coordinate is
 * the sum of two floats, and 16 more of its bits make equality exact.  Tests work on the vectors
 * between vertices, so they are as precise far from the origin as near it.
 *
 * The rounding bound is as follows.  Let u be 2^-24, and M the largest coordinate of either
 * geometry. Two floats give a coordinate to within 2^-48 M.  Taking a difference d rounds three
 * times: that of the high parts by u |d| + 2^-47 M, that of the low parts by 2^-47 M, and their sum
 * by u |d|.  So d is off by at most 2u |d| + e, where e = 2^-45 M.  A cross product ax by - ay bx
 * is then off by at most
 *
 *     6u (|ax by| + |ay bx|) + e (|ax| + |ay| + |bx| + |by|) + 2 e^2
 *
 * and vector_turn() trusts its sign only beyond 16u and a `slack` of 2e + 2^-36.  The last term
 * keeps every bound far above underflow, and above the tolerances of the functions that the tests
 * stand in for.  It holds whether or not a compiler fuses multiplications and additions.
 */
#ifndef GG_GEOMETRY_H
#define GG_GEOMETRY_H

#ifndef __OPENCL_VERSION__
#include "kernels/box_tests.h"
#endif

#define GG_TURN_ROUNDING 0x1p-20f
#define GG_GEOMETRY_LEVELS 5u
#define GG_VERTEX_BLOCK_EDGES (GG_LANES - 2u)

/* The dimension of a geometry.  All its parts have the same. */
#define GG_POINTS 0u
#define GG_LINES 1u
#define GG_AREAS 2u

/* Flags of a vertex block. */
#define GG_STARTS_PATH 1u   /* it is the first of a ring or a line */
#define GG_INTERIOR_LEFT 2u /* the polygon lies to the left of its edges */

/*
 * Up to 14 points, or 14 edges of one ring or line.  Edge i goes from the vertex in lane i to that
 * in lane i + 1, from i = 1 on.  In a ring, lane 0 has the vertex before.  Spare lanes repeat the
 * last.
 */
typedef struct __attribute__((aligned(64))) GgVertexBlock
{
	float at[4 * GG_LANES + 1]; /* x, y, and the low part of each; and one to read past those */
	float ring_y;               /* where its ring starts */
	uint32_t lanes;             /* a bit for each edge or point */
	uint32_t marks;             /* a bit for each vertex where lines end, or where rings touch */
	GgBox box;                  /* rounded outward */
	uint32_t flags;
	uint32_t ring, shell; /* the first blocks of its ring, and of its polygon's outer ring */
	uint32_t own_touches; /* how many of its edges start on another ring of the same polygon */
	uint32_t unused[4];
	uint32_t tails[GG_LANES]; /* the last 16 bits of x and of y */
} GgVertexBlock;

/*
 * A node of the tree.  The edges beneath a child are pieces of rings, which have at most four loose
 * ends.  Whether they cross a horizontal line an odd number of times depends only on those ends' y.
 */
typedef struct __attribute__((aligned(64))) GgBoundsNode
{
	GgBlock bounds;
	float ends[4][GG_LANES];
	uint32_t lanes;       /* a bit for each child */
	uint32_t first_child; /* the number of a block, or of a node */
	uint32_t has_blocks;
} GgBoundsNode;

/* The header.  The blocks follow it, and then, if there are several, the nodes, root last. */
typedef struct __attribute__((aligned(64))) GgGeometry
{
	GgAttachment attachment;
	uint32_t block_count, node_count;
	float grid_scale_x, grid_scale_y;
	GgBox box;
	uint32_t dimension;
	float slack;
	uint32_t grid_side; /* 0 if it has no grid; see engine/grid.h */
} GgGeometry;

typedef struct GgVertex
{
	float x, y, x_low, y_low;
	uint32_t tail;
} GgVertex;

typedef struct GgVector
{
	float x, y;
} GgVector;

GG_INLINE GG_GLOBAL const GgVertexBlock *
geometry_block(GG_GLOBAL const GgGeometry *geometry, uint32_t number)
{
	return (GG_GLOBAL const GgVertexBlock *) (geometry + 1) + number;
}

GG_INLINE GG_GLOBAL const GgBoundsNode *
geometry_node(GG_GLOBAL const GgGeometry *geometry, uint32_t number)
{
	return (GG_GLOBAL const GgBoundsNode *) geometry_block(geometry, geometry->block_count) +
		   number;
}

GG_INLINE GgVertex
block_vertex(GG_GLOBAL const GgVertexBlock *block, uint32_t lane)
{
	GgVertex vertex = {block->at[lane], block->at[GG_LANES + lane], block->at[2 * GG_LANES + lane],
					   block->at[3 * GG_LANES + lane], block->tails[lane]};

	return vertex;
}

/* Are their float64 coordinates the same? */
GG_INLINE bool
vertices_equal(GgVertex a, GgVertex b)
{
	return (a.tail == b.tail) & (a.x == b.x) & (a.y == b.y) & (a.x_low == b.x_low) &
		   (a.y_low == b.y_low);
}

GG_INLINE GgVector
vector_between(GgVertex from, GgVertex to)
{
	GgVector vector = {(to.x - from.x) + (to.x_low - from.x_low),
					   (to.y - from.y) + (to.y_low - from.y_low)};

	return vector;
}

/* As vector_between(), to a vertex of a block.  It suits a loop over the lanes. */
GG_INLINE GgVector
vector_to_lane(GgVertex from, GG_GLOBAL const float *at, int lane)
{
	GgVector vector = {(at[lane] - from.x) + (at[2 * (int) GG_LANES + lane] - from.x_low),
					   (at[(int) GG_LANES + lane] - from.y) +
						   (at[3 * (int) GG_LANES + lane] - from.y_low)};

	return vector;
}

/* Returns the vector along the edge of a lane. */
GG_INLINE GgVector
lane_edge(GG_GLOBAL const float *at, int lane)
{
	GgVertex from = {at[lane], at[(int) GG_LANES + lane], at[2 * (int) GG_LANES + lane],
					 at[3 * (int) GG_LANES + lane], 0};

	return vector_to_lane(from, at, lane + 1);
}

GG_INLINE GgVector
vector_back(GgVector vector)
{
	GgVector back = {-vector.x, -vector.y};

	return back;
}

GG_INLINE float
vector_size(GgVector vector)
{
	return gg_abs(vector.x) + gg_abs(vector.y);
}

/* Returns 1 if `b` certainly points to the left of `a`, -1 if to the right, and else 0. */
GG_INLINE int
vector_turn(GgVector a, GgVector b, float slack)
{
	float first = a.x * b.y, second = a.y * b.x;
	float bound = (gg_abs(first) + gg_abs(second)) * GG_TURN_ROUNDING +
				  (vector_size(a) + vector_size(b) + slack) * slack;

	return (first - second > bound) - (second - first > bound);
}

/* Do two edges from one vertex certainly not run along each other? */
GG_INLINE bool
vectors_part(GgVector a, GgVector b, float slack)
{
	GgVector right_of_a = {a.y, -a.x};

	return vector_turn(a, b, slack) != 0 || vector_turn(right_of_a, b, slack) < 0;
}

GG_INLINE bool
boxes_meet(GgBox a, GgBox b)
{
	return (a.xlo <= b.xhi) & (b.xlo <= a.xhi) & (a.ylo <= b.yhi) & (b.ylo <= a.yhi);
}

/*
 * Returns the box of the high parts.  Rounding keeps order, so it meets all that the true one does.
 */
GG_INLINE GgBox
edge_box(GgVertex from, GgVertex to)
{
	GgBox box = {from.x < to.x ? from.x : to.x, from.y < to.y ? from.y : to.y,
				 from.x < to.x ? to.x : from.x, from.y < to.y ? to.y : from.y};

	return box;
}

/* Which blocks a descent of the tree is to find: those that meet a box, and perhaps some more. */
typedef struct GgReach
{
	GgBox box;

	/*
	 * With `casts_ray`, `parity` counts the crossings of the ray to the right from the box's lower
	 * right corner, for all the edges that the descent passes by.
	 */
	bool casts_ray;
	uint32_t parity;

	/* With `has_line` it also finds the blocks that the infinite line through an edge may meet. */
	bool has_line;
	GgVector origin, direction;
	float slack;

	bool passed_some; /* it has left a block out */
} GgReach;

/* A depth-first search of the tree, with the children that are still to do on each level. */
typedef struct GgDescent
{
	uint32_t nodes[GG_GEOMETRY_LEVELS], lanes[GG_GEOMETRY_LEVELS];
	uint32_t depth;
	bool begun;
} GgDescent;

GG_INLINE GgDescent
descent_make(void)
{
	GgDescent descent = {{0}, {0}, 0, false};

	return descent;
}

GG_INLINE GgReach
reach_of_box(GgBox box)
{
	GgReach reach = {box, false, 0, false, {0.0f, 0.0f}, {0.0f, 0.0f}, 0.0f, false};

	return reach;
}

/* The box is widened by far more than the errors of the line, and of this test. */
GG_INLINE bool
line_may_meet(const GgReach *reach, GgBox box)
{
	GgVector middle = {(box.xlo + box.xhi) * 0.5f - reach->origin.x,
					   (box.ylo + box.yhi) * 0.5f - reach->origin.y};
	GgVector extent = {(box.xhi - box.xlo) * 0.5f, (box.yhi - box.ylo) * 0.5f};
	float span = vector_size(middle) + vector_size(extent);
	float margin = (vector_size(reach->origin) + span) * GG_TURN_ROUNDING + reach->slack;

	return gg_abs(reach->direction.x * middle.y - reach->direction.y * middle.x) <=
		   gg_abs(reach->direction.x) * (extent.y + margin) +
			   gg_abs(reach->direction.y) * (extent.x + margin) + 2.0f * reach->slack * span;
}

/* Returns a bit for each child of a node that the descent must enter. */
GG_INLINE uint32_t
node_lanes(GG_GLOBAL const GgBoundsNode *node, GgReach *reach)
{
	const GgReach own = *reach;
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgBox box = {node->bounds.xlo[lane], node->bounds.ylo[lane], node->bounds.xhi[lane],
					 node->bounds.yhi[lane]};
		bool enters = boxes_meet(box, own.box), odd = false;

		if (own.has_line)
			enters |= line_may_meet(&own, box);
		if (own.casts_ray)
		{
			/* Rounding keeps order, so the high parts tell unless they are equal. */
			float y = own.box.ylo, a = node->ends[0][lane], b = node->ends[1][lane];
			float c = node->ends[2][lane], d = node->ends[3][lane];
			bool right = box.xlo > own.box.xhi, ties = (a == y) | (b == y) | (c == y) | (d == y);

			enters |= right & ties;
			odd = right & !ties & ((a > y) ^ (b > y) ^ (c > y) ^ (d > y));
		}
		sum |= (enters ? 1u << lane : 0u) | (odd ? 1u << GG_LANES << lane : 0u);
	}
	reach->parity += gg_bit_count(sum >> GG_LANES & node->lanes);
	reach->passed_some |= (node->lanes & ~sum) != 0;
	return sum & node->lanes;
}

/*
 * Finds the next block, in rising order, and returns NULL at the end.  Each node and block takes
 * one from *steps, and the descent ends early if that is negative.
 */
GG_INLINE GG_GLOBAL const GgVertexBlock *
descent_next(GG_GLOBAL const GgGeometry *geometry, GgDescent *descent, GgReach *reach,
			 int32_t *steps)
{
	uint32_t number = geometry->node_count - 1;
	bool enters = !descent->begun;

	if (enters)
	{
		descent->begun = true;
		if (geometry->node_count == 0)
		{
			reach->passed_some = !boxes_meet(geometry->box, reach->box);
			return reach->passed_some & !reach->has_line ? NULL : geometry_block(geometry, 0);
		}
	}
	while (--*steps >= 0)
	{
		GG_GLOBAL const GgBoundsNode *node;
		uint32_t lanes;

		if (enters)
		{
			descent->nodes[descent->depth] = number;
			descent->lanes[descent->depth++] = node_lanes(geometry_node(geometry, number), reach);
		}
		while (descent->depth > 0 && descent->lanes[descent->depth - 1] == 0)
			descent->depth--;
		if (descent->depth == 0)
			break;
		node = geometry_node(geometry, descent->nodes[descent->depth - 1]);
		lanes = descent->lanes[descent->depth - 1];
		descent->lanes[descent->depth - 1] = lanes & (lanes - 1);
		number = node->first_child + gg_lowest_bit(lanes);
		if (node->has_blocks)
			return geometry_block(geometry, number);
		enters = true;
	}
	return NULL;
}

#endif
