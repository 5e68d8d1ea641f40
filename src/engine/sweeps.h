/* The walks of kernels/region.h, once for each kind of vector unit. */
#ifndef GG_SWEEPS_H
#define GG_SWEEPS_H

#include "engine/cpu.h"

extern WalkStatus portable_sweep(struct Walk *walk, const GgNode *nodes, struct HitList *found);
extern WalkStatus avx2_sweep(struct Walk *walk, const GgNode *nodes, struct HitList *found);
extern WalkStatus avx512_sweep(struct Walk *walk, const GgNode *nodes, struct HitList *found);

#endif
