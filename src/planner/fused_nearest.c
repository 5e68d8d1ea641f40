/*
 * LATERAL (SELECT ... FROM table ORDER BY column <-> outer column LIMIT k), as a join node.  The
 * build side is that sub-select with neither its order nor its limit, and with the column in place
 * of the distance.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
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

/* Returns the column of the outer query that a parameter of the sub-select stands for, or NULL. */
static Var *
outer_column(const RelOptInfo *inner, const Node *argument)
{
	ListCell *cell;

	foreach(cell, IsA(argument, Param) && ((const Param *) argument)->paramkind == PARAM_EXEC
					  ? inner->subplan_params
					  : NIL)
	{
		const PlannerParamItem *item = lfirst(cell);

		if (item->paramId == ((const Param *) argument)->paramid && IsA(item->item, Var))
			return plain_column((Expr *) item->item);
	}
	return NULL;
}

/* Returns what the build side returns in each column, or NULL if one that is read is no plain
 * column. */
static PathTarget *
build_target(const RelOptInfo *inner, const TargetEntry *order, Var *key)
{
	PathTarget *target = create_empty_pathtarget();
	ListCell *cell;

	foreach(cell, inner->subroot->processed_tlist)
	{
		const TargetEntry *entry = lfirst(cell);
		bool is_column = IsA(entry->expr, Var) && ((Var *) entry->expr)->varattno > 0;
		Var output = {.varno = (int) inner->relid, .varattno = entry->resno};

		if (!is_column && (column_find(inner->reltarget->exprs, &output) != 0 ||
						   (entry != order && contain_volatile_functions((Node *) entry->expr))))
			return NULL;
		add_column_to_pathtarget(target, is_column ? entry->expr : (Expr *) key, 0);
	}
	return set_pathtarget_cost_width(inner->subroot, target);
}

/* create_subqueryscan_path() would insist on the parameters that this path has no more use for. */
static Path *
subquery_path(RelOptInfo *inner, Path *scan)
{
	SubqueryScanPath *path = makeNode(SubqueryScanPath);

	path->path = *scan;
	path->path.type = T_SubqueryScanPath;
	path->path.pathtype = T_SubqueryScan;
	path->path.parent = inner;
	path->path.pathtarget = inner->reltarget;
	path->subpath = scan;
	return &path->path;
}

static bool
order_read(const RelOptInfo *inner, const TargetEntry *order, JoinCondition *condition, Var **key)
{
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
	condition->arguments[1] = makeVar((int) inner->relid, order->resno, (*key)->vartype,
									  (*key)->vartypmod, (*key)->varcollid, 0);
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
	int keep = inner->rtekind == RTE_SUBQUERY && own != NULL && inner->baserestrictinfo == NIL
				   ? query_keep(own)
				   : 0;
	const TargetEntry *order =
		keep > 0 ? get_sortgroupclause_tle(linitial(own->parse->sortClause), own->processed_tlist)
				 : NULL;
	RelOptInfo *table;
	Var *key;

	if (order == NULL || !order_read(inner, order, condition, &key))
		return false;
	condition->keep = keep;
	table = memcpy(palloc(sizeof(RelOptInfo)), find_base_rel(own, key->varno), sizeof(RelOptInfo));
	table->reltarget = build_target(inner, order, key);
	if (table->reltarget == NULL || planner_rt_fetch(table->relid, own)->inh ||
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
	build->relation = inner;
	return true;
}

void
nearest_scan_trim(SubqueryScan *scan)
{
	ListCell *cell;

	scan->scan.plan.targetlist = NIL;
	foreach(cell, scan->subplan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		scan->scan.plan.targetlist = lappend(
			scan->scan.plan.targetlist,
			makeTargetEntry((Expr *) makeVarFromTargetEntry((int) scan->scan.scanrelid, entry),
							entry->resno, entry->resname, entry->resjunk));
	}
}
