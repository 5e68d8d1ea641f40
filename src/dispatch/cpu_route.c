/* The CPU route: runs a walk or dives over the view, and loads the nodes that they meet. */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/clock.h"
#include "engine/order.h"
#include "search/search.h"

/* Loading is timed apart from the search, and making room not at all. */
typedef struct Timing
{
	Event event;
	double aside_seconds;
} Timing;

static void
nodes_load(Search *search, Timing *slice, const GgPair *pairs, uint32 count)
{
	double began = clock_seconds(), loading_began = began;
	double ended;

	if (view_is_full(search->view))
	{
		search_make_room(search);
		loading_began = clock_seconds();
	}
	for (uint32 i = 0; i < count && !view_is_full(search->view); i++)
	{
		if (i + VIEW_PREFETCH_AHEAD < count)
			view_prefetch(search->view, pairs[i + VIEW_PREFETCH_AHEAD].node);
		search_load(search, pairs[i].node);
	}
	ended = clock_seconds();
	search->loading_seconds += ended - loading_began;
	slice->aside_seconds += ended - began;
}

static void
bfs_begin(Search *search, const uint32 *ids, uint32 count)
{
	bfs_start(search->bfs, cpu_variants(), search->query, search->probes, ids, count,
			  (FusedCounters){search->pair_counts, search->masks, search->spec->tallies_leaves});
}

static TraversalStatus
bfs_go_on(Search *search, Timing *slice)
{
	Bfs *bfs = search->bfs;
	TraversalStatus status;

	do
	{
		CHECK_FOR_INTERRUPTS();
		status = bfs_advance(bfs, search->view->nodes, &search->found);
		if (status == TRAVERSAL_MISSING)
			nodes_load(search, slice, bfs->aside, bfs->aside_count);
	} while (status == TRAVERSAL_PAUSED || status == TRAVERSAL_MISSING);
	return status;
}

static TraversalStatus
bfs_run(Search *search, Timing *slice, const uint32 *ids, uint32 count)
{
	const Bfs *bfs = search->bfs;
	TraversalStatus status;

	bfs_begin(search, ids, count);
	status = bfs_go_on(search, slice);
	slice->event.load = (Load){{1, count, (double) bfs->pair_count, (double) bfs->hit_count}};
	return status;
}

TraversalStatus
search_piece_on_cpu(Search *search, const uint32 *id)
{
	if (id != NULL)
		bfs_begin(search, id, 1);
	search->bfs->suspends = true;
	return bfs_go_on(search, &(Timing){0});
}

/* Finds point into images, so dropping those starts the dive again.  Twice means it cannot fit. */
static TraversalStatus
dfs_run(Search *search, Timing *slice, const uint32 *ids, uint32 count)
{
	DfsBatch *dfs_batch = search->dfs_batch;
	const uint32 *restarted = NULL;
	TraversalStatus status;

	dfs_batch_start(dfs_batch, cpu_variants(), search->query, search->probes, ids, count);
	dfs_batch->crowded = count > search->view->node_count;
	do
	{
		CHECK_FOR_INTERRUPTS();
		status = dfs_batch_advance(dfs_batch, search->view->nodes, search_results(search));
		if (status != TRAVERSAL_MISSING)
			continue;
		if (view_is_full(search->view))
		{
			if (restarted == dfs_batch->ids)
				return TRAVERSAL_FULL;
			restarted = dfs_batch->ids;
			dfs_batch->depth = 0;
		}
		nodes_load(search, slice, &(GgPair){0, dfs_batch->missing}, 1);
	} while (status == TRAVERSAL_PAUSED || status == TRAVERSAL_MISSING);
	slice->event.load =
		(Load){{1, count, (double) dfs_batch->visit_count, (double) count * search->query.keep}};
	return status;
}

bool
search_one_on_cpu(Search *search, uint32 id)
{
	return dfs_run(search, &(Timing){0}, &id, 1) == TRAVERSAL_DONE;
}

void
search_on_cpu(Search *search, uint32 *ids, uint32 count)
{
	RouteCounters *route = &search->spec->counts->routes[CPU_ROUTE];
	Timing slice = {{EVENT_SLICE, CPU_ROUTE}};
	TraversalStatus status;

	if (count == 0 || search->overflowed)
		return;
	slice.event.predicted = tracing ? client_slice_starts(search->client, CPU_ROUTE, count) : 0;
	slice.event.began = clock_seconds();
	/* That is quicker than stopping for each node, where most will be met. */
	if (count >= search->view->node_count)
		view_pin_known(search->view);
	if (!(search->query.flags & GG_PAIRS))
		probes_order(search->probes, query_boxes(&search->query), ids, count,
					 search_scratch(search, count));
	status = (search->query.keep > 0 ? dfs_run : bfs_run)(search, &slice, ids, count);
	slice.event.seconds = clock_seconds() - slice.event.began - slice.aside_seconds;
	route->seconds += slice.event.seconds + slice.aside_seconds;
	search->overflowed |= status == TRAVERSAL_FULL;
	if (search->overflowed)
		return;
	route->probes += count;
	client_learn(search->client, slice.event);
}
