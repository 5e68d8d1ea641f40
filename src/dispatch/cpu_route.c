#include "postgres.h"

#include "miscadmin.h"

#include "dispatch/cpu_route.h"
#include "engine/clock.h"
#include "engine/order.h"

Size
cpu_slice_bytes(const JobKindInfo *kind)
{
	return kind->depth_first ? sizeof(DfsBatch) : sizeof(Bfs);
}

static void
traversal_start(const ActiveJob *active, CpuSlice *slice, const uint32 *ids)
{
	const Job *job = &active->job;
	DfsBatch *dfs = slice->traversal;
	Bfs *bfs = slice->traversal;

	if (active->kind->depth_first)
	{
		dfs_batch_start(dfs, cpu_variants(), job->query, job->probes, ids, slice->count);
		dfs->crowded = job->tree != NULL && slice->count > job->tree->node_count;
		return;
	}
	bfs_start(bfs, cpu_variants(), job->query, job->probes, ids, slice->count,
			  (FusedCounters){job->pair_counts, job->tree != NULL ? job->tree->masks : NULL,
							  job->tree != NULL && job->tree->marks_leaves});
	bfs->suspends = job->routing == ROUTE_CPU_IN_PIECES;
}

void
cpu_slice_start(ActiveJob *active, CpuSlice *slice, uint32 *ids, uint32 count)
{
	const Job *job = &active->job;
	Dispatcher *dispatcher = active->dispatcher;

	Assert(!slice->under_way);
	if (count == 0)
		return;
	*slice = (CpuSlice){.under_way = true,
						.count = count,
						.event = {EVENT_SLICE, CPU_ROUTE},
						.traversal = slice->traversal};
	if (tracing && job->routing == ROUTE_ANY)
		slice->event.predicted = client_slice_starts(dispatcher->client, CPU_ROUTE, count);
	slice->event.began = clock_seconds();
	if (job->tree != NULL && job->routing == ROUTE_ANY)
	{
		/* Where most nodes will be met, this is quicker than stopping for each. */
		if (count >= job->tree->node_count)
			job->tree->methods->pin_known(job->tree);
		probes_order(job->probes, query_boxes(&job->query), ids, count,
					 scratch_items(dispatcher->scratch, count));
	}
	traversal_start(active, slice, ids);
	slice->event.seconds = clock_seconds() - slice->event.began;
}

/* Loads the nodes that the traversal waits for, as far as there is room. */
static void
nodes_load(ActiveJob *active, CpuSlice *slice)
{
	TreeSource *tree = active->job.tree;
	double began = clock_seconds();
	Bfs *bfs = slice->traversal;

	if (active->kind->depth_first)
		tree->methods->load(tree, ((DfsBatch *) slice->traversal)->missing);
	else
	{
		for (uint32 i = 0; i < bfs->aside_count && !tree_is_full(tree); i++)
		{
			if (i + TREE_PREFETCH_AHEAD < bfs->aside_count)
				tree->methods->prefetch(tree, bfs->aside[i + TREE_PREFETCH_AHEAD].node);
			tree->methods->load(tree, bfs->aside[i].node);
		}
		bfs->counters.masks = tree->masks;
	}
	slice->load_is_due = false;
	active->loading_seconds += clock_seconds() - began;
}

/*
 * Depth-first candidates point into images, so dropping those starts their probes again.  Returns
 * false if that has happened to them before, which means that they cannot fit.
 */
static bool
dfs_restart(CpuSlice *slice)
{
	DfsBatch *dfs = slice->traversal;

	if (slice->restarted == dfs->ids)
		return false;
	slice->restarted = dfs->ids;
	dfs->depth = 0;
	return true;
}

/* Returns TRAVERSAL_MISSING only if images must be dropped before it can go on. */
static TraversalStatus
traversal_advance(ActiveJob *active, CpuSlice *slice)
{
	const Job *job = &active->job;
	TraversalStatus status;

	do
	{
		const GgNode *nodes;

		CHECK_FOR_INTERRUPTS();
		if (slice->load_is_due)
			nodes_load(active, slice);
		nodes = job->tree != NULL ? job->tree->nodes : NULL;
		status = active->kind->depth_first
					 ? dfs_batch_advance(slice->traversal, nodes, job_dfs_results(job))
					 : bfs_advance(slice->traversal, nodes, job->hits);
		slice->load_is_due = job->tree != NULL && status == TRAVERSAL_MISSING;
	} while (status == TRAVERSAL_PAUSED || (slice->load_is_due && !tree_is_full(job->tree)));
	if (slice->load_is_due && active->kind->depth_first && !dfs_restart(slice))
		return TRAVERSAL_FULL;
	return status;
}

static void
slice_report_done(const ActiveJob *active, CpuSlice *slice)
{
	RouteCounters *route = &active->dispatcher->counts->routes[CPU_ROUTE];
	const DfsBatch *dfs = slice->traversal;
	const Bfs *bfs = slice->traversal;
	double count = slice->count;

	slice->event.load =
		active->kind->depth_first
			? (Load){{1, count, (double) dfs->visit_count, count * active->job.query.keep}}
			: (Load){{1, count, (double) bfs->pair_count, (double) bfs->hit_count}};
	*(active->kind->uses_tree ? &route->probes : &route->pairs) += slice->count;
	client_learn(active->dispatcher->client, slice->event);
}

/* The scheduler learns the time of loading apart from that of the traversal. */
JobStatus
cpu_slice_advance(ActiveJob *active, CpuSlice *slice)
{
	double began = clock_seconds(), loading_before = active->loading_seconds, seconds;
	TraversalStatus status;

	Assert(slice->under_way);
	status = traversal_advance(active, slice);
	seconds = clock_seconds() - began;
	slice->event.seconds += seconds - (active->loading_seconds - loading_before);
	if (active->job.routing == ROUTE_ANY)
		active->dispatcher->counts->routes[CPU_ROUTE].seconds += seconds;
	if (status == TRAVERSAL_MISSING)
		return JOB_NEEDS_ROOM;
	if (status == TRAVERSAL_SUSPENDED)
		return JOB_SUSPENDED;
	slice->under_way = false;
	active->overflowed |= status == TRAVERSAL_FULL;
	if (!active->overflowed && active->job.routing == ROUTE_ANY)
		slice_report_done(active, slice);
	return JOB_DONE;
}
