/* Memory for the arrays of a batch. */
#ifndef GG_MEMORY_H
#define GG_MEMORY_H

/*
 * Allocates an array in the current memory context, aligned for vector units.  It cannot be passed
 * to pfree().  Huge pages would cost a new session more to clear than they save it in TLB misses.
 */
static inline void *
batch_array(Size bytes)
{
	char *memory = palloc(bytes + PG_CACHE_LINE_SIZE);

	return memory + (CACHELINEALIGN(memory) - (uintptr_t) memory);
}

/* Does the same for an array that may exceed MaxAllocSize. */
static inline char *
huge_array(Size bytes)
{
	char *memory = palloc_extended(bytes + PG_CACHE_LINE_SIZE, MCXT_ALLOC_HUGE);

	return memory + (CACHELINEALIGN(memory) - (uintptr_t) memory);
}

/* One aligned array that is used again and again, and keeps the largest size that it has had. */
typedef struct Scratch
{
	MemoryContext memory;
	char *chunk;
	Size bytes;
} Scratch;

static inline Scratch
scratch_make(void)
{
	return (Scratch){CurrentMemoryContext};
}

/* Returns room for `bytes`.  What the array held is lost if it has to grow. */
static inline void *
scratch_reserve(Scratch *scratch, Size bytes)
{
	if (unlikely(scratch->chunk == NULL || bytes > scratch->bytes))
	{
		if (scratch->chunk != NULL)
			pfree(scratch->chunk);
		scratch->chunk = NULL; /* in case the allocation fails */
		scratch->bytes = bytes + bytes / 8;
		scratch->chunk = MemoryContextAlloc(scratch->memory, scratch->bytes + PG_CACHE_LINE_SIZE);
	}
	return scratch->chunk + (CACHELINEALIGN(scratch->chunk) - (uintptr_t) scratch->chunk);
}

/* Returns room for items_group() to sort `count` items. */
static inline uint64 *
scratch_items(Scratch *scratch, uint32 count)
{
	return scratch_reserve(scratch, (count + (Size) 1) * sizeof(uint64[2]));
}

#endif
