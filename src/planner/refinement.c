/* Finding the exact test of a scan that the kernels can make. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "opclass/predicates.h"
#include "planner/planner.h"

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

		if (known != NULL && !known->measures)
			return true;
	}
	return false;
}

/* It may be worked out for every probe if that cannot show, or if the probe is made from it anyway.
 */
static bool
may_run_early(const ExactScan *scan, Node *argument)
{
	Node *operand = scan->window != NULL ? lsecond(scan->window->args) : NULL;

	if (argument == NULL || equal(argument, operand) ||
		(operand != NULL && IsA(operand, FuncExpr) &&
		 list_member(((FuncExpr *) operand)->args, argument)))
		return true;
	return !contain_var_clause(argument) && bms_is_subset(params_read(argument), scan->params) &&
		   expression_effects(scan->rewrite, argument) == EFFECTS_NONE;
}

/* A key has no type and no SRID, so only the column's type can say that it stands for a point. */
static int32
key_srid(const ExactScan *scan, const ExactFunction *function, int inner, const Var *column)
{
	int32 typmod = column->vartypmod;

	if (column->varattno != scan->key_column || !function->is_point[inner])
		return NOT_ON_KEYS;
	if (function->extension == NULL)
		return 0;
	getBaseTypeAndTypmod(column->vartype, &typmod);
	return typmod_point_srid(typmod) > 0 ? typmod_point_srid(typmod) : NOT_ON_KEYS;
}

static List *
parts_make(Oid function, int inner, const Var *column, int32 srid, List *arguments, List *rest)
{
	const void *parts[EXACT_PARTS] = {
		[EXACT_FUNCTION] = list_make1_oid(function),
		[EXACT_INNER] = makeInteger(inner),
		[EXACT_COLUMN] = column,
		[EXACT_KEY_SRID] = makeInteger(srid),
		[EXACT_OUTER] = list_nth(arguments, 1 - inner),
		[EXACT_DISTANCE] = list_length(arguments) > 2 ? lthird(arguments) : NULL,
		[EXACT_REST] = rest,
	};
	List *list = NIL;

	for (int i = 0; i < EXACT_PARTS; i++)
		list = lappend(list, (void *) parts[i]);
	return list;
}

List *
exact_find(const ExactScan *scan)
{
	const ExactFunction *known;
	List *arguments;
	Oid function;
	ListCell *cell;

	if (scan->key_column >= 0 &&
		(known = call_read((Node *) scan->window, &function, &arguments)) &&
		known->extension == NULL && known->is_point[0])
		return parts_make(function, 0, NULL, 0, arguments, NIL);
	foreach(cell, scan->filter)
	{
		known = call_read(lfirst(cell), &function, &arguments);
		for (int inner = 0; known != NULL && inner < 2; inner++)
		{
			const Var *column = (Var *) relabels_strip(list_nth(arguments, inner));

			if (IsA(column, Var) && column->varno != INDEX_VAR && column->varattno > 0 &&
				may_run_early(scan, list_nth(arguments, 1 - inner)) &&
				may_run_early(scan, known->measures ? lthird(arguments) : NULL))
				return parts_make(
					function, inner, column, key_srid(scan, known, inner, column), arguments,
					list_delete_nth_cell(list_copy(scan->filter), foreach_current_index(cell)));
		}
	}
	return NIL;
}
