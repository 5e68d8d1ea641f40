#include "postgres.h"

#include "miscadmin.h"
#include "storage/predicate.h"

#include "common/pause.h"
#include "engine/order.h"
#include "tree/visibility.h"

/* A node flag: the map was asked about the leaf.  A page that is read again loses its flags. */
#define NODE_MAP_ASKED 32u

#define FIRST_MASK_ROOM 4096
#define MOST_MASK_BYTES (16 << 20) /* because they go to a device with each request */

/* Returns false once the masks have had their share of memory. */
static bool
masks_reserve(TreeSource *tree, Visibility *visibility, uint32 more)
{
	Size bytes;

	if (tree->mask_count + more <= visibility->mask_room)
		return true;
	if (visibility->mask_room * sizeof(uint16[2]) > Min(visibility->mask_limit, MOST_MASK_BYTES))
		return false;
	visibility->mask_room = Max(2 * visibility->mask_room, FIRST_MASK_ROOM);
	bytes = visibility->mask_room * sizeof(uint16);
	tree->masks = tree->masks == NULL ? MemoryContextAlloc(visibility->memory, bytes)
									  : repalloc(tree->masks, bytes);
	return true;
}

void
leaf_mark_visible(View *view, Visibility *visibility, uint32 node)
{
	TreeSource *tree = &view->tree;
	GgNode *leaf = &tree->nodes[node];
	uint32 blocks = image_entry_blocks(leaf->count), visible = 0, ordinary = leaf->count;
	uint16 masks[GG_MOST_ENTRIES / GG_LANES];
	const GgTarget *targets;

	if (leaf->count == 0 || (leaf->flags & (GG_NODE_LEAF | NODE_MAP_ASKED)) != GG_NODE_LEAF)
		return;
	leaf->flags |= NODE_MAP_ASKED;
	targets = image_targets(node_image(leaf), leaf->count, GG_PLANE_ROWS);
	while (ordinary > 0 && isnan(node_entry_box(leaf, ordinary - 1).xlo))
		ordinary--;
	pause_at(PAUSE_MAP);
	for (uint32 place = 0; place < blocks; place++)
	{
		uint32 mask = 0;

		for (uint32 i = place * GG_LANES; i < Min((place + 1) * GG_LANES, ordinary); i++)
			mask |= (uint32) map_all_visible(&visibility->map, visibility->heap, targets[i].block)
					<< i % GG_LANES;
		masks[place] = (uint16) mask;
		visible += gg_bit_count(mask);
	}
	if (visible == 0 || !view_confirm(view, node))
		return;
	if (visible == leaf->count)
		leaf->flags |= GG_NODE_ALL_VISIBLE;
	else if (masks_reserve(tree, visibility, blocks))
	{
		memcpy(tree->masks + tree->mask_count, masks, blocks * sizeof(uint16));
		leaf->flags |= GG_NODE_PARTLY_VISIBLE;
		leaf->first_child = tree->mask_count;
		tree->mask_count += blocks;
	}
}

void
hits_mark_visible(View *view, Visibility *visibility, HitSpan span, uint16 mask, uint16 wanted,
				  Scratch *scratch)
{
	uint64 *items = scratch_items(scratch, span.count);
	uint32 visible = 0;
	bool unchanged = false;

	pause_at(PAUSE_MAP);
	for (uint32 i = 0; i < span.count; i++)
		if ((span.hits[i].entry & mask) == wanted &&
			map_all_visible(&visibility->map, visibility->heap, span.hits[i].block))
			items[visible++] = keyed_item(span.hits[i].node, i);

	items = items_group(items, visible, key_bits(view->tree.node_count));
	for (uint32 i = 0; i < visible; i++)
	{
		GgHit *hit = &span.hits[item_value(items[i])];

		if (i == 0 || item_key(items[i - 1]) != hit->node)
		{
			CHECK_FOR_INTERRUPTS();
			unchanged = view_confirm(view, hit->node);
		}
		if (unchanged)
		{
			hit->entry |= HIT_ALL_VISIBLE;
			PredicateLockPage(visibility->heap, hit->block, view->snapshot);
		}
	}
}
