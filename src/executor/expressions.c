#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "executor/expressions.h"
#include "opclass/function.h"

static List *
operands_list(const JoinSpec *spec)
{
	List *operands = NIL;
	ListCell *cell;

	foreach(cell, spec->conditions)
		operands = lappend(operands, lsecond(lfirst_node(OpExpr, cell)->args));
	return spec->order != NULL ? lappend(operands, lsecond(spec->order->args)) : operands;
}

/* The target list has the distance too, which need not be computed twice. */
static ProjectionInfo *
projection_with_distance(PlanState *node, const Expr *distance)
{
	List *entries = copyObject(node->plan->targetlist);
	CaseTestExpr *known = makeNode(CaseTestExpr);
	ListCell *cell;

	known->typeId = exprType((const Node *) distance);
	known->typeMod = -1;
	foreach(cell, entries)
		if (equal(lfirst_node(TargetEntry, cell)->expr, distance))
			lfirst_node(TargetEntry, cell)->expr = (Expr *) known;
	return ExecBuildProjectionInfo(entries, node->ps_ExprContext, node->ps_ResultTupleSlot, node,
								   node->scandesc);
}

static void
distance_prepare(JoinExpressions *expressions, OpExpr *distance, PlanState *node)
{
	int side = IsA(linitial(distance->args), Var) ? 0 : 1;
	const Var *column = list_nth(distance->args, side);

	expressions->distance = ExecInitExpr((Expr *) distance, node);
	if (IsA(column, Var))
	{
		expressions->distance_column = column->varattno;
		expressions->distance_operand = ExecInitExpr(list_nth(distance->args, 1 - side), node);
	}
	if (node->ps_ProjInfo != NULL)
		expressions->projection = projection_with_distance(node, (Expr *) distance);
}

JoinExpressions *
expressions_prepare(const JoinSpec *spec, PlanState *node)
{
	JoinExpressions *expressions = palloc0(sizeof(JoinExpressions));
	List *operands = operands_list(spec);
	ListCell *cell;

	expressions->operands = palloc(list_length(operands) * sizeof(ExprState *));
	foreach(cell, operands)
		expressions->operands[foreach_current_index(cell)] = ExecInitExpr(lfirst(cell), node);
	expressions->guard = ExecInitQual(spec->guard, node);
	expressions->refine_outer = ExecInitExpr(spec->refine.outer, node);
	expressions->refine_distance = ExecInitExpr(spec->refine.distance, node);
	expressions->refine_rest = ExecInitQual(spec->refine.rest, node);
	if (spec->distance != NULL)
		distance_prepare(expressions, spec->distance, node);
	return expressions;
}

/* The exact test's expressions are parts of the filter or of the first operand. */
bool
expressions_are_allowed(const JoinSpec *spec, const PlanState *node)
{
	return role_may_evaluate(GetUserId(), (Node *) list_make5(operands_list(spec), node->plan->qual,
															  node->plan->targetlist,
															  spec->distance, spec->guard));
}
