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

/* Does the clock pass over this image?  One that was used since the last turn loses its mark. */
static bool
must_stay(Residents *residents, uint32_t extent, bool spare_inner)
{
	Resident *entry = &residents->entries[extent];
	bool used = entry->used;

	if (in_flight(residents, extent) || (spare_inner && entry->inner_bytes > 0 &&
										 residents->inner_bytes <= residents->capacity / 2 &&
										 residents->job - entry->job < RECENT_JOBS))
		return true;
	entry->used = false;
	return used;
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

		if (!must_stay(residents, extent, spare_inner))
			taken = take_from(residents, extent, bytes);
	}
	return taken;
}

/* Adds an image that has just got its extent to the lookup table. */
static void
enter(Residents *residents, uint32_t extent, const NodeSource *source, bool is_inner)
{
	residents->entries[extent] = (Resident){.id = source->id,
											.job = residents->job,
											.start = residents->arena->extents[extent].start,
											.inner_bytes = is_inner ? (uint16_t) source->bytes : 0};
	*link_to(residents, source->id) = extent;
	residents->inner_bytes += residents->entries[extent].inner_bytes;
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
		enter(residents, extent, source, !(source->flags & GG_NODE_LEAF));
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

void
residents_evict(Residents *residents, uint64_t id)
{
	uint32_t extent = *link_to(residents, id);

	if (extent == NO_EXTENT)
		return;
	forget(residents, extent);
	arena_give_back(residents->arena, extent);
	residents->counts.resident_bytes = residents->arena->taken_bytes;
}

/*
 * Moves the clock to the end of `bytes` of neighbouring extents, each free or fit for eviction, and
 * evicts their images.  Returns false if there are none, and has then evicted nothing.  The hand
 * passes the end of the space three times, for two whole turns.
 */
static bool
gap_make(Residents *residents, uint64_t bytes, bool spare_inner)
{
	Arena *arena = residents->arena;
	uint64_t gap = 0;
	uint32_t images = 0, last = NO_EXTENT;

	for (int ends = 0; gap < bytes;)
	{
		uint32_t extent = arena_step(arena);

		if (arena->extents[extent].start == 0)
		{
			if (++ends > 3)
				return false;
			gap = images = 0;
		}
		gap += (uint64_t) arena->extents[extent].length * ARENA_GRANULE;
		if (!arena->extents[extent].taken)
			continue;
		last = extent;
		images++;
		if (must_stay(residents, extent, spare_inner))
			gap = images = 0;
	}
	for (; images > 0; images--)
	{
		uint32_t before = arena->extents[last].before;

		/* Free extents are joined, so at most one lies between two images. */
		if (!arena->extents[before].taken)
			before = arena->extents[before].before;
		residents_evict(residents, residents->entries[last].id);
		last = before;
	}
	return true;
}

/* A gap is enough unless the arena has run out of extents, which the clock then frees. */
static uint32_t
take_from_gap(Residents *residents, uint64_t bytes)
{
	uint32_t extent = arena_take(residents->arena, bytes);

	if (extent == NO_EXTENT &&
		(gap_make(residents, bytes, true) || gap_make(residents, bytes, false)))
		extent = take_by_evicting(residents, bytes, false);
	return extent;
}

static bool
is_holdable(const Residents *residents, const NodeSource *source)
{
	return source->id != 0 && source->bytes > 0 && source->bytes <= residents->capacity;
}

/* If the image is resident, keeps it for the current wave. */
static bool
holding_find(Residents *residents, Holding *holding)
{
	holding->offset = residents_find(residents, holding->source.id);
	holding->is_resident = holding->offset != NOT_RESIDENT;
	if (holding->is_resident)
		residents->entries[*link_to(residents, holding->source.id)].wave = residents->wave;
	return holding->is_resident;
}

/* Places the images that are not resident.  Returns true if it found room for none of them. */
static bool
holdings_admit(Residents *residents, Holding *holdings, uint32_t count)
{
	uint64_t too_large = UINT64_MAX;
	bool admitted = false;

	for (Holding *holding = holdings; holding < holdings + count; holding++)
	{
		const NodeSource *source = &holding->source;
		uint32_t extent;

		if (holding->is_resident || !is_holdable(residents, source) ||
			holding_find(residents, holding) || source->bytes >= too_large)
			continue;
		extent = take_from_gap(residents, source->bytes);
		if (extent == NO_EXTENT)
		{
			too_large = source->bytes;
			continue;
		}
		enter(residents, extent, source, false);
		admitted = holding->is_new = holding_find(residents, holding);
	}
	residents->counts.resident_bytes = residents->arena->taken_bytes;
	return !admitted && too_large != UINT64_MAX;
}

/*
 * The list's own residents may lie so that they leave no gap for the rest, which would then be
 * copied for every request.  If all would fit, they are placed anew, side by side.  A scan of more
 * than fits does not come to that, since each of its requests finds room for some new image.
 */
void
residents_hold(Residents *residents, Holding *holdings, uint32_t count)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < count; i++)
		if (is_holdable(residents, &holdings[i].source))
		{
			holding_find(residents, &holdings[i]);
			bytes += arena_rounded(holdings[i].source.bytes);
		}
	if (!holdings_admit(residents, holdings, count) || bytes > residents->capacity ||
		count > residents->arena->extent_limit / 2)
		return;
	for (uint32_t i = 0; i < count; i++)
	{
		residents_evict(residents, holdings[i].source.id);
		holdings[i].is_resident = holdings[i].is_new = false;
	}
	gap_make(residents, bytes, false);
	holdings_admit(residents, holdings, count);
}
