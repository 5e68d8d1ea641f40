/* One probe's way through a packed tree: to the entries that its window meets, or to the nearest.
 */
#ifndef GG_JOIN_SEARCH_H
#define GG_JOIN_SEARCH_H

#ifndef __OPENCL_VERSION__
#include "kernels/join_pairs.h"
#endif
#ifndef GG_ON_DEVICE
#include "kernels/prefetch.h"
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
		float x = gg_max(block->xlo[lane] - p.x, p.x - block->xhi[lane]);
		float y = gg_max(block->ylo[lane] - p.y, p.y - block->yhi[lane]);
		float gap_x = x + gg_abs(x), gap_y = y + gg_abs(y); /* doubled, or 0, without a branch */
		float square = (gap_x * gap_x + gap_y * gap_y) * 0.25f;
		uint32_t counts = (0u - (square <= bound)) & (0u - (given >> lane & 1u));
		uint32_t rank = (gg_float_bits(square) & ~15u) | (uint32_t) lane | ~counts;

		within |= counts & 1u << lane;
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

/* Equal distances go by their entries, so that every route finds the same whatever its way. */
GG_INLINE bool
is_nearer(const GgNearest *nearest, uint32_t place, float square, uint32_t entry)
{
	return (square < nearest->squares[place]) |
		   ((square == nearest->squares[place]) & (entry < nearest->entries[place]));
}

GG_INLINE void
nearest_insert(GgNearest *nearest, uint32_t keep, float square, uint32_t entry)
{
	uint32_t place = keep - 1;

	for (; place > 0 && is_nearer(nearest, place - 1, square, entry); place--)
	{
		nearest->squares[place] = nearest->squares[place - 1];
		nearest->entries[place] = nearest->entries[place - 1];
	}
	nearest->squares[place] = square;
	nearest->entries[place] = entry;
}

GG_INLINE float
entry_square(GG_GLOBAL const GgPackedTree *tree, GgVertex p, uint32_t number)
{
	GgKeyRow entry = packed_entries(tree)[number];
	GgVector between = vector_between(p, key_vertex(&entry));

	return between.x * between.x + between.y * between.y;
}

GG_INLINE bool
entries_coincide(GG_GLOBAL const GgPackedTree *tree, uint32_t first, uint32_t second)
{
	GgKeyRow a = packed_entries(tree)[first], b = packed_entries(tree)[second];

	return vertices_equal(key_vertex(&a), key_vertex(&b));
}

/* Returns a square beyond which a distance is certainly more than the one whose square is given. */
GG_INLINE float
square_beyond(float square, float error)
{
	float distance = gg_sqrt(square) * (1.0f + 0x1p-19f) + error;

	return distance * distance;
}

/* Boxes have only the points' high parts, which are off by 2^-24 of the coordinates. */
GG_INLINE float
nearest_bound(GgVertex p, float square, float bound)
{
	float own = square_beyond(square, (gg_abs(p.x) + gg_abs(p.y)) * 0x1p-22f + 0x1p-30f);

	return own < bound ? own : bound;
}

/* A CPU then waits once for a leaf's boxes and its entries, and not for one after the other. */
GG_INLINE void
leaf_prefetch(GG_GLOBAL const GgPackedTree *tree, uint32_t block)
{
#ifndef GG_ON_DEVICE
	for (uint32_t at = 0; at < GG_LANES * sizeof(GgKeyRow); at += GG_ROW_BYTES)
		PREFETCH((const char *) (packed_entries(tree) + (size_t) block * GG_LANES) + at);
#endif
}

/*
 * Finds the `keep` points nearest to p, of which so many are known to lie within the square
 * `known`. Returns false if it is not certain of them: the next is almost as near without being the
 * same point, a key that is no point is near, or steps ran out.
 */
GG_INLINE bool
nearest_find(GG_GLOBAL const GgPackedTree *tree, GgVertex p, uint32_t keep, float known,
			 GgNearest *nearest, int32_t *steps)
{
	float bound = nearest_bound(p, known, GG_LARGEST_FLOAT), runner_up = GG_LARGEST_FLOAT;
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
		uint32_t child = walk.block * GG_LANES + lane, loser = child;
		float square, lost;

		if (lane == GG_LANES)
			continue;
		if (walk.level + 1 < tree->levels)
		{
			walk_down(&walk, child);
			walk.lanes = 0xffffu;
			if (walk.level + 1 == tree->levels)
				leaf_prefetch(tree, child);
			continue;
		}
		if (packed_entries(tree)[child].place >> GG_PLACE_BITS != GG_KEY_POINT)
			return false;
		lost = square = entry_square(tree, p, child);
		if (is_nearer(nearest, keep - 1, square, child))
		{
			lost = nearest->squares[keep - 1];
			loser = nearest->entries[keep - 1];
			nearest_insert(nearest, keep, square, child);
			bound = nearest_bound(p, nearest->squares[keep - 1], bound);
		}
		if (lost < runner_up && (lost != nearest->squares[keep - 1] ||
								 !entries_coincide(tree, loser, nearest->entries[keep - 1])))
			runner_up = lost;
	}
	return *steps >= 0 &&
		   runner_up > square_beyond(nearest->squares[keep - 1], 4.0f * vertex_slack(p));
}

#endif
