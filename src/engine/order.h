/*
 * Sorting on the CPU: of items by a key, and of probes along the Z curve, so that near ones search
 * together.
 */
#ifndef GG_ORDER_H
#define GG_ORDER_H

#include <stddef.h>

#include "kernels/box_tests.h"

/* Returns the number of bits needed for keys below `limit`. */
static inline unsigned
key_bits(uint32_t limit)
{
	return limit <= 1 ? 0 : 32 - (unsigned) __builtin_clz(limit - 1);
}

static inline uint64_t
keyed_item(uint32_t key, uint32_t value)
{
	return (uint64_t) key << 32 | value;
}

static inline uint32_t
item_key(uint64_t item)
{
	return (uint32_t) (item >> 32);
}

static inline uint32_t
item_value(uint64_t item)
{
	return (uint32_t) item;
}

/*
 * Groups keyed items by a stable sort on keys of `bits` bits.  `items` has room for twice `count`;
 * the result is in one half of it.
 */
extern uint64_t *items_group(uint64_t *items, uint32_t count, unsigned bits);

/*
 * Returns a grid over a sample of the probes, which are `stride` boxes apart.  `ids` picks among
 * them, unless it is NULL.
 */
extern GgFrame probes_frame(const GgBox *probes, size_t stride, const uint32_t *ids,
							uint32_t count);

/* Sorts `ids` along the curve through their probes.  `scratch` has room for twice `count`. */
extern void probes_order(const GgBox *probes, size_t stride, uint32_t *ids, uint32_t count,
						 uint64_t *scratch);

/* Moves each of 16 bits to twice its place. */
static inline uint32_t
bits_spread(uint32_t bits)
{
	bits = (bits | bits << 8) & 0x00ff00ffu;
	bits = (bits | bits << 4) & 0x0f0f0f0fu;
	bits = (bits | bits << 2) & 0x33333333u;
	return (bits | bits << 1) & 0x55555555u;
}

#endif
