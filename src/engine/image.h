/* Building node images.  Their layout is in kernels/tree.h. */
#ifndef GG_IMAGE_H
#define GG_IMAGE_H

#include <math.h>
#include <stddef.h>

#include "kernels/prefetch.h"
#include "kernels/parts.h"

#define IMAGE_ALIGNMENT 64

/* A page's entries in page order.  A box with any NaN in it counts as NaN throughout. */
typedef struct ImageEntries
{
	uint32_t count;
	uint32_t key_size; /* a multiple of 8, or 0 where the boxes are the keys */
	const GgBox *boxes;
	const GgTarget *targets;
	const char *keys;
} ImageEntries;

static inline size_t
image_bytes(uint32_t count, uint32_t key_size)
{
	return image_device_bytes(count, GG_PLANE_ROWS) + (size_t) count * key_size;
}

/* Returns the image of a ready node, on the host. */
static inline const GgBlock *
node_image(const GgNode *node)
{
	return (const GgBlock *) (uintptr_t) node->image;
}

static inline GgBox
node_entry_box(const GgNode *node, uint32_t entry)
{
	return block_lane(node_image(node) + image_bound_blocks(node->count) + entry / GG_LANES,
					  entry % GG_LANES);
}

/* Returns the exact key that an image in the plane keeps for an entry. */
static inline const char *
node_entry_key(const GgNode *node, uint32_t entry, uint32_t key_size)
{
	return (const char *) node_image(node) + image_device_bytes(node->count, GG_PLANE_ROWS) +
		   (size_t) entry * key_size;
}

#define UNREACHABLE_BOX ((GgBox){INFINITY, INFINITY, -INFINITY, -INFINITY})

static inline GgBox
box_union(GgBox a, GgBox b)
{
	return (GgBox){a.xlo < b.xlo ? a.xlo : b.xlo, a.ylo < b.ylo ? a.ylo : b.ylo,
				   a.xhi > b.xhi ? a.xhi : b.xhi, a.yhi > b.yhi ? a.yhi : b.yhi};
}

static inline void
blocks_set(GgBlock *blocks, uint32_t place, GgBox box)
{
	GgBlock *block = &blocks[place / GG_LANES];
	uint32_t lane = place % GG_LANES;

	block->xlo[lane] = box.xlo;
	block->ylo[lane] = box.ylo;
	block->xhi[lane] = box.xhi;
	block->yhi[lane] = box.yhi;
}

static inline void
block_prefetch(const GgBlock *block)
{
	PREFETCH(block->xlo);
	PREFETCH(block->ylo);
	PREFETCH(block->xhi);
	PREFETCH(block->yhi);
}

/* Returns whether an image, which must not be empty, has a NaN key.  Such keys are stored last. */
static inline bool
image_has_nan(const GgBlock *image, uint32_t count)
{
	return isnan(
		image[image_bound_blocks(count) + (count - 1) / GG_LANES].xlo[(count - 1) % GG_LANES]);
}

/*
 * Builds an image in the image_bytes() bytes at `image`, which is aligned to IMAGE_ALIGNMENT.  It
 * reorders the entries, so that near ones share a block.
 */
extern void image_build(GgBlock *image, const ImageEntries *entries);

/* Returns an unsigned integer that orders as the float does. */
static inline uint64_t
float_rank(float value)
{
	uint32_t bits = gg_float_bits(value);

	return bits ^ ((bits >> 31) ? UINT32_MAX : 0x80000000u);
}

/* Moves the `k` smallest items to the front, in no order.  The items must all differ. */
extern void items_select(uint64_t *items, uint32_t count, uint32_t k);

#endif
