/*
 * Reading ahead must not show.  Where every row will be wanted, it cannot.  Elsewhere batches start
 * at one row and double, and are used only if nothing that runs early can fail or take a lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/int.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "executor/budget.h"
#include "executor/lookahead.h"
#include "dispatch/route.h"

#define FIRST_ROW_ROOM 64

int batching_mode = MODE_AUTO;
int batch_size = DEFAULT_BATCH_SIZE;

static ExecutorRun_hook_type next_run_hook;

/* The query that is being run to its end.  After an error it may be stale, which is only cautious.
 */
static const EState *running_to_end;

static void
executor_run(EXECUTOR_RUN_PARAMETERS)
{
	const EState *outer = running_to_end;

	running_to_end = count == 0 ? query->estate : NULL;
	(next_run_hook ? next_run_hook : standard_ExecutorRun)(EXECUTOR_RUN_ARGUMENTS);
	running_to_end = outer;
}

static Feed *
feed_create(LookAhead *node, int param_count)
{
	Feed *feed = palloc0(sizeof(Feed) + param_count * sizeof(OuterParam));

	feed->from = node;
	feed->param_count = param_count;
	return feed;
}

static Feed *
feed_read(LookAhead *node, List *numbers)
{
	ParamExecData *params = node->css.ss.ps.state->es_param_exec_vals;
	Feed *feed = feed_create(node, (list_length(numbers) - FEED_PARAMS) / 2);

	feed->link = &params[list_nth_int(numbers, FEED_LINK)];
	feed->certain = list_nth_int(numbers, FEED_CERTAIN);
	feed->of_join = list_nth_int(numbers, FEED_OF_JOIN);
	for (int i = 0; i < feed->param_count; i++)
		feed->params[i] =
			(OuterParam){&params[list_nth_int(numbers, FEED_PARAMS + 2 * i)],
						 rows_column(&node->store, list_nth_int(numbers, FEED_PARAMS + 2 * i + 1))};
	return feed;
}

static void
buffer_init(LookAhead *node, List *columns)
{
	node->next_size = 1;
	node->bound = PG_UINT64_MAX;
	node->row_room = FIRST_ROW_ROOM;
	node->rows = palloc(FIRST_ROW_ROOM * sizeof(Row *));
	rows_init(&node->store, node->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor, columns);
	slot_blank(node->css.ss.ss_ScanTupleSlot);
}

Feed *
feed_create_private(EState *estate, Demand demand, const Param *element)
{
	LookAhead *node = palloc0(sizeof(LookAhead));
	Feed *feed = feed_create(node, element != NULL);
	List *columns =
		element == NULL ? NIL : list_make1(makeTargetEntry((Expr *) element, 1, NULL, false));

	node->css.ss.ps.state = estate;
	node->css.ss.ss_ScanTupleSlot =
		ExecInitExtraTupleSlot(estate, ExecTypeFromTL(columns), &TTSOpsVirtual);
	node->demand = demand;
	node->flags = LOOKAHEAD_QUIET;
	node->replay_count = 1;
	buffer_init(node, element == NULL ? NIL : list_make1_int(1));
	feed->certain = feed->of_join = true;
	if (element != NULL)
		feed->params[0].param = &estate->es_param_exec_vals[element->paramid];
	return feed;
}

/* An aggregate, for one, may evaluate a sub-plan for a row that it has put by. */
bool
feed_is_current(const Feed *feed)
{
	const LookAhead *node = feed->from;
	const Row *row = node->rows[node->next - 1];

	for (int i = 0; i < feed->param_count; i++)
	{
		const ParamExecData *param = feed->params[i].param;
		int place = feed->params[i].column;
		RowColumn column = node->store.columns[place];

		if (param->isnull != row_nulls(&node->store, row)[place] ||
			(!param->isnull && param->value != row->values[place] &&
			 !datum_image_eq(param->value, row->values[place], column.by_value, column.length)))
			return false;
	}
	return true;
}

/* Goes down as WHERE CURRENT OF does; the planner has seen that this ends at a table's scan. */
static ScanState *
scan_beneath(PlanState *state)
{
	while (IsA(state, ResultState) || IsA(state, LimitState) || IsA(state, SubqueryScanState))
		state = IsA(state, SubqueryScanState) ? ((SubqueryScanState *) state)->subplan
											  : outerPlanState(state);
	return (ScanState *) state;
}

/* Does for the child what the Limit above would, so that a sort keeps only its first rows. */
static void
bound_pass(LookAhead *node)
{
	ExprContext *context = node->css.ss.ps.ps_ExprContext;
	bool unlimited, no_offset = true;
	int64 count = DatumGetInt64(ExecEvalExprSwitchContext(node->limit_count, context, &unlimited));
	int64 offset =
		node->limit_offset == NULL
			? 0
			: DatumGetInt64(ExecEvalExprSwitchContext(node->limit_offset, context, &no_offset));

	if (unlimited || pg_add_s64_overflow(count, no_offset ? 0 : offset, &count))
		count = -1;
	ExecSetTupleBound(count, outerPlanState(node));
	node->bound = (uint64) count;
	node->bound_known = true;
}

static void
lookahead_begin(CustomScanState *state, EState *estate, int flags)
{
	LookAhead *node = (LookAhead *) state;
	List *private = ((CustomScan *) state->ss.ps.plan)->custom_private;
	List *limit = list_nth(private, LOOKAHEAD_LIMIT);
	ListCell *cell;

	outerPlanState(state) = ExecInitNode(outerPlan(state->ss.ps.plan), estate, flags);
	node->demand = (Demand) intVal(list_nth(private, LOOKAHEAD_DEMAND));
	node->flags = intVal(list_nth(private, LOOKAHEAD_FLAGS));
	node->replay_count = intVal(list_nth(private, LOOKAHEAD_REPLAYS));
	node->index_pages = intVal(list_nth(private, LOOKAHEAD_INDEX_PAGES));
	node->rows_expected = outerPlan(state->ss.ps.plan)->plan_rows;
	buffer_init(node, list_nth(private, LOOKAHEAD_COLUMNS));
	foreach(cell, list_nth(private, LOOKAHEAD_FEEDS))
		node->feeds = lappend(node->feeds, feed_read(node, lfirst(cell)));
	if (limit != NIL)
	{
		node->limit_count = ExecInitExpr(linitial(limit), &state->ss.ps);
		node->limit_offset = ExecInitExpr(lsecond(limit), &state->ss.ps);
	}
	if (node->flags & LOOKAHEAD_POINTED)
	{
		node->pointed_scan = scan_beneath(outerPlanState(state));
		state->ss.ss_currentRelation = node->pointed_scan->ss_currentRelation;
		state->ss.ss_ScanTupleSlot->tts_tableOid = RelationGetRelid(state->ss.ss_currentRelation);
	}
}

/* A cached plan can outlive the mode that it was made in. */
static bool
may_batch(const LookAhead *node, const EState *estate)
{
	if (batching_mode == MODE_AUTO && (node->flags & LOOKAHEAD_IDLES) && !node->asked)
		return false;
	return batching_mode != MODE_OFF && estate->es_epq_active == NULL &&
		   IsMVCCSnapshot(estate->es_snapshot) && !OLD_SNAPSHOTS_EXPIRE &&
		   (node->eager || ((node->flags & LOOKAHEAD_QUIET) && !IsolationIsSerializable()));
}

uint32
batch_begin(LookAhead *node)
{
	static uint64 last_batch;
	const EState *estate = node->css.ss.ps.state;
	ListCell *cell;

	node->eager =
		node->demand == DEMAND_ALL || (node->demand == DEMAND_AS_QUERY && running_to_end == estate);
	node->batched = may_batch(node, estate);
	node->asked = false;
	node->count = node->next = 0;
	node->batch = ++last_batch;
	rows_reset(&node->store);
	/* The partitions of a table take turns at feeding one sub-plan. */
	foreach(cell, node->feeds)
		((Feed *) lfirst(cell))->link->value = PointerGetDatum(lfirst(cell));
	return node->batched ? Min(batch_size, MOST_BATCH_SIZE) : 0;
}

bool
batch_add(LookAhead *node, TupleTableSlot *slot)
{
	if (node->count == node->row_room)
	{
		node->row_room *= 2;
		node->rows = repalloc(node->rows, node->row_room * sizeof(Row *));
	}
	node->rows[node->count++] = rows_add(&node->store, slot);
	if (node->pointed_scan != NULL)
		node->rows[node->count - 1]->tid = scan_current_row(node->pointed_scan);
	node->rows_read++;
	return node->store.bytes +
			   node->count * (sizeof(Row *) + (Size) BYTES_PER_PROBE * node->replay_count) <
		   outer_rows_budget(node->index_pages);
}

static TupleTableSlot *
child_next(LookAhead *node)
{
	TupleTableSlot *slot = node->exhausted || node->rows_read == node->bound
							   ? NULL
							   : ExecProcNode(outerPlanState(node));

	node->exhausted = TupIsNull(slot);
	return node->exhausted ? NULL : slot;
}

/* Returns whether it has put a row in the scan slot. */
static pg_noinline bool
batch_fill(LookAhead *node)
{
	bool idles_on = !node->batched && node->batch != 0 && !node->asked &&
					(node->flags & LOOKAHEAD_IDLES) && batching_mode == MODE_AUTO;
	uint32 size = idles_on ? 0 : batch_begin(node);
	TupleTableSlot *slot;

	if (node->limit_count != NULL && !node->bound_known)
		bound_pass(node);
	/* The stock scan streams, so it gives the first row soonest; and often no more are wanted. */
	if (batching_mode == MODE_AUTO && no_device_is_named() && !node->eager &&
		node->rows_returned < FEWEST_PROBES)
	{
		node->batched = false;
		size = 0;
	}
	if (size == 0)
	{
		if ((slot = child_next(node)) == NULL)
			return false;
		node->rows_read++;
		columns_pass(&node->store, slot, node->css.ss.ss_ScanTupleSlot);
		if (node->pointed_scan != NULL)
			node->css.ss.ss_ScanTupleSlot->tts_tid = scan_current_row(node->pointed_scan);
		return true;
	}
	if (!node->eager)
	{
		size = Min(size, node->next_size);
		node->next_size = 2 * size;
	}
	while (node->count < size && (slot = child_next(node)) != NULL && batch_add(node, slot))
		continue;
	if (node->count > 0)
		row_load(&node->store, node->rows[node->next++], node->css.ss.ss_ScanTupleSlot);
	return node->count > 0;
}

static TupleTableSlot *
lookahead_next(CustomScanState *state)
{
	LookAhead *node = (LookAhead *) state;
	PlanState *plan = &state->ss.ps;

	for (;;)
	{
		if (node->skip != NULL)
			node->next = node->skip(node->replay, node->next);
		if (node->next < node->count)
			row_load(&node->store, node->rows[node->next++], state->ss.ss_ScanTupleSlot);
		else if (!batch_fill(node))
			return slot_empty(state->ss.ss_ScanTupleSlot);
		node->rows_returned++;
		if (plan->qual == NULL && plan->ps_ProjInfo == NULL)
			return state->ss.ss_ScanTupleSlot;
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(plan->ps_ExprContext);
		plan->ps_ExprContext->ecxt_scantuple = state->ss.ss_ScanTupleSlot;
		if (ExecQual(plan->qual, plan->ps_ExprContext))
			return plan->ps_ProjInfo != NULL ? ExecProject(plan->ps_ProjInfo)
											 : state->ss.ss_ScanTupleSlot;
		InstrCountFiltered1(plan, 1);
	}
}

static void
lookahead_rescan(CustomScanState *state)
{
	LookAhead *node = (LookAhead *) state;

	node->count = node->next = 0;
	node->batch = 0;
	node->batched = false;
	node->next_size = 1;
	node->rows_read = 0;
	node->exhausted = false;
	slot_empty(state->ss.ss_ScanTupleSlot);
	if (node->limit_count != NULL)
		bound_pass(node);
	if (outerPlanState(state)->chgParam == NULL)
		ExecReScan(outerPlanState(state));
}

static void
lookahead_end(CustomScanState *state)
{
	ExecEndNode(outerPlanState(state));
}

static Node *
lookahead_create(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "GpuGistLookAhead",
		.BeginCustomScan = lookahead_begin,
		.ExecCustomScan = lookahead_next,
		.EndCustomScan = lookahead_end,
		.ReScanCustomScan = lookahead_rescan,
	};
	LookAhead *node = (LookAhead *) newNode(sizeof(LookAhead), T_CustomScanState);

	node->css.methods = &methods;
	return (Node *) node;
}

const CustomScanMethods lookahead_methods = {"GpuGistLookAhead", lookahead_create};

void
executor_install(void)
{
	RegisterCustomScanMethods(&lookahead_methods);
	RegisterCustomScanMethods(&replay_methods);
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = executor_run;
}
