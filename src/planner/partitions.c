/*
 * When run-time pruning picks partitions for each outer row, a partition's replay node should
 * search only for the rows that will reach it.  A guard selects those rows.  It is the partition's
 * constraint, with each column replaced by the parameter that the column must equal.  The guard is
 * only a hint: a row that fails it and still arrives gets the stock scan.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "planner/planner.h"

typedef struct Equalities
{
	List *quals;
	const Bitmapset *params;
} Equalities;

static Node *
bare(Node *node)
{
	return IsA(node, RelabelType) ? (Node *) ((RelabelType *) node)->arg : node;
}

/* Returns the parameter that the scan's conditions equate with this column, or NULL. */
static Node *
equal_param(const Equalities *equalities, const Var *column)
{
	ListCell *cell;

	foreach(cell, equalities->quals)
	{
		const OpExpr *qual = lfirst(cell);

		if (!IsA(qual, OpExpr) || list_length(qual->args) != 2 ||
			!op_mergejoinable(qual->opno, column->vartype))
			continue;
		for (int side = 0; side < 2; side++)
		{
			const Var *var = (Var *) bare(list_nth(qual->args, side));
			const Param *param = (Param *) bare(list_nth(qual->args, 1 - side));

			if (IsA(var, Var) && var->varattno == column->varattno && IsA(param, Param) &&
				param->paramtype == column->vartype &&
				bms_overlap(params_read((Node *) param), equalities->params))
				return (Node *) param;
		}
	}
	return NULL;
}

static Node *
columns_replace(Node *node, void *equalities)
{
	Node *param = node != NULL && IsA(node, Var) ? equal_param(equalities, (Var *) node) : NULL;

	return param != NULL ? copyObject(param)
						 : expression_tree_mutator(node, columns_replace, equalities);
}

List *
partition_guard(const Rewrite *rewrite, Relation heap, List *quals, const Bitmapset *params)
{
	Equalities equalities = {quals, params};
	List *guard = NIL;
	ListCell *cell;

	foreach(cell, RelationGetPartitionQual(heap))
	{
		Node *part = columns_replace(lfirst(cell), &equalities);

		if (!contain_var_clause(part) && expression_effects(rewrite, part) == EFFECTS_NONE)
			guard = lappend(guard, part);
	}
	return guard;
}
