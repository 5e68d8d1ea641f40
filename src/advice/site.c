#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "advice/site.h"
#include "fused/spec.h"
#include "planner/planner.h"

Site *
site_below(const Site *site, Plan *child, const SubPlan *subplan)
{
	Site *below = palloc(sizeof(Site));

	*below = (Site){site->statement, child, site, subplan};
	return below;
}

const Site *
site_replay(const Site *scan)
{
	const Site *above = IsA(scan->plan, BitmapIndexScan) ? scan->parent->parent : scan->parent;

	return above != NULL && scan->subplan == NULL && plan_is_replay(above->plan) ? above : NULL;
}

int
scanned_table(const Plan *plan)
{
	if (IsA(plan, SeqScan) || IsA(plan, BitmapHeapScan) || OidIsValid(scan_index(plan)))
		return (int) ((const Scan *) plan)->scanrelid;
	return 0;
}

bool
plan_is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

List *
index_clauses(const Plan *plan)
{
	const IndexScan *plain = (const IndexScan *) plan;
	const IndexOnlyScan *only = (const IndexOnlyScan *) plan;

	if (IsA(plan, IndexScan))
		return list_concat_copy(plain->indexorderbyorig, plain->indexqualorig);
	if (IsA(plan, IndexOnlyScan))
		return list_concat_copy(only->indexorderby, only->indexqual);
	return IsA(plan, BitmapIndexScan) ? ((const BitmapIndexScan *) plan)->indexqualorig : NIL;
}

static void *
own_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_NestLoop:
		case T_MergeJoin:
			return ((const Join *) plan)->joinqual;
		case T_HashJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const HashJoin *) plan)->hashclauses);
		case T_FunctionScan:
			return ((const FunctionScan *) plan)->functions;
		case T_ValuesScan:
			return ((const ValuesScan *) plan)->values_lists;
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_exprs;
		case T_Result:
			return ((const Result *) plan)->resconstantqual;
		default:
			return index_clauses(plan);
	}
}

List *
plan_expressions(const Plan *plan)
{
	return list_make3(own_expressions(plan), plan->qual, plan->targetlist);
}

static bool
aggregates_collect(Node *node, void *aggregates)
{
	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, aggregates_collect, aggregates);
	*(List **) aggregates = lappend(*(List **) aggregates, node);
	return false;
}

List *
plan_aggregates(const Plan *plan)
{
	List *aggregates = NIL;

	aggregates_collect((Node *) plan_expressions(plan), &aggregates);
	return aggregates;
}

const char *
plan_name(const Plan *plan)
{
	static const struct
	{
		NodeTag tag;
		const char *name;
	} names[] = {
		{T_Agg, "Aggregate"},
		{T_Append, "Append"},
		{T_BitmapAnd, "BitmapAnd"},
		{T_BitmapHeapScan, "Bitmap Heap Scan"},
		{T_BitmapIndexScan, "Bitmap Index Scan"},
		{T_BitmapOr, "BitmapOr"},
		{T_CteScan, "CTE Scan"},
		{T_ForeignScan, "Foreign Scan"},
		{T_FunctionScan, "Function Scan"},
		{T_Gather, "Gather"},
		{T_GatherMerge, "Gather Merge"},
		{T_HashJoin, "Hash Join"},
		{T_IncrementalSort, "Incremental Sort"},
		{T_IndexOnlyScan, "Index Only Scan"},
		{T_IndexScan, "Index Scan"},
		{T_Limit, "Limit"},
		{T_LockRows, "LockRows"},
		{T_MergeAppend, "Merge Append"},
		{T_MergeJoin, "Merge Join"},
		{T_ModifyTable, "ModifyTable"},
		{T_NestLoop, "Nested Loop"},
		{T_ProjectSet, "ProjectSet"},
		{T_RecursiveUnion, "Recursive Union"},
		{T_Result, "Result"},
		{T_SeqScan, "Seq Scan"},
		{T_Sort, "Sort"},
		{T_SubqueryScan, "Subquery Scan"},
		{T_Unique, "Unique"},
		{T_ValuesScan, "Values Scan"},
		{T_WindowAgg, "WindowAgg"},
	};

	for (size_t i = 0; i < lengthof(names); i++)
		if (names[i].tag == nodeTag(plan))
			return names[i].name;
	return IsA(plan, CustomScan) ? ((const CustomScan *) plan)->methods->CustomName : "plan node";
}

static Node *expression_resolve(Node *node, void *site);

static Node *
entry_resolve(const Site *site, List *entries, int number)
{
	const TargetEntry *entry = get_tle_by_resno(entries, (AttrNumber) number);

	return entry != NULL ? site_resolve(site, (Node *) entry->expr) : NULL;
}

static Node *
child_column_resolve(const Site *site, Plan *child, int number)
{
	return child != NULL ? entry_resolve(site_below(site, child, NULL), child->targetlist, number)
						 : NULL;
}

/* Returns NULL for a column that stands for nothing else. */
static Node *
column_resolve(const Site *site, const Var *column)
{
	Plan *plan = site->plan;
	const CustomScan *custom = (CustomScan *) plan;
	const FusedSpec *spec = plan_is_fused_join(plan) ? plan_spec(plan) : NULL;
	List *children = plan_children(plan);
	int number = column->varattno;
	Node *given;

	if (column->varno == INNER_VAR)
		return child_column_resolve(site, innerPlan(plan), number);
	if (column->varno == OUTER_VAR && outerPlan(plan) != NULL)
		return child_column_resolve(site, outerPlan(plan), number);
	if (column->varno == OUTER_VAR ||
		(IsA(plan, SubqueryScan) && column->varno == (int) ((Scan *) plan)->scanrelid))
		return children != NIL ? child_column_resolve(site, *(Plan **) linitial(children), number)
							   : NULL;
	if (column->varno != INDEX_VAR)
		return NULL;
	/* A computed key is in no child's row, and the scan tuple has its expression. */
	if (spec != NULL && number <= list_length(spec->column_places) &&
		(given = child_column_resolve(
			 site, list_nth(custom->custom_plans, (int) column_side(spec, number)),
			 list_nth_int(spec->column_places, number - 1))) != NULL)
		return given;
	return entry_resolve(site,
						 IsA(plan, IndexOnlyScan) ? ((IndexOnlyScan *) plan)->indextlist
						 : IsA(plan, CustomScan)  ? custom->custom_scan_tlist
						 : IsA(plan, ForeignScan) ? ((ForeignScan *) plan)->fdw_scan_tlist
												  : NIL,
						 number);
}

/* Returns NULL for a parameter that no loop above sets. */
static Node *
param_resolve(const Site *site, const Param *param)
{
	ListCell *cell, *argument;

	for (; site->parent != NULL && param->paramkind == PARAM_EXEC; site = site->parent)
	{
		const Plan *above = site->parent->plan;

		if (site->subplan != NULL)
			forboth(cell, site->subplan->parParam, argument, site->subplan->args)
				if (lfirst_int(cell) == param->paramid)
					return site_resolve(site->parent, lfirst(argument));
		if (IsA(above, NestLoop) && site->plan == innerPlan(above))
			foreach(cell, ((const NestLoop *) above)->nestParams)
				if (lfirst_node(NestLoopParam, cell)->paramno == param->paramid)
					return site_resolve(site->parent,
										(Node *) lfirst_node(NestLoopParam, cell)->paramval);
	}
	return NULL;
}

static Node *
expression_resolve(Node *node, void *site)
{
	Node *resolved = node == NULL       ? NULL
					 : IsA(node, Var)   ? column_resolve(site, (Var *) node)
					 : IsA(node, Param) ? param_resolve(site, (Param *) node)
										: NULL;

	return resolved != NULL ? resolved : expression_tree_mutator(node, expression_resolve, site);
}

Node *
site_resolve(const Site *site, Node *expression)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	return expression_resolve(expression, (void *) site);
}

static bool
tables_collect(Node *node, void *tables)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno > 0)
		*(Bitmapset **) tables = bms_add_member(*(Bitmapset **) tables, ((Var *) node)->varno);
	return expression_tree_walker(node, tables_collect, tables);
}

Bitmapset *
tables_read(Node *resolved)
{
	Bitmapset *tables = NULL;

	tables_collect(resolved, &tables);
	return tables;
}

RangeTblEntry *
site_table(const Site *site, int place)
{
	return rt_fetch(place, site->statement->rtable);
}

static char *
column_describe(const Site *site, const Var *column)
{
	RangeTblEntry *table = column->varno > 0 ? site_table(site, column->varno) : NULL;

	if (table == NULL || column->varattno > list_length(table->eref->colnames))
		return "...";
	return psprintf("%s.%s", quote_identifier(table->eref->aliasname),
					column->varattno == InvalidAttrNumber
						? "*"
						: quote_identifier(get_rte_attribute_name(table, column->varattno)));
}

static char *
list_describe(const Site *site, List *expressions, const char *separator)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, expressions)
		appendStringInfo(&text, "%s%s", text.len > 0 ? separator : "",
						 site_describe(site, lfirst(cell)));
	return text.data;
}

static char *
call_describe(const Site *site, const FuncExpr *call)
{
	if (call->funcformat == COERCE_IMPLICIT_CAST)
		return site_describe(site, linitial(call->args));
	if (call->funcformat == COERCE_EXPLICIT_CAST)
		return psprintf("%s::%s", site_describe(site, linitial(call->args)),
						format_type_be(call->funcresulttype));
	return psprintf("%s(%s)", get_func_name(call->funcid), list_describe(site, call->args, ", "));
}

/* A constant is left out, as a shape may run to megabytes. */
char *
site_describe(const Site *site, const Node *resolved)
{
	const Aggref *aggregate = (const Aggref *) resolved;
	const BoolExpr *logic = (const BoolExpr *) resolved;
	const OpExpr *operation = (const OpExpr *) resolved;
	const ScalarArrayOpExpr *any = (const ScalarArrayOpExpr *) resolved;

	check_stack_depth();
	switch (nodeTag(resolved))
	{
		case T_Var:
			return column_describe(site, (const Var *) resolved);
		case T_RelabelType:
			return site_describe(site, (Node *) ((const RelabelType *) resolved)->arg);
		case T_TargetEntry:
			return site_describe(site, (Node *) ((const TargetEntry *) resolved)->expr);
		case T_FuncExpr:
			return call_describe(site, (const FuncExpr *) resolved);
		case T_OpExpr:
			return psprintf("(%s%s)",
							list_length(operation->args) == 1 ? get_opname(operation->opno) : "",
							list_describe(site, operation->args,
										  psprintf(" %s ", get_opname(operation->opno))));
		case T_ScalarArrayOpExpr:
			return psprintf("(%s)", list_describe(site, any->args,
												  psprintf(" %s %s ", get_opname(any->opno),
														   any->useOr ? "ANY" : "ALL")));
		case T_BoolExpr:
			return psprintf(
				"(%s%s)", logic->boolop == NOT_EXPR ? "NOT " : "",
				list_describe(site, logic->args, logic->boolop == OR_EXPR ? " OR " : " AND "));
		case T_Aggref:
			return psprintf("%s(%s%s%s)%s", get_func_name(aggregate->aggfnoid),
							aggregate->aggdistinct != NIL ? "DISTINCT " : "",
							aggregate->aggstar ? "*" : list_describe(site, aggregate->args, ", "),
							aggregate->aggorder != NIL ? " ORDER BY ..." : "",
							aggregate->aggfilter != NULL ? " FILTER (...)" : "");
		case T_CaseExpr:
			return "CASE ... END";
		default:
			return "...";
	}
}
