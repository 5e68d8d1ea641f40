/*
 * The *edge index* of a prepared polygon tells whether a box lies wholly inside or outside it.
 *
 * A ring is cut into *edge blocks* of 15 edges, and 16 blocks in a row make a *chain*, and so on
 * up; rings are grouped in the same way.  What a chain adds to the winding number of a point
 * outside its box depends only on its two ends, so a test descends only where the box is near.
 *
 * Coordinates are *local*: moved to the polygon's middle and scaled by a power of two into [-1, 1].
 * Each is a multiple of 2^-23 and a remainder.  Devices get only the first part, and use no
 * float64.  Compiled with GG_FLOAT64, on the host, the same test adds the remainders and runs in
 * float64.
 *
 * The rounding bound is as follows.  Let u be 2^-24, or 2^-48 with GG_FLOAT64; let the box have
 * middle c and half sides h; and let L = 1 + |cx| + |cy| + hx + hy.  These are the errors, as
 * distances along an axis:
 *
 *     3uL   making the box local, and finding c and h
 *      uL   storing a vertex
 *      uL   subtracting c from it
 *     5uL   comparing ax dy - ay dx with hx |dy| + hy |dx|, divided by |dx| + |dy|
 *
 * So if no edge meets the box widened by 16uL, as computed, the true box is 6uL clear of every true
 * edge.  Moving each vertex back to its true place, and c to any point of the box, then takes no
 * edge across c, so c's winding number in each ring is that point's.  An edge that is level with c
 * has |ay| <= |dy|, so its cross product is at least 16uL |dy| and off by at most 6uL |dy|: its
 * sign is right.  By the same reckoning, in float64, so are PostGIS's and PostgreSQL's, fused or
 * not.  Their tolerances, and the rounding of a distance in the polygon's own coordinates, are the
 * index's `slack` and `area_slack`.  A distance from c is off by at most 15uL and 4u of itself; it
 * is given 32uL and 16u.  edge_index_build() refuses the polygons for which any of this could
 * underflow.
 */
#ifndef GG_EDGE_INDEX_H
#define GG_EDGE_INDEX_H

#ifndef __OPENCL_VERSION__
#include "kernels/box_tests.h"
#endif

#ifdef GG_FLOAT64
typedef double GgReal;
#define GG_ROUNDING 0x1p-44
#define real_abs(x) __builtin_fabs(x)
#define edge_index_value(index, array, lane)                                                       \
	((double) (array)[lane] + ((array) + (index)->attachment.bytes / sizeof(float))[lane])
#else
typedef float GgReal;
#define GG_ROUNDING 0x1p-20f
#define real_abs(x) gg_abs(x)
#define edge_index_value(index, array, lane) ((array)[lane])
#endif

#define GG_BLOCK_EDGES (GG_LANES - 1u)
#define GG_EDGE_INDEX_DEPTH 12u /* of rings and of chains, together */
#define GG_FARTHEST 0x1p20f     /* the limit on L, below which nothing overflows */

/*
 * GgLink.ring is GG_IN_RING for a piece of one ring, and GG_RINGS for a group of rings.  For one
 * whole ring it is twice the number of its part of the polygon, counted from 1, plus GG_HOLE if it
 * is a hole.
 */
#define GG_IN_RING 0u
#define GG_RINGS 1u
#define GG_HOLE 1u

typedef struct GgLink
{
	uint32_t child; /* twice its row in the index, plus one if it is an edge block */
	uint32_t ring;
} GgLink;

/*
 * An edge block: the x of 16 vertices, and then their y.  A short block repeats its last vertex.
 * Another row always follows a block, so reading one float past it is safe.
 */
typedef struct __attribute__((aligned(64))) GgEdgeBlock
{
	float at[2 * GG_LANES];
} GgEdgeBlock;

/*
 * An inner node of the index: the bounds of up to 16 children, and the y at which each starts and
 * ends.
 */
typedef struct __attribute__((aligned(64))) GgChains
{
	GgBlock bounds;
	float from_y[GG_LANES], to_y[GG_LANES];
	GgLink links[GG_LANES];
} GgChains;

/* The header of an edge index.  Its nodes follow it, in rows of 64 bytes. */
typedef struct __attribute__((aligned(64))) GgEdgeIndex
{
	GgAttachment attachment; /* the remainders follow its bytes, laid out alike */
	float x, y, scale;       /* local = (true - this) * scale */
	float slack, area_slack;
	GgLink root;
} GgEdgeIndex;

/* A box in local coordinates, widened by the bound. */
typedef struct GgLocalBox
{
	GgReal x, y, half_x, half_y;

	/*
	 * Squared distances from x, y: an edge within `inner` is near all of the box, and one within
	 * `outer` may be near some of it.
	 */
	GgReal inner, outer;
	bool measures; /* whether a point outside the polygon can be near enough */
} GgLocalBox;

/*
 * What a test knows so far of the current ring, and of the part of the polygon that it belongs to.
 */
typedef struct GgRingState
{
	uint32_t ring, part;
	int32_t winding;
	bool touches, near, maybe_near;
	bool undecided, may_pass, may_fail; /* for some point of the box */
} GgRingState;

/*
 * Prepares a box, given in local coordinates, for edge_index_locate().  `distance` is local too, or
 * negative for none.  Returns false if the box is too far out to judge.
 */
GG_INLINE bool
local_box_make(GgLocalBox *local_box, GG_GLOBAL const GgEdgeIndex *index, GgReal xlo, GgReal ylo,
			   GgReal xhi, GgReal yhi, GgReal distance)
{
	GgReal x = (xlo + xhi) * 0.5f, half_x = (xhi - xlo) * 0.5f;
	GgReal y = (ylo + yhi) * 0.5f, half_y = (yhi - ylo) * 0.5f;
	GgReal size = 1.0f + real_abs(x) + real_abs(y) + half_x + half_y;
	GgReal margin = size * GG_ROUNDING + index->slack;
	GgReal radius = half_x + half_y + 2.0f * margin;
	GgReal inner = distance * (1.0f - GG_ROUNDING) - radius;
	GgReal outer = distance * (1.0f + GG_ROUNDING) + radius;

	local_box->x = x;
	local_box->y = y;
	local_box->half_x = half_x + margin;
	local_box->half_y = half_y + margin;
	local_box->measures = distance >= 0.0f;
	local_box->inner = inner > 0.0f ? inner * inner : -1.0f;
	local_box->outer = outer * outer;
	return size < GG_FARTHEST;
}

/*
 * Tests the box against one edge block, and updates the ring's state.  So that the loop vectorizes,
 * all lanes add into one word, in which each count has a byte.  Each lane adds its winding plus
 * one, which is never negative.
 */
GG_INLINE void
edges_test(GG_GLOBAL const GgEdgeIndex *index, GG_GLOBAL const GgEdgeBlock *block,
		   const GgLocalBox *local_box, bool measures, GgRingState *state)
{
	GG_GLOBAL const float *at = block->at;
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgReal from_x = edge_index_value(index, at, lane),
			   to_x = edge_index_value(index, at + 1, lane);
		GgReal from_y = edge_index_value(index, at + GG_LANES, lane);
		GgReal to_y = edge_index_value(index, at + GG_LANES + 1, lane);
		GgReal ax = from_x - local_box->x, ay = from_y - local_box->y, dx = to_x - from_x;
		GgReal bx = to_x - local_box->x, by = to_y - local_box->y, dy = to_y - from_y;
		GgReal cross = ax * dy - ay * dx;
		int rise = (by > 0.0f) - (ay > 0.0f);
		uint32_t word = (uint32_t) (1 + ((cross > 0.0f) == (rise > 0) ? rise : 0));
		bool apart = ((ax > local_box->half_x) & (bx > local_box->half_x)) |
					 ((ax < -local_box->half_x) & (bx < -local_box->half_x)) |
					 ((ay > local_box->half_y) & (by > local_box->half_y)) |
					 ((ay < -local_box->half_y) & (by < -local_box->half_y)) |
					 (real_abs(cross) > local_box->half_x * real_abs(dy) +
											local_box->half_y * real_abs(dx) + index->area_slack);

		word += apart ? 0u : 1u << 8;
		if (measures)
		{
			GgReal to_a = ax * ax + ay * ay, to_b = bx * bx + by * by;
			GgReal length = dx * dx + dy * dy, along = -(ax * dx + ay * dy);
			bool beside = (along > 0.0f) & (along < length);

			to_a = to_a < to_b ? to_a : to_b;
			word +=
				(to_a <= local_box->inner) | (beside & (cross * cross <= local_box->inner * length))
					? 1u << 16
					: 0u;
			word +=
				(to_a <= local_box->outer) | (beside & (cross * cross <= local_box->outer * length))
					? 1u << 24
					: 0u;
		}
		sum += lane < (int) GG_BLOCK_EDGES ? word : 1u;
	}
	state->winding += (int32_t) (sum & 0xffu) - (int32_t) GG_LANES;
	state->touches |= (sum & 0xff00u) != 0;
	state->near |= (sum & 0xff0000u) != 0;
	state->maybe_near |= (sum & 0xff00ff00u) != 0;
}

/*
 * Returns a bit for each child that is near enough to be descended into, and adds the others'
 * winding to the state.
 */
GG_INLINE uint32_t
chains_test(GG_GLOBAL const GgEdgeIndex *index, GG_GLOBAL const GgChains *chains,
			const GgLocalBox *local_box, bool measures, GgRingState *state)
{
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgReal right = chains->bounds.xlo[lane] - local_box->x,
			   left = local_box->x - chains->bounds.xhi[lane];
		GgReal above = chains->bounds.ylo[lane] - local_box->y,
			   below = local_box->y - chains->bounds.yhi[lane];
		GgReal gap_x = right > left ? right : left, gap_y = above > below ? above : below;
		int rise = (edge_index_value(index, chains->to_y, lane) > local_box->y) -
				   (edge_index_value(index, chains->from_y, lane) > local_box->y);
		bool near = (gap_x <= local_box->half_x) & (gap_y <= local_box->half_y);

		if (measures)
		{
			gap_x = gap_x > 0.0f ? gap_x : 0.0f;
			gap_y = gap_y > 0.0f ? gap_y : 0.0f;
			near |=
				(gap_x * gap_x + gap_y * gap_y <= local_box->outer) & (gap_x < 2.0f * GG_FARTHEST);
		}
		sum += near ? (1u << GG_LANES) + (1u << lane)
					: (uint32_t) (1 + (right > 0.0f ? rise : 0)) << GG_LANES;
	}
	state->winding += (int32_t) (sum >> GG_LANES) - (int32_t) GG_LANES;
	return sum & 0xffffu;
}

/*
 * Ends the current ring, and its part too unless the ring `next` belongs to that.  Returns the
 * verdict of a part that has ended, and else GG_MISS.  The first ring of a part that shuts a point
 * out decides: the point passes only if it is near that ring.  That is PostGIS's rule, whether or
 * not the polygon is valid.  A ring that was never entered has no point of the box in or near it.
 */
GG_INLINE GgVerdict
ring_end(GgRingState *state, uint32_t next)
{
	GgVerdict verdict = GG_MISS;

	if (state->ring > GG_RINGS && state->undecided)
	{
		bool shuts_out = (state->winding != 0) == ((state->ring & GG_HOLE) != 0);

		state->may_pass |= (shuts_out | state->touches) & state->maybe_near;
		state->may_fail |= (shuts_out | state->touches) & !state->near;
		state->undecided = state->touches | !shuts_out;
	}
	if (next != GG_RINGS && next / 2 != state->part)
	{
		if (state->may_pass | state->undecided)
			verdict = state->may_fail ? GG_DOUBTFUL : GG_CERTAIN;
		state->part = next / 2;
		state->undecided = !(next & GG_HOLE);
		state->may_pass = state->may_fail = false;
	}
	state->ring = next;
	state->winding = 0;
	state->touches = state->near = state->maybe_near = false;
	return verdict;
}

/*
 * Returns GG_CERTAIN if every point of the box is in the polygon or within the distance of it,
 * GG_MISS if none is, and GG_DOUBTFUL if it cannot tell.
 */
GG_INLINE GgVerdict
edge_index_locate(GG_GLOBAL const GgEdgeIndex *index, const GgLocalBox *local_box)
{
	uint32_t rows[GG_EDGE_INDEX_DEPTH], lanes[GG_EDGE_INDEX_DEPTH], depth = 0;
	GgRingState state = {0, 0, 0, false, false, false, false, false, false};
	GgLink link = index->root;

	for (;;)
	{
		GG_GLOBAL const GgEdgeIndex *child = index + link.child / 2;
		GgVerdict verdict = link.ring != GG_IN_RING ? ring_end(&state, link.ring) : GG_MISS;
		bool measures = local_box->measures & !state.near;

		if (verdict != GG_MISS)
			return verdict;
		if (link.child % 2 == 0)
		{
			GG_GLOBAL const GgChains *chains = (GG_GLOBAL const GgChains *) child;

			rows[depth] = link.child / 2;
			lanes[depth++] = measures ? chains_test(index, chains, local_box, true, &state)
									  : chains_test(index, chains, local_box, false, &state);
		}
		else if (measures)
			edges_test(index, (GG_GLOBAL const GgEdgeBlock *) child, local_box, true, &state);
		else
			edges_test(index, (GG_GLOBAL const GgEdgeBlock *) child, local_box, false, &state);
		if (state.touches & (local_box->inner < 0.0f))
			return GG_DOUBTFUL;

		while (depth > 0 && lanes[depth - 1] == 0)
			depth--;
		if (depth == 0)
			return ring_end(&state, ~0u);
		link = ((GG_GLOBAL const GgChains *) (index + rows[depth - 1]))
				   ->links[gg_lowest_bit(lanes[depth - 1])];
		lanes[depth - 1] &= lanes[depth - 1] - 1;
	}
}

#endif
