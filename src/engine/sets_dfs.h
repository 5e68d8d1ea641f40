/*
 * The nearest or first few sets, on the CPU.
 *
 * No inner key prunes a flat query, so every probe has to scan every leaf, in any order.  A *group*
 * of probes therefore shares one stack of nodes, and scans each leaf while it is in cache.  Each
 * member of the group keeps its own candidates and its own reach, as in kernels/candidates.h.
 */
#ifndef GG_SETS_DFS_H
#define GG_SETS_DFS_H

#include "engine/dfs.h"
#include "engine/image.h"

/* Before this many leaves, nearly every block is within reach.  It must be a power of two. */
#define LEAVES_BEFORE_FILTER 8

/* Returns the part of the query whose signatures go through the signature filter. */
static inline GgPart
filtered_part(const GgQuery *query)
{
	return (query->flags & GG_ORDERED) ? query->order : query->parts[0];
}

/*
 * Makes a group of the next probes, as many as there is room for the candidates of, and puts it at
 * the root.
 */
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
	GG_ASSERT(dfs_batch->group > 0 && dfs_batch->group * dfs_batch->query.keep <= DFS_CANDIDATES);
	dfs_batch->stack[dfs_batch->depth++] = 0;
	dfs_batch->leaves_met = 0;
	if (filter_suits(filtered_part(&dfs_batch->query), dfs_batch->group))
		filter_fill(&dfs_batch->filter, filtered_part(&dfs_batch->query), dfs_batch->probes,
					dfs_batch->query.probe_boxes, dfs_batch->ids, dfs_batch->group);
}

/*
 * member_scan() keeps one member's candidates from block `place` of a leaf.  With ALL_BLOCKS, it
 * scans each block that the signatures do not rule out.
 */
#define ALL_BLOCKS UINT32_MAX

GG_INLINE void
member_scan(DfsBatch *dfs_batch, uint32_t member, uint32_t number, const GgNode *leaf,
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

/*
 * Tells the signature filter of the members' reaches.  These only shrink, and ever more slowly, so
 * it is done only when the number of leaves scanned has doubled.
 */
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

/* Scans a leaf for all members, through the signature filter where that pays. */
GG_INLINE void
group_scan_leaf(DfsBatch *dfs_batch, uint32_t number, const GgNode *leaf)
{
	const GgQuery *query = &dfs_batch->query;
	bool filtered = filter_suits(filtered_part(query), dfs_batch->group) &&
					dfs_batch->leaves_met >= LEAVES_BEFORE_FILTER;

	if (filtered && (query->flags & GG_ORDERED) &&
		(dfs_batch->leaves_met & (dfs_batch->leaves_met - 1)) == 0)
		filter_tighten(dfs_batch);
	dfs_batch->leaves_met++;
	for (uint32_t i = 0; !filtered && i < dfs_batch->group; i++)
		member_scan(dfs_batch, i, number, leaf, ALL_BLOCKS);
	for (uint32_t place = 0; filtered && place < image_entry_blocks(leaf->count); place++)
	{
		ProbeMask passed;

		filter_block(&dfs_batch->filter, filtered_part(query),
					 image_entry_block(node_image(leaf), leaf->count, query->rows, place),
					 leaf->count - place * GG_LANES, passed);
		for (uint32_t word = 0; word < FILTER_WORDS; word++)
			for (uint64_t bits = passed[word]; bits != 0; bits &= bits - 1)
				member_scan(dfs_batch, 64 * word + __builtin_ctzll(bits), number, leaf, place);
	}
}

/* The DfsLoop for sets. */
GG_INLINE TraversalStatus
sets_dfs_advance(DfsBatch *dfs_batch, const GgNode *nodes, uint32_t *budget)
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
			sets_prefetch(query, filtered_part(query),
						  &nodes[dfs_batch->stack[dfs_batch->depth - PREFETCH_LEAVES]]);
		if (node->flags & GG_NODE_LEAF)
			group_scan_leaf(dfs_batch, place, node);
		*budget -= dfs_batch->group;
	}
	dfs_batch->depth = 0;
	return TRAVERSAL_DONE;
}

#endif
