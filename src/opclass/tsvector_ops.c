/*
 * The adapter for the built-in tsvector_ops.  A leaf key is a word of flags, followed by the
 * lexemes' checksums or by their signature.
 */
#include "postgres.h"

#include "tsearch/ts_type.h"

#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define MATCH_STRATEGY 1
#define DEFAULT_SIGNATURE_BYTES 124
#define FLAG_ARRAY 1
#define FLAG_SIGNATURE 2
#define FLAG_ALL_ONES 4

static const char *
setup(GgColumn *column)
{
	signature_setup(column, DEFAULT_SIGNATURE_BYTES);
	return NULL;
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *set)
{
	uint32 flags, checksum;

	if (!key_take(&key, &flags, sizeof(flags)))
		return false;
	if (flags & FLAG_SIGNATURE)
		return signature_decode(column, (flags & FLAG_ALL_ONES) ? NULL : &key, set);
	while (key_take(&key, &checksum, sizeof(checksum)))
		gpugist_set_add(column, set, signature_bit(column, checksum));
	return flags == FLAG_ARRAY && key.size == 0;
}

/*
 * Returns the fewest of the query's lexemes that a document must hold to satisfy this item.  A
 * prefix or a negation requires none, because the index cannot test it.
 */
static int
item_least(const QueryItem *item, bool all_differ)
{
	int left, right;

	if (item->type == QI_VAL || item->qoperator.oper == OP_NOT)
		return item->type == QI_VAL && !item->qoperand.prefix;
	left = item_least(item + item->qoperator.left, all_differ);
	right = item_least(item + 1, all_differ);
	return item->qoperator.oper == OP_OR ? Min(left, right)
										 : least_of_both(left, right, all_differ);
}

static bool
query_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	TSQuery query = (TSQuery) PG_DETOAST_DATUM(operand);
	const QueryItem *items = GETQUERY(query);
	uint32 elements[MOST_QUERY_ITEMS];
	int count = 0;

	if (query->size <= 0 || query->size > MOST_QUERY_ITEMS)
		return false;
	for (int i = 0; i < query->size; i++)
		if (items[i].type == QI_VAL && !items[i].qoperand.prefix)
			elements[count++] = signature_bit(column, (uint32) items[i].qoperand.valcrc);
	probe->least = (float) item_least(items, set_add_all(column, probe, elements, count) == count);
	return probe->least > 0;
}

static const GgOperator operators[] = {{MATCH_STRATEGY, .recheck = true, .probe = query_probe},
									   {0}};

const GgOpclass tsvector_ops[] = {
	{"tsvector_ops", "gtsvector_consistent", .family = GG_SETS, .key_size = -1, .setup = setup,
	 .decode = decode, .operators = operators},
	{NULL},
};
