#include "engine/bfs.h"

/*
 * Fused refinement gains by deciding whole subtrees.  Where all regions are circles, that pays only
 * if their matches are counted; otherwise the plain loop is quicker, and tests them at its leaves.
 */
static CpuLoop
bfs_choose_loop(JobKind kind, FusedCounters counters)
{
	return kind == JOB_IN_CIRCLES && !counters.counts_visible ? LOOP_PLANE : job_kinds[kind].loop;
}

void
bfs_start(Bfs *bfs, const CpuVariant *variant, GgQuery query, const GgBox *probes,
		  const uint32_t *ids, uint32_t count, FusedCounters counters)
{
	GG_ASSERT(!job_info(&query)->depth_first);
	GG_ASSERT(!job_info(&query)->counts_pairs || counters.pair_counts != NULL);
	bfs->test = variant->test;
	bfs->loop = variant->bfs[bfs_choose_loop(job_kind(&query), counters)];
	bfs->counters = counters;
	bfs->suspends = false;
	bfs->query = query;
	bfs->probes = probes;
	bfs->ids = ids;
	bfs->id_count = count;
	bfs->pair_count = 0;
	bfs->hit_count = 0;
	bfs->aside_count = 0;
	bfs->stack_count = 0;
}

TraversalStatus
bfs_advance(Bfs *bfs, const GgNode *nodes, HitList *found)
{
	GG_ASSERT(nodes != NULL || !job_info(&bfs->query)->uses_tree);
	GG_ASSERT(!bfs->suspends || bfs->query.rows == 0);
	GG_ASSERT(found->count <= found->room);
	return bfs->loop(bfs, nodes, found);
}
