#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "compat.h"
#include "refine/packing.h"
#include "refine/prepared.h"

/* A trim frees the rest, so that a batch has room to go on. */
#define KEPT_BY_A_TRIM 0.75

/* One chunk holds this, a copy of the value, and its prepared form. */
typedef struct Entry
{
	const struct varlena *value;
	const ValueReader *reader;
	PreparedForm form;
	void *data;
	uint32 holds;
	Size bytes;
	uint64 used_in; /* the round */
	uint32 hash;
	int32 srid;
} Entry;

typedef struct Slot
{
	const Entry *entry;
	char status;
} Slot;

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE const Entry *
#define SH_KEY entry
#define SH_HASH_KEY(table, key) (key)->hash
#define SH_EQUAL(table, a, b)                                                                      \
	((a)->hash == (b)->hash && (a)->reader == (b)->reader && (a)->form == (b)->form &&             \
	 VARSIZE_ANY((a)->value) == VARSIZE_ANY((b)->value) &&                                         \
	 memcmp((a)->value, (b)->value, VARSIZE_ANY((a)->value)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct PreparedCache
{
	MemoryContext memory, work_memory;
	slots_hash *slots;
	List *all; /* oldest first */
	Size bytes, limit;
	uint64 round, stamp;
};

PreparedCache *
prepared_cache_create(Size limit)
{
	PreparedCache *cache = palloc(sizeof(PreparedCache));

	*cache = (PreparedCache){
		GenerationContextCreate(CurrentMemoryContext, "gpugist prepared geometries", 0, 8 * 1024,
								64 * 1024),
		AllocSetContextCreate(CurrentMemoryContext, "gpugist polygon", ALLOCSET_DEFAULT_SIZES),
		slots_create(CurrentMemoryContext, 64, NULL),
		.limit = limit,
	};
	return cache;
}

/* Reads an entry's value and its SRID, and returns the size of its prepared form; 0 if it has none.
 */
static Size
value_read(Entry *entry, Geometry *geometry)
{
	Datum value = PointerGetDatum(entry->value);

	if (entry->form == FORM_PACKED)
		return entry->reader->geometry(value, geometry, NULL, &entry->srid)
				   ? geometry_bytes(geometry)
				   : 0;
	return entry->reader->polygon(value, &geometry->paths, &entry->srid)
			   ? edge_index_bytes(&geometry->paths)
			   : 0;
}

static Entry *
entry_make(PreparedCache *cache, Entry wanted)
{
	MemoryContext before = MemoryContextSwitchTo(cache->work_memory);
	Size value_bytes = VARSIZE_ANY(wanted.value);
	Geometry geometry;
	Size data_bytes = value_read(&wanted, &geometry);
	Entry *entry;
	char *end;

	MemoryContextSwitchTo(cache->memory);
	wanted.bytes = sizeof(Entry) + value_bytes + GG_ROW_BYTES + data_bytes;
	entry = memcpy(palloc_extended(wanted.bytes, MCXT_ALLOC_HUGE), &wanted, sizeof(Entry));
	entry->value = memcpy(entry + 1, wanted.value, value_bytes);
	end = (char *) (entry + 1) + value_bytes;
	entry->data = end + (TYPEALIGN(GG_ROW_BYTES, end) - (uintptr_t) end);
	if (data_bytes == 0 ||
		!(entry->form == FORM_PACKED ? geometry_prepare(entry->data, &geometry)
									 : edge_index_build(entry->data, &geometry.paths)))
		entry->data = NULL;
	cache->bytes += entry->bytes;
	cache->all = lappend(cache->all, entry);
	MemoryContextSwitchTo(before);
	MemoryContextReset(cache->work_memory);
	return entry;
}

/* Indirect and expanded values point to memory, which may be used again for another value. */
static bool
has_no_identity(Datum value)
{
	return VARATT_IS_EXTERNAL(DatumGetPointer(value)) &&
		   !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

static Entry
entry_wanted(const PreparedHolder *holder, Datum value, PreparedForm form)
{
	const struct varlena *bytes = (const struct varlena *) DatumGetPointer(value);

	return (Entry){bytes, holder->reader, form,
				   .hash = hash_bytes((const unsigned char *) bytes, (int) VARSIZE_ANY(bytes))};
}

PreparedGeometry
prepared_hold(PreparedHolder *holder, Datum value, PreparedForm form)
{
	PreparedCache *cache = holder->cache;
	Entry wanted, *entry;
	MemoryContext before;
	Slot *slot;
	bool found;

	if (has_no_identity(value))
		return (PreparedGeometry){0};
	wanted = entry_wanted(holder, value, form);
	slot = slots_lookup(cache->slots, &wanted);
	entry = slot != NULL ? (Entry *) slot->entry : entry_make(cache, wanted);
	if (slot == NULL)
		slots_insert(cache->slots, entry, &found);
	*holder->built += slot == NULL && entry->data != NULL;
	before = MemoryContextSwitchTo(cache->slots->ctx);
	holder->held = lappend(holder->held, entry);
	MemoryContextSwitchTo(before);
	entry->holds++;
	entry->used_in = cache->round;
	return (PreparedGeometry){entry->data, entry->srid};
}

void
prepared_release(PreparedHolder *holder)
{
	ListCell *cell;

	foreach(cell, holder->held)
		((Entry *) lfirst(cell))->holds--;
	list_free(holder->held);
	holder->held = NIL;
}

bool
prepared_cache_is_full(const PreparedCache *cache)
{
	return cache->bytes > cache->limit;
}

bool
prepared_lacks_room(const PreparedHolder *holder, Datum value, PreparedForm form)
{
	Entry wanted;

	if (!prepared_cache_is_full(holder->cache) || has_no_identity(value))
		return false;
	wanted = entry_wanted(holder, value, form);
	return slots_lookup(holder->cache->slots, &wanted) == NULL;
}

static void
entry_drop(PreparedCache *cache, Entry *entry)
{
	Assert(entry->holds == 0);
	slots_delete(cache->slots, entry);
	cache->bytes -= entry->bytes;
	pfree(entry);
}

/*
 * Batches go through the same polygons in the same order, so that the least recently used would be
 * the next one wanted.  After the stale ones, it is the newest that go.
 */
void
prepared_cache_trim(PreparedCache *cache)
{
	int kept = 0;

	for (int stale_only = 1; stale_only >= 0; stale_only--)
		for (int i = list_length(cache->all) - 1; i >= 0; i--)
		{
			Entry *entry = list_nth(cache->all, i);

			if (entry == NULL || entry->holds > 0 ||
				(stale_only ? entry->used_in + 1 >= cache->round
							: (double) cache->bytes <= KEPT_BY_A_TRIM * (double) cache->limit))
				continue;
			entry_drop(cache, entry);
			lfirst(list_nth_cell(cache->all, i)) = NULL;
		}
	for (int i = 0; i < list_length(cache->all); i++)
		if (list_nth(cache->all, i) != NULL)
			lfirst(list_nth_cell(cache->all, kept++)) = list_nth(cache->all, i);
	cache->all = list_truncate(cache->all, kept);
}

void
prepared_cache_age(PreparedCache *cache, uint64 stamp)
{
	cache->round += cache->stamp != stamp;
	cache->stamp = stamp;
}
