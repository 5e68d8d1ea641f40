#include "engine/sweeps.h"

#include "engine/figures.h"
#include "engine/image.h"
#include "engine/prefetch.h"
#include "engine/walk.h"

#define BOUNDS_AHEAD 12
#define ENTRIES_AHEAD 6

/* Between pauses: so many entries of the smallest figures; fewer of those that could take longer.
 */
#define TESTS_BETWEEN_PAUSES (1 << 20)
#define FIGURE_BYTES_A_TEST 2048

GG_INLINE uint64_t
region_tests(const GgRegion *region)
{
	return 1 + (region->figure != 0 ? region_figure(region)->bytes / FIGURE_BYTES_A_TEST : 0);
}

GG_INLINE WalkStatus
pairs_advance(Walk *walk, HitList *found)
{
	for (uint64_t tests = 0; walk->id_count > 0; walk->id_count--)
	{
		const GgRegion *region = walk_region(walk, *walk->ids);
		bool passes;

		if (found->count == found->room)
			return WALK_FULL;
		if (tests > TESTS_BETWEEN_PAUSES)
			return WALK_PAUSED;
		tests += region_tests(region);
		passes = pair_hit(region_figure(region), region, *walk->ids++, &found->hits[found->count]);
		walk->pair_count++;
		found->count += passes;
		walk->hit_count += passes;
	}
	return WALK_DONE;
}

static void
regions_feed(Walk *walk)
{
	uint32_t count = walk->id_count < WALK_CHUNK ? walk->id_count : WALK_CHUNK;

	for (uint32_t i = 0; i < count; i++)
	{
		PREFETCH(walk_region(walk, walk->ids[i]));
		PREFETCH(&walk_region(walk, walk->ids[i])->kind);
		PREFETCH(&walk->ledger.tallies[walk->ids[i]], 1);
		walk->stack[i] = (GgPair){walk->ids[i], 0};
	}
	walk->stack_count = count;
	walk->ids += count;
	walk->id_count -= count;
}

/* Asks for a leaf's first bounds; or, once they are there, for the blocks that the window meets. */
GG_INLINE void
leaf_prefetch(const Walk *walk, const GgNode *nodes, GgPair pair, Tier tier)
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
			 blocks = window_lanes(UNREACHABLE_BOX, box_flip(walk_region(walk, pair.probe)->window),
								   image, false) &
					  0xffff,
			 asked = 0;
		 blocks != 0 && asked < 2; blocks &= blocks - 1, asked++)
		block_prefetch(image_entry_block(image, node->count, GG_PLANE_ROWS, gg_lowest_bit(blocks)));
}

/* False if its hits do not fit. */
GG_INLINE bool
node_sweep(Walk *walk, GgPair pair, GgNode node, HitList *found)
{
	const GgQuery *query = &walk->query;
	GgPair own = {pair.probe & GG_PAIR_PROBE, pair.node};
	const GgRegion region = *walk_region(walk, own.probe);
	GgSweep sweep =
		sweep_begin(query, &region, region_figure(&region), node, node_image(&node), pair.probe);
	GgTally tally = walk->ledger.tallies[own.probe];
	GgLanes entries;

	while (sweep_next(&sweep, &region, node, walk->ledger.masks, &entries, &tally))
		for (uint32_t left = lanes_all(entries); left != 0; left &= left - 1)
		{
			uint32_t lane = gg_lowest_bit(left);
			bool inside = entries.inside >> lane & 1;

			if (!(node.flags & GG_NODE_LEAF))
				walk->stack[walk->stack_count++] =
					(GgPair){child_probe(own.probe, entries, lane),
							 node.first_child + sweep.place * GG_LANES + lane};
			else if (found->count == found->room)
				return false;
			else
				found->count += sweep_hit(&sweep, query, &region, node, own, lane, inside,
										  &found->hits[found->count]);
		}
	walk->ledger.tallies[own.probe] = tally;
	return true;
}

/* The pairs that there is no room or no time for are put back. */
GG_INLINE bool
chunk_sweep(Walk *walk, const GgNode *nodes, HitList *found, uint64_t *tests)
{
	uint32_t count = walk->stack_count < WALK_CHUNK ? walk->stack_count : WALK_CHUNK;
	uint32_t room = walk_chunk_room(walk, found);
	uint32_t hits = found->count, done = 0;
	GgPair chunk[WALK_CHUNK];

	for (uint32_t i = 0; i < count; i++)
		chunk[i] = walk->stack[--walk->stack_count];
	for (; done < count && *tests <= TESTS_BETWEEN_PAUSES; done++)
	{
		GgPair pair = chunk[done];
		GgNode node = nodes[pair.node];

		if (done + BOUNDS_AHEAD < count)
			leaf_prefetch(walk, nodes, chunk[done + BOUNDS_AHEAD], TIER_BOUNDS);
		if (done + ENTRIES_AHEAD < count)
			leaf_prefetch(walk, nodes, chunk[done + ENTRIES_AHEAD], TIER_ENTRIES);
		if (!(node.flags & GG_NODE_READY))
		{
			walk->aside[walk->aside_count++] = pair;
			continue;
		}
		if (node.count > room)
			break;
		room -= node.count;
		if (node.right != 0)
			walk->stack[walk->stack_count++] = (GgPair){pair.probe, node.right};
		if (!node_sweep(walk, pair, node, found))
			return false;
		*tests += node.count * region_tests(walk_region(walk, pair.probe & GG_PAIR_PROBE));
	}
	walk->pair_count += done - walk->aside_count;
	walk->hit_count += found->count - hits;
	while (count > done)
		walk->stack[walk->stack_count++] = chunk[--count];
	return true;
}

GG_INLINE WalkStatus
regions_advance(Walk *walk, const GgNode *nodes, HitList *found)
{
	for (uint64_t tests = 0; tests <= TESTS_BETWEEN_PAUSES; tests++)
	{
		if (walk->stack_count == 0 && walk->id_count == 0)
			return WALK_DONE;
		if (walk->stack_count == 0)
			regions_feed(walk);
		if (walk_must_suspend(walk, nodes, found))
			return WALK_SUSPENDED;
		if (WALK_STACK - walk->stack_count < 2 * GG_MOST_ENTRIES ||
			!chunk_sweep(walk, nodes, found, &tests))
			return WALK_FULL;
		if (walk->aside_count > 0)
			return WALK_MISSING;
	}
	return WALK_PAUSED;
}

/* The compiler vectorizes the loops over lanes for the target that it is given. */
#define SWEEP_VARIANT(target, name)                                                                \
	target WalkStatus name(Walk *walk, const GgNode *nodes, HitList *found)                        \
	{                                                                                              \
		return (walk->query.flags & GG_PAIRS) ? pairs_advance(walk, found)                         \
											  : regions_advance(walk, nodes, found);               \
	}

SWEEP_VARIANT(, portable_sweep)
#ifdef __x86_64__
SWEEP_VARIANT(AVX2, avx2_sweep)
SWEEP_VARIANT(AVX512, avx512_sweep)
#endif
