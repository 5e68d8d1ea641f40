/* Finding the exact test of a scan that the kernels can make. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "planner/planner.h"
#include "refine/operands.h"

static Node *
relabels_strip(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

static const ExactFunction *
call_read(Node *call, Oid *function, List **arguments)
{
	if (!IsA(call, FuncExpr) && !IsA(call, OpExpr))
		return NULL;
	*function =
		IsA(call, FuncExpr) ? ((FuncExpr *) call)->funcid : get_opcode(((OpExpr *) call)->opno);
	*arguments = IsA(call, FuncExpr) ? ((FuncExpr *) call)->args : ((OpExpr *) call)->args;
	return list_length(*arguments) >= 2 ? exact_function(*function) : NULL;
}

bool
filter_tests_polygons(List *filter)
{
	List *arguments;
	Oid function;
	ListCell *cell;

	foreach(cell, filter)
	{
		const ExactFunction *known = call_read(lfirst(cell), &function, &arguments);

		if (known != NULL && known->predicate != PREDICATE_DWITHIN)
			return true;
	}
	return false;
}

/* An argument may be evaluated for every probe if that cannot show, or if the probe needs it too.
 */
static bool
may_run_early(const RefinedScan *scan, Node *argument)
{
	Node *operand = scan->window != NULL ? lsecond(scan->window->args) : NULL;

	if (argument == NULL || equal(argument, operand) ||
		(operand != NULL && IsA(operand, FuncExpr) &&
		 list_member(((FuncExpr *) operand)->args, argument)))
		return true;
	return !contain_var_clause(argument) && bms_is_subset(params_read(argument), scan->params) &&
		   expression_effects(scan->rewrite, argument) == EFFECTS_NONE;
}

/*
 * Returns the SRID of the points that the index's keys stand in for as this argument, or
 * NOT_ON_KEYS. A key has no type and no SRID, so only the column's type can tell.
 */
static int32
key_srid(const RefinedScan *scan, const ExactFunction *function, int inner, Oid type, int32 typmod)
{
	const ValueReader *reader = function->readers[inner];
	int32 srid;

	if (scan->key_class == NULL || reader->point_class != scan->key_class ||
		!predicate_takes_point(function->predicate, inner))
		return NOT_ON_KEYS;
	getBaseTypeAndTypmod(type, &typmod);
	return reader->holds_points(typmod, &srid) ? srid : NOT_ON_KEYS;
}

/* Tries the filter's condition at `place` as the exact test. */
static RefineSpec
condition_refinement(const RefinedScan *scan, int place)
{
	List *arguments;
	Oid function;
	const ExactFunction *known = call_read(list_nth(scan->filter, place), &function, &arguments);

	for (int inner = 0; known != NULL && inner < 2; inner++)
	{
		const Var *column = (Var *) relabels_strip(list_nth(arguments, inner));
		Expr *outer = list_nth(arguments, 1 - inner);
		Expr *distance = known->predicate == PREDICATE_DWITHIN ? lthird(arguments) : NULL;

		if (IsA(column, Var) && column->varno != INDEX_VAR && column->varattno > 0 &&
			may_run_early(scan, (Node *) outer) && may_run_early(scan, (Node *) distance))
			return (RefineSpec){
				function,
				inner,
				column->varattno,
				column->varattno == scan->key_column
					? key_srid(scan, known, inner, column->vartype, column->vartypmod)
					: NOT_ON_KEYS,
				outer,
				distance,
				list_delete_nth_cell(list_copy(scan->filter), place),
			};
	}
	return (RefineSpec){InvalidOid};
}

RefineSpec
refinement_find(const RefinedScan *scan)
{
	RefineSpec spec = {InvalidOid};
	const ExactFunction *known;
	List *arguments;
	Oid function;

	if (scan->key_class != NULL &&
		(known = call_read((Node *) scan->window, &function, &arguments)) != NULL)
	{
		int32 srid = key_srid(scan, known, 0, exprType(linitial(arguments)), -1);

		if (srid != NOT_ON_KEYS)
			return (RefineSpec){function, .key_srid = srid, .outer = lsecond(arguments)};
	}
	for (int i = 0; i < list_length(scan->filter) && !OidIsValid(spec.function); i++)
		spec = condition_refinement(scan, i);
	return spec;
}
