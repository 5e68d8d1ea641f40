/*
 * A *holder* keeps images at hand for as long as a join needs them: pinned in the image cache where
 * they may be shared and there is room, and else in its own memory.
 *
 * Its pins go when it is freed, when the memory context that it was made in goes, or when the
 * process exits.  So its user needs no cleanup after an error.
 */
#ifndef GG_HOLDER_H
#define GG_HOLDER_H

typedef struct ImageHolder ImageHolder;

/* A block of memory that never changes, holds no pointers, and is aligned to 64 bytes. */
typedef struct HeldImage
{
	const char *data;
	Size bytes;
	uint64 id;      /* never reused, and nor is one more for each GG_PIECE_BYTES that it has */
	bool is_shared; /* it lies in the image cache */
} HeldImage;

/*
 * Says all that an image was made from.  The bytes are compared whole.  The cache keeps one image
 * for them, so a new version takes the place of the last.
 */
typedef struct ImageName
{
	const void *data;
	Size bytes;
	uint64 version;
} ImageName;

typedef struct HolderBytes
{
	Size shared, own;
} HolderBytes;

/* Makes a holder, with a memory context of its own beneath the current one. */
extern ImageHolder *holder_create(void);
extern void holder_free(ImageHolder *holder);

/* Returns that context.  What is allocated there counts as the holder's own bytes. */
extern MemoryContext holder_memory(const ImageHolder *holder);
extern HolderBytes holder_bytes(const ImageHolder *holder);

/* Looks in the cache for an image of this database, and holds it. */
extern bool holder_find(ImageHolder *holder, ImageName name, HeldImage *image);

/* Holds a copy of `data`, in the cache if it can.  With a name of no bytes it stays private. */
extern HeldImage holder_store(ImageHolder *holder, ImageName name, const void *data, Size bytes);

#endif
