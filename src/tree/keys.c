#include "postgres.h"

#include "access/tableam.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "engine/arena.h"
#include "engine/order.h"
#include "tree/keys.h"

/* The scratch memory for one pass over the heap, in which each page is visited once. */
#define PERCENT_OF_WORK_MEM 10

/* A node flag: the leaf was checked, and a key does not fit its row. */
#define NODE_KEYS_STALE 128u

static KeyCheck *
shared_check(const View *view, uint32 node)
{
	const Image *image = &view->tree.images[node];

	return image->extent != NO_EXTENT ? cache_key_check(image) : NULL;
}

void
leaf_recall_check(View *view, uint32 node)
{
	const KeyCheck *check = shared_check(view, node);

	if (check != NULL && check->passed)
		view->tree.nodes[node].flags |= GG_NODE_KEYS_CHECKED;
}

bool
leaf_check_pays(View *view, uint32 node, uint32 rows)
{
	KeyCheck *check = shared_check(view, node);

	leaf_recall_check(view, node);
	if ((view->tree.nodes[node].flags & (GG_NODE_KEYS_CHECKED | NODE_KEYS_STALE)) ||
		(check != NULL && check->done))
		return false;
	if (check != NULL)
		rows = check->rows_fetched = (uint16) Min(check->rows_fetched + rows, PG_UINT16_MAX);
	return 2 * rows >= view->tree.nodes[node].count;
}

/* Does the key fit every version of the row?  One that is gone has none. */
static bool
row_fits(IndexFetchTableData *fetch, TupleTableSlot *slot, AttrNumber column, GgTarget row,
		 GgBox key, KeyFits fits)
{
	ItemPointerData tid;
	bool more = false, null;

	ItemPointerSet(&tid, row.block, (OffsetNumber) row.offset);
	do
	{
		Datum value;

		if (!table_index_fetch_tuple(fetch, &tid, SnapshotAny, slot, &more, NULL))
			return true;
		value = slot_getattr(slot, column, &null);
		if (null || !fits(key, value))
			return false;
	} while (more);
	return true;
}

/* An item's key is a heap block, and its value a place in `nodes` and an entry of that leaf. */
static void
items_check(View *view, Relation heap, KeyFits fits, const uint32 *nodes, uint64 *items,
			uint32 count)
{
	IndexFetchTableData *fetch = table_index_fetch_begin(heap);
	TupleTableSlot *slot = table_slot_create(heap, NULL);

	items = items_group(items, count, key_bits(RelationGetNumberOfBlocks(heap)));
	for (uint32 i = 0; i < count; i++)
	{
		GgNode *leaf = &view->tree.nodes[nodes[item_value(items[i]) / GG_MOST_ENTRIES]];
		uint32 entry = item_value(items[i]) % GG_MOST_ENTRIES;

		CHECK_FOR_INTERRUPTS();
		if (!row_fits(fetch, slot, view->index->rd_index->indkey.values[0],
					  image_targets(node_image(leaf), leaf->count, GG_PLANE_ROWS)[entry],
					  node_entry_box(leaf, entry), fits))
			leaf->flags |= NODE_KEYS_STALE;
	}
	ExecDropSingleTupleTableSlot(slot);
	table_index_fetch_end(fetch);
}

static void
result_keep(View *view, uint32 node)
{
	KeyCheck *check = shared_check(view, node);
	bool passed = !(view->tree.nodes[node].flags & NODE_KEYS_STALE);

	view->tree.nodes[node].flags |= passed ? GG_NODE_KEYS_CHECKED : 0;
	if (check == NULL)
		return;
	check->done = true;
	check->passed = passed;
}

void
leaves_check(View *view, Relation heap, KeyFits fits, const uint32 *nodes, uint32 count)
{
	Size wanted = (Size) work_mem * 1024 / 100 * PERCENT_OF_WORK_MEM / sizeof(uint64[2]);
	uint32 room =
		(uint32) Min(Min(wanted, (Size) count * GG_MOST_ENTRIES), 1 << 20) + GG_MOST_ENTRIES;
	uint64 *items = palloc(room * sizeof(uint64[2]));

	for (uint32 first = 0, end = 0; first < count; first = end)
	{
		uint32 used = 0;

		for (; end < count && used + view->tree.nodes[nodes[end]].count <= room; end++)
		{
			const GgNode *leaf = &view->tree.nodes[nodes[end]];
			const GgTarget *rows = image_targets(node_image(leaf), leaf->count, GG_PLANE_ROWS);

			/* The kernels decide nothing by the NaN key of an empty point. */
			for (uint32 i = 0; i < leaf->count; i++)
				if (!isnan(node_entry_box(leaf, i).xlo))
					items[used++] = keyed_item(rows[i].block, (end - first) * GG_MOST_ENTRIES + i);
		}
		items_check(view, heap, fits, nodes + first, items, used);
		for (uint32 i = first; i < end; i++)
			result_keep(view, nodes[i]);
	}
	pfree(items);
}

void
hits_check_keys(View *view, Relation heap, KeyFits fits, HitSpan span, Scratch *scratch)
{
	uint64 *items = scratch_items(scratch, span.count);
	uint32 unchecked = 0, due = 0, *leaves;

	for (const GgHit *hit = span.hits; hit < span.hits + span.count; hit++)
		if (!(hit->entry & GG_HIT_DECIDED) &&
			!(view->tree.nodes[hit->node].flags & GG_NODE_KEYS_CHECKED))
			items[unchecked++] = keyed_item(hit->node, 0);
	if (unchecked == 0)
		return;
	items = items_group(items, unchecked, key_bits(view->tree.node_count));
	leaves = palloc(Min(unchecked, view->tree.node_count) * sizeof(uint32));
	for (uint32 first = 0, end = 0; first < unchecked; first = end)
	{
		while (end < unchecked && items[end] == items[first])
			end++;
		if (leaf_check_pays(view, item_key(items[first]), end - first))
			leaves[due++] = item_key(items[first]);
	}
	if (due > 0)
		leaves_check(view, heap, fits, leaves, due);
	pfree(leaves);
}
