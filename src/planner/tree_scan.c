/*
 * From a node that runs for each outer row to a tree scan, by lifting out of it all that depends on
 * that row.  No path or cost changes, so this takes no plan from another.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "engine/dfs.h"
#include "opclass/classes.h"
#include "planner/trees.h"

/* An index scan by distance gets a tree if its filter passes no more than one row in so many. */
#define RARE 20

static Node *
column_lower(Node *node, void *plan)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, ((Plan *) plan)->targetlist,
									  ((Var *) node)->varattno - 1)
			->expr;
	return expression_tree_mutator(node, column_lower, plan);
}

Expr *
order_lower(Expr *order, const Plan *plan)
{
	return (Expr *) column_lower((Node *) order, (Plan *) plan);
}

static bool
is_steady(const Rewrite *rewrite, void *expression)
{
	return bms_is_empty(changing_params(rewrite, expression));
}

/* Returns the plan whose rows a scan of a sub-query or a CTE reads, or NULL for any other node. */
static Plan *
scanned_plan(const Rewrite *rewrite, const Plan *scan)
{
	if (IsA(scan, CteScan))
		return list_nth(rewrite->statement->subplans, ((const CteScan *) scan)->ctePlanId - 1);
	return IsA(scan, SubqueryScan) ? ((const SubqueryScan *) scan)->subplan : NULL;
}

/* Would the node return the same rows each time, but for its filter and its target list? */
static bool
rest_is_steady(const Rewrite *rewrite, Plan *plan)
{
	Bitmapset *allowed = bms_copy(rewrite->steady_params);
	List *own = NIL;
	ListCell *cell;

	if (IsA(plan, CteScan))
		return bms_is_subset(scanned_plan(rewrite, plan)->extParam, allowed);
	if (IsA(plan, FunctionScan))
		own = ((FunctionScan *) plan)->functions;
	else if (IsA(plan, ValuesScan))
		own = ((ValuesScan *) plan)->values_lists;
	else if (IsA(plan, IndexScan))
		own = list_make2(((IndexScan *) plan)->indexqual, ((IndexScan *) plan)->indexorderby);
	else if (IsA(plan, IndexOnlyScan))
		own =
			list_make2(((IndexOnlyScan *) plan)->indexqual, ((IndexOnlyScan *) plan)->indexorderby);
	else if (IsA(plan, HashJoin))
		own = list_make2(((Join *) plan)->joinqual, ((HashJoin *) plan)->hashclauses);
	else if (IsA(plan, MergeJoin))
		own = list_make2(((Join *) plan)->joinqual, ((MergeJoin *) plan)->mergeclauses);
	else if (IsA(plan, NestLoop))
		own = ((Join *) plan)->joinqual;
	else if (IsA(plan, Result) && outerPlan(plan) != NULL)
		own = (List *) ((Result *) plan)->resconstantqual;
	else if (!IsA(plan, SeqScan) && !IsA(plan, BitmapHeapScan) && !IsA(plan, SubqueryScan))
		return false;
	foreach(cell, IsA(plan, NestLoop) ? ((NestLoop *) plan)->nestParams : NIL)
		allowed = bms_add_member(allowed, lfirst_node(NestLoopParam, cell)->paramno);
	foreach(cell, plan_children(plan))
		if (!bms_is_subset((*(Plan **) lfirst(cell))->extParam, allowed))
			return false;
	return is_steady(rewrite, own);
}

/* A CTE and a function keep their rows. */
bool
source_repeats(const Rewrite *rewrite, Plan *plan)
{
	return (IsA(plan, CteScan) || IsA(plan, FunctionScan)
				? expression_effects(rewrite, (Node *) list_make2(plan->targetlist, plan->qual))
				: whole_plan_effects(rewrite, plan)) != EFFECTS_ANY;
}

/* A scan that EvalPlanQual may run has a parameter that no expression reads. */
static bool
may_be_kept(const Rewrite *rewrite, Plan *plan, Expr *order)
{
	Node *lifted = (Node *) list_make3(plan->targetlist, plan->qual, order);

	return !plan->parallel_aware && rest_is_steady(rewrite, plan) &&
		   bms_is_subset(plan->extParam,
						 bms_union(changing_params(rewrite, lifted), rewrite->steady_params)) &&
		   expression_effects(rewrite, lifted) != EFFECTS_ANY && source_repeats(rewrite, plan);
}

static Relation
table_of(const Rewrite *rewrite, const Plan *scan)
{
	return table_open(rt_fetch(((const Scan *) scan)->scanrelid, rewrite->statement->rtable)->relid,
					  NoLock);
}

static double
table_rows(const Rewrite *rewrite, const Plan *scan)
{
	Relation table = table_of(rewrite, scan);
	double rows = table->rd_rel->reltuples;

	table_close(table, NoLock);
	return rows;
}

/* A pass cannot be broken off among rows that a filter rejects, so it must expect them all. */
static double
rows_scanned(const Rewrite *rewrite, Plan *plan)
{
	double rows = IsA(plan, SeqScan) ? Max(table_rows(rewrite, plan), 0) : 0;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plan_children(plan))
		rows += rows_scanned(rewrite, *(Plan **) lfirst(cell));
	return rows;
}

/* Returns the target list with which a sequential scan need not project, or NIL if it has none. */
static List *
stored_columns(const Rewrite *rewrite, const Plan *scan)
{
	Relation table = table_of(rewrite, scan);
	List *entries = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (column->attisdropped || column->atthasmissing || column->attgenerated != '\0')
		{
			entries = NIL;
			break;
		}
		entries = lappend(
			entries, makeTargetEntry((Expr *) makeVar((int) ((const Scan *) scan)->scanrelid,
													  column->attnum, column->atttypid,
													  column->atttypmod, column->attcollation, 0),
									 column->attnum, NULL, false));
	}
	table_close(table, NoLock);
	return entries;
}

/* Does the same for any node, unless a system column or the whole row is read. */
static List *
unprojected_columns(const Rewrite *rewrite, const Plan *plan)
{
	const Plan *scanned = scanned_plan(rewrite, plan);
	List *entries = NIL;
	Bitmapset *read;
	ListCell *cell;

	if (!IsA(plan, SeqScan) && scanned == NULL)
		return NIL;
	read = columns_read((Node *) list_make2(plan->targetlist, plan->qual),
						(int) ((const Scan *) plan)->scanrelid);
	if (bms_next_member(read, -1) < COLUMN_MEMBER(1))
		return NIL;
	if (scanned == NULL)
		return stored_columns(rewrite, plan);
	foreach(cell, scanned->targetlist)
	{
		if (lfirst_node(TargetEntry, cell)->resjunk)
			return NIL;
		entries =
			lappend(entries, entry_referring(lfirst(cell), (int) ((const Scan *) plan)->scanrelid));
	}
	return entries;
}

typedef struct Lifting
{
	Plan *source;
	int varno;
} Lifting;

/* Makes each column that an expression reads one of the source's, and refers to it there. */
static Node *
columns_lift(Node *node, void *context)
{
	const Lifting *lifting = context;
	List **entries = &lifting->source->targetlist;
	TargetEntry *entry;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, columns_lift, context);
	entry = tlist_member((Expr *) node, *entries);
	if (entry == NULL)
	{
		entry =
			makeTargetEntry((Expr *) node, (AttrNumber) (list_length(*entries) + 1), NULL, false);
		*entries = lappend(*entries, entry);
	}
	return (Node *) makeVarFromTargetEntry(lifting->varno, entry);
}

#define LIFT(field, source, varno)                                                                 \
	((field) = (void *) columns_lift((Node *) (field), &(Lifting){source, varno}))

/*
 * Returns how many of a filter's first conditions the source keeps.  One that can fail is lifted,
 * if that may be, so that a tree can be tried before the stock scan has met every row.
 */
static int
conditions_kept(const Rewrite *rewrite, List *filter, bool reads_all)
{
	List *steady = NIL;

	while (list_length(steady) < list_length(filter) &&
		   is_steady(rewrite, list_nth(filter, list_length(steady))))
		steady = lappend(steady, list_nth(filter, list_length(steady)));
	if (reads_all || contain_subplans((Node *) steady))
		return list_length(steady);
	for (int i = 0; i < list_length(steady); i++)
		if (expression_effects(rewrite, list_nth(steady, i)) != EFFECTS_NONE)
			return i;
	return list_length(steady);
}

/*
 * Lists the lifted conditions that a row must pass to get a key, in their order.  Returns false if
 * one with a sub-plan stands before a computed key: it may be a policy, which hides rows from that.
 */
static bool
admission_find(const Rewrite *rewrite, List *lifted, TreeScanSpec *spec)
{
	ListCell *cell;

	foreach(cell, lifted)
	{
		if (!is_steady(rewrite, lfirst(cell)))
			continue;
		if (contain_subplans(lfirst(cell)))
			return IsA(spec->key.value, Var) && spec->key.radius == NULL;
		spec->admission = lappend(spec->admission, lfirst(cell));
	}
	return true;
}

/* The compress function of a class of sets may refuse a value. */
static void
argument_inspect(const Rewrite *rewrite, const TreeScanSpec *spec, TreeArgument *argument,
				 List *admission)
{
	Node *all = (Node *) list_make3(argument->value, argument->radius, admission);
	const Layout *layout =
		layout_of_class(spec->opclass, exprType((Node *) spec->key.value), spec->collation);
	Bitmapset *params = params_read(all);

	argument->may_fail = expression_effects(rewrite, all) != EFFECTS_NONE ||
						 layout->columns->opclass->family == GG_SETS;
	argument->may_try = expression_may_be_tried(rewrite, all);
	for (int param = -1; (param = bms_next_member(params, param)) >= 0;)
		argument->params = lappend_int(argument->params, param);
}

/* Only a parallel-aware node gets shared memory, for its workers' counts. */
CustomScan *
tree_node_over(Rewrite *rewrite, Plan *source, TreeScanSpec *spec, TreeSite site)
{
	CustomScan *node = custom_scan_over(rewrite, source, &tree_scan_methods, spec);
	ListCell *cell;

	node->scan.plan.parallel_aware = site.parallel;
	foreach(cell, source->targetlist)
		node->custom_scan_tlist =
			lappend(node->custom_scan_tlist, entry_referring(lfirst(cell), OUTER_VAR));
	argument_inspect(rewrite, spec, &spec->key, spec->admission);
	argument_inspect(rewrite, spec, &spec->operand, NIL);
	spec->link = NO_FEED;
	spec->siblings = site.siblings;
	spec->rows_scanned = row_count(rows_scanned(rewrite, source));
	spec->source_may_fail = whole_plan_effects(rewrite, source) != EFFECTS_NONE;
	rewrite->replays = true;
	return node;
}

/*
 * Makes the node, and `source` its source.  `call` is what the spec searches for.  Returns NULL,
 * with the source as it was, if that cannot be.
 */
static CustomScan *
node_make(Rewrite *rewrite, Plan *source, TreeScanSpec *spec, const Expr *call, TreeSite site)
{
	int kept = conditions_kept(rewrite, source->qual, spec->reads_all);
	Plan lifted = *source, *plan;

	lifted.qual = list_copy_tail(source->qual, kept);
	if (!admission_find(rewrite, lifted.qual, spec))
		return NULL;
	spec->is_reached =
		!spec->replaces_index && (lifted.qual == NIL || linitial(lifted.qual) == call);
	if (spec->distance != NULL && site.limit != NULL)
	{
		spec->limit_count = (Expr *) site.limit->limitCount;
		spec->limit_offset = (Expr *) site.limit->limitOffset;
	}
	source->targetlist = unprojected_columns(rewrite, source);
	source->qual = list_truncate(list_copy(source->qual), kept);
	source->initPlan = NIL;
	source->extParam = bms_intersect(source->extParam, rewrite->steady_params);
	source->allParam = bms_intersect(source->allParam, rewrite->steady_params);
	LIFT(lifted.targetlist, source, INDEX_VAR);
	LIFT(lifted.qual, source, OUTER_VAR);
	LIFT(spec->key.value, source, OUTER_VAR);
	LIFT(spec->key.radius, source, OUTER_VAR);
	LIFT(spec->distance, source, INDEX_VAR);
	LIFT(spec->admission, source, OUTER_VAR);
	spec->columns = columns_list(
		bms_union(columns_read((Node *) list_make2(lifted.targetlist, spec->distance), INDEX_VAR),
				  columns_read((Node *) lifted.qual, OUTER_VAR)),
		list_length(source->targetlist));
	plan = &tree_node_over(rewrite, source, spec, site)->scan.plan;
	plan->targetlist = lifted.targetlist;
	plan->qual = lifted.qual;
	plan->initPlan = lifted.initPlan;
	plan->extParam = bms_copy(lifted.extParam);
	plan->allParam = bms_copy(lifted.allParam);
	return (CustomScan *) plan;
}

static bool
limit_is_low(TreeSite site)
{
	return site.limit == NULL || isinf(limit_rows(site.limit)) ||
		   limit_rows(site.limit) < MOST_KEPT;
}

/* A condition comes first, as it leaves out the rows among which no neighbour is to be found. */
static Expr *
call_find(const Rewrite *rewrite, const Plan *plan, Expr *order, TreeScanSpec *spec)
{
	ListCell *cell;

	foreach(cell, plan->qual)
		if (tree_call_read(rewrite, lfirst(cell), false, spec))
			return lfirst(cell);
	return order != NULL && tree_call_read(rewrite, order, true, spec) ? order : NULL;
}

/* An estimate includes the filter that is lifted, so what the scan reads is the better guess. */
static CustomScan *
scan_lift(Rewrite *rewrite, Plan *plan, TreeSite site)
{
	Expr *order = site.order != NULL && limit_is_low(site) ? order_lower(site.order, plan) : NULL;
	TreeScanSpec *spec = tree_scan_spec_make();
	Expr *call = call_find(rewrite, plan, order, spec);
	const Plan *scanned = scanned_plan(rewrite, plan);
	double rows = call != NULL && IsA(plan, SeqScan) ? table_rows(rewrite, plan) : -1;

	if (call == NULL || !may_be_kept(rewrite, plan, order) ||
		(batching_mode != MODE_FORCE && rows > 0 && rows < FEWEST_TREE_ROWS))
		return NULL;
	spec->reads_all = site.demand == DEMAND_ALL;
	spec->rows_expected = row_count(Max(rows, (scanned != NULL ? scanned : plan)->plan_rows));
	return node_make(rewrite, plan, spec, call, site);
}

/* The filter of a scan of a partial index lacks the predicate. */
static bool
index_is_partial(Oid index)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	bool is_whole;

	SysCacheGetAttr(INDEXRELID, row, Anum_pg_index_indpred, &is_whole);
	ReleaseSysCache(row);
	return !is_whole;
}

/*
 * Does part of the filter hold for all outer rows alike?  The rest must raise no error, as it may
 * meet a row that the index scan would not reach.
 */
static bool
filter_has_steady_part(const Rewrite *rewrite, List *filter)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, filter)
	{
		if (is_steady(rewrite, lfirst(cell)))
			any = true;
		else if (expression_effects(rewrite, lfirst(cell)) != EFFECTS_NONE)
			return false;
	}
	return any;
}

/* Gives an index scan by distance, whose filter few rows pass, a tree of just those rows. */
static CustomScan *
index_scan_cover(Rewrite *rewrite, IndexScan *stock, TreeSite site)
{
	Plan *plan = &stock->scan.plan;
	TreeScanSpec *spec = tree_scan_spec_make();
	double rows = table_rows(rewrite, plan);
	SeqScan *source = makeNode(SeqScan);
	CustomScan *node;

	source->scan = stock->scan;
	source->scan.plan.type = T_SeqScan;
	source->scan.plan.qual = list_concat_copy(plan->qual, stock->indexqualorig);
	if (plan->plan_rows * RARE > rows || !limit_is_low(site) ||
		!filter_has_steady_part(rewrite, plan->qual) || !is_steady(rewrite, stock->indexqualorig) ||
		contain_subplans((Node *) list_make2(plan->targetlist, source->scan.plan.qual)) ||
		index_is_partial(stock->indexid) ||
		!tree_call_read(rewrite, linitial(stock->indexorderbyorig), true, spec) ||
		!may_be_kept(rewrite, &source->scan.plan, spec->distance))
		return NULL;
	source->scan.plan.plan_node_id = ++rewrite->last_node_id;
	spec->replaces_index = true;
	spec->rows_expected = row_count(plan->plan_rows);
	node = node_make(rewrite, &source->scan.plan, spec, spec->distance, site);
	Assert(node != NULL);
	node->custom_plans = list_make1(stock);
	plan->initPlan = NIL;
	return node;
}

bool
tree_scan_make(Rewrite *rewrite, Plan **slot, TreeSite site)
{
	IndexScan *index_scan = (IndexScan *) *slot;
	CustomScan *node = IsA(*slot, IndexScan) && list_length(index_scan->indexorderby) == 1 &&
							   site.limit != NULL && site.order == NULL
						   ? index_scan_cover(rewrite, index_scan, site)
						   : scan_lift(rewrite, *slot, site);

	if (node != NULL)
		*slot = &node->scan.plan;
	return node != NULL;
}

void
tree_scan_feed(Rewrite *rewrite, Plan *plan, FeedPlan *feed, Place place)
{
	TreeScanSpec *spec = plan_spec(plan);
	Bitmapset *params =
		changing_params(rewrite, (Node *) list_make2(spec->operand.value, spec->operand.radius));

	if (feed->obstacle != OBSTACLE_NONE || !bms_is_subset(params, feed->params) ||
		bms_overlap(params, place.changing))
		return;
	if (feed->replay_count++ == 0)
		feed->link = param_add(rewrite, INTERNALOID);
	spec->link = feed->link;
	spec->certain = place.certain && !place.pruned && !place.cached;
}
