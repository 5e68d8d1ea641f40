#include "support/tree.h"

#include <math.h>
#include <stdlib.h>

#include "engine/arena.h"
#include "engine/image.h"
#include "engine/order.h"
#include "support/random.h"

#define MOST_LEVELS 32

typedef struct Item
{
	GgBox box;
	uint32_t number; /* of a box, or of a page on the level below */
} Item;

typedef struct Level
{
	Item *items;
	uint32_t count;
} Level;

typedef struct Builder
{
	Tree tree;
	Level levels[MOST_LEVELS];
	uint32_t fanout;
	bool splits;
} Builder;

static int
float_compare(float a, float b)
{
	return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int
x_compare(const void *a, const void *b)
{
	return float_compare(((const Item *) a)->box.xlo, ((const Item *) b)->box.xlo);
}

static int
y_compare(const void *a, const void *b)
{
	return float_compare(((const Item *) a)->box.ylo, ((const Item *) b)->box.ylo);
}

static uint32_t
least(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

/* Sorts a level into tiles, and returns the level of their bounds.  A NaN box widens its tile's. */
static Level
level_pack(Level level, uint32_t fanout)
{
	Level above = {.count = (level.count + fanout - 1) / fanout};
	uint32_t strip = fanout * (uint32_t) ceil(sqrt(above.count));

	qsort(level.items, level.count, sizeof(Item), x_compare);
	for (uint32_t at = 0; at < level.count; at += strip)
		qsort(level.items + at, least(strip, level.count - at), sizeof(Item), y_compare);

	above.items = must_alloc(above.count, sizeof(Item));
	for (uint32_t i = 0; i < level.count; i++)
	{
		GgBox box = isnan(level.items[i].box.xlo)
						? (GgBox){-INFINITY, -INFINITY, INFINITY, INFINITY}
						: level.items[i].box;
		GgBox bound = i % fanout == 0 ? box : above.items[i / fanout].box;

		above.items[i / fanout] = (Item){{fminf(bound.xlo, box.xlo), fminf(bound.ylo, box.ylo),
										  fmaxf(bound.xhi, box.xhi), fmaxf(bound.yhi, box.yhi)},
										 i / fanout};
	}
	return above;
}

static GgBlock *
image_add(Tree *tree, const Item *items, uint32_t count)
{
	static GgBox boxes[GG_MOST_ENTRIES];
	static GgTarget targets[GG_MOST_ENTRIES];
	GgBlock *image = (GgBlock *) (tree->images + tree->bytes);

	for (uint32_t i = 0; i < count; i++)
	{
		boxes[i] = items[i].box;
		targets[i] = (GgTarget){items[i].number, 1 + items[i].number % 100};
	}
	image_build(image, &(ImageEntries){count, 0, boxes, targets, NULL});
	tree->bytes += arena_rounded(image_bytes(count, 0)); /* as in the image cache */
	return image;
}

static void
node_fill(Builder *builder, uint32_t node, uint32_t level, const Item *items, uint32_t count,
		  bool may_split)
{
	static uint64_t last_id;
	Tree *tree = &builder->tree;
	uint32_t kept = may_split && random_below(4) == 0 ? random_below(count + 1) : count;
	uint32_t right = kept < count ? tree->node_count++ : 0;
	uint32_t flags = GG_NODE_READY | (level == 0 ? GG_NODE_LEAF : 0);
	uint32_t first_child = tree->node_count;
	uint64_t offset = tree->bytes;
	const GgBlock *image = image_add(tree, items, kept);

	tree->nodes[node] = (GgNode){(uintptr_t) image, first_child, right, kept, flags};
	tree->sources[node] =
		(NodeSource){++last_id, 0,    offset, first_child,
					 right,     kept, flags,  image_device_bytes(kept, GG_PLANE_ROWS)};
	tree->node_count += level > 0 ? kept : 0;
	for (uint32_t i = 0; level > 0 && i < kept; i++)
	{
		Level below = builder->levels[level - 1];
		uint32_t first = image_targets(image, kept, GG_PLANE_ROWS)[i].block * builder->fanout;

		node_fill(builder, first_child + i, level - 1, below.items + first,
				  least(builder->fanout, below.count - first), builder->splits);
	}
	if (right != 0)
		node_fill(builder, right, level, items + kept, count - kept, false);
}

Tree
tree_build(const GgBox *boxes, uint32_t count, uint32_t fanout, bool splits)
{
	Builder builder = {.fanout = fanout, .splits = splits};
	uint32_t top = 0, pages = 1;

	if (fanout < 2)
		abort();

	builder.levels[0] = (Level){must_alloc(count, sizeof(Item)), count};
	for (uint32_t i = 0; i < count; i++)
		builder.levels[0].items[i] = (Item){boxes[i], i};
	for (; builder.levels[top].count > fanout; top++)
	{
		builder.levels[top + 1] = level_pack(builder.levels[top], fanout);
		pages += builder.levels[top + 1].count * (splits ? 2 : 1);
	}

	builder.tree = (Tree){
		.images = must_alloc(pages, arena_rounded(image_bytes(fanout, 0))),
		.node_count = 1,
		.levels = top + 1,
		.nodes = must_alloc(pages, sizeof(GgNode)),
		.sources = must_alloc(pages, sizeof(NodeSource)),
	};
	node_fill(&builder, 0, top, builder.levels[top].items, builder.levels[top].count, false);
	for (uint32_t level = 0; level <= top; level++)
		free(builder.levels[level].items);
	return builder.tree;
}

void
tree_free(Tree *tree)
{
	free(tree->images);
	free(tree->nodes);
	free(tree->sources);
}

static uint32_t *
ids_in_order(const GgQuery *query, const GgBox *probes, uint32_t count, uint64_t *scratch)
{
	uint32_t *ids = (uint32_t *) (scratch + 2 * (size_t) count);

	for (uint32_t i = 0; i < count; i++)
		ids[i] = i;
	probes_order(probes, query_boxes(query), ids, count, scratch);
	return ids;
}

TraversalStatus
tree_search(const Tree *tree, const CpuVariant *variant, GgQuery query, const GgBox *probes,
			uint32_t count, uint64_t *scratch, HitList *found)
{
	static Bfs bfs;
	uint32_t *ids = ids_in_order(&query, probes, count, scratch);
	TraversalStatus status;

	bfs_start(&bfs, variant, query, probes, ids, count, (FusedCounters){0});
	found->count = 0;
	do
		status = bfs_advance(&bfs, tree->nodes, found);
	while (status == TRAVERSAL_PAUSED);
	return status;
}

TraversalStatus
tree_dfs(const Tree *tree, const CpuVariant *variant, GgQuery query, const GgBox *probes,
		 uint32_t count, uint64_t *scratch, DfsResults results)
{
	static DfsBatch dfs_batch;
	uint32_t *ids = ids_in_order(&query, probes, count, scratch);
	TraversalStatus status;

	dfs_batch_start(&dfs_batch, variant, query, probes, ids, count);
	dfs_batch.crowded = count > tree->node_count;
	results.found->count = 0;
	do
		status = dfs_batch_advance(&dfs_batch, tree->nodes, results);
	while (status == TRAVERSAL_PAUSED);
	return status;
}
