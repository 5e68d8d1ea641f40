/* Pinning a page by a hint at its buffer, which saves a search of the buffer table. */
#ifndef GG_BUFFER_H
#define GG_BUFFER_H

#include "pgstat.h"
#include "storage/buf_internals.h"
#include "utils/rel.h"

#include "compat.h"
#include "kernels/prefetch.h"

/* A hint is the shared buffer that the page was last seen in, or anything less than 1. */
static inline void
buffer_prefetch(Buffer hint)
{
	if (hint <= 0)
		return;
	PREFETCH(GetBufferDescriptor(hint - 1), 1);
	PREFETCH(BufferGetPage(hint));
}

/* Pins a block as ReadBuffer() does, and updates the hint. */
static inline Buffer
buffer_read_hinted(Relation relation, BlockNumber block, Buffer *hint)
{
	if (*hint <= 0 || !ReadRecentBuffer(RELATION_LOCATOR(relation), MAIN_FORKNUM, block, *hint))
		return *hint = ReadBuffer(relation, block);
	pgstat_count_buffer_read(relation);
	pgstat_count_buffer_hit(relation);
	return *hint;
}

#endif
