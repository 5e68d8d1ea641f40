/*
 * Packs entries into blocks by halving along the axis that has shrunk least, as a share of its
 * column.  If the first column has strings, they are sorted instead.
 */
#include "engine/wide_image.h"

#include <string.h>

#include "engine/asserts.h"
#include "engine/mesh_image.h"
#include "engine/string_image.h"

typedef struct Packing
{
	const WideEntries *entries;
	double scales[GG_MOST_PARTS]; /* one over the column's widest extent on the page */
} Packing;

double
wide_entry_middle(const uint32_t *words, GgPart column, uint32_t axis)
{
	int64_t ends[2];
	float sides[2];

	if (words[0] & GG_ENTRY_NONE(column.column))
		return NAN;
	if (column.family == GG_INTERVALS)
	{
		memcpy(ends, words + column.row, sizeof(ends));
		return (double) ends[0] + (double) ends[1];
	}
	if (column.family == GG_TRIANGLES)
		return triangle_middle(words + column.row, axis);
	memcpy(sides, words + column.row + 2 * (size_t) axis, sizeof(sides));
	return (double) sides[0] + sides[1];
}

static double
entry_middle(const WideEntries *entries, uint32_t entry, GgPart column, uint32_t axis)
{
	return wide_entry_middle(entries->words + (size_t) entry * entries->rows, column, axis);
}

/* Returns the widest extent of the column's axes, or 0; and sets that axis and its low end. */
static double
column_extent(const WideEntries *entries, const uint64_t *items, uint32_t count, GgPart column,
			  uint32_t *widest, double *from)
{
	double most = 0;

	for (uint32_t axis = 0; axis < part_axes(column); axis++)
	{
		double low = INFINITY, high = -INFINITY;

		for (uint32_t i = 0; i < count; i++)
		{
			double middle = entry_middle(entries, (uint32_t) items[i], column, axis);

			low = middle < low ? middle : low;
			high = middle > high ? middle : high;
		}
		if (high - low > most && isfinite(high - low))
		{
			most = high - low;
			*widest = axis;
			*from = low;
		}
	}
	return most;
}

/* Each item has an entry's number in its low half; the high half is scratch. */
static void
items_pack(Packing *packing, uint64_t *items, uint32_t count)
{
	const WideEntries *entries = packing->entries;
	uint32_t front = image_entry_blocks(count) / 2 * GG_LANES;
	uint32_t chosen = 0, chosen_axis = 0;
	double best = 0, chosen_from = 0;

	for (uint32_t i = 0; count > GG_LANES && i < entries->column_count; i++)
	{
		uint32_t axis = 0;
		double from = 0;
		double extent = column_extent(entries, items, count, entries->columns[i], &axis, &from);

		if (count == entries->count)
			packing->scales[i] = extent > 0 ? 1 / extent : 0;
		if (extent * packing->scales[i] > best)
		{
			best = extent * packing->scales[i];
			chosen = i;
			chosen_axis = axis;
			chosen_from = from;
		}
	}
	if (best == 0)
		return;
	for (uint32_t i = 0; i < count; i++)
	{
		double middle =
			entry_middle(entries, (uint32_t) items[i], entries->columns[chosen], chosen_axis);

		items[i] = float_rank((float) ((middle - chosen_from) * packing->scales[chosen])) << 32 |
				   (uint32_t) items[i];
	}
	items_select(items, count, front);
	items_pack(packing, items, front);
	items_pack(packing, items + front, count - front);
}

static const uint32_t *
entry_words(const void *all, uint32_t entry)
{
	const WideEntries *entries = all;

	return entries->words + (size_t) entry * entries->rows;
}

static void
lane_set(GgBlock *block, uint32_t lane, const WideEntries *entries, const uint32_t *words)
{
	char *rows = (char *) block;

	for (size_t row = 0; row < entries->rows; row++)
		memcpy(rows + row * GG_ROW_BYTES + lane * sizeof(uint32_t), &words[row], sizeof(uint32_t));
}

/* An interval's two rows of lows are one array, as are its highs. */
static void
spans_set(GgBlock *block, uint32_t lane, const WideEntries *entries, const uint32_t *words)
{
	for (uint32_t i = 0; i < entries->column_count; i++)
		for (size_t row = entries->columns[i].row;
			 entries->columns[i].family == GG_INTERVALS && row < entries->columns[i].row + 4u;
			 row += 2)
			memcpy((char *) block + row * GG_ROW_BYTES + lane * sizeof(int64_t), &words[row],
				   sizeof(int64_t));
}

static void
block_set(GgBlock *block, const WideEntries *entries, const uint32_t *const *lanes, uint32_t count)
{
	for (uint32_t lane = 0; lane < count; lane++)
		lane_set(block, lane, entries, lanes[lane]);
	for (uint32_t lane = 0; lane < count; lane++)
		spans_set(block, lane, entries, lanes[lane]);
	for (uint32_t i = 0; i < entries->column_count; i++)
		if (entries->columns[i].family == GG_STRINGS)
			strings_share(block, entries->columns[i], count);
}

/* A NaN side passes every test, so its bound must too. */
static void
column_widen(uint32_t *bound, const uint32_t *words, GgPart column)
{
	int64_t ends[2], more_ends[2];
	float sides[2], more[2];

	if (column.family == GG_TRIANGLES)
	{
		triangle_widen(bound + column.row, words + column.row);
		return;
	}
	if (column.family == GG_STRINGS)
	{
		strings_widen(bound + column.row, words + column.row, column.width);
		return;
	}
	if (column.family == GG_INTERVALS)
	{
		memcpy(ends, bound + column.row, sizeof(ends));
		memcpy(more_ends, words + column.row, sizeof(ends));
		ends[0] = more_ends[0] < ends[0] ? more_ends[0] : ends[0];
		ends[1] = more_ends[1] > ends[1] ? more_ends[1] : ends[1];
		memcpy(bound + column.row, ends, sizeof(ends));
		return;
	}
	for (size_t row = column.row; row < column.row + 2u * part_axes(column); row += 2)
	{
		memcpy(sides, bound + row, sizeof(sides));
		memcpy(more, words + row, sizeof(sides));
		sides[0] = more[0] < sides[0] || isnan(more[0]) ? more[0] : sides[0];
		sides[1] = more[1] > sides[1] || isnan(more[1]) ? more[1] : sides[1];
		memcpy(bound + row, sides, sizeof(sides));
	}
}

void
wide_bound_make(uint32_t *bound, const WideEntries *entries, const uint32_t *const *lanes,
				uint32_t count)
{
	memset(bound, 0, GG_MOST_ROWS * sizeof(uint32_t));
	for (uint32_t i = 0; i < entries->column_count; i++)
	{
		GgPart column = entries->columns[i];
		uint32_t none = GG_ENTRY_NONE(i);

		bound[0] |= none;
		for (uint32_t lane = 0; lane < count; lane++)
		{
			bound[0] |= lanes[lane][0] & GG_ENTRY_SPECIAL(i);
			if (lanes[lane][0] & none)
				bound[0] |= GG_ENTRY_SOME_NONE(i);
			else
			{
				if (bound[0] & none)
					memcpy(bound + column.row, lanes[lane] + column.row,
						   part_rows(column) * sizeof(uint32_t));
				column_widen(bound, lanes[lane], column);
			}
			bound[0] &= lanes[lane][0] | ~none;
		}
	}
}

void
wide_image_build(GgBlock *image, const WideEntries *entries, uint16_t *order)
{
	uint32_t count = entries->count, rows = entries->rows;
	GgTarget *targets = (GgTarget *) image_targets(image, count, rows);
	uint64_t items[GG_MOST_ENTRIES];
	uint32_t bounds[GG_LANES][GG_MOST_ROWS];
	const uint32_t *lanes[GG_LANES], *bound_lanes[GG_LANES];

	GG_ASSERT(count <= GG_MOST_ENTRIES && rows <= GG_MOST_ROWS);
	memset(image, 0, image_device_bytes(count, rows));
	for (uint32_t i = 0; i < count; i++)
		items[i] = i;
	if (entries->columns[0].family == GG_STRINGS)
		strings_sort(&(StringEntries){entries->columns[0], entry_words, entries}, items, count);
	else
		items_pack(&(Packing){entries}, items, count);
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t block = i / GG_LANES, place = block % GG_LANES;

		order[i] = (uint16_t) items[i];
		targets[i] = entries->targets[order[i]];
		lanes[i % GG_LANES] = entries->words + (size_t) order[i] * rows;
		if ((i + 1) % GG_LANES != 0 && i + 1 < count)
			continue;
		block_set((GgBlock *) image_entry_block(image, count, rows, block), entries, lanes,
				  i % GG_LANES + 1);
		wide_bound_make(bounds[place], entries, lanes, i % GG_LANES + 1);
		bound_lanes[place] = bounds[place];
		if (place + 1 == GG_LANES || i + 1 == count)
			block_set((GgBlock *) image_block(image, rows, block / GG_LANES), entries, bound_lanes,
					  place + 1);
	}
}
