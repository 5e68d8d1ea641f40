#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "planner/planner.h"

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_pathlist_hook;

/* Counts up, so that a plan with no batchable path is never walked, however planning nests. */
static uint64 relations_recosted;

/* The query that plan_with_refusals() is planning, and where its refusals go. */
static const Query *query_in_question;
static List **refusals_wanted;

static void
pathlist_hook(PlannerInfo *root, RelOptInfo *relation, Index place, RangeTblEntry *entry)
{
	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, relation, place, entry);
	if (batching_mode != MODE_OFF && !OLD_SNAPSHOTS_EXPIRE && paths_recost(root, relation))
		relations_recosted++;
}

static PlannedStmt *
planner_run(Query *query, const char *text, int options, ParamListInfo params)
{
	uint64 before = relations_recosted;
	List **refusals = query == query_in_question ? refusals_wanted : NULL;
	PlannedStmt *statement;

	query_in_question = NULL;
	statement = (next_planner ? next_planner : standard_planner)(query, text, options, params);
	if (relations_recosted != before)
		plan_rewrite(statement, options, refusals);
	return statement;
}

PlannedStmt *
plan_with_refusals(Query *query, const char *text, List **refusals)
{
	query_in_question = query;
	refusals_wanted = refusals;
	return pg_plan_query(query, text, CURSOR_OPT_PARALLEL_OK, NULL);
}

void
planner_install(void)
{
	next_planner = planner_hook;
	planner_hook = planner_run;
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = pathlist_hook;
}
