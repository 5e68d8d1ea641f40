/*
 * The planner's hooks.  A path is priced as batched before it is known whether it will be batched,
 * which only the finished plan shows.  If a discounted scan ends up unbatched, the query is planned
 * again without that discount.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "planner/planner.h"

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_pathlist_hook;

/* A pass is one call of the planner on one query. */
typedef struct Pass
{
	Discounts discounts;
	bool met_gist; /* some path used GiST; if none did, the plan is not examined */
} Pass;

/* This is the innermost pass.  Passes nest, because folding a constant can plan another query. */
static Pass *current_pass;

/* These are the query that plan_with_refusals() is planning, and the list for its refusals. */
static const Query *query_in_question;
static List **refusals_wanted;

static void
pathlist_hook(PlannerInfo *root, RelOptInfo *relation, Index place, RangeTblEntry *entry)
{
	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, relation, place, entry);
	if (current_pass != NULL && !OLD_SNAPSHOTS_EXPIRE)
		current_pass->met_gist |= paths_recost(root, relation, &current_pass->discounts);
}

static PlannedStmt *
pass_run(Pass *pass, Query *query, const char *text, int options, ParamListInfo params)
{
	Pass *outer = current_pass;
	PlannedStmt *volatile statement;

	current_pass = pass;
	PG_TRY();
	{
		statement = (next_planner ? next_planner : standard_planner)(query, text, options, params);
	}
	PG_FINALLY();
	{
		current_pass = outer;
	}
	PG_END_TRY();
	return statement;
}

static PlannedStmt *
planner_run(Query *query, const char *text, int options, ParamListInfo params)
{
	List **refusals = query == query_in_question ? refusals_wanted : NULL;
	/* A cursor is planned for its first rows, which no batch brings sooner. */
	bool discounts = batching_mode == MODE_AUTO && !(options & CURSOR_OPT_FAST_PLAN) &&
					 query_may_be_discounted(query);
	/* The planner changes the query that it is given. */
	Query *original = discounts ? copyObject(query) : NULL;
	Pass pass = {{.allowed = original != NULL || batching_mode == MODE_FORCE}};

	query_in_question = NULL;
	for (;;)
	{
		PlannedStmt *statement = pass_run(&pass, query, text, options, params);
		List *stock = NIL, *undeserved = NIL;
		ListCell *cell;

		if (pass.met_gist)
			plan_depend_on_mode(statement);
		if (pass.met_gist && batching_mode != MODE_OFF)
			stock = plan_rewrite(statement, options, refusals);
		foreach(cell, stock)
			if (list_member_oid(pass.discounts.given, lfirst_oid(cell)))
				undeserved = lappend_oid(undeserved, lfirst_oid(cell));
		if (undeserved == NIL || original == NULL)
			return statement;

		/* The second pass goes without those indexes' discounts, and a third without any. */
		pass = (Pass){{.allowed = pass.discounts.barred == NIL, .barred = undeserved}};
		query = copyObject(original);
	}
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
