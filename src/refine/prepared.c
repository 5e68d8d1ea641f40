#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "compat.h"
#include "refine/prepared.h"

/* A batch's work goes on in the part that a trim frees. */
#define KEPT_BY_A_TRIM 0.75

/* One chunk: this, the value, and the figure. */
typedef struct Known
{
	const struct varlena *value;
	const ValueReader *reader;
	GgEdgeIndex *edges;
	uint32 holds;
	Size bytes;
	uint64 used_in;
	uint32 hash;
	int32 srid;
} Known;

typedef struct Slot
{
	const Known *known;
	char status;
} Slot;

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE const Known *
#define SH_KEY known
#define SH_HASH_KEY(table, key) (key)->hash
#define SH_EQUAL(table, a, b)                                                                      \
	((a)->hash == (b)->hash && (a)->reader == (b)->reader &&                                       \
	 VARSIZE_ANY((a)->value) == VARSIZE_ANY((b)->value) &&                                         \
	 memcmp((a)->value, (b)->value, VARSIZE_ANY((a)->value)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct FigureCache
{
	MemoryContext memory, scrap;
	slots_hash *slots;
	List *all; /* oldest first */
	Size bytes, limit;
	uint64 batch, round;
};

FigureCache *
edge_index_cache_create(Size limit)
{
	FigureCache *cache = palloc(sizeof(FigureCache));

	*cache = (FigureCache){
		GenerationContextCreate(CurrentMemoryContext, "gpugist figures", 0, 8 * 1024, 64 * 1024),
		AllocSetContextCreate(CurrentMemoryContext, "gpugist polygon", ALLOCSET_DEFAULT_SIZES),
		slots_create(CurrentMemoryContext, 64, NULL),
		.limit = limit,
	};
	return cache;
}

static Known *
known_make(FigureCache *cache, Known wanted)
{
	MemoryContext before = MemoryContextSwitchTo(cache->scrap);
	Size value_bytes = VARSIZE_ANY(wanted.value);
	Polygon polygon;
	Size edge_index_size =
		wanted.reader->polygon(PointerGetDatum(wanted.value), &polygon, &wanted.srid)
			? edge_index_bytes(&polygon)
			: 0;
	Known *known;
	char *end;

	MemoryContextSwitchTo(cache->memory);
	wanted.bytes = sizeof(Known) + value_bytes + GG_ROW_BYTES + edge_index_size;
	known = memcpy(palloc_extended(wanted.bytes, MCXT_ALLOC_HUGE), &wanted, sizeof(Known));
	known->value = memcpy(known + 1, wanted.value, value_bytes);
	end = (char *) (known + 1) + value_bytes;
	known->edges = (GgEdgeIndex *) (end + (TYPEALIGN(GG_ROW_BYTES, end) - (uintptr_t) end));
	if (edge_index_size == 0 || !edge_index_build(known->edges, &polygon))
		known->edges = NULL;
	cache->bytes += known->bytes;
	cache->all = lappend(cache->all, known);
	MemoryContextSwitchTo(before);
	MemoryContextReset(cache->scrap);
	return known;
}

/* These point to memory, which may be used again for another value. */
static bool
has_no_identity(Datum value)
{
	return VARATT_IS_EXTERNAL(DatumGetPointer(value)) &&
		   !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

static Known
known_wanted(const FigureUser *user, Datum value)
{
	const struct varlena *bytes = (const struct varlena *) DatumGetPointer(value);

	return (Known){bytes, user->reader,
				   .hash = hash_bytes((const unsigned char *) bytes, (int) VARSIZE_ANY(bytes))};
}

const GgEdgeIndex *
edge_index_find(FigureUser *user, Datum value, int32 *srid)
{
	FigureCache *cache = user->cache;
	Known wanted, *known;
	MemoryContext before;
	Slot *slot;
	bool found;

	if (has_no_identity(value))
		return NULL;
	wanted = known_wanted(user, value);
	slot = slots_lookup(cache->slots, &wanted);
	known = slot != NULL ? (Known *) slot->known : known_make(cache, wanted);
	if (slot == NULL)
		slots_insert(cache->slots, known, &found);
	*user->built += slot == NULL && known->edges != NULL;
	before = MemoryContextSwitchTo(cache->slots->ctx);
	user->held = lappend(user->held, known);
	MemoryContextSwitchTo(before);
	known->holds++;
	known->used_in = cache->batch;
	*srid = known->srid;
	return known->edges;
}

void
edge_indexes_release(FigureUser *user)
{
	ListCell *cell;

	foreach(cell, user->held)
		((Known *) lfirst(cell))->holds--;
	list_free(user->held);
	user->held = NIL;
}

bool
edge_index_cache_is_full(const FigureCache *cache)
{
	return cache->bytes > cache->limit;
}

bool
edge_index_lacks_room(const FigureUser *user, Datum value)
{
	Known wanted;

	if (!edge_index_cache_is_full(user->cache) || has_no_identity(value))
		return false;
	wanted = known_wanted(user, value);
	return slots_lookup(user->cache->slots, &wanted) == NULL;
}

static void
known_drop(FigureCache *cache, Known *known)
{
	slots_delete(cache->slots, known);
	cache->bytes -= known->bytes;
	pfree(known);
}

/*
 * Batches go through the same polygons in the same order, so that the least recently used would be
 * the next one wanted.  After the stale ones, it is the newest that go.
 */
void
edge_index_cache_trim(FigureCache *cache)
{
	int kept = 0;

	for (int stale_only = 1; stale_only >= 0; stale_only--)
		for (int i = list_length(cache->all) - 1; i >= 0; i--)
		{
			Known *known = list_nth(cache->all, i);

			if (known == NULL || known->holds > 0 ||
				(stale_only ? known->used_in + 1 >= cache->batch
							: (double) cache->bytes <= KEPT_BY_A_TRIM * (double) cache->limit))
				continue;
			known_drop(cache, known);
			lfirst(list_nth_cell(cache->all, i)) = NULL;
		}
	for (int i = 0; i < list_length(cache->all); i++)
		if (list_nth(cache->all, i) != NULL)
			lfirst(list_nth_cell(cache->all, kept++)) = list_nth(cache->all, i);
	cache->all = list_truncate(cache->all, kept);
}

void
edge_index_cache_age(FigureCache *cache, uint64 round)
{
	cache->batch += cache->round != round;
	cache->round = round;
}
