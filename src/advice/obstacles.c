/* Why a GiST scan is not batched: the planner's obstacle, and the thing in the plan that is to
 * blame. */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "advice/inquiry.h"
#include "compat.h"
#include "opclass/function.h"
#include "planner/planner.h"

#define OBSTACLE_TEXTS(name, reason, advice) {reason, advice},
static const struct
{
	const char *reason, *advice;
} texts[] = {OBSTACLES(OBSTACLE_TEXTS)};

/* A scan is tried once for each feed, and last alone; the first reason counts. */
static Obstacle
refusal_find(const Planned *planned, const Plan *scan)
{
	ListCell *cell;

	if (batching_mode == MODE_OFF)
		return OBSTACLE_MODE;
	if (OLD_SNAPSHOTS_EXPIRE)
		return OBSTACLE_OLD_SNAPSHOTS;
	foreach(cell, planned->refusals)
		if (((Refusal *) lfirst(cell))->scan == scan)
			return ((Refusal *) lfirst(cell))->obstacle;
	return OBSTACLE_COMBINED;
}

/* Returns the node whose rows give a scan its probes, or NULL. */
static const Site *
probe_source(const Site *site)
{
	Bitmapset *params = params_read((Node *) index_clauses(site->plan));
	ListCell *cell;

	for (; site->parent != NULL; site = site->parent)
	{
		Plan *above = site->parent->plan;

		foreach(cell, site->subplan != NULL ? site->subplan->parParam : NIL)
			if (bms_is_member(lfirst_int(cell), params))
				return IsA(above, Agg) ? site_below(site->parent, outerPlan(above), NULL)
									   : site->parent;
		foreach(cell, IsA(above, NestLoop) ? ((NestLoop *) above)->nestParams : NIL)
			if (bms_is_member(lfirst_node(NestLoopParam, cell)->paramno, params))
				return site_below(site->parent, outerPlan(above), NULL);
	}
	return NULL;
}

/* A cursor is read a few rows at a time, which only the executor finds out. */
static Obstacle
replay_obstacle(const Planned *planned, const Site *scan, const JoinSpec *spec)
{
	const Site *source = probe_source(scan);
	const LookAheadSpec *ahead =
		source != NULL && IsA(source->plan, CustomScan) &&
				((CustomScan *) source->plan)->methods == &lookahead_methods
			? plan_spec(source->plan)
			: NULL;
	bool stops_early = planned->is_cursor && ahead != NULL && ahead->demand != DEMAND_ALL &&
					   (ahead->hash_joins == NIL || ahead->later_demand != DEMAND_ALL);
	bool may_try = spec->computed.may_try && !spec->computed.is_stable;

	if (IsolationIsSerializable() && (stops_early || !join_suits_serializable(spec)))
		return OBSTACLE_SERIALIZABLE;
	if (stops_early && !ahead->quiet)
		return OBSTACLE_OUTER_ERRORS;
	return stops_early && !spec->quiet && !may_try ? OBSTACLE_PROBE_ERRORS : OBSTACLE_NONE;
}

/* A search for the first function that has some fault. */
typedef struct Hunt
{
	const PlannedStmt *statement;
	bool (*is_faulty)(Oid function);
	const char *culprit;
} Hunt;

static bool
is_volatile(Oid function)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
is_mutable(Oid function)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool
may_fail(Oid function)
{
	FunctionOrigin origin = function_origin(function);

	return !get_func_leakproof(function) && !function_is_harmless(&origin);
}

static bool
is_restricted(Oid function)
{
	return FUNCTION_ACLCHECK(function, ACL_ID_PUBLIC, ACL_EXECUTE) != ACLCHECK_OK;
}

static bool
function_hunt(Oid function, void *context)
{
	Hunt *hunt = context;

	if (hunt->is_faulty(function))
		hunt->culprit = psprintf("%s()", get_func_name(function));
	return hunt->culprit != NULL;
}

static bool plan_hunt(Plan *plan, Hunt *hunt);

static bool
expression_hunt(Node *node, void *context)
{
	Hunt *hunt = context;

	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && hunt->is_faulty == is_volatile &&
		plan_hunt(list_nth(hunt->statement->subplans, ((SubPlan *) node)->plan_id - 1), hunt))
		return true;
	if (!check_functions_in_node(node, function_hunt, hunt))
		return expression_tree_walker(node, expression_hunt, hunt);
	if (IsA(node, OpExpr))
		hunt->culprit = psprintf("the operator %s", get_opname(((OpExpr *) node)->opno));
	return true;
}

/* What a blocking node or a function scan does for its first row cannot be done early. */
static bool
plan_hunt(Plan *plan, Hunt *hunt)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return false;
	if (hunt->is_faulty == is_volatile && (IsA(plan, LockRows) || IsA(plan, ModifyTable)))
		hunt->culprit = psprintf("the %s node", plan_name(plan));
	if (hunt->culprit != NULL ||
		expression_hunt(IsA(plan, FunctionScan) ? (Node *) list_make2(plan->qual, plan->targetlist)
												: (Node *) plan_expressions(plan),
						hunt) ||
		(IsA(plan, CteScan) &&
		 plan_hunt(list_nth(hunt->statement->subplans, ((CteScan *) plan)->ctePlanId - 1), hunt)))
		return true;
	foreach(cell, plan_blocks(plan) ? NIL : plan_children(plan))
		if (plan_hunt(*(Plan **) lfirst(cell), hunt))
			return true;
	return false;
}

static const char *
function_blame(const Site *site, bool (*is_faulty)(Oid), void *expression, const Site *source)
{
	Hunt hunt = {site->statement, is_faulty};

	if (!expression_hunt(expression, &hunt) && source != NULL)
		plan_hunt(source->plan, &hunt);
	return hunt.culprit;
}

static const char *
header_column_blame(const Site *heap)
{
	Index table = ((Scan *) heap->plan)->scanrelid;
	Bitmapset *columns = columns_read((Node *) plan_expressions(heap->plan), (int) table);

	for (AttrNumber column = MinTransactionIdAttributeNumber; column > TableOidAttributeNumber;
		 column--)
		if (bms_is_member(COLUMN_MEMBER(column), columns))
			return site_describe(
				heap, (Node *) makeVar((int) table, column, InvalidOid, -1, InvalidOid, 0));
	return NULL;
}

static List *
operands_of(const Plan *scan)
{
	List *operands = NIL;
	ListCell *cell;

	foreach(cell, index_clauses(scan))
		if (IsA(lfirst(cell), OpExpr) || IsA(lfirst(cell), ScalarArrayOpExpr))
			operands = lappend(operands, clause_operand(lfirst(cell)));
	return operands;
}

/* Returns the function, column or node that an obstacle comes from, or NULL. */
static const char *
obstacle_blame(Obstacle obstacle, const Search *search)
{
	const Site *scan = search->site, *source = probe_source(scan);
	const Site *heap = IsA(scan->plan, BitmapIndexScan) ? scan->parent : scan;

	switch (obstacle)
	{
		case OBSTACLE_OPERATOR:
		case OBSTACLE_DISTANCE:
			return site_describe(scan, search->condition);
		case OBSTACLE_COMBINED:
			return heap != scan ? psprintf("the %s node", plan_name(heap->plan)) : NULL;
		case OBSTACLE_VOLATILE_FILTER:
			return function_blame(scan, is_volatile, heap->plan->qual, NULL);
		case OBSTACLE_ROW_HEADER:
			return header_column_blame(heap);
		case OBSTACLE_INDEX_EXPRESSION:
			return function_blame(scan, is_restricted, ((IndexOnlyScan *) scan->plan)->indextlist,
								  NULL);
		case OBSTACLE_SIDE_EFFECTS:
			return function_blame(scan, is_volatile, operands_of(scan->plan), source);
		case OBSTACLE_OUTER_ERRORS:
			return function_blame(scan, may_fail, NULL, source);
		case OBSTACLE_PROBE_ERRORS:
			return function_blame(
				scan,
				contain_mutable_functions((Node *) operands_of(scan->plan)) ? is_mutable : may_fail,
				operands_of(scan->plan), NULL);
		case OBSTACLE_NO_FEED:
			return source != NULL ? psprintf("those of the %s node", plan_name(source->plan))
								  : NULL;
		default:
			return NULL;
	}
}

Finding
scan_judge(const Planned *planned, const Search *search)
{
	static const SettingTrial no_workers = {"max_parallel_workers_per_gather", "0"};
	const Site *replay = site_replay(search->site);
	const JoinSpec *spec = replay != NULL ? plan_spec(replay->plan) : NULL;
	Obstacle obstacle = spec != NULL && !spec->stays_stock
							? replay_obstacle(planned, search->site, spec)
							: refusal_find(planned, search->site->plan);
	const char *culprit = NULL;
	Finding finding = {TOPIC_SEARCH, ANSWER_NO};

	if (layout_of_index(search->index, &culprit) == NULL)
		obstacle = OBSTACLE_INDEX;
	else
		culprit = obstacle_blame(obstacle, search);
	if (obstacle == OBSTACLE_NONE)
		return (Finding){
			TOPIC_SEARCH, ANSWER_YES, NULL,
			spec->tentative
				? "It is searched only for a shape that proves to be large, or to hold many rows."
				: NULL};
	finding.reason = culprit != NULL ? psprintf("%s: %s", texts[obstacle].reason, culprit)
									 : texts[obstacle].reason;
	finding.advice = texts[obstacle].advice;
	if (planned->is_cursor && spec != NULL && !spec->stays_stock && obstacle != OBSTACLE_INDEX &&
		replay_obstacle(&(Planned){0}, search->site, spec) == OBSTACLE_NONE)
		finding.advice = psprintf("%s Or use FETCH ALL, which is batched.", finding.advice);
	finding.is_by_cost = obstacle == OBSTACLE_FEW_PROBES;
	finding.remedy = obstacle == OBSTACLE_SHARED ? &no_workers : NULL;
	if (obstacle == OBSTACLE_MODE)
		finding.statement = "SET gpugist.mode = auto";
	if (obstacle == OBSTACLE_OLD_SNAPSHOTS)
		finding.statement = "ALTER SYSTEM SET old_snapshot_threshold = -1";
	return finding;
}
