/*
 * LATERAL (SELECT ... FROM table ORDER BY column <-> outer column LIMIT k), as a join node.  The
 * build side is that sub-select with neither its order nor its limit.  It returns only the table's
 * columns: those that the sub-select returns, in their places, and after them its *inputs*, which
 * are the key and whatever its other outputs are computed from.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "fused/condition.h"
#include "fused/program.h"
#include "planner/fused.h"

/* Returns the most rows that a query of just one table, an order and a limit returns; else 0. */
static int
query_keep(const PlannerInfo *root)
{
	const Query *query = root->parse;
	const Const *limit = (Const *) query->limitCount;

	if (query->hasAggs || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->groupClause != NIL || query->groupingSets != NIL || root->hasHavingQual ||
		query->distinctClause != NIL || query->setOperations != NULL || query->rowMarks != NIL ||
		root->init_plans != NIL || root->hasPseudoConstantQuals ||
		list_length(query->sortClause) != 1 || query->limitOffset != NULL ||
		query->limitOption == LIMIT_OPTION_WITH_TIES || limit == NULL || !IsA(limit, Const) ||
		limit->constisnull || bms_membership(root->all_baserels) != BMS_SINGLETON)
		return 0;
	return DatumGetInt64(limit->constvalue) <= GG_MOST_NEAREST
			   ? (int) Max(DatumGetInt64(limit->constvalue), 0)
			   : 0;
}

typedef struct SubSelect
{
	RelOptInfo *relation;
	List *inputs; /* the table's Vars, of which the key is the first */
	bool is_refused;
} SubSelect;

/* Returns what a parameter of the sub-select stands for in the outer query, or NULL. */
static Expr *
outer_value(const RelOptInfo *inner, const Node *argument)
{
	ListCell *cell;

	foreach(cell, IsA(argument, Param) && ((const Param *) argument)->paramkind == PARAM_EXEC
					  ? inner->subplan_params
					  : NIL)
	{
		const PlannerParamItem *item = lfirst(cell);

		if (item->paramId == ((const Param *) argument)->paramid)
			return (Expr *) item->item;
	}
	return NULL;
}

static Var *
outer_column(const RelOptInfo *inner, const Node *argument)
{
	Expr *value = outer_value(inner, argument);

	return value != NULL ? plain_column(value) : NULL;
}

/* Makes a column of the table an input, and returns the outer query's Var for that. */
static Var *
input_add(SubSelect *select, Var *column)
{
	if (column_find(select->inputs, column) == 0)
		select->inputs = lappend(select->inputs, column);
	return makeVar((int) select->relation->relid,
				   (AttrNumber) (list_length(select->relation->subroot->processed_tlist) +
								 column_find(select->inputs, column)),
				   column->vartype, column->vartypmod, column->varcollid, 0);
}

/* Rewrites an output of the sub-select as an expression of the outer query. */
static Node *
output_lift(Node *node, void *context)
{
	SubSelect *select = context;
	Expr *outer = node != NULL ? outer_value(select->relation, node) : NULL;
	Var *column;

	if (node == NULL || (outer == NULL && !IsA(node, Var) && !IsA(node, PlaceHolderVar)))
		return expression_tree_mutator(node, output_lift, context);
	column = plain_column(outer != NULL ? outer : (Expr *) node);
	select->is_refused |= column == NULL;
	return (Node *) (column == NULL || outer != NULL ? column : input_add(select, column));
}

/*
 * Returns a SidePlan's `outputs`.  EXPLAIN could not name the fields of an anonymous record, as it
 * looks for them in the scan of the sub-select.
 */
static List *
outputs_lift(SubSelect *select)
{
	const RelOptInfo *inner = select->relation;
	Bitmapset *read = NULL;
	List *outputs = NIL;
	ListCell *cell;

	pull_varattnos((Node *) list_make2(inner->reltarget->exprs,
									   extract_actual_clauses(inner->baserestrictinfo, false)),
				   inner->relid, &read);
	select->is_refused |= bms_is_member(-FirstLowInvalidHeapAttributeNumber, read);
	foreach(cell, inner->subroot->processed_tlist)
	{
		const TargetEntry *entry = lfirst(cell);
		Node *output = (Node *) entry->expr;
		bool is_computed = !(IsA(output, Var) && ((Var *) output)->varattno > 0) &&
						   bms_is_member(entry->resno - FirstLowInvalidHeapAttributeNumber, read);

		select->is_refused |=
			contain_volatile_functions(output) ||
			(is_computed && (contain_subplans(output) || exprType(output) == RECORDOID));
		outputs = lappend(outputs, is_computed ? output_lift(output, select) : NULL);
	}
	return outputs;
}

/* The key fills the place of each output that is no column, and counts only once in the width. */
static PathTarget *
build_target(const SubSelect *select)
{
	PlannerInfo *own = select->relation->subroot;
	PathTarget *target = create_empty_pathtarget();
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, own->processed_tlist)
	{
		Var *column = plain_column(lfirst_node(TargetEntry, cell)->expr);

		columns = lappend(columns, column != NULL ? column : linitial(select->inputs));
	}
	columns = list_concat(columns, select->inputs);
	target->exprs = list_concat_unique(NIL, columns);
	set_pathtarget_cost_width(own, target);
	target->exprs = columns;
	return target;
}

/*
 * The path is of a copy of the relation, which has the scan's columns and none of the conditions.
 * create_subqueryscan_path() would insist on the parameters that this path has no more use for.
 */
static Path *
subquery_path(const RelOptInfo *inner, Path *scan)
{
	SubqueryScanPath *path = makeNode(SubqueryScanPath);
	RelOptInfo *copy = memcpy(palloc(sizeof(RelOptInfo)), inner, sizeof(RelOptInfo));

	copy->subroot = memcpy(palloc(sizeof(PlannerInfo)), inner->subroot, sizeof(PlannerInfo));
	copy->subroot->processed_tlist = make_tlist_from_pathtarget(scan->pathtarget);
	copy->baserestrictinfo = NIL;
	copy->reltarget = copy_pathtarget(inner->reltarget);
	copy->reltarget->width = scan->pathtarget->width;
	path->path = *scan;
	path->path.type = T_SubqueryScanPath;
	path->path.pathtype = T_SubqueryScan;
	path->path.parent = copy;
	path->path.pathtarget = copy->reltarget;
	path->subpath = scan;
	return &path->path;
}

static bool
order_read(SubSelect *select, const TargetEntry *order, JoinCondition *condition, Var **key)
{
	const RelOptInfo *inner = select->relation;
	const SortGroupClause *sort = linitial(inner->subroot->parse->sortClause);
	OpExpr *call = (OpExpr *) copyObject(order->expr);
	int place;

	if (!IsA(call, OpExpr) || list_length(call->args) != 2 || sort->nulls_first ||
		sort->sortop != lookup_type_cache(call->opresulttype, TYPECACHE_LT_OPR)->lt_opr)
		return false;
	place = plain_column(linitial(call->args)) == NULL;
	*key = plain_column(list_nth(call->args, place));
	*condition = (JoinCondition){GG_TEST_NEAREST, get_opcode(call->opno), .distance = (Expr *) call,
								 .arguments[0] = outer_column(inner, list_nth(call->args, !place))};
	if (*key == NULL || condition->arguments[0] == NULL)
		return false;
	condition->is_wide = nearest_reader(condition->function) == NULL;
	if (condition->is_wide)
		condition->operator= place == 0 ? call->opno : get_commutator(call->opno);
	condition->arguments[1] = input_add(select, *key);
	condition->indexes[1] = column_index_find(
		inner->subroot, *key, place == 0 ? call->opno : get_commutator(call->opno), true);
	call->args = list_make2(condition->arguments[!place], condition->arguments[place]);
	return condition->indexes[1].index != NULL;
}

bool
nearest_recognize(PlannerInfo *root, RelOptInfo *outer, RelOptInfo *inner, JoinCondition *condition,
				  SidePlan *build)
{
	PlannerInfo *own = inner->subroot;
	int keep = inner->rtekind == RTE_SUBQUERY && own != NULL ? query_keep(own) : 0;
	const TargetEntry *order =
		keep > 0 ? get_sortgroupclause_tle(linitial(own->parse->sortClause), own->processed_tlist)
				 : NULL;
	SubSelect select = {inner};
	RelOptInfo *table;
	List *outputs;
	Var *key;

	if (order == NULL || !order_read(&select, order, condition, &key))
		return false;
	condition->keep = keep;
	outputs = outputs_lift(&select);
	table = memcpy(palloc(sizeof(RelOptInfo)), find_base_rel(own, key->varno), sizeof(RelOptInfo));
	table->reltarget = build_target(&select);
	if (select.is_refused || planner_rt_fetch(table->relid, own)->inh ||
		params_read((Node *) extract_actual_clauses(table->baserestrictinfo, false)) != NULL)
		return false;
	/* The distance, with its parameter, has made the planner think otherwise. */
	table->consider_parallel =
		get_rel_persistence(planner_rt_fetch(table->relid, own)->relid) != RELPERSISTENCE_TEMP &&
		is_parallel_safe(own, (Node *) table->baserestrictinfo);
	*build = side_plan(own, table, key, condition);
	if (!build->spec.reads_heap)
		return false;
	build->path = subquery_path(inner, build->path);
	build->relation = build->path->parent;
	build->outputs = outputs;
	build->late_clauses = inner->baserestrictinfo;
	return true;
}

bool
is_distance_to_shape(const FusedOffer *offer, const Expr *output)
{
	const JoinCondition *condition = &offer->condition;
	const ExactFunction *known = distance_function(condition->function);
	const OpExpr *infix = IsA(output, OpExpr) ? (const OpExpr *) output : NULL;
	List *arguments;

	if (known == NULL || (infix == NULL && !IsA(output, FuncExpr)))
		return false;
	arguments = infix != NULL ? infix->args : ((const FuncExpr *) output)->args;
	return known == distance_function(infix != NULL ? get_opcode(infix->opno)
													: ((const FuncExpr *) output)->funcid) &&
		   list_length(arguments) == 2 && list_member(arguments, condition->arguments[0]) &&
		   list_member(arguments, condition->arguments[1]);
}
