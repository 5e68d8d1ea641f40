#include "postgres.h"

#include <sys/socket.h>

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/inet.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "engine/packed_tree.h"
#include "fused/bounds.h"
#include "fused/forms.h"
#include "fused/keys.h"
#include "opclass/shapes.h"

typedef struct BoundsForm
{
	ColumnForm form;
	Bounds bounds;
} BoundsForm;

static BoundScale
type_scale(Oid type)
{
	switch (getBaseType(type))
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return SCALE_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
			return SCALE_FLOAT;
		case NUMERICOID:
			return SCALE_NUMERIC;
		case TIMEOID:
			return SCALE_TIME;
		case INTERVALOID:
			return SCALE_INTERVAL;
		case INETOID:
			return SCALE_ADDRESS;
		case DATEOID:
		case TIMESTAMPOID:
			return SCALE_LOCAL;
		case TIMESTAMPTZOID:
			return SCALE_ZONED;
		default:
			return SCALE_NONE;
	}
}

BoundScale
bound_scale(Oid first, Oid second)
{
	BoundScale a = type_scale(first), b = type_scale(second);

	return a == b || Min(a, b) == SCALE_LOCAL ? Max(a, b) : SCALE_NONE;
}

/* Addresses are ordered by their family and then their network, of which this keeps 62 bits. */
static int64
address_rank(const inet *address)
{
	uint64 bits = 0;

	for (int i = 0; i < (int) sizeof(bits); i++)
		bits = bits << 8 | (i < ip_addrsize(address) ? ip_addr(address)[i] : 0);
	bits &= ip_bits(address) < 64 ? ~(PG_UINT64_MAX >> ip_bits(address)) : PG_UINT64_MAX;
	return (int64) ((uint64) (ip_family(address) == PGSQL_AF_INET6) << 62 | bits >> 2);
}

static bool
interval_rank(const Interval *interval, int64 *rank)
{
	int128 length = ((int128) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY +
					interval->time;

	*rank = (int64) length;
	return *rank == length;
}

/* Maps a value to its scale, as the comparison does.  Returns false if it lies beyond that. */
static bool
bound_rank(BoundScale scale, Oid type, Datum value, int64 *rank)
{
	int overflow = 0;

	switch (type)
	{
		case INT2OID:
			*rank = DatumGetInt16(value);
			break;
		case INT4OID:
			*rank = DatumGetInt32(value);
			break;
		case FLOAT4OID:
		case FLOAT8OID:
			*rank = double_rank(type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value));
			break;
		case NUMERICOID:
			*rank =
				double_rank(DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value)));
			break;
		case INETOID:
			*rank = address_rank(DatumGetInetPP(value));
			break;
		case INTERVALOID:
			return interval_rank(DatumGetIntervalP(value), rank);
		case DATEOID:
			*rank = (scale == SCALE_ZONED
						 ? date2timestamptz_opt_overflow
						 : date2timestamp_opt_overflow)(DatumGetDateADT(value), &overflow);
			break;
		default:
			*rank = type == TIMESTAMPOID && scale == SCALE_ZONED
						? timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow)
						: DatumGetInt64(value);
	}
	return overflow == 0;
}

/* Among exact integers, to be less than another is to be at most that when one is added. */
static GgKeyRow
bounds_key_make(const ColumnForm *form, const ColumnValues *columns, uint32 row, int32 *srid)
{
	const Bounds *bounds = &((const BoundsForm *) form)->bounds;
	bool lacks_low = columns[0].nulls[row], lacks_high = columns[1].nulls[row];
	int64 ends[2];

	if (bounds->sorts_ends ? lacks_low && lacks_high : lacks_low || lacks_high)
		return key_of_kind(GG_KEY_NULL, row);
	for (int i = 0; i < 2; i++)
	{
		int end = lacks_low ? 1 : lacks_high ? 0 : i;

		if (!bound_rank(bounds->scale, bounds->types[end], columns[end].values[row], &ends[i]))
			return key_of_kind(GG_KEY_WILD, row);
	}
	if (bounds->sorts_ends)
		return key_of_span(GG_KEY_ROUGH_SPAN, Min(ends[0], ends[1]), Max(ends[0], ends[1]), row);
	if (bounds->scale == SCALE_NUMERIC || bounds->scale == SCALE_ADDRESS)
		return key_of_span(GG_KEY_ROUGH_SPAN, ends[0], ends[1], row);
	if (bounds->is_strict && ends[0] == PG_INT64_MAX)
		return key_of_kind(GG_KEY_NULL, row);
	return key_of_span(GG_KEY_SPAN, ends[0] + bounds->is_strict, ends[1], row);
}

static const void *
bounds_encode(const ColumnForm *form, const ColumnValues *columns, Size *bytes)
{
	return key_image_make(form, bounds_key_make, columns, bytes);
}

const ColumnForm *
bounds_form(Bounds bounds)
{
	const char *zone = bounds.scale == SCALE_ZONED ? pg_get_timezone_name(session_timezone) : "";
	BoundsForm *form = palloc(sizeof(BoundsForm));

	bounds.types[0] = getBaseType(bounds.types[0]);
	bounds.types[1] = getBaseType(bounds.types[1]);
	*form = (BoundsForm){
		{form_id(FORM_BOUNDS,
				 (uint64) bounds.types[1] << 32 | bounds.scale << 2 | bounds.is_strict << 1 |
					 bounds.sorts_ends,
				 hash_bytes_extended((const unsigned char *) zone, (int) strlen(zone), 0)),
		 bounds_encode},
		bounds};
	return &form->form;
}
