/*
 * The image cache: shared by the cluster when the library is preloaded, else this session's own.
 *
 * It never decides that an image is current.  A caller reads the page's version under a share lock,
 * and gets an image only of that version.  A pinned image stays where it is.
 */
#ifndef GG_CACHE_H
#define GG_CACHE_H

#include "access/xlogdefs.h"
#include "storage/block.h"

#define CACHE_LOCK_NAME "gpugist"

/* File numbers are reused, and then the pg_class row is another.  The pg_index row need not be. */
typedef struct PageKey
{
	Oid tablespace, database, file;
	TransactionId class_xmin;
	uint32 layout; /* its id */
	BlockNumber block;
} PageKey;

/* A sorted build leaves every page at one LSN, so that alone does not tell a page from its refill.
 */
typedef struct PageVersion
{
	XLogRecPtr lsn;
	uint16 lower;
	uint16 dead_share; /* of entries marked LP_DEAD, in eighths; if not 0, the image lacks those */
} PageVersion;

typedef struct Image
{
	uint64 id;       /* never reused; 0 for no image */
	uint64 replaces; /* the page's image before this one, where that is known */
	uint32 extent;   /* its place in the cache, or 0 if it is private */
	uint32 count;
} Image;

typedef struct CacheUsage
{
	uint64 bytes, images, evictions;
} CacheUsage;

extern int cache_size_kb;

/* Marking entries as dead does not count as a change. */
static inline bool
page_version_equal(PageVersion a, PageVersion b)
{
	return a.lsn == b.lsn && a.lower == b.lower;
}

/* What all sessions know of whether the keys of a leaf's image fit their rows; see keys.h. */
typedef struct KeyCheck
{
	uint16 rows_fetched; /* for want of the check */
	bool done, passed;
} KeyCheck;

/* In the postmaster, at each start and after each crash. */
extern void cache_shmem_init(void);

/* These three pin the image when they return true, which quota.h may forbid. */
extern bool cache_find(const PageKey *key, PageVersion version, Image *image);
extern bool cache_pin(const Image *image);
/* Copies in an image of image->count entries.  False if everything in reach is pinned. */
extern bool cache_add(const PageKey *key, PageVersion version, const void *data, Size bytes,
					  Image *image);

extern void cache_unpin(const Image *image);

/* For a pinned image.  It is written without a lock, as a lost update only delays a check. */
extern KeyCheck *cache_key_check(const Image *image);

/* Makes a coming pin or unpin faster. */
extern void cache_prefetch(const Image *image);

/* The same for cache_find(), given a guess at the extent that it will find. */
extern void cache_prefetch_page(const PageKey *key, uint32 extent);

extern uint64 cache_new_id(void);
extern uint64 cache_offset(const Image *image);
extern const char *cache_address(const Image *image);

/* The memfd that holds the images and nothing else. */
extern int cache_images_fd(void);
extern CacheUsage cache_usage(void);

#endif
