/*
 * The pager copies node images into a device's memory, on the paging queue.  A *pass* brings in all
 * the nodes that a traversal waits for.  It goes in *waves*, each as many images as fit at once, so
 * that kernels can work on one wave while the next arrives.
 *
 * A kernel takes each image to its place.  Where kernels can read the pinned cache, that is the
 * only copy.  Elsewhere a wave is first uploaded to a *landing* buffer: straight from the cache, in
 * *runs* of neighbouring images.  Only private images, and those of a wave that is so scattered
 * that its uploads would take longer, are first copied together on the host, into a *bounce*
 * buffer.
 */
#ifndef GG_PAGER_H
#define GG_PAGER_H

#include "service/memory.h"
#include "service/residents.h"

/* Host memory that images are copied from. */
typedef struct ImageSpace
{
	const char *base;
	size_t bytes;
	bool read_only; /* it is mapped so */
} ImageSpace;

/* The nodes of a pass, by rising number, and what wanted_note() has seen of each. */
typedef struct Wanted
{
	const uint32_t *nodes;
	uint32_t count;
	uint32_t flags;
	uint64_t bytes, end;
} Wanted;

static inline void
wanted_note(Wanted *wanted, const NodeSource *source)
{
	uint32_t bytes = source->bytes;

	wanted->bytes += arena_rounded(bytes);
	wanted->end = source->offset + bytes > wanted->end ? source->offset + bytes : wanted->end;
	wanted->flags |= source->flags;
}

typedef struct Pager
{
	Gpu gpu;
	DeviceTraits traits;
	Residents residents;
	DeviceArray images;

	ImageSpace cache;
	size_t cache_pinned; /* from its start */
	bool cache_pinnable;

	/* the pass under way */
	const NodeSource *sources;
	const char *exchange;
	const uint32_t *wanted;
	uint32_t wanted_count, done;
	bool from_pinned; /* all its images lie in the pinned part of the cache */

	PinnedArray moves, bounces[2];
	uint32_t next_bounce;
	DeviceArray device_moves, landing;
} Pager;

/*
 * Makes a pager that holds at most `capacity` bytes of images.  Returns false if host memory runs
 * out; pager_free() must be called either way.
 */
extern bool pager_init(Pager *pager, Gpu gpu, uint64_t capacity, ImageSpace cache);
extern void pager_free(Pager *pager);

/*
 * Turns a request's node table into one for the kernels, in which only the resident nodes are
 * ready.
 */
extern void pager_resolve(Pager *pager, const NodeSource *sources, uint32_t count, GgNode *nodes);

/*
 * Starts a pass over the wanted nodes, which must all be ready in `sources`.  Both queues must be
 * idle.
 */
extern void pager_begin(Pager *pager, const NodeSource *sources, const char *exchange,
						const Wanted *wanted);

/*
 * Queues the next wave, which marks its nodes as ready in `nodes`, and sets the launch's range to
 * them.  Work queued from now on waits for it; the next wave waits for work queued before now.
 * Returns false when the pass is over.
 */
extern bool pager_next_wave(Pager *pager, GpuBuffer nodes, GgLaunch *launch);

/*
 * Does what residents_hold() does, and makes `images` large enough.  The first `first_count` get
 * room before the others.  Both queues must be idle.
 */
extern void pager_hold(Pager *pager, Holding *holdings, uint32_t first_count, uint32_t count);

/* Queues a copy straight from the image cache, which it pins if the driver can. */
extern void pager_upload(Pager *pager, GpuBuffer to, uint64_t offset, uint64_t from,
						 uint64_t bytes);

#endif
