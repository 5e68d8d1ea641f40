#ifndef GG_SEARCH_MEMORY_H
#define GG_SEARCH_MEMORY_H

/*
 * An array for a batch, aligned for vector units, that goes with the current memory context.  Huge
 * pages would cost a new session more to clear than they save it in misses.
 */
static inline void *
batch_array(Size bytes)
{
	char *memory = palloc(bytes + PG_CACHE_LINE_SIZE);

	return memory + (CACHELINEALIGN(memory) - (uintptr_t) memory);
}

#endif
