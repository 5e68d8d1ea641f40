/*
 * Hands out space for images of any size, in host or in device memory.
 *
 * The arena never touches the space itself.  Its metadata is a table of extents, whose numbers its
 * users take as keys to tables of their own.  Freed space is reused before fresh space, and the
 * table is filled from its start, so memory is touched only as it is needed.  It holds no pointers
 * and no lock.
 */
#ifndef GG_ARENA_H
#define GG_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARENA_GRANULE 256
#define ARENA_CLASSES 256 /* the last has all free extents of 65,280 bytes or more */
#define NO_EXTENT 0

typedef struct Extent
{
	uint32_t start, length;  /* in granules */
	uint32_t before, after;  /* its neighbours in space */
	uint32_t previous, next; /* in the list of its size class, or of spare extents */
	bool taken;
} Extent;

typedef struct Arena
{
	uint32_t extent_limit, extent_count;
	uint32_t spare;
	uint32_t hand;
	uint32_t taken_count;
	uint64_t taken_bytes;
	uint64_t touched_bytes; /* nothing beyond this offset was ever handed out */
	uint64_t filled_classes[ARENA_CLASSES / 64];
	uint32_t classes[ARENA_CLASSES];
	Extent extents[];
} Arena;

/*
 * For an arena over `bytes`, these return one more than the highest extent number, and the size of
 * the Arena with its table.
 */
extern uint32_t arena_extent_limit(uint64_t bytes);
extern size_t arena_size(uint64_t bytes);

/* Makes an arena with all of `bytes` free.  `arena` points to arena_size() bytes of zeroes. */
extern void arena_init(Arena *arena, uint64_t bytes);

/* Allocates `bytes`, and returns their extent; or NO_EXTENT when no free piece is large enough. */
extern uint32_t arena_take(Arena *arena, size_t bytes);

/* Frees a taken extent.  Its number may then be reused. */
extern void arena_give_back(Arena *arena, uint32_t extent);

/* Moves a clock hand to the next extent in space, taken or free, and returns it. */
extern uint32_t arena_step(Arena *arena);

/*
 * Moves the hand to the next taken extent in space, and returns it, or NO_EXTENT when none is
 * taken.  Evicting in this order frees neighbours, whose space joins up.
 */
extern uint32_t arena_sweep(Arena *arena);

/* Returns the next taken extent in space, or NO_EXTENT after the last. */
extern uint32_t arena_next(const Arena *arena, uint32_t extent);

/* Returns the size of the free piece that giving back `first`, `last` and all between would make.
 */
extern uint64_t arena_span(const Arena *arena, uint32_t first, uint32_t last);

static inline uint64_t
arena_offset(const Arena *arena, uint32_t extent)
{
	return (uint64_t) arena->extents[extent].start * ARENA_GRANULE;
}

static inline uint64_t
arena_rounded(size_t bytes)
{
	return (bytes + ARENA_GRANULE - 1) / ARENA_GRANULE * ARENA_GRANULE;
}

#endif
