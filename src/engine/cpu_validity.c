/*
 * Checks that packed polygons are certainly valid, as the OGC's Simple Features define that.
 *
 * A ring must be simple.  Two rings may touch at a vertex that both have, if they do not cross
 * there.  Each ring then lies wholly in or out of each other one, which one free vertex shows.  The
 * interior is connected if no hole touches the rest of its polygon twice, though that is not
 * needed.
 */
#include <math.h>
#include <stdlib.h>

#include "engine/cpu_loops.h"
#include "engine/geometry.h"

/* Polygons whose edges have more blocks near them than this, on average, are not worth checking. */
#define STEPS_A_BLOCK 4096

/*
 * Looks at two edges of different rings that are not certainly apart.  Returns false unless they
 * only share an end.  Where both start there, it checks the two corners, and marks the own vertex.
 */
GG_INLINE bool
touch_examine(GgVertexBlock *block, uint32_t lane, const GgVertexBlock *other, uint32_t other_lane,
			  float slack)
{
	GgVertex p = block_vertex(block, lane), q = block_vertex(block, lane + 1);
	GgVertex c = block_vertex(other, other_lane), d = block_vertex(other, other_lane + 1);
	bool at_p = vertices_equal(p, c) || vertices_equal(p, d);
	bool at_c = vertices_equal(p, c) || vertices_equal(q, c);
	GgVector edge = vector_between(p, q), ahead = vector_between(c, d), back;
	int side;

	if (!(at_p || at_c || vertices_equal(q, d)) ||
		!vectors_part(at_p ? edge : vector_back(edge), at_c ? ahead : vector_back(ahead), slack))
		return false;
	if (!vertices_equal(p, c))
		return true;
	block->marks |= 1u << lane;
	block->own_touches += block->shell == other->shell;
	back = vector_between(c, block_vertex(other, other_lane - 1));
	side = corner_side(edge, ahead, back, slack);
	return side != 0 && side == corner_side(vector_between(p, block_vertex(block, lane - 1)), ahead,
											back, slack);
}

/* Returns the lanes of `other` that have an edge itself, and the two beside it in its ring. */
GG_INLINE uint32_t
neighbour_lanes(const GgGeometry *packed, const GgVertexBlock *block, uint32_t lane,
				const GgVertexBlock *other)
{
	const GgVertexBlock *end = geometry_block(packed, packed->block_count);
	uint32_t lanes = other == block ? 7u << (lane - 1) : 0;

	if (other->ring != block->ring)
		return 0;
	if (lane == 1 &&
		((block->flags & GG_STARTS_PATH) ? other + 1 == end || other[1].ring != other->ring
										 : other + 1 == block))
		lanes |= (other->lanes + 2) / 2;
	if (block->lanes >> lane == 1 &&
		(block + 1 == end || block[1].ring != block->ring ? (other->flags & GG_STARTS_PATH) != 0
														  : other == block + 1))
		lanes |= 2;
	return lanes;
}

/*
 * In its own ring, each edge of the block must be certainly apart from all but its two neighbours.
 * An edge that folds back on its neighbour makes a third touch one of them, unless the ring has no
 * area.
 */
GG_INLINE bool
block_is_simple(const GgGeometry *packed, GgVertexBlock *block, int32_t *steps)
{
	GgReach reach = reach_of_box(block->box);
	GgDescent descent = descent_make();
	const GgVertexBlock *other;

	while ((other = descent_next(packed, &descent, &reach, steps)) != NULL)
		for (uint32_t lanes = other == block ? block->lanes : edges_in_box(block, other->box);
			 lanes != 0; lanes &= lanes - 1)
		{
			uint32_t lane = gg_lowest_bit(lanes);
			GgVertex p = block_vertex(block, lane), q = block_vertex(block, lane + 1);
			uint32_t met =
				edges_in_box(other, edge_box(p, q)) & ~neighbour_lanes(packed, block, lane, other);

			--*steps;
			if (met != 0)
				met &= edge_meets_lanes(other, p, q, packed->slack);
			for (; met != 0; met &= met - 1)
				if (other->ring == block->ring ||
					!touch_examine(block, lane, other, gg_lowest_bit(met), packed->slack))
					return false;
		}
	return true;
}

/*
 * Does a ring lie where it should, by a vertex that touches no other ring?  An outer ring must be
 * in no polygon's interior.  A hole must be in that of its own, but for itself.
 */
GG_INLINE bool
ring_is_in_place(const GgGeometry *packed, const GgVertexBlock *block, uint32_t lane,
				 int32_t *steps)
{
	GgVertex p = block_vertex(block, lane);
	GgReach reach = reach_of_box((GgBox){p.x, p.y, INFINITY, p.y});
	GgDescent descent = descent_make();
	const GgVertexBlock *other;
	uint32_t all = 0, polygon = 0, shell = 0, near = 0;

	while ((other = descent_next(packed, &descent, &reach, steps)) != NULL)
	{
		uint32_t met = other->ring == block->ring ? 0 : ray_meets_lanes(other, p, packed->slack);
		uint32_t crossings = gg_bit_count(met >> GG_LANES);

		near |= met & 0xffffu;
		all += crossings;
		polygon += other->shell == block->shell ? crossings : 0;
		shell += other->ring == block->shell ? crossings : 0;
	}
	return near == 0 &&
		   (block->ring == block->shell ? all % 2 == 0 : (all & polygon & shell) % 2 != 0);
}

/* Checks a ring among the others, given its last block, once all its blocks have their marks. */
GG_INLINE bool
ring_fits(const GgGeometry *packed, const GgVertexBlock *last, int32_t *steps)
{
	const GgVertexBlock *with_free = NULL;
	uint32_t touches = 0;

	for (const GgVertexBlock *block = geometry_block(packed, last->ring); block <= last; block++)
	{
		touches += block->own_touches;
		with_free = (block->lanes & ~block->marks) != 0 ? block : with_free;
	}
	return with_free != NULL && (last->ring == last->shell || touches <= 1) &&
		   ring_is_in_place(packed, with_free, gg_lowest_bit(with_free->lanes & ~with_free->marks),
							steps);
}

/*
 * Returns true for a lone ring that goes round the middle of its box once, and always the same way.
 * Each edge then has a sector to itself, so the ring is simple.  Most small polygons are such.
 */
GG_INLINE bool
ring_is_star(const GgGeometry *packed)
{
	GgVertex middle = {(packed->box.xlo + packed->box.xhi) / 2,
					   (packed->box.ylo + packed->box.yhi) / 2};
	int edges = 0, turns = 0, crossings = 0;

	for (uint32_t i = 0; i < packed->block_count && abs(turns) == edges; i++)
	{
		const GgVertexBlock *block = geometry_block(packed, i);
		int count = (int) gg_bit_count(block->lanes);

		GG_VECTORIZE_LONG
		for (int lane = 0; lane < (int) GG_LANES; lane++)
		{
			GgVector from = vector_to_lane(middle, block->at, lane);
			GgVector to = vector_to_lane(middle, block->at, lane + 1);
			int is_edge = (lane > 0) & (lane <= count);

			turns += vector_turn(from, lane_edge(block->at, lane), packed->slack) & -is_edge;
			crossings += ((from.y > 0.0f) ^ (to.y > 0.0f)) & is_edge;
		}
		edges += count;
	}
	return abs(turns) == edges && crossings == 2;
}

GG_INLINE bool
rings_check(GgGeometry *packed, uint32_t first)
{
	GgVertexBlock *blocks = (GgVertexBlock *) geometry_block(packed, 0);
	uint32_t count = packed->block_count;
	uint32_t end = count - first < BLOCKS_A_CHECK ? count : first + BLOCKS_A_CHECK;
	bool has_one_ring = blocks[count - 1].ring == 0;
	int32_t steps = BLOCKS_A_CHECK * STEPS_A_BLOCK;

	if (has_one_ring && count <= BLOCKS_A_CHECK && ring_is_star(packed))
		return true;
	for (uint32_t i = first; i < end; i++)
	{
		bool ends_ring = i + 1 == count || blocks[i + 1].ring != blocks[i].ring;

		if (!block_is_simple(packed, &blocks[i], &steps) ||
			(!has_one_ring && ends_ring && !ring_fits(packed, &blocks[i], &steps)))
			return false;
	}
	return steps >= 0;
}

#define VALIDITY_LOOP(target, unit)                                                                \
	target bool unit##_rings_check(GgGeometry *packed, uint32_t first)                             \
	{                                                                                              \
		return rings_check(packed, first);                                                         \
	}

VECTOR_UNITS(VALIDITY_LOOP)
