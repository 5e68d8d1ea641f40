/* The shape of a finished plan: a node's children, and how many of their rows it wants. */
#include "postgres.h"

#include "planner/planner.h"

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
		case T_SubqueryScan:
			return list_make1(((SubqueryScan *) plan)->subplan);
		default:
			return NIL;
	}
}

List *
plan_children(Plan *plan)
{
	List *children = list_copy(listed_children(plan));

	if (plan->lefttree != NULL)
		children = lappend(children, plan->lefttree);
	if (plan->righttree != NULL)
		children = lappend(children, plan->righttree);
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
		case T_CustomScan:
			/* Where a look-ahead node wants only some rows, it is quiet or takes one at a time. */
			return ((const CustomScan *) plan)->methods == &lookahead_methods ? demand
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
