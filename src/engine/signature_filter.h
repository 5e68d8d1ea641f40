/*
 * The signature filter tests the short signatures of a leaf against hundreds of probes at once,
 * with no bit count.
 *
 * A *probe mask* has one bit for each probe.  For each bit of a signature there is a mask of the
 * probes that have it.  An entry adds up the masks of its own bits in a bit-sliced counter of four
 * masks, one for each binary digit.  Each probe's counter starts as far below overflow as the
 * number of bits that it needs from an entry of that size, so the probes whose counters overflow
 * pass.
 */
#ifndef GG_SIGNATURE_FILTER_H
#define GG_SIGNATURE_FILTER_H

#include <math.h>
#include <string.h>

#include "engine/asserts.h"
#include "engine/image.h"
#include "kernels/prefetch.h"
#include "kernels/parts.h"

#define FILTER_PROBES 512
#define FILTER_WORDS (FILTER_PROBES / 64)
#define FILTER_FEWEST_PROBES 48 /* below this, counting bits for each is quicker */
#define FILTER_BITS (32 * GG_SHORT_SET)
#define FILTER_SIZES 64 /* a larger set needs no less than one of the last size */
#define FILTER_DIGITS 4
#define FILTER_MOST_NEED (1 << FILTER_DIGITS)

#define PREFETCH_ROWS 4
#define PREFETCH_LEAVES 3 /* how far ahead callers use sets_prefetch() */

/* Not a vector type: GCC keeps one that is wider than the CPU's registers on the stack. */
typedef uint64_t ProbeMask[FILTER_WORDS];

typedef struct SignatureFilter
{
	ProbeMask of_bit[FILTER_BITS + 1];                 /* the last is empty */
	ProbeMask starts[FILTER_SIZES][FILTER_DIGITS + 1]; /* the last digit is the overflow */
	uint64_t sizes_started;                            /* clear it after changing `needs` */
	uint32_t count;
	GgSetNeed needs[FILTER_PROBES];
} SignatureFilter;

/* Returns whether the filter can serve this part, and pays for this many probes. */
static inline bool
filter_suits(GgPart part, uint32_t probes)
{
	return part.width == GG_SHORT_SET && probes >= FILTER_FEWEST_PROBES;
}

/* Loads the filter with the `count` probes numbered in `ids`.  Probes lie `stride` boxes apart. */
static inline void
filter_fill(SignatureFilter *filter, GgPart part, const GgBox *probes, size_t stride,
			const uint32_t *ids, uint32_t count)
{
	GG_ASSERT(count <= FILTER_PROBES && part.width == GG_SHORT_SET);
	memset(filter->of_bit, 0, sizeof(filter->of_bit));
	filter->sizes_started = 0;
	filter->count = count;
	for (uint32_t i = 0; i < count; i++)
	{
		const GgBox *probe = &probes[ids[i] * stride];

		filter->needs[i] = *PROBE_PART(GgSetNeed, probe, part.at);
		for (uint32_t word = 0; word < GG_SHORT_SET; word++)
			for (uint32_t bits = PROBE_PART(uint32_t, probe, part.at + 1)[word]; bits != 0;
				 bits &= bits - 1)
				filter->of_bit[32 * word + gg_lowest_bit(bits)][i / 64] |= UINT64_C(1) << i % 64;
	}
}

/* Works out where the counters start for entries with `size` elements. */
static inline void
filter_size_start(SignatureFilter *filter, uint32_t size)
{
	ProbeMask *digits = memset(filter->starts[size], 0, sizeof(filter->starts[size]));

	for (uint32_t i = 0; i < filter->count; i++)
	{
		float least = filter->needs[i].least + filter->needs[i].least_per_size * (float) size;
		uint64_t start =
			(uint64_t) (FILTER_MOST_NEED - (least < 0 ? 0
											: least < FILTER_MOST_NEED
												? (int) least + ((float) (int) least < least)
												: FILTER_MOST_NEED));

		for (int digit = 0; digit <= FILTER_DIGITS; digit++)
			digits[digit][i / 64] |= (start >> digit & 1) << i % 64;
	}
	filter->sizes_started |= UINT64_C(1) << size;
}

/*
 * Clears the signature's lowest set bit and returns its number; or returns FILTER_BITS, whose mask
 * is empty, if there is none.
 */
GG_INLINE uint32_t
signature_take(uint64_t *low, uint64_t *high)
{
	uint32_t bit = *low != 0    ? (uint32_t) __builtin_ctzll(*low)
				   : *high != 0 ? 64 + (uint32_t) __builtin_ctzll(*high)
								: FILTER_BITS;

	*high &= *high - (*low == 0);
	*low &= *low - 1;
	return bit;
}

/* Writes the probes for which any of the block's first `used` entries may have enough bits. */
GG_INLINE void
filter_block(SignatureFilter *filter, GgPart part, const GgBlock *block, uint32_t used,
			 ProbeMask passed)
{
	const uint32_t *words = ROW(uint32_t, block, part.row + 1);
	ProbeMask any = {0};

	for (uint32_t lane = 0; lane < used && lane < GG_LANES; lane++)
	{
		float whole_size = ROW(float, block, part.row)[lane];
		uint32_t size = whole_size < FILTER_SIZES ? (uint32_t) whole_size : FILTER_SIZES - 1;
		uint64_t low = words[lane] | (uint64_t) words[lane + 16] << 32;
		uint64_t high = words[lane + 32] | (uint64_t) words[lane + 48] << 32;
		ProbeMask digits[FILTER_DIGITS];

		if (!(filter->sizes_started >> size & 1))
			filter_size_start(filter, size);
		GG_VECTORIZE
		for (int word = 0; word < FILTER_WORDS; word++)
		{
			GG_UNROLL
			for (int digit = 0; digit < FILTER_DIGITS; digit++)
				digits[digit][word] = filter->starts[size][digit][word];
			any[word] |= filter->starts[size][FILTER_DIGITS][word];
		}
		for (int left = __builtin_popcountll(low) + __builtin_popcountll(high); left > 0; left -= 2)
		{
			const uint64_t *a = filter->of_bit[signature_take(&low, &high)];
			const uint64_t *b = filter->of_bit[signature_take(&low, &high)];

			GG_VECTORIZE
			for (int word = 0; word < FILTER_WORDS; word++)
			{
				uint64_t odd = a[word] ^ b[word];
				uint64_t carry = (a[word] & b[word]) | (digits[0][word] & odd);

				digits[0][word] ^= odd;
				GG_UNROLL
				for (int digit = 1; digit < FILTER_DIGITS; digit++)
				{
					uint64_t onward = digits[digit][word] & carry;

					digits[digit][word] ^= carry;
					carry = onward;
				}
				any[word] |= carry;
			}
		}
	}
	memcpy(passed, any, sizeof(any));
}

/*
 * Prefetches the signatures of a node, if it is a ready leaf.  With few probes a leaf's time is
 * that of its cache misses, which can start during the leaves before it.
 */
static inline void
sets_prefetch(const GgQuery *query, GgPart part, const GgNode *node)
{
	if ((node->flags & (GG_NODE_READY | GG_NODE_LEAF)) != (GG_NODE_READY | GG_NODE_LEAF))
		return;
	for (uint32_t block = 0; block < image_entry_blocks(node->count); block++)
		for (uint32_t row = 0; row <= part.width && row <= PREFETCH_ROWS; row++)
			PREFETCH(ROW(char, image_entry_block(node_image(node), node->count, query->rows, block),
						 part.row + row),
					 0, 2);
}

#endif
