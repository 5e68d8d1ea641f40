/* Packs a page's entries into blocks of near neighbours, by halving along the longer side. */
#include "engine/image.h"

#include <math.h>
#include <string.h>

#include "engine/asserts.h"

static const GgBox everywhere = {-INFINITY, -INFINITY, INFINITY, INFINITY};
static const GgBox all_nan = {NAN, NAN, NAN, NAN};

static bool
box_has_nan(GgBox box)
{
	return isunordered(box.xlo, box.ylo) || isunordered(box.xhi, box.yhi);
}

/* This is quickselect, with a partition that has no branch. */
void
items_select(uint64_t *items, uint32_t count, uint32_t k)
{
	while (k > 0 && k < count)
	{
		uint64_t pivot = items[k];
		uint32_t below = 0;

		items[k] = items[count - 1];
		for (uint32_t i = 0; i + 1 < count; i++)
		{
			uint64_t item = items[i];

			items[i] = items[below];
			items[below] = item;
			below += item < pivot;
		}
		items[count - 1] = items[below];
		items[below] = pivot;
		if (k <= below)
			count = below;
		else
		{
			items += below + 1;
			count -= below + 1;
			k -= below + 1;
		}
	}
}

/* Each item has an entry's number in its low half; the high half is scratch. */
static void
items_pack(uint64_t *items, uint32_t count, const GgBox *boxes)
{
	GgBox extent = UNREACHABLE_BOX;
	uint32_t front = image_entry_blocks(count) / 2 * GG_LANES;
	bool wide;

	if (count <= GG_LANES)
		return;
	for (uint32_t i = 0; i < count; i++)
		extent = box_union(extent, boxes[(uint32_t) items[i]]);
	wide = extent.xhi - extent.xlo > extent.yhi - extent.ylo;
	for (uint32_t i = 0; i < count; i++)
	{
		const GgBox *box = &boxes[(uint32_t) items[i]];

		items[i] = float_rank(wide ? box->xlo + box->xhi : box->ylo + box->yhi) << 32 |
				   (uint32_t) items[i];
	}
	items_select(items, count, front);
	items_pack(items, front, boxes);
	items_pack(items + front, count - front, boxes);
}

static void
blocks_pad(GgBlock *blocks, uint32_t used)
{
	for (; used % GG_LANES != 0; used++)
		blocks_set(blocks, used, UNREACHABLE_BOX);
}

void
image_build(GgBlock *image, const ImageEntries *entries)
{
	uint32_t count = entries->count;
	GgBlock *blocks = image + image_bound_blocks(count);
	GgTarget *targets = (GgTarget *) image_targets(image, count, GG_PLANE_ROWS);
	char *keys = (char *) image + image_device_bytes(count, GG_PLANE_ROWS);
	uint64_t items[GG_MOST_ENTRIES];
	uint32_t ordinary = 0;
	GgBox bound = UNREACHABLE_BOX;

	GG_ASSERT(count <= GG_MOST_ENTRIES && (uintptr_t) image % IMAGE_ALIGNMENT == 0);
	/* NaN keys go last, where they spoil the fewest bounds. */
	for (uint32_t i = 0, back = count; i < count; i++)
		items[box_has_nan(entries->boxes[i]) ? --back : ordinary++] = i;
	items_pack(items, ordinary, entries->boxes);

	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t from = (uint32_t) items[i];

		blocks_set(blocks, i, i < ordinary ? entries->boxes[from] : all_nan);
		bound = box_union(bound, i < ordinary ? entries->boxes[from] : everywhere);
		if ((i + 1) % GG_LANES == 0 || i + 1 == count)
		{
			blocks_set(image, i / GG_LANES, bound);
			bound = UNREACHABLE_BOX;
		}
		targets[i] = entries->targets[from];
		if (entries->key_size > 0)
			memcpy(keys + (size_t) i * entries->key_size,
				   entries->keys + (size_t) from * entries->key_size, entries->key_size);
	}
	blocks_pad(blocks, count);
	blocks_pad(image, image_entry_blocks(count));
	if (count % 2 != 0)
		targets[count] = (GgTarget){0, 0};
}
