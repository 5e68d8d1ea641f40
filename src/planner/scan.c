/* From an index, index-only or bitmap scan to a replay node. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "engine/dfs.h"
#include "opclass/function.h"
#include "planner/planner.h"

/* The expected limit of a scan by distance with no LIMIT, which a condition keeps near. */
#define NEAREST_WITHOUT_LIMIT 16

/* What the three kinds of scan have in common, and what is found out about it. */
typedef struct IndexUse
{
	Scan *scan;
	Plan *index_scan; /* the same, or a bitmap heap scan's child */
	List *clauses, *order;
	List *recheck, *distance; /* the same two, of the scan tuple */
	List *index_columns;      /* the index's target list, if the scan's expressions read that */

	Conditions conditions;
	List *operands;
	const GgOpclass *plane; /* the class of an index in the plane, whose images keep its keys */
	JoinSpec *spec;         /* of the replay node in the making */
} IndexUse;

static bool
has_many_probes(const Plan *plan)
{
	List *clauses = IsA(plan, IndexScan)         ? ((const IndexScan *) plan)->indexqual
					: IsA(plan, IndexOnlyScan)   ? ((const IndexOnlyScan *) plan)->indexqual
					: IsA(plan, BitmapIndexScan) ? ((const BitmapIndexScan *) plan)->indexqual
												 : NIL;
	ListCell *cell;

	foreach(cell, clauses)
		if (IsA(lfirst(cell), ScalarArrayOpExpr) || params_read(lfirst(cell)) != NULL)
			return true;
	return false;
}

/* PostGIS estimates ST_Within from statistics, but its index condition by a fixed share. */
static bool
has_many_rows(const Plan *plan, const Plan *index_scan)
{
	return Max(plan->plan_rows, index_scan->plan_rows) >= FEWEST_LONE_ROWS;
}

Oid
scan_discounted_index(const Plan *plan)
{
	const Plan *index_scan = IsA(plan, BitmapHeapScan) ? outerPlan(plan) : plan;

	return has_many_probes(plan) ||
				   (has_many_rows(plan, index_scan) && filter_tests_shapes(plan->qual))
			   ? scan_index(index_scan)
			   : InvalidOid;
}

static bool
index_use_of(Plan *plan, IndexUse *use)
{
	const IndexScan *plain = (IndexScan *) plan;
	const IndexOnlyScan *only = (IndexOnlyScan *) plan;
	ListCell *cell;

	if (IsA(plan, IndexScan))
		*use = (IndexUse){(Scan *) plan,        plan,
						  plain->indexqual,     plain->indexorderby,
						  plain->indexqualorig, plain->indexorderbyorig};
	else if (IsA(plan, IndexOnlyScan))
		*use = (IndexUse){(Scan *) plan,     plan,
						  only->indexqual,   only->indexorderby,
						  only->recheckqual, only->indexorderby,
						  only->indextlist};
	else if (IsA(plan, BitmapHeapScan) && IsA(plan->lefttree, BitmapIndexScan))
		*use = (IndexUse){(Scan *) plan, plan->lefttree,
						  ((BitmapIndexScan *) plan->lefttree)->indexqual, NIL,
						  ((BitmapHeapScan *) plan)->bitmapqualorig};
	else
		return false;
	foreach(cell, list_concat_copy(use->clauses, use->order))
		if (IsA(lfirst(cell), OpExpr) || IsA(lfirst(cell), ScalarArrayOpExpr))
			use->operands = lappend(use->operands, clause_operand(lfirst(cell)));
	return true;
}

static int
clause_column(const Node *clause)
{
	return bms_singleton_member(columns_read((Node *) clause, INDEX_VAR)) - COLUMN_MEMBER(1);
}

static Obstacle
conditions_obstacle(IndexUse *use, const Bitmapset *fed)
{
	const Layout *layout = layout_of_index(scan_index(use->index_scan), NULL);
	const Column *ordered;
	List *columns = NIL;
	ListCell *cell;

	if (layout == NULL)
		return OBSTACLE_INDEX;
	use->plane = layout->plane;
	ordered = use->order != NIL ? &layout->columns[clause_column(linitial(use->order))] : NULL;
	if (ordered != NULL &&
		(list_length(use->order) > 1 ||
		 column_distance(ordered, linitial_node(OpExpr, use->order)->opno) == NULL))
		return OBSTACLE_DISTANCE;
	/* The stock scan raises an error for this. */
	if (ordered != NULL && IsA(use->scan, IndexOnlyScan) &&
		column_distance(ordered, linitial_node(OpExpr, use->order)->opno)->recheck)
		return OBSTACLE_DISTANCE;
	foreach(cell, use->clauses)
		columns = lappend_int(columns, clause_column(lfirst(cell)));
	if (!conditions_sort(layout, use->clauses, columns, fed, &use->conditions) ||
		(ordered == NULL && use->conditions.window < (fed != NULL ? WINDOW_FED : WINDOW_CONSTANT)))
		return OBSTACLE_OPERATOR;
	use->conditions.flat &= ordered == NULL || ordered->opclass->family == GG_SETS;
	return OBSTACLE_NONE;
}

/* A sub-plan is an obstacle, as it cannot belong to both the replay node and the stock scan. */
static Obstacle
scan_obstacle(const Rewrite *rewrite, const IndexUse *use, int expected_limit)
{
	const Plan *plan = &use->scan->plan;
	bool filters = use->conditions.window != WINDOW_ARRAY;

	if (plan->parallel_aware)
		return OBSTACLE_SHARED;
	if (contain_subplans(
			(Node *) list_make3(plan->targetlist, filters ? plan->qual : NIL, use->operands)))
		return OBSTACLE_SUBPLAN;
	if (filters && expression_effects(rewrite, (Node *) plan->qual) == EFFECTS_ANY)
		return OBSTACLE_VOLATILE_FILTER;
	if (use->order != NIL && (expected_limit >= MOST_KEPT ||
							  (expected_limit == 0 && use->conditions.window == WINDOW_NONE &&
							   batching_mode != MODE_FORCE)))
		return OBSTACLE_UNLIMITED;
	return OBSTACLE_NONE;
}

static bool
tests_shapes(const IndexUse *use)
{
	return filter_tests_shapes(list_concat_copy(use->scan->plan.qual, use->recheck));
}

/* Could one probe hold enough rows, or be so large, that its exact tests repay a search? */
static bool
may_be_heavy(const IndexUse *use, Relation heap)
{
	return use->spec->expected_limit == 0 && tests_shapes(use) &&
		   (heap->rd_rel->reltuples >= FEWEST_LONE_ROWS || heap->rd_rel->reltuples < 0);
}

/* Decides whether a lone scan gets a replay node in auto mode, and whether that is tentative. */
static bool
lone_scan_may_pay(IndexUse *use, Place place, Relation heap)
{
	bool is_wide = has_many_rows(&use->scan->plan, use->index_scan);

	if (use->conditions.flat && use->order != NIL)
		return true;
	if (use->spec->expected_limit == 0 && place.demand != DEMAND_SOME &&
		(use->conditions.flat || is_wide))
		return true;
	/* A search in pieces stops about as soon as the query does. */
	if (use->plane == NULL && place.demand == DEMAND_SOME)
		return false;
	if (use->spec->expected_limit == MOST_KEPT && use->order == NIL && tests_shapes(use))
		use->spec->expected_limit = 0;
	use->spec->tentative = !is_wide;
	return may_be_heavy(use, heap) && (is_wide || operands_may_surprise((Node *) use->operands));
}

static Obstacle
unfed_obstacle(const Rewrite *rewrite, IndexUse *use, Place place, Relation heap)
{
	use->spec->quiet = use->spec->certain = true;
	use->spec->every_row = place.demand != DEMAND_SOME || use->conditions.window == WINDOW_ARRAY;
	if (use->conditions.window == WINDOW_ARRAY)
	{
		use->spec->expected_limit = 0;
		if (batching_mode != MODE_FORCE &&
			array_is_short(clause_operand(linitial(use->conditions.tests))))
			return OBSTACLE_FEW_PROBES;
	}
	else if (!bms_is_subset(params_read((Node *) use->operands), rewrite->steady_params))
		return OBSTACLE_NO_FEED;
	else if (batching_mode != MODE_FORCE && !lone_scan_may_pay(use, place, heap))
		return OBSTACLE_FEW_ROWS;
	return place.pinned ? OBSTACLE_CURSOR : OBSTACLE_NONE;
}

static Node *
index_column_replace(Node *node, void *index_columns)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return copyObject(
			(Node *) list_nth_node(TargetEntry, index_columns, ((Var *) node)->varattno - 1)->expr);
	return expression_tree_mutator(node, index_column_replace, index_columns);
}

static Obstacle
fed_obstacle(const Rewrite *rewrite, IndexUse *use, const FeedPlan *feed, Place place,
			 Relation heap)
{
	Effects effects = expression_effects(rewrite, (Node *) use->operands);
	Node *quals = (Node *) list_concat_copy(use->recheck, use->scan->plan.qual);
	bool certain = place.certain && !place.pruned;

	/* Reading a partition's constraint locks its parent, which only then is part of the query. */
	if (place.pruned)
		use->spec->guard =
			partition_guard(rewrite, heap, (List *) index_column_replace(quals, use->index_columns),
							bms_union(feed->params, place.changing));
	/*
	 * A condition that is not known is put to the consistent function, with keys that the stock
	 * scan might not reach.
	 */
	if (use->conditions.may_fail)
	{
		effects = Max(effects, EFFECTS_ERRORS);
		use->spec->computed.may_try = false;
	}
	if (bms_overlap(params_read((Node *) use->spec->guard), place.changing))
		use->spec->guard = NIL;
	use->spec->quiet = effects == EFFECTS_NONE;
	use->spec->certain = certain;
	use->spec->every_row = certain && feed->unfailing;
	use->spec->skips = place.skips;
	use->spec->cached = place.cached;
	if (effects == EFFECTS_ANY)
		return OBSTACLE_SIDE_EFFECTS;
	use->spec->tentative = feed->obstacle == OBSTACLE_FEW_PROBES && may_be_heavy(use, heap);
	if (feed->obstacle != OBSTACLE_NONE && !use->spec->tentative)
		return feed->obstacle;
	if (place.pruned && batching_mode != MODE_FORCE &&
		feed->rows / (place.siblings + 1) <= FEWEST_PROBES)
		return OBSTACLE_FEW_PROBES;
	if (effects == EFFECTS_ERRORS && !use->spec->computed.may_try &&
		!(certain && (feed->unfailing || feed->wanted_later)))
		return OBSTACLE_PROBE_ERRORS;
	return OBSTACLE_NONE;
}

/*
 * The columns that these conditions read, and those of the result that the parent does not ignore.
 */
static Bitmapset *
scan_columns_read(const CustomScan *replay, const IndexUse *use, List *conditions,
				  const Bitmapset *wanted)
{
	List *expressions = list_make2(conditions, use->distance);
	ListCell *cell;

	foreach(cell, replay->scan.plan.targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!IsA(entry->expr, Var) || ((Var *) entry->expr)->varattno <= 0 ||
			bms_is_member(COLUMN_MEMBER(entry->resno), wanted) ||
			bms_is_member(COLUMN_MEMBER(InvalidAttrNumber), wanted))
			expressions = lappend(expressions, entry->expr);
	}
	return columns_read((Node *) expressions, replay->custom_scan_tlist != NIL
												  ? INDEX_VAR
												  : (int) replay->scan.scanrelid);
}

/* Gives the node the stock scan's expressions, and returns the columns that they read. */
static Bitmapset *
expressions_share(CustomScan *replay, IndexUse *use, const Bitmapset *wanted)
{
	const Plan *scan = &use->scan->plan;
	const GgOperator *op = use->conditions.op;
	Bitmapset *columns;

	if (op != NULL && !op->recheck && list_length(use->conditions.tests) == 1)
		use->recheck = NIL;
	replay->scan.scanrelid = use->scan->scanrelid;
	replay->scan.plan.targetlist = scan->targetlist;
	replay->scan.plan.qual = scan->qual;
	replay->custom_scan_tlist = use->index_columns;
	columns =
		scan_columns_read(replay, use, list_make2(replay->scan.plan.qual, use->recheck), wanted);
	if (use->index_columns == NIL ||
		bms_next_member(columns, COLUMN_MEMBER(use->plane != NULL)) < 0)
		return columns;
	/* Other columns, those of INCLUDE among them, come from the heap. */
	replay->scan.plan.targetlist =
		(List *) index_column_replace((Node *) scan->targetlist, use->index_columns);
	replay->scan.plan.qual = (List *) index_column_replace((Node *) scan->qual, use->index_columns);
	use->recheck = (List *) index_column_replace((Node *) use->recheck, use->index_columns);
	use->distance = (List *) index_column_replace((Node *) use->distance, use->index_columns);
	replay->custom_scan_tlist = NIL;
	return scan_columns_read(replay, use, list_make2(replay->scan.plan.qual, use->recheck), wanted);
}

/* Puts parameters in the array's place.  The stock scan does the filtering and the rechecks. */
static ArraySpec
array_divert(Rewrite *rewrite, CustomScan *replay, IndexUse *use)
{
	ScalarArrayOpExpr *clause = linitial(use->conditions.tests);
	Node *array = lsecond(clause->args);
	Param *element =
		param_make(rewrite, get_base_element_type(exprType(array)), exprCollation(array));
	Param *rest = param_make(rewrite, exprType(array), exprCollation(array));
	OpExpr *test = (OpExpr *) make_opclause(clause->opno, BOOLOID, false, linitial(clause->args),
											(Expr *) element, InvalidOid, clause->inputcollid);

	test->opfuncid = clause->opfuncid;
	linitial(use->conditions.tests) = test;
	replay->scan.plan.qual = use->recheck = NIL;
	clause->args = list_make2(linitial(clause->args), rest);
	return (ArraySpec){(Expr *) array, element, rest};
}

/* Returns the table's column that is the index's first, or 0 for an expression. */
static int
first_key_column(Oid index)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	int column = ((Form_pg_index) GETSTRUCT(row))->indkey.values[0];

	ReleaseSysCache(row);
	return column;
}

static List *
index_expressions(const IndexUse *use)
{
	Relation index = index_open(use->spec->index, NoLock);
	List *expressions = RelationGetIndexExpressions(index);

	index_close(index, NoLock);
	ChangeVarNodes((Node *) expressions, 1, (int) use->scan->scanrelid, 0);
	return expressions;
}

/* Refinement can be fused only into a search for all the matches of a window in the plane. */
static RefineSpec
refinement_of(const Rewrite *rewrite, const CustomScan *replay, const IndexUse *use,
			  const FeedPlan *feed)
{
	RefinedScan scan = {rewrite, replay->scan.plan.qual,
						use->conditions.op != NULL ? linitial(use->conditions.tests) : NULL,
						.params = feed != NULL ? feed->params : NULL,
						.expressions = index_expressions(use)};

	if (use->conditions.window == WINDOW_ARRAY)
		return (RefineSpec){InvalidOid};
	if (use->plane != NULL && use->spec->expected_limit == 0 && scan.window != NULL)
	{
		scan.key_class = use->plane;
		scan.key_column = first_key_column(use->spec->index);
	}
	return refinement_find(&scan);
}

static List *
steady_params_of(const CustomScan *replay, const IndexUse *use, const FeedPlan *feed, Place place)
{
	Bitmapset *params = params_read((Node *) list_make2(use->operands, replay->scan.plan.qual));
	List *list = NIL;

	for (int param = -1; feed != NULL && (param = bms_next_member(params, param)) >= 0;)
		if (!bms_is_member(param, feed->params) && !bms_is_member(param, place.changing))
			list = lappend_int(list, param);
	return list;
}

/* Enters a new replay node in its feed's plan. */
static void
feed_join(Rewrite *rewrite, FeedPlan *feed, JoinSpec *spec)
{
	Relation index = index_open(spec->index, NoLock);

	if (feed->replay_count++ == 0)
		feed->link = param_add(rewrite, INTERNALOID);
	spec->link = feed->link;
	feed->any_steady |= !spec->cached && (spec->certain || spec->guard != NIL);
	feed->index_pages += (BlockNumber) index->rd_rel->relpages;
	index_close(index, NoLock);
}

/* Fills in what the spec says of the search, and of the scan tuple but for its columns. */
static void
spec_describe_search(Rewrite *rewrite, CustomScan *replay, IndexUse *use, const FeedPlan *feed,
					 Place place)
{
	JoinSpec *spec = use->spec;

	spec->link = NO_FEED;
	spec->demand = place.demand;
	spec->index = scan_index(use->index_scan);
	if (use->conditions.window == WINDOW_ARRAY)
		spec->array = array_divert(rewrite, replay, use);
	spec->conditions = use->conditions.tests;
	spec->windowed = use->conditions.op != NULL;
	spec->not_null = use->conditions.not_null;
	spec->loose = use->conditions.loose;
	spec->order = use->order != NIL ? linitial(use->order) : NULL;
	spec->refine = refinement_of(rewrite, replay, use, feed);
	spec->index_only = replay->custom_scan_tlist != NIL;
	spec->recheck = use->recheck;
	spec->distance = use->order != NIL ? linitial(use->distance) : NULL;
	spec->steady_params = steady_params_of(replay, use, feed, place);
	spec->own_filter = !bms_overlap(params_read((Node *) replay->scan.plan.qual), place.changing);
}

static int
test_column_of(const CustomScan *replay, const IndexUse *use, const Bitmapset *wanted)
{
	const RefineSpec *test = &use->spec->refine;
	Bitmapset *tested, *others;
	int member;

	if (test->value == NULL)
		return 0;
	tested = columns_read((Node *) test->value, (int) replay->scan.scanrelid);
	others = scan_columns_read(replay, use, test->rest, wanted);
	if (bms_is_member(COLUMN_MEMBER(InvalidAttrNumber), others) ||
		!bms_get_singleton_member(bms_difference(tested, others), &member))
		return 0;
	return member - COLUMN_MEMBER(0);
}

/* Most of its probes will go to the stock scan, which keeps any stand-in that it would have had. */
static void
spec_describe_tentative(const IndexUse *use, Relation heap)
{
	JoinSpec *spec = use->spec;
	RefineSpec test = lookup_test(use->scan, heap);

	spec->inputs = operands_inputs(use->operands);
	spec->has_stand_in = OidIsValid(test.function) && test.function == spec->refine.function &&
						 test.inner == spec->refine.inner;
}

/* A hash join may wait long for its first row, and so for its table to be built. */
static bool
may_stay_stock(const JoinSpec *spec, const FeedPlan *feed)
{
	if (IsolationIsSerializable() && !join_suits_serializable(spec))
		return true;
	return feed != NULL &&
		   (feed->waits || (!spec->quiet && !spec->computed.may_try && !spec->every_row));
}

static Obstacle
replay_make(Rewrite *rewrite, Plan **slot, IndexUse *use, FeedPlan *feed, Place place,
			Relation heap)
{
	JoinSpec *spec = use->spec;
	CustomScan *replay = custom_scan_over(rewrite, *slot, &replay_methods, spec);
	Bitmapset *columns = expressions_share(replay, use, place.columns);

	if (reads_row_header(columns))
		return OBSTACLE_ROW_HEADER;
	/* An index-only scan takes an expression's value from the index, where we may compute it. */
	if (!role_may_evaluate(ACL_ID_PUBLIC, (Node *) use->index_columns))
		return OBSTACLE_INDEX_EXPRESSION;
	spec_describe_search(rewrite, replay, use, feed, place);
	if (spec->tentative)
		spec_describe_tentative(use, heap);
	spec->test_column = test_column_of(replay, use, place.columns);
	spec->columns =
		columns_list(columns, spec->index_only ? 1 : RelationGetNumberOfAttributes(heap));
	computed_install(rewrite, spec, replay->scan.plan.qual,
					 feed != NULL && !(feed->never_tries && spec->certain));
	if (feed != NULL)
		feed_join(rewrite, feed, spec);
	if (may_stay_stock(spec, feed))
		rewrite->stock_indexes = lappend_oid(rewrite->stock_indexes, spec->index);
	replay_install(rewrite, replay, slot, place);
	return OBSTACLE_NONE;
}

/* Finds the commonest refusals quickly, as a query of a few rows must not pay much for them. */
static bool
is_soon_refused(const Rewrite *rewrite, const IndexUse *use, const FeedPlan *feed)
{
	ListCell *cell;

	if (feed != NULL)
		return feed->obstacle != OBSTACLE_NONE && !tests_shapes(use);
	foreach(cell, use->clauses)
		if (IsA(lfirst(cell), ScalarArrayOpExpr))
			return false;
	return !bms_is_subset(params_read((Node *) use->operands), rewrite->steady_params);
}

void
scan_batch(Rewrite *rewrite, Plan **slot, FeedPlan *feed, Place place)
{
	IndexUse use;
	Obstacle obstacle;

	if (!index_use_of(*slot, &use) ||
		(!rewrite->explains && is_soon_refused(rewrite, &use, feed)) ||
		(feed != NULL && (!bms_overlap(params_read((Node *) use.operands), feed->params) ||
						  bms_overlap(params_read((Node *) use.operands), place.changing))))
		return;
	obstacle = conditions_obstacle(&use, feed != NULL ? feed->params : NULL);
	if (feed != NULL && use.conditions.window == WINDOW_ARRAY)
		return;
	use.spec = join_spec_make();
	use.spec->expected_limit = use.order != NIL && place.expected_limit == 0
								   ? NEAREST_WITHOUT_LIMIT
								   : Min(place.expected_limit, MOST_KEPT);
	if (obstacle == OBSTACLE_NONE)
		obstacle = scan_obstacle(rewrite, &use, place.expected_limit);
	if (obstacle == OBSTACLE_NONE)
	{
		Relation heap = table_open(
			list_nth_node(RangeTblEntry, rewrite->statement->rtable, (int) use.scan->scanrelid - 1)
				->relid,
			NoLock);

		if (use.conditions.window != WINDOW_ARRAY)
			use.spec->computed = computed_find(rewrite, use.operands, place);
		obstacle = feed != NULL ? fed_obstacle(rewrite, &use, feed, place, heap)
								: unfed_obstacle(rewrite, &use, place, heap);
		if (obstacle == OBSTACLE_NONE)
			obstacle = replay_make(rewrite, slot, &use, feed, place, heap);
		table_close(heap, NoLock);
	}
	if (obstacle != OBSTACLE_NONE)
		scan_refuse(rewrite, use.index_scan, obstacle);
}
