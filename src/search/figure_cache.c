#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "compat.h"
#include "search/figure_cache.h"

/* A batch's work goes on in the part that a trim frees. */
#define KEPT_BY_A_TRIM 0.75

/* One chunk: this, the value, and the figure. */
typedef struct Known
{
	const struct varlena *value;
	GgFigure *figure;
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
	((a)->hash == (b)->hash && VARSIZE_ANY((a)->value) == VARSIZE_ANY((b)->value) &&               \
	 memcmp((a)->value, (b)->value, VARSIZE_ANY((a)->value)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct FigureCache
{
	const ValueReader *reader;
	MemoryContext memory, scrap;
	slots_hash *slots;
	List *all; /* oldest first */
	Size bytes, limit;
	uint64 batch;
	uint64 *built;
};

FigureCache *
figure_cache_create(const ValueReader *reader, Size limit, uint64 *built)
{
	FigureCache *cache = palloc(sizeof(FigureCache));

	*cache = (FigureCache){
		reader,
		GenerationContextCreate(CurrentMemoryContext, "gpugist figures", 0, 8 * 1024, 64 * 1024),
		AllocSetContextCreate(CurrentMemoryContext, "gpugist polygon", ALLOCSET_DEFAULT_SIZES),
		slots_create(CurrentMemoryContext, 64, NULL),
		.limit = limit,
		.built = built,
	};
	return cache;
}

static Known *
known_make(FigureCache *cache, Known wanted)
{
	MemoryContext before = MemoryContextSwitchTo(cache->scrap);
	Size value_bytes = VARSIZE_ANY(wanted.value);
	Polygon polygon;
	Size figure_size = cache->reader->polygon(PointerGetDatum(wanted.value), &polygon, &wanted.srid)
						   ? figure_bytes(&polygon)
						   : 0;
	Known *known;
	char *end;

	MemoryContextSwitchTo(cache->memory);
	wanted.bytes = sizeof(Known) + value_bytes + GG_ROW_BYTES + figure_size;
	known = memcpy(palloc_extended(wanted.bytes, MCXT_ALLOC_HUGE), &wanted, sizeof(Known));
	known->value = memcpy(known + 1, wanted.value, value_bytes);
	end = (char *) (known + 1) + value_bytes;
	known->figure = (GgFigure *) (end + (TYPEALIGN(GG_ROW_BYTES, end) - (uintptr_t) end));
	if (figure_size == 0 || !figure_build(known->figure, &polygon))
		known->figure = NULL;
	*cache->built += known->figure != NULL;
	cache->bytes += known->bytes;
	cache->all = lappend(cache->all, known);
	MemoryContextSwitchTo(before);
	MemoryContextReset(cache->scrap);
	return known;
}

const GgFigure *
figure_find(FigureCache *cache, Datum value, int32 *srid)
{
	Known wanted = {(const struct varlena *) DatumGetPointer(value)}, *known;
	Slot *slot;
	bool found;

	/* These point to memory, which may be used again for another value. */
	if (VARATT_IS_EXTERNAL(wanted.value) && !VARATT_IS_EXTERNAL_ONDISK(wanted.value))
		return NULL;
	wanted.hash = hash_bytes((const unsigned char *) wanted.value, (int) VARSIZE_ANY(wanted.value));
	slot = slots_lookup(cache->slots, &wanted);
	known = slot != NULL ? (Known *) slot->known : known_make(cache, wanted);
	if (slot == NULL)
		slots_insert(cache->slots, known, &found);
	known->used_in = cache->batch;
	*srid = known->srid;
	return known->figure;
}

bool
figure_cache_is_full(const FigureCache *cache)
{
	return cache->bytes > cache->limit;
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
figure_cache_trim(FigureCache *cache)
{
	int kept = 0;

	if (!figure_cache_is_full(cache))
		return;
	for (int i = 0; i < list_length(cache->all); i++)
	{
		Known *known = list_nth(cache->all, i);

		if (known->used_in + 1 < cache->batch)
			known_drop(cache, known);
		else
			lfirst(list_nth_cell(cache->all, kept++)) = known;
	}
	while (kept > 0 && (double) cache->bytes > KEPT_BY_A_TRIM * (double) cache->limit)
		known_drop(cache, list_nth(cache->all, --kept));
	cache->all = list_truncate(cache->all, kept);
}

void
figure_cache_age(FigureCache *cache)
{
	cache->batch++;
}
