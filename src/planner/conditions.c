/*
 * Classifies a scan's index conditions, and chooses the one whose operand becomes each probe's
 * search window.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/lsyscache.h"

#include "opclass/byte_strings.h"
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

static Oid
clause_operator(const Node *clause)
{
	return IsA(clause, OpExpr) ? ((const OpExpr *) clause)->opno
							   : ((const ScalarArrayOpExpr *) clause)->opno;
}

bool
conditions_sort(const Layout *layout, List *clauses, List *columns, const Bitmapset *fed,
				Conditions *conditions)
{
	Node *chosen = NULL;
	int arrays = 0;
	ListCell *cell, *place;

	*conditions = (Conditions){.flat = true};
	forboth(cell, clauses, place, columns)
	{
		const Column *column = &layout->columns[lfirst_int(place)];
		Node *clause = lfirst(cell);
		const GgOperator *known;
		Window window;

		if (!IsA(clause, OpExpr) && !IsA(clause, ScalarArrayOpExpr))
		{
			conditions->not_null = true;
			if (!IsA(clause, NullTest) || ((NullTest *) clause)->nulltesttype != IS_NOT_NULL ||
				layout->column_count > 1)
				return false;
			continue;
		}
		window = clause_window(clause, fed);
		known = column_operator(column, clause_operator(clause));
		arrays += window == WINDOW_ARRAY;
		conditions->tests = lappend(conditions->tests, clause);
		conditions->may_fail |=
			known == NULL && !get_func_leakproof(get_opcode(clause_operator(clause)));
		conditions->flat &= known == NULL || column->opclass->family == GG_SETS ||
							(known->flags & (TESTS_SIGNATURE | TESTS_RANGE_TOO)) == TESTS_SIGNATURE;
		conditions->loose |= known == NULL || column->opclass->family == GG_SETS ||
							 column->opclass->family == GG_STRINGS ||
							 (layout->plane != NULL && list_length(conditions->tests) > 1);
		/*
		 * A condition that NaN keys pass cannot be the window if there are other conditions,
		 * because the tests of all of them on inner pages decide whether the stock scan reaches
		 * such a key.
		 */
		if (known == NULL || window <= conditions->window ||
			(layout->plane != NULL && list_length(clauses) > 1 &&
			 (known->flags & GG_SPECIALS_PASS_LEAF)))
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
