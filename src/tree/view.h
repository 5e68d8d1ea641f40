/*
 * A scan's view of an index: the node table that traversals run over.
 *
 * Why it is right under writes.  PostgreSQL's own scan finds each row of its snapshot once, however
 * long it dawdles between pages, provided that it reads each page whole under a share lock, after
 * the snapshot was taken and after the page's parent, and follows the right link wherever the page
 * was split since the parent was read.  A view is such a scan, of the whole tree, carried out
 * lazily and remembered.  Its nodes are *paths*, not blocks: a node is made when its parent is
 * read, holds the parent's LSN, and so is always read later than that parent.  A split adds a node
 * for the right link, with the same parent LSN.  Every probe sees a part of this one scan.
 *
 * An image may be evicted between uses.  Its page is then read again, which is only more dawdling.
 * If it changed, the node gets fresh children and a fresh right link; the old ones remain, for the
 * probes that have already passed through it.
 */
#ifndef GG_VIEW_H
#define GG_VIEW_H

#include "storage/itemptr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "engine/image.h"
#include "tree/cache.h"
#include "common/counters.h"
#include "opclass/opclass.h"

typedef struct ViewPage
{
	XLogRecPtr parent_lsn;
	PageVersion version;
	Image image;
	BlockNumber block;
	uint16 depth;
	bool checked;
	bool has_new_dead; /* so many that the page is worth reading again */
} ViewPage;

typedef struct View
{
	Relation index;
	const Layout *layout;
	Snapshot snapshot;
	uint64 *counts;
	PageKey key;

	/* These move as they grow. */
	GgNode *nodes;
	ViewPage *pages;
	uint32 node_count, node_room;
	uint32 checked_count;
	uint32 levels;
	uint32 trimmed_count, most_added; /* nodes after the last view_trim(), and between any two */

	/* It has met NULL or NaN keys, which a dive leaves out, where its user has set these flags of
	 * bounds. */
	bool has_special_keys;
	uint32 watched_flags;

	bool flawed; /* it has met a page that it could not image, and took for an empty one */

	uint32 *pinned; /* the nodes whose cached images are pinned */
	uint32 pinned_count;
	MemoryContext private_images;
	Size private_bytes, private_limit;
} View;

/* Allocates in the current memory context, and adds to `counts` as it works. */
extern View *view_create(Relation index, const Layout *layout, Snapshot snapshot,
						 Size private_limit, uint64 *counts);

static inline uint32
view_rows(const View *view)
{
	return view->layout->plane != NULL ? GG_PLANE_ROWS : view->layout->rows;
}

/* Makes a node ready.  Pins stay until view_unpin(), which the caller must reach on errors too. */
extern void view_load(View *view, uint32 node);

/* Makes a view_load() that is a few loads away faster. */
extern void view_prefetch(View *view, uint32 node);

#define VIEW_PREFETCH_AHEAD 4

/* Makes ready, without reading a page, each node whose image is still in the cache. */
extern void view_pin_known(View *view);

extern void view_unpin(View *view);

/* Once its private images are over their limit, view_drop_images() should come before a load. */
static inline bool
view_is_full(const View *view)
{
	return view->private_bytes > view->private_limit;
}

extern void view_drop_images(View *view);

/*
 * Starts afresh if the table has outgrown `bytes`, unless one search might add half of it again.
 * No traversal may be under way.
 */
extern void view_trim(View *view, Size bytes);

/* Is the node's page still as it was imaged? */
extern bool view_confirm(View *view, uint32 node);

/*
 * Marks a leaf's entries for these heap rows as LP_DEAD, as PostgreSQL's own scan would.  The rows
 * are sorted, and were found to be dead to everyone after the node was last loaded.
 */
extern void view_mark_dead(View *view, uint32 node, const ItemPointerData *rows, int count);

#endif
