/* Embree, as the peer of the engine's rays. */
#ifndef GG_EMBREE_PEER_H
#define GG_EMBREE_PEER_H

#include "support/mesh.h"

/* False if Embree 3 was not there to build with. */
extern bool embree_build(const Triangle *triangles, uint32_t count);

/* Traces the rays one at a time, and writes each one's triangle, or UINT32_MAX. */
extern void embree_trace(const float origin[3], const float (*directions)[3], uint32_t count,
						 uint32_t *hits);

#endif
