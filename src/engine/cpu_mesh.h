/* Dives among triangles, once for each kind of vector unit. */
#ifndef GG_CPU_MESH_H
#define GG_CPU_MESH_H

#include "engine/cpu.h"

extern WalkStatus portable_mesh_dive(struct Dives *dives, const GgNode *nodes, uint32_t *budget);
extern WalkStatus avx2_mesh_dive(struct Dives *dives, const GgNode *nodes, uint32_t *budget);
extern WalkStatus avx512_mesh_dive(struct Dives *dives, const GgNode *nodes, uint32_t *budget);

#endif
