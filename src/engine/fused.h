/* The walks of kernels/region.h, once for each kind of vector unit. */
#ifndef GG_FUSED_H
#define GG_FUSED_H

#include "engine/cpu.h"

extern TraversalStatus portable_fused(struct Bfs *bfs, const GgNode *nodes, struct HitList *found);
extern TraversalStatus avx2_fused(struct Bfs *bfs, const GgNode *nodes, struct HitList *found);
extern TraversalStatus avx512_fused(struct Bfs *bfs, const GgNode *nodes, struct HitList *found);

#endif
