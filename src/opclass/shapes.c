#include "postgres.h"

#include "access/gist.h"
#include "port/pg_bitutils.h"

#include "opclass/shapes.h"

#define SIGNATURE_WORDS 16
#define SHORT_SIGNATURE_WORDS 4
#define MOST_SHORT_STORED_BYTES 32

#define ST_SORT elements_sort
#define ST_ELEMENT_TYPE uint32
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

Datum
value_compress(const GgColumn *column, Datum value)
{
	GISTENTRY entry;

	if (column->compress == NULL)
		return value;
	gistentryinit(entry, value, NULL, NULL, 0, true);
	return ((GISTENTRY *) DatumGetPointer(
				FunctionCall1Coll(column->compress, column->collation, PointerGetDatum(&entry))))
		->key;
}

GgKey
key_of_value(const GgColumn *column, Datum value)
{
	return varlena_key(value_compress(column, value));
}

int
set_add_all(const GgColumn *column, GgShape *set, uint32 *elements, int count)
{
	int distinct = 0;

	elements_sort(elements, count);
	for (int i = 0; i < count; i++)
		if (i == 0 || elements[i] != elements[i - 1])
		{
			gpugist_set_add(column, set, elements[i]);
			elements[distinct++] = elements[i];
		}
	return distinct;
}

/* The options of such an operator class are a varlena header, followed by siglen. */
int
signature_bytes(const GgColumn *column, int default_bytes)
{
	return column->options != NULL ? ((const int *) column->options)[1] : default_bytes;
}

void
signature_setup(GgColumn *column, int default_bytes)
{
	column->width = SIGNATURE_WORDS;
	column->own = signature_bytes(column, default_bytes);
}

/* Short signatures have quicker tests, but the bits of a long stored one might fill them. */
void
short_signature_setup(GgColumn *column, int default_bytes)
{
	signature_setup(column, default_bytes);
	if (column->own > MOST_SHORT_STORED_BYTES)
		return;
	column->width = SHORT_SIGNATURE_WORDS;
	column->hashes = GG_MOST_HASHES;
}

bool
signature_decode(const GgColumn *column, const GgKey *signature, GgShape *set)
{
	if (signature == NULL)
	{
		memset(set->bits, 0xff, sizeof(set->bits));
		return true;
	}
	if (signature->size != (Size) column->own)
		return false;
	for (uint32 byte = 0; byte < signature->size; byte++)
		for (uint32 bits = (uint8) signature->data[byte]; bits != 0; bits &= bits - 1)
			gpugist_set_add(column, set, byte * BITS_PER_BYTE + pg_rightmost_one_pos32(bits));
	return true;
}

bool
flagged_signature_decode(const GgColumn *column, GgKey key, uint32 all_ones, GgShape *set)
{
	uint32 flags;

	return key_take(&key, &flags, sizeof(flags)) &&
		   signature_decode(column, (flags & all_ones) ? NULL : &key, set);
}
