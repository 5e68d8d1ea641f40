/* The replay node: returns the matches of the row that its feed is at. */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "engine/clock.h"
#include "engine/prefetch.h"
#include "executor/replay.h"

#define PREFETCH_MATCHES 8

/* In auto mode, a scan that may seldom run is batched while it runs for one row in this many. */
#define SELDOM 8

/* Timing a row of the stock scan reads the clock twice, so long slices are sampled. */
#define CALLS_ALL_TIMED 256
#define CALLS_A_SAMPLE 32

/* A rescan costs more than the search did, and some joins need none for these rows. */
static uint32
rows_skip(void *replay, uint32 from)
{
	Replay *node = replay;
	const float *bounds = node->search->query.keep > 0 ? node->search->bounds : NULL;
	/* An ordered scan goes on to the NULL keys, which a dive leaves out. */
	bool complete = bounds == NULL || !node->search->view->has_special_keys;
	uint32 row = from;

	if (node->batch != node->feed->from->batch)
		return from;
	while (row < node->run_end && node->ranges[row].next >= node->ranges[row].end &&
		   (!node->counting || node->pair_counts[row].matches == 0) &&
		   (node->kinds[row] == PROBE_NULL || (node->kinds[row] == PROBE_BATCHED && complete &&
											   (bounds == NULL || isinf(bounds[row])))))
		row++;
	node->counts.of[COUNT_PROBES] += row - from;
	return row;
}

static void
replay_begin(CustomScanState *state, EState *estate, int flags)
{
	Replay *node = (Replay *) state;
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;
	int link = intVal(replay_private(node, REPLAY_LINK));
	ListCell *cell;

	/* Not as the outer child, to which every rescan would pass on the changed parameters. */
	node->stock = ExecInitNode(outerPlan(state->ss.ps.plan), estate, flags);
	state->custom_ps = list_make1(node->stock);
	/* A recheck of one updated row has a copy of the query's parameters, links and all. */
	if (link != NO_FEED && estate->es_epq_active == NULL)
		node->link = &estate->es_param_exec_vals[link];
	node->lone = link == NO_FEED;
	node->flags = intVal(replay_private(node, REPLAY_FLAGS));
	node->counting = node->flags & REPLAY_COUNTS;
	node->expected_limit = (uint32) intVal(replay_private(node, REPLAY_APPETITE));
	node->rest = state->ss.ps.qual;
	node->recheck = ExecInitQual(replay_private(node, REPLAY_RECHECK), &state->ss.ps);
	rows_init(&node->store, slot->tts_tupleDescriptor, replay_private(node, REPLAY_COLUMNS));
	slot_blank(slot);
	slot->tts_tableOid = node->table = RelationGetRelid(state->ss.ss_currentRelation);
	foreach(cell, replay_private(node, REPLAY_STEADY_PARAMS))
		node->steady_params = bms_add_member(node->steady_params, lfirst_int(cell));
	if (replay_private(node, REPLAY_ARRAY) != NIL)
		node->array =
			ExecInitExpr(list_nth(replay_private(node, REPLAY_ARRAY), ARRAY_VALUE), &state->ss.ps);
	/* A cursor that a SECURITY DEFINER function opens is likely to be read by someone else. */
	if (GetUserId() != GetOuterUserId())
		operands_prepare(node);
}

static bool
batch_is_stock(const Replay *node)
{
	return node->feed != NULL && node->stock_batch == node->feed->from->batch &&
		   node->feed->from->next <= node->stock_end;
}

/* A lone probe says little about those of a join, unless every probe reads most of the index. */
static inline bool
stock_is_timed(const Replay *node)
{
	return batch_is_stock(node) && (!node->lone || ((node->spec.terms.query.flags & GG_FLAT) &&
													node->stock_slice.began > 0));
}

bool
replay_is_certain(const Replay *node)
{
	return node->feed->certain && (node->flags & REPLAY_CERTAIN);
}

bool
replay_wants_every_pair(const Replay *node)
{
	return node->feed->from->eager && replay_is_certain(node) && node->expected_limit == 0;
}

/* Probes that would not have been made must raise no error, nor pairs take a predicate lock. */
bool
replay_may_search(const Replay *node)
{
	if (IsolationIsSerializable())
		return replay_wants_every_pair(node) && !(node->flags & REPLAY_LOOSE);
	return (node->flags & REPLAY_QUIET) || (node->feed->from->eager && replay_is_certain(node));
}

static bool
runs_often(const Replay *node)
{
	uint64 runs = node->counts.of[COUNT_PROBES];

	return batching_mode != MODE_AUTO ||
		   (!(node->flags & REPLAY_CACHED) &&
			(replay_is_certain(node) || replay_private(node, REPLAY_GUARD) != NIL)) ||
		   (runs >= FEWEST_PROBES && runs * SELDOM >= node->feed->from->rows_returned);
}

static inline bool
row_is_searched(const Replay *node)
{
	const LookAhead *from = node->feed->from;

	return node->batch == from->batch && from->next <= node->run_end &&
		   from->next > node->run_first && (node->feed->of_join || feed_is_current(node->feed));
}

static void
lone_row_begin(Replay *node)
{
	EState *estate = node->css.ss.ps.state;

	if (node->feed == NULL)
		node->feed =
			feed_create_private(estate, (Demand) intVal(replay_private(node, REPLAY_DEMAND)), NULL);
	batch_begin(node->feed->from);
	batch_add(node->feed->from, node->feed->from->css.ss.ss_ScanTupleSlot);
	node->feed->from->next = 1;
	node->feed->from->exhausted = true;
}

/* Searches for the feed's row, and those after it, if it may and that pays. */
static pg_noinline bool
row_search(Replay *node)
{
	LookAhead *from;
	bool often;

	/* Where feeds take turns row by row, following each would search every batch again and again.
	 */
	if (node->link != NULL &&
		(node->feed == NULL || node->feed->from->next == node->feed->from->count ||
		 batch_is_stock(node)))
		node->feed = (Feed *) DatumGetPointer(node->link->value);
	if (node->feed == NULL)
		return false;
	from = node->feed->from;
	often = runs_often(node);
	from->asked |= often;
	if (!from->batched || from->next == 0 || !often || batch_is_stock(node) ||
		!replay_may_search(node) || !(node->feed->of_join || feed_is_current(node->feed)) ||
		!probes_search(node))
		return false;
	if (node->flags & REPLAY_SKIPS)
	{
		from->skip = rows_skip;
		from->replay = node;
	}
	return true;
}

static inline void
matches_open(Replay *node, uint32 probe)
{
	node->left = node->ranges[probe];
	node->uncounted += node->counting ? node->pair_counts[probe].matches : 0;
}

static void
replay_position(Replay *node)
{
	node->position = AT_STOCK;
	if (node->lone && replay_private(node, REPLAY_ARRAY) != NIL)
	{
		array_search(node);
		return;
	}
	if (node->lone)
		lone_row_begin(node);
	node->counts.of[COUNT_PROBES]++;
	if ((node->feed != NULL && row_is_searched(node)) || row_search(node))
	{
		uint32 probe = node->feed->from->next - 1;

		node->more_pieces = false;
		if (node->kinds[probe] == PROBE_PIECES)
			piece_search(node, true);
		node->uncounted = 0;
		matches_open(node, probe);
		if (node->kinds[probe] == PROBE_BATCHED && node->search->query.keep > 0)
		{
			node->position = dfs_are_wasted(node) ? AT_STOCK : AT_STREAM;
			if (node->position == AT_STREAM)
				stream_start(node, probe);
		}
		else if (node->kinds[probe] == PROBE_REPEAT)
			node->repeats_run++;
		else if (node->kinds[probe] != PROBE_STOCK)
			node->position = AT_MATCHES;
	}
	if (node->position == AT_STOCK)
	{
		node->counts.of[COUNT_STOCK_PROBES]++;
		node->keeping.passed_over++;
		node->stock_slice.load.of[TERM_PROBES] += stock_is_timed(node);
		ExecReScan(node->stock);
	}
}

/* How many calls of the stock scan the next one is timed for, or 0.  Hashing breaks any rhythm. */
static inline uint32
stock_call_weight(Replay *node)
{
	if (!stock_is_timed(node))
		return 0;
	if (++node->stock_calls <= CALLS_ALL_TIMED)
		return 1;
	return murmurhash32(node->stock_calls) % CALLS_A_SAMPLE == 0 ? CALLS_A_SAMPLE : 0;
}

/* The parent expects a virtual slot. */
static pg_noinline TupleTableSlot *
stock_next(Replay *node)
{
	uint32 weight = stock_call_weight(node);
	double began = weight > 0 ? clock_seconds() : 0;
	TupleTableSlot *from = ExecProcNode(node->stock);
	TupleTableSlot *to = ExecClearTuple(node->css.ss.ps.ps_ResultTupleSlot);

	if (weight > 0)
		node->stock_slice.seconds += weight * (clock_seconds() - began);
	if (TupIsNull(from))
		return slot_empty(node->css.ss.ss_ScanTupleSlot);
	node->hits_taken++;
	if (node->css.ss.ps.ps_ProjInfo == NULL)
		columns_pass(&node->store, from, to = node->css.ss.ss_ScanTupleSlot);
	else
	{
		slot_getallattrs(from);
		memcpy(to->tts_values, from->tts_values, from->tts_nvalid * sizeof(Datum));
		memcpy(to->tts_isnull, from->tts_isnull, from->tts_nvalid * sizeof(bool));
		ExecStoreVirtualTuple(to);
	}
	if (node->lone)
		slot_filled(node->css.ss.ss_ScanTupleSlot, scan_current_row((ScanState *) node->stock));
	return to;
}

/* The row of an index-only scan is its key, which must be made again from the heap row. */
static void
key_load(Replay *node, TupleTableSlot *from, TupleTableSlot *to)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	if (node->key_state == NULL)
	{
		node->key_state = CreateExecutorState();
		node->index_info = BuildIndexInfo(node->spec.index);
	}
	ResetPerTupleExprContext(node->key_state);
	GetPerTupleExprContext(node->key_state)->ecxt_scantuple = from;
	FormIndexDatum(node->index_info, from, node->key_state, values, nulls);
	slot_reclaim(to);
	to->tts_values[0] = values[0];
	to->tts_isnull[0] = nulls[0];
	slot_filled(to, from->tts_tid);
}

static pg_noinline bool
unread_match_load(Replay *node, const Match *match)
{
	TupleTableSlot *from = heap_read_row(node->reader, match->block, match->offset);

	if (from == NULL)
		return false;
	pgstat_count_heap_fetch(node->spec.index);
	if (node->spec.index_only && node->store.column_count > 0)
		key_load(node, from, node->css.ss.ss_ScanTupleSlot);
	else
		columns_pass(&node->store, from, node->css.ss.ss_ScanTupleSlot);
	return true;
}

bool
match_load(Replay *node, const Match *match)
{
	ResetExprContext(node->css.ss.ps.ps_ExprContext);
	/* A parent that stores the slot's row in another table changes this. */
	node->css.ss.ss_ScanTupleSlot->tts_tableOid = node->table;
	if (match->row == NULL)
		return unread_match_load(node, match);
	row_load(&node->store, match->row, node->css.ss.ss_ScanTupleSlot);
	return true;
}

bool
replay_rechecks(Replay *node, uint16 flags)
{
	ExprContext *context = node->css.ss.ps.ps_ExprContext;

	context->ecxt_scantuple = node->css.ss.ss_ScanTupleSlot;
	if (!(flags & HIT_RECHECK) || ExecQual(node->recheck, context))
		return true;
	InstrCountFiltered2(node, 1);
	return false;
}

bool
replay_accepts(Replay *node, uint16 flags)
{
	if (ExecQual((flags & GG_HIT_DECIDED) ? node->rest : node->css.ss.ps.qual,
				 node->css.ss.ps.ps_ExprContext))
		return true;
	InstrCountFiltered1(node, 1);
	return false;
}

static pg_noinline bool
piece_next(Replay *node)
{
	while (node->more_pieces && node->left.next >= node->left.end)
	{
		piece_search(node, false);
		matches_open(node, node->run_first);
	}
	return node->left.next < node->left.end;
}

/* Makes the probe's next row the scan tuple. */
static inline bool
match_next(Replay *node)
{
	while (node->left.next < node->left.end || (node->more_pieces && piece_next(node)))
	{
		const Match *match = &node->matches[node->left.next++];
		bool passed = match->flags & MATCH_PASSED;

		CHECK_FOR_INTERRUPTS();
		if (node->left.next + PREFETCH_MATCHES < node->match_count)
			row_prefetch(&node->store, match[PREFETCH_MATCHES].row);
		if (match_load(node, match) && replay_rechecks(node, passed ? 0 : match->flags) &&
			(passed || replay_accepts(node, match->flags)))
			return true;
	}
	return false;
}

/* A row of nothing but its weight. */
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
		replay_position(node);
	if (node->position != AT_MATCHES)
		return node->position == AT_STOCK ? stock_next(node) : stream_next(node);
	if (node->counting)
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
	if (node->array != NULL)
		UpdateChangedParamSet(node->stock, changed);
	if (node->feed != NULL && node->batch == node->feed->from->batch &&
		bms_overlap(changed, node->steady_params))
		batch_give_up(node);
}

static void
replay_rescan(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	node->position = AT_START;
	if ((node->steady_params != NULL || node->array != NULL) && state->ss.ps.chgParam != NULL)
		params_change(node, state->ss.ps.chgParam);
}

static void
replay_end(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	stock_slice_end(node);
	counts_publish(node);
	if (node->search != NULL)
	{
		search_end(node->search);
		heap_reader_end(node->reader);
		stream_end(node);
	}
	if (node->key_state != NULL)
		FreeExecutorState(node->key_state);
	if (node->spec.index != NULL)
		index_close(node->spec.index, NoLock);
	ExecEndNode(node->stock);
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
