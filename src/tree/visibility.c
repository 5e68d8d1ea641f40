/*
 * Finds, as a leaf is loaded, which of its rows the kernels may count without a look at the heap.
 *
 * The order is that of visibility_vouch(): the leaf, the map, and the leaf again.  What it shows is
 * that the rows are visible to the scan's snapshot, so it holds for as long as the image is used.
 */
#include "postgres.h"

#include "tree/keys.h"
#include "common/pause.h"
#include "search/search.h"

#define NODE_EXAMINED 32u
#define FIRST_MASK_ROOM 4096
#define MOST_MASK_BYTES (16 << 20) /* as they go with each request */

/* False once they have had their share of memory. */
static bool
masks_reserve(Search *search, uint32 more)
{
	if (search->mask_count + more <= search->mask_room)
		return true;
	if (search->mask_room * sizeof(uint16[2]) > Min(search->spec->view_bytes, MOST_MASK_BYTES))
		return false;
	search->mask_room = Max(2 * search->mask_room, FIRST_MASK_ROOM);
	search->masks = search->masks == NULL
						? MemoryContextAlloc(search->memory, search->mask_room * sizeof(uint16))
						: repalloc(search->masks, search->mask_room * sizeof(uint16));
	search->bfs->counters.masks = search->masks;
	return true;
}

static void
leaf_vouch(Search *search, uint32 number)
{
	GgNode *node = &search->view->nodes[number];
	const GgTarget *targets = image_targets(node_image(node), node->count, GG_PLANE_ROWS);
	uint32 blocks = image_entry_blocks(node->count), visible = 0, ordinary = node->count;
	uint16 masks[GG_MOST_ENTRIES / GG_LANES];

	while (ordinary > 0 && isnan(node_entry_box(node, ordinary - 1).xlo))
		ordinary--;
	pause_at(PAUSE_MAP);
	for (uint32 place = 0; place < blocks; place++)
	{
		uint32 mask = 0;

		for (uint32 i = place * GG_LANES; i < Min((place + 1) * GG_LANES, ordinary); i++)
			mask |= (uint32) map_all_visible(search->map, search->spec->heap, targets[i].block)
					<< i % GG_LANES;
		masks[place] = (uint16) mask;
		visible += gg_bit_count(mask);
	}
	if (visible == 0 || !view_confirm(search->view, number))
		return;
	if (visible == node->count)
		node->flags |= GG_NODE_ALL_VISIBLE;
	else if (masks_reserve(search, blocks))
	{
		memcpy(search->masks + search->mask_count, masks, blocks * sizeof(uint16));
		node->flags |= GG_NODE_PARTLY_VISIBLE;
		node->first_child = search->mask_count;
		search->mask_count += blocks;
	}
}

/* A page that is read again has its flags cleared. */
void
search_load(Search *search, uint32 number)
{
	GgNode *node;

	if (search->view->checked_count == 0)
		search->mask_count = 0;
	view_load(search->view, number);
	node = &search->view->nodes[number];
	if (search->query.flags & GG_KEYS_MAY_BE_STALE)
		leaf_recall_check(search->view, number);
	if (search->spec->tallies_leaves && node->count > 0 &&
		(node->flags & (GG_NODE_LEAF | NODE_EXAMINED)) == GG_NODE_LEAF)
	{
		node->flags |= NODE_EXAMINED;
		leaf_vouch(search, number);
	}
}
