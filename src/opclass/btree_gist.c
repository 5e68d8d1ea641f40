/*
 * The adapters for btree_gist's scalar types.  A key is a lowest and a highest value, which are
 * equal on a leaf.  Each value is mapped to its rank, an int64 in the same order.  UUIDs, and text
 * in the C collation, are ranked by their first eight bytes.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/date.h"
#include "utils/uuid.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define DISTANCE_STRATEGY 15

/* Beyond these values, btree_gist's distances round, overflow or are infinite. */
#define MOST_NUMBER (INT64CONST(1) << 53)
#define MOST_TIMESTAMP (INT64CONST(1) << 61)

static const char *
text_setup(GgColumn *column)
{
	return COLLATION_IS_C(column->collation) ? NULL : "its text is not in the C collation";
}

static int64
bytes_rank(const char *bytes, Size size)
{
	uint64 first = 0;

	memcpy(&first, bytes, Min(size, sizeof(first)));
	return (int64) (pg_ntoh64(first) ^ (uint64) PG_INT64_MIN);
}

/* Sets *rank.  Returns false for NaN, whose sort order here differs between PostgreSQL releases. */
static bool
value_rank(Oid type, Datum value, int64 *rank, unsigned *flags)
{
	double number = type == FLOAT4OID   ? DatumGetFloat4(value)
					: type == FLOAT8OID ? DatumGetFloat8(value)
										: 0;
	int64 most = type == DATEOID                                  ? DATEVAL_NOEND
				 : type == TIMESTAMPOID || type == TIMESTAMPTZOID ? MOST_TIMESTAMP
																  : MOST_NUMBER;

	switch (type)
	{
		case FLOAT4OID:
		case FLOAT8OID:
			*rank = double_rank(number);
			return !isnan(number);
		case BOOLOID:
			*rank = DatumGetBool(value);
			break;
		case INT2OID:
			*rank = DatumGetInt16(value);
			break;
		case INT4OID:
		case DATEOID:
			*rank = DatumGetInt32(value);
			break;
		case OIDOID:
			*rank = DatumGetObjectId(value);
			break;
		default:
			*rank = DatumGetInt64(value);
	}
	*flags |= *rank <= -most || *rank >= most ? GG_SHAPE_NON_FINITE : 0;
	return true;
}

static bool
number_take(Oid type, GgKey *key, Size size, int64 *rank, unsigned *flags)
{
	int64 aligned = 0;

	return key_take(key, &aligned, size) &&
		   value_rank(type, fetch_att(&aligned, true, (int) size), rank, flags);
}

static bool
number_decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	Size size = key.size / 2;

	return (size == 1 || size == 2 || size == 4 || size == 8) &&
		   number_take(column->input_type, &key, size, &shape->low, &shape->flags) &&
		   number_take(column->input_type, &key, size, &shape->high, &shape->flags);
}

static bool
uuid_decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	if (key.size != 2 * (Size) UUID_LEN)
		return false;
	shape->low = bytes_rank(key.data, UUID_LEN);
	shape->high = bytes_rank(key.data + UUID_LEN, UUID_LEN);
	return true;
}

/*
 * Reads one of a text key's values.  Each has a 4-byte varlena header, and the second is
 * int-aligned.
 */
static bool
text_take(GgKey *key, int64 *rank)
{
	varattrib_4b head;
	Size size;

	if (!key_take(key, &head, VARHDRSZ) || !VARATT_IS_4B_U(&head) || VARSIZE(&head) < VARHDRSZ ||
		VARSIZE(&head) - VARHDRSZ > key->size)
		return false;
	size = VARSIZE(&head) - VARHDRSZ;
	*rank = bytes_rank(key->data, size);
	size = Min(INTALIGN(size), key->size);
	key->data += size;
	key->size -= size;
	return true;
}

static bool
text_decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	if (!text_take(&key, &shape->low))
		return false;
	shape->high = shape->low;
	return key.size == 0 || text_take(&key, &shape->high);
}

static bool
equal_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = true;

	if (column->input_type == TEXTOID || column->input_type == UUIDOID)
	{
		GgKey bytes = column->input_type == TEXTOID ? varlena_key(operand)
													: (GgKey){DatumGetPointer(operand), UUID_LEN};

		probe->low = bytes_rank(bytes.data, bytes.size);
		probe->flags = GG_SHAPE_INEXACT;
	}
	else
		known = value_rank(column->input_type, operand, &probe->low, &probe->flags);
	probe->high = probe->low;
	return known;
}

static bool
at_most_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = equal_probe(column, operand, probe);

	probe->low = PG_INT64_MIN;
	return known;
}

static bool
at_least_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = equal_probe(column, operand, probe);

	probe->high = PG_INT64_MAX;
	return known;
}

static bool
less_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	if (!at_most_probe(column, operand, probe) || probe->high == PG_INT64_MIN)
		return false;
	probe->high -= !(probe->flags & GG_SHAPE_INEXACT);
	return true;
}

static bool
greater_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	if (!at_least_probe(column, operand, probe) || probe->low == PG_INT64_MAX)
		return false;
	probe->low += !(probe->flags & GG_SHAPE_INEXACT);
	return true;
}

static bool
origin_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return equal_probe(column, operand, probe) && !(probe->flags & GG_SHAPE_NON_FINITE);
}

static const GgOperator operators[] = {
	{BTLessStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = less_probe},
	{BTLessEqualStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = at_most_probe},
	{BTEqualStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = equal_probe},
	{BTGreaterEqualStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = at_least_probe},
	{BTGreaterStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = greater_probe},
	{0},
};

static const GgOperator differences[] = {{DISTANCE_STRATEGY, .probe = origin_probe}, {0}};
static const GgOperator seconds[] = {
	{DISTANCE_STRATEGY, .scale = 1.0 / USECS_PER_SEC, .probe = origin_probe}, {0}};

#define CLASS(type, symbol, size, decoder, ...)                                                    \
	{                                                                                              \
		"gist_" type "_ops", "gbt_" symbol "_consistent", NULL, "btree_gist", "1.", GG_INTERVALS,  \
			size, .decode = (decoder), .operators = operators, __VA_ARGS__                         \
	}

const GgOpclass btree_gist[] = {
	CLASS("bool", "bool", 2, number_decode),
	CLASS("int2", "int2", 4, number_decode, .distances = differences),
	CLASS("int4", "int4", 8, number_decode, .distances = differences),
	CLASS("int8", "int8", 16, number_decode, .distances = differences),
	CLASS("oid", "oid", 8, number_decode, .distances = differences),
	CLASS("cash", "cash", 16, number_decode, .distances = differences),
	CLASS("date", "date", 8, number_decode, .distances = differences),
	CLASS("time", "time", 16, number_decode, .distances = seconds),
	CLASS("timestamp", "ts", 16, number_decode, .distances = seconds),
	CLASS("timestamptz", "tstz", 16, number_decode, .distances = seconds),
	CLASS("float4", "float4", 8, number_decode),
	CLASS("float8", "float8", 16, number_decode),
	CLASS("uuid", "uuid", 2 * UUID_LEN, uuid_decode),
	CLASS("text", "text", -1, text_decode, .setup = text_setup),
	{NULL},
};
