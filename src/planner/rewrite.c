/* Puts look-ahead and replay nodes under the nested loops of a finished plan. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "planner/planner.h"

typedef struct Rewrite
{
	PlannedStmt *statement;
	Demand *subplan_demands;
	List *new_nodes;
	int last_node_id;
	Cost outer_cost; /* of the dearest outer side of a batched join */
} Rewrite;

CustomScan *
custom_scan_over(Plan *child, const CustomScanMethods *methods)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *plan = &node->scan.plan;

	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->parallel_safe = child->parallel_safe;
	plan->extParam = bms_copy(child->extParam);
	plan->allParam = bms_copy(child->allParam);
	plan->lefttree = child;
	node->methods = methods;
	return node;
}

static TargetEntry *
entry_referring(TargetEntry *entry, int varno)
{
	TargetEntry *copy = flatCopyTargetEntry(entry);

	copy->expr = (Expr *) makeVarFromTargetEntry(varno, entry);
	return copy;
}

static CustomScan *
lookahead_plan(NestLoop *join, int link, Demand demand, Effects effects)
{
	CustomScan *node = custom_scan_over(outerPlan(join), &lookahead_methods);
	List *columns = outerPlan(join)->targetlist;
	ListCell *cell;

	foreach(cell, columns)
	{
		node->custom_scan_tlist =
			lappend(node->custom_scan_tlist, entry_referring(lfirst(cell), OUTER_VAR));
		node->scan.plan.targetlist =
			lappend(node->scan.plan.targetlist, entry_referring(lfirst(cell), INDEX_VAR));
	}
	node->custom_private =
		list_make5(makeInteger(link), makeInteger(demand), makeBoolean(effects == EFFECTS_NONE),
				   columns_list(join_columns_read(join, OUTER_VAR), list_length(columns)),
				   copyObject(join->nestParams));
	return node;
}

static void
join_rewrite(Rewrite *rewrite, NestLoop *join, Demand demand, bool parallel)
{
	PlannedStmt *statement = rewrite->statement;
	int link = list_length(statement->paramExecTypes);
	Effects effects = EFFECTS_NONE;
	CustomScan *replay;

	if (join->nestParams == NIL ||
		(join->join.jointype != JOIN_INNER && join->join.jointype != JOIN_LEFT) ||
		(batching_mode != MODE_FORCE && outerPlan(join)->plan_rows <= FEWEST_PROBES))
		return;
	replay = replay_plan(statement, join, link, &effects);
	if (replay == NULL)
		return;
	effects = Max(effects, plan_effects(statement, outerPlan(join)));
	if (effects == EFFECTS_ANY || (effects == EFFECTS_ERRORS && demand == DEMAND_SOME))
		return;

	/* Only a parallel-aware node gets shared memory, for its workers' counts. */
	replay->scan.plan.parallel_aware = parallel;
	statement->paramExecTypes = lappend_oid(statement->paramExecTypes, INTERNALOID);
	rewrite->outer_cost = Max(rewrite->outer_cost, outerPlan(join)->total_cost);
	outerPlan(join) = &lookahead_plan(join, link, demand, effects)->scan.plan;
	innerPlan(join) = &replay->scan.plan;
	rewrite->new_nodes =
		list_concat(rewrite->new_nodes, list_make2(outerPlan(join), innerPlan(join)));
}

static void
node_rewrite(Rewrite *rewrite, Plan *plan, Demand demand, bool parallel)
{
	ListCell *cell;

	check_stack_depth();
	rewrite->last_node_id = Max(rewrite->last_node_id, plan->plan_node_id);
	if (IsA(plan, NestLoop))
		join_rewrite(rewrite, (NestLoop *) plan, demand, parallel);
	if (IsA(plan, CteScan))
	{
		Demand *shared = &rewrite->subplan_demands[((CteScan *) plan)->ctePlanId - 1];

		*shared = Max(*shared, demand);
	}
	foreach(cell, plan_children(plan))
	{
		Plan *child = lfirst(cell);

		node_rewrite(rewrite, child, child_demand(plan, child, demand),
					 parallel || IsA(plan, Gather) || IsA(plan, GatherMerge));
	}
}

void
plan_rewrite(PlannedStmt *statement)
{
	int subplan_count = list_length(statement->subplans);
	Rewrite rewrite = {.statement = statement,
					   .subplan_demands = palloc0(subplan_count * sizeof(Demand))};
	ListCell *cell;

	node_rewrite(&rewrite, statement->planTree, DEMAND_AS_QUERY, false);
	/* A sub-plan comes before those that use it. */
	for (int i = subplan_count - 1; i >= 0; i--)
		if (list_nth(statement->subplans, i) != NULL)
			node_rewrite(&rewrite, list_nth(statement->subplans, i), rewrite.subplan_demands[i],
						 false);
	foreach(cell, rewrite.new_nodes)
		((Plan *) lfirst(cell))->plan_node_id = ++rewrite.last_node_id;

	/*
	 * Geometric operators are guessed to match a fixed share of all pairs, so these joins look dear
	 * enough to compile when they take less time than compiling does.  Go by their inputs instead.
	 */
	if (rewrite.new_nodes != NIL && rewrite.outer_cost < jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
	else if (rewrite.new_nodes != NIL && rewrite.outer_cost < jit_optimize_above_cost)
		statement->jitFlags &= ~(PGJIT_OPT3 | PGJIT_INLINE);
}
