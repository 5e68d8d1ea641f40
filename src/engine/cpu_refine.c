/*
 * JOB_REFINE on the CPU: each probe is one point to test against a prepared polygon or a ball.
 * There is no traversal, but the job runs through bfs_start() and bfs_advance() like any that
 * returns hits.
 */
#include "engine/bfs.h"
#include "engine/cpu_loops.h"
#include "engine/edge_index.h"

/* Appends a hit for each pair that passes or is doubtful. */
GG_INLINE TraversalStatus
refine_advance(Bfs *bfs, HitList *found)
{
	for (uint64_t cost = 0; bfs->id_count > 0; bfs->id_count--)
	{
		const GgRegion *region = bfs_region(bfs, *bfs->ids);
		bool passes;

		if (found->count == found->room)
			return TRAVERSAL_FULL;
		if (cost > TEST_COST_BETWEEN_PAUSES)
			return TRAVERSAL_PAUSED;
		GG_ASSERT(region->edges != 0 || region->kind == GG_BALL);
		cost += region_test_cost(region);
		passes = pair_hit(region_edges(region), region, *bfs->ids++, &found->hits[found->count]);
		bfs->pair_count++;
		found->count += passes;
		bfs->hit_count += passes;
	}
	return TRAVERSAL_DONE;
}

#define REFINE_LOOP(target, unit)                                                                  \
	target TraversalStatus unit##_refine(Bfs *bfs, const GgNode *nodes, HitList *found)            \
	{                                                                                              \
		return refine_advance(bfs, found);                                                         \
	}

VECTOR_UNITS(REFINE_LOOP)
