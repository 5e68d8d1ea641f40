/* Boost.Geometry's packed R-tree, as a yardstick. */
#ifndef GG_BOOST_PEER_H
#define GG_BOOST_PEER_H

#include <stdint.h>

#include "gpugist/box.h"

#ifdef __cplusplus
extern "C"
{
#endif

	/* Returns 0 where Boost's headers were not found. */
	extern int boost_build(const GgBox *boxes, uint32_t count);

	/* Writes each hit's probe and box, and returns the number of hits. */
	extern uint32_t boost_search(const GgBox *probes, uint32_t count, uint64_t *pairs);

#ifdef __cplusplus
}
#endif

#endif
