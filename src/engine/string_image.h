/* Ordering and bounding the entries of a column of strings.  See GG_STRINGS in kernels/query.h. */
#ifndef GG_STRING_IMAGE_H
#define GG_STRING_IMAGE_H

#include "kernels/query.h"

typedef struct StringEntries
{
	GgPart column;
	const uint32_t *(*words)(const void *all, uint32_t entry);
	const void *all;
	void (*pause)(void); /* it is called now and then, unless it is NULL */
} StringEntries;

/* Sorts items by their entries' first strings.  An item's low half is its entry; the rest is
 * scratch. */
extern void strings_sort(const StringEntries *entries, uint64_t *items, uint32_t count);

/* Widens a bound to enclose an entry.  Both point to the column's own words. */
extern void strings_widen(uint32_t *bound, const uint32_t *entry, uint32_t width);

/* Gathers the words that a block's first `count` lanes share, once those have been written. */
extern void strings_share(GgBlock *block, GgPart column, uint32_t count);

#endif
