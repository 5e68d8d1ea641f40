#ifndef GG_SEARCH_MEMORY_H
#define GG_SEARCH_MEMORY_H

#define HUGE_PAGE_BYTES ((Size) 2 << 20)

/*
 * An array for a batch, aligned for vector units, that goes with the current memory context.  These
 * are read at random, so the part that is `likely` to be used gets huge pages if it can fill one.
 */
extern void *batch_array(Size bytes, Size likely);

#endif
