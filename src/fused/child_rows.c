#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "fused/child_rows.h"

struct ChildRows
{
	PlanState *child;
	TupleDesc descriptor;
	ProjectionInfo *with_keys, *with_nulls; /* both NULL if the side computes no key */
	bool skips_keys, has_run, must_rescan;

	/* The next row, as far as it is known: the child's own, and then with its keys. */
	bool has_next;
	TupleTableSlot *own, *whole;
};

static Node *
columns_to_child(Node *node, void *spec)
{
	const Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, columns_to_child, spec);
	return (Node *) makeVar(
		OUTER_VAR,
		(AttrNumber) list_nth_int(((const FusedSpec *) spec)->column_places, column->varattno - 1),
		column->vartype, column->vartypmod, column->varcollid, 0);
}

static List *
target_add(List *targets, Node *expression)
{
	return lappend(targets, makeTargetEntry((Expr *) expression,
											(AttrNumber) (list_length(targets) + 1), NULL, false));
}

ChildRows *
child_rows_open(PlanState *child, const FusedSpec *spec, uint32 side, List *keys)
{
	ChildRows *rows = palloc(sizeof(ChildRows));
	List *targets = NIL, *nulls;
	ExprContext *context;
	TupleTableSlot *slot;
	ListCell *cell;

	*rows = (ChildRows){child, ExecGetResultType(child)};
	foreach(cell, child->plan->targetlist)
		targets = target_add(targets, (Node *) makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
	nulls = list_copy(targets);
	foreach(cell, keys)
	{
		Node *key = lfirst(cell);

		if (key == NULL || column_side(spec, foreach_current_index(cell) + 1) != side)
			continue;
		targets = target_add(targets, columns_to_child(key, (void *) spec));
		nulls = target_add(nulls, (Node *) makeNullConst(exprType(key), -1, exprCollation(key)));
	}
	if (list_length(targets) == rows->descriptor->natts)
		return rows;
	rows->descriptor = ExecTypeFromTL(targets);
	context = CreateExprContext(child->state);
	slot = ExecInitExtraTupleSlot(child->state, rows->descriptor, &TTSOpsVirtual);
	rows->with_keys = ExecBuildProjectionInfo(targets, context, slot, NULL, NULL);
	rows->with_nulls = ExecBuildProjectionInfo(nulls, context, slot, NULL, NULL);
	return rows;
}

TupleDesc
child_rows_descriptor(const ChildRows *rows)
{
	return rows->descriptor;
}

bool
child_rows_have_keys(const ChildRows *rows)
{
	return rows->with_keys != NULL;
}

bool
child_rows_remain(ChildRows *rows)
{
	if (!rows->has_next)
	{
		MemoryContext before = MemoryContextSwitchTo(rows->child->state->es_query_cxt);

		if (rows->must_rescan)
			ExecReScan(rows->child);
		rows->own = ExecProcNode(rows->child);
		rows->whole = NULL;
		rows->has_next = rows->has_run = true;
		rows->must_rescan = false;
		MemoryContextSwitchTo(before);
	}
	return !TupIsNull(rows->own);
}

void
child_rows_skip_keys(ChildRows *rows, bool skips)
{
	rows->skips_keys = skips;
}

TupleTableSlot *
child_rows_peek(ChildRows *rows)
{
	ProjectionInfo *projection = rows->skips_keys ? rows->with_nulls : rows->with_keys;

	if (!child_rows_remain(rows))
		return NULL;
	if (projection == NULL)
		return rows->own;
	if (rows->whole == NULL)
	{
		ResetExprContext(projection->pi_exprContext);
		projection->pi_exprContext->ecxt_outertuple = rows->own;
		rows->whole = ExecProject(projection);
	}
	return rows->whole;
}

TupleTableSlot *
child_rows_next(ChildRows *rows)
{
	TupleTableSlot *row = child_rows_peek(rows);

	rows->has_next = row == NULL;
	return row;
}

void
child_rows_rewind(ChildRows *rows)
{
	rows->must_rescan = rows->has_run;
	rows->has_next = false;
}
