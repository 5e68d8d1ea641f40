#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "access/xact.h"
#include "common/hashfn.h"
#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "storage/lwlock.h"

#include "engine/arena.h"
#include "kernels/prefetch.h"
#include "tree/cache.h"
#include "tree/quota.h"

#define PIN_BITS 20
#define PIN_MASK ((UINT64CONST(1) << PIN_BITS) - 1)
#define BYTES_PER_BUCKET 4096

/*
 * Eviction is a clock sweep.  It passes over recently used images for GENTLE_STEPS steps.  It gives
 * up after two more rounds; or after MOST_STEPS, and one more for each BYTES_PER_STEP that are
 * wanted.
 */
#define GENTLE_STEPS 256
#define MOST_STEPS 1024
#define BYTES_PER_STEP (ARENA_GRANULE / 2)

#define NO_STATEMENT 0

typedef struct Entry
{
	pg_atomic_uint64 state; /* id << PIN_BITS | pins, so that one CAS checks the id and pins */
	PageVersion version;
	uint64 replaces;
	PageKey key;
	uint32 next;
	uint32 count;
	uint32 bytes;     /* as the arena rounds them */
	uint32 spared_by; /* see cache_spare(); written without the lock */
	KeyCheck key_check;
	JointPins joint;
	uint16 owner;
	bool listed; /* it is in its hash bucket; false once the page has a newer image */
	bool used;   /* the clock's reference bit, written without the lock */
} Entry;

typedef struct Header
{
	pg_atomic_uint64 last_id;
	uint64 evictions;
	Quotas quotas;
} Header;

/*
 * Both mappings, of the metadata and of the images, start as zeroes.  They are touched only as
 * images arrive, so an idle cache takes almost no memory.
 */
static struct
{
	LWLock *lock; /* guards the metadata except `state`; NULL in a private cache */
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

/* These are for assertions.  A private cache has no lock. */
#define LOCK_IS_HELD() (cache.lock == NULL || LWLockHeldByMe(cache.lock))
#define LOCK_IS_EXCLUSIVE() (cache.lock == NULL || LWLockHeldByMeInMode(cache.lock, LW_EXCLUSIVE))
#define IS_PINNED(image)                                                                           \
	((image)->extent != NO_EXTENT && entry_id(&cache.entries[(image)->extent]) == (image)->id &&   \
	 (pg_atomic_read_u64(&cache.entries[(image)->extent].state) & PIN_MASK) > 0)

/* Maps new shared memory.  It uses a memfd, because a full /dev/shm would cause SIGBUS. */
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
	metadata = memory_create("gpugist metadata", cache.metadata_bytes, &metadata_fd);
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
	Assert(cache.lock == NULL || !LWLockHeldByMe(cache.lock));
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

/*
 * Returns the link in the page's hash chain that holds its extent, or else the chain's final link.
 */
static uint32 *
link_to(const PageKey *key)
{
	uint32 *link = bucket_of(key);

	Assert(LOCK_IS_HELD());
	while (*link != NO_EXTENT && memcmp(&cache.entries[*link].key, key, sizeof(*key)) != 0)
		link = &cache.entries[*link].next;
	return link;
}

static uint64
entry_id(Entry *entry)
{
	return pg_atomic_read_u64(&entry->state) >> PIN_BITS;
}

/* Adds a pin, unless the entry now holds another image or its pin count would overflow. */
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

/*
 * Charges a new pin to the role's quota.  If the quota is full, it undoes the pin and returns
 * false.
 */
static bool
pin_charge(const Image *image)
{
	Entry *entry = &cache.entries[image->extent];

	if (quota_pin(entry->bytes))
		return true;
	pg_atomic_fetch_sub_u64(&entry->state, 1);
	return false;
}

/* The caller holds the lock, so the entry cannot be evicted between the lookup and the pin. */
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
	return found && pin_charge(image);
}

bool
cache_pin(const Image *image)
{
	Assert(image->extent != NO_EXTENT && image->id != 0);
	return entry_pin(image) && pin_charge(image);
}

void
cache_unpin(const Image *image)
{
	Assert(IS_PINNED(image));
	quota_unpin(cache.entries[image->extent].bytes);
	pg_atomic_fetch_sub_u64(&cache.entries[image->extent].state, 1);
}

void
cache_hold(LongPin *pin)
{
	Entry *entry = &cache.entries[pin->image.extent];

	Assert(IS_PINNED(&pin->image));
	pin->is_joint = quota_joint_make(&entry->joint, entry->bytes);
}

bool
cache_find_and_hold(const PageKey *key, PageVersion version, LongPin *pin)
{
	bool found;

	cache_lock(LW_SHARED);
	found = find_and_pin(key, version, &pin->image);
	cache_unlock();
	pin->is_joint = found && quota_joint_add(&cache.entries[pin->image.extent].joint);
	if (!found || pin->is_joint)
		return found;
	if (!pin_charge(&pin->image))
		return false;
	cache_hold(pin);
	return true;
}

void
cache_let_go(const LongPin *pin)
{
	Entry *entry = &cache.entries[pin->image.extent];

	Assert(IS_PINNED(&pin->image));
	if (pin->is_joint)
		quota_joint_unpin(&entry->joint, entry->bytes);
	else
		quota_unpin(entry->bytes);
	pg_atomic_fetch_sub_u64(&entry->state, 1);
}

KeyCheck *
cache_key_check(const Image *image)
{
	Assert(IS_PINNED(image));
	return &cache.entries[image->extent].key_check;
}

/* A parallel query's processes all get one number.  That another may have it too does no harm. */
static uint32
statement_number(void)
{
	return (uint32) GetCurrentStatementStartTimestamp() | 1;
}

void
cache_spare(const Image *image)
{
	Assert(IS_PINNED(image));
	cache.entries[image->extent].spared_by = statement_number();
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
	Assert(LOCK_IS_EXCLUSIVE());
	Assert(!entry->listed || &cache.entries[*link_to(&entry->key)] == entry);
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

	Assert(LOCK_IS_EXCLUSIVE());
	if (!pg_atomic_compare_exchange_u64(&entry->state, &unpinned, 0))
		return false;
	entry_unlist(entry);
	quota_release(entry->owner, entry->bytes);
	arena_give_back(cache.arena, extent);
	return true;
}

/* Says whether the sweep may evict an image.  A gentle one gives a used image another round. */
static bool
entry_yields(Entry *entry, uint32 statement, bool is_gentle)
{
	if (!quota_may_evict(entry->owner) ||
		(statement != NO_STATEMENT && entry->spared_by == statement))
		return false;
	if (entry->used && is_gentle)
	{
		entry->used = false;
		return false;
	}
	return (pg_atomic_read_u64(&entry->state) & PIN_MASK) == 0;
}

static void
neighbours_evict(uint32 first, uint32 last)
{
	uint32 end = arena_next(cache.arena, last);

	for (uint32 extent = first, next; extent != end; extent = next)
	{
		next = arena_next(cache.arena, extent);
		cache.header->evictions += evict_unless_pinned(extent);
	}
}

/*
 * Allocates an extent, evicting images if need be.  Returns NO_EXTENT if it cannot.  For an index
 * page, which has NO_STATEMENT, every image that yields goes.  For another, nothing is evicted
 * until enough neighbours have been found that can all go, so that a large image does not empty the
 * cache in vain.
 */
static uint32
take_by_evicting(Size bytes, uint32 statement)
{
	uint32 taken = arena_take(cache.arena, bytes), first = NO_EXTENT;
	Size steps = Min(MOST_STEPS + bytes / BYTES_PER_STEP,
					 GENTLE_STEPS + (Size) cache.arena->taken_count * 2);

	for (Size step = 0; taken == NO_EXTENT && step < steps && cache.arena->taken_count > 0; step++)
	{
		uint32 extent = arena_sweep(cache.arena);

		if (!entry_yields(&cache.entries[extent], statement, step < GENTLE_STEPS))
		{
			first = NO_EXTENT;
			continue;
		}
		if (first == NO_EXTENT ||
			arena_offset(cache.arena, extent) < arena_offset(cache.arena, first))
			first = extent;
		if (statement == NO_STATEMENT ||
			arena_span(cache.arena, first, extent) >= arena_rounded(bytes))
		{
			neighbours_evict(first, extent);
			first = NO_EXTENT;
			taken = arena_take(cache.arena, bytes);
		}
	}
	return taken;
}

/*
 * Unlists the page's current image, and evicts it unless it is pinned.  Returns its id, or 0 if
 * there is none.
 */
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

/*
 * Gives the image an extent, with one pin, and the first of `ids` new ids.  It is not listed yet.
 */
static bool
entry_take(Size bytes, uint32 ids, uint32 statement, Image *image)
{
	Entry *entry;

	Assert(LOCK_IS_EXCLUSIVE());
	image->extent = take_by_evicting(bytes, statement);
	if (image->extent == NO_EXTENT)
		return false;
	image->id = pg_atomic_fetch_add_u64(&cache.header->last_id, ids) + 1;

	entry = &cache.entries[image->extent];
	Assert(pg_atomic_read_u64(&entry->state) == 0 && !entry->listed);
	entry->replaces = image->replaces;
	entry->count = image->count;
	entry->spared_by = NO_STATEMENT;
	entry->key_check = (KeyCheck){0};
	entry->bytes = (uint32) arena_rounded(bytes);
	entry->owner = quota_hold(entry->bytes);
	pg_atomic_write_u64(&entry->state, image->id << PIN_BITS | 1);
	return true;
}

static void
entry_list(const PageKey *key, PageVersion version, const Image *image)
{
	Entry *entry = &cache.entries[image->extent];

	Assert(LOCK_IS_EXCLUSIVE() && *link_to(key) == NO_EXTENT);
	entry->key = *key;
	entry->version = version;
	entry->next = NO_EXTENT;
	entry->listed = true;
	*link_to(key) = image->extent;
}

static bool
insert_and_pin(const PageKey *key, PageVersion version, const void *data, Size bytes, Image *image)
{
	image->replaces = outdated_drop(key);
	if (!entry_take(bytes, 1, NO_STATEMENT, image))
		return false;
	memcpy(cache.images + cache_offset(image), data, bytes);
	entry_list(key, version, image);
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
	if (!pinned || !pin_charge(&added))
		return false;
	*image = added;
	return true;
}

char *
cache_reserve(Size bytes, uint32 ids, Image *image)
{
	bool charged, taken;

	*image = (Image){0};
	if (bytes > cache_largest_image())
		return NULL;
	cache_lock(LW_EXCLUSIVE);
	/* The pin is charged first, so that nothing is evicted for an image that could not be held. */
	charged = quota_pin(arena_rounded(bytes));
	taken = charged && entry_take(bytes, ids, statement_number(), image);
	cache_unlock();
	if (charged && !taken)
		quota_unpin(arena_rounded(bytes));
	return taken ? cache.images + cache_offset(image) : NULL;
}

/* Written through the file, a fresh page needs neither a fault nor clearing. */
void
cache_write(char *address, const void *data, Size bytes)
{
	if (pwrite(cache.fd, data, bytes, address - cache.images) != (ssize_t) bytes)
		memcpy(address, data, bytes);
}

void
cache_publish(const PageKey *key, PageVersion version, const Image *image)
{
	Assert(IS_PINNED(image));
	cache_lock(LW_EXCLUSIVE);
	outdated_drop(key);
	entry_list(key, version, image);
	cache_unlock();
}

void
cache_discard(const Image *image)
{
	cache_lock(LW_EXCLUSIVE);
	cache_unpin(image);
	evict_unless_pinned(image->extent);
	cache_unlock();
}

uint64
cache_new_ids(uint32 count)
{
	if (cache.header == NULL)
		cache_create();
	return pg_atomic_fetch_add_u64(&cache.header->last_id, count) + 1;
}

uint64
cache_offset(const Image *image)
{
	return arena_offset(cache.arena, image->extent);
}

const char *
cache_address(const Image *image)
{
	Assert(IS_PINNED(image));
	return cache.images + cache_offset(image);
}

uint64
cache_offset_of(const void *address)
{
	Assert((Size) ((const char *) address - cache.images) < cache.image_bytes);
	return (const char *) address - cache.images;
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
