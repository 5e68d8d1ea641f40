/*
 * The data that a traversal reads and writes.  Its layout is the same on every processor.
 *
 * A node image holds the entries of one GiST page, and never changes:
 *
 *     bounds    one GgBlock for every 16 entry blocks; lane i encloses entry block i
 *     entries   one GgBlock for every 16 entries, near ones together
 *     targets   one GgTarget for each entry
 *     keys      the exact key of each entry, where the class has one; never sent to a device
 *
 * Every offset follows from the entry count, which the node table holds, so there is no header.
 * Unused lanes hold an inside-out infinite box, which no probe reaches.  That is the layout in the
 * plane; a wide index has blocks of other rows, as query.h says.
 */
#ifndef GG_TREE_H
#define GG_TREE_H

#ifndef __OPENCL_VERSION__
#include "gpugist/box.h"
#include "kernels/portable.h"
#endif

#define GG_LANES 16u
#define GG_ROW_BYTES 64u
#define GG_PLANE_ROWS 4u
#define GG_MOST_ROWS 256u
#define GG_MOST_ENTRIES 2048u /* above what a 32 kB page holds */

typedef struct __attribute__((aligned(64))) GgBlock
{
	float xlo[GG_LANES], ylo[GG_LANES], xhi[GG_LANES], yhi[GG_LANES];
} GgBlock;

typedef struct __attribute__((aligned(16))) GgWord
{
	uint32_t a, b, c, d;
} GgWord;

/* The heap row of a leaf entry, or the child page of an inner one. */
typedef struct __attribute__((aligned(8))) GgTarget
{
	uint32_t block;
	uint32_t offset;
} GgTarget;

#define GG_NODE_LEAF 1u
#define GG_NODE_READY 2u /* its image is at hand; the other fields mean nothing without this */

#define GG_NODE_LACKED 4u /* on a device: the host has no image of it either */

/* One row of a node table.  Node 0 is the root. */
typedef struct GgNode
{
	uint64_t image;       /* an address on the host, an offset into the image buffer on a device */
	uint32_t first_child; /* inner entry i leads to node first_child + i */
	uint32_t right;       /* the node split off this one, which must be visited too; or 0 */
	uint32_t count;
	uint32_t flags;
} GgNode;

/* One item of a traversal's frontier: this probe has yet to visit this node. */
typedef struct __attribute__((aligned(8))) GgPair
{
	uint32_t probe, node;
} GgPair;

#define GG_HIT_DOUBTFUL 0x8000u
#define GG_HIT_DECIDED 0x0800u /* the entry passes the exact test */
#define GG_HIT_ENTRY (GG_MOST_ENTRIES - 1u)

/* A leaf entry that a probe matches, or may match if GG_HIT_DOUBTFUL is set. */
typedef struct __attribute__((aligned(16))) GgHit
{
	uint32_t probe, node;
	uint32_t block; /* with offset, the heap row */
	uint16_t offset;
	uint16_t entry; /* its place in the image under GG_HIT_ENTRY, and flags above */
} GgHit;

GG_INLINE uint32_t
image_entry_blocks(uint32_t count)
{
	return (count + GG_LANES - 1) / GG_LANES;
}

GG_INLINE uint32_t
image_bound_blocks(uint32_t count)
{
	return image_entry_blocks(image_entry_blocks(count));
}

GG_INLINE GG_GLOBAL const GgBlock *
image_block(GG_GLOBAL const GgBlock *image, uint32_t rows, uint32_t place)
{
	return (GG_GLOBAL const GgBlock *) ((GG_GLOBAL const char *) image +
										(size_t) place * rows * GG_ROW_BYTES);
}

GG_INLINE GG_GLOBAL const GgBlock *
image_entry_block(GG_GLOBAL const GgBlock *image, uint32_t count, uint32_t rows, uint32_t place)
{
	return image_block(image, rows, image_bound_blocks(count) + place);
}

GG_INLINE GG_GLOBAL const GgTarget *
image_targets(GG_GLOBAL const GgBlock *image, uint32_t count, uint32_t rows)
{
	return (GG_GLOBAL const GgTarget *) image_entry_block(image, count, rows,
														  image_entry_blocks(count));
}

/* Returns the size of the part of an image that devices hold, which is a multiple of 16 bytes. */
GG_INLINE uint32_t
image_device_bytes(uint32_t count, uint32_t rows)
{
	return (image_bound_blocks(count) + image_entry_blocks(count)) * rows * GG_ROW_BYTES +
		   (count + count % 2) * (uint32_t) sizeof(GgTarget);
}

/*
 * The start of anything that probes point to, and that goes to a device with them.  One that lies
 * in the image cache stays on the device, in *pieces* that are paged like images.
 */
typedef struct GgAttachment
{
	uint64_t id;    /* that of its first piece, which the others follow; 0 if it is private */
	uint32_t bytes; /* that a device needs, in whole rows */
} GgAttachment;

#define GG_PIECE_BYTES 32768u

#endif
