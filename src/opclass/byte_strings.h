/*
 * The family of byte strings in lexicographic order (GG_STRINGS), for keys that are too long for an
 * interval.  kernels/query.h says how they are tested.  It is not part of the public API, so its
 * shape lies in a GgShape's room for a box.
 *
 * A column's width is a number of 4-byte words; if it is 0, the column gets the most that a key of
 * the root asks for in `dimensions`.  Keys are cut short at the width, and a probe must fit in it.
 *
 * Such a column also has a signature, for the operators that the order does not serve.  Its
 * adapter then fills in the shape's set too, for leaf keys and for those operands.
 */
#ifndef GG_BYTE_STRINGS_H
#define GG_BYTE_STRINGS_H

#include "opclass/families.h"

#define LIKELY_STRING_WORDS 32 /* where there is no index to go by */
#define MOST_STRING_WORDS 96
#define MOST_STRING_BYTES (MOST_STRING_WORDS * (int) sizeof(uint32))

/*
 * These are flags of an operator, beside GG_BY_PREFIX.  With the first, its probe has a set; with
 * both, it also has a range that is worth testing.
 */
#define TESTS_SIGNATURE 0x100000u
#define TESTS_RANGE_TOO 0x200000u

/* The form of the signature, for gpugist_set_add(). */
static const GgColumn string_signature = {.width = 4, .hashes = GG_MOST_HASHES};

typedef struct ByteString
{
	int size;
	uint8 bytes[MOST_STRING_BYTES];
} ByteString;

/*
 * In a key, both ends go on with zeroes.  In a probe, `last` goes on with ones.  A key's `prefix`
 * is the size of the shortest of its strings with which `last` begins.
 */
typedef struct StringRange
{
	ByteString first, last;
	int prefix;
} StringRange;

StaticAssertDecl(sizeof(StringRange) <= offsetof(GgShape, memo) - offsetof(GgShape, lows),
				 "a range of strings fits where a box would be");

#define SHAPE_STRINGS(shape) ((StringRange *) ((const char *) (shape) + offsetof(GgShape, lows)))

/* These are the family's methods of the same names. */
extern uint32 string_key_write(const GgShape *key, GgPart column, uint32 *words);
extern void string_part_reset(GgPart part, GgBox *probe);
extern void string_condition_write(GgPart part, const GgOperator *op, const GgShape *operand,
								   GgBox *probe);

#endif
