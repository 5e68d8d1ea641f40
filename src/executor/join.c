#include "postgres.h"

#include "access/genam.h"
#include "access/itup.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "common/attempt.h"
#include "dispatch/route.h"
#include "executor/demand.h"
#include "executor/join.h"
#include "executor/tentative.h"

void
join_init(BatchJoin *join, ScanState *scan, PlanState *stock)
{
	join->spec = plan_spec(scan->ps.plan);
	join->scan = scan;
	join->stock.plan = stock;
	join->batch = join->stock.batch = NO_BATCH;
	join->ids = scratch_make();
	scan_tuple_init(&join->tuple, scan, join->spec, &join->counts.clock);
	/* A cursor that a SECURITY DEFINER function opens is likely to be read by someone else. */
	if (GetUserId() != GetOuterUserId())
		join->expressions = expressions_prepare(join->spec, &scan->ps);
}

/* Matches that are only counted are no hits. */
static void
weight_learn(const BatchJoin *join)
{
	tentative_learn(join->spec, join->counts.of[COUNT_PROBES],
					Max(join->pacing.hits_taken, join->counts.of[COUNT_KERNEL_PAIRS]));
}

void
join_end(BatchJoin *join)
{
	weight_learn(join);
	stock_slice_end(&join->stock, join->pipeline);
	if (join->pipeline != NULL)
		pipeline_close(join->pipeline);
	scan_tuple_end(&join->tuple);
	if (join->index != NULL)
		index_close(join->index, NoLock);
}

static bool
wants_every_pair(const BatchJoin *join, const Feed *feed)
{
	return feed->buffer->eager && join_is_certain(join, feed) && join->spec->expected_limit == 0;
}

static Computer *
computer_of(const BatchJoin *join)
{
	return join->pipeline != NULL ? join->pipeline->maker.computer : NULL;
}

/*
 * Probes that the stock plan would not make must raise no error, nor pairs take a predicate lock.
 */
static bool
search_is_lawful(const BatchJoin *join, const Feed *feed)
{
	const ComputedSpec *computed = &join->spec->computed;

	if (computer_of(join) != NULL && computer_of(join)->has_stopped)
		return false;
	if (IsolationIsSerializable())
		return wants_every_pair(join, feed) && !join->spec->loose;
	return !probes_may_fail_early(join->spec, feed) ||
		   (computed->may_try && attempt_is_possible() &&
			(!computed->is_stable || query_runs_to_end(feed->buffer->estate)));
}

/*
 * Is the scan run for so few rows that computing the others' values costs more than it saves?  The
 * stock scan computes them for each probe, and with an exact test for each hit too.
 */
static bool
computes_in_vain(const BatchJoin *join, const Feed *feed)
{
	double probes = (double) join->counts.of[COUNT_PROBES], needed;

	if (batching_mode != MODE_AUTO || computer_of(join) == NULL || join_is_certain(join, feed) ||
		join->spec->guard != NIL || join->spec->cached)
		return false;
	needed = probes + (join->pipeline->refiner != NULL ? (double) join->pacing.hits_taken : 0);
	return computer_of(join)->seconds_each * ((double) feed->buffer->rows_returned - needed) >
		   DEAR_SECONDS * probes;
}

/* Opens the pipeline, unless it is open.  Returns false if the scan cannot be searched. */
static bool
join_open(BatchJoin *join, OuterBuffer *buffer)
{
	const JoinSpec *spec = join->spec;

	if (join->index != NULL)
		return !join->unsearchable;
	/* The stock scan was prepared with the rights of whoever began the query, and needs no more. */
	if (join->expressions == NULL && !expressions_are_allowed(spec, &join->scan->ps))
		return false;
	if (join->expressions == NULL)
		join->expressions = expressions_prepare(spec, &join->scan->ps);
	/* The stock scan holds the lock. */
	join->index = index_open(spec->index, NoLock);
	join->pipeline =
		pipeline_open(&(PipelineOptions){spec, join->scan, join->index, join->expressions,
										 &join->tuple.layout, buffer, &join->counts});
	join->unsearchable = join->pipeline == NULL;
	return !join->unsearchable;
}

static void
join_start(BatchJoin *join)
{
	Pipeline *pipeline = join->pipeline;
	bool refines_filter = pipeline->refiner != NULL && join->spec->refine.value != NULL;

	pipeline_start(pipeline);
	scan_tuple_attach(&join->tuple, join->index, pipeline->reader,
					  refines_filter ? join->expressions->refine_rest : join->scan->ps.qual,
					  &pipeline->primer);
}

static GgQuery
query_of(const BatchJoin *join)
{
	return clauses_query(&join->pipeline->maker.clauses, join->pacing.keep);
}

static uint32
hit_room_of(const BatchJoin *join, const OuterBuffer *buffer)
{
	uint32 most = join->pipeline->search_options.hit_room;

	return buffer->eager || batching_mode != MODE_AUTO
			   ? most
			   : pacing_hit_room(&join->pacing, join->counts.of[COUNT_PROBES], most);
}

/* Makes the first of these probes the sub-batch.  One that is PROBE_PIECES stands alone. */
static void
sub_batch_cut(BatchJoin *join, const Feed *feed, const ProbeBatch *ready)
{
	uint32 keep = join->pacing.keep, room = hit_room_of(join, feed->buffer);
	uint32 most = keep > 0 ? room / keep : PG_UINT32_MAX;
	uint32 end =
		ready->kinds[0] == PROBE_PIECES ? 1 : pacing_rows(&join->pacing, ready->count, room);
	uint32 *ids = scratch_reserve(&join->ids, end * sizeof(uint32));
	uint32 first_row = feed->buffer->next - 1, count = 0, rows = 0;

	for (; rows < end && count < most && (rows == 0 || ready->kinds[rows] != PROBE_PIECES); rows++)
	{
		ids[count] = rows;
		count += ready->kinds[rows] == PROBE_BATCHED;
	}
	Assert(rows > 0);
	join->sub_batch = (SubBatch){
		first_row,
		{probe_batch_part(ready, 0, rows), query_of(join), ids, count, room,
		 buffer_rows_to_come(feed->buffer, first_row + rows), ROUTE_ANY},
		wants_every_pair(join, feed),
		wants_every_pair(join, feed) && join->spec->own_filter && join->spec->order == NULL,
	};
}

/* Pieces pay only beside an exact test, which is slow in the stock scan.  None may be declined. */
static bool
may_go_in_pieces(const BatchJoin *join)
{
	const Clauses *clauses = &join->pipeline->maker.clauses;

	for (int i = 0; i < clauses->condition_count; i++)
		if (clauses->all[i].op != NULL && clauses->all[i].op->declines != NULL)
			return false;
	return join->pipeline->refiner != NULL && join->spec->expected_limit == 0 &&
		   clauses->layout->plane != NULL &&
		   join->sub_batch.request.hit_room >= MaxIndexTuplesPerPage;
}

/*
 * Rows are replayed in order, so all the hits of a sub-batch must fit.  One that overflows is tried
 * again shorter.  A single probe that overflows goes in pieces, or to the stock scan, which
 * streams. Returns false if the index proves to have a flaw.
 */
static bool
sub_batch_search(BatchJoin *join, const Feed *feed, const ProbeBatch *ready, Sink *sink)
{
	Pipeline *pipeline = join->pipeline;
	SubBatch *batch = &join->sub_batch;

	for (;;)
	{
		sub_batch_cut(join, feed, ready);
		if (pipeline_run(pipeline, batch, false, sink) == SEARCH_DONE)
			return true;
		if (pipeline->tree->flawed)
			return false;
		/* Each of these probes meets every page, so fewer would need just as much room. */
		if (batching_mode == MODE_AUTO && search_dropped_images(pipeline->search) &&
			pipeline->depth_first->reads_every_leaf && join->pacing.keep > 0)
			memset(ready->kinds, PROBE_TOO_MANY, ready->count);
		else if (!pacing_shrink(&join->pacing, batch))
			ready->kinds[batch->request.ids[0]] =
				may_go_in_pieces(join) ? PROBE_PIECES : PROBE_TOO_MANY;
	}
}

void
join_give_up_batch(BatchJoin *join, OuterBuffer *buffer, StockReason reason)
{
	stock_take_batch(&join->stock, buffer, reason);
	join->batch = NO_BATCH;
	if (join->spec->skips)
		buffer_set_empty_rows(buffer, (EmptyRows){0});
}

bool
join_is_presumed_light(BatchJoin *join, const Feed *feed)
{
	if (!join->spec->tentative || batching_mode != MODE_AUTO || !no_device_is_named())
		return false;
	weight_learn(join);
	return !tentative_is_weighed(join->spec, &join->scan->ps, feed, &join->inputs);
}

/* Decides whether to search an outer batch, or what a slice of the stock scan has left of one. */
static bool
batch_admit(BatchJoin *join, const Feed *feed)
{
	bool opens = join->index == NULL;

	join->batch = NO_BATCH;
	if (join->spec->link != NO_FEED && join_is_presumed_light(join, feed))
	{
		stock_take_batch(&join->stock, feed->buffer, STOCK_CHEAPER);
		return false;
	}
	if (!join_open(join, feed->buffer))
	{
		stock_take_batch(&join->stock, feed->buffer, STOCK_INDEX);
		return false;
	}
	if (opens)
		pacing_init(&join->pacing, join->pipeline,
					batching_mode == MODE_AUTO && !join_is_certain(join, feed) &&
						join->spec->guard == NIL);
	if (stock_slice_begin(&join->stock, join->pipeline, feed, query_of(join)))
		return false;
	if (join->pipeline->tree == NULL)
		join_start(join);
	return true;
}

static bool
rows_search(BatchJoin *join, const Feed *feed, Sink *sink)
{
	bool afresh = join->batch != feed->buffer->batch;
	/* A Memoize that is too small forgets its keys, and then repeats are worth searching for. */
	bool marks_repeats =
		join->spec->cached && join->repeats_asked <= join->counts.of[COUNT_PROBES] / 4;
	ProbeBatch ready;

	if (afresh && !batch_admit(join, feed))
		return false;
	TIMED(&join->counts.clock, TIME_PROBES,
		  ready = pipeline_probes(join->pipeline, feed, afresh, marks_repeats));
	join->batch = feed->buffer->batch;
	pacing_choose_keep(&join->pacing);
	if (!sub_batch_search(join, feed, &ready, sink))
	{
		index_set_flawed(&join->pipeline->client.key, true);
		join->unsearchable = true;
		join_give_up_batch(join, feed->buffer, STOCK_INDEX);
		return false;
	}
	pacing_learn(&join->pacing, &join->sub_batch);
	if (ready.kinds[0] != PROBE_PIECES)
		pipeline_release(join->pipeline, &join->sub_batch);
	return true;
}

bool
join_search(BatchJoin *join, const Feed *feed, Sink *sink)
{
	bool searched;

	Assert(feed->buffer->next > 0 && feed->buffer->next <= feed->buffer->count);
	if (!feed->buffer->batched)
		return join_refuse(join, STOCK_NO_BATCH);
	if (!search_is_lawful(join, feed))
		return join_refuse(join, STOCK_UNLAWFUL);
	if (computes_in_vain(join, feed))
		return join_refuse(join, STOCK_SELDOM);
	if (pacing_prefers_stock(&join->pacing))
		return join_refuse(join, STOCK_RESUMED);
	searched = rows_search(join, feed, sink);
	feed_bind_current(feed);
	return searched || join_refuse(join, join->stock.reason);
}

bool
join_search_piece(BatchJoin *join, const Feed *feed, Sink *sink, bool first)
{
	SearchRequest *request = &join->sub_batch.request;
	SearchStatus status;

	Assert(request->probes.count == 1 && request->probes.kinds[0] == PROBE_PIECES);
	request->ids[0] = 0;
	request->count = 1;
	request->routing = ROUTE_CPU_IN_PIECES;
	request->hit_room = hit_room_of(join, feed->buffer);
	status = pipeline_run(join->pipeline, &join->sub_batch, !first, sink);
	/* Some rows may have been returned, so it is too late for the stock scan. */
	if (status == SEARCH_OVERFLOWED)
		elog(ERROR, "gpugist could not go on searching index \"%s\"",
			 RelationGetRelationName(join->index));
	pacing_note_hits(&join->pacing, join->sub_batch.hit_count);
	feed_bind_current(feed);
	return status == SEARCH_SUSPENDED;
}
