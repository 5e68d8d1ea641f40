/* gpugist.why(): for each GiST scan in a query's plan, whether it is batched. */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "admin/result.h"
#include "compat.h"
#include "fused/spec.h"
#include "planner/planner.h"

PG_FUNCTION_INFO_V1(gpugist_why);

#define OBSTACLE_TEXTS(name, reason, advice) {reason, advice},
static const struct
{
	const char *reason, *advice;
} texts[] = {OBSTACLES(OBSTACLE_TEXTS)};

typedef struct Report
{
	FunctionCallInfo call;
	PlannedStmt *statement;
	List *refusals;
} Report;

/* A scan is tried once for each feed, and last alone; the first reason counts. */
static Obstacle
refusal_find(const Report *report, const Plan *scan)
{
	Obstacle obstacle = OBSTACLE_COMBINED;
	ListCell *cell;

	if (batching_mode == MODE_OFF)
		return OBSTACLE_MODE;
	if (OLD_SNAPSHOTS_EXPIRE)
		return OBSTACLE_OLD_SNAPSHOTS;
	foreach(cell, report->refusals)
		if (((Refusal *) lfirst(cell))->scan == scan && obstacle == OBSTACLE_COMBINED)
			obstacle = ((Refusal *) lfirst(cell))->obstacle;
	return obstacle;
}

static Obstacle
replay_obstacle(const CustomScan *replay)
{
	return IsolationIsSerializable() && !join_suits_serializable(plan_spec(&replay->scan.plan))
			   ? OBSTACLE_SERIALIZABLE
			   : OBSTACLE_NONE;
}

static void
scan_report(const Report *report, const Plan *scan, const CustomScan *replay)
{
	Relation index = index_open(scan_index(scan), NoLock);
	Obstacle obstacle = replay != NULL ? replay_obstacle(replay) : refusal_find(report, scan);
	const RangeTblEntry *table =
		list_nth(report->statement->rtable, (int) ((const Scan *) scan)->scanrelid - 1);
	const char *why_not = NULL;
	ResultRow row = {0};

	if (index->rd_rel->relam == GIST_AM_OID)
	{
		if (layout_of_index(RelationGetRelid(index), &why_not) == NULL)
			obstacle = OBSTACLE_INDEX;
		put(&row, true, ObjectIdGetDatum(RelationGetRelid(index)));
		put_text(&row, table->eref->aliasname);
		put(&row, true, BoolGetDatum(obstacle == OBSTACLE_NONE));
		put_text(&row, why_not != NULL ? psprintf("%s: %s", texts[obstacle].reason, why_not)
									   : texts[obstacle].reason);
		put_text(&row, texts[obstacle].advice);
		row_return(report->call, &row);
	}
	index_close(index, NoLock);
}

/* A join node stands for a scan of the index that its condition could use. */
static void
join_report(const Report *report, const FusedSpec *spec)
{
	ResultRow row = {0};

	put(&row, true, ObjectIdGetDatum(spec->index));
	put_text(&row, strVal(spec->alias));
	put(&row, true, BoolGetDatum(true));
	put_text(&row, texts[OBSTACLE_NONE].reason);
	put_text(&row, texts[OBSTACLE_NONE].advice);
	row_return(report->call, &row);
}

static void
plan_report(const Report *report, Plan *plan, const CustomScan *replay)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return;
	if (OidIsValid(scan_index(plan)))
		scan_report(report, plan, replay);
	if (plan_is_fused_join(plan))
		join_report(report, plan_spec(plan));
	foreach(cell, plan_children(plan))
		plan_report(report, *(Plan **) lfirst(cell),
					plan_is_replay(plan) && !((JoinSpec *) plan_spec(plan))->stays_stock
						? (CustomScan *) plan
						: replay);
}

static void
error_locate(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

static RawStmt *
statement_parse(const char *sql)
{
	List *statements = pg_parse_query(sql);
	const Node *statement;

	if (list_length(statements) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("gpugist.why() takes exactly one statement"),
				errdetail("The text has %d.", list_length(statements)));
	statement = linitial_node(RawStmt, statements)->stmt;
	if (!(IsA(statement, SelectStmt) || IsA(statement, InsertStmt) || IsA(statement, UpdateStmt) ||
		  IsA(statement, DeleteStmt) || IsA(statement, MergeStmt)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("gpugist.why() takes only SELECT, INSERT, UPDATE, DELETE and MERGE"));
	return linitial(statements);
}

/* Starting a plan as EXPLAIN does checks the caller's rights, and runs nothing. */
static void
rights_check(PlannedStmt *statement, const char *sql)
{
	QueryDesc *query = CreateQueryDesc(statement, sql, GetActiveSnapshot(), InvalidSnapshot,
									   None_Receiver, NULL, NULL, 0);

	ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

Datum
gpugist_why(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback locator = {error_context_stack, error_locate, sql};
	ListCell *cell, *subplan;

	InitMaterializedSRF(fcinfo, 0);
	error_context_stack = &locator;
	foreach(cell, pg_analyze_and_rewrite_fixedparams(statement_parse(sql), sql, NULL, 0, NULL))
	{
		Query *query = lfirst(cell);
		Report report = {fcinfo};

		if (query->commandType == CMD_UTILITY && IsA(query->utilityStmt, CreateTableAsStmt))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("gpugist.why() does not take SELECT INTO"), errhint("Leave INTO out."));
		/* A rule may add a NOTIFY. */
		if (query->commandType == CMD_UTILITY)
			continue;
		report.statement = plan_with_refusals(query, sql, &report.refusals);
		rights_check(report.statement, sql);
		plan_report(&report, report.statement->planTree, NULL);
		foreach(subplan, report.statement->subplans)
			plan_report(&report, lfirst(subplan), NULL);
	}
	error_context_stack = locator.previous;
	PG_RETURN_VOID();
}
