#include "engine/bfs.h"

#include "engine/image.h"
#include "engine/prefetch.h"

#define CHUNKS_BETWEEN_PAUSES 64

/* A sweep gains by deciding subtrees.  With circles alone, that pays only where those are counted.
 */
static bool
needs_fusing(GgQuery query, FusedCounters counters)
{
	return (query.flags & (GG_PAIRS | GG_POLYGONS)) ||
		   ((query.flags & GG_REGIONS) && counters.counts_visible);
}

void
bfs_start(Bfs *bfs, const CpuVariant *variant, GgQuery query, const GgBox *probes,
		  const uint32_t *ids, uint32_t count, FusedCounters counters)
{
	bfs->test = variant->test;
	bfs->loop = query.rows != 0                 ? variant->wide->bfs
				: needs_fusing(query, counters) ? variant->fused
												: NULL;
	bfs->counters = counters;
	bfs->suspends = false;
	bfs->query = query;
	bfs->probes = probes;
	bfs->ids = ids;
	bfs->id_count = count;
	bfs->pair_count = bfs->loop == NULL ? count : 0;
	bfs->hit_count = 0;
	bfs->aside_count = 0;
	bfs->stack_count = 0;
}

/* Puts the next probes at the root.  They lie anywhere, so a tight loop overlaps their cache
 * misses. */
static void
bfs_feed(Bfs *bfs)
{
	const GgQuery query = bfs->query;
	uint32_t count = bfs->id_count < BFS_CHUNK ? bfs->id_count : BFS_CHUNK;
	size_t boxes = query_boxes(&query);

	for (uint32_t i = 0; i < count; i++)
		bfs->fed[i] = bfs->probes[bfs->ids[i] * boxes];
	for (uint32_t i = 0; i < count; i++)
	{
		bfs->fed_limits[i] = box_limits(&query, bfs->fed[i]);
		bfs->stack[i] = (GgPair){i, 0};
		if (query.flags & GG_REGIONS)
			PREFETCH(&bfs_region(bfs, bfs->ids[i])->kind);
		if (count + i < bfs->id_count)
			PREFETCH(&bfs->probes[bfs->ids[count + i] * boxes], 0, 2);
	}
	bfs->stack_count = count;

	bfs->fed_ids = bfs->ids;
	bfs->ids += count;
	bfs->id_count -= count;
}

/*
 * Pops a chunk of at most `room` entries into visits, and returns its steps through the bounds.
 */
static uint32_t
bfs_take_chunk(Bfs *bfs, const GgNode *nodes, uint32_t room, bool *has_leaves)
{
	const uint32_t nan_lanes[] = {box_nan_passes(&bfs->query, 0) ? UINT32_MAX : 0,
								  box_nan_passes(&bfs->query, GG_NODE_LEAF) ? UINT32_MAX : 0};
	uint32_t top = bfs->stack_count;
	uint32_t *steps = bfs->bound_steps;
	uint32_t flags = 0;

	for (uint32_t place = 0; place < BFS_CHUNK && top > 0; place++)
	{
		GgPair pair = bfs->stack[--top];
		const GgNode *node = &nodes[pair.node];
		Visit *visit = &bfs->visits[place];
		uint32_t bound_blocks = 1;

		if (__builtin_expect(!(node->flags & GG_NODE_READY), 0))
		{
			bfs->aside[bfs->aside_count++] = pair;
			continue;
		}
		if (node->count > room)
		{
			top++;
			break;
		}
		room -= node->count;
		if (__builtin_expect(node->right != 0, 0))
			bfs->stack[top++].node = node->right;
		if (node->count == 0)
			continue;

		*steps++ = step_make(place, 0);
		for (; bound_blocks * GG_LANES * GG_LANES < node->count; bound_blocks++)
			*steps++ = step_make(place, bound_blocks);
		flags |= node->flags;
		visit->limits = bfs->fed_limits[pair.probe];
		visit->tiers[TIER_BOUNDS] = node_image(node);
		visit->tiers[TIER_ENTRIES] = node_image(node) + bound_blocks;
		visit->node = node;
		visit->pair = pair;
		visit->nan_lanes = nan_lanes[node->flags & GG_NODE_LEAF];
	}
	bfs->stack_count = top;
	*has_leaves = flags & GG_NODE_LEAF;
	return (uint32_t) (steps - bfs->bound_steps);
}

static inline const GgTarget *
visit_targets(const Visit *visit)
{
	return (const GgTarget *) (visit->tiers[TIER_ENTRIES] + image_entry_blocks(visit->node->count));
}

/* Pushes the inner entries that passed, and returns how many steps, all at leaves, are left. */
static uint32_t
bfs_descend(Bfs *bfs, uint32_t count)
{
	uint32_t top = bfs->stack_count;
	uint32_t left = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t step = bfs->entry_steps[i];
		const Visit *visit = &bfs->visits[step_visit(step)];

		if (!(visit->node->flags & GG_NODE_LEAF))
			bfs->stack[top++] =
				(GgPair){visit->pair.probe, visit->node->first_child + step_place(step)};
		else
		{
			bfs->entry_steps[left++] = step;
			PREFETCH(visit_targets(visit) + step_place(step));
		}
	}
	bfs->pair_count += top - bfs->stack_count;
	bfs->stack_count = top;
	return left;
}

/* Judges the leaf entries that passed, as region_test() would too.  False if their hits do not fit.
 */
GG_INLINE bool
bfs_emit(Bfs *bfs, bool regions, uint32_t count, HitList *found)
{
	const GgQuery query = bfs->query;
	GgHit *next = found->hits + found->count, *end = found->hits + found->room;

	for (uint32_t i = 0; i < count; i++)
	{
		const Visit *visit = &bfs->visits[step_visit(bfs->entry_steps[i])];
		uint32_t entry = step_place(bfs->entry_steps[i]), id = bfs->fed_ids[visit->pair.probe];
		GgBox window = bfs->fed[visit->pair.probe];
		GgBox key = block_lane(visit->tiers[TIER_ENTRIES] + entry / GG_LANES, entry % GG_LANES);
		uint32_t bits = regions && bfs_region(bfs, id)->kind == GG_CIRCLE &&
								node_keys_stand_in(&query, visit->node->flags)
							? circle_bits(bfs_region(bfs, id), key, 1)
							: 0;
		bool inside = (bits & 1) && box_encloses(window_core(&query, window), key);
		GgVerdict verdict = inside ? GG_CERTAIN : box_judge(&query, window, key);

		if (bits >> GG_LANES)
			bfs->counters.pair_counts[id].misses++;
		if (verdict == GG_MISS || bits >> GG_LANES)
			continue;
		if (next == end)
			return false;
		*next++ = hit_make((GgPair){id, visit->pair.node}, inside ? entry | GG_HIT_DECIDED : entry,
						   visit_targets(visit)[entry], verdict);
	}
	bfs->hit_count += (uint64_t) (next - found->hits) - found->count;
	found->count = (uint32_t) (next - found->hits);
	return true;
}

TraversalStatus
bfs_advance(Bfs *bfs, const GgNode *nodes, HitList *found)
{
	while (bfs->aside_count > 0)
		bfs->stack[bfs->stack_count++] = bfs->aside[--bfs->aside_count];

	if (bfs->loop != NULL)
		return bfs->loop(bfs, nodes, found);
	for (int chunk = 0; chunk < CHUNKS_BETWEEN_PAUSES; chunk++)
	{
		uint32_t count;
		bool has_leaves;

		if (bfs->stack_count == 0)
		{
			if (bfs->id_count == 0)
				return TRAVERSAL_DONE;
			bfs_feed(bfs);
		}
		if (BFS_STACK - bfs->stack_count < 2 * GG_MOST_ENTRIES)
			return TRAVERSAL_FULL;
		if (bfs_must_suspend(bfs, nodes, found))
			return TRAVERSAL_SUSPENDED;

		/* Inner nodes are few, and stay in cache. */
		count = bfs_take_chunk(bfs, nodes, bfs_chunk_room(bfs, found), &has_leaves);
		count = bfs->test(bfs->visits, TIER_BOUNDS, has_leaves, bfs->bound_steps, count,
						  bfs->block_steps);
		count = bfs->test(bfs->visits, TIER_ENTRIES, has_leaves, bfs->block_steps, count,
						  bfs->entry_steps);
		count = bfs_descend(bfs, count);
		if (!((bfs->query.flags & GG_REGIONS) ? bfs_emit(bfs, true, count, found)
											  : bfs_emit(bfs, false, count, found)))
			return TRAVERSAL_FULL;
		if (bfs->aside_count > 0)
			return TRAVERSAL_MISSING;
	}
	return TRAVERSAL_PAUSED;
}
