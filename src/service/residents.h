/*
 * The books of a device's page cache: which images are where, and which go next.
 *
 * Images are placed in numbered waves.  Those of the current wave and the one before stay put, as
 * one may be arriving while a kernel reads the other.  Inner nodes in recent use stay too, while
 * they fill at most half of the space.  The rest is evicted by a clock.
 */
#ifndef GG_RESIDENTS_H
#define GG_RESIDENTS_H

#include "engine/arena.h"
#include "service/protocol.h"

#define NOT_RESIDENT UINT64_MAX

typedef struct Resident Resident;

typedef struct Residents
{
	uint64_t capacity;
	Arena *arena;
	Resident *entries; /* by extent */
	uint32_t *buckets;
	uint32_t bucket_mask;
	uint64_t inner_bytes;
	uint32_t job, wave; /* the user counts these up; they may wrap */
	PagingCounts counts;
} Residents;

/* False for want of host memory. */
extern bool residents_init(Residents *residents, uint64_t capacity);
extern void residents_free(Residents *residents);

/* The image's offset in device memory, or NOT_RESIDENT.  Counts as a use. */
extern uint64_t residents_find(Residents *residents, uint64_t id);

/*
 * Finds the image a place in the current wave, and sets *absent if it must be copied there.
 * Returns NOT_RESIDENT when the last two waves leave no room.
 */
extern uint64_t residents_place(Residents *residents, const NodeSource *source, bool *absent);

#endif
