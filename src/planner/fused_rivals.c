/* Finds how PostgreSQL's own plans could do a join that a join node is offered for. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "planner/fused.h"

bool
clause_is_equality(const RestrictInfo *clause)
{
	return clause->can_join &&
		   (clause->mergeopfamilies != NIL || OidIsValid(clause->hashjoinoperator));
}

const OpExpr *
function_index_condition(PlannerInfo *root, FuncExpr *call, int argument, ColumnIndex index)
{
	SupportRequestIndexCondition request = {T_SupportRequestIndexCondition,
											root,
											call->funcid,
											(Node *) call,
											argument,
											index.index,
											index.column,
											index.index->opfamily[index.column],
											index.index->indexcollations[index.column],
											true};
	Oid support = get_func_support(call->funcid);
	List *conditions =
		OidIsValid(support)
			? (List *) DatumGetPointer(OidFunctionCall1(support, PointerGetDatum(&request)))
			: NIL;
	const OpExpr *condition = list_length(conditions) == 1 ? linitial(conditions) : NULL;

	return condition != NULL && IsA(condition, OpExpr) &&
				   equal(linitial(condition->args), list_nth(call->args, argument))
			   ? condition
			   : NULL;
}

static Lookup
index_lookup(const IndexPath *path, Relids others)
{
	bool is_btree = path->indexinfo->relam == BTREE_AM_OID;
	int count = 0;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const RestrictInfo *clause = lfirst_node(IndexClause, cell)->rinfo;

		count +=
			bms_overlap(clause->clause_relids, others) && !(is_btree && clause_is_equality(clause));
	}
	return count == 0   ? LOOKUP_NONE
		   : !is_btree  ? LOOKUP_SEARCH
		   : count == 1 ? LOOKUP_HALF
						: LOOKUP_RANGE;
}

static Lookup
paths_lookup(List *paths, Relids others)
{
	Lookup best = LOOKUP_NONE;
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);
		List *parts = IsA(path, BitmapHeapPath)  ? list_make1(((BitmapHeapPath *) path)->bitmapqual)
					  : IsA(path, BitmapAndPath) ? ((BitmapAndPath *) path)->bitmapquals
					  : IsA(path, BitmapOrPath)  ? ((BitmapOrPath *) path)->bitmapquals
					  : IsA(path, AppendPath)    ? ((AppendPath *) path)->subpaths
												 : NIL;
		Lookup own = IsA(path, IndexPath) ? index_lookup((IndexPath *) path, others)
										  : paths_lookup(parts, others);

		best = Max(best, own);
	}
	return best;
}

/* The paths show an index of any kind: one that is partial, on an expression, or not GiST. */
Lookup
lookup_find(PlannerInfo *root, const RelOptInfo *inner, const RelOptInfo *outer)
{
	Lookup best = LOOKUP_NONE;
	int place = -1;

	while ((place = bms_next_member(inner->relids, place)) >= 0)
	{
		const RelOptInfo *base = root->simple_rel_array[place];
		Lookup own = base != NULL ? paths_lookup(base->pathlist, outer->relids) : LOOKUP_NONE;

		best = Max(best, own);
	}
	return best;
}

Cost
lookup_loop_cost(const RelOptInfo *inner, const RelOptInfo *outer)
{
	Cost least = INFINITY;
	ListCell *cell;

	foreach(cell, IS_SIMPLE_REL(inner) && IS_SIMPLE_REL(outer) ? inner->pathlist : NIL)
		if (bms_equal(PATH_REQ_OUTER((Path *) lfirst(cell)), outer->relids))
			least = Min(least, ((Path *) lfirst(cell))->total_cost);
	return outer->cheapest_total_path->total_cost + outer->rows * least;
}

static bool
compares_two_relations(Node *node, void *unused)
{
	const OpExpr *call = (OpExpr *) node;

	if (node == NULL)
		return false;
	if (IsA(node, OpExpr) ? call->opresulttype == BOOLOID
						  : IsA(node, FuncExpr) && ((FuncExpr *) node)->funcresulttype == BOOLOID)
	{
		List *columns = pull_vars_of_level(node, 0);
		ListCell *cell;

		foreach(cell, columns)
			if (lfirst_node(Var, cell)->varno != linitial_node(Var, columns)->varno)
				return !IsA(node, OpExpr) ||
					   !op_mergejoinable(call->opno, exprType(linitial(call->args)));
		return false;
	}
	return expression_tree_walker(node, compares_two_relations, NULL);
}

bool
query_may_join_by_search(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY &&
			query_may_join_by_search(lfirst_node(RangeTblEntry, cell)->subquery))
			return true;
	return list_length(query->rtable) > 1 && compares_two_relations((Node *) query->jointree, NULL);
}
