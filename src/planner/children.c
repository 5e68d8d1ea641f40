/* Describes a node of a finished plan: its children, and how many of their rows it will read. */
#include "postgres.h"

#include <math.h>

#include "compat.h"
#include "planner/trees.h"

/* This is the expected limit below a node that may stop early, when the plan does not say where. */
#define UNKNOWN_LIMIT 4

static List *
listed_children(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((MergeAppend *) plan)->mergeplans;
		case T_BitmapAnd:
			return ((BitmapAnd *) plan)->bitmapplans;
		case T_BitmapOr:
			return ((BitmapOr *) plan)->bitmapplans;
		case T_CustomScan:
			return ((CustomScan *) plan)->custom_plans;

		default:
			return NIL;
	}
}

List *
plan_children(Plan *plan)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, listed_children(plan))
		children = lappend(children, &lfirst(cell));
	if (IsA(plan, SubqueryScan))
		children = lappend(children, &((SubqueryScan *) plan)->subplan);
	if (plan->lefttree != NULL)
		children = lappend(children, &plan->lefttree);
	if (plan->righttree != NULL)
		children = lappend(children, &plan->righttree);
	return children;
}

bool
plan_blocks(const Plan *plan)
{
	if (IsA(plan, Agg))
		return ((const Agg *) plan)->aggstrategy == AGG_PLAIN ||
			   ((const Agg *) plan)->aggstrategy == AGG_HASHED;
	return IsA(plan, Sort) || IsA(plan, Hash);
}

bool
join_reads_all(const Join *join)
{
	return !join->inner_unique && join->jointype != JOIN_SEMI && join->jointype != JOIN_ANTI;
}

static bool
keeps_unmatched_outer(const Join *join)
{
	return join->jointype == JOIN_LEFT || join->jointype == JOIN_ANTI ||
		   join->jointype == JOIN_FULL;
}

Demand
child_demand(const Plan *plan, const Plan *child, Demand demand)
{
	if (plan_blocks(plan) || IsA(plan, ModifyTable))
		return DEMAND_ALL;

	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return child == plan->lefttree || join_reads_all((const Join *) plan) ? demand
																				  : DEMAND_SOME;
		case T_HashJoin:
			/* An empty hash table ends the join, unless unmatched outer rows are wanted. */
			return keeps_unmatched_outer((const Join *) plan) ? demand : DEMAND_SOME;
		case T_WindowAgg:
			return ((const WindowAgg *) plan)->runCondition == NIL ? demand : DEMAND_SOME;
		case T_Limit:
			return ((const Limit *) plan)->limitCount == NULL ? demand : DEMAND_SOME;
		case T_CustomScan:
			/*
			 * A look-ahead node passes its demand on.  If only some rows are wanted, it reads ahead
			 * only when that can raise no error.  The same is checked of a join node and a tree
			 * scan.
			 */
			return ((const CustomScan *) plan)->methods == &lookahead_methods ||
						   plan_is_fused_join(plan) || plan_is_tree_scan(plan)
					   ? demand
					   : DEMAND_SOME;
		case T_Agg:
		case T_Append:
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_IncrementalSort:
		case T_LockRows:
		case T_Material:
		case T_Memoize:
		case T_MergeAppend:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
		case T_Unique:
			return demand;
		default:
			return DEMAND_SOME;
	}
}

/* A worker cannot see the state of a join above its Gather. */
LaterDemand
child_later_demand(const Plan *plan, const Plan *child, Demand demand, LaterDemand later)
{
	Demand first = child_demand(plan, child, demand);

	if (later.hash_joins == NIL)
		later.demand = demand;
	if (IsA(plan, HashJoin) && child == outerPlan(plan) &&
		!keeps_unmatched_outer((const Join *) plan))
		later.hash_joins = lappend_int(list_copy(later.hash_joins), plan->plan_node_id);
	else
		later.demand = child_demand(plan, child, later.demand);
	return later.demand > first && !IsA(plan, Gather) && !IsA(plan, GatherMerge)
			   ? later
			   : (LaterDemand){DEMAND_SOME};
}

/*
 * Returns the value of a LIMIT or OFFSET, capped at PG_INT16_MAX.  That is `unknown` if it is not a
 * constant, and 0 if it is absent or NULL.
 */
static int64
limit_value(const Node *value, int64 unknown)
{
	const Const *constant = (const Const *) value;

	if (value != NULL && !IsA(value, Const))
		return unknown;
	return value == NULL || constant->constisnull
			   ? 0
			   : Min(Max(DatumGetInt64(constant->constvalue), 0), PG_INT16_MAX);
}

int
child_expected_limit(const Plan *plan, const Plan *child, int expected_limit)
{
	const Limit *limit = (const Limit *) plan;

	if (plan_blocks(plan) || IsA(plan, ModifyTable))
		return 0;
	if (IsA(plan, Limit) && limit->limitCount != NULL)
		return (int) Max(
			limit_value(limit->limitCount, UNKNOWN_LIMIT) + limit_value(limit->limitOffset, 0), 1);
	if (IsA(plan, NestLoop) && child == innerPlan(plan) && !join_reads_all((const Join *) plan))
		return 1;
	/* A hash join that stops early does so at the first row. */
	return expected_limit > 0 || IsA(plan, HashJoin) ||
				   child_demand(plan, child, DEMAND_ALL) == DEMAND_ALL
			   ? expected_limit
			   : UNKNOWN_LIMIT;
}

bool
child_is_certain(const Plan *plan, const Plan *child, int expected_limit)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return expected_limit == 0 || child == linitial(((const Append *) plan)->appendplans);
		case T_Limit:
			return ((const Limit *) plan)->limitCount == NULL ||
				   limit_value(((const Limit *) plan)->limitCount, 0) > 0;
		case T_CustomScan:
			/* PostgreSQL's own plan would run it. */
			return plan_is_tree_scan(plan);
		case T_NestLoop:
			return child == outerPlan(plan);
		case T_Result:
			return ((const Result *) plan)->resconstantqual == NULL;
		case T_Agg:
		case T_Group:
		case T_IncrementalSort:
		case T_LockRows:
		case T_Material:
		case T_Memoize: /* or the child has already run with the same parameters */
		case T_MergeAppend:
		case T_ProjectSet:
		case T_Sort:
		case T_SubqueryScan:
		case T_Unique:
		case T_WindowAgg:
			return true;
		default:
			return false;
	}
}

Bitmapset *
child_pruning_params(const PlannedStmt *statement, const Plan *plan, int child)
{
	const PartitionPruneInfo *pruning =
		IsA(plan, Append)        ? PRUNING_OF(statement, (const Append *) plan)
		: IsA(plan, MergeAppend) ? PRUNING_OF(statement, (const MergeAppend *) plan)
								 : NULL;
	Bitmapset *params = NULL;
	ListCell *table, *level;

	if (pruning == NULL || bms_is_member(child, pruning->other_subplans))
		return NULL;
	foreach(table, pruning->prune_infos)
		foreach(level, lfirst(table))
			params =
				bms_add_members(params, lfirst_node(PartitionedRelPruneInfo, level)->execparamids);
	return params;
}

const Limit *
child_limit(const Plan *plan, const Limit *limit)
{
	const Limit *own = (const Limit *) plan;

	if (IsA(plan, Limit))
		return own->limitCount != NULL && own->limitOption != LIMIT_OPTION_WITH_TIES ? own : NULL;
	return IsA(plan, Append) || IsA(plan, MergeAppend) || IsA(plan, Result) || IsA(plan, Gather) ||
				   IsA(plan, GatherMerge) || (IsA(plan, SubqueryScan) && plan->qual == NIL)
			   ? limit
			   : NULL;
}

double
limit_rows(const Limit *limit)
{
	const Const *count = (Const *) limit->limitCount, *offset = (Const *) limit->limitOffset;

	if (!IsA(count, Const) || count->constisnull || (offset != NULL && !IsA(offset, Const)))
		return INFINITY;
	return (double) DatumGetInt64(count->constvalue) +
		   (offset == NULL || offset->constisnull ? 0 : (double) DatumGetInt64(offset->constvalue));
}

bool
passes_current_row(const Plan *plan)
{
	return IsA(plan, Result) || IsA(plan, Limit) || IsA(plan, SubqueryScan) || IsA(plan, Append);
}
