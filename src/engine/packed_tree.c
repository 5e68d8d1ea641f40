/*
 * A packed tree is built from the top, by halving along the longer side.  Medians, unlike the cells
 * of a curve, are not thrown by a few far keys.
 */
#include "engine/packed_tree.h"

#include <math.h>
#include <string.h>

#include "engine/image.h"
#include "engine/order.h"

#define ITEMS_BETWEEN_PAUSES (1u << 14)
#define SAMPLES 255u
#define OUTLYING_SAMPLES 2u /* at either end */
#define CURVE_BITS 22u

typedef struct Middle
{
	float at[2];
} Middle;

typedef struct Splitter
{
	const Middle *middles;
	void (*pause)(void);
} Splitter;

static GgPackedTree
tree_lay_out(uint32_t count)
{
	GgPackedTree tree = {.count = count};
	uint32_t blocks[GG_TREE_LEVELS];

	do
		count = blocks[tree.levels++] = count == 0 ? 1 : image_entry_blocks(count);
	while (count > 1);
	for (uint32_t level = 0; level < tree.levels; level++)
		tree.level_at[level + 1] = tree.level_at[level] + blocks[tree.levels - 1 - level];
	return tree;
}

size_t
packed_tree_bytes(uint32_t count)
{
	GgPackedTree tree = tree_lay_out(count);
	size_t rows = (count * sizeof(GgKeyRow) + GG_ROW_BYTES - 1) / GG_ROW_BYTES;

	return sizeof(tree) + tree.level_at[tree.levels] * sizeof(GgBlock) + rows * GG_ROW_BYTES;
}

size_t
packed_tree_scratch_bytes(uint32_t count)
{
	return count * (sizeof(uint64_t) + sizeof(Middle));
}

static Middle
box_middle(GgBox box)
{
	return (Middle){{box.xlo * 0.5f + box.xhi * 0.5f, box.ylo * 0.5f + box.yhi * 0.5f}};
}

static uint32_t
sample_place(uint32_t sample, uint32_t count)
{
	return (uint32_t) ((uint64_t) sample * count / SAMPLES);
}

/* Returns an end from the middle of the spans, near which floats are finest; or 0 if none is one.
 */
static int64_t
origin_choose(const GgKeyRow *keys, uint32_t count)
{
	uint64_t items[SAMPLES];
	uint32_t found = 0;

	for (uint32_t i = 0; i < SAMPLES && count > 0; i++)
	{
		const GgKeyRow *key = &keys[sample_place(i, count)];
		int64_t end = key_end(key, key_end(key, 0) <= -INT64_MAX);

		if (key_kind(key) == GG_KEY_SPAN || key_kind(key) == GG_KEY_ROUGH_SPAN)
			items[found++] = (((uint64_t) end ^ (uint64_t) INT64_MIN) & ~(uint64_t) SAMPLES) | i;
	}
	if (found == 0)
		return 0;
	items_select(items, found, found / 2);
	return (int64_t) (items[found / 2] ^ (uint64_t) INT64_MIN);
}

/* Orders the items, so that each aligned run of 16, of 256 and so on lies together. */
static void
items_split(const Splitter *splitter, uint64_t *items, uint32_t count)
{
	while (count > GG_LANES)
	{
		GgBox extent = UNREACHABLE_BOX;
		uint32_t child = GG_LANES, front, axis;

		if (count >= ITEMS_BETWEEN_PAUSES && splitter->pause != NULL)
			splitter->pause();
		while (child < image_entry_blocks(count))
			child *= GG_LANES;
		front = (count + child - 1) / child / 2 * child;
		for (uint32_t i = 0; i < count; i += 1 + count / SAMPLES)
		{
			const float *at = splitter->middles[item_value(items[i])].at;

			extent = box_union(extent, (GgBox){at[0], at[1], at[0], at[1]});
		}
		axis = extent.yhi - extent.ylo > extent.xhi - extent.xlo;
		for (uint32_t i = 0; i < count; i++)
			items[i] = float_rank(splitter->middles[item_value(items[i])].at[axis]) << 32 |
					   item_value(items[i]);
		items_select(items, count, front);
		items_split(splitter, items, front);
		items += front;
		count -= front;
	}
}

/* A comparison with an unused lane's NaN is false, so box_union() keeps its second argument. */
static GgBox
block_bounds(const GgBlock *block)
{
	GgBox bounds = block_lane(block, 0);

	for (uint32_t lane = 1; lane < GG_LANES; lane++)
		bounds = box_union(block_lane(block, lane), bounds);
	return bounds;
}

static void
lanes_clear(GgBlock *blocks, uint32_t from, uint32_t block_count)
{
	for (uint32_t i = from; i < block_count * GG_LANES; i++)
		blocks_set(blocks, i, (GgBox){NAN, NAN, NAN, NAN});
}

static void
levels_fill(GgPackedTree *tree)
{
	uint32_t count = tree->count;

	for (uint32_t level = tree->levels; level-- > 0;)
	{
		GgBlock *blocks = (GgBlock *) packed_block(tree, level, 0);
		uint32_t block_count = tree->level_at[level + 1] - tree->level_at[level];

		for (uint32_t i = 0; i < count; i++)
			blocks_set(blocks, i,
					   level + 1 == tree->levels ? key_box(&packed_entries(tree)[i], tree->origin)
												 : block_bounds(packed_block(tree, level + 1, i)));
		lanes_clear(blocks, count, block_count);
		count = block_count;
	}
}

void
packed_tree_build(GgPackedTree *tree, const GgKeyRow *keys, uint32_t count, int32_t srid,
				  void *scratch, void (*pause)(void))
{
	uint64_t *items = scratch;
	Middle *middles = (Middle *) (items + count);
	GgKeyRow *entries;

	*tree = tree_lay_out(count);
	tree->srid = srid;
	tree->origin = origin_choose(keys, count);
	for (uint32_t i = 0; i < count; i++)
	{
		items[i] = i;
		middles[i] = box_middle(key_box(&keys[i], tree->origin));
		tree->kinds |= 1u << key_kind(&keys[i]);
	}
	items_split(&(Splitter){middles, pause}, items, count);
	entries = (GgKeyRow *) packed_entries(tree);
	for (uint32_t i = 0; i < count; i++)
	{
		if (i % ITEMS_BETWEEN_PAUSES == 0 && pause != NULL)
			pause();
		entries[i] = keys[item_value(items[i])];
	}
	memset(entries + count, 0,
		   (char *) tree + packed_tree_bytes(count) - (char *) (entries + count));
	levels_fill(tree);
}

/* Where nearly all of a sample lies along one axis. */
typedef struct Extent
{
	float least, width;
} Extent;

static Extent
extent_sample(const GgKeyRow *keys, uint32_t count, int64_t origin, uint32_t axis)
{
	uint64_t items[SAMPLES];
	float values[SAMPLES], least;
	uint32_t found = 0, outlying;

	for (uint32_t i = 0; i < SAMPLES; i++)
	{
		const GgKeyRow *key = &keys[sample_place(i, count)];

		values[i] = box_middle(key_box(key, origin)).at[axis];
		if (key_kind(key) > GG_KEY_WILD)
			items[found++] = float_rank(values[i]) << 32 | i;
	}
	if (found == 0)
		return (Extent){0};
	outlying = found * OUTLYING_SAMPLES / SAMPLES;
	items_select(items, found, outlying);
	least = values[item_value(items[outlying])];
	items_select(items, found, found - 1 - outlying);
	return (Extent){least, values[item_value(items[found - 1 - outlying])] - least};
}

static inline uint32_t
cell_of(float at, float last)
{
	at = gg_max(at, 0);
	return (uint32_t) (int32_t) (at < last ? at : last);
}

/* Keys on a line get all the bits for that.  The frame reaches a quarter beyond the sample's. */
void
keys_order(GgKeyRow *ordered, const GgKeyRow *keys, uint32_t count, uint64_t *scratch)
{
	int64_t origin = origin_choose(keys, count);
	Extent x = count > 0 ? extent_sample(keys, count, origin, 0) : (Extent){0};
	Extent y = count > 0 ? extent_sample(keys, count, origin, 1) : (Extent){0};
	bool on_line = y.width == 0;
	float cells = (float) (1u << (on_line ? CURVE_BITS : CURVE_BITS / 2));
	float x_scale = cells / (1.5f * x.width), y_scale = cells / (1.5f * y.width);

	for (uint32_t i = 0; i < count; i++)
	{
		Middle middle = box_middle(key_box(&keys[i], origin));
		uint32_t column = cell_of((middle.at[0] - x.least + x.width / 4) * x_scale, cells - 1);
		uint32_t line = cell_of((middle.at[1] - y.least + y.width / 4) * y_scale, cells - 1);

		scratch[i] = keyed_item(on_line ? column : bits_spread(column) | bits_spread(line) << 1, i);
	}
	scratch = items_group(scratch, count, CURVE_BITS);
	for (uint32_t i = 0; i < count; i++)
		ordered[i] = keys[item_value(scratch[i])];
}

static uint32_t
finite_bits(float value)
{
	return gg_float_bits(fminf(fmaxf(value, -GG_LARGEST_FLOAT), GG_LARGEST_FLOAT));
}

GgKeyRow
key_of_box(GgKeyKind kind, GgBox box, uint32_t row)
{
	return (GgKeyRow){
		{finite_bits(box.xlo), finite_bits(box.ylo), finite_bits(box.xhi), finite_bits(box.yhi)},
		(uint32_t) kind << GG_PLACE_BITS | row};
}

GgKeyRow
key_of_span(GgKeyKind kind, int64_t low, int64_t high, uint32_t row)
{
	return (GgKeyRow){{(uint32_t) low, (uint32_t) ((uint64_t) low >> 32), (uint32_t) high,
					   (uint32_t) ((uint64_t) high >> 32)},
					  (uint32_t) kind << GG_PLACE_BITS | row};
}
