/* Helpers that several adapters use to make their shapes. */
#ifndef GG_SHAPES_H
#define GG_SHAPES_H

#include "compat.h"
#include "gpugist/opclass.h"

static inline GgBox
round_outward(double xlo, double ylo, double xhi, double yhi)
{
	return (GgBox){gpugist_round_down(xlo), gpugist_round_down(ylo), gpugist_round_up(xhi),
				   gpugist_round_up(yhi)};
}

/* Is every coordinate within GG_PROBE_LIMIT?  NaN is not. */
static inline bool
box_in_range(GgBox box)
{
	const float limit = (float) GG_PROBE_LIMIT;

	return fabsf(box.xlo) < limit && fabsf(box.ylo) < limit && fabsf(box.xhi) < limit &&
		   fabsf(box.yhi) < limit;
}

/* Returns a varlena's bytes as a leaf key.  It detoasts into the current memory context. */
static inline GgKey
varlena_key(Datum value)
{
	const struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);

	return (GgKey){VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat), true};
}

/* Copies the key's next `size` bytes, and advances past them.  Returns false if it has too few. */
static inline bool
key_take(GgKey *key, void *to, Size size)
{
	if (key->size < size)
		return false;
	memcpy(to, key->data, size);
	key->data += size;
	key->size -= size;
	return true;
}

/* Advances past the key's next `size` bytes.  Returns false if it has too few. */
static inline bool
key_skip(GgKey *key, Size size)
{
	if (key->size < size)
		return false;
	key->data += size;
	key->size -= size;
	return true;
}

/* Maps doubles to integers in the same order.  NaN comes last, and both zeroes map to 0. */
static inline int64
double_rank(double value)
{
	int64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return isnan(value) ? INT64CONST(0x7ff0000000000001) : bits < 0 ? -(bits & PG_INT64_MAX) : bits;
}

/*
 * These return the leaf key that the column's compress function, if it has one, makes of a value,
 * in the current memory context.  For the second, the key must be a varlena.
 */
extern Datum value_compress(const GgColumn *column, Datum value);
extern GgKey key_of_value(const GgColumn *column, Datum value);

/*
 * Adds each distinct element to the set, and returns their number.  They are left sorted at the
 * front of `elements`.
 */
extern int set_add_all(const GgColumn *column, GgShape *set, uint32 *elements, int count);

/* Returns a column's siglen option, or `default_bytes` if it has no options. */
extern int signature_bytes(const GgColumn *column, int default_bytes);

/*
 * Sets up a column whose stored keys may themselves be signatures, and records their length (the
 * siglen option, or `default_bytes`) in column->own.  The elements of such a column's sets are bit
 * numbers in the stored signature.
 */
extern void signature_setup(GgColumn *column, int default_bytes);

/* This is signature_setup() for a class whose keys are likely to have few elements. */
extern void short_signature_setup(GgColumn *column, int default_bytes);

/*
 * Adds each bit of a stored signature to the set.  A NULL `signature` stands for all ones.  Returns
 * false if its length is wrong.
 */
extern bool signature_decode(const GgColumn *column, const GgKey *signature, GgShape *set);

/* Decodes a word of flags, which a signature follows unless it has the flag `all_ones`. */
extern bool flagged_signature_decode(const GgColumn *column, GgKey key, uint32 all_ones,
									 GgShape *set);

/* Returns the element's bit in a stored signature, or the element itself if the column has none. */
static inline uint32
signature_bit(const GgColumn *column, uint32 element)
{
	return column->own == 0 ? element : element % (BITS_PER_BYTE * (uint32) column->own);
}

/*
 * A longer Boolean query is left to the stock scan, because evaluating it might overflow the stack.
 */
#define MOST_QUERY_ITEMS 1000

/*
 * Returns the fewest query elements that a match of "left AND right" must hold, given that number
 * for each operand.  `all_differ` says that no element occurs twice in the query.
 */
static inline int
least_of_both(int left, int right, bool all_differ)
{
	return all_differ ? left + right : Max(left, right);
}

#endif
