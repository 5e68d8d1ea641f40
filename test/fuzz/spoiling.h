/* Seeded damage to bytes, and memory that ASan watches the end of. */
#ifndef GG_SPOILING_H
#define GG_SPOILING_H

#include <sanitizer/asan_interface.h>

#include "common/pg_prng.h"

#define MOST_GROWTH 24
#define GUARD_BYTES 2048

static inline Size
below(pg_prng_state *random, Size limit)
{
	return pg_prng_uint64_range(random, 0, limit - 1);
}

static inline Size
size_spoil(pg_prng_state *random, Size size)
{
	return below(random, 2) ? size : below(random, size + MOST_GROWTH);
}

/* Headers are at the front, and a range's flags at the back. */
static inline void
bytes_spoil(pg_prng_state *random, char *bytes, Size size)
{
	static const uint8 edges[] = {0, 1, 2, 4, 0x7f, 0x80, 0xff};

	for (Size changes = below(random, 4); changes > 0 && size > 0; changes--)
	{
		const Size reaches[] = {16, 64, size};
		Size reach = reaches[below(random, lengthof(reaches))];
		Size at = below(random, 4) == 0 ? size - 1 : below(random, Min(size, reach));

		bytes[at] =
			(char) (below(random, 2) ? edges[below(random, lengthof(edges))] : below(random, 256));
	}
}

/* Returns aligned zeroes with poisoned memory after them, for free(). */
static inline char *
guarded_allocate(Size size)
{
	char *memory = aligned_alloc(PG_CACHE_LINE_SIZE, CACHELINEALIGN(size + GUARD_BYTES));

	if (memory == NULL)
		elog(ERROR, "out of memory");
	__asan_poison_memory_region(memory + size, GUARD_BYTES);
	if (!__asan_address_is_poisoned(memory + size))
		elog(ERROR, "reading past the end would go unnoticed");
	return memset(memory, 0, size);
}

#endif
