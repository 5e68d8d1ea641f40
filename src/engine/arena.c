#include "engine/arena.h"

#include "engine/asserts.h"

/* Joining keeps the earlier of two extents, so this one always starts at offset 0. */
#define FIRST_EXTENT 1
#define BYTES_PER_EXTENT 1024

uint32_t
arena_extent_limit(uint64_t bytes)
{
	return (uint32_t) (bytes / BYTES_PER_EXTENT) + FIRST_EXTENT + 1;
}

size_t
arena_size(uint64_t bytes)
{
	return sizeof(Arena) + arena_extent_limit(bytes) * sizeof(Extent);
}

static uint32_t
length_class(uint32_t length)
{
	return length < ARENA_CLASSES ? length : ARENA_CLASSES - 1;
}

static void
class_add(Arena *arena, uint32_t id)
{
	Extent *extent = &arena->extents[id];
	uint32_t class = length_class(extent->length);

	extent->taken = false;
	extent->previous = NO_EXTENT;
	extent->next = arena->classes[class];
	arena->extents[extent->next].previous = id;
	arena->classes[class] = id;
	arena->filled_classes[class / 64] |= UINT64_C(1) << class % 64;
}

/*
 * Takes an extent out of the list of its size class.  Extent 0 absorbs the writes to a neighbour
 * that is not there.
 */
static void
class_remove(Arena *arena, uint32_t id)
{
	Extent *extent = &arena->extents[id];
	uint32_t class = length_class(extent->length);

	arena->extents[extent->next].previous = extent->previous;
	arena->extents[extent->previous].next = extent->next;
	if (extent->previous == NO_EXTENT)
		arena->classes[class] = extent->next;
	if (arena->classes[class] == NO_EXTENT)
		arena->filled_classes[class / 64] &= ~(UINT64_C(1) << class % 64);
}

void
arena_init(Arena *arena, uint64_t bytes)
{
	arena->extent_limit = arena_extent_limit(bytes);
	arena->extent_count = FIRST_EXTENT + 1;
	arena->hand = FIRST_EXTENT;
	arena->extents[NO_EXTENT].taken = true;
	arena->extents[FIRST_EXTENT].length = (uint32_t) (bytes / ARENA_GRANULE);
	class_add(arena, FIRST_EXTENT);
}

/* Does the work of best_fit() for a length beyond the classes, which only a few pieces have. */
static uint32_t
long_fit(const Arena *arena, uint32_t length)
{
	uint32_t best = NO_EXTENT;

	for (uint32_t id = arena->classes[ARENA_CLASSES - 1]; id != NO_EXTENT;
		 id = arena->extents[id].next)
		if (arena->extents[id].length >= length &&
			(best == NO_EXTENT || arena->extents[id].length < arena->extents[best].length))
			best = id;
	return best;
}

/*
 * Returns the smallest free extent of at least `length`; the untouched end of the space comes last.
 */
static uint32_t
best_fit(const Arena *arena, uint32_t length)
{
	for (uint32_t word = length / 64; word < ARENA_CLASSES / 64; word++)
	{
		uint64_t filled = arena->filled_classes[word];

		if (word == length / 64)
			filled &= UINT64_MAX << length % 64;
		if (filled != 0)
		{
			uint32_t id = arena->classes[word * 64 + (uint32_t) __builtin_ctzll(filled)];
			const Extent *extent = &arena->extents[id];

			return extent->after == NO_EXTENT && extent->next != NO_EXTENT ? extent->next : id;
		}
	}
	return NO_EXTENT;
}

static uint32_t
extent_new(Arena *arena)
{
	uint32_t id = arena->spare;

	if (id != NO_EXTENT)
		arena->spare = arena->extents[id].next;
	else if (arena->extent_count < arena->extent_limit)
		id = arena->extent_count++;
	return id;
}

uint32_t
arena_take(Arena *arena, size_t bytes)
{
	uint32_t length = (uint32_t) (arena_rounded(bytes) / ARENA_GRANULE);
	uint32_t id = length < ARENA_CLASSES ? best_fit(arena, length) : long_fit(arena, length);
	Extent *extent = &arena->extents[id];
	uint32_t rest = NO_EXTENT;
	uint64_t end;

	if (id == NO_EXTENT || (extent->length > length && (rest = extent_new(arena)) == NO_EXTENT))
		return NO_EXTENT;
	GG_ASSERT(!extent->taken && extent->length >= length);
	class_remove(arena, id);
	if (rest != NO_EXTENT)
	{
		arena->extents[rest] = (Extent){.start = extent->start + length,
										.length = extent->length - length,
										.before = id,
										.after = extent->after};
		arena->extents[extent->after].before = rest;
		extent->after = rest;
		extent->length = length;
		class_add(arena, rest);
	}
	extent->taken = true;
	arena->taken_count++;
	arena->taken_bytes += arena_rounded(bytes);
	end = arena_offset(arena, id) + arena_rounded(bytes);
	if (end > arena->touched_bytes)
		arena->touched_bytes = end;
	return id;
}

/* Joins an extent with the one after it.  Neither may be in the list of a size class. */
static void
extent_join_next(Arena *arena, uint32_t id)
{
	Extent *extent = &arena->extents[id];
	uint32_t next = extent->after;

	extent->length += arena->extents[next].length;
	extent->after = arena->extents[next].after;
	arena->extents[extent->after].before = id;
	arena->extents[next].next = arena->spare;
	arena->spare = next;
	if (arena->hand == next)
		arena->hand = id;
}

void
arena_give_back(Arena *arena, uint32_t extent)
{
	uint32_t before = arena->extents[extent].before;
	uint32_t after = arena->extents[extent].after;

	GG_ASSERT(extent != NO_EXTENT && arena->extents[extent].taken);
	arena->taken_count--;
	arena->taken_bytes -= (uint64_t) arena->extents[extent].length * ARENA_GRANULE;
	if (!arena->extents[after].taken)
	{
		class_remove(arena, after);
		extent_join_next(arena, extent);
	}
	if (!arena->extents[before].taken)
	{
		class_remove(arena, before);
		extent_join_next(arena, before);
		extent = before;
	}
	class_add(arena, extent);
}

uint32_t
arena_step(Arena *arena)
{
	arena->hand = arena->extents[arena->hand].after;
	if (arena->hand == NO_EXTENT)
		arena->hand = FIRST_EXTENT;
	return arena->hand;
}

uint32_t
arena_sweep(Arena *arena)
{
	if (arena->taken_count == 0)
		return NO_EXTENT;
	while (!arena->extents[arena_step(arena)].taken)
		continue;
	return arena->hand;
}

uint32_t
arena_next(const Arena *arena, uint32_t extent)
{
	uint32_t after = arena->extents[extent].after;

	return arena->extents[after].taken ? after : arena->extents[after].after;
}

uint64_t
arena_span(const Arena *arena, uint32_t first, uint32_t last)
{
	const Extent *low = &arena->extents[first], *high = &arena->extents[last];

	if (!arena->extents[low->before].taken)
		low = &arena->extents[low->before];
	if (!arena->extents[high->after].taken)
		high = &arena->extents[high->after];
	return ((uint64_t) high->start + high->length - low->start) * ARENA_GRANULE;
}
