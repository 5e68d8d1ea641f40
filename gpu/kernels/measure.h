/*
 * Bounds on the distance between two packed geometries, for a search by distance.
 *
 * Each own point or edge goes down the other geometry's tree, nearest child first, and leaves out
 * what lies beyond the upper bound so far.  The lower bound holds for the SQL function's rounded
 * result too.  It is 0 wherever one geometry may lie in the other, and, as in edge_near_lanes(),
 * wherever that function may take two edges to cross.
 */
#ifndef GG_MEASURE_H
#define GG_MEASURE_H

#ifndef __OPENCL_VERSION__
#include "kernels/relate.h"
#endif

#define GG_NO_BOUND 0x1p60f /* beyond any distance, and its square is finite */

/* Numbers that are not negative have the order of their bits, and the least of those vectorizes. */
GG_INLINE int32_t
rank_of(float number)
{
	return (int32_t) gg_float_bits(number);
}

GG_INLINE int32_t
rank_least(int32_t a, int32_t b)
{
	return a < b ? a : b;
}

/* Lowers the bounds to those from a point, or an edge, to a block's points or edges. */
GG_INLINE void
block_measure(const GgRelating *test, GG_GLOBAL const GgVertexBlock *block, GgVertex p, GgVertex q,
			  bool has_edges, bool may_cross, GgBracket *bounds)
{
	GG_GLOBAL const float *at = block->at;
	float length = test->other->dimension != GG_POINTS ? 1.0f : 0.0f, slack = test->slack;
	int32_t least = rank_of(bounds->least), most = rank_of(bounds->most);
	GgVector own = vector_between(p, q);
	uint32_t lanes = block->lanes;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgVector pc = vector_to_lane(p, at, lane), edge = lane_edge(at, lane);
		GgVector other = {edge.x * length, edge.y * length};
		int32_t square = rank_of(point_edge_square(pc, other));
		int32_t unused = (lanes & 1u << lane) ? 0 : rank_of(GG_NO_BOUND);
		bool apart = true;

		if (has_edges)
		{
			GgVector pd = vector_to_lane(p, at, lane + 1), qc = vector_to_lane(q, at, lane);

			square = rank_least(square, rank_of(point_edge_square(qc, other)));
			square = rank_least(square, rank_of(point_edge_square(vector_back(pc), own)));
			square = rank_least(square, rank_of(point_edge_square(vector_back(pd), own)));
			apart = !may_cross | (vector_turn(own, pc, slack) * vector_turn(own, pd, slack) > 0) |
					(vector_turn(other, pc, slack) * vector_turn(other, qc, slack) > 0);
		}

		float distance = gg_sqrt(gg_bits_float((uint32_t) square));
		float margin = distance_margin(
			2.0f * (vector_size(pc) + vector_size(other) + vector_size(own)), slack);

		least = rank_least(least,
						   (apart & (distance > margin) ? rank_of(distance - margin) : 0) | unused);
		most = rank_least(most, rank_of(distance + margin) | unused);
	}
	bounds->least = gg_bits_float((uint32_t) least);
	bounds->most = gg_bits_float((uint32_t) most);
}

/*
 * Finds the nearest to the reach among these children of a node.  Returns the rank of its squared
 * distance, rounded down, with its lane in the last four bits.
 */
GG_INLINE int32_t
nearest_child(GG_GLOBAL const GgBoundsNode *node, uint32_t lanes, GgReach reach)
{
	int32_t nearest = rank_of(0x1p126f);

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgBox box = {node->bounds.xlo[lane], node->bounds.ylo[lane], node->bounds.xhi[lane],
					 node->bounds.yhi[lane]};
		float x = gg_max(gg_max(box.xlo - reach.box.xhi, reach.box.xlo - box.xhi), 0.0f);
		float y = gg_max(gg_max(box.ylo - reach.box.yhi, reach.box.ylo - box.yhi), 0.0f);
		int32_t rank = rank_of((x * x + y * y) * (1.0f - 0x1p-18f));

		if (reach.has_line)
			rank = line_may_meet(&reach, box) ? 0 : rank;
		rank = (rank & ~(int32_t) (GG_LANES - 1u)) | lane;
		nearest = rank_least(nearest, rank | ((lanes & 1u << lane) ? 0 : rank_of(0x1p126f)));
	}
	return nearest;
}

/* As descent_next(), but nearest first, and only as far as `most`. */
GG_INLINE GG_GLOBAL const GgVertexBlock *
descent_next_nearest(GG_GLOBAL const GgGeometry *geometry, GgDescent *descent, GgReach reach,
					 float most, int32_t *steps)
{
	uint32_t number = geometry->node_count - 1;
	bool enters = !descent->begun;

	descent->begun = true;
	if (geometry->node_count == 0)
		return enters ? geometry_block(geometry, 0) : NULL;
	while (--*steps >= 0 && (enters || descent->depth > 0))
	{
		GG_GLOBAL const GgBoundsNode *node;
		uint32_t nearest, lane;

		if (enters)
		{
			descent->nodes[descent->depth] = number;
			descent->lanes[descent->depth++] = geometry_node(geometry, number)->lanes;
		}
		node = geometry_node(geometry, descent->nodes[descent->depth - 1]);
		nearest = (uint32_t) nearest_child(node, descent->lanes[descent->depth - 1], reach);
		lane = nearest % GG_LANES;
		enters = gg_bits_float(nearest - lane) <= most * most;
		if (!enters)
		{
			descent->depth--;
			continue;
		}
		descent->lanes[descent->depth - 1] &= ~(1u << lane);
		number = node->first_child + lane;
		if (node->has_blocks)
			return geometry_block(geometry, number);
	}
	return NULL;
}

GG_INLINE void
lane_bound(GgRelating *test, GG_GLOBAL const GgVertexBlock *block, uint32_t lane, bool has_edges,
		   GgBracket *bounds)
{
	GgVertex p = block_vertex(block, lane), q = block_vertex(block, lane + has_edges);
	bool may_cross = has_edges && boxes_meet(test->own->box, test->other->box);
	GgReach reach = reach_of_edge(p, q, 0.0f, may_cross, test->slack);
	GG_GLOBAL const GgVertexBlock *other;
	GgDescent descent = descent_make();

	test->steps--;
	while (bounds->least > 0.0f &&
		   (other = descent_next_nearest(test->other, &descent, reach, bounds->most,
										 &test->steps)) != NULL)
		block_measure(test, other, p, q, has_edges, may_cross, bounds);
}

/* Returns the bounds for the points, lines and rings alone. */
GG_INLINE GgBracket
outlines_bound(GgRelating *test)
{
	GgBracket bounds = {GG_NO_BOUND, GG_NO_BOUND};

	for (uint32_t i = 0; i < test->own->block_count && bounds.least > 0.0f && test->steps >= 0; i++)
	{
		GG_GLOBAL const GgVertexBlock *block = geometry_block(test->own, i);

		for (uint32_t lanes = block->lanes; lanes != 0; lanes &= lanes - 1)
			if (test->own->dimension == GG_POINTS)
				lane_bound(test, block, gg_lowest_bit(lanes), false, &bounds);
			else
				lane_bound(test, block, gg_lowest_bit(lanes), true, &bounds);
	}
	return bounds;
}

/*
 * Measures one pair of a JOB_MEASURE, whose probe passes where they meet.  The hit has the bounds'
 * bits in `node` and `block`; the upper one is 0 only for a point that lies inside an area.  It has
 * GG_HIT_DOUBTFUL if more steps might give better bounds.
 */
GG_INLINE GgHit
measure_hit(const GgRelateProbe *probe, GG_GLOBAL const GgGeometry *first,
			GG_GLOBAL const GgGeometry *second, uint32_t id, int32_t *steps_left)
{
	GgRelating test = relating_begin(first, second, probe->steps);
	bool may_enclose = boxes_meet(first->box, second->box),
		 of_points = test.own->dimension == GG_POINTS;
	GgBracket bounds = {0.0f, GG_NO_BOUND};
	GgHit hit = {id, 0, 0, 0, 0};

	for (int pass = 0; pass < 2 && may_enclose; pass++)
	{
		if (test.other->dimension == GG_AREAS)
			own_place(probe, &test, false);
		roles_swap(&test);
	}
	if (!(test.facts & GG_MEET) && !test.doubt)
		bounds = outlines_bound(&test);
	else if (of_points && (test.facts & GG_INTERIORS_MEET))
		bounds.most = 0.0f;
	hit.node = test.steps < 0 ? 0u : gg_float_bits(bounds.least);
	hit.block = gg_float_bits(bounds.most);
	hit.entry = (uint16_t) (test.steps < 0 ? GG_HIT_DOUBTFUL : 0u);
	*steps_left = test.steps;
	return hit;
}

GG_INLINE GgBracket
hit_bounds(GgHit hit)
{
	GgBracket bounds = {gg_bits_float(hit.node), gg_bits_float(hit.block)};

	return bounds;
}

#endif
