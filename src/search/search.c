#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "device/link.h"
#include "engine/clock.h"
#include "engine/order.h"
#include "common/pause.h"
#include "common/memory.h"
#include "dispatch/dispatcher.h"
#include "dispatch/route.h"
#include "search/recheck.h"

#define FEWEST_HITS MOST_KEPT
#define MOST_HITS (1 << 21)

uint32
search_hit_room(const SearchSpec *spec)
{
	Size bytes = sizeof(GgHit) + 2 * sizeof(uint64) + spec->caller_bytes_per_hit +
				 spec_key_size(spec) + (spec->dfs_batch ? sizeof(double) : 0);

	return (uint32) Max(FEWEST_HITS, Min(spec->hit_bytes / bytes, MOST_HITS));
}

Search *
search_create(const SearchSpec *spec, CostClient *client)
{
	double began = clock_seconds();
	Search *search = palloc0(sizeof(Search));
	Size key_size = spec_key_size(spec);
	Size distance_size = spec->dfs_batch ? sizeof(double) : 0;

	/* Memory that no hit reaches is never touched. */
	search->found.room = search_hit_room(spec);
	search->found.hits = batch_array(search->found.room * sizeof(GgHit));
	search->keys = batch_array(search->found.room * key_size);
	search->distances = batch_array(search->found.room * distance_size);

	search->map = spec->index_only || spec->counts_hits ? palloc0(sizeof(MapReader)) : NULL;

	search->spec = spec;
	search->memory = CurrentMemoryContext;
	search->scratch_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist scratch", ALLOCSET_SMALL_SIZES);
	search->view = view_create(spec->index, spec->terms.layout, spec->snapshot, spec->image_bytes,
							   spec->counts->of);
	if (spec->terms.orders_special_keys)
		search->view->watched_flags = GG_ENTRY_SOME_NONE(spec->terms.query.order.column);
	search->client = client;
	search->fresh = true;
	search->loading_seconds = clock_seconds() - began;
	return search;
}

Search *
search_create_beside(const Search *search)
{
	Search *beside = memcpy(palloc(sizeof(Search)), search, sizeof(Search));
	SearchSpec *spec = memcpy(palloc(sizeof(SearchSpec)), search->spec, sizeof(SearchSpec));

	spec->index_only = false;
	spec->decline = NULL;
	beside->spec = spec;
	beside->traversal = NULL;
	beside->found = (HitList){batch_array(MOST_KEPT * sizeof(GgHit)), 0, MOST_KEPT};
	beside->distances = palloc(MOST_KEPT * sizeof(double));
	beside->scratch_room = MOST_KEPT + 1;
	beside->scratch = palloc(beside->scratch_room * sizeof(uint64[2]));
	return beside;
}

void
search_end(Search *search)
{
	if (search->map != NULL)
		map_release(search->map);
}

uint64 *
search_scratch(Search *search, uint32 count)
{
	if (count >= search->scratch_room)
	{
		MemoryContext before = MemoryContextSwitchTo(search->scratch_memory);

		MemoryContextReset(search->scratch_memory);
		search->scratch_room = count + count / 8 + 1;
		search->scratch = batch_array(search->scratch_room * sizeof(uint64[2]));
		MemoryContextSwitchTo(before);
	}
	return search->scratch;
}

void
search_make_room(Search *search)
{
	offload_drain(search);
	hits_settle(search);
	view_drop_images(search->view);
	search->dropped_images = true;
}

void
search_deliver(Search *search)
{
	double began = clock_seconds();

	hits_settle(search);
	if (search->overflowed)
		return;
	search->spec->deliver(search->spec->caller, search->delivered);
	trace_add((Event){EVENT_FETCH, CPU_ROUTE, .index = search->client->index, .began = began,
					  .seconds = clock_seconds() - began,
					  .load.of[TERM_HITS] = search->found.count - search->delivered});
	search->delivered = search->found.count;
}

static void
search_abort(int code, Datum search)
{
	links_abandon();
	view_unpin(((Search *) DatumGetPointer(search))->view);
}

/* A traversal's stack is large, and a join may have hundreds of partitions, so none keeps one. */
static void
traversal_begin(Search *search)
{
	Size bytes = search->query.keep > 0 ? sizeof(DfsBatch) : sizeof(Bfs) + PG_CACHE_LINE_SIZE;

	if (search->traversal != NULL)
		pfree(search->traversal);
	search->traversal = MemoryContextAlloc(search->memory, bytes);
	search->dfs_batch = search->traversal;
	search->bfs = (Bfs *) ((char *) search->traversal +
						   (CACHELINEALIGN(search->traversal) - (uintptr_t) search->traversal));
}

static void
traversal_end(Search *search)
{
	pfree(search->traversal);
	search->traversal = NULL;
}

static void
routes_run(Search *search, uint32 *ids, uint32 count)
{
	DeviceSet devices = route_choose();

	cost_model_prepare(devices);
	if (chosen_devices.words & WORD_AUTO)
		search_as_scheduled(search, devices, ids, count);
	else if (devices != 0)
		search_on_devices(search, devices, ids, count);
	else
		search_on_cpu(search, ids, count);
	if (!search->overflowed)
		hits_settle(search);
}

static void
loading_report(Search *search, const uint64 *before, double began)
{
	const uint64 *after = search->spec->counts->of;
	Load load = {{
		[TERM_FIXED] = search->fresh,
		[TERM_PAGES] = (double) (after[COUNT_PAGES_CHECKED] - before[COUNT_PAGES_CHECKED]),
		[TERM_PAGED_BYTES] = (double) (after[COUNT_PAGES_IMAGED] - before[COUNT_PAGES_IMAGED]) *
							 search->client->key.page_bytes,
	}};

	if (load.of[TERM_PAGES] > 0)
		client_learn(search->client, (Event){EVENT_LOADING, CPU_ROUTE, .began = began,
											 .seconds = search->loading_seconds, .load = load});
	search->fresh = false;
	search->loading_seconds = 0;
}

bool
search_run(Search *search, uint32 *ids, uint32 count, double probes_to_come)
{
	ScanCounters *counts = search->spec->counts;
	uint64 cpu_probes = counts->routes[CPU_ROUTE].probes;
	uint64 before[COUNT_KINDS];
	double began = clock_seconds();

	search->found.count = search->settled = search->delivered = 0;
	search->overflowed = search->dropped_images = false;
	if (count == 0)
		return true;

	search->probe_limit = ids[count - 1] + 1;
	memcpy(before, counts->of, sizeof(before));
	view_trim(search->view, search->spec->view_bytes);
	client_set_query(search->client, search->query);
	client_expect(search->client, count, probes_to_come, search->view->node_count,
				  search->view->checked_count);

	traversal_begin(search);
	PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	routes_run(search, ids, count);
	PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	traversal_end(search);
	view_unpin(search->view);
	search->overflowed |= search->view->flawed;
	if (search->dropped_images)
		client_cache_overflowed(search->client, clock_seconds() - began,
								search->overflowed && search->query.keep > 0);
	loading_report(search, before, began);

	if (search->overflowed)
		counts->routes[CPU_ROUTE].probes = cpu_probes;
	else
	{
		client_batch_done(search->client, search->view->checked_count);
		counts->of[COUNT_BATCHES]++;
		counts->routes[CPU_ROUTE].batches += counts->routes[CPU_ROUTE].probes > cpu_probes;
		search_deliver(search);
	}
	trace_add((Event){EVENT_BATCH, CPU_ROUTE, .index = search->client->index, .began = began,
					  .seconds = clock_seconds() - began,
					  .load = {{[TERM_PROBES] = count, [TERM_HITS] = search->found.count}}});
	return !search->overflowed;
}

bool
search_further(Search *search, uint32 id)
{
	search->found.count = search->settled = 0;
	search->overflowed = false;
	search->probe_limit = id + 1;
	traversal_begin(search);
	PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	if (search_one_on_cpu(search, id))
		hits_settle(search);
	else
		search->overflowed = true;
	PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	traversal_end(search);
	view_unpin(search->view);
	return !search->overflowed && !search->view->flawed;
}

bool
search_piece(Search *search, const uint32 *id)
{
	volatile TraversalStatus status;

	search->found.count = search->settled = search->delivered = 0;
	search->overflowed = false;
	search->probe_limit = id != NULL ? *id + 1 : search->probe_limit;
	if (id != NULL)
		traversal_begin(search);
	PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	status = search_piece_on_cpu(search, id);
	hits_settle(search);
	PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	view_unpin(search->view);
	/* It is too late for the stock scan. */
	if (status == TRAVERSAL_FULL || search->view->flawed)
		elog(ERROR, "gpugist could not go on searching index \"%s\"",
			 RelationGetRelationName(search->spec->index));
	if (status != TRAVERSAL_SUSPENDED)
		traversal_end(search);
	search->loading_seconds = 0;
	search_deliver(search);
	return status == TRAVERSAL_SUSPENDED;
}

static int
dead_hit_compare(const void *a, const void *b)
{
	const GgHit *first = a, *second = b;

	if (first->node != second->node)
		return first->node < second->node ? -1 : 1;
	if (first->block != second->block)
		return first->block < second->block ? -1 : 1;
	return first->offset - second->offset;
}

/* What is dead to a standby's snapshots need not be on the primary, whose pages it has. */
void
search_mark_dead(Search *search, const List *hits)
{
	int count = list_length(hits);
	GgHit *dead;
	ItemPointerData *rows;

	if (count == 0 || TransactionStartedDuringRecovery())
		return;
	pause_at(PAUSE_DEAD);
	dead = (GgHit *) search_scratch(search, count);
	rows = palloc(count * sizeof(ItemPointerData));
	for (int i = 0; i < count; i++)
		dead[i] = search->found.hits[list_nth_int(hits, i)];
	qsort(dead, count, sizeof(GgHit), dead_hit_compare);
	for (int first = 0, end = 0; first < count; first = end)
	{
		for (; end < count && dead[end].node == dead[first].node; end++)
			ItemPointerSet(&rows[end], dead[end].block, dead[end].offset);
		CHECK_FOR_INTERRUPTS();
		view_mark_dead(search->view, dead[first].node, rows + first, end - first);
	}
	pfree(rows);
}
