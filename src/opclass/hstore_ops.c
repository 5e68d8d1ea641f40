/*
 * The adapter for hstore's gist_hstore_ops.  Every key is a word of flags, followed by a signature
 * of the checksums of a map's keys and values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/pg_crc.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define DEFAULT_SIGNATURE_BYTES 16
#define FLAG_ALL_ONES 4

/* A map starts with its count, which has this bit unless PostgreSQL 8.4 or earlier wrote it. */
#define CURRENT_FORMAT 0x80000000u

enum
{
	CONTAINS = 7,
	HAS_KEY = 9,
	HAS_ANY_KEY,
	HAS_ALL_KEYS
};

static const char *
setup(GgColumn *column)
{
	short_signature_setup(column, DEFAULT_SIGNATURE_BYTES);
	return NULL;
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *set)
{
	return flagged_signature_decode(column, key, FLAG_ALL_ONES, set);
}

/* The old format is refused, because hstore may raise an error when it converts that. */
static bool
contains_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Datum map = PointerGetDatum(PG_DETOAST_DATUM(operand));
	GgKey bytes = varlena_key(map);
	uint32 count;

	if (!key_take(&bytes, &count, sizeof(count)) || !(count & CURRENT_FORMAT) ||
		!decode(column, key_of_value(column, map), probe))
		return false;
	probe->least = (float) probe->size;
	return probe->size > 0;
}

static uint32
text_bit(const GgColumn *column, Datum value)
{
	GgKey bytes = varlena_key(value);
	pg_crc32 checksum;

	INIT_TRADITIONAL_CRC32(checksum);
	COMP_TRADITIONAL_CRC32(checksum, bytes.data, bytes.size);
	FIN_TRADITIONAL_CRC32(checksum);
	return signature_bit(column, checksum);
}

static bool
key_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	gpugist_set_add(column, probe, text_bit(column, operand));
	probe->least = 1;
	return true;
}

/* hstore ignores an array's NULLs. */
static bool
all_keys_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Datum *keys;
	bool *nulls;
	uint32 *bits;
	int count, used = 0;

	deconstruct_array(DatumGetArrayTypeP(operand), TEXTOID, -1, false, TYPALIGN_INT, &keys, &nulls,
					  &count);
	bits = palloc(count * sizeof(uint32));
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			bits[used++] = text_bit(column, keys[i]);
	probe->least = (float) set_add_all(column, probe, bits, used);
	return used > 0;
}

static bool
any_key_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = all_keys_probe(column, operand, probe);

	probe->least = 1;
	return known;
}

static const GgOperator operators[] = {
	{CONTAINS, .recheck = true, .probe = contains_probe},
	{HAS_KEY, .recheck = true, .probe = key_probe},
	{HAS_ANY_KEY, .recheck = true, .probe = any_key_probe},
	{HAS_ALL_KEYS, .recheck = true, .probe = all_keys_probe},
	{0},
};

const GgOpclass hstore_ops[] = {
	{"gist_hstore_ops", "ghstore_consistent", NULL, "hstore", "1.", GG_SETS, -1, setup, decode,
	 operators},
	{NULL},
};
