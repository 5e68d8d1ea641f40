/*
 * A nested loop that tests every pair gets a tree scan over its inner side, which passes on only
 * the rows that may match.  The join keeps all of its conditions.  This serves where a join node
 * cannot go: in data-changing statements, and where not all rows may be wanted.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "planner/trees.h"

typedef struct Binding
{
	int first_param;
	List *params; /* of NestLoopParams, which the statement does not have yet */
} Binding;

/* Rewrites a join's expression for its inner side, with a parameter for each outer column. */
static Node *
columns_bind(Node *node, void *context)
{
	Binding *binding = context;
	Var *column = (Var *) node;
	NestLoopParam *bound;
	Param *param;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, columns_bind, context);
	if (column->varno == INNER_VAR)
		return (Node *) makeVar(OUTER_VAR, column->varattno, column->vartype, column->vartypmod,
								column->varcollid, 0);
	bound = makeNode(NestLoopParam);
	bound->paramno = binding->first_param + list_length(binding->params);
	bound->paramval = column;
	binding->params = lappend(binding->params, bound);
	param = makeNode(Param);
	*param =
		(Param){{T_Param},         PARAM_EXEC, bound->paramno, column->vartype, column->vartypmod,
				column->varcollid, -1};
	return (Node *) param;
}

static bool
condition_find(const Rewrite *rewrite, const NestLoop *join, TreeScanSpec *spec, Binding *binding)
{
	ListCell *cell;

	foreach(cell, join->join.joinqual)
	{
		*binding = (Binding){list_length(rewrite->statement->paramExecTypes)};
		spec->is_reached = foreach_current_index(cell) == 0;
		if (tree_call_read(rewrite, (Expr *) columns_bind(lfirst(cell), binding), false, spec))
			return true;
	}
	return false;
}

/* What lies beneath a Material node runs only once, whatever its effects. */
static bool
inner_side_may_be_kept(const Rewrite *rewrite, Plan *inner, TreeSite site)
{
	return bms_is_subset(inner->extParam, bms_union(rewrite->steady_params, site.recheck_params)) &&
		   (IsA(inner, Material) || source_repeats(rewrite, inner));
}

void
tree_join_make(Rewrite *rewrite, NestLoop *join, TreeSite site)
{
	Plan *inner = innerPlan(join);
	TreeScanSpec *spec = tree_scan_spec_make();
	Binding binding;
	CustomScan *node;
	ListCell *cell;

	if (join->nestParams != NIL ||
		(batching_mode != MODE_FORCE &&
		 (inner->plan_rows < FEWEST_TREE_ROWS || outerPlan(join)->plan_rows <= FEWEST_PROBES)) ||
		!condition_find(rewrite, join, spec, &binding) ||
		expression_effects(rewrite, (Node *) join->join.joinqual) == EFFECTS_ANY ||
		!inner_side_may_be_kept(rewrite, inner, site))
		return;
	spec->of_join = true;
	spec->reads_all = join_reads_all(&join->join) && site.demand == DEMAND_ALL;
	spec->rows_expected = row_count(inner->plan_rows);
	spec->columns =
		columns_list(join_columns_read(join, INNER_VAR), list_length(inner->targetlist));
	node = tree_node_over(rewrite, inner, spec, site);
	foreach(cell, inner->targetlist)
		node->scan.plan.targetlist =
			lappend(node->scan.plan.targetlist, entry_referring(lfirst(cell), INDEX_VAR));
	foreach(cell, binding.params)
	{
		int param = param_add(rewrite, lfirst_node(NestLoopParam, cell)->paramval->vartype);

		node->scan.plan.extParam = bms_add_member(node->scan.plan.extParam, param);
		node->scan.plan.allParam = bms_add_member(node->scan.plan.allParam, param);
	}
	join->nestParams = binding.params;
	innerPlan(join) = &node->scan.plan;
}
