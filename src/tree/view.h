/*
 * A scan's view of an index: the node table that traversals run over.
 *
 * Why it is right under writes.  PostgreSQL's own scan finds each row of its snapshot once, however
 * long it waits between pages, provided that it reads each page whole under a share lock, after
 * the snapshot was taken and after the page's parent, and follows the right link wherever the page
 * was split since the parent was read.  A view is such a scan, of the whole tree, carried out
 * lazily and remembered.  Its nodes are *paths*, not blocks: a node is made when its parent is
 * read, holds the parent's LSN, and so is always read later than that parent.  A split adds a node
 * for the right link, with the same parent LSN.  Every probe sees a part of this one scan.
 *
 * An image may be evicted between uses.  Its page is then read again, which is only a longer wait.
 * If it changed, the node gets fresh children and a fresh right link; the old ones remain, for the
 * probes that have already passed through it.
 */
#ifndef GG_VIEW_H
#define GG_VIEW_H

#include "storage/itemptr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "common/counters.h"
#include "opclass/opclass.h"
#include "tree/source.h"

/* The page behind a node. */
typedef struct ViewPage
{
	XLogRecPtr parent_lsn;
	PageVersion version;
	BlockNumber block;
	uint16 depth;
	bool checked;
	bool has_new_dead; /* it has so many new LP_DEAD marks that it is worth imaging again */
} ViewPage;

typedef struct View
{
	TreeSource tree;
	ViewPage *pages; /* for each node */
	uint32 node_room;

	Relation index;
	const Layout *layout;
	Snapshot snapshot;
	uint64 *counts;
	PageKey key;
	uint32 watched_flags; /* entries with one of these set tree.has_special_keys */

	uint32 trimmed_count, most_added; /* nodes after the last view_trim(), and between any two */

	uint32 *pinned; /* the nodes whose cached images are pinned */
	uint32 pinned_count;
	MemoryContext private_images;
} View;

/*
 * Sets up a view of the root alone, in the current memory context.  It adds to `counts`, by Count,
 * as it works.  The caller sets tree.methods and watched_flags, if it needs them.
 */
extern void view_init(View *view, Relation index, const Layout *layout, Snapshot snapshot,
					  Size private_limit, uint64 *counts);

/* These five do what the TreeMethods of the same names describe. */
extern void view_load(View *view, uint32 node);
extern void view_prefetch(View *view, uint32 node);
extern void view_pin_known(View *view);
extern void view_unpin(View *view);
extern void view_drop_images(View *view);

/*
 * Starts afresh if the table has outgrown `bytes`, unless one search might add half of it again.
 * No traversal may be under way.
 */
extern void view_trim(View *view, Size bytes);

/* Is the node's page still as it was imaged?  Takes a share lock on it for a moment. */
extern bool view_confirm(View *view, uint32 node);

/*
 * Marks a leaf's entries for these heap rows as LP_DEAD, as PostgreSQL's own scan would.  The rows
 * are sorted, and were found to be dead to everyone after the node was last loaded.
 */
extern void view_mark_dead(View *view, uint32 node, const ItemPointerData *rows, int count);

#endif
