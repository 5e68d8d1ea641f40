/* Dives among triangles, once for each kind of vector unit. */
#ifndef GG_CPU_MESH_H
#define GG_CPU_MESH_H

#include "engine/cpu.h"

extern TraversalStatus portable_mesh_dfs(struct DfsBatch *dfs_batch, const GgNode *nodes,
										 uint32_t *budget);
extern TraversalStatus avx2_mesh_dfs(struct DfsBatch *dfs_batch, const GgNode *nodes,
									 uint32_t *budget);
extern TraversalStatus avx512_mesh_dfs(struct DfsBatch *dfs_batch, const GgNode *nodes,
									   uint32_t *budget);

#endif
