/*
 * Goes through a finished plan for the places of tree scans.
 *
 * A sort under a limit, and min(), need only the rows with the least values of an expression.  They
 * stay in the plan, and are given no fewer than those, so that ties, NULLs and further sort keys
 * come out as they always did.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "planner/trees.h"

static bool
is_ascending(Oid operator, const Expr * value)
{
	return operator== lookup_type_cache(exprType((Node *) value), TYPECACHE_LT_OPR)->lt_opr;
}

static Expr *
sort_order(const Sort *sort)
{
	Expr *column = (Expr *) makeVarFromTargetEntry(
		OUTER_VAR, list_nth(outerPlan(sort)->targetlist, sort->sortColIdx[0] - 1));

	return !sort->nullsFirst[0] && is_ascending(sort->sortOperators[0], column) ? column : NULL;
}

/* An aggregate with a sort operator has promised to return the first value in that order. */
static bool
is_minimum(const Aggref *aggregate, const Expr *argument)
{
	HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	Oid operator=((Form_pg_aggregate) GETSTRUCT(row))->aggsortop;

	ReleaseSysCache(row);
	return OidIsValid(operator) && aggregate->aggfilter == NULL && is_ascending(operator, argument);
}

/* Sets *order to the argument of min().  Returns true at any aggregate but min() of that. */
static bool
has_other_aggregate(Node *node, void *order)
{
	const Aggref *aggregate = (Aggref *) node;
	Expr **known = order, *argument;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, has_other_aggregate, order);
	if (list_length(aggregate->args) != 1)
		return true;
	argument = linitial_node(TargetEntry, aggregate->args)->expr;
	if (*known == NULL)
		*known = argument;
	return !equal(*known, argument) || !is_minimum(aggregate, argument);
}

static Expr *
aggregate_order(const Agg *aggregate)
{
	Expr *order = NULL;

	return aggregate->aggstrategy == AGG_PLAIN && aggregate->aggsplit == AGGSPLIT_SIMPLE &&
				   !has_other_aggregate(
					   (Node *) list_make2(aggregate->plan.targetlist, aggregate->plan.qual),
					   &order)
			   ? order
			   : NULL;
}

/*
 * WITH TIES hands no bound down, so a sort would not start again for another count.  The rows that
 * tie with the last are among those at its distance.
 */
static const Limit *
usable_limit(const Plan *plan, const Limit *limit)
{
	const Limit *own = (const Limit *) plan;
	Node *bound;

	if (!IsA(plan, Limit))
		return child_limit(plan, limit);
	bound = (Node *) list_make2(own->limitCount, own->limitOffset);
	if (contain_subplans(bound) || contain_volatile_functions(bound))
		return NULL;
	return own->limitOption == LIMIT_OPTION_WITH_TIES && IsA(outerPlan(plan), Sort) &&
				   params_read(bound) == NULL && own->uniqNumCols > 0 &&
				   own->uniqColIdx[0] == ((Sort *) outerPlan(plan))->sortColIdx[0]
			   ? own
			   : child_limit(plan, limit);
}

static TreeSite
child_site(Plan *plan, const Plan *child, TreeSite site)
{
	TreeSite below = {child_demand(plan, child, site.demand), usable_limit(plan, site.limit),
					  .siblings = site.siblings,
					  .parallel = site.parallel || IsA(plan, Gather) || IsA(plan, GatherMerge),
					  .recheck_params = site.recheck_params};

	if (IsA(plan, ModifyTable) || IsA(plan, LockRows))
		below.recheck_params = bms_add_member(
			bms_copy(site.recheck_params),
			IsA(plan, LockRows) ? ((LockRows *) plan)->epqParam : ((ModifyTable *) plan)->epqParam);
	if (IsA(plan, Append) || IsA(plan, MergeAppend))
		below.siblings += list_length(plan_children(plan)) - 1;
	if (IsA(plan, Sort) && site.limit != NULL && site.order == NULL)
	{
		below.order = sort_order((Sort *) plan);
		below.limit = below.order != NULL ? site.limit : NULL;
	}
	else if (IsA(plan, Agg))
		below.order = aggregate_order((Agg *) plan);
	else if (site.order != NULL && (IsA(plan, Append) || (IsA(plan, Result) && plan->qual == NIL)))
		below.order = order_lower(site.order, plan);
	else if (site.order != NULL)
		below.limit = NULL;
	return below;
}

static void plan_visit(Rewrite *rewrite, Plan **slot, TreeSite site);

/* A merge join may have its inner side go back, which a tree scan cannot. */
static void
children_visit(Rewrite *rewrite, Plan *plan, TreeSite site)
{
	ListCell *cell;

	foreach(cell, plan_children(plan))
	{
		Plan **child = lfirst(cell);

		if (!IsA(plan, MergeJoin) || *child != innerPlan(plan) || plan_blocks(*child) ||
			IsA(*child, Material))
			plan_visit(rewrite, child, child_site(plan, *child, site));
	}
	if (IsA(plan, NestLoop))
		tree_join_make(rewrite, (NestLoop *) plan, site);
}

/* Under min() the aggregate has the distance, whose parameters its input now depends on too. */
static void
plan_visit(Rewrite *rewrite, Plan **slot, TreeSite site)
{
	Bitmapset *params = changing_params(rewrite, (Node *) site.order);
	Plan *plan = *slot;

	check_stack_depth();
	if (plan == NULL)
		return;
	if ((!bms_is_empty(params) || !bms_is_subset(plan->extParam, rewrite->steady_params)) &&
		tree_scan_make(rewrite, slot, site))
		plan_visit(rewrite, &outerPlan(*slot), (TreeSite){DEMAND_SOME, .parallel = site.parallel});
	else
		children_visit(rewrite, plan, site);
	if (plan_is_tree_scan(*slot) || IsA(plan, Append) || IsA(plan, Result))
	{
		(*slot)->extParam = bms_union((*slot)->extParam, params);
		(*slot)->allParam = bms_union((*slot)->allParam, params);
	}
}

void
trees_plant(Rewrite *rewrite)
{
	ListCell *cell;

	plan_visit(rewrite, &rewrite->statement->planTree, (TreeSite){DEMAND_SOME});
	foreach(cell, rewrite->statement->subplans)
		plan_visit(rewrite, (Plan **) &lfirst(cell), (TreeSite){DEMAND_SOME});
}
