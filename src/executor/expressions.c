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

static Node *
values_replace(Node *node, void *context)
{
	const ComputedSpec *computed = context;
	ListCell *value, *param;

	forboth(value, computed->values, param, computed->params)
		if (equal(node, lfirst(value)))
			return copyObject(lfirst(param));
	return expression_tree_mutator(node, values_replace, context);
}

void *
computed_replace(const ComputedSpec *computed, void *expression)
{
	return values_replace(expression, (void *) computed);
}

/* Is it the distance's function, or another name for that, of these two arguments? */
static bool
is_distance_of(const Expr *call, const OpExpr *distance, const Node *first, const Node *second)
{
	Oid function = IsA(call, OpExpr)     ? ((const OpExpr *) call)->opfuncid
				   : IsA(call, FuncExpr) ? ((const FuncExpr *) call)->funcid
										 : InvalidOid;
	const ExactFunction *known = distance_function(distance->opfuncid);

	return OidIsValid(function) &&
		   (function == distance->opfuncid ||
			(known != NULL && known == distance_function(function))) &&
		   equal(IsA(call, OpExpr) ? ((const OpExpr *) call)->args
								   : ((const FuncExpr *) call)->args,
				 list_make2((Node *) first, (Node *) second));
}

static Expr *
swapped_distance(Expr *call)
{
	CoerceToDomainValue *known = makeNode(CoerceToDomainValue);
	CoalesceExpr *either = makeNode(CoalesceExpr);

	known->typeId = either->coalescetype = exprType((Node *) call);
	known->typeMod = -1;
	either->args = list_make2(known, call);
	return (Expr *) either;
}

/* It goes only into calls, because CASE and domains give the two placeholders other values. */
static Expr *
distances_replace(JoinExpressions *expressions, Expr *part, const OpExpr *distance)
{
	const Node *key = linitial(distance->args), *operand = lsecond(distance->args);
	List *arguments = IsA(part, OpExpr)     ? ((OpExpr *) part)->args
					  : IsA(part, FuncExpr) ? ((FuncExpr *) part)->args
											: NIL;
	ListCell *cell;

	if (is_distance_of(part, distance, key, operand))
	{
		CaseTestExpr *known = makeNode(CaseTestExpr);

		known->typeId = exprType((const Node *) distance);
		known->typeMod = -1;
		return (Expr *) known;
	}
	if (is_distance_of(part, distance, operand, key))
	{
		expressions->projects_swapped = true;
		return swapped_distance(part);
	}
	check_stack_depth();
	foreach(cell, arguments)
		lfirst(cell) = distances_replace(expressions, lfirst(cell), distance);
	return part;
}

/* The target list has the distance too, which need not be computed twice. */
static void
projection_prepare(JoinExpressions *expressions, const JoinSpec *spec, PlanState *node)
{
	const OpExpr *distance = spec->distance;
	List *entries = computed_replace(&spec->computed, node->plan->targetlist);
	ListCell *cell;

	foreach(cell, entries)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = distances_replace(expressions, entry->expr, distance);
	}
	expressions->projection = ExecBuildProjectionInfo(
		entries, node->ps_ExprContext, node->ps_ResultTupleSlot, node, node->scandesc);
}

/* The planner has put the key first. */
static void
distance_prepare(JoinExpressions *expressions, const JoinSpec *spec, PlanState *node)
{
	OpExpr *distance = spec->distance;

	expressions->distance = ExecInitExpr((Expr *) distance, node);
	expressions->distance_key = ExecInitExpr(linitial(distance->args), node);
	expressions->distance_operand = ExecInitExpr(lsecond(distance->args), node);
	if (node->ps_ProjInfo != NULL)
		projection_prepare(expressions, spec, node);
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
	expressions->computed = ExecInitExprList(spec->computed.values, node);
	/* The plan keeps the filter as it was written, for EXPLAIN. */
	if (spec->computed.values != NIL)
		node->qual = ExecInitQual(computed_replace(&spec->computed, node->plan->qual), node);
	expressions->guard = ExecInitQual(spec->guard, node);
	expressions->refine_outer = (OuterArguments){ExecInitExpr(spec->refine.outer, node),
												 ExecInitExpr(spec->refine.distance, node),
												 ExecInitExpr(spec->refine.on_spheroid, node)};
	expressions->refine_inner = ExecInitExpr(spec->refine.value, node);
	expressions->refine_rest = ExecInitQual(spec->refine.rest, node);
	expressions->refine_screen = ExecInitQual(spec->refine.screen, node);
	if (spec->distance != NULL)
		distance_prepare(expressions, spec, node);
	return expressions;
}

/* The exact test's expressions are parts of the filter or of the first operand. */
bool
expressions_are_allowed(const JoinSpec *spec, const PlanState *node)
{
	List *operands = list_concat(operands_list(spec), spec->computed.values);

	return role_may_evaluate(GetUserId(),
							 (Node *) list_make5(operands, node->plan->qual, node->plan->targetlist,
												 spec->distance, spec->guard));
}
