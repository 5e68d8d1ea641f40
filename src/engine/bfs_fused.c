/*
 * The visitor of frontier.h for a traversal with fused refinement.  The tests are those of
 * kernels/region.h.  A pair's probe is the probe's id, with GG_PAIR_INSIDE or GG_PAIR_OUTSIDE.
 */
#include "engine/cpu_loops.h"
#include "engine/edge_index.h"
#include "engine/frontier.h"
#include "engine/image.h"
#include "kernels/prefetch.h"

/* A leaf's bounds are prefetched this many pairs ahead, and then its entries this many. */
#define BOUNDS_AHEAD 12
#define ENTRIES_AHEAD 6

struct Visitor
{
	uint32_t count; /* of pairs in bfs->chunk */
	uint64_t cost;  /* of this call so far, in the unit of region_test_cost() */
};

GG_INLINE void
visitor_feed(Visitor *visitor, Bfs *bfs, uint32_t count)
{
	const uint32_t *ids = bfs->fed_ids;

	for (uint32_t i = 0; i < count; i++)
	{
		PREFETCH(bfs_region(bfs, ids[i]));
		PREFETCH(&bfs_region(bfs, ids[i])->kind);
		PREFETCH(&bfs->counters.pair_counts[ids[i]], 1);
		bfs->stack[i] = (GgPair){ids[i], 0};
	}
	bfs->stack_count = count;
}

GG_INLINE void
visitor_begin_chunk(Visitor *visitor, Bfs *bfs)
{
	visitor->count = 0;
	visitor->cost++;
}

GG_INLINE bool
visitor_wants_pause(const Visitor *visitor, const Bfs *bfs)
{
	return visitor->cost > TEST_COST_BETWEEN_PAUSES;
}

/* One chunk could take seconds with a huge polygon, so it ends as soon as a pause is due. */
GG_INLINE bool
visitor_add(Visitor *visitor, Bfs *bfs, uint32_t place, GgPair pair, const GgNode *node)
{
	bfs->chunk[visitor->count++] = pair;
	visitor->cost += node->count * region_test_cost(bfs_region(bfs, pair.probe & GG_PAIR_PROBE));
	return !visitor_wants_pause(visitor, bfs);
}

/*
 * Prefetches a leaf's bounds; or, once those have arrived, the first blocks of entries that the
 * window meets.
 */
GG_INLINE void
leaf_prefetch(const Bfs *bfs, const GgNode *nodes, GgPair pair, Tier tier)
{
	const GgNode *node = &nodes[pair.node];
	const GgBlock *image = node_image(node);

	if (!(node->flags & GG_NODE_LEAF) || node->count == 0 || (pair.probe & ~GG_PAIR_PROBE))
		return;
	if (tier == TIER_BOUNDS)
	{
		for (uint32_t group = 0; group < image_bound_blocks(node->count); group++)
			block_prefetch(&image[group]);
		return;
	}
	for (uint32_t
			 blocks = window_lanes(UNREACHABLE_BOX, box_flip(bfs_region(bfs, pair.probe)->window),
								   image, false) &
					  0xffff,
			 asked = 0;
		 blocks != 0 && asked < 2; blocks &= blocks - 1, asked++)
		block_prefetch(image_entry_block(image, node->count, GG_PLANE_ROWS, gg_lowest_bit(blocks)));
}

/* Tests one region against one node.  Returns false if the hits do not fit. */
GG_INLINE bool
node_search(Bfs *bfs, GgPair pair, GgNode node, HitList *found)
{
	const GgQuery *query = &bfs->query;
	GgPair own = {pair.probe & GG_PAIR_PROBE, pair.node};
	const GgRegion region = *bfs_region(bfs, own.probe);
	GgFusedVisit visit =
		fused_begin(query, &region, region_edges(&region), node, node_image(&node), pair.probe);
	GgPairCounts counts = bfs->counters.pair_counts[own.probe];
	GgLanes entries;

	GG_ASSERT(node.flags & GG_NODE_READY);
	while (fused_next(&visit, &region, node, bfs->counters.masks, &entries, &counts))
		for (uint32_t left = lanes_all(entries); left != 0; left &= left - 1)
		{
			uint32_t lane = gg_lowest_bit(left);
			bool inside = entries.inside >> lane & 1;

			if (!(node.flags & GG_NODE_LEAF))
				bfs->stack[bfs->stack_count++] =
					(GgPair){child_probe(own.probe, entries, lane),
							 node.first_child + visit.place * GG_LANES + lane};
			else if (found->count == found->room)
				return false;
			else
				found->count += fused_hit(&visit, query, &region, node, own, lane, inside,
										  &found->hits[found->count]);
		}
	bfs->counters.pair_counts[own.probe] = counts;
	return true;
}

GG_INLINE bool
visitor_search_chunk(Visitor *visitor, Bfs *bfs, const GgNode *nodes, HitList *found)
{
	const GgPair *chunk = bfs->chunk;
	uint32_t count = visitor->count, hits = found->count;

	for (uint32_t i = 0; i < count; i++)
	{
		if (i + BOUNDS_AHEAD < count)
			leaf_prefetch(bfs, nodes, chunk[i + BOUNDS_AHEAD], TIER_BOUNDS);
		if (i + ENTRIES_AHEAD < count)
			leaf_prefetch(bfs, nodes, chunk[i + ENTRIES_AHEAD], TIER_ENTRIES);
		if (!node_search(bfs, chunk[i], nodes[chunk[i].node], found))
			return false;
	}
	bfs->pair_count += count;
	bfs->hit_count += found->count - hits;
	return true;
}

#define FUSED_BFS(target, unit)                                                                    \
	target TraversalStatus unit##_fused_bfs(Bfs *bfs, const GgNode *nodes, HitList *found)         \
	{                                                                                              \
		return frontier_advance(&(Visitor){0}, bfs, BFS_CHUNK, nodes, found);                      \
	}

VECTOR_UNITS(FUSED_BFS)
