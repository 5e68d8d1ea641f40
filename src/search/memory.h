#ifndef GG_SEARCH_MEMORY_H
#define GG_SEARCH_MEMORY_H

/* An array for a batch, aligned for vector units.  It goes with the current memory context. */
static inline void *
batch_array(Size bytes)
{
	char *memory = palloc(bytes + PG_CACHE_LINE_SIZE);

	return memory + (CACHELINEALIGN(memory) - (uintptr_t) memory);
}

#endif
