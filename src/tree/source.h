/*
 * Where a search gets its tree.
 *
 * Traversals run over a table of nodes, and node 0 is the root.  A node is *ready* while its image
 * is in memory; a traversal that meets one that is not has the source load it, which may add its
 * children to the table.  The search and dispatch stages know a tree only through this interface.
 * gist_source.h gives the source for a GiST index, and built_source.h for a tree built for a query.
 */
#ifndef GG_SOURCE_H
#define GG_SOURCE_H

#include "nodes/pg_list.h"

#include "common/memory.h"
#include "engine/image.h"
#include "kernels/region.h"
#include "tree/cache.h"

/* Flags that a hit's entry gains in the search stage, beside the engine's GG_HIT_ flags. */
#define HIT_RECHECK 0x4000u     /* the index conditions must be evaluated on its row */
#define HIT_ALL_VISIBLE 0x2000u /* its row is visible without a heap fetch */

/* How many loads ahead a caller should prefetch a node. */
#define TREE_PREFETCH_AHEAD 4

typedef struct TreeSource TreeSource;

/* Some hits of one search, whose leaves must be ready. */
typedef struct HitSpan
{
	GgHit *hits;
	uint32 count;
} HitSpan;

typedef struct TreeMethods
{
	/* Makes a node ready.  It stays so until unpin(), which the caller must reach on errors too. */
	void (*load)(TreeSource *tree, uint32 node);

	/* Makes a coming load() of the node faster. */
	void (*prefetch)(TreeSource *tree, uint32 node);

	/* Makes ready each node for which that needs no page to be read. */
	void (*pin_known)(TreeSource *tree);

	/* Lets go of the images in the shared cache.  Raises no error. */
	void (*unpin)(TreeSource *tree);

	/* Lets go of every image, private ones too.  Node numbers stay valid. */
	void (*drop_images)(TreeSource *tree);

	/* Starts afresh from the root if the table has grown too large.  No job may be under way. */
	void (*trim)(TreeSource *tree);

	/* Only a tree whose targets are heap rows has the next three. */

	/* Lets the source learn that these hits' rows will be fetched; see keys.h. */
	void (*note_fetches)(TreeSource *tree, HitSpan span, Scratch *scratch);

	/* Sets HIT_ALL_VISIBLE where it holds, among the hits whose flags under `mask` are `wanted`. */
	void (*mark_visible)(TreeSource *tree, HitSpan span, uint16 mask, uint16 wanted,
						 Scratch *scratch);

	/* Says that the rows of hits[places[...]] are dead to everyone.  No leaf need be ready. */
	void (*mark_dead)(TreeSource *tree, const GgHit *hits, const List *places, Scratch *scratch);

	/* Releases whatever the memory context does not. */
	void (*end)(TreeSource *tree);
} TreeMethods;

/* Only the source writes these.  Its arrays may move in any load(). */
struct TreeSource
{
	const TreeMethods *methods;

	GgNode *nodes;
	Image *images; /* for each node, the identity under which devices keep its image */
	uint32 node_count;
	uint32 checked_count; /* of nodes that have been loaded at least once */
	uint32 levels;
	uint32 rows; /* of a block of an image */

	Size private_bytes, private_limit; /* of the images that are not in the shared cache */
	bool lies_in_cache; /* all its images do, though they have no extents of their own */

	bool marks_leaves; /* as visible, so that kernels may count their matches */
	uint16 *masks;     /* of the visible entries of leaves with GG_NODE_PARTLY_VISIBLE */
	uint32 mask_count;

	/* It has met NULL or NaN keys that a depth-first traversal leaves out, and the scan wants. */
	bool has_special_keys;

	/* It has met a page that it could not image, so no result of a search can be trusted. */
	bool flawed;
};

/* Once this is true, drop_images() must come before the next load(). */
static inline bool
tree_is_full(const TreeSource *tree)
{
	return tree->private_bytes > tree->private_limit;
}

#endif
