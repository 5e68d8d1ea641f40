/* The look-ahead node: reads its child's rows a batch ahead, and returns them one by one. */
#include "postgres.h"

#include "common/int.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "dispatch/route.h"
#include "executor/feed.h"
#include "executor/nodes.h"

typedef struct LookAhead
{
	CustomScanState css;
	OuterBuffer buffer;
	uint32 next_size; /* of a batch that may not be wanted whole; they start at 1 row, and double */

	ExprState *limit_count, *limit_offset; /* see LookAheadSpec */
	bool bound_known;
	uint64 bound;            /* the most rows that may be read from its child */
	ScanState *pointed_scan; /* whose current row it keeps for WHERE CURRENT OF; or NULL */
} LookAhead;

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
	const LookAheadSpec *spec = plan_spec(state->ss.ps.plan);
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;

	outerPlanState(state) = ExecInitNode(outerPlan(state->ss.ps.plan), estate, flags);
	buffer_init(&node->buffer, spec, estate, slot->tts_tupleDescriptor);
	node->buffer.rows_expected = outerPlan(state->ss.ps.plan)->plan_rows;
	node->next_size = 1;
	node->bound = PG_UINT64_MAX;
	node->limit_count = ExecInitExpr(spec->limit_count, &state->ss.ps);
	node->limit_offset = ExecInitExpr(spec->limit_offset, &state->ss.ps);
	slot_blank(slot);
	if (spec->pointed)
	{
		node->pointed_scan = scan_beneath(outerPlanState(state));
		state->ss.ss_currentRelation = node->pointed_scan->ss_currentRelation;
		slot->tts_tableOid = RelationGetRelid(state->ss.ss_currentRelation);
	}
}

static TupleTableSlot *
child_next(LookAhead *node)
{
	OuterBuffer *buffer = &node->buffer;
	TupleTableSlot *slot = buffer->exhausted || buffer->rows_read == node->bound
							   ? NULL
							   : ExecProcNode(outerPlanState(node));

	buffer->exhausted = TupIsNull(slot);
	return buffer->exhausted ? NULL : slot;
}

/* Begins the next batch, and returns the most rows that it should have; 0 to pass one row on. */
static uint32
batch_size_choose(LookAhead *node)
{
	OuterBuffer *buffer = &node->buffer;
	bool idles_on = !buffer->batched && buffer->batch != 0 && !buffer->asked &&
					buffer->spec->idles && batching_mode == MODE_AUTO;
	uint32 size = idles_on ? 0 : buffer_begin_batch(buffer);

	if (buffer->eager || size == 0)
		return size;
	/* The stock scan streams, so it gives the first row soonest; and often no more are wanted. */
	if (batching_mode == MODE_AUTO && no_device_is_named() && !buffer->hopeful &&
		buffer->rows_returned < FEWEST_PROBES)
	{
		buffer_skip_batch(buffer);
		return 0;
	}
	size = Min(size, node->next_size);
	node->next_size = 2 * size;
	return size;
}

static bool
row_pass(LookAhead *node)
{
	TupleTableSlot *slot = child_next(node);

	if (slot == NULL)
		return false;
	node->buffer.rows_read++;
	columns_pass(&node->buffer.store, slot, node->css.ss.ss_ScanTupleSlot);
	if (node->pointed_scan != NULL)
		node->css.ss.ss_ScanTupleSlot->tts_tid = scan_current_row(node->pointed_scan);
	return true;
}

/* Reads the next batch, and makes its first row the scan tuple.  Returns false at the end. */
static pg_noinline bool
batch_fill(LookAhead *node)
{
	OuterBuffer *buffer = &node->buffer;
	uint32 size = batch_size_choose(node);
	bool has_room = true;
	TupleTableSlot *slot;

	if (node->limit_count != NULL && !node->bound_known)
		bound_pass(node);
	if (size == 0)
		return row_pass(node);
	while (has_room && buffer->count < size && (slot = child_next(node)) != NULL)
	{
		has_room = buffer_add(buffer, slot);
		if (node->pointed_scan != NULL)
			buffer->rows[buffer->count - 1]->tid = scan_current_row(node->pointed_scan);
	}
	if (buffer->count > 0)
		row_load(&buffer->store, buffer->rows[buffer->next++], node->css.ss.ss_ScanTupleSlot);
	return buffer->count > 0;
}

static TupleTableSlot *
lookahead_next(CustomScanState *state)
{
	LookAhead *node = (LookAhead *) state;
	OuterBuffer *buffer = &node->buffer;
	PlanState *plan = &state->ss.ps;

	for (;;)
	{
		buffer_skip_empty_rows(buffer);
		if (buffer->next < buffer->count)
			row_load(&buffer->store, buffer_next_row(buffer), state->ss.ss_ScanTupleSlot);
		else if (!batch_fill(node))
			return slot_empty(state->ss.ss_ScanTupleSlot);
		buffer->rows_returned++;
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

	buffer_rescan(&node->buffer);
	node->next_size = 1;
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
