/*
 * Telling from the visibility map that index entries have visible rows, without a heap fetch.
 *
 * VACUUM takes a row's index entry away before it marks the heap page as all-visible.  So the map
 * speaks for an entry only if the leaf is still unchanged after the map was read.  That shows the
 * row to be visible to the scan's snapshot, so it holds for as long as the leaf's image is used.
 */
#ifndef GG_VISIBILITY_H
#define GG_VISIBILITY_H

#include "table/visibility_map.h"
#include "tree/view.h"

typedef struct Visibility
{
	Relation heap;
	MapReader map;
	MemoryContext memory; /* of the view's masks */
	uint32 mask_room;
	Size mask_limit; /* in bytes */
} Visibility;

/*
 * Gives a leaf in the plane, which is ready, GG_NODE_ALL_VISIBLE or GG_NODE_PARTLY_VISIBLE and a
 * mask, so that kernels may count its matches.  It takes no predicate locks.
 */
extern void leaf_mark_visible(View *view, Visibility *visibility, uint32 node);

/* As TreeMethods.mark_visible.  It takes predicate locks on the heap pages that will be skipped. */
extern void hits_mark_visible(View *view, Visibility *visibility, HitSpan span, uint16 mask,
							  uint16 wanted, Scratch *scratch);

#endif
