#include "engine/fused.h"

#include "engine/edge_index.h"
#include "engine/image.h"
#include "engine/prefetch.h"
#include "engine/bfs.h"

#define BOUNDS_AHEAD 12
#define ENTRIES_AHEAD 6

/* Between pauses: so many entries of the smallest figures; fewer of those that could take longer.
 */
#define TESTS_BETWEEN_PAUSES (1 << 20)
#define EDGE_INDEX_BYTES_A_TEST 2048

GG_INLINE uint64_t
region_tests(const GgRegion *region)
{
	return 1 + (region->edges != 0 ? region_edges(region)->bytes / EDGE_INDEX_BYTES_A_TEST : 0);
}

GG_INLINE TraversalStatus
pairs_advance(Bfs *bfs, HitList *found)
{
	for (uint64_t tests = 0; bfs->id_count > 0; bfs->id_count--)
	{
		const GgRegion *region = bfs_region(bfs, *bfs->ids);
		bool passes;

		if (found->count == found->room)
			return TRAVERSAL_FULL;
		if (tests > TESTS_BETWEEN_PAUSES)
			return TRAVERSAL_PAUSED;
		tests += region_tests(region);
		passes = pair_hit(region_edges(region), region, *bfs->ids++, &found->hits[found->count]);
		bfs->pair_count++;
		found->count += passes;
		bfs->hit_count += passes;
	}
	return TRAVERSAL_DONE;
}

static void
regions_feed(Bfs *bfs)
{
	uint32_t count = bfs->id_count < BFS_CHUNK ? bfs->id_count : BFS_CHUNK;

	for (uint32_t i = 0; i < count; i++)
	{
		PREFETCH(bfs_region(bfs, bfs->ids[i]));
		PREFETCH(&bfs_region(bfs, bfs->ids[i])->kind);
		PREFETCH(&bfs->counters.pair_counts[bfs->ids[i]], 1);
		bfs->stack[i] = (GgPair){bfs->ids[i], 0};
	}
	bfs->stack_count = count;
	bfs->ids += count;
	bfs->id_count -= count;
}

/* Asks for a leaf's first bounds; or, once they are there, for the blocks that the window meets. */
GG_INLINE void
leaf_prefetch(const Bfs *bfs, const GgNode *nodes, GgPair pair, Tier tier)
{
	const GgNode *node = &nodes[pair.node];
	const GgBlock *image = node_image(node);
	const uint32_t leaf = GG_NODE_READY | GG_NODE_LEAF;

	if ((node->flags & leaf) != leaf || node->count == 0 || (pair.probe & ~GG_PAIR_PROBE))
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

/* False if its hits do not fit. */
GG_INLINE bool
node_fused(Bfs *bfs, GgPair pair, GgNode node, HitList *found)
{
	const GgQuery *query = &bfs->query;
	GgPair own = {pair.probe & GG_PAIR_PROBE, pair.node};
	const GgRegion region = *bfs_region(bfs, own.probe);
	GgFusedVisit fused =
		fused_begin(query, &region, region_edges(&region), node, node_image(&node), pair.probe);
	GgPairCounts counted = bfs->counters.pair_counts[own.probe];
	GgLanes entries;

	while (fused_next(&fused, &region, node, bfs->counters.masks, &entries, &counted))
		for (uint32_t left = lanes_all(entries); left != 0; left &= left - 1)
		{
			uint32_t lane = gg_lowest_bit(left);
			bool inside = entries.inside >> lane & 1;

			if (!(node.flags & GG_NODE_LEAF))
				bfs->stack[bfs->stack_count++] =
					(GgPair){child_probe(own.probe, entries, lane),
							 node.first_child + fused.place * GG_LANES + lane};
			else if (found->count == found->room)
				return false;
			else
				found->count += fused_hit(&fused, query, &region, node, own, lane, inside,
										  &found->hits[found->count]);
		}
	bfs->counters.pair_counts[own.probe] = counted;
	return true;
}

/* The pairs that there is no room or no time for are put back. */
GG_INLINE bool
chunk_fused(Bfs *bfs, const GgNode *nodes, HitList *found, uint64_t *tests)
{
	uint32_t count = bfs->stack_count < BFS_CHUNK ? bfs->stack_count : BFS_CHUNK;
	uint32_t room = bfs_chunk_room(bfs, found);
	uint32_t hits = found->count, done = 0;
	GgPair chunk[BFS_CHUNK];

	for (uint32_t i = 0; i < count; i++)
		chunk[i] = bfs->stack[--bfs->stack_count];
	for (; done < count && *tests <= TESTS_BETWEEN_PAUSES; done++)
	{
		GgPair pair = chunk[done];
		GgNode node = nodes[pair.node];

		if (done + BOUNDS_AHEAD < count)
			leaf_prefetch(bfs, nodes, chunk[done + BOUNDS_AHEAD], TIER_BOUNDS);
		if (done + ENTRIES_AHEAD < count)
			leaf_prefetch(bfs, nodes, chunk[done + ENTRIES_AHEAD], TIER_ENTRIES);
		if (!(node.flags & GG_NODE_READY))
		{
			bfs->aside[bfs->aside_count++] = pair;
			continue;
		}
		if (node.count > room)
			break;
		room -= node.count;
		if (node.right != 0)
			bfs->stack[bfs->stack_count++] = (GgPair){pair.probe, node.right};
		if (!node_fused(bfs, pair, node, found))
			return false;
		*tests += node.count * region_tests(bfs_region(bfs, pair.probe & GG_PAIR_PROBE));
	}
	bfs->pair_count += done - bfs->aside_count;
	bfs->hit_count += found->count - hits;
	while (count > done)
		bfs->stack[bfs->stack_count++] = chunk[--count];
	return true;
}

GG_INLINE TraversalStatus
regions_advance(Bfs *bfs, const GgNode *nodes, HitList *found)
{
	for (uint64_t tests = 0; tests <= TESTS_BETWEEN_PAUSES; tests++)
	{
		if (bfs->stack_count == 0 && bfs->id_count == 0)
			return TRAVERSAL_DONE;
		if (bfs->stack_count == 0)
			regions_feed(bfs);
		if (bfs_must_suspend(bfs, nodes, found))
			return TRAVERSAL_SUSPENDED;
		if (BFS_STACK - bfs->stack_count < 2 * GG_MOST_ENTRIES ||
			!chunk_fused(bfs, nodes, found, &tests))
			return TRAVERSAL_FULL;
		if (bfs->aside_count > 0)
			return TRAVERSAL_MISSING;
	}
	return TRAVERSAL_PAUSED;
}

/* The compiler vectorizes the loops over lanes for the target that it is given. */
#define FUSED_VARIANT(target, name)                                                                \
	target TraversalStatus name(Bfs *bfs, const GgNode *nodes, HitList *found)                     \
	{                                                                                              \
		return (bfs->query.flags & GG_PAIRS) ? pairs_advance(bfs, found)                           \
											 : regions_advance(bfs, nodes, found);                 \
	}

FUSED_VARIANT(, portable_fused)
#ifdef __x86_64__
FUSED_VARIANT(AVX2, avx2_fused)
FUSED_VARIANT(AVX512, avx512_fused)
#endif
