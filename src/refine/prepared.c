#include "postgres.h"

#include "fmgr.h"
#include "lib/ilist.h"
#include "nodes/pg_list.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/arena.h"
#include "refine/prepared.h"
#include "refine/shared.h"

/* A trim frees the rest, so that a batch has room to go on. */
#define KEPT_BY_A_TRIM 0.75

/* One chunk holds this, a copy of the value, and the record if that is private. */
typedef struct Entry
{
	const struct varlena *value;
	const ValueReader *reader;
	PreparedForm form;
	uint32 hash;

	const Record *record; /* NULL if it was shared, and has been evicted */
	Image image;          /* of a shared record; else its extent is NO_EXTENT */
	dlist_node pin;       /* in `pins`, while that is held */
	PreparedCache *cache;
	uint32 holds;
	Size bytes;     /* with a shared record's, which bounds what a query keeps pinned */
	uint64 used_in; /* the round */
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
	uint64 drops; /* of entries, ever */
	MemoryContextCallback end;
};

/* The entries of all this session's caches whose records are pinned. */
static dlist_head pins = DLIST_STATIC_INIT(pins);

static void
entry_unpin(Entry *entry)
{
	dlist_delete(&entry->pin);
	cache_unpin(&entry->image);
}

/* A query may end, or fail, while it holds records.  NULL stands for every cache. */
static void
pins_release(void *cache)
{
	dlist_mutable_iter place;

	dlist_foreach_modify(place, &pins)
	{
		Entry *entry = dlist_container(Entry, pin, place.cur);

		if (cache == NULL || entry->cache == cache)
			entry_unpin(entry);
	}
}

static void
session_end(int code, Datum unused)
{
	pins_release(NULL);
}

PreparedCache *
prepared_cache_create(Size limit)
{
	static bool watches_exit;
	MemoryContext memory = GenerationContextCreate(
		CurrentMemoryContext, "gpugist prepared geometries", 0, 8 * 1024, 64 * 1024);
	PreparedCache *cache = palloc(sizeof(PreparedCache));

	*cache = (PreparedCache){
		memory,
		AllocSetContextCreate(CurrentMemoryContext, "gpugist polygon", ALLOCSET_DEFAULT_SIZES),
		slots_create(CurrentMemoryContext, 64, NULL),
		.limit = limit,
		.end = {pins_release, cache},
	};
	MemoryContextRegisterResetCallback(memory, &cache->end);
	if (!watches_exit)
		on_shmem_exit(session_end, 0);
	watches_exit = true;
	return cache;
}

/* Allocates an entry like `wanted`, with room for a private record of `record_size`. */
static Entry *
entry_allocate(PreparedCache *cache, const Entry *wanted, Size record_size)
{
	Size value_bytes = VARSIZE_ANY(wanted->value);
	Size bytes = sizeof(Entry) + value_bytes + GG_ROW_BYTES + record_size;
	Entry *entry = memcpy(MemoryContextAllocHuge(cache->memory, bytes), wanted, sizeof(Entry));
	char *end = (char *) (entry + 1) + value_bytes;

	entry->value = memcpy(entry + 1, wanted->value, value_bytes);
	entry->record = (Record *) (end + (TYPEALIGN(GG_ROW_BYTES, end) - (uintptr_t) end));
	entry->cache = cache;
	entry->bytes = bytes;
	return entry;
}

/* Finds or builds the record, and makes its entry.  A shared record is left pinned. */
static Entry *
entry_make(const PreparedHolder *holder, const Entry *wanted)
{
	Datum value = PointerGetDatum(wanted->value);
	RecordName name;
	bool shares = holder->shares && record_name(wanted->reader, value, wanted->form, &name);
	Entry *entry = shares ? entry_allocate(holder->cache, wanted, 0) : NULL;
	const Record *record = shares ? shared_find(&name, value, &entry->image) : NULL;

	if (record == NULL)
	{
		Draft draft = draft_read(wanted->reader, value, wanted->form);

		record = shares ? shared_build(&name, value, &draft, &entry->image) : NULL;
		if (record == NULL)
		{
			if (entry != NULL)
				pfree(entry);
			entry = entry_allocate(holder->cache, wanted, record_bytes(&draft.head));
			record_build((Record *) entry->record, &draft);
		}
		*holder->built += (record != NULL ? record : entry->record)->data_bytes > 0;
	}
	if (record != NULL)
	{
		entry->record = record;
		entry->bytes += record_bytes(record);
		dlist_push_head(&pins, &entry->pin);
	}
	return entry;
}

static Entry *
entry_add(const PreparedHolder *holder, const Entry *wanted)
{
	PreparedCache *cache = holder->cache;
	MemoryContext before = MemoryContextSwitchTo(cache->work_memory);
	Entry *entry = entry_make(holder, wanted);
	bool found;

	MemoryContextSwitchTo(cache->memory);
	cache->bytes += entry->bytes;
	cache->all = lappend(cache->all, entry);
	slots_insert(cache->slots, entry, &found);
	MemoryContextSwitchTo(before);
	MemoryContextReset(cache->work_memory);
	return entry;
}

/* Pins an entry's record if that is shared.  Returns false if it has been evicted. */
static bool
entry_ready(PreparedCache *cache, Entry *entry)
{
	if (entry->holds > 0 || entry->image.extent == NO_EXTENT)
		return true;
	if (cache_pin(&entry->image))
	{
		dlist_push_head(&pins, &entry->pin);
		return true;
	}
	/* The next trim frees it. */
	slots_delete(cache->slots, entry);
	entry->record = NULL;
	return false;
}

static PreparedGeometry
entry_hold(PreparedHolder *holder, Entry *entry)
{
	MemoryContext before = MemoryContextSwitchTo(holder->cache->slots->ctx);

	holder->held = lappend(holder->held, entry);
	MemoryContextSwitchTo(before);
	entry->holds++;
	entry->used_in = holder->cache->round;
	return record_geometry(entry->record);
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
	return (Entry){(const struct varlena *) DatumGetPointer(value), holder->reader, form,
				   value_hash(value)};
}

PreparedGeometry
prepared_hold(PreparedHolder *holder, Datum value, PreparedForm form)
{
	Entry wanted;
	Slot *slot;

	if (has_no_identity(value))
		return (PreparedGeometry){0};
	wanted = entry_wanted(holder, value, form);
	slot = slots_lookup(holder->cache->slots, &wanted);
	return entry_hold(holder, slot != NULL && entry_ready(holder->cache, (Entry *) slot->entry)
								  ? (Entry *) slot->entry
								  : entry_add(holder, &wanted));
}

PreparedHint
prepared_hint(const PreparedHolder *holder)
{
	return (PreparedHint){holder->held != NIL ? llast(holder->held) : NULL, holder->cache->drops};
}

bool
prepared_hold_again(PreparedHolder *holder, PreparedHint hint, PreparedGeometry *prepared)
{
	Entry *entry = hint.entry;

	if (entry == NULL || hint.drops != holder->cache->drops || entry->record == NULL ||
		!entry_ready(holder->cache, entry))
		return false;
	*prepared = entry_hold(holder, entry);
	return true;
}

void
prepared_release(PreparedHolder *holder)
{
	ListCell *cell;

	foreach(cell, holder->held)
	{
		Entry *entry = lfirst(cell);

		if (--entry->holds == 0 && entry->image.extent != NO_EXTENT)
			entry_unpin(entry);
	}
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
	if (entry->record != NULL)
		slots_delete(cache->slots, entry);
	cache->bytes -= entry->bytes;
	cache->drops++;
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
				(stale_only ? entry->record != NULL && entry->used_in + 1 >= cache->round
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
