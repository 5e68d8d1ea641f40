/*
 * Depth-first traversal (DFS), which finds the `keep` entries that are nearest to a probe's origin,
 * among those that match its window.  It visits the nearest child first, and skips what lies no
 * nearer than the worst entry kept.  An unordered query has its window as its origin, so it ends
 * with its first `keep` matches.
 *
 * All of its state is a stack and a sorted list of candidates (see candidates.h), so it can wait at
 * any node.  Stack items have the form of candidates too.  One says "visit this node, from this
 * rank and entry on".
 */
#ifndef GG_DFS_H
#define GG_DFS_H

#ifndef __OPENCL_VERSION__
#include "kernels/mesh_dfs.h"
#endif

/* Scanning a wide node again is costly, so one visit puts this many of its entries on the stack. */
#define GG_WIDE_CHOICES 8u

typedef enum GgDfsStatus
{
	GG_DFS_GOES_ON,
	GG_DFS_DONE,
	GG_DFS_TOO_DEEP
} GgDfsStatus;

/*
 * Returns the stack size that a probe needs: on each level, room for a visit's choices and a right
 * link.
 */
GG_INLINE uint32_t
dfs_stack_room(const GgQuery *query, uint32_t levels)
{
	return ((query->rows != 0 ? GG_WIDE_CHOICES : 2) + 1) * (levels + 1);
}

/*
 * Ranks a block's first `used` lanes.  The other lanes, and those outside the window, get
 * GG_NO_RANK.  A NaN key counts as having a gap of zero.
 */
GG_INLINE void
plane_rank(GG_GLOBAL const GgBlock *block, uint32_t used, const GgDfs *dfs, const GgQuery *query,
		   bool nan_passes, uint32_t *ranks)
{
	GgBox origin = dfs->origin;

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
	if (query->flags & GG_WINDOWED)
	{
		GgBox limits = box_limits(query, dfs->window);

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

/*
 * As plane_rank(), for a wide query.  An ordered one leaves out entries with no extent, which have
 * no distance.
 */
GG_INLINE void
wide_rank(GG_GLOBAL const GgBlock *block, uint32_t used, GG_GLOBAL const GgBox *probe,
		  const GgQuery *query, bool leaf, bool entries, uint32_t *ranks)
{
	uint32_t passed = parts_test(query, block, used, probe, leaf, entries);
	uint32_t none = (query->flags & GG_ORDERED) ? GG_ENTRY_NONE(query->order.column) : 0;
	float gaps[GG_LANES];

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		gaps[lane] = 0.0f;
	if (passed != 0 && none != 0 && (query->order.family != GG_SETS || (leaf && entries)))
		part_gaps(query->order, block, probe, gaps);
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		uint32_t kept = (passed >> lane) & (uint32_t) ((ROW(uint32_t, block, 0)[lane] & none) == 0);

		ranks[lane] =
			(gg_float_bits(gaps[lane]) & ~GG_RANK_LANE) | lane | ((kept - 1u) & GG_NO_RANK);
	}
}

GG_INLINE void
block_rank(const GgDfs *dfs, GgDfsKind kind, const GgQuery *query, GgNode node,
		   GG_GLOBAL const GgBlock *block, uint32_t used, bool entries, uint32_t *ranks)
{
	if (kind == GG_DFS_WIDE)
		wide_rank(block, used, dfs->probe, query, (node.flags & GG_NODE_LEAF) != 0, entries, ranks);
	else if (kind == GG_DFS_MESH)
		mesh_rank(block, used, dfs->probe, query, (node.flags & GG_NODE_LEAF) != 0, entries, ranks);
	else
		plane_rank(block, used, dfs, query, entries && box_nan_passes(query, node.flags), ranks);
}

/*
 * Resumes a traversal that has `depth` items on its stack, or starts one if `depth` is 0.  The
 * caller has set the pointers to the candidates and the stack.
 */
GG_INLINE void
dfs_resume(GgDfs *dfs, GgDfsKind kind, const GgQuery *query, GG_GLOBAL const GgBox *probe,
		   uint32_t depth)
{
	dfs->probe = probe;
	dfs->origin = probe[0];
	dfs->window = probe[query_boxes(query) - 1];
	dfs->depth = depth == 0 ? 0 : depth - 1;
	dfs->next = depth == 0 ? candidate_make(0, 0, GG_WHOLE_NODE) : dfs->stack[depth - 1];
	dfs->reach = candidate_rank(depth == 0 ? GG_NO_CANDIDATE : dfs->candidates[query->keep - 1]);
	if (kind == GG_DFS_FEW)
	{
		GG_UNROLL
		for (uint32_t i = 0; i < GG_FEW; i++)
			dfs->few[i] = i + query->keep < GG_FEW ? 0
						  : depth == 0             ? GG_NO_CANDIDATE
												   : dfs->candidates[i + query->keep - GG_FEW];
	}
	else if (depth == 0)
		for (uint32_t i = 0; i < query->keep; i++)
			dfs->candidates[i] = GG_NO_CANDIDATE;
	else if (kind == GG_DFS_MESH)
		dfs->reach = mesh_reach(query, dfs->candidates);
}

/*
 * Writes the candidates and the stack back to memory.  Returns the depth to resume with, or 0 if
 * the traversal is over.
 */
GG_INLINE uint32_t
dfs_suspend(GgDfs *dfs, GgDfsKind kind, const GgQuery *query, GgDfsStatus status)
{
	if (kind == GG_DFS_FEW)
	{
		GG_UNROLL
		for (uint32_t i = 0; i < GG_FEW; i++)
			if (i + query->keep >= GG_FEW)
				dfs->candidates[i + query->keep - GG_FEW] = dfs->few[i];
	}
	if (status != GG_DFS_GOES_ON)
		return 0;
	dfs->stack[dfs->depth] = dfs->next;
	return dfs->depth + 1;
}

/* Pops the next stack item that is still within reach into dfs->next. */
GG_INLINE GgDfsStatus
dfs_pop(GgDfs *dfs)
{
	while (dfs->depth > 0)
	{
		dfs->next = dfs->stack[--dfs->depth];
		if (candidate_rank(dfs->next) < dfs->reach)
			return GG_DFS_GOES_ON;
	}
	return GG_DFS_DONE;
}

/*
 * Returns whether a leaf entry that is within reach may be kept: it must not be a certain miss.  An
 * ordered query in the plane also leaves out NaN keys, which have no distance.
 */
GG_INLINE bool
dfs_takes(const GgDfs *dfs, GgDfsKind kind, const GgQuery *query, GG_GLOBAL const GgBlock *block,
		  uint32_t lane)
{
	if (kind == GG_DFS_WIDE)
		return parts_judge(query, block, lane, dfs->probe) != GG_MISS;
	if ((query->flags & GG_ORDERED) && block->xlo[lane] != block->xlo[lane])
		return false;
	return !(query->flags & GG_WINDOWED) ||
		   box_judge(query, dfs->window, block_lane(block, lane)) != GG_MISS;
}

/*
 * The nearest entries of an inner node from `least` on, in order.  All but the last are descended
 * into; the last marks where the next visit of this node starts.
 */
typedef struct GgChoice
{
	uint64_t least;
	uint64_t nearest[GG_WIDE_CHOICES];
} GgChoice;

GG_INLINE uint32_t
dfs_choices(GgDfsKind kind)
{
	return kind >= GG_DFS_WIDE ? GG_WIDE_CHOICES : 2;
}

/*
 * Offers an entry to the choice, and returns the reach for further offers.  Ties with the last
 * choice stay within that reach, or the next visit could miss them.
 */
GG_INLINE uint32_t
choice_offer(GgChoice *choice, GgDfsKind kind, uint64_t candidate, uint32_t reach)
{
	uint32_t last;

	candidate = candidate < choice->least ? GG_NO_CANDIDATE : candidate;
	GG_UNROLL
	for (uint32_t i = 0; i < dfs_choices(kind); i++)
	{
		uint64_t kept = choice->nearest[i];

		choice->nearest[i] = kept < candidate ? kept : candidate;
		candidate = kept < candidate ? candidate : kept;
	}
	last = candidate_rank(choice->nearest[dfs_choices(kind) - 1]);
	return last < reach ? last + GG_RANK_LANE + 1 : reach;
}

/* Keeps the entries of one leaf block that are within reach, for a query that has only sets. */
GG_INLINE void
sets_keep(GgDfs *dfs, const GgQuery *query, GgNode leaf, GG_GLOBAL const GgBlock *image,
		  uint32_t place)
{
	uint32_t ranks[GG_LANES];

	wide_rank(image_entry_block(image, leaf.count, query->rows, place),
			  leaf.count - place * GG_LANES, dfs->probe, query, true, true, ranks);
	for (uint32_t rank = ranks_next(ranks, 0); rank < dfs->reach;
		 rank = ranks_next(ranks, rank + 1))
		dfs_keep(dfs, GG_DFS_WIDE, query->keep,
				 candidate_make(rank, candidate_node(dfs->next),
								place * GG_LANES + (rank & GG_RANK_LANE)));
}

/* Calls sets_keep() for each block of a leaf that its signatures do not rule out. */
GG_INLINE void
sets_scan(GgDfs *dfs, const GgQuery *query, GgNode leaf, GG_GLOBAL const GgBlock *image)
{
	for (uint32_t group = 0; group < image_bound_blocks(leaf.count); group++)
	{
		uint32_t used = image_entry_blocks(leaf.count) - group * GG_LANES;
		uint32_t blocks = (query->flags & GG_WINDOWED)
							  ? blocks_test(query, false, leaf, image, group, dfs->probe)
							  : lanes_used(used);

		if ((query->flags & GG_ORDERED) && blocks != 0 &&
			dfs->reach != candidate_rank(GG_NO_CANDIDATE))
			blocks &= sets_screen(
				query->order, query->rows,
				image_entry_block(image, leaf.count, query->rows, group * GG_LANES), used,
				dfs->probe, set_need_within(query->order, dfs->probe, gg_bits_float(dfs->reach)));
		for (; blocks != 0; blocks &= blocks - 1)
			sets_keep(dfs, query, leaf, image, group * GG_LANES + gg_lowest_bit(blocks));
	}
}

/*
 * Scans a node, nearest block first.  It keeps the entries of a leaf, and offers those of an inner
 * node to `choice`.
 */
GG_INLINE void
dfs_scan(GgDfs *dfs, GgDfsKind kind, const GgQuery *query, GgNode node,
		 GG_GLOBAL const GgBlock *image, GgChoice *choice)
{
	uint32_t rows = kind >= GG_DFS_WIDE ? query->rows : GG_PLANE_ROWS;
	uint32_t reach = dfs->reach;
	uint32_t blocks[GG_LANES], entries[GG_LANES];

	for (uint32_t group = 0; group < image_bound_blocks(node.count); group++)
	{
		block_rank(dfs, kind, query, node, image_block(image, rows, group),
				   image_entry_blocks(node.count) - group * GG_LANES, false, blocks);
		for (uint32_t near = ranks_next(blocks, 0); near < reach;
			 near = ranks_next(blocks, near + 1))
		{
			uint32_t place = group * GG_LANES + (near & GG_RANK_LANE);
			GG_GLOBAL const GgBlock *block = image_entry_block(image, node.count, rows, place);

			block_rank(dfs, kind, query, node, block, node.count - place * GG_LANES, true, entries);
			for (uint32_t rank = ranks_next(entries, candidate_rank(choice->least)); rank < reach;
				 rank = ranks_next(entries, rank + 1))
			{
				uint64_t candidate = candidate_make(rank, candidate_node(dfs->next),
													place * GG_LANES + (rank & GG_RANK_LANE));

				if (!(node.flags & GG_NODE_LEAF))
					reach = choice_offer(choice, kind, candidate, reach);
				else if (kind == GG_DFS_MESH)
				{
					mesh_keep(dfs, query, block, candidate_entry(candidate));
					reach = dfs->reach;
				}
				else if (dfs_takes(dfs, kind, query, block, rank & GG_RANK_LANE))
				{
					dfs_keep(dfs, kind, query->keep, candidate);
					reach = dfs->reach;
				}
			}
		}
	}
}

/* Chooses an inner node's next entries in their stored order, as if all were equally near. */
GG_INLINE void
choice_take_next(GgChoice *choice, GgNode node, uint32_t place)
{
	GG_UNROLL
	for (uint32_t i = 0; i < GG_WIDE_CHOICES; i++)
		if (candidate_entry(choice->least) + i < node.count)
			choice->nearest[i] = candidate_make(0, place, candidate_entry(choice->least) + i);
}

/*
 * Visits the node of dfs->next, which must be ready and have this image, and sets dfs->next to the
 * visit after it.
 */
GG_INLINE GgDfsStatus
dfs_visit(GgDfs *dfs, GgDfsKind kind, const GgQuery *query, GgNode node,
		  GG_GLOBAL const GgBlock *image)
{
	bool whole = candidate_entry(dfs->next) == GG_WHOLE_NODE;
	bool flat = kind == GG_DFS_WIDE && (query->flags & GG_FLAT);
	GgChoice choice;

	choice.least = whole ? 0 : dfs->next;
	GG_UNROLL
	for (uint32_t i = 0; i < GG_WIDE_CHOICES; i++)
		choice.nearest[i] = GG_NO_CANDIDATE;
	if (dfs->depth + dfs_choices(kind) + 1 > dfs->stack_room)
		return GG_DFS_TOO_DEEP;
	if (whole && node.right != 0)
		dfs->stack[dfs->depth++] =
			candidate_make(candidate_rank(dfs->next), node.right, GG_WHOLE_NODE);
	if (kind == GG_DFS_WIDE && (query->flags & (GG_FLAT | GG_IN_STEP)) &&
		!(node.flags & GG_NODE_LEAF))
		choice_take_next(&choice, node, candidate_node(dfs->next));
	else if (flat)
		sets_scan(dfs, query, node, image);
	else
		dfs_scan(dfs, kind, query, node, image, &choice);
	if (choice.nearest[0] == GG_NO_CANDIDATE)
		return dfs_pop(dfs);
	if (choice.nearest[dfs_choices(kind) - 1] != GG_NO_CANDIDATE)
		dfs->stack[dfs->depth++] = choice.nearest[dfs_choices(kind) - 1];
	GG_UNROLL
	for (uint32_t i = dfs_choices(kind) - 2; i > 0; i--)
		if (choice.nearest[i] != GG_NO_CANDIDATE)
			dfs->stack[dfs->depth++] = candidate_child(choice.nearest[i], node);
	dfs->next = candidate_child(choice.nearest[0], node);
	return GG_DFS_GOES_ON;
}

#endif
