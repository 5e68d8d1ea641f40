/* CUB's compaction, as a yardstick.  It needs no peer for its scan, which is the CUDA back end's.
 */
#ifndef GG_CUB_PEER_H
#define GG_CUB_PEER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C"
{
#endif

	/*
	 * Lists the places of the set flags, on the current CUDA device, and waits.  Weak, as only
	 * build/engine-bench-cub has it.
	 */
	extern void cub_compact(const uint32_t *flags, uint32_t *list, uint32_t *listed, uint32_t count)
		__attribute__((weak));

#ifdef __cplusplus
}
#endif

#endif
