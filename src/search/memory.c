#include "postgres.h"

#include <sys/mman.h>

#include "search/memory.h"

void *
batch_array(Size bytes, Size likely)
{
	Size huge = TYPEALIGN(HUGE_PAGE_BYTES, likely < HUGE_PAGE_BYTES / 2 ? 0 : Min(likely, bytes));
	Size alignment = huge > 0 ? HUGE_PAGE_BYTES : PG_CACHE_LINE_SIZE;
	char *memory = palloc(Max(bytes, huge) + alignment);

	memory += TYPEALIGN(alignment, memory) - (uintptr_t) memory;
	if (huge > 0)
		(void) madvise(memory, huge, MADV_HUGEPAGE);
	return memory;
}
