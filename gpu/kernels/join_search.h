/* One probe's way through a packed tree, to the entries that its window meets. */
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

#endif
