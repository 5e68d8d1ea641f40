/* The replay node: returns the matches of the outer row that its feed is at. */
#include "postgres.h"

#include "commands/explain.h"
#include "miscadmin.h"

#include "compat.h"
#include EXPLAIN_HEADER
#include EXPLAIN_STATE_HEADER
#include "executor/array.h"
#include "executor/nodes.h"
#include "executor/ranked_cursor.h"
#include "executor/report.h"
#include "refine/stand_in.h"

#define PREFETCH_MATCHES 8

/* Where the rows of the current probe come from. */
typedef enum Position
{
	AT_START, /* that is still to be found out */
	AT_MATCHES,
	AT_CURSOR,
	AT_STOCK
} Position;

typedef struct Replay
{
	CustomScanState css;

	/* The current probe. */
	Position position;
	MatchRange left;
	bool more_pieces;
	uint64 uncounted; /* under a count, its matches that no row has stood for yet */

	/* Where its outer rows come from. */
	ParamExecData *link; /* to the feed that is at work; NULL if it has none to follow */
	Feed *feed;
	TupleTableSlot *lone_row;
	ArrayScan array;
	Bitmapset *steady_params;

	MatchSink *sink; /* these two are made when they are first needed */
	RankedCursor *cursor;
	Scratch empty_rows;
	BatchJoin join;
	Report report;
} Replay;

static void
replay_begin(CustomScanState *state, EState *estate, int flags)
{
	Replay *node = (Replay *) state;
	const JoinSpec *spec = plan_spec(state->ss.ps.plan);
	PlanState *stock = ExecInitNode(outerPlan(state->ss.ps.plan), estate, flags);
	ListCell *cell;

	/* As the outer child, it would be told of changed parameters at every rescan. */
	state->custom_ps = list_make1(stock);
	join_init(&node->join, &state->ss, stock);
	report_begin(&node->join.counts, estate);
	/* EvalPlanQual has a copy of the query's parameters, whose links must not be followed. */
	if (spec->link != NO_FEED && estate->es_epq_active == NULL)
		node->link = &estate->es_param_exec_vals[spec->link];
	foreach(cell, spec->steady_params)
		node->steady_params = bms_add_member(node->steady_params, lfirst_int(cell));
	node->array.value = ExecInitExpr(spec->array.value, &state->ss.ps);
	node->empty_rows = scratch_make();
	if (spec->has_stand_in && batching_mode != MODE_OFF)
		stand_in_install(stock->qual, spec->refine.function, spec->refine.inner,
						 batching_mode == MODE_AUTO, &node->join.counts);
}

/* Makes a lone scan's one outer row, which has no columns, a batch. */
static void
lone_row_begin(Replay *node)
{
	OuterBuffer *buffer;

	if (node->feed == NULL)
		node->feed = feed_create_private(node->css.ss.ps.state, node->join.spec->demand, NULL,
										 &node->lone_row);
	buffer = node->feed->buffer;
	buffer_begin_batch(buffer);
	buffer_add(buffer, node->lone_row);
	buffer->next = 1;
	buffer->exhausted = true;
}

/* Is the scan run for so many of the feed's rows that searching for all of them pays? */
static bool
runs_often(const Replay *node)
{
	const BatchJoin *join = &node->join;
	uint64 probes = join->counts.of[COUNT_PROBES];

	return batching_mode != MODE_AUTO ||
		   (!join->spec->cached &&
			(join_is_certain(join, node->feed) || join->spec->guard != NIL)) ||
		   (probes >= FEWEST_PROBES && feed_is_used_often(node->feed, probes));
}

/* Tells the buffer which rows have no match, as a rescan for one costs more than its search did. */
static void
empty_rows_publish(Replay *node)
{
	const SubBatch *batch = &node->join.sub_batch;
	const ProbeBatch *probes = &batch->request.probes;
	const MatchRange *ranges = node->sink->ranges;
	const GgPairCounts *counted = node->join.spec->counts_only ? probes->pair_counts : NULL;
	const float *bounds = batch->request.query.keep > 0 ? probes->bounds : NULL;
	/* An ordered scan goes on to the NULL keys, which a depth-first search leaves out. */
	bool complete = bounds == NULL || !node->join.pipeline->tree->has_special_keys;
	bool *empty = scratch_reserve(&node->empty_rows, probes->count);

	for (uint32 i = 0, count = probes->count; i < count; i++)
		empty[i] =
			ranges[i].next >= ranges[i].end && (counted == NULL || counted[i].matches == 0) &&
			(probes->kinds[i] == PROBE_NULL || (probes->kinds[i] == PROBE_BATCHED && complete &&
												(bounds == NULL || isinf(bounds[i]))));
	buffer_set_empty_rows(node->feed->buffer,
						  (EmptyRows){empty, batch->first_row, batch->first_row + probes->count,
									  &node->join.counts.of[COUNT_PROBES]});
}

static inline bool
feed_is_at_probe(const Feed *feed)
{
	return feed->of_join || feed_is_current(feed);
}

/* Searches for the feed's row, and some after it, if it may and that pays. */
static pg_noinline bool
row_search(Replay *node)
{
	BatchJoin *join = &node->join;
	OuterBuffer *buffer = node->feed != NULL ? node->feed->buffer : NULL;

	/* If it followed feeds that take turns row by row, it would search each batch over and over. */
	if (node->link != NULL && (buffer == NULL || buffer->next == buffer->count ||
							   stock_has_current_row(&join->stock, buffer)))
		node->feed = (Feed *) DatumGetPointer(node->link->value);
	if (node->feed == NULL)
		return join_refuse(join, STOCK_NO_BATCH);
	if (!runs_often(node))
		return join_refuse(join, STOCK_SELDOM);
	buffer = node->feed->buffer;
	buffer_ask(buffer);
	if (!buffer->batched || buffer->next == 0)
		return join_refuse(join, STOCK_NO_BATCH);
	if (stock_has_current_row(&join->stock, buffer))
		return join_refuse(join, join->stock.reason);
	if (!feed_is_at_probe(node->feed))
		return join_refuse(join, STOCK_PARAMETERS);
	if (node->sink == NULL)
		node->sink = match_sink_create(join->spec, &join->tuple, &join->counts);
	if (!join_search(join, node->feed, &node->sink->sink))
		return false;
	if (join->spec->skips)
		empty_rows_publish(node);
	report_publish(&node->report, &join->counts);
	return true;
}

static inline void
matches_open(Replay *node, uint32 probe)
{
	node->left = node->sink->ranges[probe];
	if (node->join.spec->counts_only)
		node->uncounted += node->join.sub_batch.request.probes.pair_counts[probe].matches;
}

/* Goes to the results of a probe of the sub-batch, and returns where its rows come from. */
static inline Position
probe_open(Replay *node, uint32 probe)
{
	BatchJoin *join = &node->join;
	ProbeKind kind = join->sub_batch.request.probes.kinds[probe];

	join->repeats_asked += kind == PROBE_REPEAT;
	if (join_refuses_probe(join, kind))
		return AT_STOCK;
	if (join->spec->computed.values != NIL)
		outer_row_bind(&join->sub_batch.request.probes.outer, probe);
	if (kind == PROBE_BATCHED && join->sub_batch.request.query.keep > 0)
	{
		if (pacing_prefers_stock(&join->pacing))
		{
			join_refuse(join, STOCK_RESUMED);
			return AT_STOCK;
		}
		if (node->cursor == NULL)
			node->cursor = ranked_cursor_create(join, node->sink);
		ranked_cursor_open(node->cursor, probe);
		return AT_CURSOR;
	}
	node->more_pieces =
		kind == PROBE_PIECES && join_search_piece(join, node->feed, &node->sink->sink, true);
	node->uncounted = 0;
	matches_open(node, probe);
	return AT_MATCHES;
}

static Position
position_find(Replay *node)
{
	BatchJoin *join = &node->join;
	Position position = AT_STOCK;
	bool is_light = false;

	if (node->array.value != NULL)
	{
		array_search(&node->array, join);
		report_publish(&node->report, &join->counts);
		return AT_STOCK;
	}
	if (join->spec->link == NO_FEED && !join->spec->stays_stock &&
		!(is_light = join_is_presumed_light(join, NULL)))
		lone_row_begin(node);
	join->counts.of[COUNT_PROBES]++;
	if (is_light)
		join_refuse(join, STOCK_CHEAPER);
	else if ((node->feed != NULL && join_has_current_row(join, node->feed->buffer) &&
			  feed_is_at_probe(node->feed)) ||
			 row_search(node))
		position = probe_open(node, node->feed->buffer->next - 1 - join->sub_batch.first_row);
	if (position == AT_STOCK)
	{
		counters_add_stock_probes(&join->counts, join->refusal, 1);
		join->pacing.use.passed_over++;
		stock_rescan(&join->stock, join->pipeline, 1,
					 node->feed != NULL && stock_has_current_row(&join->stock, node->feed->buffer));
	}
	return position;
}

/* Returns the stock scan's next row in one of our slots, as the parent expects a virtual one. */
static pg_noinline TupleTableSlot *
stock_row_next(Replay *node)
{
	BatchJoin *join = &node->join;
	TupleTableSlot *from, *to;

	TIMED(&join->counts.clock, TIME_STOCK, from = stock_next(&join->stock));
	to = ExecClearTuple(node->css.ss.ps.ps_ResultTupleSlot);
	if (TupIsNull(from))
		return slot_empty(join->tuple.slot);
	pacing_note_hits(&join->pacing, 1);
	if (node->css.ss.ps.ps_ProjInfo == NULL)
		columns_pass(&join->tuple.layout, from, to = join->tuple.slot);
	else
	{
		slot_getallattrs(from);
		memcpy(to->tts_values, from->tts_values, from->tts_nvalid * sizeof(Datum));
		memcpy(to->tts_isnull, from->tts_isnull, from->tts_nvalid * sizeof(bool));
		ExecStoreVirtualTuple(to);
	}
	/* WHERE CURRENT OF reads this. */
	if (join->spec->link == NO_FEED)
		slot_filled(join->tuple.slot, scan_current_row((ScanState *) join->stock.plan));
	return to;
}

static pg_noinline bool
piece_next(Replay *node)
{
	while (node->more_pieces && node->left.next >= node->left.end)
	{
		node->more_pieces = join_search_piece(&node->join, node->feed, &node->sink->sink, false);
		matches_open(node, 0);
	}
	return node->left.next < node->left.end;
}

/* Makes the probe's next row that passes every test the scan tuple.  Returns false at the end. */
static inline bool
match_next(Replay *node)
{
	ScanTuple *tuple = &node->join.tuple;

	while (node->left.next < node->left.end || (node->more_pieces && piece_next(node)))
	{
		const Match *match = &node->sink->matches[node->left.next++];

		CHECK_FOR_INTERRUPTS();
		if (node->left.next + PREFETCH_MATCHES < node->sink->match_count)
			row_prefetch(&tuple->layout, match[PREFETCH_MATCHES].row);
		if (scan_tuple_load(tuple, match) &&
			((match->flags & MATCH_PASSED) || (scan_tuple_passes_recheck(tuple, match->flags) &&
											   scan_tuple_passes_filter(tuple, match->flags))))
			return true;
	}
	return false;
}

/* Returns a row of NULLs and a weight, which stands for the probe's matches. */
static TupleTableSlot *
count_next(Replay *node)
{
	TupleTableSlot *slot = ExecClearTuple(node->css.ss.ps.ps_ResultTupleSlot);
	int last = slot->tts_tupleDescriptor->natts - 1;
	int32 weight;

	while (match_next(node))
		node->uncounted++;
	weight = (int32) Min(node->uncounted, PG_INT32_MAX);
	if (weight == 0)
		return NULL;
	node->uncounted -= weight;
	slot_blank(slot);
	slot->tts_values[last] = Int32GetDatum(weight);
	slot->tts_isnull[last] = false;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
replay_next(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	if (node->position == AT_START)
		node->position = position_find(node);
	if (node->position != AT_MATCHES)
		return node->position == AT_STOCK ? stock_row_next(node) : ranked_cursor_next(node->cursor);
	if (node->join.spec->counts_only)
		return count_next(node);
	if (!match_next(node))
		return slot_empty(state->ss.ss_ScanTupleSlot);
	return state->ss.ps.ps_ProjInfo != NULL ? ExecProject(state->ss.ps.ps_ProjInfo)
											: state->ss.ss_ScanTupleSlot;
}

/*
 * What was found for a batch holds only while the parameters that it was not fed stay as they are.
 * If they change within a batch they may well do so again, so the stock scan gets the rest of it.
 */
static pg_noinline void
params_change(Replay *node, Bitmapset *changed)
{
	/* The stock scan of an array keeps the filter, which may have sub-plans. */
	if (node->array.value != NULL)
		UpdateChangedParamSet(node->join.stock.plan, changed);
	if (node->feed != NULL && node->join.batch == node->feed->buffer->batch &&
		bms_overlap(changed, node->steady_params))
		join_give_up_batch(&node->join, node->feed->buffer, STOCK_PARAMETERS);
}

static void
replay_rescan(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	node->position = AT_START;
	if ((node->steady_params != NULL || node->array.value != NULL) && state->ss.ps.chgParam != NULL)
		params_change(node, state->ss.ps.chgParam);
}

static void
replay_end(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	if (node->cursor != NULL)
		ranked_cursor_end(node->cursor);
	join_end(&node->join);
	report_publish(&node->report, &node->join.counts);
	ExecEndNode(node->join.stock.plan);
}

static Size
replay_shared_size(CustomScanState *state, ParallelContext *context)
{
	return report_shared_size();
}

static void
replay_shared_init(CustomScanState *state, ParallelContext *context, void *shared)
{
	((Replay *) state)->report.shared = report_shared_init(shared, state->pscan_len);
}

static void
replay_shared_attach(CustomScanState *state, shm_toc *toc, void *shared)
{
	((Replay *) state)->report.shared = shared;
}

/* The shared memory goes away after this. */
static void
replay_shutdown(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	if (node->report.shared == NULL)
		return;
	stock_slice_end(&node->join.stock, node->join.pipeline);
	report_exchange(&node->report, &node->join.counts);
}

static void
replay_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	const BatchJoin *join = &((Replay *) state)->join;
	const Instrumentation *instrument = state->ss.ps.instrument;
	bool terse = es->format == EXPLAIN_FORMAT_TEXT;

	if (join->spec->counts_only || !terse)
		ExplainPropertyBool("Counts Only", join->spec->counts_only, es);
	if (!es->analyze)
		return;
	if (instrument != NULL && instrument->nloops > 0 && (instrument->nfiltered2 > 0 || !terse))
		ExplainPropertyFloat("Rows Removed by Index Recheck", NULL,
							 instrument->nfiltered2 / instrument->nloops, 0, es);
	report_explain(&join->counts, &state->ss.ps, true, es);
}

static Node *
replay_create(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "GpuGistReplay",
		.BeginCustomScan = replay_begin,
		.ExecCustomScan = replay_next,
		.EndCustomScan = replay_end,
		.ReScanCustomScan = replay_rescan,
		.EstimateDSMCustomScan = replay_shared_size,
		.InitializeDSMCustomScan = replay_shared_init,
		.InitializeWorkerCustomScan = replay_shared_attach,
		.ShutdownCustomScan = replay_shutdown,
		.ExplainCustomScan = replay_explain,
	};
	Replay *node = (Replay *) newNode(sizeof(Replay), T_CustomScanState);

	node->css.methods = &methods;
	return (Node *) node;
}

const CustomScanMethods replay_methods = {"GpuGistReplay", replay_create};
