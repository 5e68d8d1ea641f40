/* From an index, index-only or bitmap scan to a replay node. */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/rel.h"

#include "planner/planner.h"

/* What the three kinds of scan have in common. */
typedef struct IndexUse
{
	Oid index;
	List *conditions;
	List *recheck;
	List *index_columns; /* the index's target list, if the scan's expressions read that */
} IndexUse;

static bool
index_use_of(Plan *plan, IndexUse *use)
{
	if (IsA(plan, IndexScan))
	{
		const IndexScan *scan = (IndexScan *) plan;

		*use = (IndexUse){scan->indexid, scan->indexqual, scan->indexqualorig, NIL};
		return scan->indexorderby == NIL;
	}
	if (IsA(plan, IndexOnlyScan))
	{
		const IndexOnlyScan *scan = (IndexOnlyScan *) plan;

		*use = (IndexUse){scan->indexid, scan->indexqual, scan->recheckqual, scan->indextlist};
		return scan->indexorderby == NIL;
	}
	if (IsA(plan, BitmapHeapScan) && IsA(plan->lefttree, BitmapIndexScan))
	{
		const BitmapIndexScan *scan = (BitmapIndexScan *) plan->lefttree;

		*use = (IndexUse){scan->indexid, scan->indexqual, ((BitmapHeapScan *) plan)->bitmapqualorig,
						  NIL};
		return true;
	}
	return false;
}

/* Puts the probe's condition first, drops a recheck that never runs, and tells whether the search
 * can raise an error. */
static bool
conditions_arrange(IndexUse *use, bool *may_fail)
{
	Relation index = index_open(use->index, NoLock);
	const GgOpclass *opclass =
		index->rd_rel->relam == GIST_AM_OID ? opclass_of_index(index, NULL) : NULL;
	const GgOperator *op;
	int chosen = opclass == NULL
					 ? -1
					 : conditions_choose(opclass, index->rd_opfamily[0], use->conditions, &op);

	index_close(index, NoLock);
	if (chosen < 0)
		return false;
	if (!op->recheck && list_length(use->conditions) == 1)
		use->recheck = NIL;
	*may_fail = op->may_fail || list_length(use->conditions) > 1;
	use->conditions = lcons(list_nth(use->conditions, chosen),
							list_delete_nth_cell(list_copy(use->conditions), chosen));
	return true;
}

static Node *
index_column_replace(Node *node, void *index_columns)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return copyObject(
			(Node *) list_nth_node(TargetEntry, index_columns, ((Var *) node)->varattno - 1)->expr);
	return expression_tree_mutator(node, index_column_replace, index_columns);
}

/* The columns of the scan tuple that matter.  Plain columns that the join ignores stay NULL. */
static Bitmapset *
scan_columns_read(const CustomScan *replay, List *recheck, const Bitmapset *wanted)
{
	List *expressions = list_make2(replay->scan.plan.qual, recheck);
	ListCell *cell;

	foreach(cell, replay->scan.plan.targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!IsA(entry->expr, Var) || ((Var *) entry->expr)->varattno <= 0 ||
			bms_is_member(COLUMN_MEMBER(entry->resno), wanted))
			expressions = lappend(expressions, entry->expr);
	}
	return columns_read((Node *) expressions, replay->custom_scan_tlist != NIL
												  ? INDEX_VAR
												  : (int) replay->scan.scanrelid);
}

/* A virtual slot has a place for two of the system columns. */
static bool
reads_row_header(const Bitmapset *columns)
{
	for (int column = FirstLowInvalidHeapAttributeNumber + 1; column < 0; column++)
		if (column != SelfItemPointerAttributeNumber && column != TableOidAttributeNumber &&
			bms_is_member(COLUMN_MEMBER(column), columns))
			return true;
	return false;
}

static int
scan_column_count(PlannedStmt *statement, const CustomScan *replay)
{
	Relation heap;
	int count;

	if (replay->custom_scan_tlist != NIL)
		return 1;
	heap = table_open(
		list_nth_node(RangeTblEntry, statement->rtable, (int) replay->scan.scanrelid - 1)->relid,
		NoLock);
	count = RelationGetNumberOfAttributes(heap);
	table_close(heap, NoLock);
	return count;
}

CustomScan *
replay_plan(PlannedStmt *statement, NestLoop *join, int link, Effects *effects)
{
	/* A batch costs less than the cache would save. */
	Plan *scan = IsA(innerPlan(join), Memoize) ? innerPlan(join)->lefttree : innerPlan(join);
	Bitmapset *wanted = join_columns_read(join, INNER_VAR);
	List *operands = NIL;
	Bitmapset *columns;
	CustomScan *replay;
	IndexUse use;
	bool may_fail;
	ListCell *cell;

	/* A sub-plan cannot belong to both the replay node and the stock scan. */
	if (!index_use_of(scan, &use) || !conditions_arrange(&use, &may_fail) ||
		scan->initPlan != NIL ||
		contain_subplans((Node *) list_make3(scan->targetlist, scan->qual, use.conditions)) ||
		expression_effects(statement, (Node *) scan->qual) == EFFECTS_ANY)
		return NULL;

	replay = custom_scan_over(scan, &replay_methods);
	replay->scan.scanrelid = ((Scan *) scan)->scanrelid;
	replay->scan.plan.targetlist = copyObject(scan->targetlist);
	replay->scan.plan.qual = copyObject(scan->qual);
	replay->custom_scan_tlist = copyObject(use.index_columns);
	replay->custom_exprs = copyObject(use.conditions);
	columns = scan_columns_read(replay, use.recheck, wanted);

	/* Images have no INCLUDE columns, so these come from the heap. */
	if (use.index_columns != NIL && bms_next_member(columns, COLUMN_MEMBER(1)) >= 0)
	{
		replay->scan.plan.targetlist =
			(List *) index_column_replace((Node *) scan->targetlist, use.index_columns);
		replay->scan.plan.qual =
			(List *) index_column_replace((Node *) scan->qual, use.index_columns);
		use.recheck = (List *) index_column_replace((Node *) use.recheck, use.index_columns);
		replay->custom_scan_tlist = NIL;
		columns = scan_columns_read(replay, use.recheck, wanted);
	}
	if (reads_row_header(columns))
		return NULL;

	foreach(cell, use.conditions)
		operands = lappend(operands, lsecond(lfirst_node(OpExpr, cell)->args));
	*effects = Max(*effects, Max(expression_effects(statement, (Node *) operands),
								 may_fail ? EFFECTS_ERRORS : EFFECTS_NONE));
	replay->custom_private =
		list_make5(makeInteger(link), list_make1_oid(use.index),
				   columns_list(columns, scan_column_count(statement, replay)),
				   copyObject(use.recheck), makeBoolean(join_reads_all(&join->join)));
	replay->custom_private =
		lappend(replay->custom_private, makeBoolean(join->join.jointype == JOIN_INNER));
	return replay;
}
