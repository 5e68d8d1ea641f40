/* Finds the condition or the distance that a tree scan could search for. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "opclass/classes.h"
#include "opclass/extents.h"
#include "opclass/function.h"
#include "planner/trees.h"

typedef struct Needs
{
	const PlannedStmt *statement;
	Bitmapset *params, *own;
} Needs;

static bool
subplan_params_note(Node *node, void *context)
{
	Needs *needs = context;
	const SubPlan *subplan = (SubPlan *) node;
	ListCell *cell;

	if (node != NULL && IsA(node, SubPlan))
	{
		const Plan *body = list_nth(needs->statement->subplans, subplan->plan_id - 1);

		needs->params = bms_add_members(needs->params, body != NULL ? body->extParam : NULL);
		foreach(cell, list_concat_copy(subplan->parParam, subplan->paramIds))
			needs->own = bms_add_member(needs->own, lfirst_int(cell));
	}
	return expression_tree_walker(node, subplan_params_note, context);
}

Bitmapset *
changing_params(const Rewrite *rewrite, Node *expression)
{
	Needs needs = {rewrite->statement, params_read(expression)};

	subplan_params_note(expression, &needs);
	return bms_del_members(bms_del_members(needs.params, needs.own), rewrite->steady_params);
}

static bool
is_of_source(const Rewrite *rewrite, Node *argument)
{
	return contain_var_clause(argument) && bms_is_empty(changing_params(rewrite, argument));
}

/* A comparison is left to B-trees and hash joins, and an inequality matches half of all rows. */
static Oid
operator_turned(const OpExpr *call, int key_argument)
{
	Oid operator= key_argument == 0 ? call->opno : get_commutator(call->opno);

	return OidIsValid(operator) && OPERATOR_ORDERINGS(operator) == NIL ? operator: InvalidOid;
}

/* Gives a test's radius to the side that it depends on.  Returns false if that is both. */
static bool
radius_assign(const Rewrite *rewrite, Expr *radius, TreeScanSpec *spec)
{
	(is_of_source(rewrite, (Node *) radius) ? &spec->key : &spec->operand)->radius = radius;
	return !contain_var_clause((Node *) spec->operand.radius);
}

bool
tree_call_read(const Rewrite *rewrite, Expr *call, bool orders, TreeScanSpec *spec)
{
	bool is_operator = IsA(call, OpExpr);
	List *arguments = is_operator           ? ((OpExpr *) call)->args
					  : IsA(call, FuncExpr) ? ((FuncExpr *) call)->args
											: NIL;
	Oid function;

	if (list_length(arguments) < 2 || params_read((Node *) arguments) == NULL)
		return false;
	spec->key_argument = !is_of_source(rewrite, linitial(arguments));
	spec->key = (TreeArgument){list_nth(arguments, spec->key_argument)};
	spec->operand = (TreeArgument){list_nth(arguments, !spec->key_argument)};
	if (!is_of_source(rewrite, (Node *) spec->key.value) ||
		contain_var_clause((Node *) spec->operand.value) ||
		bms_is_empty(changing_params(rewrite, (Node *) spec->operand.value)))
		return false;
	function = is_operator ? get_opcode(((OpExpr *) call)->opno) : ((FuncExpr *) call)->funcid;
	spec->function = extent_rules(function, orders) != NULL ? function : InvalidOid;
	spec->operator= OidIsValid(spec->function) ? extent_operator(function, orders)
	: is_operator ? operator_turned((OpExpr *) call, spec->key_argument)
				  : InvalidOid;
	if (!OidIsValid(spec->operator) || !func_strict(function) || contain_subplans((Node *) call) ||
		(!orders && list_length(arguments) > 2 && !radius_assign(rewrite, lthird(arguments), spec)))
		return false;
	spec->collation = exprInputCollation((Node *) call);
	spec->opclass = class_of_operator(spec->operator, exprType((Node *) spec->key.value),
									  spec->collation, orders);
	spec->distance = orders ? call : NULL;
	return OidIsValid(spec->opclass);
}

/* Is there a call that a tree knows?  Unless it is a join's condition, it must have a parameter. */
static bool
has_tree_call(Node *node, void *join)
{
	const OpExpr *call = (OpExpr *) node;

	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid >= FirstNormalObjectId &&
		(join != NULL || params_read(node) != NULL) &&
		extent_rules(((FuncExpr *) node)->funcid, exprType(node) != BOOLOID) != NULL)
		return true;
	for (int i = 0; IsA(node, OpExpr) && list_length(call->args) == 2 && i < 2; i++)
		if ((join != NULL || params_read(list_nth(call->args, !i)) != NULL) &&
			OidIsValid(operator_turned(call, i)) &&
			OidIsValid(class_of_operator(operator_turned(call, i),
										 exprType(list_nth(call->args, i)), call->inputcollid,
										 call->opresulttype != BOOLOID)))
			return true;
	return expression_tree_walker(node, has_tree_call, join);
}

static bool
plan_has_tree_call(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return false;
	if (IsA(plan, NestLoop) && has_tree_call((Node *) ((Join *) plan)->joinqual, plan))
		return true;
	if (!bms_is_empty(plan->allParam) && (has_tree_call((Node *) plan->targetlist, NULL) ||
										  has_tree_call((Node *) plan->qual, NULL)))
		return true;
	foreach(cell, plan_children(plan))
		if (plan_has_tree_call(*(Plan **) lfirst(cell)))
			return true;
	return false;
}

bool
statement_may_get_trees(const PlannedStmt *statement)
{
	ListCell *cell;

	if (OLD_SNAPSHOTS_EXPIRE || !gpugist_is_installed())
		return false;
	foreach(cell, statement->subplans)
		if (plan_has_tree_call(lfirst(cell)))
			return true;
	return plan_has_tree_call(statement->planTree);
}
