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

/* An image that kernels need from the start of a request to its end.  Only `source` is given. */
typedef struct Holding
{
	NodeSource source;
	uint64_t offset; /* in device memory, if it is resident */
	bool is_resident;
	bool is_new; /* it has its place, but has yet to be copied there */
} Holding;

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

/*
 * Gives places in the current wave to those images that have an id, the first ones first, for as
 * long as there is room.  They may be of any size.  It may be called again with a longer list, and
 * may then move those that it has placed.  The caller counts the copies that it makes.
 */
extern void residents_hold(Residents *residents, Holding *holdings, uint32_t count);

/* Evicts the image, if it is resident. */
extern void residents_evict(Residents *residents, uint64_t id);

#endif
