/* Making and recognizing plan nodes, for the files that rewrite a plan. */
#include "postgres.h"

#include "compat.h"
#include "planner/planner.h"

CustomScan *
custom_scan_over(Rewrite *rewrite, Plan *child, const CustomScanMethods *methods, void *spec)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *plan = &node->scan.plan;

	plan->plan_node_id = ++rewrite->last_node_id;
	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	DISABLED_NODES_COPY(plan, child);
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->parallel_safe = child->parallel_safe;
	plan->extParam = bms_copy(child->extParam);
	plan->allParam = bms_copy(child->allParam);
	plan->lefttree = child;
	node->methods = methods;
	node->custom_private = list_make1(spec);
	return node;
}

/* Only a parallel-aware node gets shared memory, for its workers' counts. */
void
replay_install(Rewrite *rewrite, CustomScan *replay, Plan **slot, Place place)
{
	replay->scan.plan.parallel_aware = place.parallel;
	replay->scan.plan.initPlan = (*slot)->initPlan;
	(*slot)->initPlan = NIL;
	*slot = &replay->scan.plan;
	rewrite->replays = true;
}

int
param_add(Rewrite *rewrite, Oid type)
{
	PlannedStmt *statement = rewrite->statement;

	statement->paramExecTypes = lappend_oid(statement->paramExecTypes, type);
	return list_length(statement->paramExecTypes) - 1;
}

Param *
param_make(Rewrite *rewrite, Oid type, Oid collation)
{
	Param *param = makeNode(Param);

	*param = (Param){{T_Param}, PARAM_EXEC, param_add(rewrite, type), type, -1, collation, -1};
	return param;
}

void
scan_refuse(Rewrite *rewrite, const Plan *scan, Obstacle obstacle)
{
	Refusal *refusal = palloc(sizeof(Refusal));

	*refusal = (Refusal){scan, obstacle};
	rewrite->refusals = lappend(rewrite->refusals, refusal);
}

bool
plan_is_replay(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &replay_methods;
}

bool
plan_is_fused_join(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &fused_join_methods;
}

Oid
scan_index(const Plan *plan)
{
	if (IsA(plan, IndexScan))
		return ((const IndexScan *) plan)->indexid;
	if (IsA(plan, IndexOnlyScan))
		return ((const IndexOnlyScan *) plan)->indexid;
	return IsA(plan, BitmapIndexScan) ? ((const BitmapIndexScan *) plan)->indexid : InvalidOid;
}
