/*
 * The adapter for ltree's gist__ltree_ops.  Every key is a word of flags, followed by a signature
 * of the checksums of all the labels in an array of paths.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "opclass/ltree_values.h"
#include "opclass/opclass.h"

#define DEFAULT_SIGNATURE_BYTES 28

/* This is the strategy of `paths <@ path`, although one path has it for the opposite operator. */
#define HAS_DESCENDANT LTREE_ANCESTOR

static const char *
setup(GgColumn *column)
{
	short_signature_setup(column, DEFAULT_SIGNATURE_BYTES);
	return NULL;
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *set)
{
	return flagged_signature_decode(column, key, LTREE_KEY_ALL_ONES, set);
}

/* Only ltree knows a label's checksum, as its releases fold case differently. */
static bool
path_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	ArrayType *alone =
		construct_array(&operand, 1, get_element_type(column->input_type), -1, false, TYPALIGN_INT);
	bool known = decode(column, key_of_value(column, PointerGetDatum(alone)), probe);

	probe->least = (float) probe->size;
	return known && probe->size > 0;
}

/* Adds the terms from `first` on, of which a key needs `least`. */
static bool
terms_add(const GgColumn *column, const Needs *needs, int first, int least, GgShape *probe)
{
	uint32 *bits = palloc(needs->count * sizeof(uint32));

	for (int i = first; i < needs->count; i++)
		bits[i - first] = signature_bit(column, needs->terms[i].checksum);
	set_need(column, probe, bits, needs->count - first, least);
	return needs->least > 0;
}

static bool
pattern_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Needs needs;

	return pattern_read(operand, &needs) && terms_add(column, &needs, 0, needs.least, probe);
}

static bool
query_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Needs needs;

	return query_read(operand, &needs) && terms_add(column, &needs, 0, needs.least, probe);
}

/* Each pattern stands for what it needs last, which is likely to be the rarest. */
static bool
any_pattern_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Needs *all;
	int count = patterns_read(operand, &all);

	for (int i = 0; i < count; i++)
		if (!terms_add(column, &all[i], all[i].last, 1, probe))
			return false;
	return count > 0;
}

static const GgOperator operators[] = {
	{HAS_DESCENDANT, .recheck = true, .probe = path_probe},
	{LTREE_PATTERN, .recheck = true, .probe = pattern_probe},
	{LTREE_QUERY, .recheck = true, .probe = query_probe},
	{LTREE_ANY_PATTERN, .recheck = true, .probe = any_pattern_probe},
	{0},
};

const GgOpclass ltree_array_ops[] = {
	{"gist__ltree_ops", "_ltree_consistent", NULL, "ltree", "1.", GG_SETS, -1, setup, decode,
	 operators},
	{NULL},
};
