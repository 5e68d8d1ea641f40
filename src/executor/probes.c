/* From the look-ahead's rows to probes, and from those to a search whose hits fit in memory. */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/clock.h"
#include "executor/budget.h"
#include "executor/replay.h"
#include "search/memory.h"
#include "search/route.h"

#define SHRINK_FACTOR 4
#define HITS_MARGIN 1.125

/* Evaluates one operand for the bound row, in the operand context's memory. */
static inline Datum
operand_value(Replay *node, int which, bool *null)
{
	return ExecEvalExprSwitchContext(node->operands[which], node->operand_context, null);
}

static void
conditions_bind(void *caller, uint32 probe)
{
	Replay *node = caller;
	MemoryContext before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);

	ResetExprContext(node->operand_context);
	lookahead_bind(node->lookahead, probe);
	for (int i = 0; i < node->spec.condition_count; i++)
	{
		ScanKey condition = &node->spec.conditions[i];
		bool null;

		condition->sk_argument = operand_value(node, i, &null);
		if (node->toastable[i])
			condition->sk_argument = PointerGetDatum(PG_DETOAST_DATUM(condition->sk_argument));
	}
	MemoryContextSwitchTo(before);
}

static void
conditions_prepare(Replay *node, List *conditions)
{
	SearchSpec *spec = &node->spec;
	Oid family = spec->index->rd_opfamily[0];
	ListCell *cell;

	spec->condition_count = list_length(conditions);
	spec->conditions = palloc0(spec->condition_count * sizeof(ScanKeyData));
	node->operands = palloc(spec->condition_count * sizeof(ExprState *));
	node->toastable = palloc(spec->condition_count * sizeof(bool));
	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);
		int i = foreach_current_index(cell);
		int strategy;
		Oid key_type;

		get_op_opfamily_properties(condition->opno, family, false, &strategy, &key_type,
								   &spec->conditions[i].sk_subtype);
		spec->conditions[i].sk_strategy = (StrategyNumber) strategy;
		spec->conditions[i].sk_collation = condition->inputcollid;
		node->operands[i] = ExecInitExpr(lsecond(condition->args), &node->css.ss.ps);
		node->toastable[i] = TypeIsToastable(spec->conditions[i].sk_subtype);
	}
}

static void
spec_prepare(Replay *node)
{
	const CustomScan *plan = (CustomScan *) node->css.ss.ps.plan;
	/* The stock scan holds the lock. */
	Relation index = index_open(linitial_oid(list_nth(plan->custom_private, REPLAY_INDEX)), NoLock);

	node->spec = (SearchSpec){
		.index = index,
		.heap = node->css.ss.ss_currentRelation,
		.snapshot = node->css.ss.ps.state->es_snapshot,
		.opclass = opclass_of_index(index, NULL),
		.bind = conditions_bind,
		.deliver = matches_gather,
		.caller = node,
		.index_only = plan->custom_scan_tlist != NIL,
		.hit_bytes = budget(SHARE_HITS),
		.image_bytes = budget(SHARE_PRIVATE_IMAGES),
		.view_bytes = budget(SHARE_VIEW),
		.caller_bytes_per_hit = sizeof(Match),
		.counts = &node->counts,
	};
	/* An extension can be upgraded under a cached plan. */
	if (node->spec.opclass != NULL)
		node->spec.op = opclass_operator(node->spec.opclass, index->rd_opfamily[0],
										 linitial_node(OpExpr, plan->custom_exprs)->opno);
	if (node->spec.op != NULL)
		advisor_init(&node->advisor, index, node->spec.opclass, node->spec.op->query);
}

/* Put off until now, so that a join of a few rows pays for none of it. */
static void
search_prepare(Replay *node)
{
	EState *estate = node->css.ss.ps.state;
	MemoryContext before = MemoryContextSwitchTo(estate->es_query_cxt);

	conditions_prepare(node, ((CustomScan *) node->css.ss.ps.plan)->custom_exprs);

	node->operand_context = CreateExprContext(estate);
	node->probe_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist probes", ALLOCSET_DEFAULT_SIZES);
	node->reader = heap_reader_create(node->spec.heap, estate);
	node->search = search_create(&node->spec, &node->advisor);
	node->matches = batch_array(node->search->found.room * sizeof(Match));
	node->heavy_items = palloc(MOST_HITS_A_LOCK * sizeof(uint64[2]));
	rows_init(&node->no_columns, NULL, NIL);
	node->run_limit = MOST_BATCH_SIZE;
	MemoryContextSwitchTo(before);
}

static void
probes_reserve(Replay *node, uint32 count)
{
	MemoryContext before;

	if (count <= node->probe_room)
		return;
	MemoryContextReset(node->probe_memory);
	before = MemoryContextSwitchTo(node->probe_memory);
	node->probe_room = count + count / 8;
	node->probes = batch_array(node->probe_room * sizeof(GgBox));
	node->kinds = palloc(node->probe_room);
	node->ids = palloc(node->probe_room * sizeof(uint32));
	node->ranges = batch_array(node->probe_room * sizeof(MatchRange));
	MemoryContextSwitchTo(before);
}

static inline ProbeKind
probe_make(Replay *node, GgBox *probe)
{
	bool null, any_null;
	Datum operand = operand_value(node, 0, &any_null);

	for (int i = 1; i < node->spec.condition_count; i++)
	{
		operand_value(node, i, &null);
		any_null |= null;
	}
	if (any_null)
		return PROBE_NULL;
	return node->spec.op->probe(operand, probe) ? PROBE_BATCHED : PROBE_STOCK;
}

static void
probes_make(Replay *node)
{
	LookAhead *lookahead = node->lookahead;
	MemoryContext before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);

	probes_reserve(node, lookahead->count);
	for (uint32 i = 0; i < lookahead->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(node->operand_context);
		lookahead_bind(lookahead, i);
		node->kinds[i] = probe_make(node, &node->probes[i]);
	}
	MemoryContextSwitchTo(before);
}

static uint32
run_list(Replay *node, uint32 first)
{
	uint32 count = 0;

	node->run_end = first + Min(node->run_limit, node->lookahead->count - first);
	for (uint32 i = first; i < node->run_end; i++)
	{
		node->ids[count] = i;
		count += node->kinds[i] == PROBE_BATCHED;
	}
	matches_reset(node, first);
	return count;
}

/* The rows after row `end` of the batch.  The planner's guess counts only if all will be wanted. */
static double
rows_to_come(const Replay *node, uint32 end)
{
	const LookAhead *lookahead = node->lookahead;
	double guessed = lookahead->css.ss.ps.plan->plan_rows - (double) lookahead->rows_read;

	return lookahead->count - end +
		   (lookahead->eager && !lookahead->exhausted ? Max(guessed, lookahead->count) : 0);
}

/*
 * Rows are replayed in order, so a run's hits must all fit.  One that overflows is tried again
 * shorter, and a single probe that overflows is left to the stock scan, which streams.
 */
static void
run_search(Replay *node, uint32 first)
{
	const HitList *found = &node->search->found;
	uint32 count;

	for (;;)
	{
		count = run_list(node, first);
		if (search_run(node->search, node->probes, node->ids, count,
					   rows_to_come(node, node->run_end)))
			break;
		if (count == 1)
			node->kinds[node->ids[0]] = PROBE_STOCK;
		else
			node->run_limit = Max((node->run_end - first) / SHRINK_FACTOR, 1);
	}

	if (pgstat_should_count_relation(node->spec.index))
	{
		INDEX_COUNTS(node->spec.index, numscans) += count;
		INDEX_COUNTS(node->spec.index, tuples_returned) += found->count;
	}
}

/* Aims the next run at the size that fills the scarcer of the hits' and the rows' memory. */
static void
run_limit_adapt(Replay *node, uint32 first)
{
	const HitList *found = &node->search->found;
	double fullness = Max(matches_fullness(node), HITS_MARGIN * (found->count + 1.0) / found->room);
	double limit = Min((node->run_end - first) / fullness, 2.0 * node->run_limit);

	node->run_limit = (uint32) Max(Min(limit, MOST_BATCH_SIZE), 1);
}

void
stock_slice_end(Replay *node)
{
	/* A filter's time would be the same on any route. */
	if (node->stock_slice.load.of[TERM_PROBES] > 0 && node->css.ss.ps.qual == NULL &&
		!node->spec.op->recheck)
		advisor_learn(&node->advisor, node->stock_slice);
	node->stock_slice = (Event){EVENT_SLICE, STOCK_ROUTE};
}

/* The scheduler chooses the stock scan only where both the mode and the device are left to it. */
static bool
batch_goes_to_stock(Replay *node)
{
	const LookAhead *lookahead = node->lookahead;
	const View *view = node->search != NULL ? node->search->view : NULL;

	stock_slice_end(node);
	if (batching_mode != MODE_AUTO || (chosen_devices.words & (WORD_AUTO | WORD_CPU)) == 0)
		return false;
	advisor_expect(&node->advisor, lookahead->count, rows_to_come(node, lookahead->count),
				   view != NULL ? view->node_count : 0, view != NULL ? view->checked_count : 0);
	if (advisor_batches(&node->advisor))
		return false;
	node->stock_batch = lookahead->batch;
	node->stock_slice.began = clock_seconds();
	node->stock_slice.predicted =
		advisor_slice_starts(&node->advisor, STOCK_ROUTE, lookahead->count);
	return true;
}

bool
probes_search(Replay *node)
{
	LookAhead *lookahead = node->lookahead;
	uint32 first = lookahead->next - 1;

	if (node->spec.index == NULL)
		spec_prepare(node);
	if (node->spec.op == NULL)
		return false;
	if (node->batch != lookahead->batch)
	{
		if (batch_goes_to_stock(node))
			return false;
		if (node->search == NULL)
			search_prepare(node);
		probes_make(node);
		node->batch = lookahead->batch;
	}

	run_search(node, first);
	run_limit_adapt(node, first);
	counts_publish(node);
	lookahead_bind(lookahead, first);
	return true;
}
