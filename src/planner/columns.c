/*
 * Finds the columns and parameters that a plan's expressions read.  A scan's target list often has
 * every column, when its parent needs only a few.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/nodeFuncs.h"

#include "planner/planner.h"

typedef struct Reading
{
	int varno;
	Bitmapset *columns;
} Reading;

static bool
column_note(Node *node, void *context)
{
	Reading *reading = context;

	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == reading->varno)
		reading->columns =
			bms_add_member(reading->columns, COLUMN_MEMBER(((Var *) node)->varattno));
	return expression_tree_walker(node, column_note, context);
}

Bitmapset *
columns_read(Node *expression, int varno)
{
	Reading reading = {varno, NULL};

	column_note(expression, &reading);
	return reading.columns;
}

Bitmapset *
join_columns_read(NestLoop *join, int side)
{
	List *expressions =
		list_make3(join->join.plan.targetlist, join->join.plan.qual, join->join.joinqual);
	ListCell *cell;

	foreach(cell, join->nestParams)
		expressions = lappend(expressions, lfirst_node(NestLoopParam, cell)->paramval);
	return columns_read((Node *) expressions, side);
}

List *
columns_list(const Bitmapset *columns, int column_count)
{
	List *list = NIL;

	for (int column = 1; column <= column_count; column++)
		if (bms_is_member(COLUMN_MEMBER(column), columns) ||
			bms_is_member(COLUMN_MEMBER(InvalidAttrNumber), columns))
			list = lappend_int(list, column);
	return list;
}

Bitmapset *
child_columns_read(Plan *plan, const Plan *child)
{
	const Agg *aggregate = (Agg *) plan;
	Bitmapset *columns;

	if (IsA(plan, NestLoop))
		return join_columns_read((NestLoop *) plan,
								 child == outerPlan(plan) ? OUTER_VAR : INNER_VAR);
	if (!IsA(plan, Agg) || aggregate->groupingSets != NIL)
		return bms_make_singleton(COLUMN_MEMBER(InvalidAttrNumber));
	columns = columns_read((Node *) list_make2(plan->targetlist, plan->qual), OUTER_VAR);
	for (int i = 0; i < aggregate->numCols; i++)
		columns = bms_add_member(columns, COLUMN_MEMBER(aggregate->grpColIdx[i]));
	return columns;
}

static bool
param_note(Node *node, void *params)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		*(Bitmapset **) params = bms_add_member(*(Bitmapset **) params, ((Param *) node)->paramid);
	return expression_tree_walker(node, param_note, params);
}

Bitmapset *
params_read(Node *expression)
{
	Bitmapset *params = NULL;

	param_note(expression, &params);
	return params;
}

bool
reads_row_header(const Bitmapset *columns)
{
	for (int column = FirstLowInvalidHeapAttributeNumber + 1; column < 0; column++)
		if (column != SelfItemPointerAttributeNumber && column != TableOidAttributeNumber &&
			bms_is_member(COLUMN_MEMBER(column), columns))
			return true;
	return false;
}
