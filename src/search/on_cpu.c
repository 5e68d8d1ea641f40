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
walk_begin(Search *search, const uint32 *ids, uint32 count)
{
	walk_start(search->walk, cpu_variants(), search->query, search->probes, ids, count,
			   (Ledger){search->tallies, search->masks, search->spec->tallies_leaves});
}

static WalkStatus
walk_go_on(Search *search, Timing *slice)
{
	Walk *walk = search->walk;
	WalkStatus status;

	do
	{
		CHECK_FOR_INTERRUPTS();
		status = walk_advance(walk, search->view->nodes, &search->found);
		if (status == WALK_MISSING)
			nodes_load(search, slice, walk->aside, walk->aside_count);
	} while (status == WALK_PAUSED || status == WALK_MISSING);
	return status;
}

static WalkStatus
walk_run(Search *search, Timing *slice, const uint32 *ids, uint32 count)
{
	const Walk *walk = search->walk;
	WalkStatus status;

	walk_begin(search, ids, count);
	status = walk_go_on(search, slice);
	slice->event.load = (Load){{1, count, (double) walk->pair_count, (double) walk->hit_count}};
	return status;
}

WalkStatus
search_piece_on_cpu(Search *search, const uint32 *id)
{
	if (id != NULL)
		walk_begin(search, id, 1);
	search->walk->suspends = true;
	return walk_go_on(search, &(Timing){0});
}

/* Finds point into images, so dropping those starts the dive again.  Twice means it cannot fit. */
static WalkStatus
dives_run(Search *search, Timing *slice, const uint32 *ids, uint32 count)
{
	Dives *dives = search->dives;
	const uint32 *restarted = NULL;
	WalkStatus status;

	dives_start(dives, cpu_variants(), search->query, search->probes, ids, count);
	dives->crowded = count > search->view->node_count;
	do
	{
		CHECK_FOR_INTERRUPTS();
		status = dives_advance(dives, search->view->nodes, search_haul(search));
		if (status != WALK_MISSING)
			continue;
		if (view_is_full(search->view))
		{
			if (restarted == dives->ids)
				return WALK_FULL;
			restarted = dives->ids;
			dives->depth = 0;
		}
		nodes_load(search, slice, &(GgPair){0, dives->missing}, 1);
	} while (status == WALK_PAUSED || status == WALK_MISSING);
	slice->event.load =
		(Load){{1, count, (double) dives->visit_count, (double) count * search->query.keep}};
	return status;
}

bool
search_one_on_cpu(Search *search, uint32 id)
{
	return dives_run(search, &(Timing){0}, &id, 1) == WALK_DONE;
}

void
search_on_cpu(Search *search, uint32 *ids, uint32 count)
{
	RouteCounts *route = &search->spec->counts->routes[CPU_ROUTE];
	Timing slice = {{EVENT_SLICE, CPU_ROUTE}};
	WalkStatus status;

	if (count == 0 || search->overflowed)
		return;
	slice.event.predicted = tracing ? advisor_slice_starts(search->advisor, CPU_ROUTE, count) : 0;
	slice.event.began = clock_seconds();
	/* That is quicker than stopping for each node, where most will be met. */
	if (count >= search->view->node_count)
		view_pin_known(search->view);
	if (!(search->query.flags & GG_PAIRS))
		probes_order(search->probes, query_boxes(&search->query), ids, count,
					 search_scratch(search, count));
	status = (search->query.keep > 0 ? dives_run : walk_run)(search, &slice, ids, count);
	slice.event.seconds = clock_seconds() - slice.event.began - slice.aside_seconds;
	route->seconds += slice.event.seconds + slice.aside_seconds;
	search->overflowed |= status == WALK_FULL;
	if (search->overflowed)
		return;
	route->probes += count;
	advisor_learn(search->advisor, slice.event);
}
