/* Builds a tree from the top down, by halving its keys along the axis on which they spread most. */
#include "engine/wide_tree.h"

#include <string.h>

#include "engine/arena.h"
#include "engine/string_image.h"

#define MOST_NODE_ENTRIES (GG_LANES * GG_LANES)
#define MOST_NODE_BYTES ((ARENA_CLASSES - 1) * ARENA_GRANULE)
#define SAMPLED_KEYS 64

typedef struct Builder
{
	WideTree *tree;
	GgPart column;
	const WideKey *keys;
	uint32_t fan_out;
	size_t used; /* bytes of the tree */
	void (*pause)(void);
} Builder;

static uint32_t
block_rows(GgPart column)
{
	return column.row + part_rows(column);
}

static uint32_t
fan_out_choose(GgPart column)
{
	uint32_t entries = MOST_NODE_ENTRIES;

	while (image_device_bytes(entries, block_rows(column)) > MOST_NODE_BYTES)
		entries -= GG_LANES;
	return entries;
}

static uint32_t
levels_needed(uint32_t count, uint32_t fan_out)
{
	uint32_t levels = 1;

	for (uint64_t reach = fan_out; reach < count; reach *= fan_out)
		levels++;
	return levels;
}

static size_t
node_bytes(uint32_t count, uint32_t rows)
{
	return ((size_t) image_device_bytes(count, rows) + GG_ROW_BYTES - 1) / GG_ROW_BYTES *
		   GG_ROW_BYTES;
}

/* On each level, only the last node is not full. */
size_t
wide_tree_bytes(GgPart column, uint32_t count)
{
	uint32_t fan_out = fan_out_choose(column), rows = block_rows(column);
	size_t bytes = sizeof(WideTree);

	for (uint32_t level = levels_needed(count, fan_out); level > 0; level--)
	{
		bytes += count / fan_out * node_bytes(fan_out, rows) + node_bytes(count % fan_out, rows);
		count = (count + fan_out - 1) / fan_out;
	}
	return bytes;
}

/* It has an item for each key, and then the entries of one node on each level. */
size_t
wide_tree_scratch_bytes(GgPart column, uint32_t count)
{
	uint32_t fan_out = fan_out_choose(column);

	return count * sizeof(uint64_t) +
		   (size_t) levels_needed(count, fan_out) * fan_out * block_rows(column) * sizeof(uint32_t);
}

/* An item has a key's number in its low half; the high half is scratch. */
static double
item_middle(const Builder *builder, uint64_t item, uint32_t axis)
{
	return wide_entry_middle(builder->keys[(uint32_t) item].words, builder->column, axis);
}

/* Moves the `front` keys that lie lowest on the widest axis to the front. */
static void
items_split(const Builder *builder, uint64_t *items, uint32_t count, uint32_t front)
{
	uint32_t widest = 0, step = count / SAMPLED_KEYS + 1;
	double most = 0, from = 0;

	for (uint32_t axis = 0; axis < part_axes(builder->column); axis++)
	{
		double low = INFINITY, high = -INFINITY;

		for (uint32_t i = 0; i < count; i += step)
		{
			double middle = item_middle(builder, items[i], axis);

			low = middle < low && isfinite(middle) ? middle : low;
			high = middle > high && isfinite(middle) ? middle : high;
		}
		if (high - low > most)
		{
			most = high - low;
			from = low;
			widest = axis;
		}
	}
	if (most == 0)
		return;
	for (uint32_t i = 0; i < count; i++)
		items[i] = float_rank((float) ((item_middle(builder, items[i], widest) - from) / most))
					   << 32 |
				   (uint32_t) items[i];
	builder->pause();
	items_select(items, count, front);
}

/* Orders the items so that each `span` of them, from the first on, lie together. */
static void
items_cluster(const Builder *builder, uint64_t *items, uint32_t count, uint32_t span)
{
	uint32_t front = (count + span - 1) / span / 2 * span;

	if (front == 0)
		return;
	items_split(builder, items, count, front);
	items_cluster(builder, items, front, span);
	items_cluster(builder, items + front, count - front, span);
}

/*
 * Builds a node with up to `span` keys under each entry, and writes the entry that bounds it.
 * `words` is scratch for its entries and those of the levels below.
 */
static GgTarget
node_build(Builder *builder, uint64_t *items, uint32_t count, uint32_t span, uint32_t *words,
		   uint32_t *bound)
{
	size_t rows = builder->tree->rows;
	GgTarget targets[MOST_NODE_ENTRIES], own;
	WideEntries entries = {0, (uint32_t) rows, 1, &builder->column, words, targets};
	const uint32_t *each[MOST_NODE_ENTRIES];
	uint32_t all[GG_MOST_ROWS];
	uint16_t order[MOST_NODE_ENTRIES];

	builder->pause();
	if (span > 1)
		items_cluster(builder, items, count, span);
	for (uint32_t first = 0; first < count; first += span, entries.count++)
	{
		const WideKey *key = &builder->keys[(uint32_t) items[first]];
		uint32_t *entry = words + entries.count * rows;

		each[entries.count] = entry;
		if (span == 1)
			memcpy(entry, key->words, rows * sizeof(uint32_t));
		targets[entries.count] =
			span == 1
				? key->target
				: node_build(builder, items + first, count - first < span ? count - first : span,
							 span / builder->fan_out, words + builder->fan_out * rows, entry);
	}
	own = (GgTarget){(uint32_t) (builder->used / GG_ROW_BYTES), entries.count};
	memset((char *) builder->tree + builder->used, 0, node_bytes(entries.count, entries.rows));
	wide_image_build((GgBlock *) ((char *) builder->tree + builder->used), &entries, order);
	builder->used += node_bytes(entries.count, entries.rows);
	builder->tree->node_count++;
	wide_bound_make(all, &entries, each, entries.count);
	memcpy(bound, all, rows * sizeof(uint32_t));
	return own;
}

static const uint32_t *
key_words(const void *keys, uint32_t key)
{
	return ((const WideKey *) keys)[key].words;
}

/* Strings have no axes, so they stay in the order that they are given here. */
void
wide_tree_build(WideTree *tree, GgPart column, const WideKey *keys, uint32_t count, void *scratch,
				void (*pause)(void))
{
	Builder builder = {tree, column, keys, fan_out_choose(column), sizeof(WideTree), pause};
	uint64_t *items = scratch;
	uint32_t bound[GG_MOST_ROWS], span = 1;

	memset(tree, 0, sizeof(WideTree));
	tree->rows = block_rows(column);
	tree->levels = levels_needed(count, builder.fan_out);
	for (uint32_t level = 1; level < tree->levels; level++)
		span *= builder.fan_out;
	for (uint32_t i = 0; i < count; i++)
		items[i] = i;
	if (column.family == GG_STRINGS)
		strings_sort(&(StringEntries){column, key_words, keys, pause}, items, count);
	tree->root = node_build(&builder, items, count, span, (uint32_t *) (items + count), bound);
}

static GgNode
node_of(const WideTree *tree, GgTarget target, uint32_t level)
{
	return (GgNode){(uintptr_t) ROW(char, tree, target.block), .count = target.offset,
					.flags = GG_NODE_READY | (level + 1 == tree->levels ? GG_NODE_LEAF : 0)};
}

void
wide_tree_nodes(const WideTree *tree, GgNode *nodes)
{
	uint32_t node = 0, count = 1;

	nodes[0] = node_of(tree, tree->root, 0);
	for (uint32_t level = 1; level < tree->levels; level++)
		for (uint32_t end = count; node < end; node++)
		{
			const GgTarget *children =
				image_targets(node_image(&nodes[node]), nodes[node].count, tree->rows);

			nodes[node].first_child = count;
			for (uint32_t i = 0; i < nodes[node].count; i++)
				nodes[count++] = node_of(tree, children[i], level);
		}
}
