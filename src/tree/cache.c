#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "storage/lwlock.h"

#include "engine/arena.h"
#include "engine/prefetch.h"
#include "tree/cache.h"
#include "tree/quota.h"

#define PIN_BITS 20
#define BYTES_PER_BUCKET 4096

/* An eviction sweep honours recent use for its first steps, and gives up after the second number.
 */
#define GENTLE_STEPS 256
#define MOST_STEPS 1024

typedef struct Entry
{
	pg_atomic_uint64 state; /* the id above the pin count, so that one swap checks and pins */
	PageVersion version;
	uint64 replaces;
	PageKey key;
	uint32 next;
	uint32 count;
	uint32 bytes; /* as the arena rounds them */
	KeyCheck key_check;
	uint16 owner;
	bool listed; /* in its bucket: not once its page has a newer image */
	bool used;   /* a hint, written without the lock */
} Entry;

typedef struct Header
{
	pg_atomic_uint64 last_id;
	uint64 evictions;
	Quotas quotas;
} Header;

/* The books start as zeroes and are touched only as images arrive; so are the images. */
static struct
{
	LWLock *lock; /* over all the books but `state`; NULL in a session's own cache */
	Header *header;
	Size metadata_bytes;
	uint32 *buckets;
	uint32 bucket_mask;
	Entry *entries;
	Arena *arena;
	char *images;
	Size image_bytes;
	int fd;
} cache;

int cache_size_kb = 1024 * 1024;

/* A memfd, since a full /dev/shm would be a SIGBUS. */
static char *
memory_create(const char *name, Size bytes, int *fd)
{
	void *memory = MAP_FAILED;
	int cause;

	*fd = memfd_create(name, MFD_CLOEXEC);
	if (*fd >= 0 && ftruncate(*fd, (off_t) bytes) == 0)
		memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	if (memory != MAP_FAILED)
		return memory;
	cause = errno;
	close(*fd);
	errno = cause;
	ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("could not map %zu bytes for the gpugist image cache: %m", bytes),
			errhint("Lower gpugist.cache_size."));
}

static void
cache_create(void)
{
	Size bytes = (Size) cache_size_kb * 1024;
	uint32 buckets = pg_nextpower2_32((uint32) (bytes / BYTES_PER_BUCKET));
	Size entries_at = sizeof(Header) + buckets * sizeof(uint32);
	Size arena_at = entries_at + arena_extent_limit(bytes) * sizeof(Entry);
	char *metadata;
	int metadata_fd;

	if (cache.images != NULL)
	{
		munmap(cache.images, cache.image_bytes);
		close(cache.fd);
	}
	if (cache.header != NULL)
		munmap(cache.header, cache.metadata_bytes);
	memset(&cache, 0, sizeof(cache));

	cache.images = memory_create("gpugist images", bytes, &cache.fd);
	cache.image_bytes = bytes;
	(void) madvise(cache.images, bytes, MADV_HUGEPAGE);
	cache.metadata_bytes = arena_at + arena_size(bytes);
	metadata = memory_create("gpugist books", cache.metadata_bytes, &metadata_fd);
	close(metadata_fd);
	cache.header = (Header *) metadata;
	cache.buckets = (uint32 *) (metadata + sizeof(Header));
	cache.bucket_mask = buckets - 1;
	cache.entries = (Entry *) (metadata + entries_at);
	cache.arena = (Arena *) (metadata + arena_at);
	arena_init(cache.arena, bytes);
	quota_attach(&cache.header->quotas, bytes);
}

void
cache_shmem_init(void)
{
	cache_create();
	cache.lock = &GetNamedLWLockTranche(CACHE_LOCK_NAME)->lock;
}

static void
cache_lock(LWLockMode mode)
{
	if (cache.header == NULL)
		cache_create();
	if (cache.lock != NULL)
		LWLockAcquire(cache.lock, mode);
}

static void
cache_unlock(void)
{
	if (cache.lock != NULL)
		LWLockRelease(cache.lock);
}

static inline uint32 *
bucket_of(const PageKey *key)
{
	return &cache.buckets[(murmurhash32(key->database + murmurhash32(key->file)) + key->block) &
						  cache.bucket_mask];
}

void
cache_prefetch_page(const PageKey *key, uint32 extent)
{
	if (extent == NO_EXTENT)
		return;
	PREFETCH(bucket_of(key));
	PREFETCH(&cache.entries[extent], 1);
	PREFETCH((char *) &cache.entries[extent + 1] - 1, 1);
}

/* The link that holds the page's extent, or that ends its bucket. */
static uint32 *
link_to(const PageKey *key)
{
	uint32 *link = bucket_of(key);

	while (*link != NO_EXTENT && memcmp(&cache.entries[*link].key, key, sizeof(*key)) != 0)
		link = &cache.entries[*link].next;
	return link;
}

static uint64
entry_id(Entry *entry)
{
	return pg_atomic_read_u64(&entry->state) >> PIN_BITS;
}

static bool
entry_pin(const Image *image)
{
	Entry *entry = &cache.entries[image->extent];
	uint64 state = pg_atomic_read_u64(&entry->state);

	while ((state + 1) >> PIN_BITS == image->id && state >> PIN_BITS == image->id)
		if (pg_atomic_compare_exchange_u64(&entry->state, &state, state + 1))
		{
			entry->used = true;
			return true;
		}
	return false;
}

/* Counts a pin towards the role's quota, or takes it back. */
static bool
pin_keep(const Image *image)
{
	Entry *entry = &cache.entries[image->extent];

	if (quota_pin(entry->bytes))
		return true;
	pg_atomic_fetch_sub_u64(&entry->state, 1);
	return false;
}

/* With the lock held, nothing is evicted. */
static bool
find_and_pin(const PageKey *key, PageVersion version, Image *image)
{
	uint32 extent = *link_to(key);
	Entry *entry = &cache.entries[extent];

	if (extent == NO_EXTENT || !page_version_equal(entry->version, version) ||
		entry->version.dead_share != version.dead_share)
		return false;
	*image = (Image){entry_id(entry), entry->replaces, extent, entry->count};
	return entry_pin(image);
}

bool
cache_find(const PageKey *key, PageVersion version, Image *image)
{
	bool found;

	cache_lock(LW_SHARED);
	found = find_and_pin(key, version, image);
	cache_unlock();
	return found && pin_keep(image);
}

bool
cache_pin(const Image *image)
{
	return entry_pin(image) && pin_keep(image);
}

void
cache_unpin(const Image *image)
{
	quota_unpin(cache.entries[image->extent].bytes);
	pg_atomic_fetch_sub_u64(&cache.entries[image->extent].state, 1);
}

KeyCheck *
cache_key_check(const Image *image)
{
	return &cache.entries[image->extent].key_check;
}

void
cache_prefetch(const Image *image)
{
	if (image->extent != NO_EXTENT)
		PREFETCH(&cache.entries[image->extent], 1);
}

static void
entry_unlist(Entry *entry)
{
	if (entry->listed)
		*link_to(&entry->key) = entry->next;
	entry->listed = false;
	entry->used = false;
}

static bool
evict_unless_pinned(uint32 extent)
{
	Entry *entry = &cache.entries[extent];
	uint64 unpinned = entry_id(entry) << PIN_BITS;

	if (!pg_atomic_compare_exchange_u64(&entry->state, &unpinned, 0))
		return false;
	entry_unlist(entry);
	quota_release(entry->owner, entry->bytes);
	arena_give_back(cache.arena, extent);
	return true;
}

static uint32
take_by_evicting(Size bytes)
{
	uint32 taken = arena_take(cache.arena, bytes);

	for (int step = 0; taken == NO_EXTENT && step < MOST_STEPS; step++)
	{
		uint32 extent = arena_sweep(cache.arena);

		if (!quota_may_evict(cache.entries[extent].owner))
			continue;
		if (cache.entries[extent].used && step < GENTLE_STEPS)
			cache.entries[extent].used = false;
		else if (evict_unless_pinned(extent))
		{
			cache.header->evictions++;
			taken = arena_take(cache.arena, bytes);
		}
	}
	return taken;
}

/* Drops the page's image of another version, and returns its id. */
static uint64
outdated_drop(const PageKey *key)
{
	uint32 extent = *link_to(key);
	uint64 id;

	if (extent == NO_EXTENT)
		return 0;
	id = entry_id(&cache.entries[extent]);
	entry_unlist(&cache.entries[extent]);
	evict_unless_pinned(extent);
	return id;
}

static bool
insert_and_pin(const PageKey *key, PageVersion version, const void *data, Size bytes, Image *image)
{
	Entry *entry;

	image->replaces = outdated_drop(key);
	image->extent = take_by_evicting(bytes);
	if (image->extent == NO_EXTENT)
		return false;
	image->id = cache_new_id();
	memcpy(cache.images + cache_offset(image), data, bytes);

	entry = &cache.entries[image->extent];
	entry->key = *key;
	entry->version = version;
	entry->replaces = image->replaces;
	entry->count = image->count;
	entry->key_check = (KeyCheck){0};
	entry->bytes = (uint32) arena_rounded(bytes);
	entry->owner = quota_hold(entry->bytes);
	entry->next = NO_EXTENT;
	entry->listed = true;
	pg_atomic_write_u64(&entry->state, image->id << PIN_BITS | 1);
	*link_to(key) = image->extent;
	return true;
}

bool
cache_add(const PageKey *key, PageVersion version, const void *data, Size bytes, Image *image)
{
	Image added = *image;
	bool pinned;

	cache_lock(LW_EXCLUSIVE);
	pinned =
		find_and_pin(key, version, &added) || insert_and_pin(key, version, data, bytes, &added);
	cache_unlock();
	image->replaces = added.replaces;
	if (!pinned || !pin_keep(&added))
		return false;
	*image = added;
	return true;
}

uint64
cache_new_id(void)
{
	if (cache.header == NULL)
		cache_create();
	return pg_atomic_add_fetch_u64(&cache.header->last_id, 1);
}

uint64
cache_offset(const Image *image)
{
	return arena_offset(cache.arena, image->extent);
}

const char *
cache_address(const Image *image)
{
	return cache.images + cache_offset(image);
}

int
cache_images_fd(void)
{
	return cache.fd;
}

CacheUsage
cache_usage(void)
{
	CacheUsage usage;

	cache_lock(LW_SHARED);
	usage =
		(CacheUsage){cache.arena->taken_bytes, cache.arena->taken_count, cache.header->evictions};
	cache_unlock();
	return usage;
}
