/*
 * Finds what a user could observe if an expression or a plan were run early, for rows that the
 * query might never have read: errors, or side effects.  An unknown plan node is assumed to have
 * both.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "opclass/function.h"
#include "planner/trees.h"

typedef struct Inspection
{
	const Rewrite *rewrite;
	Effects effects;
	bool evaluated;  /* this node has run for the current row, so its InitPlans have too */
	bool runs_plans; /* it has met a sub-select that may still have to run */
} Inspection;

static bool
function_inspect(Oid function, void *inspection)
{
	Effects *effects = &((Inspection *) inspection)->effects;
	FunctionOrigin origin;

	if (func_volatile(function) == PROVOLATILE_VOLATILE)
		*effects = EFFECTS_ANY;
	if (*effects != EFFECTS_NONE || get_func_leakproof(function))
		return false;
	origin = function_origin(function);
	if (!function_is_harmless(&origin))
		*effects = EFFECTS_ERRORS;
	return false;
}

static void
worsen(Inspection *inspection, Effects effects)
{
	inspection->effects = Max(inspection->effects, effects);
}

static void plan_inspect(Plan *plan, bool whole, Inspection *inspection);

static void
subplan_inspect(int id, bool whole, Inspection *inspection)
{
	uint8 *known = &inspection->rewrite->effects.known[id - 1][whole];
	Plan *body = list_nth(inspection->rewrite->statement->subplans, id - 1);

	inspection->runs_plans = true;
	if (*known == 0 && body != NULL)
	{
		Inspection own = {inspection->rewrite, EFFECTS_NONE};

		plan_inspect(body, whole, &own);
		*known = own.effects + 1;
	}
	if (*known != 0)
		worsen(inspection, *known - 1);
}

/* An uncorrelated sub-select runs when its parameter is first read. */
static void
param_inspect(const Param *param, Inspection *inspection)
{
	const SubplanEffects *subplans = &inspection->rewrite->effects;

	if (inspection->evaluated || param->paramkind != PARAM_EXEC ||
		param->paramid >= subplans->param_count || subplans->setters[param->paramid] == 0)
		return;
	worsen(inspection, EFFECTS_ERRORS);
	subplan_inspect(subplans->setters[param->paramid], true, inspection);
}

bool
evaluates_every_argument(const Node *node)
{
	if (IsA(node, Aggref))
		return ((const Aggref *) node)->aggfilter == NULL;
	if (IsA(node, BoolExpr))
		return ((const BoolExpr *) node)->boolop == NOT_EXPR;
	return IsA(node, List) || IsA(node, TargetEntry) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
		   IsA(node, RelabelType) || IsA(node, CoerceViaIO) || IsA(node, NullTest) ||
		   IsA(node, RowExpr) || IsA(node, ScalarArrayOpExpr);
}

static bool
expression_inspect(Node *node, void *context)
{
	Inspection *inspection = context;
	bool evaluated = inspection->evaluated;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Aggref:
			/* aggregates_inspect() covers this when it inspects the Agg node. */
			return false;
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_Const:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_List:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RelabelType:
		case T_ScalarArrayOpExpr:
		case T_TargetEntry:
		case T_Var:
			break;
		case T_Param:
			param_inspect((Param *) node, inspection);
			break;
		case T_NextValueExpr:
			worsen(inspection, EFFECTS_ANY);
			break;
		case T_SubPlan:
			worsen(inspection, EFFECTS_ERRORS);
			subplan_inspect(((SubPlan *) node)->plan_id, true, inspection);
			break;
		default:
			worsen(inspection, EFFECTS_ERRORS);
	}
	check_functions_in_node(node, function_inspect, inspection);
	inspection->evaluated &= evaluates_every_argument(node);
	expression_tree_walker(node, expression_inspect, inspection);
	inspection->evaluated = evaluated;
	return inspection->effects == EFFECTS_ANY;
}

static bool
aggregates_inspect(Node *node, void *inspection)
{
	if (node != NULL && IsA(node, Aggref))
	{
		worsen(inspection, EFFECTS_ERRORS);
		check_functions_in_node(node, function_inspect, inspection);
		return expression_tree_walker(node, expression_inspect, inspection);
	}
	return expression_tree_walker(node, aggregates_inspect, inspection);
}

/*
 * Sets *expressions to those that a node evaluates besides its target list and filter.  Returns
 * false for a node whose effects are unknown.
 */
static bool
node_expressions(Plan *plan, bool whole, Inspection *inspection, List **expressions)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			*expressions = list_make2(((IndexScan *) plan)->indexqualorig,
									  ((IndexScan *) plan)->indexorderbyorig);
			return true;
		case T_IndexOnlyScan:
			*expressions = list_make2(((IndexOnlyScan *) plan)->indexqual,
									  ((IndexOnlyScan *) plan)->indexorderby);
			return true;
		case T_BitmapHeapScan:
			*expressions = ((BitmapHeapScan *) plan)->bitmapqualorig;
			return true;
		case T_TidScan:
			*expressions = ((TidScan *) plan)->tidquals;
			return true;
		case T_ValuesScan:
			*expressions = ((ValuesScan *) plan)->values_lists;
			return true;
		case T_FunctionScan:
			/* A function scan runs its functions to completion before it returns its first row. */
			*expressions = whole ? ((FunctionScan *) plan)->functions : NIL;
			return true;
		case T_TableFuncScan:
			*expressions = whole ? list_make1(((TableFuncScan *) plan)->tablefunc) : NIL;
			return true;
		case T_CteScan:
			subplan_inspect(((CteScan *) plan)->ctePlanId, whole, inspection);
			return true;
		case T_NestLoop:
			*expressions = ((Join *) plan)->joinqual;
			return true;
		case T_HashJoin:
			*expressions = list_make2(((Join *) plan)->joinqual, ((HashJoin *) plan)->hashclauses);
			return true;
		case T_MergeJoin:
			*expressions =
				list_make2(((Join *) plan)->joinqual, ((MergeJoin *) plan)->mergeclauses);
			return true;
		case T_Result:
			*expressions = list_make1(((Result *) plan)->resconstantqual);
			return true;
		case T_Limit:
			*expressions =
				whole ? list_make2(((Limit *) plan)->limitOffset, ((Limit *) plan)->limitCount)
					  : NIL;
			return true;
		case T_Agg:
			if (whole || !plan_blocks(plan))
				aggregates_inspect((Node *) list_make2(plan->targetlist, plan->qual), inspection);
			return true;
		case T_ForeignScan:
			worsen(inspection, EFFECTS_ERRORS);
			*expressions = ((ForeignScan *) plan)->fdw_exprs;
			return ((ForeignScan *) plan)->operation == CMD_SELECT &&
				   inspection->rewrite->statement->rowMarks == NIL;
		case T_ProjectSet:
		case T_RecursiveUnion:
		case T_SampleScan:
		case T_WindowAgg:
			worsen(inspection, EFFECTS_ERRORS);
			return true;
		case T_CustomScan:
			/* gpugist's other nodes have only the effects of the nodes beneath them. */
			*expressions = plan_is_fused_join(plan) ? ((CustomScan *) plan)->custom_exprs : NIL;
			return plan_is_fused_join(plan) || plan_is_tree_scan(plan) ||
				   ((CustomScan *) plan)->methods == &lookahead_methods ||
				   ((CustomScan *) plan)->methods == &replay_methods;
		case T_Append:
		case T_BitmapAnd:
		case T_BitmapIndexScan:
		case T_BitmapOr:
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_Hash:
		case T_IncrementalSort:
		case T_Material:
		case T_Memoize:
		case T_MergeAppend:
		case T_NamedTuplestoreScan:
		case T_SeqScan:
		case T_SetOp:
		case T_Sort:
		case T_SubqueryScan:
		case T_TidRangeScan:
		case T_Unique:
		case T_WorkTableScan:
			return true;
		default:
			return false;
	}
}

/* Is the child sure to have started by the time that its parent returns a row? */
static bool
child_starts_first(const Plan *plan, const Plan *child)
{
	return child == plan->lefttree || IsA(plan, SubqueryScan) || IsA(plan, HashJoin);
}

/*
 * Adds the effects of running a plan early.  Unless `whole` is set, the plan has already returned a
 * row, and the work that it did for that row does not count.
 */
static void
plan_inspect(Plan *plan, bool whole, Inspection *inspection)
{
	List *expressions = NIL;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	inspection->evaluated = false;
	if (!node_expressions(plan, whole, inspection, &expressions))
		worsen(inspection, EFFECTS_ANY);
	/*
	 * A node that has returned a row has already evaluated its filter, its target list and its scan
	 * keys.
	 */
	inspection->evaluated =
		!whole && OidIsValid(scan_index(IsA(plan, BitmapHeapScan) ? outerPlan(plan) : plan));
	expression_inspect((Node *) expressions, inspection);
	inspection->evaluated = !whole;
	expression_inspect((Node *) list_make2(plan->targetlist, plan->qual), inspection);
	if (!whole && plan_blocks(plan))
		return;
	foreach(cell, plan_children(plan))
	{
		Plan *child = *(Plan **) lfirst(cell);

		plan_inspect(child, whole || !child_starts_first(plan, child), inspection);
	}
}

Effects
expression_effects(const Rewrite *rewrite, Node *expression)
{
	Inspection inspection = {rewrite, EFFECTS_NONE, true};

	expression_inspect(expression, &inspection);
	return inspection.effects;
}

/* A user's STABLE function may read tables, and so take locks or wait for them. */
static bool
function_may_read(Oid function, void *unused)
{
	return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool
expression_may_read(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, function_may_read, NULL) ||
							expression_tree_walker(node, expression_may_read, NULL));
}

bool
expression_may_be_tried(const Rewrite *rewrite, Node *expression)
{
	Inspection inspection = {rewrite, EFFECTS_NONE, true};

	expression_inspect(expression, &inspection);
	return inspection.effects != EFFECTS_ANY && !inspection.runs_plans &&
		   !expression_may_read(expression, NULL);
}

bool
call_is_harmless(Node *node)
{
	Inspection inspection = {NULL, EFFECTS_NONE};

	check_functions_in_node(node, function_inspect, &inspection);
	return (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, RelabelType)) &&
		   inspection.effects == EFFECTS_NONE;
}

Effects
plan_effects(const Rewrite *rewrite, Plan *plan)
{
	Inspection inspection = {rewrite, EFFECTS_NONE};

	plan_inspect(plan, false, &inspection);
	return inspection.effects;
}

Effects
whole_plan_effects(const Rewrite *rewrite, Plan *plan)
{
	Inspection inspection = {rewrite, EFFECTS_NONE};

	plan_inspect(plan, true, &inspection);
	return inspection.effects;
}
