/*
 * The adapters for intarray.  A leaf key is the sorted array in gist__int_ops, and a signature in
 * gist__intbig_ops.
 */
#include "postgres.h"

#include "utils/array.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define BOOLEAN_STRATEGY 20
#define ARRAY_WORDS 8
#define DEFAULT_SIGNATURE_BYTES 252
#define FLAG_ALL_ONES 4

/*
 * A query_int is a count followed by these items, in postfix order.  An operator's right operand is
 * the item just before it.
 */
typedef struct QueryItem
{
	int16 type;
	int16 left; /* the offset, in items, of its left operand */
	int32 value;
} QueryItem;

#define ITEM_VALUE 2

static const char *
array_setup(GgColumn *column)
{
	column->width = ARRAY_WORDS;
	return NULL;
}

static const char *
big_setup(GgColumn *column)
{
	signature_setup(column, DEFAULT_SIGNATURE_BYTES);
	return NULL;
}

static bool
array_decode(const GgColumn *column, GgKey key, GgShape *set)
{
	struct
	{
		int32 dimensions, nulls_offset;
		Oid type;
	} head;
	int32 extent[2], element;

	if (!key_take(&key, &head, sizeof(head)) || head.nulls_offset != 0 || head.dimensions < 0 ||
		head.dimensions > MAXDIM)
		return false;
	for (int i = 0; i < head.dimensions; i++)
		if (!key_take(&key, extent, sizeof(extent)))
			return false;
	while (key_take(&key, &element, sizeof(element)))
		gpugist_set_add(column, set, (uint32) element);
	return key.size == 0;
}

static bool
big_decode(const GgColumn *column, GgKey key, GgShape *set)
{
	return flagged_signature_decode(column, key, FLAG_ALL_ONES, set);
}

/* An array with a NULL bitmap is refused, because intarray raises an error for it. */
static bool
contained_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	ArrayType *array = DatumGetArrayTypePCopy(operand);
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	uint32 *elements = (uint32 *) ARR_DATA_PTR(array);

	if (ARR_HASNULL(array))
		return false;
	for (int i = 0; i < count; i++)
		elements[i] = signature_bit(column, elements[i]);
	probe->least = (float) set_add_all(column, probe, elements, count);
	return count > 0;
}

static bool
overlap_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = contained_probe(column, operand, probe);

	probe->least = 1;
	return known;
}

/* Returns the fewest of the query's elements that an array must hold to satisfy this item. */
static int
item_least(const QueryItem *item, bool all_differ)
{
	int left, right;

	if (item->type == ITEM_VALUE || item->value == '!')
		return item->type == ITEM_VALUE;
	left = item_least(item + item->left, all_differ);
	right = item_least(item - 1, all_differ);
	return item->value == '&' ? least_of_both(left, right, all_differ) : Min(left, right);
}

static bool
query_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const int32 *query = (const int32 *) VARDATA(PG_DETOAST_DATUM(operand));
	const QueryItem *items = (const QueryItem *) (query + 1);
	uint32 elements[MOST_QUERY_ITEMS];
	int count = 0;

	if (query[0] <= 0 || query[0] > MOST_QUERY_ITEMS)
		return false;
	for (int i = 0; i < query[0]; i++)
		if (items[i].type == ITEM_VALUE)
			elements[count++] = signature_bit(column, (uint32) items[i].value);
	probe->least = (float) item_least(&items[query[0] - 1],
									  set_add_all(column, probe, elements, count) == count);
	return probe->least > 0;
}

#define OPERATORS(rechecks)                                                                        \
	{RTOverlapStrategyNumber, .recheck = (rechecks), .probe = overlap_probe},                      \
		{RTContainsStrategyNumber, .recheck = (rechecks), .probe = contained_probe},               \
		{RTSameStrategyNumber, .recheck = true, .probe = contained_probe},                         \
	{                                                                                              \
		BOOLEAN_STRATEGY, .recheck = (rechecks), .probe = query_probe                              \
	}

static const GgOperator array_operators[] = {OPERATORS(false), {0}};
static const GgOperator big_operators[] = {OPERATORS(true), {0}};

const GgOpclass intarray_ops[] = {
	{"gist__int_ops", "g_int_consistent", NULL, "intarray", "1.", GG_SETS, -1, array_setup,
	 array_decode, array_operators},
	{"gist__intbig_ops", "g_intbig_consistent", NULL, "intarray", "1.", GG_SETS, -1, big_setup,
	 big_decode, big_operators},
	{NULL},
};
