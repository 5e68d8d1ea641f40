/*
 * A wide walk takes a chunk of pairs at a time, which do not wait for one another.  In a flat walk
 * or dive, all the probes under way meet each leaf together, while it is in cache.
 */
#ifndef GG_WIDE_LOOPS_H
#define GG_WIDE_LOOPS_H

#include "engine/cpu_mesh.h"
#include "engine/cpu_wide.h"
#include "engine/dfs_loop.h"

#define PAIRS_BETWEEN_PAUSES 65536
#define PREFETCH_ROWS 4
#define PREFETCH_LEAVES 3
#define LEAVES_BEFORE_FILTER                                                                       \
	8 /* a power of two; until then, nearly every block is within a dive's reach */

/* Adds the hits among some lanes of a leaf's block.  False if they do not fit. */
GG_INLINE bool
lanes_emit(Bfs *bfs, bool mesh, GgPair pair, const GgNode *leaf, uint32_t place, uint32_t lanes,
		   HitList *found)
{
	const GgQuery *query = &bfs->query;
	const GgBlock *block = image_entry_block(node_image(leaf), leaf->count, query->rows, place);

	for (; lanes != 0; lanes &= lanes - 1)
	{
		uint32_t entry = place * GG_LANES + gg_lowest_bit(lanes);
		GgVerdict verdict = wide_judge(query, mesh, block, entry % GG_LANES,
									   &bfs->probes[(size_t) pair.probe * query->probe_boxes]);

		if (verdict == GG_MISS)
			continue;
		if (found->count == found->room)
			return false;
		found->hits[found->count++] = hit_make(
			pair, entry, image_targets(node_image(leaf), leaf->count, query->rows)[entry], verdict);
		bfs->hit_count++;
	}
	return true;
}

GG_INLINE bool
block_run(Bfs *bfs, bool mesh, GgPair pair, const GgNode *node, uint32_t place, HitList *found)
{
	const GgQuery *query = &bfs->query;
	uint32_t lanes = wide_test(
		query, mesh, image_entry_block(node_image(node), node->count, query->rows, place),
		node->count - place * GG_LANES, &bfs->probes[(size_t) pair.probe * query->probe_boxes],
		node->flags & GG_NODE_LEAF, true);

	if (node->flags & GG_NODE_LEAF)
		return lanes_emit(bfs, mesh, pair, node, place, lanes, found);
	for (; lanes != 0; lanes &= lanes - 1)
		bfs->stack[bfs->stack_count++] =
			(GgPair){pair.probe, node->first_child + place * GG_LANES + gg_lowest_bit(lanes)};
	return true;
}

/* Lists a step for each block of the pair's node that may hold a match. */
GG_INLINE uint32_t *
pair_list(const Bfs *bfs, bool mesh, uint32_t number, GgPair pair, const GgNode *node,
		  uint32_t *steps)
{
	const GgQuery *query = &bfs->query;

	for (uint32_t group = 0; group < image_bound_blocks(node->count); group++)
		for (uint32_t blocks = blocks_test(query, mesh, *node, node_image(node), group,
										   &bfs->probes[(size_t) pair.probe * query->probe_boxes]);
			 blocks != 0; blocks &= blocks - 1)
		{
			uint32_t place = group * GG_LANES + gg_lowest_bit(blocks);

			PREFETCH(image_entry_block(node_image(node), node->count, query->rows, place));
			*steps++ = step_make(number, place);
		}
	return steps;
}

static void
bfs_feed(Bfs *bfs, bool flat)
{
	uint32_t most = flat ? FILTER_PROBES : BFS_CHUNK;

	bfs->fed_ids = bfs->ids;
	bfs->fed_count = bfs->id_count < most ? bfs->id_count : most;
	bfs->ids += bfs->fed_count;
	bfs->id_count -= bfs->fed_count;
	for (uint32_t i = flat ? 1 : bfs->fed_count; i-- > 0;)
	{
		const GgBox *probe = &bfs->probes[(size_t) bfs->fed_ids[i] * bfs->query.probe_boxes];

		PREFETCH(probe);
		PREFETCH(probe + bfs->query.probe_boxes - 1);
		bfs->stack[bfs->stack_count++] = (GgPair){bfs->fed_ids[i], 0};
	}
	if (flat && filter_suits(bfs->query.parts[0], bfs->fed_count))
		filter_fill(&bfs->filter, bfs->query.parts[0], bfs->probes, bfs->query.probe_boxes,
					bfs->fed_ids, bfs->fed_count);
}

/* For a few probes, a leaf's time is that of its cache misses, which can start during the leaves
 * before. */
static inline void
sets_prefetch(const GgQuery *query, GgPart part, const GgNode *node)
{
	if ((node->flags & (GG_NODE_READY | GG_NODE_LEAF)) != (GG_NODE_READY | GG_NODE_LEAF))
		return;
	for (uint32_t block = 0; block < image_entry_blocks(node->count); block++)
		for (uint32_t row = 0; row <= part.width && row <= PREFETCH_ROWS; row++)
			PREFETCH(ROW(char, image_entry_block(node_image(node), node->count, query->rows, block),
						 part.row + row),
					 0, 2);
}

GG_INLINE bool
flat_leaf_run(Bfs *bfs, uint32_t number, const GgNode *leaf, HitList *found)
{
	const GgQuery *query = &bfs->query;
	bool filtered = filter_suits(query->parts[0], bfs->fed_count);
	bool fit = true;

	for (uint32_t i = 0; !filtered && i < bfs->fed_count; i++)
	{
		GgPair pair = {bfs->fed_ids[i], number};

		for (const uint32_t *step = bfs->block_steps,
							*end = pair_list(bfs, false, 0, pair, leaf, bfs->block_steps);
			 step < end; step++)
			fit &= block_run(bfs, false, pair, leaf, *step, found);
	}
	for (uint32_t place = 0; filtered && place < image_entry_blocks(leaf->count); place++)
	{
		ProbeMask passed;

		filter_block(&bfs->filter, query->parts[0],
					 image_entry_block(node_image(leaf), leaf->count, query->rows, place),
					 leaf->count - place * GG_LANES, passed);
		for (uint32_t word = 0; word < FILTER_WORDS; word++)
			for (uint64_t bits = passed[word]; bits != 0; bits &= bits - 1)
				fit &= block_run(bfs, false,
								 (GgPair){bfs->fed_ids[64 * word + __builtin_ctzll(bits)], number},
								 leaf, place, found);
	}
	return fit;
}

/* Pops the pairs that are ready, as many as leave room for all that they may yield.  Returns their
 * number. */
static inline uint32_t
chunk_take(Bfs *bfs, const GgNode *nodes, GgPair *chunk)
{
	uint32_t room = (BFS_STACK - bfs->stack_count) / 2;
	uint32_t count = 0;

	while (count + bfs->aside_count < BFS_CHUNK && bfs->stack_count > 0)
	{
		GgPair pair = bfs->stack[bfs->stack_count - 1];
		const GgNode *node = &nodes[pair.node];

		if ((node->flags & GG_NODE_READY) && node->count > room)
			break;
		bfs->stack_count--;
		if (!(node->flags & GG_NODE_READY))
		{
			bfs->aside[bfs->aside_count++] = pair;
			continue;
		}
		if (node->right != 0)
			bfs->stack[bfs->stack_count++].node = node->right;
		room -= node->count;
		chunk[count++] = pair;
	}
	return count;
}

GG_INLINE bool
chunk_run(Bfs *bfs, bool mesh, const GgNode *nodes, const GgPair *chunk, uint32_t count,
		  HitList *found)
{
	const bool flat = !mesh && (bfs->query.flags & GG_FLAT);
	uint32_t *end = bfs->entry_steps;

	for (uint32_t i = 0; i < count; i++)
	{
		const GgNode *node = &nodes[chunk[i].node];
		bool together = flat && (node->flags & GG_NODE_LEAF);

		bfs->pair_count += together ? bfs->fed_count : 1;
		if (together && i + PREFETCH_LEAVES < count)
			sets_prefetch(&bfs->query, bfs->query.parts[0],
						  &nodes[chunk[i + PREFETCH_LEAVES].node]);
		if (!together)
			end = pair_list(bfs, mesh, i, chunk[i], node, end);
		else if (!flat_leaf_run(bfs, chunk[i].node, node, found))
			return false;
	}
	for (const uint32_t *step = bfs->entry_steps; step < end; step++)
		if (!block_run(bfs, mesh, chunk[step_visit(*step)], &nodes[chunk[step_visit(*step)].node],
					   step_place(*step), found))
			return false;
	return true;
}

GG_INLINE TraversalStatus
wide_advance(Bfs *bfs, bool mesh, const GgNode *nodes, HitList *found)
{
	const uint64_t pause_at = bfs->pair_count + PAIRS_BETWEEN_PAUSES;
	GgPair chunk[BFS_CHUNK];

	while (bfs->pair_count < pause_at && bfs->aside_count == 0)
	{
		if (bfs->stack_count == 0 && bfs->id_count == 0)
			return TRAVERSAL_DONE;
		if (bfs->stack_count == 0)
			bfs_feed(bfs, bfs->query.flags & GG_FLAT);
		if (BFS_STACK - bfs->stack_count < 2 * GG_MOST_ENTRIES ||
			!chunk_run(bfs, mesh, nodes, chunk, chunk_take(bfs, nodes, chunk), found))
			return TRAVERSAL_FULL;
	}
	return bfs->aside_count > 0 ? TRAVERSAL_MISSING : TRAVERSAL_PAUSED;
}

static inline GgPart
screened_part(const GgQuery *query)
{
	return (query->flags & GG_ORDERED) ? query->order : query->parts[0];
}

static void
group_start(DfsBatch *dfs_batch)
{
	uint32_t most = DFS_CANDIDATES / dfs_batch->query.keep < FILTER_PROBES
						? DFS_CANDIDATES / dfs_batch->query.keep
						: FILTER_PROBES;

	dfs_batch->group = dfs_batch->unfinished =
		dfs_batch->id_count < most ? dfs_batch->id_count : most;
	for (uint32_t i = 0; i < dfs_batch->group * dfs_batch->query.keep; i++)
		dfs_batch->candidates[i] = GG_NO_CANDIDATE;
	for (uint32_t i = 0; i < dfs_batch->group; i++)
		dfs_batch->reaches[i] = candidate_rank(GG_NO_CANDIDATE);
	dfs_batch->stack[dfs_batch->depth++] = 0;
	dfs_batch->leaves_met = 0;
	if (filter_suits(screened_part(&dfs_batch->query), dfs_batch->group))
		filter_fill(&dfs_batch->filter, screened_part(&dfs_batch->query), dfs_batch->probes,
					dfs_batch->query.probe_boxes, dfs_batch->ids, dfs_batch->group);
}

/* Has one dive of the group keep from a block of a leaf, or with ALL_BLOCKS from those that it
 * finds worth it. */
#define ALL_BLOCKS UINT32_MAX

GG_INLINE void
member_keep(DfsBatch *dfs_batch, uint32_t member, uint32_t number, const GgNode *leaf,
			uint32_t place)
{
	const GgQuery *query = &dfs_batch->query;
	GgDfs dfs;

	dfs.probe = &dfs_batch->probes[(size_t) dfs_batch->ids[member] * query->probe_boxes];
	dfs.candidates = &dfs_batch->candidates[(size_t) member * query->keep];
	dfs.next = candidate_make(0, number, GG_WHOLE_NODE);
	dfs.reach = dfs_batch->reaches[member];
	if (dfs.reach == 0)
		return;
	if (place == ALL_BLOCKS)
		sets_scan(&dfs, query, *leaf, node_image(leaf));
	else
		sets_keep(&dfs, query, *leaf, node_image(leaf), place);
	dfs_batch->reaches[member] = dfs.reach;
	dfs_batch->unfinished -= dfs.reach == 0;
}

/* Reaches only shrink, and ever more slowly, so the sieve hears of them when the leaves met have
 * doubled. */
static void
filter_tighten(DfsBatch *dfs_batch)
{
	for (uint32_t i = 0; i < dfs_batch->group; i++)
		dfs_batch->filter.needs[i] = set_need_within(
			dfs_batch->query.order,
			&dfs_batch->probes[(size_t) dfs_batch->ids[i] * dfs_batch->query.probe_boxes],
			dfs_batch->reaches[i] == candidate_rank(GG_NO_CANDIDATE)
				? 1
				: gg_bits_float(dfs_batch->reaches[i]));
	dfs_batch->filter.sizes_started = 0;
}

GG_INLINE void
group_meet(DfsBatch *dfs_batch, uint32_t number, const GgNode *leaf)
{
	const GgQuery *query = &dfs_batch->query;
	bool filtered = filter_suits(screened_part(query), dfs_batch->group) &&
					dfs_batch->leaves_met >= LEAVES_BEFORE_FILTER;

	if (filtered && (query->flags & GG_ORDERED) &&
		(dfs_batch->leaves_met & (dfs_batch->leaves_met - 1)) == 0)
		filter_tighten(dfs_batch);
	dfs_batch->leaves_met++;
	for (uint32_t i = 0; !filtered && i < dfs_batch->group; i++)
		member_keep(dfs_batch, i, number, leaf, ALL_BLOCKS);
	for (uint32_t place = 0; filtered && place < image_entry_blocks(leaf->count); place++)
	{
		ProbeMask passed;

		filter_block(&dfs_batch->filter, screened_part(query),
					 image_entry_block(node_image(leaf), leaf->count, query->rows, place),
					 leaf->count - place * GG_LANES, passed);
		for (uint32_t word = 0; word < FILTER_WORDS; word++)
			for (uint64_t bits = passed[word]; bits != 0; bits &= bits - 1)
				member_keep(dfs_batch, 64 * word + __builtin_ctzll(bits), number, leaf, place);
	}
}

/* Flat dives may meet the leaves in any order, so a group of them goes together, on a stack of
 * nodes. */
GG_INLINE TraversalStatus
flat_dfs_advance(DfsBatch *dfs_batch, const GgNode *nodes, uint32_t *budget)
{
	const GgQuery *query = &dfs_batch->query;

	if (dfs_batch->depth == 0)
		group_start(dfs_batch);
	while (dfs_batch->depth > 0 && dfs_batch->unfinished > 0)
	{
		uint32_t place = dfs_batch->missing = (uint32_t) dfs_batch->stack[dfs_batch->depth - 1];
		const GgNode *node = &nodes[place];

		if (!(node->flags & GG_NODE_READY))
			return TRAVERSAL_MISSING;
		if (*budget < dfs_batch->group)
			return TRAVERSAL_PAUSED;
		if (DFS_STACK - dfs_batch->depth <= node->count)
			return TRAVERSAL_FULL;
		dfs_batch->depth--;
		if (node->right != 0)
			dfs_batch->stack[dfs_batch->depth++] = node->right;
		for (uint32_t i = 0; i < node->count && !(node->flags & GG_NODE_LEAF); i++)
			dfs_batch->stack[dfs_batch->depth++] = node->first_child + i;
		if (dfs_batch->depth >= PREFETCH_LEAVES)
			sets_prefetch(query, screened_part(query),
						  &nodes[dfs_batch->stack[dfs_batch->depth - PREFETCH_LEAVES]]);
		if (node->flags & GG_NODE_LEAF)
			group_meet(dfs_batch, place, node);
		*budget -= dfs_batch->group;
	}
	dfs_batch->depth = 0;
	return TRAVERSAL_DONE;
}

/* The compiler vectorizes the loops over lanes for the target that it is given. */
#define WIDE_LOOPS(target, name, mesh_dfs)                                                         \
	static target TraversalStatus name##_bfs(Bfs *bfs, const GgNode *nodes, HitList *found)        \
	{                                                                                              \
		return (bfs->query.flags & GG_MESH) ? wide_advance(bfs, true, nodes, found)                \
											: wide_advance(bfs, false, nodes, found);              \
	}                                                                                              \
	static target TraversalStatus name##_dfs(DfsBatch *dfs_batch, const GgNode *nodes,             \
											 uint32_t *budget)                                     \
	{                                                                                              \
		if (dfs_batch->query.flags & GG_MESH)                                                      \
			return mesh_dfs(dfs_batch, nodes, budget);                                             \
		return (dfs_batch->query.flags & GG_FLAT)                                                  \
				   ? flat_dfs_advance(dfs_batch, nodes, budget)                                    \
				   : dfs_advance(GG_DFS_WIDE, dfs_batch, nodes, budget);                           \
	}                                                                                              \
	const WideLoops name = {name##_bfs, name##_dfs}

#endif
