/* Defines the WideLoops of one vector unit. */
#ifndef GG_WIDE_LOOPS_H
#define GG_WIDE_LOOPS_H

#include "engine/cpu_loops.h"
#include "engine/dfs_loop.h"
#include "engine/sets_dfs.h"
#include "engine/wide_bfs.h"

#define WIDE_BFS(target, name, mesh)                                                               \
	static target TraversalStatus name(Bfs *bfs, const GgNode *nodes, HitList *found)              \
	{                                                                                              \
		return wide_bfs_advance(bfs, mesh, nodes, found);                                          \
	}

#define WIDE_LOOPS(target, unit)                                                                   \
	WIDE_BFS(target, unit##_wide_bfs, false)                                                       \
	WIDE_BFS(target, unit##_mesh_bfs, true)                                                        \
	static target TraversalStatus unit##_wide_dfs(DfsBatch *dfs_batch, const GgNode *nodes,        \
												  uint32_t *budget)                                \
	{                                                                                              \
		return dfs_advance(GG_DFS_WIDE, dfs_batch, nodes, budget);                                 \
	}                                                                                              \
	static target TraversalStatus unit##_sets_dfs(DfsBatch *dfs_batch, const GgNode *nodes,        \
												  uint32_t *budget)                                \
	{                                                                                              \
		return sets_dfs_advance(dfs_batch, nodes, budget);                                         \
	}                                                                                              \
	const WideLoops unit##_wide = {unit##_wide_bfs, unit##_mesh_bfs, unit##_wide_dfs,              \
								   unit##_sets_dfs};

#endif
