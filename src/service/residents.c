#include "service/residents.h"

#include <stdlib.h>

#include "engine/asserts.h"

#define BYTES_PER_BUCKET 2048
#define RECENT_JOBS 1024

struct Resident
{
	uint64_t id;
	uint32_t job, wave; /* the last job that used it, and the last wave that placed it */
	uint32_t next;
	uint32_t start;
	uint16_t inner_bytes; /* 0 for a leaf */
	bool used;
};

bool
residents_init(Residents *residents, uint64_t capacity)
{
	uint32_t buckets = 1;

	while (buckets < capacity / BYTES_PER_BUCKET)
		buckets *= 2;
	*residents = (Residents){
		.capacity = capacity,
		.arena = calloc(1, arena_size(capacity)),
		.entries = calloc(arena_extent_limit(capacity), sizeof(Resident)),
		.buckets = calloc(buckets, sizeof(uint32_t)),
		.bucket_mask = buckets - 1,
	};
	if (residents->arena == NULL || residents->entries == NULL || residents->buckets == NULL)
		return false;
	arena_init(residents->arena, capacity);
	return true;
}

void
residents_free(Residents *residents)
{
	free(residents->arena);
	free(residents->entries);
	free(residents->buckets);
}

/*
 * Returns the link that holds the image's extent, or that ends its chain.  Ids are consecutive, so
 * they need no hash function.
 */
static uint32_t *
link_to(Residents *residents, uint64_t id)
{
	uint32_t *link = &residents->buckets[id & residents->bucket_mask];

	while (*link != NO_EXTENT && residents->entries[*link].id != id)
		link = &residents->entries[*link].next;
	return link;
}

uint64_t
residents_find(Residents *residents, uint64_t id)
{
	uint32_t extent = *link_to(residents, id);

	if (extent == NO_EXTENT)
		return NOT_RESIDENT;
	residents->entries[extent].used = true;
	residents->entries[extent].job = residents->job;
	return (uint64_t) residents->entries[extent].start * ARENA_GRANULE;
}

static bool
in_flight(const Residents *residents, uint32_t extent)
{
	return residents->wave - residents->entries[extent].wave <= 1;
}

/* Removes an image from the lookup table.  Its extent stays taken. */
static void
forget(Residents *residents, uint32_t extent)
{
	Resident *entry = &residents->entries[extent];

	*link_to(residents, entry->id) = entry->next;
	residents->inner_bytes -= entry->inner_bytes;
	residents->counts.evictions++;
}

/*
 * Evicts an image, and then tries to allocate `bytes`.  If its extent has just that size, it is
 * reused as it is.
 */
static uint32_t
take_from(Residents *residents, uint32_t extent, size_t bytes)
{
	forget(residents, extent);
	if ((uint64_t) residents->arena->extents[extent].length * ARENA_GRANULE == arena_rounded(bytes))
		return extent;
	arena_give_back(residents->arena, extent);
	return arena_take(residents->arena, bytes);
}

/*
 * Evicts images until `bytes` can be allocated.  It makes at most two turns of the clock, as the
 * first may only clear marks.
 */
static uint32_t
take_by_evicting(Residents *residents, size_t bytes, bool spare_inner)
{
	uint32_t taken = arena_take(residents->arena, bytes);

	for (uint32_t steps = 2 * residents->arena->taken_count; taken == NO_EXTENT && steps > 0;
		 steps--)
	{
		uint32_t extent = arena_sweep(residents->arena);
		Resident *entry = &residents->entries[extent];

		if (in_flight(residents, extent) || (spare_inner && entry->inner_bytes > 0 &&
											 residents->inner_bytes <= residents->capacity / 2 &&
											 residents->job - entry->job < RECENT_JOBS))
			continue;
		if (entry->used)
			entry->used = false;
		else
			taken = take_from(residents, extent, bytes);
	}
	return taken;
}

static uint32_t
admit(Residents *residents, const NodeSource *source)
{
	uint32_t bytes = source->bytes;
	uint32_t outdated = source->replaces != 0 ? *link_to(residents, source->replaces) : NO_EXTENT;
	uint32_t extent = NO_EXTENT;

	if (outdated != NO_EXTENT && !in_flight(residents, outdated))
		extent = take_from(residents, outdated, bytes);
	if (extent == NO_EXTENT)
		extent = take_by_evicting(residents, bytes, true);
	if (extent == NO_EXTENT)
		extent = take_by_evicting(residents, bytes, false);
	if (extent != NO_EXTENT)
	{
		residents->entries[extent] =
			(Resident){.id = source->id,
					   .job = residents->job,
					   .start = residents->arena->extents[extent].start,
					   .inner_bytes = (source->flags & GG_NODE_LEAF) ? 0 : (uint16_t) bytes};
		*link_to(residents, source->id) = extent;
		residents->inner_bytes += residents->entries[extent].inner_bytes;
		residents->counts.page_ins++;
		residents->counts.paged_bytes += bytes;
	}
	residents->counts.resident_bytes = residents->arena->taken_bytes;
	return extent;
}

uint64_t
residents_place(Residents *residents, const NodeSource *source, bool *absent)
{
	uint32_t extent = *link_to(residents, source->id);

	*absent = extent == NO_EXTENT;
	if (*absent && (extent = admit(residents, source)) == NO_EXTENT)
		return NOT_RESIDENT;
	GG_ASSERT(residents->arena->extents[extent].taken &&
			  residents->entries[extent].id == source->id);
	residents->entries[extent].wave = residents->wave;
	return arena_offset(residents->arena, extent);
}
