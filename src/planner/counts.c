/*
 * Counts without rows.  Under an aggregate that only counts, a replay node returns one row for all
 * of a probe's matches, with their number in an added last column: its *weight*.  Each node on the
 * way up passes the weight on, and count(*) becomes its sum.  Every other row weighs 1.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/rls.h"

#include "planner/trees.h"

static Expr *
weight_one(void)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(1), false,
							  true);
}

static Expr *
weight_of(const Plan *child, int varno)
{
	return (Expr *) makeVarFromTargetEntry(varno, llast(child->targetlist));
}

static void
weight_add(Plan *plan, Expr *weight)
{
	plan->targetlist = lappend(
		list_copy(plan->targetlist),
		makeTargetEntry(weight, (AttrNumber) (list_length(plan->targetlist) + 1), NULL, false));
}

static Expr *
or_else(Expr *value, Expr *otherwise)
{
	CoalesceExpr *either = makeNode(CoalesceExpr);

	either->coalescetype = exprType((Node *) value);
	either->args = list_make2(value, otherwise);
	either->location = -1;
	return (Expr *) either;
}

/* A replay node can count if its filter is at most the exact test. */
static bool
replay_can_count(const Rewrite *rewrite, const CustomScan *replay)
{
	const RangeTblEntry *table = rt_fetch(replay->scan.scanrelid, rewrite->statement->rtable);
	const JoinSpec *spec = plan_spec(&replay->scan.plan);
	ListCell *cell;

	foreach(cell, replay->scan.plan.targetlist)
		if (!IsA(lfirst_node(TargetEntry, cell)->expr, Var))
			return false;
	return !spec->stays_stock &&
		   (spec->refine.value != NULL ? spec->refine.rest : replay->scan.plan.qual) == NIL &&
		   spec->expected_limit == 0 && spec->array.value == NULL &&
		   check_enable_rls(table->relid, InvalidOid, true) != RLS_ENABLED;
}

static bool
passes_rows_on(const Plan *plan)
{
	return IsA(plan, Sort) || IsA(plan, IncrementalSort) || IsA(plan, Gather) ||
		   IsA(plan, GatherMerge) || IsA(plan, Material) || IsA(plan, Memoize);
}

/* `unread` says that nothing above tells one of its rows from another. */
static bool
can_count(const Rewrite *rewrite, Plan *plan, bool unread)
{
	NestLoop *join = (NestLoop *) plan;
	bool any = false;
	ListCell *cell;

	check_stack_depth();
	if (plan_is_replay(plan))
		return unread && replay_can_count(rewrite, (CustomScan *) plan);
	if (plan->qual != NIL || expression_effects(rewrite, (Node *) plan->targetlist) == EFFECTS_ANY)
		return false;
	if (IsA(plan, NestLoop))
		return join_reads_all(&join->join) && join->join.joinqual == NIL &&
			   join_columns_read(join, INNER_VAR) == NULL &&
			   can_count(rewrite, innerPlan(plan), true);
	if (passes_rows_on(plan))
		return can_count(rewrite, outerPlan(plan),
						 unread && (IsA(plan, Material) || IsA(plan, Memoize)));
	if (!IsA(plan, Append))
		return false;
	foreach(cell, ((Append *) plan)->appendplans)
	{
		if (can_count(rewrite, lfirst(cell), unread))
			any = true;
		else if (!IsA(lfirst(cell), SeqScan) && !IsA(lfirst(cell), NestLoop) &&
				 !plan_is_tree_scan(lfirst(cell)))
			return false;
	}
	return any;
}

/* Gives a weight to a node for which can_count() holds, or to a child of such an Append. */
static void
weights_add(const Rewrite *rewrite, Plan *plan, bool unread)
{
	ListCell *cell;

	if (!can_count(rewrite, plan, unread))
		weight_add(plan, weight_one());
	else if (plan_is_replay(plan))
	{
		((JoinSpec *) plan_spec(plan))->counts_only = true;
		weight_add(plan, weight_one());
		weight_add(outerPlan(plan), weight_one());
	}
	else if (IsA(plan, NestLoop))
	{
		Expr *weight;

		weights_add(rewrite, innerPlan(plan), true);
		weight = weight_of(innerPlan(plan), INNER_VAR);
		weight_add(plan, ((Join *) plan)->jointype == JOIN_INNER ? weight
																 : or_else(weight, weight_one()));
	}
	else
	{
		foreach(cell, plan_children(plan))
			weights_add(rewrite, *(Plan **) lfirst(cell), unread);
		weight_add(plan, weight_of(*(Plan **) linitial(plan_children(plan)), OUTER_VAR));
	}
}

static bool
has_other_aggregate(Node *node, void *counts)
{
	const Aggref *aggregate = (Aggref *) node;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, has_other_aggregate, counts);
	*(bool *) counts = true;
	return aggregate->aggfnoid != F_COUNT_ || aggregate->aggfilter != NULL;
}

/*
 * Replaces count(*) by sum(weight).  Both have an int8 for their state, so a partial sum can go to
 * a final count; that skips the NULL that a sum of no rows gives.
 */
static Node *
counts_replace(Node *node, void *weight)
{
	Aggref *sum;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, counts_replace, weight);
	sum = copyObject((Aggref *) node);
	sum->aggfnoid = F_SUM_INT4;
	sum->aggstar = false;
	sum->aggargtypes = list_make1_oid(INT4OID);
	sum->args = list_make1(makeTargetEntry(weight, 1, NULL, false));
	if (DO_AGGSPLIT_SKIPFINAL(sum->aggsplit))
		return (Node *) sum;
	return (Node *) or_else((Expr *) sum,
							(Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
											   Int64GetDatum(0), false, FLOAT8PASSBYVAL));
}

void
counts_weigh(const Rewrite *rewrite, Plan *plan)
{
	const Agg *aggregate = (Agg *) plan;
	bool counts = false, unread;
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return;
	foreach(cell, plan_children(plan))
		counts_weigh(rewrite, *(Plan **) lfirst(cell));
	if (!IsA(plan, Agg) || aggregate->groupingSets != NIL ||
		DO_AGGSPLIT_COMBINE(aggregate->aggsplit) ||
		has_other_aggregate((Node *) list_make2(plan->targetlist, plan->qual), &counts) || !counts)
		return;
	unread = child_columns_read(plan, outerPlan(plan)) == NULL;
	if (!can_count(rewrite, outerPlan(plan), unread))
		return;
	weights_add(rewrite, outerPlan(plan), unread);
	plan->targetlist =
		(List *) counts_replace((Node *) plan->targetlist, weight_of(outerPlan(plan), OUTER_VAR));
	plan->qual =
		(List *) counts_replace((Node *) plan->qual, weight_of(outerPlan(plan), OUTER_VAR));
}
