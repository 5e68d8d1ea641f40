#include "postgres.h"

#include "access/genam.h"
#include "access/gist.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "device/link.h"
#include "engine/clock.h"
#include "engine/order.h"
#include "search/memory.h"
#include "search/offload.h"
#include "search/route.h"
#include "search/settle.h"

#define FEWEST_HITS 1024
#define MOST_HITS (1 << 21)

Search *
search_create(const SearchSpec *spec)
{
	Search *search = palloc0(sizeof(Search));
	Size key_size = spec->index_only ? (Size) spec->opclass->key_size : 0;
	Size room = spec->hit_bytes /
				(sizeof(GgHit) + 2 * sizeof(uint64) + key_size + spec->caller_bytes_per_hit);

	/* Memory that no hit reaches is never touched. */
	search->found.room = (uint32) Max(FEWEST_HITS, Min(room, MOST_HITS));
	search->found.hits =
		batch_array(search->found.room * sizeof(GgHit), spec->first_batch * sizeof(GgHit));
	search->keys = batch_array(search->found.room * key_size, spec->first_batch * key_size);
	search->walk = batch_array(sizeof(Walk), 0);

	search->spec = spec;
	search->memory = CurrentMemoryContext;
	search->scratch_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist scratch", ALLOCSET_SMALL_SIZES);
	search->view = view_create(spec->index, spec->opclass, spec->snapshot, spec->image_bytes,
							   spec->counts->of);
	fmgr_info_copy(&search->consistent, index_getprocinfo(spec->index, 1, GIST_CONSISTENT_PROC),
				   CurrentMemoryContext);
	return search;
}

void
search_end(Search *search)
{
	if (BufferIsValid(search->map_buffer))
		ReleaseBuffer(search->map_buffer);
}

uint64 *
search_scratch(Search *search, uint32 count)
{
	if (count >= search->scratch_room)
	{
		MemoryContext before = MemoryContextSwitchTo(search->scratch_memory);

		MemoryContextReset(search->scratch_memory);
		search->scratch_room = count + count / 8 + 1;
		search->scratch =
			batch_array(search->scratch_room * sizeof(uint64[2]), count * sizeof(uint64[2]));
		MemoryContextSwitchTo(before);
	}
	return search->scratch;
}

void
search_make_room(Search *search)
{
	hits_settle(search);
	view_drop_images(search->view);
}

static void
aside_load(Search *search)
{
	const Walk *walk = search->walk;

	if (view_is_full(search->view))
		search_make_room(search);
	for (uint32 i = 0; i < walk->aside_count && !view_is_full(search->view); i++)
		view_load(search->view, walk->aside[i].node);
}

bool
search_on_cpu(Search *search, uint32 *ids, uint32 count)
{
	RouteCounts *route = &search->spec->counts->routes[CPU_ROUTE];
	double began = clock_seconds();
	WalkStatus status;

	probes_order(search->probes, ids, count, search_scratch(search, count));
	walk_start(search->walk, cpu_variants(), search->spec->op->query, search->probes, ids, count);
	do
	{
		CHECK_FOR_INTERRUPTS();
		status = walk_advance(search->walk, search->view->nodes, &search->found);
		if (status == WALK_MISSING)
			aside_load(search);
	} while (status == WALK_PAUSED || status == WALK_MISSING);

	route->seconds += clock_seconds() - began;
	if (status == WALK_DONE)
	{
		route->batches++;
		route->probes += count;
	}
	return status == WALK_DONE;
}

static void
search_abort(int code, Datum search)
{
	links_abandon();
	view_unpin(((Search *) DatumGetPointer(search))->view);
}

bool
search_run(Search *search, const GgBox *probes, uint32 *ids, uint32 count)
{
	DeviceSet devices = route_choose(count);
	bool fits;

	search->found.count = search->settled = 0;
	if (count == 0)
		return true;
	search->probes = probes;
	search->probe_limit = ids[count - 1] + 1;
	view_trim(search->view, search->spec->view_bytes);

	PG_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));
	/* A traversal can stop for each node it meets, which on a device costs a round trip. */
	if (devices != 0 || count >= search->view->node_count)
		view_pin_known(search->view);
	fits = devices != 0 ? search_on_devices(search, devices, ids, count)
						: search_on_cpu(search, ids, count);
	if (fits)
		hits_settle(search);
	PG_END_ENSURE_ERROR_CLEANUP(search_abort, PointerGetDatum(search));

	view_unpin(search->view);
	search->spec->counts->of[COUNT_BATCHES] += fits;
	return fits;
}
