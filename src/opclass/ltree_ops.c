/*
 * The adapter for ltree's gist_ltree_ops.  A leaf key is a path.  An inner key is a signature,
 * which is not read, and the first and last paths beneath it.
 *
 * A path is *spelt* as its labels, each followed by a zero byte.  Spellings are in ltree's order,
 * and one begins with another exactly if that is of an ancestor.  A column is wide enough for the
 * paths on its root page, and a longer operand is left to the stock scan.
 *
 * A leaf's set has the path's labels, its ancestors and itself, and its depth.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "opclass/byte_strings.h"
#include "opclass/ltree_values.h"
#include "opclass/opclass.h"

#define DEFAULT_SIGNATURE_BYTES 8

/* Widths are multiples of this, so that few changes of the root make every image out of date. */
#define WIDTH_STEP 4

/* No path of up to this size is taken for an outlier. */
#define ORDINARY_PATH_BYTES 96

static const char *
setup(GgColumn *column)
{
	column->own = signature_bytes(column, DEFAULT_SIGNATURE_BYTES);
	return NULL;
}

/* What does not fit is left out. */
static inline void
label_spell(GgKey label, ByteString *path)
{
	int size = Min((int) label.size, MOST_STRING_BYTES - path->size);

	memcpy(path->bytes + path->size, label.data, size);
	path->size += size;
	if (path->size < MOST_STRING_BYTES)
		path->bytes[path->size++] = 0;
}

static bool
path_spell(LabelReader labels, ByteString *path)
{
	GgKey label;

	for (path->size = 0; labels.count > 0; label_spell(label, path))
		if (!label_take(&labels, &label))
			return false;
	return true;
}

static inline void
string_copy(ByteString *to, const ByteString *from)
{
	to->size = from->size;
	memcpy(to->bytes, from->bytes, from->size);
}

/* Returns the size of the highest ancestor of the last path that does not come before the first. */
static int
range_prefix(const ByteString *first, const ByteString *last)
{
	int size = 0;

	while (size < Min(first->size, last->size) && first->bytes[size] == last->bytes[size])
		size++;
	if (size == first->size)
		return size;
	while (size < last->size && last->bytes[size] != 0)
		size++;
	return Min(size + 1, last->size);
}

/*
 * Returns the width that a key of the root asks for, with room for somewhat longer paths.  One end
 * that is far longer than the other is not taken for typical, unless it is of an ordinary size: the
 * shorter may be an ancestor near the top.
 */
static int
width_wanted(const ByteString *first, const ByteString *last)
{
	int typical = Max(2 * Min(first->size, last->size), ORDINARY_PATH_BYTES);
	int size = Min(Max(first->size, last->size), typical);

	return (int) Min(TYPEALIGN(WIDTH_STEP, (size + size / 4) / sizeof(uint32) + 1),
					 MOST_STRING_WORDS);
}

static inline uint32
label_element(GgKey label)
{
	return hash_bytes((const unsigned char *) label.data, (int) label.size);
}

/* Returns the element for a path, from its parent's (0 if it has none) and its last label's. */
static inline uint32
path_element(uint32 parent, uint32 label)
{
	return murmurhash32(parent + 1) ^ label;
}

/* The labels must be well formed. */
static void
path_set(LabelReader labels, GgShape *set)
{
	uint32 path = 0;
	GgKey label;

	gpugist_set_add(&string_signature, set, (uint32) labels.count);
	while (labels.count > 0 && label_take(&labels, &label))
	{
		uint32 own = label_element(label);

		path = path_element(path, own);
		gpugist_set_add(&string_signature, set, own);
		gpugist_set_add(&string_signature, set, path);
	}
}

static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	StringRange *range = SHAPE_STRINGS(shape);
	LabelReader labels;
	uint32 flags;

	if (!key_take(&key, &flags, sizeof(flags)) || key.leaf != (flags == LTREE_KEY_ONE_PATH) ||
		!key_skip(&key, (flags & (LTREE_KEY_ONE_PATH | LTREE_KEY_ALL_ONES)) ? 0 : column->own) ||
		!path_take(&key, &labels) || !path_spell(labels, &range->first))
		return false;
	if (key.leaf || (flags & LTREE_KEY_EQUAL_ENDS))
		string_copy(&range->last, &range->first);
	else if (!path_take(&key, &labels) || !path_spell(labels, &range->last))
		return false;
	range->prefix = range_prefix(&range->first, &range->last);
	shape->dimensions = width_wanted(&range->first, &range->last);
	shape_clear(shape, GG_SETS);
	if (key.leaf)
		path_set(labels, shape);
	return true;
}

/*
 * Completes the range of all that begins with its first string.  The column must have room for one
 * more byte, which tells a path from those below it.
 */
static bool
subtree_range(const GgColumn *column, StringRange *range)
{
	string_copy(&range->last, &range->first);
	return range->first.size < column->width * (int) sizeof(uint32);
}

static bool
subtree_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	StringRange *range = SHAPE_STRINGS(probe);
	LabelReader labels;

	return path_open(varlena_key(operand), &labels) && path_spell(labels, &range->first) &&
		   subtree_range(column, range);
}

static bool
path_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	ByteString *last = &SHAPE_STRINGS(probe)->last;

	if (!subtree_probe(column, operand, probe))
		return false;
	last->bytes[last->size++] = 0;
	return true;
}

static bool
at_most_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = path_probe(column, operand, probe);

	SHAPE_STRINGS(probe)->first.size = 0;
	return known;
}

static bool
at_least_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	bool known = subtree_probe(column, operand, probe);

	SHAPE_STRINGS(probe)->last.size = 0;
	return known;
}

/* All that comes before a path has less than the last character of its last label, or ends sooner.
 */
static bool
less_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	ByteString *last = &SHAPE_STRINGS(probe)->last;

	if (!subtree_probe(column, operand, probe) || last->size == 0)
		return false;
	last->bytes[--last->size - 1]--;
	SHAPE_STRINGS(probe)->first.size = 0;
	return true;
}

static bool
greater_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	ByteString *first = &SHAPE_STRINGS(probe)->first;

	if (!at_least_probe(column, operand, probe))
		return false;
	first->bytes[first->size++] = 1;
	return true;
}

/*
 * Writes the elements for the terms from `first` on, and returns their number.  The prefix, if it
 * is among them, has one for all its labels.
 */
static int
terms_elements(const Needs *needs, int first, uint32 *elements)
{
	uint32 path = 0;
	int count = 0;

	for (int i = 0; first < needs->prefix && i < needs->prefix; i++)
		path = path_element(path, label_element(needs->terms[i].label));
	if (first < needs->prefix)
		elements[count++] = path;
	for (int i = Max(first, needs->prefix); i < needs->count; i++)
		elements[count++] = label_element(needs->terms[i].label);
	return count;
}

static bool
needs_probe(const GgColumn *column, const Needs *needs, GgShape *probe)
{
	uint32 *elements = palloc((needs->count + 1) * sizeof(uint32));
	int count = terms_elements(needs, 0, elements);
	int least = needs->least - Max(needs->prefix - 1, 0);
	StringRange *range = SHAPE_STRINGS(probe);

	range->first.size = 0;
	for (int i = 0; i < needs->prefix; i++)
		label_spell(needs->terms[i].label, &range->first);
	if (needs->depth >= 0)
		elements[count++] = (uint32) needs->depth;
	least += needs->depth >= 0;
	shape_clear(probe, GG_SETS);
	set_need(&string_signature, probe, elements, count, least);
	return least > 0 && !needs->depends_on_tree && subtree_range(column, range);
}

static bool
pattern_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Needs needs;

	return pattern_read(operand, &needs) && needs_probe(column, &needs, probe);
}

static bool
query_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Needs needs;

	return query_read(operand, &needs) && needs_probe(column, &needs, probe);
}

/* Each pattern stands for what it needs last, which is likely to be the rarest. */
static bool
any_pattern_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	Needs *all;
	int count = patterns_read(operand, &all);

	shape_clear(probe, GG_SETS);
	for (int i = 0; i < count; i++)
	{
		const Needs *needs = &all[i];
		uint32 *elements = palloc(needs->count * sizeof(uint32));

		if (needs->least == 0 || needs->depends_on_tree)
			return false;
		set_need(&string_signature, probe, elements, terms_elements(needs, needs->last, elements),
				 1);
	}
	SHAPE_STRINGS(probe)->first.size = SHAPE_STRINGS(probe)->last.size = 0;
	return count > 0;
}

static const GgOperator operators[] = {
	{BTLessStrategyNumber, .flags = GG_EXACT, .probe = less_probe},
	{BTLessEqualStrategyNumber, .flags = GG_EXACT, .probe = at_most_probe},
	{BTEqualStrategyNumber, .flags = GG_EXACT, .probe = path_probe},
	{BTGreaterEqualStrategyNumber, .flags = GG_EXACT, .probe = at_least_probe},
	{BTGreaterStrategyNumber, .flags = GG_EXACT, .probe = greater_probe},
	{LTREE_ANCESTOR, .flags = GG_EXACT | GG_BY_PREFIX, .probe = path_probe},
	{LTREE_DESCENDANT, .flags = GG_EXACT, .probe = subtree_probe},
	{LTREE_PATTERN, .flags = TESTS_SIGNATURE | TESTS_RANGE_TOO, .probe = pattern_probe},
	{LTREE_QUERY, .flags = TESTS_SIGNATURE, .probe = query_probe},
	{LTREE_ANY_PATTERN, .flags = TESTS_SIGNATURE, .probe = any_pattern_probe},
	{0},
};

const GgOpclass ltree_ops[] = {
	{"gist_ltree_ops", "ltree_consistent", NULL, "ltree", "1.", GG_STRINGS, -1, setup, decode,
	 operators},
	{NULL},
};
