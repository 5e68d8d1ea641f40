/* How much memory the parts of a fused join may take.  The planner's costs go by the same. */
#ifndef GG_FUSED_BUDGET_H
#define GG_FUSED_BUDGET_H

#include "executor/nodeHash.h"
#include "miscadmin.h"

#include "columns/holder.h"
#include "kernels/join.h"
#include "tree/cache.h"

/* Below this, rounds would be so many that their number, not their work, took the time. */
#define LEAST_CHUNK_BYTES ((Size) 2 << 20)

/*
 * A role may pin three quarters of the cache.  A chunk ends with the segment that fills it, and the
 * build side's tree comes on top.
 */
static inline HolderBytes
chunk_budget(uint32 side, Size build_shared_bytes)
{
	Size cache = (Size) cache_size_kb * 1024, all = cache / 16 * 11;

	if (side == GG_BUILD_SIDE)
		return (HolderBytes){Max(cache / 16 * 9, LEAST_CHUNK_BYTES),
							 Max(get_hash_memory_limit(), LEAST_CHUNK_BYTES)};
	return (HolderBytes){Max(all - Min(build_shared_bytes, all), LEAST_CHUNK_BYTES),
						 Max((Size) work_mem * 1024, LEAST_CHUNK_BYTES)};
}

static inline Size
groups_budget(void)
{
	return (Size) work_mem * 1024;
}

/* For the pairs that a device lists in one reply. */
static inline Size
pairs_budget(void)
{
	return (Size) work_mem * 1024 / 4;
}

#endif
