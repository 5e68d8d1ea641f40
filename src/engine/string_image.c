#include "engine/string_image.h"

#include <stdlib.h>

#include "engine/order.h"

/* Where a word of the first string, and of the last, lies among the column's. */
#define FIRST_WORD(place) (1 + 2 * (size_t) (place))
#define LAST_WORD(place) (2 + 2 * (size_t) (place))

static int
items_compare(const void *first, const void *second)
{
	uint64_t a = *(const uint64_t *) first, b = *(const uint64_t *) second;

	return (a > b) - (a < b);
}

/* The items' strings are equal before the word at `place`. */
static void
run_sort(const StringEntries *entries, uint64_t *items, uint32_t count, uint32_t place)
{
	bool differ = false;

	if (count < 2 || place == entries->column.width)
		return;
	if (entries->pause != NULL)
		entries->pause();
	for (uint32_t i = 0; i < count; i++)
	{
		const uint32_t *words = entries->words(entries->all, item_value(items[i]));

		items[i] = keyed_item(words[entries->column.row + FIRST_WORD(place)], item_value(items[i]));
		differ |= item_key(items[i]) != item_key(items[0]);
	}
	if (differ)
		qsort(items, count, sizeof(uint64_t), items_compare);
	for (uint32_t first = 0, end = 0; first < count; first = end)
	{
		while (end < count && item_key(items[end]) == item_key(items[first]))
			end++;
		run_sort(entries, items + first, end - first, place + 1);
	}
}

void
strings_sort(const StringEntries *entries, uint64_t *items, uint32_t count)
{
	run_sort(entries, items, count, 0);
}

void
strings_widen(uint32_t *bound, const uint32_t *entry, uint32_t width)
{
	uint32_t low = 0, high = 0, common = UINT32_MAX;
	bool starts_sooner, ends_later;

	while (low < width && entry[FIRST_WORD(low)] == bound[FIRST_WORD(low)])
		low++;
	while (high < width && entry[LAST_WORD(high)] == bound[LAST_WORD(high)])
		high++;
	starts_sooner = low < width && entry[FIRST_WORD(low)] < bound[FIRST_WORD(low)];
	ends_later = high < width && entry[LAST_WORD(high)] > bound[LAST_WORD(high)];
	if (high < width)
		common = 4 * high +
				 (uint32_t) __builtin_clz(entry[LAST_WORD(high)] ^ bound[LAST_WORD(high)]) / 8;

	/* The prefix of the one that ends sooner counts only if the other's last string has it too. */
	if (ends_later ? bound[0] > common || entry[0] < bound[0]
				   : entry[0] <= common && entry[0] < bound[0])
		bound[0] = entry[0];
	for (; starts_sooner && low < width; low++)
		bound[FIRST_WORD(low)] = entry[FIRST_WORD(low)];
	for (; ends_later && high < width; high++)
		bound[LAST_WORD(high)] = entry[LAST_WORD(high)];
}

/* A word that a lane's prefix does not cover is not shared, as GG_BY_PREFIX would change it. */
static bool
word_is_shared(const uint32_t *rows, uint32_t place, uint32_t count)
{
	const uint32_t *firsts = ROW(uint32_t, rows, FIRST_WORD(place));
	const uint32_t *lasts = ROW(uint32_t, rows, LAST_WORD(place));

	for (uint32_t lane = 0; lane < count; lane++)
		if (firsts[lane] != firsts[0] || lasts[lane] != firsts[0] || rows[lane] < 4 * (place + 1))
			return false;
	return true;
}

void
strings_share(GgBlock *block, GgPart column, uint32_t count)
{
	uint32_t *rows = (uint32_t *) ROW(uint32_t, block, column.row);
	uint32_t shared = 0;

	while (shared < column.width && word_is_shared(rows, shared, count))
		shared++;
	for (uint32_t place = 0; place < shared; place++)
		rows[GG_LANES + place] = *ROW(uint32_t, rows, FIRST_WORD(place));
	rows[0] |= shared << GG_SHARED_WORDS_SHIFT;
}
