#include "engine/cpu_mesh.h"

#include "engine/dive_loop.h"

#define MESH_DIVE(target, name)                                                                    \
	target WalkStatus name(Dives *dives, const GgNode *nodes, uint32_t *budget)                    \
	{                                                                                              \
		return dive_advance(GG_DIVE_MESH, dives, nodes, budget);                                   \
	}

MESH_DIVE(, portable_mesh_dive)
#ifdef __x86_64__
MESH_DIVE(AVX2, avx2_mesh_dive)
MESH_DIVE(AVX512, avx512_mesh_dive)
#endif
