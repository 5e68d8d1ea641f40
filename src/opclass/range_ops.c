/*
 * The adapters for range_ops and multirange_ops.  A key is a range: its type's OID, its finite
 * bounds, and a byte of flags.  An empty range is a special key, because every range contains it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

/*
 * Says how bounds are mapped to int64 ranks.  The DOUBLED kinds give an inclusive bound twice its
 * value, and an exclusive bound the odd number next to that.
 */
typedef enum Subtype
{
	DOUBLED_32,
	DOUBLED_64,
	WHOLE_64, /* int8range, whose bounds are always those of a canonical range */
	FLOAT_64,
	NUMERIC
} Subtype;

#define MOST_DOUBLED ((INT64CONST(1) << 62) - 2)
#define MOST_WHOLE (PG_INT64_MAX - 2)
#define NUMERIC_BASE 10000

static const char *
setup(GgColumn *column)
{
	Oid type = type_is_multirange(column->type) ? get_multirange_range(column->type) : column->type;
	Oid order = lookup_type_cache(type, TYPECACHE_RANGE_INFO)->rng_cmp_proc_finfo.fn_oid;

	if (order == F_BTINT4CMP || order == F_DATE_CMP)
		column->own = DOUBLED_32;
	else if (order == F_BTINT8CMP || order == F_TIMESTAMP_CMP || order == F_TIMESTAMPTZ_CMP ||
			 order == F_TIME_CMP)
		column->own = type == INT8RANGEOID ? WHOLE_64 : DOUBLED_64;
	else if (order == F_BTFLOAT8CMP || order == F_NUMERIC_CMP)
		column->own = order == F_NUMERIC_CMP ? NUMERIC : FLOAT_64;
	else
		return "its ranges are not of numbers, dates or times";
	return NULL;
}

static int64
bound_rank(Subtype subtype, const RangeBound *bound, GgShape *shape)
{
	int64 inward = bound->inclusive ? 0 : bound->lower ? 1 : -1;
	int64 most = subtype == WHOLE_64 ? MOST_WHOLE : MOST_DOUBLED;
	int64 value;

	if (bound->infinite)
		return bound->lower ? -PG_INT64_MAX : PG_INT64_MAX;
	if (subtype == FLOAT_64 || subtype == NUMERIC)
	{
		shape->flags |= GG_SHAPE_INEXACT;
		return double_rank(DatumGetFloat8(
			subtype == NUMERIC ? DirectFunctionCall1(numeric_float8_no_overflow, bound->val)
							   : bound->val));
	}
	value = subtype == DOUBLED_32 ? DatumGetInt32(bound->val) : DatumGetInt64(bound->val);
	if (value <= 1 - most || value >= most - 1)
		shape->flags |= GG_SHAPE_INEXACT;
	if (value <= -most || value >= most)
		return (value < 0 ? -most : most) * (subtype == WHOLE_64 ? 1 : 2);
	return value * (subtype == WHOLE_64 ? 1 : 2) + inward;
}

/*
 * Checks a numeric's digits.  They follow a word of flags and, in the long format (top bit clear),
 * a word of weight.
 */
static bool
digits_are_sound(const uint16 *words, Size count)
{
	Size first = (words[0] & 0x8000) ? 1 : 2;

	for (Size i = first; i < count; i++)
		if (words[i] >= NUMERIC_BASE)
			return false;
	return count >= first;
}

/*
 * Copies a numeric out of a key.  It has a 1-byte varlena header, or is aligned and has a 4-byte
 * one.
 */
static bool
numeric_take(GgKey *key, Size offset, Datum *value)
{
	Size padding = key->size > 0 && key->data[0] == 0 ? INTALIGN(offset) - offset : 0;
	char skipped[sizeof(int32)];
	varattrib_4b head = {0};
	Size head_size, size;
	struct varlena *copy;

	if (!key_take(key, skipped, padding) || key->size == 0)
		return false;
	head_size = VARATT_IS_1B(key->data) ? VARHDRSZ_SHORT : VARHDRSZ;
	if (!key_take(key, &head, head_size) || VARATT_IS_EXTERNAL(&head) ||
		VARATT_IS_COMPRESSED(&head))
		return false;
	size = VARSIZE_ANY(&head) - head_size;
	if (size > key->size || size < sizeof(uint16))
		return false;
	copy = palloc(VARHDRSZ + size);
	SET_VARSIZE(copy, VARHDRSZ + size);
	key_take(key, VARDATA(copy), size);
	*value = PointerGetDatum(copy);
	return digits_are_sound((const uint16 *) VARDATA(copy), size / sizeof(uint16));
}

static bool
bound_take(Subtype subtype, GgKey *key, const char *start, RangeBound *bound)
{
	int32 narrow;
	int64 wide;

	if (bound->infinite)
		return true;
	if (subtype == NUMERIC)
		return numeric_take(key, key->data - start, &bound->val);
	if (subtype == DOUBLED_32 ? !key_take(key, &narrow, sizeof(narrow))
							  : !key_take(key, &wide, sizeof(wide)))
		return false;
	bound->val = subtype == DOUBLED_32 ? Int32GetDatum(narrow) : Int64GetDatum(wide);
	return true;
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	const char *start = key.data;
	char flags = key.size > 0 ? key.data[--key.size] : 0;
	RangeBound lower = {
		.infinite = flags & RANGE_LB_INF, .inclusive = flags & RANGE_LB_INC, .lower = true};
	RangeBound upper = {.infinite = flags & RANGE_UB_INF, .inclusive = flags & RANGE_UB_INC};
	Oid type;

	if (!key_take(&key, &type, sizeof(type)))
		return false;
	if (flags & (RANGE_EMPTY | RANGE_CONTAIN_EMPTY))
		shape->flags = GG_SHAPE_SPECIAL | ((flags & RANGE_EMPTY) ? GG_SHAPE_NONE : 0);
	if (flags & RANGE_EMPTY)
		return key.size == 0;
	if (!bound_take(column->own, &key, start, &lower) ||
		!bound_take(column->own, &key, start, &upper) || key.size != 0)
		return false;
	shape->low = bound_rank(column->own, &lower, shape);
	shape->high = bound_rank(column->own, &upper, shape);
	return true;
}

/* An empty probe is refused: it matches nothing, or a great deal. */
static bool
range_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return decode(column, varlena_key(operand), probe) && !(probe->flags & GG_SHAPE_NONE);
}

static bool
element_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	probe->low = probe->high =
		bound_rank(column->own, &(RangeBound){.val = operand, .inclusive = true}, probe);
	return true;
}

/* The probe is the smallest range that covers the multirange. */
static bool
multirange_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const MultirangeType *ranges = DatumGetMultirangeTypeP(operand);
	TypeCacheEntry *type =
		lookup_type_cache(MultirangeTypeGetOid(ranges), TYPECACHE_MULTIRANGE_INFO)->rngtype;
	RangeBound lower, upper;

	if (MultirangeIsEmpty(ranges))
		return false;
	multirange_get_bounds(type, ranges, 0, &lower, &upper);
	probe->low = bound_rank(column->own, &lower, probe);
	multirange_get_bounds(type, ranges, ranges->rangeCount - 1, &lower, &upper);
	probe->high = bound_rank(column->own, &upper, probe);
	return true;
}

#define EMPTIES (GG_SPECIALS_PASS_INNER | GG_SPECIALS_PASS_LEAF)
#define RELATIONS(flags, ...)                                                                      \
	{RANGESTRAT_OVERLAPS, GG_OVERLAPS, flags, __VA_ARGS__},                                        \
		{RANGESTRAT_CONTAINS, GG_CONTAINS, flags, __VA_ARGS__},                                    \
		{RANGESTRAT_CONTAINED_BY, GG_WITHIN, (flags) | EMPTIES, __VA_ARGS__},                      \
	{                                                                                              \
		RANGESTRAT_EQ, GG_SAME, flags, __VA_ARGS__                                                 \
	}
#define OPERATORS(rechecks)                                                                        \
	RELATIONS(GG_EXACT, .operand_type = ANYRANGEOID, .recheck = (rechecks), .probe = range_probe), \
		RELATIONS(GG_NEVER_CERTAIN, .operand_type = ANYMULTIRANGEOID, .recheck = (rechecks),       \
				  .probe = multirange_probe),                                                      \
	{                                                                                              \
		RANGESTRAT_CONTAINS_ELEM, GG_CONTAINS, GG_EXACT, .recheck = (rechecks),                    \
														 .probe = element_probe                    \
	}

static const GgOperator range_operators[] = {OPERATORS(false), {0}};
static const GgOperator multirange_operators[] = {OPERATORS(true), {0}};

const GgOpclass range_ops[] = {
	{"range_ops", "range_gist_consistent", .family = GG_INTERVALS, .key_size = -1, .setup = setup,
	 .decode = decode, .operators = range_operators},
	{"multirange_ops", "multirange_gist_consistent", .family = GG_INTERVALS, .key_size = -1,
	 .setup = setup, .decode = decode, .operators = multirange_operators},
	{NULL},
};
