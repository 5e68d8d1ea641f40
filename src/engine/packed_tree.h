/* Building the packed tree of kernels/join.h, and the key images that search it. */
#ifndef GG_PACKED_TREE_H
#define GG_PACKED_TREE_H

#include "kernels/join_search.h"

/* Returns the size of a tree of `count` entries, and of the scratch memory that building it needs.
 */
extern size_t packed_tree_bytes(uint32_t count);
extern size_t packed_tree_scratch_bytes(uint32_t count);

/*
 * Builds a tree of keys that have their whole places.  Both blocks of memory are aligned to 64.
 * `pause`, unless it is NULL, is called every few milliseconds, and need not return.
 */
extern void packed_tree_build(GgPackedTree *tree, const GgKeyRow *keys, uint32_t count,
							  int32_t srid, void *scratch, void (*pause)(void));

/* Copies keys in their order along a curve.  `scratch` has room for twice `count`. */
extern void keys_order(GgKeyRow *ordered, const GgKeyRow *keys, uint32_t count, uint64_t *scratch);

/* These make a key of a row. */
extern GgKeyRow key_of_box(GgKeyKind kind, GgBox box, uint32_t row);
extern GgKeyRow key_of_span(GgKeyKind kind, int64_t low, int64_t high, uint32_t row);

static inline GgKeyRow
key_of_kind(GgKeyKind kind, uint32_t row)
{
	return (GgKeyRow){.place = (uint32_t) kind << GG_PLACE_BITS | row};
}

static inline GgKeyRow
key_of_vertex(GgVertex point, uint32_t row)
{
	return (GgKeyRow){{gg_float_bits(point.x), gg_float_bits(point.y), gg_float_bits(point.x_low),
					   gg_float_bits(point.y_low), point.tail},
					  (uint32_t) GG_KEY_POINT << GG_PLACE_BITS | row};
}

#endif
