/* Which of an index's conditions gives the probes' windows. */
#include "postgres.h"

#include "utils/array.h"

#include "planner/planner.h"

Node *
clause_operand(const Node *clause)
{
	return lsecond(IsA(clause, OpExpr) ? ((const OpExpr *) clause)->args
									   : ((const ScalarArrayOpExpr *) clause)->args);
}

static Window
clause_window(const Node *clause, const Bitmapset *fed)
{
	if (IsA(clause, ScalarArrayOpExpr))
		return WINDOW_ARRAY;
	if (bms_overlap(params_read(clause_operand(clause)), fed))
		return WINDOW_FED;
	return IsA(clause_operand(clause), Const) ? WINDOW_CONSTANT : WINDOW_OTHER;
}

bool
conditions_sort(const GgOpclass *opclass, Oid family, List *clauses, const Bitmapset *fed,
				Conditions *conditions)
{
	Node *chosen = NULL;
	int arrays = 0;
	ListCell *cell;

	*conditions = (Conditions){NIL};
	foreach(cell, clauses)
		if (IsA(lfirst(cell), OpExpr) || IsA(lfirst(cell), ScalarArrayOpExpr))
			conditions->tests = lappend(conditions->tests, lfirst(cell));
		else if (IsA(lfirst(cell), NullTest) &&
				 lfirst_node(NullTest, cell)->nulltesttype == IS_NOT_NULL)
			conditions->not_null = true;
		else
			return false;
	foreach(cell, conditions->tests)
	{
		Node *clause = lfirst(cell);
		Window window = clause_window(clause, fed);
		const GgOperator *known =
			opclass_operator(opclass, family,
							 window == WINDOW_ARRAY ? ((ScalarArrayOpExpr *) clause)->opno
													: ((OpExpr *) clause)->opno);

		arrays += window == WINDOW_ARRAY;
		conditions->any_unknown |= known == NULL;
		/* Whether the stock scan reaches a NaN key depends on every condition's inner test. */
		if (known == NULL || window <= conditions->window ||
			(list_length(conditions->tests) > 1 && (known->query.flags & GG_NAN_PASSES_LEAF)))
			continue;
		chosen = clause;
		conditions->window = window;
		conditions->op = known;
	}
	if (chosen != NULL)
		conditions->tests = lcons(chosen, list_delete_ptr(conditions->tests, chosen));
	return arrays == (conditions->window == WINDOW_ARRAY);
}

bool
array_is_short(const Node *array)
{
	const Const *constant = (const Const *) array;

	if (IsA(array, Const) && !constant->constisnull)
	{
		ArrayType *value = DatumGetArrayTypeP(constant->constvalue);

		return ArrayGetNItems(ARR_NDIM(value), ARR_DIMS(value)) <= FEWEST_PROBES;
	}
	return IsA(array, ArrayExpr) &&
		   list_length(((const ArrayExpr *) array)->elements) <= FEWEST_PROBES;
}
