/*
 * A dive finds the `keep` entries that are nearest to a probe's origin, among those that match its
 * window.  It goes depth first, nearest first, and skips what lies no nearer than the worst entry
 * kept.  An unordered dive has its window as its origin, so it ends with its first `keep` matches.
 *
 * All of its state is a stack and a sorted list of *finds*, so it can wait at any node.  A find is
 * one number: the top bits of a squared gap, a node, and an entry.  On the stack it says "visit
 * this node, from this find on".
 */
#ifndef GG_DIVE_H
#define GG_DIVE_H

#ifndef __OPENCL_VERSION__
#include "kernels/box_tests.h"
#endif

#define GG_FEW 8u /* so many finds are kept in registers */
#define GG_NO_FIND 0xfffffffffffffffful
#define GG_FIND_NODE_BITS 27u
#define GG_WHOLE_NODE GG_HIT_ENTRY /* as the entry of a first visit; no page has so many */

/* A rank is the bits of a squared gap, which order as integers, with a lane in the lowest. */
#define GG_RANK_LANE 31u
#define GG_NO_RANK 0x7fffffffu

typedef enum GgDiveStatus
{
	GG_DIVE_GOES_ON,
	GG_DIVE_DONE,
	GG_DIVE_TOO_DEEP
} GgDiveStatus;

typedef struct GgDive
{
	GgBox origin, window;
	GG_GLOBAL uint64_t *finds, *stack;
	uint32_t depth, stack_room;
	uint64_t next;        /* the top of the stack, held apart */
	uint32_t reach;       /* only ranks below this are of use */
	uint64_t few[GG_FEW]; /* the finds while it runs, if they are few; at the end of the array */
} GgDive;

GG_INLINE uint64_t
find_make(uint32_t rank, uint32_t node, uint32_t entry)
{
	return (uint64_t) (rank & ~GG_RANK_LANE) << 33 | (uint64_t) node << 11 | entry;
}

GG_INLINE uint32_t
find_rank(uint64_t find)
{
	return (uint32_t) (find >> 33) & ~GG_RANK_LANE;
}

GG_INLINE uint32_t
find_node(uint64_t find)
{
	return (uint32_t) (find >> 11) & ((1u << GG_FIND_NODE_BITS) - 1);
}

GG_INLINE uint32_t
find_entry(uint64_t find)
{
	return (uint32_t) find & GG_HIT_ENTRY;
}

/* Room for a frame and a right link on each level. */
GG_INLINE uint32_t
dive_stack_room(uint32_t levels)
{
	return 2 * levels + 2;
}

/* Ranks the first `used` lanes, but for those outside the window.  A NaN key has no gap. */
GG_INLINE void
block_rank(GG_GLOBAL const GgBlock *block, uint32_t used, const GgDive *dive, GgQuery query,
		   bool nan_passes, uint32_t *ranks)
{
	GgBox origin = dive->origin;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		float x =
			gg_max(gg_max(block->xlo[lane] - origin.xhi, origin.xlo - block->xhi[lane]), 0.0f);
		float y =
			gg_max(gg_max(block->ylo[lane] - origin.yhi, origin.ylo - block->yhi[lane]), 0.0f);
		uint32_t rank = (gg_float_bits(x * x + y * y) & ~GG_RANK_LANE) | lane;

		ranks[lane] = lane < used ? rank : GG_NO_RANK;
	}
	if (query.flags & GG_WINDOWED)
	{
		GgBox limits = box_limits(query, dive->window);

		GG_VECTORIZE
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
		{
			float xlo = block->xlo[lane];
			uint32_t passes = (uint32_t) (xlo <= limits.xlo) &
							  (uint32_t) (block->ylo[lane] <= limits.ylo) &
							  (uint32_t) (block->xhi[lane] >= limits.xhi) &
							  (uint32_t) (block->yhi[lane] >= limits.yhi);

			passes |= (uint32_t) (xlo != xlo) & (uint32_t) nan_passes;
			ranks[lane] |= (passes - 1u) & GG_NO_RANK;
		}
	}
}

/* The select primitive: the least rank from `least` on, or else one beyond any reach. */
GG_INLINE uint32_t
ranks_next(const uint32_t *ranks, uint32_t least)
{
	uint32_t step = GG_NO_RANK - least;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		step = ranks[lane] - least < step ? ranks[lane] - least : step;
	return least + step;
}

/* `few` says whether query.keep is at most GG_FEW, and is a constant wherever these are inlined. */
GG_INLINE void
dive_keep(GgDive *dive, bool few, uint32_t keep, uint64_t find)
{
	uint32_t place = keep - 1;

	if (few)
	{
		GG_UNROLL
		for (uint32_t i = 0; i < GG_FEW; i++)
		{
			uint64_t kept = dive->few[i];

			dive->few[i] = kept < find ? kept : find;
			find = kept < find ? find : kept;
		}
		dive->reach = find_rank(dive->few[GG_FEW - 1]);
		return;
	}
	for (; place > 0 && dive->finds[place - 1] > find; place--)
		dive->finds[place] = dive->finds[place - 1];
	dive->finds[place] = find;
	dive->reach = find_rank(dive->finds[keep - 1]);
}

/* Takes up a dive with `depth` items on its stack; with none, it starts. */
GG_INLINE void
dive_resume(GgDive *dive, bool few, GgQuery query, GG_GLOBAL const GgBox *probe, uint32_t depth)
{
	dive->origin = probe[0];
	dive->window = probe[query_boxes(query) - 1];
	dive->depth = depth == 0 ? 0 : depth - 1;
	dive->next = depth == 0 ? find_make(0, 0, GG_WHOLE_NODE) : dive->stack[depth - 1];
	dive->reach = find_rank(depth == 0 ? GG_NO_FIND : dive->finds[query.keep - 1]);
	if (few)
	{
		GG_UNROLL
		for (uint32_t i = 0; i < GG_FEW; i++)
			dive->few[i] = i + query.keep < GG_FEW ? 0
						   : depth == 0            ? GG_NO_FIND
												   : dive->finds[i + query.keep - GG_FEW];
	}
	else if (depth == 0)
		for (uint32_t i = 0; i < query.keep; i++)
			dive->finds[i] = GG_NO_FIND;
}

/* Writes the finds, and returns the depth to resume with. */
GG_INLINE uint32_t
dive_suspend(GgDive *dive, bool few, GgQuery query, GgDiveStatus status)
{
	if (few)
	{
		GG_UNROLL
		for (uint32_t i = 0; i < GG_FEW; i++)
			if (i + query.keep >= GG_FEW)
				dive->finds[i + query.keep - GG_FEW] = dive->few[i];
	}
	if (status != GG_DIVE_GOES_ON)
		return 0;
	dive->stack[dive->depth] = dive->next;
	return dive->depth + 1;
}

/* Moves on to the next item that is still within reach. */
GG_INLINE GgDiveStatus
dive_pop(GgDive *dive)
{
	while (dive->depth > 0)
	{
		dive->next = dive->stack[--dive->depth];
		if (find_rank(dive->next) < dive->reach)
			return GG_DIVE_GOES_ON;
	}
	return GG_DIVE_DONE;
}

/* A NaN key has no distance that could be ordered by. */
GG_INLINE bool
dive_takes(const GgDive *dive, GgQuery query, GG_GLOBAL const GgBlock *block, uint32_t lane)
{
	if ((query.flags & GG_ORDERED) && block->xlo[lane] != block->xlo[lane])
		return false;
	return !(query.flags & GG_WINDOWED) ||
		   box_judge(query, dive->window, block_lane(block, lane)) != GG_MISS;
}

/* An inner node's two nearest entries from `least` on.  Ties count, or a later visit would miss
 * them. */
typedef struct GgChoice
{
	uint64_t least, first, second;
} GgChoice;

GG_INLINE uint32_t
choice_offer(GgChoice *choice, uint64_t find, uint32_t reach)
{
	if (find >= choice->least && find < choice->second)
	{
		choice->second = find < choice->first ? choice->first : find;
		choice->first = find < choice->first ? find : choice->first;
	}
	return find_rank(choice->second) < reach ? find_rank(choice->second) + GG_RANK_LANE + 1 : reach;
}

/* Keeps a leaf's entries, or offers an inner node's, nearest block first. */
GG_INLINE void
dive_scan(GgDive *dive, bool few, GgQuery query, GgNode node, GG_GLOBAL const GgBlock *bounds,
		  GgChoice *choice)
{
	uint32_t bound_blocks = image_bound_blocks(node.count);
	uint32_t reach = dive->reach;
	uint32_t blocks[GG_LANES], entries[GG_LANES];

	for (uint32_t group = 0; group < bound_blocks; group++)
	{
		block_rank(&bounds[group], image_entry_blocks(node.count) - group * GG_LANES, dive, query,
				   false, blocks);
		for (uint32_t near = ranks_next(blocks, 0); near < reach;
			 near = ranks_next(blocks, near + 1))
		{
			uint32_t place = group * GG_LANES + (near & GG_RANK_LANE);
			GG_GLOBAL const GgBlock *block = &bounds[bound_blocks + place];

			block_rank(block, node.count - place * GG_LANES, dive, query,
					   box_nan_passes(query, node.flags), entries);
			for (uint32_t rank = ranks_next(entries, find_rank(choice->least)); rank < reach;
				 rank = ranks_next(entries, rank + 1))
			{
				uint64_t find = find_make(rank, find_node(dive->next),
										  place * GG_LANES + (rank & GG_RANK_LANE));

				if (!(node.flags & GG_NODE_LEAF))
					reach = choice_offer(choice, find, reach);
				else if (dive_takes(dive, query, block, rank & GG_RANK_LANE))
				{
					dive_keep(dive, few, query.keep, find);
					reach = dive->reach;
				}
			}
		}
	}
}

/* Visits find_node(dive->next), which is ready and has this image. */
GG_INLINE GgDiveStatus
dive_visit(GgDive *dive, bool few, GgQuery query, GgNode node, GG_GLOBAL const GgBlock *image)
{
	bool whole = find_entry(dive->next) == GG_WHOLE_NODE;
	GgChoice choice = {whole ? 0 : dive->next, GG_NO_FIND, GG_NO_FIND};

	if (dive->depth + 3 > dive->stack_room)
		return GG_DIVE_TOO_DEEP;
	if (whole && node.right != 0)
		dive->stack[dive->depth++] = find_make(find_rank(dive->next), node.right, GG_WHOLE_NODE);
	dive_scan(dive, few, query, node, image, &choice);
	if (choice.first == GG_NO_FIND)
		return dive_pop(dive);
	if (choice.second != GG_NO_FIND)
		dive->stack[dive->depth++] = choice.second;
	dive->next = find_make(find_rank(choice.first), node.first_child + find_entry(choice.first),
						   GG_WHOLE_NODE);
	return GG_DIVE_GOES_ON;
}

#endif
