/*
 * The visitor of frontier.h for boxes in the plane.
 *
 * A chunk goes through three lists of steps (see cpu.h): the blocks of bounds of its nodes, the
 * blocks of entries whose bounds passed, and the entries that passed.  Only the test that turns one
 * list into the next depends on the vector unit.
 */
#include "engine/cpu_loops.h"
#include "engine/frontier.h"
#include "engine/image.h"
#include "kernels/prefetch.h"

#define CHUNKS_BETWEEN_PAUSES 64

struct Visitor
{
	const uint32_t *nan_lanes; /* Visit.nan_lanes for an inner node, and for a leaf */
	uint32_t *steps;           /* the end of the chunk's list in bfs->bound_steps */
	uint32_t node_flags;       /* the union over the chunk's nodes */
	uint32_t chunks;           /* searched so far in this call */
};

/*
 * The probes lie anywhere in memory, so they are copied in a tight loop, whose cache misses
 * overlap.
 */
GG_INLINE void
visitor_feed(Visitor *visitor, Bfs *bfs, uint32_t count)
{
	const GgQuery query = bfs->query;
	size_t boxes = query_boxes(&query);

	for (uint32_t i = 0; i < count; i++)
		bfs->fed[i] = bfs->probes[bfs->fed_ids[i] * boxes];
	for (uint32_t i = 0; i < count; i++)
	{
		bfs->fed_limits[i] = box_limits(&query, bfs->fed[i]);
		bfs->stack[i] = (GgPair){i, 0};
		if (query.flags & GG_REGIONS)
			PREFETCH(&bfs_region(bfs, bfs->fed_ids[i])->kind);
		if (i < bfs->id_count)
			PREFETCH(&bfs->probes[bfs->ids[i] * boxes], 0, 2);
	}
	bfs->stack_count = count;
	bfs->pair_count += count;
}

GG_INLINE void
visitor_begin_chunk(Visitor *visitor, Bfs *bfs)
{
	visitor->steps = bfs->bound_steps;
	visitor->node_flags = 0;
}

GG_INLINE bool
visitor_add(Visitor *visitor, Bfs *bfs, uint32_t place, GgPair pair, const GgNode *node)
{
	Visit *visit = &bfs->visits[place];
	uint32_t bound_blocks = 1;

	if (node->count == 0)
		return true;
	*visitor->steps++ = step_make(place, 0);
	for (; bound_blocks * GG_LANES * GG_LANES < node->count; bound_blocks++)
		*visitor->steps++ = step_make(place, bound_blocks);
	visitor->node_flags |= node->flags;
	visit->limits = bfs->fed_limits[pair.probe];
	visit->tiers[TIER_BOUNDS] = node_image(node);
	visit->tiers[TIER_ENTRIES] = node_image(node) + bound_blocks;
	visit->node = node;
	visit->pair = pair;
	visit->nan_lanes = visitor->nan_lanes[node->flags & GG_NODE_LEAF];
	return true;
}

static inline const GgTarget *
visit_targets(const Visit *visit)
{
	return (const GgTarget *) (visit->tiers[TIER_ENTRIES] + image_entry_blocks(visit->node->count));
}

/*
 * Pushes a pair for each of the `count` entry steps that is at an inner node.  Returns how many
 * steps are left in the list, all of them at leaves.
 */
static uint32_t
children_push(Bfs *bfs, uint32_t count)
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

/*
 * Judges the leaf entries that passed, and appends their hits.  If `regions`, it also tests
 * circles, just as region_test() would.  Returns false if the hits do not fit.
 */
GG_INLINE bool
hits_emit(Bfs *bfs, bool regions, uint32_t count, HitList *found)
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

GG_INLINE bool
visitor_search_chunk(Visitor *visitor, Bfs *bfs, const GgNode *nodes, HitList *found)
{
	/* Inner nodes are few and stay in cache, so only leaves are worth prefetching. */
	bool prefetch = visitor->node_flags & GG_NODE_LEAF;
	uint32_t count = (uint32_t) (visitor->steps - bfs->bound_steps);

	visitor->chunks++;
	count =
		bfs->test(bfs->visits, TIER_BOUNDS, prefetch, bfs->bound_steps, count, bfs->block_steps);
	count =
		bfs->test(bfs->visits, TIER_ENTRIES, prefetch, bfs->block_steps, count, bfs->entry_steps);
	GG_ASSERT(count <= BFS_CHUNK_ENTRIES);
	count = children_push(bfs, count);
	return (bfs->query.flags & GG_REGIONS) ? hits_emit(bfs, true, count, found)
										   : hits_emit(bfs, false, count, found);
}

GG_INLINE bool
visitor_wants_pause(const Visitor *visitor, const Bfs *bfs)
{
	return visitor->chunks == CHUNKS_BETWEEN_PAUSES;
}

TraversalStatus
plane_bfs(Bfs *bfs, const GgNode *nodes, HitList *found)
{
	const uint32_t nan_lanes[] = {box_nan_passes(&bfs->query, 0) ? UINT32_MAX : 0,
								  box_nan_passes(&bfs->query, GG_NODE_LEAF) ? UINT32_MAX : 0};

	return frontier_advance(&(Visitor){nan_lanes}, bfs, BFS_CHUNK, nodes, found);
}
