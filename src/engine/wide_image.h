/* Building the images of a wide index.  Their layout is in kernels/tree.h and kernels/query.h. */
#ifndef GG_WIDE_IMAGE_H
#define GG_WIDE_IMAGE_H

#include "engine/image.h"

/*
 * A page's entries in page order.  Each is `rows` words: its lane of every row, but with the halves
 * of a 64-bit value side by side.
 */
typedef struct WideEntries
{
	uint32_t count, rows;
	uint32_t column_count;
	const GgPart *columns;
	const uint32_t *words;
	const GgTarget *targets;
} WideEntries;

/*
 * Builds an image in the image_device_bytes() at `image`.  It reorders the entries, and sets
 * order[i] to the entry that went to place i.
 */
extern void wide_image_build(GgBlock *image, const WideEntries *entries, uint16_t *order);

/* Returns twice the middle of an entry along one of a column's axes, or NaN if it has no extent. */
extern double wide_entry_middle(const uint32_t *words, GgPart column, uint32_t axis);

/* Writes GG_MOST_ROWS words of an entry that encloses `count` others, with these entries' columns.
 */
extern void wide_bound_make(uint32_t *bound, const WideEntries *entries,
							const uint32_t *const *lanes, uint32_t count);

/* Returns the number of axes along which a column's entries lie apart. */
static inline uint32_t
part_axes(GgPart part)
{
	return part.family == GG_SETS || part.family == GG_STRINGS ? 0
		   : part.family == GG_INTERVALS                       ? 1
		   : part.family == GG_TRIANGLES                       ? 3
															   : part.width;
}

/* Returns the number of rows that a column takes in a block. */
static inline uint32_t
part_rows(GgPart part)
{
	return part.family == GG_INTERVALS   ? 4
		   : part.family == GG_TRIANGLES ? GG_TRIANGLE_ROWS
		   : part.family == GG_STRINGS   ? 1u + 2u * part.width
		   : part.family == GG_SETS      ? 1u + part.hashes * part.width
										 : 2u * part.width;
}

#endif
