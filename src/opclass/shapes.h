/* What several adapters need to make their shapes. */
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

/* False for NaN too. */
static inline bool
box_in_range(GgBox box)
{
	const float limit = (float) GG_PROBE_LIMIT;

	return fabsf(box.xlo) < limit && fabsf(box.ylo) < limit && fabsf(box.xhi) < limit &&
		   fabsf(box.yhi) < limit;
}

/* A varlena's bytes, as a decoder takes them. */
static inline GgKey
varlena_key(Datum value)
{
	const struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);

	return (GgKey){VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat), true};
}

/* Copies the key's next bytes, and steps over them.  False if it has too few. */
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

/* Keeps the order of doubles, with NaN last, and one value for zero. */
static inline int64
double_rank(double value)
{
	int64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return isnan(value) ? INT64CONST(0x7ff0000000000001) : bits < 0 ? -(bits & PG_INT64_MAX) : bits;
}

/* The leaf key that the class makes of a value, which must be a varlena. */
extern GgKey key_of_value(const GgColumn *column, Datum value);

/* Sorts the elements, and adds each once.  Returns how many differ; they are left at the front. */
extern int set_add_all(const GgColumn *column, GgShape *set, uint32 *elements, int count);

/*
 * For classes whose own keys may be signatures, of column->own bytes: an element stands for its bit
 * there.  The second adds those of a stored signature; a NULL one has them all.
 */
extern void signature_setup(GgColumn *column, int default_bytes);
extern bool signature_decode(const GgColumn *column, const GgKey *signature, GgShape *set);

static inline uint32
signature_bit(const GgColumn *column, uint32 element)
{
	return column->own == 0 ? element : element % (BITS_PER_BYTE * (uint32) column->own);
}

/* A Boolean query with more items than this is left to the stock scan, as a stack might not hold
 * it. */
#define MOST_QUERY_ITEMS 1000

/* The fewest of a query's elements that a match holds, given that for two operands. */
static inline int
least_of_both(int left, int right, bool all_differ)
{
	return all_differ ? left + right : Max(left, right);
}

#endif
