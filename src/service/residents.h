/*
 * The metadata of a device's image cache: which images are where, and which are evicted next.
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
	uint32_t job, wave; /* the caller counts these up; they may wrap */
	PagingCounts counts;
} Residents;

/* Makes an empty cache of `capacity` bytes.  Returns false if host memory runs out. */
extern bool residents_init(Residents *residents, uint64_t capacity);
extern void residents_free(Residents *residents);

/* Returns the image's offset in device memory, or NOT_RESIDENT.  This counts as a use of it. */
extern uint64_t residents_find(Residents *residents, uint64_t id);

/*
 * Gives the image a place in the current wave and returns its offset.  Sets *absent if it must be
 * copied there.  Returns NOT_RESIDENT when the last two waves leave no room.
 */
extern uint64_t residents_place(Residents *residents, const NodeSource *source, bool *absent);

#endif
