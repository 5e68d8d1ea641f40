#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "common/int.h"
#include "datatype/timestamp.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "fused/forms.h"
#include "fused/values.h"

/* A numeric without a declared scale keeps so many decimals, and has 11 digits before them. */
#define USUAL_SCALE 6
#define MOST_SCALE 17
#define MOST_SCALED (INT64CONST(1) << (GG_OPERAND_BITS - GG_SCALE_BITS))

/* A stored numeric starts with a word of these, and in the long format one of its weight. */
#define NUMERIC_FORMAT 0xc000
#define NUMERIC_NEGATIVE 0x4000
#define NUMERIC_SHORT 0x8000
#define NUMERIC_LONG_SCALE 0x3fff
#define NUMERIC_SHORT_NEGATIVE 0x2000
#define NUMERIC_MOST_DIGITS 6 /* of base 10,000, in one that is not odd */

int64
power_of_ten(int exponent)
{
	static const int64 small[] = {1,      10,      100,      1000,      10000,
								  100000, 1000000, 10000000, 100000000, 1000000000};
	const int most = lengthof(small) - 1;

	return exponent <= most ? small[exponent] : small[most] * small[exponent - most];
}

static uint16
word_at(const char *bytes, Size place)
{
	uint16 word;

	memcpy(&word, bytes + place * sizeof(word), sizeof(word));
	return word;
}

static int64
numeric_encode(const char *stored, int scale)
{
	const char *bytes = VARDATA_ANY(stored);
	Size words = VARSIZE_ANY_EXHDR(stored) / sizeof(uint16), first;
	int head, display_scale, weight, exponent;
	bool is_short;
	int128 scaled = 0;

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored) || words == 0)
		return GG_ODD;
	head = word_at(bytes, 0);
	is_short = (head & NUMERIC_FORMAT) == NUMERIC_SHORT;
	first = is_short ? 1 : 2;
	if ((head & NUMERIC_FORMAT) == NUMERIC_FORMAT || words < first ||
		words - first > NUMERIC_MOST_DIGITS)
		return GG_ODD;
	display_scale = is_short ? head >> 7 & 0x3f : head & NUMERIC_LONG_SCALE;
	weight = is_short ? (head & 0x3f) - (head & 0x40) : (int16) word_at(bytes, 1);
	exponent = words == first ? 0 : 4 * (weight + 1 - (int) (words - first)) + scale;
	if (display_scale > scale || exponent < -3 || 4 * weight + scale > 18)
		return GG_ODD;
	for (Size i = first; i < words; i++)
		scaled = scaled * 10000 + word_at(bytes, i);
	scaled = exponent >= 0 ? scaled * power_of_ten(exponent) : scaled / power_of_ten(-exponent);
	if (scaled >= MOST_SCALED)
		return GG_ODD;
	if (head & (is_short ? NUMERIC_SHORT_NEGATIVE : NUMERIC_NEGATIVE))
		scaled = -scaled;
	return (int64) scaled * (1 << GG_SCALE_BITS) + display_scale;
}

/* Only the two usual spellings of a length can be told from it: hours alone, or days and hours. */
static int64
duration_encode(const Interval *interval)
{
	int128 length = (int128) interval->day * USECS_PER_DAY + interval->time;

	if (interval->month != 0 || length >= PG_INT64_MAX / 4 || length <= PG_INT64_MIN / 4 ||
		(interval->day != 0 && interval->day != length / USECS_PER_DAY))
		return GG_ODD;
	return (int64) length * 2 + (interval->day != 0);
}

/* An infinite interval has the most or the fewest months. */
static int64
interval_encode(Coding coding, const Interval *interval)
{
	if (interval->month <= GG_NARROW_ODD || interval->month == PG_INT32_MAX)
		return GG_ODD;
	if (coding == CODING_DURATION)
		return duration_encode(interval);
	return coding == CODING_MONTHS ? interval->month
		   : coding == CODING_DAYS ? interval->day
								   : Max(interval->time, GG_ODD);
}

static inline int64
integer_encode(Oid type, Datum value)
{
	switch (type)
	{
		case BOOLOID:
			return DatumGetBool(value);
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
		case DATEOID:
			return DatumGetInt32(value);
		case OIDOID:
			return DatumGetObjectId(value);
		default:
			return Max(DatumGetInt64(value), GG_ODD);
	}
}

int64
value_encode(const ValueForm *form, Datum value)
{
	switch (form->coding)
	{
		case CODING_NONE:
		case CODING_PRESENCE:
			return 0;
		case CODING_INTEGER:
			return integer_encode(form->type, value);
		case CODING_FLOAT:
			return input_of_float(form->type == FLOAT4OID ? DatumGetFloat4(value)
														  : DatumGetFloat8(value));
		case CODING_NUMERIC:
			return numeric_encode(DatumGetPointer(value), form->scale);
		default:
			return interval_encode(form->coding, DatumGetIntervalP(value));
	}
}

static Datum
numeric_decode(int64 number, int scale)
{
	int display_scale = (int) (number & ((1 << GG_SCALE_BITS) - 1));
	int64 digits = (number >> GG_SCALE_BITS) / power_of_ten(scale - display_scale);

	return DirectFunctionCall3(
		numeric_in, CStringGetDatum(psprintf(INT64_FORMAT "e-%d", digits, display_scale)),
		ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

static Datum
duration_decode(int64 number)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->day = (number & 1) ? (int32) ((number >> 1) / USECS_PER_DAY) : 0;
	interval->time = (number >> 1) - interval->day * USECS_PER_DAY;
	return IntervalPGetDatum(interval);
}

Datum
value_decode(const ValueForm *form, int64 number)
{
	if (form->coding == CODING_INTEGER)
		return form->type == OIDOID ? ObjectIdGetDatum((Oid) number) : Int64GetDatum(number);
	if (form->coding == CODING_FLOAT)
		return form->type == FLOAT4OID ? Float4GetDatum((float) float_of_input(number))
									   : Float8GetDatum(float_of_input(number));
	return form->coding == CODING_NUMERIC ? numeric_decode(number, form->scale)
										  : duration_decode(number);
}

bool
value_is_narrow(const ValueForm *form)
{
	if (form->coding == CODING_INTEGER)
		return form->type == BOOLOID || form->type == INT2OID || form->type == INT4OID ||
			   form->type == DATEOID;
	return form->coding == CODING_PRESENCE || form->coding == CODING_MONTHS ||
		   form->coding == CODING_DAYS;
}

/* As PostgreSQL subtracts them, whole days are split off. */
static int64
difference_encode(Coding coding, Timestamp later, Timestamp earlier)
{
	int64 length;

	if (TIMESTAMP_NOT_FINITE(later) || TIMESTAMP_NOT_FINITE(earlier) ||
		pg_sub_s64_overflow(later, earlier, &length))
		return GG_ODD;
	return interval_encode(coding,
						   &(Interval){length % USECS_PER_DAY, (int32) (length / USECS_PER_DAY)});
}

static inline int64
row_encode(const ValueForm *form, const ColumnValues *columns, uint32 row)
{
	if (columns[0].nulls[row] || (form->is_difference && columns[1].nulls[row]))
		return GG_NULL;
	return form->is_difference
			   ? difference_encode(form->coding, DatumGetTimestamp(columns[0].values[row]),
								   DatumGetTimestamp(columns[1].values[row]))
			   : value_encode(form, columns[0].values[row]);
}

static const void *
values_encode(const ColumnForm *column_form, const ColumnValues *column, Size *bytes)
{
	const ValueForm *form = (const ValueForm *) column_form;
	bool is_narrow = value_is_narrow(form), has_odd = false;
	Size device_bytes = input_bytes(column->count, is_narrow);
	char *image = palloc0(*bytes = device_bytes + GG_ROW_BYTES);

	for (uint32 i = 0; i < column->count; i++)
	{
		int64 number = row_encode(form, column, i);

		if (is_narrow && number <= GG_NARROW_ODD && number != GG_NULL)
			number = GG_ODD;
		has_odd |= number == GG_ODD;
		if (is_narrow)
			((int32 *) image)[i] =
				(int32) (number > GG_ODD ? number : GG_NARROW_NULL + (number - GG_NULL));
		else
			((int64 *) image)[i] = number;
	}
	image[device_bytes] = (char) has_odd;
	return image;
}

ValueForm
value_form_as(ValueForm form, Coding coding)
{
	form.coding = coding;
	form.form = (ColumnForm){form_id(FORM_VALUES, coding, form.scale), values_encode};
	return form;
}

ValueForm
difference_form(void)
{
	return value_form_as((ValueForm){.type = INTERVALOID, .is_difference = true}, CODING_DURATION);
}

static int
kept_scale(int32 typmod)
{
	int declared = (((typmod - VARHDRSZ) & 0x7ff) ^ 0x400) - 0x400;

	return typmod < VARHDRSZ ? USUAL_SCALE : Min(Max(declared, 0), MOST_SCALE);
}

ValueForm
value_form(Oid type, int32 typmod)
{
	ValueForm form = {.type = getBaseTypeAndTypmod(type, &typmod)};

	switch (form.type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case MONEYOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return value_form_as(form, CODING_INTEGER);
		case FLOAT4OID:
		case FLOAT8OID:
			return value_form_as(form, CODING_FLOAT);
		case NUMERICOID:
			form.scale = kept_scale(typmod);
			return value_form_as(form, CODING_NUMERIC);
		case INTERVALOID:
			return value_form_as(form, CODING_DURATION);
		default:
			return form;
	}
}

uint8
value_shift(const ValueForm *form)
{
	return form->coding == CODING_NUMERIC ? GG_SCALE_BITS : form->coding == CODING_DURATION;
}

bool
is_plain_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

bool
value_forms_agree(const ValueForm *a, const ValueForm *b)
{
	return a->coding != CODING_NONE && a->coding == b->coding && a->scale == b->scale &&
		   (a->coding != CODING_INTEGER || a->type == b->type ||
			(is_plain_integer(a->type) && is_plain_integer(b->type)));
}
