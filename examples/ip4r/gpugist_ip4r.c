/*
 * Has gpugist batch the searches of ip4r's gist_ip4r_ops.  docs/opclasses.md walks through this
 * file.
 */
#include "postgres.h"

#include "gpugist/opclass.h"

PG_MODULE_MAGIC;

void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */

/* A value, a leaf key and an inner key are all the same: the first address and the last. */
typedef struct AddressRange
{
	uint32 first, last;
} AddressRange;

enum
{
	CONTAINS_OR_EQUALS = 1,
	WITHIN_OR_EQUALS,
	CONTAINS,
	WITHIN,
	OVERLAPS,
	EQUALS
};

static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	AddressRange range;

	if (key.size != sizeof(range))
		return false;
	memcpy(&range, key.data, sizeof(range));
	shape->low = range.first;
	shape->high = range.last;
	return range.first <= range.last;
}

static bool
probe(const GgColumn *column, Datum operand, GgShape *shape)
{
	return decode(column, (GgKey){DatumGetPointer(operand), sizeof(AddressRange)}, shape);
}

/*
 * The two that leave out equal ranges are not GG_EXACT, so a hit with an end in common is put to
 * ip4r.
 */
static const GgOperator operators[] = {
	{CONTAINS_OR_EQUALS, GG_CONTAINS, GG_EXACT, .probe = probe},
	{WITHIN_OR_EQUALS, GG_WITHIN, GG_EXACT, .probe = probe},
	{CONTAINS, GG_CONTAINS, .probe = probe},
	{WITHIN, GG_WITHIN, .probe = probe},
	{OVERLAPS, GG_OVERLAPS, GG_EXACT, .probe = probe},
	{EQUALS, GG_SAME, GG_EXACT, .probe = probe},
	{0},
};

static const GgOpclass ip4r_ops = {
	.name = "gist_ip4r_ops",
	.consistent_symbol = "gip4r_consistent",
	.extension = "ip4r",
	.version_prefix = "2.",
	.family = GG_INTERVALS,
	.key_size = sizeof(AddressRange),
	.decode = decode,
	.operators = operators,
};

void
_PG_init(void)
{ /* NOLINT(bugprone-reserved-identifier) */
	gpugist_register_opclass(&ip4r_ops);
}
