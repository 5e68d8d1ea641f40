/* The loop of one probe's depth-first traversal on the CPU, for each vector unit to inline. */
#ifndef GG_DFS_LOOP_H
#define GG_DFS_LOOP_H

#include "engine/dfs.h"
#include "engine/image.h"
#include "kernels/prefetch.h"

/*
 * Prefetches a whole image, unless that was done lately.  One traversal's cache misses come one
 * after another, and the probes that follow it will want the rest of the image.
 */
static inline void
image_prefetch(DfsBatch *dfs_batch, uint32_t place, const GgNode *node)
{
	uint32_t *recent = &dfs_batch->recent[place % DFS_RECENT];

	if (*recent == place)
		return;
	*recent = place;
	for (uint32_t at = 0; at < image_device_bytes(node->count, GG_PLANE_ROWS);
		 at += IMAGE_ALIGNMENT)
		PREFETCH((const char *) node_image(node) + at, 0, 2);
}

/* The DfsLoop for a constant `kind`. */
GG_INLINE TraversalStatus
dfs_advance(GgDfsKind kind, DfsBatch *dfs_batch, const GgNode *nodes, uint32_t *budget)
{
	const GgQuery *query = &dfs_batch->query;
	GgDfs dfs = {
		.candidates = dfs_batch->candidates, .stack = dfs_batch->stack, .stack_room = DFS_STACK};
	GgDfsStatus status = GG_DFS_GOES_ON;

	dfs_resume(&dfs, kind, query, &dfs_batch->probes[(size_t) *dfs_batch->ids * query_boxes(query)],
			   dfs_batch->depth);
	for (; status == GG_DFS_GOES_ON && *budget > 0; --*budget)
	{
		const GgNode *node = &nodes[candidate_node(dfs.next)];

		if (!(node->flags & GG_NODE_READY))
			break;
		if (kind < GG_DFS_WIDE && dfs_batch->crowded)
			image_prefetch(dfs_batch, candidate_node(dfs.next), node);
		status = dfs_visit(&dfs, kind, query, *node, node_image(node));
	}
	dfs_batch->depth = dfs_suspend(&dfs, kind, query, status);
	GG_ASSERT(dfs_batch->depth <= DFS_STACK);
	dfs_batch->missing = candidate_node(dfs.next);
	if (status == GG_DFS_GOES_ON)
		return *budget == 0 ? TRAVERSAL_PAUSED : TRAVERSAL_MISSING;
	return status == GG_DFS_DONE ? TRAVERSAL_DONE : TRAVERSAL_FULL;
}

#endif
