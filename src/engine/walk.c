#include "engine/walk.h"

#include "engine/image.h"

#define CHUNKS_BETWEEN_PAUSES 64

void
walk_start(Walk *walk, const CpuVariant *variant, GgQuery query, const GgBox *probes,
		   const uint32_t *ids, uint32_t count)
{
	walk->test = variant->test;
	walk->query = query;
	walk->probes = probes;
	walk->ids = ids;
	walk->id_count = count;
	walk->aside_count = 0;
	walk->stack_count = 0;
}

/* Puts the next probes at the root.  They lie anywhere, so a tight loop overlaps their cache
 * misses. */
static void
walk_feed(Walk *walk)
{
	uint32_t count = walk->id_count < WALK_CHUNK ? walk->id_count : WALK_CHUNK;

	for (uint32_t i = 0; i < count; i++)
		walk->fed[i] = walk->probes[walk->ids[i]];
	for (uint32_t i = 0; i < count; i++)
		walk->stack[i] = (GgPair){i, 0};
	walk->stack_count = count;
	walk->prefetched = 0;
	walk->fed_ids = walk->ids;
	walk->ids += count;
	walk->id_count -= count;
}

/*
 * Pops a chunk into visits, and returns its steps through the bounds.  Whatever the chunk yields
 * fits in half of the free stack, which leaves room for the levels below it.
 */
static uint32_t
walk_take_chunk(Walk *walk, const GgNode *nodes)
{
	const GgQuery query = walk->query;
	uint32_t top = walk->stack_count;
	uint32_t room = (WALK_STACK - top) / 2;
	uint32_t visit_count = 0, step_count = 0;

	for (uint32_t taken = 0; taken < WALK_CHUNK && top > 0; taken++)
	{
		GgPair pair = walk->stack[top - 1];
		const GgNode *node = &nodes[pair.node];
		Visit *visit = &walk->visits[visit_count];
		uint32_t bound_blocks = image_bound_blocks(node->count);

		if (!(node->flags & GG_NODE_READY))
		{
			walk->aside[walk->aside_count++] = pair;
			top--;
			continue;
		}
		if (node->count > room)
			break;
		room -= node->count;
		if (node->right != 0)
			walk->stack[top - 1].node = node->right;
		else
			top--;

		visit->limits = box_limits(query, walk->fed[pair.probe]);
		visit->tiers[TIER_BOUNDS] = node_image(node);
		visit->tiers[TIER_ENTRIES] = node_image(node) + bound_blocks;
		visit->targets = image_targets(node_image(node), node->count);
		visit->first_child = (node->flags & GG_NODE_LEAF) ? 0 : node->first_child;
		visit->pair = pair;
		visit->nan_lanes = box_nan_passes(query, node->flags) ? UINT32_MAX : 0;
		for (uint32_t block = 0; block < bound_blocks; block++)
			walk->bound_steps[step_count++] = step_make(visit_count, block);
		visit_count++;
		/* The next probes lie anywhere in memory. */
		if (walk->prefetched < walk->id_count && walk->prefetched < WALK_CHUNK)
			__builtin_prefetch(&walk->probes[walk->ids[walk->prefetched++]], 0, 2);
	}
	walk->stack_count = top;
	return step_count;
}

/* Turns the entries that passed into pairs for the next level, and into hits. */
static bool
walk_emit(Walk *walk, uint32_t count, HitList *found)
{
	const GgQuery query = walk->query;
	uint32_t top = walk->stack_count;
	uint32_t hit_count = found->count;

	for (uint32_t i = 0; i < count; i++)
	{
		const Visit *visit = &walk->visits[step_visit(walk->entry_steps[i])];

		if (visit->first_child == 0)
			__builtin_prefetch(&visit->targets[step_place(walk->entry_steps[i])]);
	}

	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t step = walk->entry_steps[i];
		const Visit *visit = &walk->visits[step_visit(step)];
		uint32_t entry = step_place(step);
		GgVerdict verdict;

		if (visit->first_child != 0)
		{
			walk->stack[top++] = (GgPair){visit->pair.probe, visit->first_child + entry};
			continue;
		}

		verdict =
			box_judge(query, walk->fed[visit->pair.probe],
					  block_lane(visit->tiers[TIER_ENTRIES] + entry / GG_LANES, entry % GG_LANES));
		if (verdict == GG_MISS)
			continue;
		if (hit_count == found->room)
		{
			found->count = hit_count;
			return false;
		}
		found->hits[hit_count++] =
			hit_make((GgPair){walk->fed_ids[visit->pair.probe], visit->pair.node}, entry,
					 visit->targets[entry], verdict);
	}
	walk->stack_count = top;
	found->count = hit_count;
	return true;
}

WalkStatus
walk_advance(Walk *walk, const GgNode *nodes, HitList *found)
{
	while (walk->aside_count > 0)
		walk->stack[walk->stack_count++] = walk->aside[--walk->aside_count];

	for (int chunk = 0; chunk < CHUNKS_BETWEEN_PAUSES; chunk++)
	{
		uint32_t count;

		if (walk->stack_count == 0)
		{
			if (walk->id_count == 0)
				return WALK_DONE;
			walk_feed(walk);
		}
		if (WALK_STACK - walk->stack_count < 2 * GG_MOST_ENTRIES)
			return WALK_FULL;

		count = walk_take_chunk(walk, nodes);
		count = walk->test(walk->visits, TIER_BOUNDS, walk->bound_steps, count, walk->block_steps);
		count = walk->test(walk->visits, TIER_ENTRIES, walk->block_steps, count, walk->entry_steps);
		if (!walk_emit(walk, count, found))
			return WALK_FULL;
		if (walk->aside_count > 0)
			return WALK_MISSING;
	}
	return WALK_PAUSED;
}
