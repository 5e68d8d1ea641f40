#include "postgres.h"

#include "access/gist_private.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/pause.h"
#include "compat.h"
#include "engine/arena.h"
#include "table/buffer.h"
#include "table/class_row.h"
#include "tree/page.h"
#include "tree/view.h"

#define FIRST_NODE_ROOM 256
#define PREFETCH_NODES 16
#define PAGE_HINTS 32768
#define DEAD_SHARES 8

/* The buffer and the extent of the cache where this session last found a page, for prefetching. */
typedef struct PageHint
{
	Buffer buffer;
	uint32 extent;
} PageHint;

static PageHint *
page_hint(const View *view, BlockNumber block)
{
	static PageHint hints[PAGE_HINTS];

	return &hints[(murmurhash32(view->key.file) + block) % PAGE_HINTS];
}

static uint32
node_add(View *view, BlockNumber block, XLogRecPtr parent_lsn, uint16 depth)
{
	uint32 node = view->tree.node_count;

	if (node == view->node_room)
	{
		Size room = 2 * (Size) node;

		view->tree.nodes = repalloc_huge(view->tree.nodes, room * sizeof(GgNode));
		view->pages = repalloc_huge(view->pages, room * sizeof(ViewPage));
		view->tree.images = repalloc_huge(view->tree.images, room * sizeof(Image));
		view->pinned = repalloc_huge(view->pinned, room * sizeof(uint32));
		view->node_room = (uint32) room;
	}
	view->tree.nodes[node] = (GgNode){0};
	view->tree.images[node] = (Image){0};
	view->pages[node] = (ViewPage){.parent_lsn = parent_lsn, .block = block, .depth = depth};
	view->tree.levels = Max(view->tree.levels, depth + 1u);
	view->tree.node_count++;
	return node;
}

void
view_init(View *view, Relation index, const Layout *layout, Snapshot snapshot, Size private_limit,
		  uint64 *counts)
{
	*view = (View){
		.tree.nodes = palloc(FIRST_NODE_ROOM * sizeof(GgNode)),
		.tree.images = palloc(FIRST_NODE_ROOM * sizeof(Image)),
		.tree.rows = layout->plane != NULL ? GG_PLANE_ROWS : layout->rows,
		.tree.private_limit = private_limit,
		.pages = palloc(FIRST_NODE_ROOM * sizeof(ViewPage)),
		.node_room = FIRST_NODE_ROOM,
		.index = index,
		.layout = layout,
		.snapshot = snapshot,
		.counts = counts,
		.key = {RELATION_FILE(index), class_row_xmin(index), layout->id},
		.pinned = palloc(FIRST_NODE_ROOM * sizeof(uint32)),
		.private_images = GenerationContextCreate(CurrentMemoryContext, "gpugist private images", 0,
												  8 * 1024, 1024 * 1024),
	};
	node_add(view, GIST_ROOT_BLKNO, InvalidXLogRecPtr, 0);
}

static void
node_hold(View *view, uint32 node, const void *image)
{
	Assert(!(view->tree.nodes[node].flags & GG_NODE_READY));
	view->tree.nodes[node].image = (uintptr_t) image;
	view->tree.nodes[node].flags |= GG_NODE_READY;
	if (view->tree.images[node].extent != NO_EXTENT)
		view->pinned[view->pinned_count++] = node;
}

static bool
node_pin_again(View *view, uint32 node)
{
	const Image *image = &view->tree.images[node];

	if (image->extent == NO_EXTENT || view->pages[node].has_new_dead || !cache_pin(image))
		return false;
	node_hold(view, node, node_image(&view->tree.nodes[node]));
	return true;
}

/* Keeps a new image: in the cache if it may and there is room, and else in private memory. */
static void
node_build(View *view, uint32 node, PageVersion version, const PageImage *made)
{
	Image *image = &view->tree.images[node];
	const GgBlock *data = made->data;
	Size bytes = made->bytes;
	char *copy;

	*image = (Image){.count = made->count};
	if (made->count == 0)
	{
		node_hold(view, node, NULL);
		return;
	}
	view->counts[COUNT_PAGES_IMAGED]++;
	pause_at(PAUSE_IMAGE);
	if (!RelationUsesLocalBuffers(view->index) &&
		cache_add(&view->key, version, data, bytes, image))
	{
		node_hold(view, node, cache_address(image));
		return;
	}
	copy = MemoryContextAlloc(view->private_images, bytes + IMAGE_ALIGNMENT);
	copy += TYPEALIGN(IMAGE_ALIGNMENT, copy) - (uintptr_t) copy;
	image->id = cache_new_ids(1);
	view->tree.private_bytes += bytes + IMAGE_ALIGNMENT;
	view->counts[COUNT_PRIVATE_IMAGES]++;
	node_hold(view, node, memcpy(copy, data, bytes));
}

/* Gives a node that was read for the first time, or has changed, the nodes that it leads to. */
static void
node_link(View *view, uint32 node, BlockNumber split_to)
{
	ViewPage page = view->pages[node];
	uint32 right =
		split_to == InvalidBlockNumber ? 0 : node_add(view, split_to, page.parent_lsn, page.depth);

	view->tree.nodes[node].right = right;
	view->tree.nodes[node].first_child = view->tree.node_count;
	if (!(view->tree.nodes[node].flags & GG_NODE_LEAF))
	{
		const GgTarget *children = image_targets(node_image(&view->tree.nodes[node]),
												 view->tree.images[node].count, view->tree.rows);

		for (uint32 i = 0; i < view->tree.images[node].count; i++)
			node_add(view, children[i].block, page.version.lsn, page.depth + 1);
	}
}

static Buffer
node_lock(View *view, uint32 node, PageVersion *version)
{
	BlockNumber block = view->pages[node].block;
	PageHint *hint = page_hint(view, block);
	Buffer buffer = buffer_read_hinted(view->index, block, &hint->buffer);

	LockBuffer(buffer, GIST_SHARE);
	gistcheckpage(view->index, buffer);
	*version =
		(PageVersion){BufferGetLSNAtomic(buffer), ((PageHeader) BufferGetPage(buffer))->pd_lower};
	return buffer;
}

static bool
node_has_special_keys(const View *view, uint32 node)
{
	const GgBlock *image = node_image(&view->tree.nodes[node]);
	uint32 count = view->tree.images[node].count;
	uint32 flags = 0;

	if (view->layout->plane != NULL)
		return count > 0 && image_has_nan(image, count);
	for (uint32 block = 0; block < image_entry_blocks(count); block++)
		flags |= ROW(uint32, image_block(image, view->layout->rows, block / GG_LANES),
					 0)[block % GG_LANES];
	return (flags & view->watched_flags) != 0;
}

/* A standby may not trust the marks, which follow the primary's snapshots. */
static uint32
dead_lines(Page page, uint32 lines)
{
	uint32 dead = 0;

	if (GistPageHasGarbage(page) && !TransactionStartedDuringRecovery())
		for (uint32 line = FirstOffsetNumber; line <= lines; line++)
			dead += ItemIdIsDead(PageGetItemId(page, line));
	return dead;
}

/* Takes the dead entries out of a copy of a page. */
static void
dead_lines_remove(Page page, uint32 lines)
{
	ItemId ids = PageGetItemId(page, FirstOffsetNumber);
	uint32 kept = 0;

	for (uint32 i = 0; i < lines; i++)
		if (!ItemIdIsDead(&ids[i]))
			ids[kept++] = ids[i];
	((PageHeader) page)->pd_lower =
		(LocationIndex) (SizeOfPageHeaderData + kept * sizeof(ItemIdData));
}

/* Reads a node's page under a share lock, and finds or makes the image of that version. */
static void
node_check(View *view, uint32 node)
{
	static PGAlignedBlock copy;
	ViewPage *known = &view->pages[node];
	Image *image = &view->tree.images[node];
	PageVersion version;
	Buffer buffer = node_lock(view, node, &version);
	Page page = BufferGetPage(buffer);
	bool split = !XLogRecPtrIsInvalid(known->parent_lsn) &&
				 (GistFollowRight(page) || known->parent_lsn < GistPageGetNSN(page));
	BlockNumber split_to = split ? GistPageGetOpaque(page)->rightlink : InvalidBlockNumber;
	/* A deleted page seems to hold items, but its right link still counts. */
	uint32 lines = GistPageIsDeleted(page) ? 0 : PageGetMaxOffsetNumber(page);
	uint32 dead = dead_lines(page, lines);
	PageImage made = {0};
	bool cached, has_null_keys = false;

	/* A few more marks are no reason to make a new image. */
	version.dead_share = (uint16) (dead * DEAD_SHARES / Max(lines, 1));
	lines = dead < lines ? lines : 0;
	known->has_new_dead = false;
	PredicateLockPage(view->index, known->block, view->snapshot);
	view->counts[COUNT_PAGES_CHECKED]++;
	view->key.block = known->block;
	view->tree.nodes[node].flags = GistPageIsLeaf(page) ? GG_NODE_LEAF : 0;
	cached = lines > 0 && !RelationUsesLocalBuffers(view->index) &&
			 cache_find(&view->key, version, image);
	if (view->watched_flags != 0 && !view->tree.has_special_keys && view->layout->plane != NULL &&
		(!cached || image->count < lines))
		has_null_keys = page_has_null_key(page, lines);
	if (cached)
		node_hold(view, node, cache_address(image));
	else if (lines > 0)
		memcpy(copy.data, page, BLCKSZ);
	UnlockReleaseBuffer(buffer);
	if (!cached && lines > 0 && version.dead_share > 0)
		dead_lines_remove(copy.data, lines);
	if (!cached && lines > 0 && !page_image(view->index, view->layout, copy.data, &made))
		view->tree.flawed = true;
	if (!cached)
		node_build(view, node, version, &made);
	page_hint(view, known->block)->extent = image->extent;
	if (view->watched_flags != 0 && !view->tree.has_special_keys)
		view->tree.has_special_keys = has_null_keys || node_has_special_keys(view, node);
	/* One version of an inner page always gives one image, so entries keep their children. */
	view->tree.nodes[node].count = image->count;
	if (!known->checked || !page_version_equal(known->version, version))
	{
		view->tree.checked_count += !known->checked;
		known->checked = true;
		known->version = version;
		node_link(view, node, split_to);
	}
}

void
view_prefetch(View *view, uint32 node)
{
	const PageHint *hint = page_hint(view, view->pages[node].block);

	view->key.block = view->pages[node].block;
	cache_prefetch_page(&view->key, hint->extent);
	buffer_prefetch(hint->buffer);
	if (hint->buffer > 0)
		PREFETCH(BufferGetPage(hint->buffer) + BLCKSZ - sizeof(GISTPageOpaqueData));
}

void
view_load(View *view, uint32 node)
{
	Assert(node < view->tree.node_count);
	if (!(view->tree.nodes[node].flags & GG_NODE_READY) && !node_pin_again(view, node))
	{
		CHECK_FOR_INTERRUPTS();
		pause_at(PAUSE_PAGE);
		node_check(view, node);
	}
}

void
view_pin_known(View *view)
{
	for (uint32 node = 0; node < view->tree.node_count; node++)
	{
		if (node + PREFETCH_NODES < view->tree.node_count)
			cache_prefetch(&view->tree.images[node + PREFETCH_NODES]);
		if (!(view->tree.nodes[node].flags & GG_NODE_READY))
			node_pin_again(view, node);
	}
}

void
view_unpin(View *view)
{
	while (view->pinned_count > 0)
	{
		uint32 node = view->pinned[--view->pinned_count];

		if (view->pinned_count >= PREFETCH_NODES)
			cache_prefetch(&view->tree.images[view->pinned[view->pinned_count - PREFETCH_NODES]]);
		cache_unpin(&view->tree.images[node]);
		view->tree.nodes[node].flags &= ~GG_NODE_READY;
	}
}

void
view_drop_images(View *view)
{
	view_unpin(view);
	for (uint32 node = 0; node < view->tree.node_count; node++)
		view->tree.nodes[node].flags &= ~GG_NODE_READY;
	MemoryContextReset(view->private_images);
	view->tree.private_bytes = 0;
}

void
view_trim(View *view, Size bytes)
{
	Assert(view->pinned_count == 0);
	view->most_added = Max(view->most_added, view->tree.node_count - view->trimmed_count);
	view->trimmed_count = view->tree.node_count;
	if (view->tree.node_count * (sizeof(GgNode) + sizeof(Image) + sizeof(ViewPage)) <= bytes ||
		view->tree.node_count / 2 <= view->most_added)
		return;
	view_drop_images(view);
	view->tree.node_count = view->tree.checked_count = view->trimmed_count = 0;
	view->tree.mask_count = 0;
	node_add(view, GIST_ROOT_BLKNO, InvalidXLogRecPtr, 0);
}

bool
view_confirm(View *view, uint32 node)
{
	PageVersion version;

	UnlockReleaseBuffer(node_lock(view, node, &version));
	return page_version_equal(view->pages[node].version, version);
}

static int
row_compare(const void *a, const void *b)
{
	return ItemPointerCompare((ItemPointer) a, (ItemPointer) b);
}

/* If the page has changed, VACUUM may have given a row's place to another, which is not dead. */
void
view_mark_dead(View *view, uint32 node, const ItemPointerData *rows, int count)
{
	PageVersion version;
	Buffer buffer = node_lock(view, node, &version);
	Page page = BufferGetPage(buffer);
	uint32 lines = GistPageIsDeleted(page) ? 0 : PageGetMaxOffsetNumber(page);
	bool marked = false;

	if (!page_version_equal(view->pages[node].version, version))
		lines = 0;
	for (uint32 line = FirstOffsetNumber; line <= lines; line++)
	{
		ItemId id = PageGetItemId(page, line);

		if (!ItemIdIsDead(id) && bsearch(&((IndexTuple) PageGetItem(page, id))->t_tid, rows, count,
										 sizeof(ItemPointerData), row_compare) != NULL)
		{
			ItemIdMarkDead(id);
			marked = true;
		}
	}
	if (marked)
	{
		GistMarkPageHasGarbage(page);
		MarkBufferDirtyHint(buffer, true);
	}
	UnlockReleaseBuffer(buffer);
	view->pages[node].has_new_dead |= marked && (uint32) count * DEAD_SHARES >= lines;
}
