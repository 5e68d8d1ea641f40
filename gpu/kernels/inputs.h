/*
 * The integers that stand for a column's values in a fused join, and arithmetic on them.
 *
 * A result is exactly PostgreSQL's, or it is odd.  So whatever would raise an error, such as an
 * overflow or a division by zero, reaches PostgreSQL's own operator on the host.
 */
#ifndef GG_KERNELS_INPUTS_H
#define GG_KERNELS_INPUTS_H

#ifndef __OPENCL_VERSION__
#include "kernels/portable.h"
#endif

/*
 * Two values that no column has.  An *odd* value is one that an integer does not stand for, such as
 * NaN.  A narrow input has 32 bits, and the two least of those.
 */
#define GG_NULL ((int64_t) 0x8000000000000000ul)
#define GG_ODD (GG_NULL + 1)
#define GG_NARROW_NULL ((int32_t) 0x80000000u)
#define GG_NARROW_ODD (GG_NARROW_NULL + 1)

/* A numeric is a whole multiple of a power of ten, above so many bits of its display scale. */
#define GG_SCALE_BITS 5u

/* A float that is not odd is 0, or lies between these powers of two. */
#define GG_LEAST_EXPONENT (-75)
#define GG_MOST_EXPONENT 80

/* An operand or a result that needs more bits than this, without its sign, is odd. */
#define GG_OPERAND_BITS 62u

/* A *formula* is a list of terms in postfix order, which need a stack of so many values. */
#define GG_FORMULA_DEPTH 4u

typedef enum GgOperation
{
	GG_PUSH, /* an input, or a literal */
	GG_COALESCE,
	GG_ADD,
	GG_SUBTRACT,
	GG_MULTIPLY,
	GG_DIVIDE /* never of numerics */
} GgOperation;

typedef struct GgTerm
{
	int64_t literal; /* where there is no input */
	uint8_t operation, input;
	uint8_t shift; /* GG_SCALE_BITS for numerics, which have the same power of ten for a sum */
	uint8_t bits;  /* the most of a result, without its sign and those; 0 for floats */
} GgTerm;

GG_INLINE int64_t
narrow_widen(int32_t value)
{
	return value > GG_NARROW_ODD ? value : GG_NULL + (value - GG_NARROW_NULL);
}

GG_INLINE bool
fits_in_bits(int64_t number, uint32_t bits)
{
	return ((uint64_t) number + ((uint64_t) 1 << bits)) >> bits <= 1u;
}

/* The display scale of a product is the sum of its factors', and that of a sum is the larger. */
GG_INLINE int64_t
exact_apply(GgTerm term, int64_t left, int64_t right)
{
	int64_t unit = (int64_t) 1 << term.shift, a = left >> term.shift, b = right >> term.shift;
	int64_t a_scale = left & (unit - 1), b_scale = right & (unit - 1);
	int64_t scale = a_scale > b_scale ? a_scale : b_scale, result;

	if (!fits_in_bits(a, GG_OPERAND_BITS) || !fits_in_bits(b, GG_OPERAND_BITS))
		return GG_ODD;
	if (term.operation == GG_MULTIPLY)
	{
		result = gg_abs((float) a * (float) b) < 0x1p62f ? a * b : GG_ODD;
		scale = a_scale + b_scale;
	}
	else if (term.operation == GG_DIVIDE)
		result = b != 0 ? a / b : GG_ODD;
	else
		result = term.operation == GG_ADD ? a + b : a - b;
	return fits_in_bits(result, term.bits) ? result * unit + scale : GG_ODD;
}

/* No device needs float64, so only the host folds a formula of floats. */
#ifndef GG_ON_DEVICE

typedef union GgDoubleBits
{
	double value;
	int64_t bits;
} GgDoubleBits;

/* A float's input is its bits without the sign, negated if it is negative. */
GG_INLINE int64_t
input_of_float(double value)
{
	int64_t bits = (GgDoubleBits){value}.bits, size = bits & ~GG_NULL;
	int64_t exponent = (size >> 52) - 1023;

	if (exponent < GG_LEAST_EXPONENT || exponent >= GG_MOST_EXPONENT)
		return bits == 0 ? 0 : GG_ODD;
	return bits < 0 ? -size : size;
}

GG_INLINE double
float_of_input(int64_t number)
{
	return (GgDoubleBits){.bits =
							  number < 0 ? (int64_t) (0u - (uint64_t) number) | GG_NULL : number}
		.value;
}

/* The left operand is an integer if the term has a shift. */
GG_INLINE int64_t
float_apply(GgTerm term, int64_t left, int64_t right)
{
	double a = term.shift != 0 ? (double) left : float_of_input(left), b = float_of_input(right);

	return input_of_float(term.operation == GG_ADD        ? a + b
						  : term.operation == GG_SUBTRACT ? a - b
						  : term.operation == GG_MULTIPLY ? a * b
														  : a / b);
}

#endif

/* An odd operand goes before a NULL one, as PostgreSQL computes both before it looks at either. */
GG_INLINE int64_t
term_apply(GgTerm term, int64_t left, int64_t right)
{
	if (term.operation == GG_COALESCE)
		return left != GG_NULL ? left : right;
	if ((left <= GG_ODD) | (right <= GG_ODD))
		return (left == GG_ODD) | (right == GG_ODD) ? GG_ODD : GG_NULL;
#ifndef GG_ON_DEVICE
	if (term.bits == 0)
		return float_apply(term, left, right);
#endif
	return exact_apply(term, left, right);
}

#endif
