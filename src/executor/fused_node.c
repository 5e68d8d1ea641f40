/* The join node: what PostgreSQL's executor and EXPLAIN see of a fused join. */
#include "postgres.h"

#include "access/parallel.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/expandeddatum.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include EXPLAIN_HEADER
#include EXPLAIN_STATE_HEADER
#include "executor/demand.h"
#include "executor/nodes.h"
#include "executor/report.h"
#include "fused/join.h"

typedef struct FusedNode
{
	CustomScanState css;
	const FusedSpec *spec;
	FusedJoin *join;
	List *computed; /* the ExprState of each computed column */
	ScanCounters counts;
	Report report;
} FusedNode;

static void
node_begin(CustomScanState *state, EState *estate, int flags)
{
	FusedNode *node = (FusedNode *) state;
	ListCell *cell;

	node->spec = plan_spec(state->ss.ps.plan);
	foreach(cell, ((CustomScan *) state->ss.ps.plan)->custom_plans)
		state->custom_ps = lappend(state->custom_ps, ExecInitNode(lfirst(cell), estate, flags));
	report_begin(&node->counts, estate);
	node->join = fused_join_create(state, node->spec, &node->counts);
	node->computed = ExecInitExprList(
		list_nth(((CustomScan *) state->ss.ps.plan)->custom_exprs, FUSED_COMPUTED), &state->ss.ps);
}

/* A value may be read more than once, so no reader may change it in place. */
static void
columns_compute(const FusedNode *node)
{
	TupleTableSlot *row = node->css.ss.ss_ScanTupleSlot;
	bool is_matched = fused_join_has_build_row(node->join);
	ListCell *cell;

	foreach(cell, node->computed)
	{
		int place = list_length(node->spec->column_sides) + foreach_current_index(cell);
		bool is_null = !is_matched;
		Datum value = 0;
		double distance;

		if (is_matched && list_member_int(node->spec->distance_columns, place + 1) &&
			fused_join_distance(node->join, &distance))
			value = Float8GetDatum(distance);
		else if (is_matched)
			value =
				ExecEvalExprSwitchContext(lfirst(cell), node->css.ss.ps.ps_ExprContext, &is_null);
		row->tts_values[place] = MakeExpandedObjectReadOnly(
			value, is_null, TupleDescAttr(row->tts_tupleDescriptor, place)->attlen);
		row->tts_isnull[place] = is_null;
	}
}

static TupleTableSlot *
node_next(CustomScanState *state)
{
	FusedNode *node = (FusedNode *) state;
	PlanState *plan = &state->ss.ps;

	if (node->spec->paces && !query_runs_to_end(plan->state))
		fused_join_pace(node->join);
	while (fused_join_next(node->join))
	{
		if (node->computed != NIL)
			columns_compute(node);
		if (ExecQual(plan->qual, plan->ps_ExprContext))
			return plan->ps_ProjInfo != NULL ? ExecProject(plan->ps_ProjInfo)
											 : state->ss.ss_ScanTupleSlot;
		InstrCountFiltered1(plan, 1);
	}
	report_publish(&node->report, &node->counts);
	return NULL;
}

/* A child that only says what to read is never run, so it would not rescan itself. */
static void
node_rescan(CustomScanState *state)
{
	FusedNode *node = (FusedNode *) state;
	ListCell *cell;

	fused_join_rewind(node->join);
	foreach(cell, state->custom_ps)
	{
		if (state->ss.ps.chgParam != NULL)
			UpdateChangedParamSet(lfirst(cell), state->ss.ps.chgParam);
		if (node->spec->sides[foreach_current_index(cell)].reads_heap)
			ExecReScan(lfirst(cell));
	}
}

static void
node_end(CustomScanState *state)
{
	FusedNode *node = (FusedNode *) state;
	ListCell *cell;

	fused_join_rewind(node->join);
	report_publish(&node->report, &node->counts);
	foreach(cell, state->custom_ps)
		ExecEndNode(lfirst(cell));
}

static Side *
probe_side(const CustomScanState *state)
{
	return fused_join_side(((const FusedNode *) state)->join, GG_PROBE_SIDE);
}

static Size
node_shared_size(CustomScanState *state, ParallelContext *context)
{
	return side_shared_size(probe_side(state)) + report_shared_size();
}

static void
node_shared_attach(CustomScanState *state, shm_toc *toc, void *shared)
{
	probe_side(state)->shared = shared;
	((FusedNode *) state)->report.shared =
		(SharedCounts *) ((char *) shared + side_shared_size(probe_side(state)));
}

static void
node_shared_init(CustomScanState *state, ParallelContext *context, void *shared)
{
	node_shared_attach(state, NULL, shared);
	side_shared_init(probe_side(state), shared, context->nworkers + 1);
	report_shared_init(((FusedNode *) state)->report.shared,
					   state->pscan_len - side_shared_size(probe_side(state)));
}

static void
node_shared_restart(CustomScanState *state, ParallelContext *context, void *shared)
{
	node_shared_attach(state, NULL, shared);
	side_shared_init(probe_side(state), shared, context->nworkers + 1);
}

/* The shared memory goes away after this. */
static void
node_shutdown(CustomScanState *state)
{
	FusedNode *node = (FusedNode *) state;

	if (node->report.shared != NULL)
		report_exchange(&node->report, &node->counts);
	probe_side(state)->shared = NULL;
}

/* A sub-select of the nearest rows has no names for its inputs, so its table's are shown. */
static Node *
columns_name(Node *expression, void *context)
{
	const FusedNode *node = context;
	const Plan *build = ((PlanState *) lsecond(node->css.custom_ps))->plan;
	int column;

	if (expression == NULL || !IsA(expression, Var))
		return expression_tree_mutator(expression, columns_name, context);
	column = ((Var *) expression)->varattno;
	if (node->spec->test != GG_TEST_NEAREST || column_side(node->spec, column) != GG_BUILD_SIDE)
		return expression;
	return (Node *) list_nth_node(TargetEntry, build->targetlist,
								  list_nth_int(node->spec->column_places, column - 1) - 1)
		->expr;
}

static void
conditions_explain(const char *label, List *conditions, PlanState *plan, List *ancestors,
				   ExplainState *es)
{
	if (conditions != NIL)
		ExplainPropertyText(
			label,
			deparse_expression(columns_name((Node *) make_ands_explicit(conditions), plan),
							   set_deparse_context_plan(es->deparse_cxt, plan->plan, ancestors),
							   true, false),
			es);
}

static void
computed_explain(FusedNode *node, List *ancestors, ExplainState *es)
{
	CustomScan *plan = (CustomScan *) node->css.ss.ps.plan;
	List *context = set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, ancestors);
	List *lines = NIL;
	ListCell *cell;

	foreach(cell, (List *) list_nth(plan->custom_exprs, FUSED_COMPUTED))
	{
		const TargetEntry *column =
			list_nth(plan->custom_scan_tlist,
					 list_length(node->spec->column_sides) + foreach_current_index(cell));

		lines = lappend(
			lines,
			psprintf("%s = %s", deparse_expression((Node *) column->expr, context, true, false),
					 deparse_expression(columns_name(lfirst(cell), node), context, true, false)));
	}
	ExplainPropertyList("Computed", lines, es);
}

static void
node_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	static const char *const types[][GG_SIDES] = {
		[FUSED_INNER] = {"Inner", "Inner"},
		[FUSED_LEFT] = {"Left", "Right"},
		[FUSED_SEMI] = {"Semi", "Right Semi"},
		[FUSED_ANTI] = {"Anti", "Right Anti"},
	};
	FusedNode *node = (FusedNode *) state;
	const FusedSpec *spec = node->spec;
	List *expressions = ((CustomScan *) state->ss.ps.plan)->custom_exprs,
		 *filter = list_nth(expressions, FUSED_FILTER);
	bool terse = es->format == EXPLAIN_FORMAT_TEXT;

	ExplainPropertyText("Join Type", types[spec->type][spec->kept_side], es);
	if (spec->test == GG_TEST_NEAREST)
		ExplainPropertyInteger("Nearest", NULL, spec->keep, es);
	if (es->verbose && node->computed != NIL)
		computed_explain(node, ancestors, es);
	conditions_explain("Join Cond",
					   list_difference(list_nth(expressions, FUSED_CONDITIONS), filter),
					   &state->ss.ps, ancestors, es);
	conditions_explain(fused_join_filters_on_host(node->join) ? "Join Filter" : "Fused Filter",
					   filter, &state->ss.ps, ancestors, es);
	if (spec->aggregates || !terse)
		ExplainPropertyBool("Fused Aggregates", spec->aggregates, es);
	if (es->analyze)
		report_explain(&node->counts, &state->ss.ps, false, es);
}

static Node *
node_create(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "GpuGistJoin",
		.BeginCustomScan = node_begin,
		.ExecCustomScan = node_next,
		.EndCustomScan = node_end,
		.ReScanCustomScan = node_rescan,
		.EstimateDSMCustomScan = node_shared_size,
		.InitializeDSMCustomScan = node_shared_init,
		.ReInitializeDSMCustomScan = node_shared_restart,
		.InitializeWorkerCustomScan = node_shared_attach,
		.ShutdownCustomScan = node_shutdown,
		.ExplainCustomScan = node_explain,
	};
	FusedNode *node = (FusedNode *) newNode(sizeof(FusedNode), T_CustomScanState);

	node->css.methods = &methods;
	return (Node *) node;
}

const CustomScanMethods fused_join_methods = {"GpuGistJoin", node_create};
