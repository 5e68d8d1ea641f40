/*
 * Reading ahead must not show.  Where every row will be wanted, it cannot.  Elsewhere batches start
 * at one row and double, and are used only if nothing that runs early can fail or take a lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "executor/budget.h"
#include "executor/lookahead.h"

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

static int
column_place(const RowStore *store, AttrNumber attribute)
{
	int place = 0;

	while (store->columns[place].index != attribute - 1)
		place++;
	return place;
}

static void
lookahead_begin(CustomScanState *state, EState *estate, int flags)
{
	LookAhead *node = (LookAhead *) state;
	List *private = ((CustomScan *) state->ss.ps.plan)->custom_private;
	List *params = list_nth(private, LOOKAHEAD_PARAMS);
	ListCell *cell;

	outerPlanState(state) = ExecInitNode(outerPlan(state->ss.ps.plan), estate, flags);
	estate->es_param_exec_vals[intVal(list_nth(private, LOOKAHEAD_LINK))].value =
		PointerGetDatum(node);
	node->demand = (Demand) intVal(list_nth(private, LOOKAHEAD_DEMAND));
	node->quiet = boolVal(list_nth(private, LOOKAHEAD_QUIET));
	node->next_size = 1;
	node->row_room = FIRST_ROW_ROOM;
	node->rows = palloc(FIRST_ROW_ROOM * sizeof(Row *));
	rows_init(&node->store, state->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
			  list_nth(private, LOOKAHEAD_COLUMNS));
	slot_blank(state->ss.ss_ScanTupleSlot);

	node->params = palloc(list_length(params) * sizeof(OuterParam));
	foreach(cell, params)
	{
		const NestLoopParam *param = lfirst(cell);

		node->params[node->param_count++] =
			(OuterParam){&estate->es_param_exec_vals[param->paramno],
						 column_place(&node->store, param->paramval->varattno)};
	}
}

/* A cached plan can outlive the mode that it was made in. */
static bool
may_batch(const LookAhead *node, const EState *estate)
{
	return batching_mode != MODE_OFF && estate->es_epq_active == NULL &&
		   IsMVCCSnapshot(estate->es_snapshot) && !OLD_SNAPSHOTS_EXPIRE &&
		   (node->eager || (node->quiet && !IsolationIsSerializable()));
}

static pg_noinline void
batch_fill(LookAhead *node)
{
	const EState *estate = node->css.ss.ps.state;
	PlanState *outer = outerPlanState(node);
	Size room = budget(SHARE_OUTER_ROWS);
	uint32 size = Min(batch_size, MOST_BATCH_SIZE);
	uint32 count = 0;

	node->eager =
		node->demand == DEMAND_ALL || (node->demand == DEMAND_AS_QUERY && running_to_end == estate);
	node->batched = may_batch(node, estate);
	if (!node->batched)
		size = 1;
	else if (!node->eager)
	{
		size = Min(size, node->next_size);
		node->next_size = 2 * size;
	}

	rows_reset(&node->store);
	while (!node->exhausted && count < size &&
		   node->store.bytes + count * (sizeof(Row *) + BYTES_PER_PROBE) < room)
	{
		TupleTableSlot *slot = ExecProcNode(outer);

		node->exhausted = TupIsNull(slot);
		if (node->exhausted)
			break;
		if (count == node->row_room)
		{
			node->row_room *= 2;
			node->rows = repalloc(node->rows, node->row_room * sizeof(Row *));
		}
		node->rows[count++] = rows_add(&node->store, slot);
	}
	node->count = count;
	node->rows_read += count;
	node->next = 0;
	node->batch++;
}

static TupleTableSlot *
lookahead_next(CustomScanState *state)
{
	LookAhead *node = (LookAhead *) state;

	if (node->skip != NULL)
		node->next = node->skip(node->replay, node->next);
	if (node->next == node->count)
		batch_fill(node);
	if (node->count == 0)
		return NULL;
	row_load(&node->store, node->rows[node->next++], state->ss.ss_ScanTupleSlot);
	return state->ss.ss_ScanTupleSlot;
}

static void
lookahead_rescan(CustomScanState *state)
{
	LookAhead *node = (LookAhead *) state;

	node->count = node->next = 0;
	node->batch++;
	node->next_size = 1;
	node->rows_read = 0;
	node->exhausted = false;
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
