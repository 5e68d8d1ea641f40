#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "opclass/byte_strings.h"

#define WORD_BYTES ((int) sizeof(uint32))

static inline uint32
whole_word(const ByteString *string, int place)
{
	uint32 word;

	memcpy(&word, string->bytes + (Size) place * WORD_BYTES, sizeof(word));
	return pg_ntoh32(word);
}

/* Returns one word of a string that goes on with `fill`, with its first byte the most significant.
 */
static inline uint32
string_word(const ByteString *string, int place, uint32 fill)
{
	int left = string->size - place * WORD_BYTES;
	uint32 beyond;

	if (left <= 0)
		return fill;
	beyond = left >= WORD_BYTES ? 0 : PG_UINT32_MAX >> left * BITS_PER_BYTE;
	return (whole_word(string, place) & ~beyond) | (fill & beyond);
}

uint32
string_key_write(const GgShape *key, GgPart column, uint32 *words)
{
	const StringRange *range = SHAPE_STRINGS(key);

	words[0] = (uint32) range->prefix;
	for (int i = 0; i < column.width; i++)
	{
		words[1 + 2 * i] = string_word(&range->first, i, 0);
		words[2 + 2 * i] = string_word(&range->last, i, 0);
	}
	return key->flags;
}

void
string_part_reset(GgPart part, GgBox *probe)
{
	((GgStringLimits *) (probe + part.at))->count = 0;
}

/* Compares a string with the probe's lower or upper limit, over the first `count` words. */
static int
limit_compare(const ByteString *string, const GgWordLimits *limits, int count, bool upper)
{
	for (int i = 0; i < count; i++)
	{
		uint32 own = string_word(string, i, upper ? PG_UINT32_MAX : 0);
		uint32 limit = upper ? limits[i].high : limits[i].low;

		if (own != limit)
			return own < limit ? -1 : 1;
	}
	return 0;
}

/*
 * No fixed part of a string tells where it lies, as all may begin alike.  But those that differ
 * only near their ends are likely to meet the same leaves.
 */
static void
string_locate(const GgWordLimits *limits, int count, GgBox *probe)
{
	GgBox *locator = &((GgProbeHead *) probe)->locator;
	uint32 hash = 0;

	for (int i = 0; i < (count + 1) / 2; i++)
		hash = pg_rotate_left32(hash, 7) + limits[i].low;
	if (locator->xlo == 0)
		locator->xlo = (float) murmurhash32(hash);
}

/* Intersects the operand's range with those of the column's earlier conditions. */
void
string_condition_write(GgPart part, const GgOperator *op, const GgShape *operand, GgBox *probe)
{
	const StringRange *range = SHAPE_STRINGS(operand);
	GgStringLimits *head = (GgStringLimits *) (probe + part.at);
	GgWordLimits *limits = (GgWordLimits *) (head + 1);
	int before = (int) head->count, whole = 0;
	int count =
		Max(before, (Max(range->first.size, range->last.size) + WORD_BYTES - 1) / WORD_BYTES);
	bool raises = true, lowers = true;

	Assert(count <= part.width);
	head->count = (uint32) count;
	if (before > 0)
	{
		for (int i = before; i < count; i++)
			limits[i] = (GgWordLimits){0, PG_UINT32_MAX};
		raises = limit_compare(&range->first, limits, count, false) > 0;
		lowers = limit_compare(&range->last, limits, count, true) < 0;
	}
	for (; raises && lowers && whole < Min(range->first.size, range->last.size) / WORD_BYTES;
		 whole++)
		limits[whole] =
			(GgWordLimits){whole_word(&range->first, whole), whole_word(&range->last, whole)};
	for (int i = whole; raises && i < count; i++)
		limits[i].low = string_word(&range->first, i, 0);
	for (int i = whole; lowers && i < count; i++)
		limits[i].high = string_word(&range->last, i, PG_UINT32_MAX);
	string_locate(limits, count, probe);
}
