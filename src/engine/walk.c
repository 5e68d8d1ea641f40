#include "engine/walk.h"

#include "engine/image.h"
#include "engine/prefetch.h"

#define CHUNKS_BETWEEN_PAUSES 64

/* A sweep gains by deciding subtrees.  With circles alone, that pays only where those are counted.
 */
static bool
needs_sweep(GgQuery query, Ledger ledger)
{
	return (query.flags & (GG_PAIRS | GG_FIGURES)) ||
		   ((query.flags & GG_REGIONS) && ledger.vouches);
}

void
walk_start(Walk *walk, const CpuVariant *variant, GgQuery query, const GgBox *probes,
		   const uint32_t *ids, uint32_t count, Ledger ledger)
{
	walk->test = variant->test;
	walk->loop = query.rows != 0              ? variant->wide->walk
				 : needs_sweep(query, ledger) ? variant->sweep
											  : NULL;
	walk->ledger = ledger;
	walk->suspends = false;
	walk->query = query;
	walk->probes = probes;
	walk->ids = ids;
	walk->id_count = count;
	walk->pair_count = walk->loop == NULL ? count : 0;
	walk->hit_count = 0;
	walk->aside_count = 0;
	walk->stack_count = 0;
}

/* Puts the next probes at the root.  They lie anywhere, so a tight loop overlaps their cache
 * misses. */
static void
walk_feed(Walk *walk)
{
	const GgQuery query = walk->query;
	uint32_t count = walk->id_count < WALK_CHUNK ? walk->id_count : WALK_CHUNK;
	size_t boxes = query_boxes(&query);

	for (uint32_t i = 0; i < count; i++)
		walk->fed[i] = walk->probes[walk->ids[i] * boxes];
	for (uint32_t i = 0; i < count; i++)
	{
		walk->fed_limits[i] = box_limits(&query, walk->fed[i]);
		walk->stack[i] = (GgPair){i, 0};
		if (query.flags & GG_REGIONS)
			PREFETCH(&walk_region(walk, walk->ids[i])->kind);
		if (count + i < walk->id_count)
			PREFETCH(&walk->probes[walk->ids[count + i] * boxes], 0, 2);
	}
	walk->stack_count = count;

	walk->fed_ids = walk->ids;
	walk->ids += count;
	walk->id_count -= count;
}

/*
 * Pops a chunk of at most `room` entries into visits, and returns its steps through the bounds.
 */
static uint32_t
walk_take_chunk(Walk *walk, const GgNode *nodes, uint32_t room, bool *has_leaves)
{
	const uint32_t nan_lanes[] = {box_nan_passes(&walk->query, 0) ? UINT32_MAX : 0,
								  box_nan_passes(&walk->query, GG_NODE_LEAF) ? UINT32_MAX : 0};
	uint32_t top = walk->stack_count;
	uint32_t *steps = walk->bound_steps;
	uint32_t flags = 0;

	for (uint32_t place = 0; place < WALK_CHUNK && top > 0; place++)
	{
		GgPair pair = walk->stack[--top];
		const GgNode *node = &nodes[pair.node];
		Visit *visit = &walk->visits[place];
		uint32_t bound_blocks = 1;

		if (__builtin_expect(!(node->flags & GG_NODE_READY), 0))
		{
			walk->aside[walk->aside_count++] = pair;
			continue;
		}
		if (node->count > room)
		{
			top++;
			break;
		}
		room -= node->count;
		if (__builtin_expect(node->right != 0, 0))
			walk->stack[top++].node = node->right;
		if (node->count == 0)
			continue;

		*steps++ = step_make(place, 0);
		for (; bound_blocks * GG_LANES * GG_LANES < node->count; bound_blocks++)
			*steps++ = step_make(place, bound_blocks);
		flags |= node->flags;
		visit->limits = walk->fed_limits[pair.probe];
		visit->tiers[TIER_BOUNDS] = node_image(node);
		visit->tiers[TIER_ENTRIES] = node_image(node) + bound_blocks;
		visit->node = node;
		visit->pair = pair;
		visit->nan_lanes = nan_lanes[node->flags & GG_NODE_LEAF];
	}
	walk->stack_count = top;
	*has_leaves = flags & GG_NODE_LEAF;
	return (uint32_t) (steps - walk->bound_steps);
}

static inline const GgTarget *
visit_targets(const Visit *visit)
{
	return (const GgTarget *) (visit->tiers[TIER_ENTRIES] + image_entry_blocks(visit->node->count));
}

/* Pushes the inner entries that passed, and returns how many steps, all at leaves, are left. */
static uint32_t
walk_descend(Walk *walk, uint32_t count)
{
	uint32_t top = walk->stack_count;
	uint32_t left = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t step = walk->entry_steps[i];
		const Visit *visit = &walk->visits[step_visit(step)];

		if (!(visit->node->flags & GG_NODE_LEAF))
			walk->stack[top++] =
				(GgPair){visit->pair.probe, visit->node->first_child + step_place(step)};
		else
		{
			walk->entry_steps[left++] = step;
			PREFETCH(visit_targets(visit) + step_place(step));
		}
	}
	walk->pair_count += top - walk->stack_count;
	walk->stack_count = top;
	return left;
}

/* Judges the leaf entries that passed, as region_test() would too.  False if their hits do not fit.
 */
GG_INLINE bool
walk_emit(Walk *walk, bool regions, uint32_t count, HitList *found)
{
	const GgQuery query = walk->query;
	GgHit *next = found->hits + found->count, *end = found->hits + found->room;

	for (uint32_t i = 0; i < count; i++)
	{
		const Visit *visit = &walk->visits[step_visit(walk->entry_steps[i])];
		uint32_t entry = step_place(walk->entry_steps[i]), id = walk->fed_ids[visit->pair.probe];
		GgBox window = walk->fed[visit->pair.probe];
		GgBox key = block_lane(visit->tiers[TIER_ENTRIES] + entry / GG_LANES, entry % GG_LANES);
		uint32_t bits = regions && walk_region(walk, id)->kind == GG_CIRCLE &&
								node_keys_stand_in(&query, visit->node->flags)
							? circle_bits(walk_region(walk, id), key, 1)
							: 0;
		bool inside = (bits & 1) && box_encloses(window_core(&query, window), key);
		GgVerdict verdict = inside ? GG_CERTAIN : box_judge(&query, window, key);

		if (bits >> GG_LANES)
			walk->ledger.tallies[id].misses++;
		if (verdict == GG_MISS || bits >> GG_LANES)
			continue;
		if (next == end)
			return false;
		*next++ = hit_make((GgPair){id, visit->pair.node}, inside ? entry | GG_HIT_DECIDED : entry,
						   visit_targets(visit)[entry], verdict);
	}
	walk->hit_count += (uint64_t) (next - found->hits) - found->count;
	found->count = (uint32_t) (next - found->hits);
	return true;
}

WalkStatus
walk_advance(Walk *walk, const GgNode *nodes, HitList *found)
{
	while (walk->aside_count > 0)
		walk->stack[walk->stack_count++] = walk->aside[--walk->aside_count];

	if (walk->loop != NULL)
		return walk->loop(walk, nodes, found);
	for (int chunk = 0; chunk < CHUNKS_BETWEEN_PAUSES; chunk++)
	{
		uint32_t count;
		bool has_leaves;

		if (walk->stack_count == 0)
		{
			if (walk->id_count == 0)
				return WALK_DONE;
			walk_feed(walk);
		}
		if (WALK_STACK - walk->stack_count < 2 * GG_MOST_ENTRIES)
			return WALK_FULL;
		if (walk_must_suspend(walk, nodes, found))
			return WALK_SUSPENDED;

		/* Inner nodes are few, and stay in cache. */
		count = walk_take_chunk(walk, nodes, walk_chunk_room(walk, found), &has_leaves);
		count = walk->test(walk->visits, TIER_BOUNDS, has_leaves, walk->bound_steps, count,
						   walk->block_steps);
		count = walk->test(walk->visits, TIER_ENTRIES, has_leaves, walk->block_steps, count,
						   walk->entry_steps);
		count = walk_descend(walk, count);
		if (!((walk->query.flags & GG_REGIONS) ? walk_emit(walk, true, count, found)
											   : walk_emit(walk, false, count, found)))
			return WALK_FULL;
		if (walk->aside_count > 0)
			return WALK_MISSING;
	}
	return WALK_PAUSED;
}
