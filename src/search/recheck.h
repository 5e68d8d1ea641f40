/* Does for hits all that needs their leaves' images, which must still be at hand. */
#ifndef GG_SETTLE_H
#define GG_SETTLE_H

#include "search/search.h"

/*
 * Settles the hits found since the last call.  Doubtful ones are put to the class's consistent
 * function, and dropped if it says no.  A distance that needs no recheck is made exact.  An
 * index-only search gets its keys and HIT_ALL_VISIBLE.
 */
extern void hits_settle(Search *search);

#endif
