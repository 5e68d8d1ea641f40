/*
 * The image cache.  It is shared by the cluster when the library is preloaded, and is otherwise
 * private to the session.  It holds the images of index pages.  Prepared geometries and column
 * images have keys of their own; see refine/shared.h and columns/holder.h.
 *
 * The cache never decides that an image is current.  The caller reads the page's version under a
 * share lock on its buffer, and gets only an image of that version.  A pinned image is neither
 * moved nor evicted.
 *
 * These functions take and release the cache's own LWLock as they need it.  No resource owner
 * tracks pins, so the caller must release its pins after an error too.
 */
#ifndef GG_CACHE_H
#define GG_CACHE_H

#include "access/xlogdefs.h"
#include "storage/block.h"

#define CACHE_LOCK_NAME "gpugist"

/*
 * Identifies an index page.  A file number can be reused, but the index's pg_class row then has
 * another xmin, which its pg_index row need not have.
 */
typedef struct PageKey
{
	Oid tablespace, database, file;
	TransactionId class_xmin;
	uint32 layout; /* Layout.id */
	BlockNumber block;
} PageKey;

/*
 * Identifies the contents of a page.  A sorted build gives every page the same LSN, so pd_lower is
 * compared too.
 */
typedef struct PageVersion
{
	XLogRecPtr lsn;
	uint16 lower;      /* pd_lower */
	uint16 dead_share; /* eighths of entries that are LP_DEAD; if not 0, the image omits them */
} PageVersion;

typedef struct Image
{
	uint64 id;       /* never reused; 0 for no image */
	uint64 replaces; /* the id of the page's previous image, or 0 if it is unknown */
	uint32 extent;   /* its place in the cache, or NO_EXTENT if it is private */
	uint32 count;    /* of entries */
} Image;

typedef struct CacheUsage
{
	uint64 bytes, images, evictions;
} CacheUsage;

/* gpugist.cache_size */
extern int cache_size_kb;

/* Marking entries as dead does not count as a change. */
static inline bool
page_version_equal(PageVersion a, PageVersion b)
{
	return a.lsn == b.lsn && a.lower == b.lower;
}

/* Records, for all sessions, whether a leaf's keys enclose their rows' values; see keys.h. */
typedef struct KeyCheck
{
	uint16 rows_fetched; /* heap rows fetched because the check was not yet done */
	bool done, passed;
} KeyCheck;

/* Creates an empty shared cache.  The postmaster calls it at each start and after each crash. */
extern void cache_shmem_init(void);

/*
 * Looks for the image of this version of a page, sets *image and pins it.  Returns false, with no
 * pin, if there is none or the role's quota (quota.h) allows no more pins.
 */
extern bool cache_find(const PageKey *key, PageVersion version, Image *image);

/*
 * Pins an image that was found earlier, without taking the lock.  Returns false if it has been
 * evicted, or the quota allows no more pins.
 */
extern bool cache_pin(const Image *image);

/*
 * Copies `data`, an image of image->count entries, into the cache in place of any other version of
 * the page, sets *image and pins it.  If another session has just added the same version, that copy
 * is pinned instead.  Returns false, with only image->replaces set, if no room could be freed or
 * the quota allows no more pins.
 */
extern bool cache_add(const PageKey *key, PageVersion version, const void *data, Size bytes,
					  Image *image);

/* Returns the size of the largest image that cache_reserve() takes. */
static inline Size
cache_largest_image(void)
{
	return Min((Size) cache_size_kb * 1024 / 8, (Size) PG_INT32_MAX);
}

/*
 * Makes room for an image that is to be built in place, sets *image and pins it.  It gets `ids` ids
 * in a row, from image->id on.  Returns its memory, or NULL where cache_add() would fail.
 */
extern char *cache_reserve(Size bytes, uint32 ids, Image *image);

/* Copies bytes into reserved memory.  For many pages it takes half as long as memcpy(). */
extern void cache_write(char *address, const void *data, Size bytes);

/* These end a reservation.  The first lets others find the image, and the second frees it. */
extern void cache_publish(const PageKey *key, PageVersion version, const Image *image);
extern void cache_discard(const Image *image);

/*
 * Keeps the current statement's reservations from evicting a pinned image.  A scan of more than the
 * cache holds would otherwise push out each image just before the next scan wants it.
 */
extern void cache_spare(const Image *image);

/* Releases one of this session's pins, without taking the lock. */
extern void cache_unpin(const Image *image);

/* A pin that lasts for much of a query.  A role is charged once for all of its own on one image. */
typedef struct LongPin
{
	Image image;
	bool is_joint;
} LongPin;

/* These are as cache_find() and cache_unpin(). */
extern bool cache_find_and_hold(const PageKey *key, PageVersion version, LongPin *pin);
extern void cache_let_go(const LongPin *pin);

/* Makes a long pin of the ordinary one in pin->image. */
extern void cache_hold(LongPin *pin);

/*
 * Returns the key check of a pinned image.  Callers write it without a lock, because a lost update
 * only delays a check.
 */
extern KeyCheck *cache_key_check(const Image *image);

/* Prefetches the metadata that cache_pin() or cache_unpin() will touch. */
extern void cache_prefetch(const Image *image);

/* Prefetches the metadata that cache_find() will touch, given a guess at the image's extent. */
extern void cache_prefetch_page(const PageKey *key, uint32 extent);

/* Returns the first of `count` ids that have never been used, for a private image. */
extern uint64 cache_new_ids(uint32 count);

/* Returns where a pinned image lies in the file of cache_images_fd(). */
extern uint64 cache_offset(const Image *image);

/* Does the same for an address within a pinned image. */
extern uint64 cache_offset_of(const void *address);

/* Returns where a pinned image lies in this process. */
extern const char *cache_address(const Image *image);

/* Returns the memfd that holds the images and nothing else, for a device service to map. */
extern int cache_images_fd(void);

/* Returns the totals that gpugist.stats shows. */
extern CacheUsage cache_usage(void);

#endif
