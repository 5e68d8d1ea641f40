/* The steps of a depth-first traversal that are special to triangles.  dfs.h calls them. */
#ifndef GG_MESH_DFS_H
#define GG_MESH_DFS_H

#ifndef __OPENCL_VERSION__
#include "kernels/candidates.h"
#endif

/* Ranks a block's first `used` lanes by mesh_gaps(), and gives GG_NO_RANK to those that fail. */
GG_INLINE void
mesh_rank(GG_GLOBAL const GgBlock *block, uint32_t used, GG_GLOBAL const GgBox *probe,
		  const GgQuery *query, bool leaf, bool entries, uint32_t *ranks)
{
	uint32_t passed = parts_test(query, block, used, probe, leaf, entries);
	float gaps[GG_LANES];

	mesh_gaps(query->order, block, probe, leaf && entries, gaps);
	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		uint32_t kept = (passed >> lane) & (uint32_t) (gaps[lane] < GG_MISSED);

		ranks[lane] =
			(gg_float_bits(gaps[lane]) & ~GG_RANK_LANE) | lane | ((kept - 1u) & GG_NO_RANK);
	}
}

/*
 * Returns the reach of a ray.  Distances along a ray are exact, so the last candidate need not be
 * the next hit, which may lie far behind.  It only has to show whether there is a tie.
 */
GG_INLINE uint32_t
mesh_reach(const GgQuery *query, GG_GLOBAL const uint64_t *candidates)
{
	uint32_t last = candidate_rank(candidates[query->keep - 1]);
	uint32_t beyond = candidate_rank(candidates[query_hits(query) - 1]) + GG_RANK_LANE + 1;

	return beyond < last ? beyond : last;
}

/* Keeps a triangle that mesh_rank() let pass, if it is hit within reach. */
GG_INLINE void
mesh_keep(GgDfs *dfs, const GgQuery *query, GG_GLOBAL const GgBlock *block, uint32_t entry)
{
	float distance = mesh_distance(query->order, block, entry % GG_LANES, dfs->probe);
	uint32_t rank = (query->flags & GG_ORDERED) ? gg_float_bits(distance) : 0;

	if (distance == GG_MISSED || rank >= dfs->reach ||
		parts_judge(query, block, entry % GG_LANES, dfs->probe) == GG_MISS)
		return;
	dfs_keep(dfs, GG_DFS_MESH, query->keep, candidate_make(rank, candidate_node(dfs->next), entry));
	dfs->reach = mesh_reach(query, dfs->candidates);
}

#if !defined(__OPENCL_VERSION__) && !defined(__CUDACC__)
#include <float.h>
#include <math.h>

/* Returns a finished probe's distance bound, as DfsResults.bounds has it. */
static inline float
mesh_bound(const GgQuery *query, const GgBox *probe, const uint64_t *candidates)
{
	uint32_t reach = mesh_reach(query, candidates);

	if (reach != candidate_rank(GG_NO_CANDIDATE))
		return gg_bits_float(reach);
	return (PROBE_PART(GgProbeHead, probe, 0)->inexact & GG_MESH_MISSES_COUNT) ? FLT_MAX : INFINITY;
}

#endif

#endif
