/*
 * The state of one depth-first traversal (see dfs.h), and how it keeps its best entries.
 *
 * The *gap* of an entry is the distance between its shape and the probe's, or the square of that;
 * so it bounds the true distance from below.  A *rank* is the bits of a gap, which order as
 * integers do.  A *candidate* is one 64-bit number that holds a rank, a node and an entry, in that
 * order, so candidates sort by distance.  The *reach* is the rank from which entries are of no more
 * use, because enough nearer ones have been kept.
 */
#ifndef GG_CANDIDATES_H
#define GG_CANDIDATES_H

#ifndef __OPENCL_VERSION__
#include "kernels/parts.h"
#endif

#define GG_FEW 8u /* up to this many candidates are kept in registers */
#define GG_NO_CANDIDATE 0xfffffffffffffffful
#define GG_CANDIDATE_NODE_BITS 27u
#define GG_WHOLE_NODE GG_HIT_ENTRY /* as the entry of a first visit; no page has so many */

/*
 * A rank's lowest bits are given over to the lane's number, so that the ranks of a block all
 * differ.
 */
#define GG_RANK_LANE 31u
#define GG_NO_RANK 0x7fffffffu

/*
 * The variants of the traversal.  The kind is a constant wherever a function that takes one is
 * inlined.
 */
typedef enum GgDfsKind
{
	GG_DFS_FEW, /* in the plane, keeping at most GG_FEW */
	GG_DFS_MANY,
	GG_DFS_WIDE,
	GG_DFS_MESH /* wide, with GG_MESH */
} GgDfsKind;

typedef struct GgDfs
{
	GG_GLOBAL const GgBox *probe;
	GgBox origin, window; /* in the plane */
	GG_GLOBAL uint64_t *candidates, *stack;
	uint32_t depth, stack_room;
	uint64_t next;        /* the top of the stack, held apart */
	uint32_t reach;       /* only ranks below this are of use */
	uint64_t few[GG_FEW]; /* holds the candidates under GG_DFS_FEW, at the end of the array */
} GgDfs;

GG_INLINE uint64_t
candidate_make(uint32_t rank, uint32_t node, uint32_t entry)
{
	return (uint64_t) (rank & ~GG_RANK_LANE) << 33 | (uint64_t) node << 11 | entry;
}

GG_INLINE uint32_t
candidate_rank(uint64_t candidate)
{
	return (uint32_t) (candidate >> 33) & ~GG_RANK_LANE;
}

GG_INLINE uint32_t
candidate_node(uint64_t candidate)
{
	return (uint32_t) (candidate >> 11) & ((1u << GG_CANDIDATE_NODE_BITS) - 1);
}

GG_INLINE uint32_t
candidate_entry(uint64_t candidate)
{
	return (uint32_t) candidate & GG_HIT_ENTRY;
}

/* Returns the stack item for the first visit of the node that an inner entry leads to. */
GG_INLINE uint64_t
candidate_child(uint64_t candidate, GgNode node)
{
	return candidate_make(candidate_rank(candidate), node.first_child + candidate_entry(candidate),
						  GG_WHOLE_NODE);
}

/*
 * Returns the least of a block's ranks that is at least `least`, or else one that is beyond any
 * reach.
 */
GG_INLINE uint32_t
ranks_next(const uint32_t *ranks, uint32_t least)
{
	uint32_t step = GG_NO_RANK - least;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		step = ranks[lane] - least < step ? ranks[lane] - least : step;
	return least + step;
}

/* Inserts a candidate into the sorted list of `keep`, drops the last, and updates the reach. */
GG_INLINE void
dfs_keep(GgDfs *dfs, GgDfsKind kind, uint32_t keep, uint64_t candidate)
{
	uint32_t place = keep - 1;

	if (kind == GG_DFS_FEW)
	{
		GG_UNROLL
		for (uint32_t i = 0; i < GG_FEW; i++)
		{
			uint64_t kept = dfs->few[i];

			dfs->few[i] = kept < candidate ? kept : candidate;
			candidate = kept < candidate ? candidate : kept;
		}
		dfs->reach = candidate_rank(dfs->few[GG_FEW - 1]);
		return;
	}
	for (; place > 0 && dfs->candidates[place - 1] > candidate; place--)
		dfs->candidates[place] = dfs->candidates[place - 1];
	dfs->candidates[place] = candidate;
	dfs->reach = candidate_rank(dfs->candidates[keep - 1]);
}

#endif
