/* One probe's way through a packed tree: to the entries that its window meets, or to the nearest.
 */
#ifndef GG_JOIN_SEARCH_H
#define GG_JOIN_SEARCH_H

#ifndef __OPENCL_VERSION__
#include "kernels/join_pairs.h"
#endif

/* The lanes that are still to do in one block, and in each above it, at 16 bits a level. */
typedef struct GgWalk
{
	uint32_t level, block, lanes;
	uint64_t near, far;
} GgWalk;

GG_INLINE GG_GLOBAL const GgBlock *
packed_block(GG_GLOBAL const GgPackedTree *tree, uint32_t level, uint32_t block)
{
	return (GG_GLOBAL const GgBlock *) (tree + 1) + tree->level_at[level] + block;
}

GG_INLINE GG_GLOBAL const GgKeyRow *
packed_entries(GG_GLOBAL const GgPackedTree *tree)
{
	return (GG_GLOBAL const GgKeyRow *) packed_block(tree, tree->levels, 0);
}

GG_INLINE GG_GLOBAL const GgKeyImage *
segment_keys(GgJoinView view, uint32_t segment)
{
	return join_link(GgKeyImage, view,
					 join_segments(view.join, GG_PROBE_SIDE)[segment].links[GG_LINK_KEYS]);
}

/* Returns the key at a position in a probe segment, with its whole place. */
GG_INLINE GgKeyRow
probe_key(GG_GLOBAL const GgKeyImage *keys, uint32_t position)
{
	GgKeyRow key = ((GG_GLOBAL const GgKeyRow *) (keys + 1))[place_row(position)];

	key.place |= place_segment(position) << GG_ROW_BITS;
	return key;
}

GG_INLINE void
walk_down(GgWalk *walk, uint32_t child)
{
	walk->far = walk->far << 16 | walk->near >> 48;
	walk->near = walk->near << 16 | walk->lanes;
	walk->level++;
	walk->block = child;
}

/* Goes up to a block that has lanes left.  Returns false if there is none. */
GG_INLINE bool
walk_up(GgWalk *walk)
{
	for (; walk->lanes == 0; walk->level--)
	{
		if (walk->level == 0)
			return false;
		walk->lanes = (uint32_t) walk->near & 0xffffu;
		walk->near = walk->near >> 16 | walk->far << 48;
		walk->far >>= 16;
		walk->block /= GG_LANES;
	}
	return true;
}

GG_INLINE GgWalk
walk_begin(GG_GLOBAL const GgPackedTree *tree, GgBox window)
{
	GgWalk walk = {0, 0, block_test(packed_block(tree, 0, 0), box_flip(window), false), 0, 0};

	return walk;
}

/* Finds the next entry that the window meets, in rising order.  Each block takes one of *steps. */
GG_INLINE bool
walk_next(GgWalk *walk, GG_GLOBAL const GgPackedTree *tree, GgBox window, uint32_t *entry,
		  int32_t *steps)
{
	while (walk_up(walk))
	{
		*entry = walk->block * GG_LANES + gg_lowest_bit(walk->lanes);
		walk->lanes &= walk->lanes - 1;
		if (walk->level + 1 == tree->levels)
			return true;
		walk_down(walk, *entry);
		walk->lanes = block_test(packed_block(tree, walk->level, *entry), box_flip(window), false);
		--*steps;
	}
	return false;
}

/*
 * Returns the lane of the nearest box among `lanes`, and keeps in *lanes only the others whose
 * squared distance is within the bound.  Returns GG_LANES if there is none.
 */
GG_INLINE uint32_t
nearest_lane(GG_GLOBAL const GgBlock *block, GgVertex p, float bound, uint32_t *lanes)
{
	uint32_t best = 0xffffffffu, within = 0, given = *lanes;

	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		float x = gg_max(gg_max(block->xlo[lane] - p.x, p.x - block->xhi[lane]), 0.0f);
		float y = gg_max(gg_max(block->ylo[lane] - p.y, p.y - block->yhi[lane]), 0.0f);
		float square = x * x + y * y;
		bool counts = (square <= bound) & (block->xlo[lane] == block->xlo[lane]) &
					  ((given & 1u << lane) != 0);
		uint32_t rank = counts ? (gg_float_bits(square) & ~15u) | (uint32_t) lane : 0xffffffffu;

		within |= counts ? 1u << lane : 0u;
		best = rank < best ? rank : best;
	}
	*lanes = within & ~(1u << (best & 15u));
	return within == 0 ? GG_LANES : best & 15u;
}

/* The entries that are nearest so far, in order, with the squares of their distances. */
typedef struct GgNearest
{
	float squares[GG_MOST_NEAREST];
	uint32_t entries[GG_MOST_NEAREST];
} GgNearest;

GG_INLINE void
nearest_insert(GgNearest *nearest, uint32_t keep, float square, uint32_t entry)
{
	uint32_t place = keep - 1;

	for (; place > 0 && nearest->squares[place - 1] > square; place--)
	{
		nearest->squares[place] = nearest->squares[place - 1];
		nearest->entries[place] = nearest->entries[place - 1];
	}
	nearest->squares[place] = square;
	nearest->entries[place] = entry;
}

/* Returns a square beyond which a distance is certainly more than the one whose square is given. */
GG_INLINE float
square_beyond(float square, float error)
{
	float distance = gg_sqrt(square) * (1.0f + 0x1p-19f) + error;

	return distance * distance;
}

/*
 * Finds the `keep` points nearest to p.  Returns false if it is not certain of them: the next is
 * almost as near without being the same point, a key that is no point is near, or steps ran out.
 * Boxes have only the points' high parts, which are off by 2^-24 of the coordinates.
 */
GG_INLINE bool
nearest_find(GG_GLOBAL const GgPackedTree *tree, GgVertex p, uint32_t keep, GgNearest *nearest,
			 int32_t *steps)
{
	float box_error = (gg_abs(p.x) + gg_abs(p.y)) * 0x1p-22f + 0x1p-30f;
	float bound = GG_LARGEST_FLOAT, runner_up = GG_LARGEST_FLOAT;
	GgWalk walk = {0, 0, 0xffffu, 0, 0};

	for (uint32_t i = 0; i < keep; i++)
	{
		nearest->squares[i] = GG_LARGEST_FLOAT;
		nearest->entries[i] = 0;
	}
	while (walk_up(&walk) && --*steps >= 0)
	{
		uint32_t lane =
			nearest_lane(packed_block(tree, walk.level, walk.block), p, bound, &walk.lanes);
		uint32_t child = walk.block * GG_LANES + lane;
		float square, last = nearest->squares[keep - 1];
		GgVector between;
		GgKeyRow entry, kept;

		if (lane == GG_LANES)
			continue;
		if (walk.level + 1 < tree->levels)
		{
			walk_down(&walk, child);
			walk.lanes = 0xffffu;
			continue;
		}
		entry = packed_entries(tree)[child];
		if (key_kind(&entry) != GG_KEY_POINT)
			return false;
		between = vector_between(p, key_vertex(&entry));
		square = between.x * between.x + between.y * between.y;
		if (square < last)
		{
			nearest_insert(nearest, keep, square, child);
			bound = square_beyond(nearest->squares[keep - 1], box_error);
			bound = bound < GG_LARGEST_FLOAT ? bound : GG_LARGEST_FLOAT;
			runner_up = last < runner_up ? last : runner_up;
			continue;
		}
		kept = packed_entries(tree)[nearest->entries[keep - 1]];
		if (square < runner_up && !vertices_equal(key_vertex(&kept), key_vertex(&entry)))
			runner_up = square;
	}
	return *steps >= 0 &&
		   runner_up > square_beyond(nearest->squares[keep - 1], 4.0f * vertex_slack(p));
}

#endif
