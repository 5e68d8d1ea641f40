/*
 * The planner's hooks.  A path is priced as batched before it is known whether it will be batched,
 * which only the finished plan shows.  If a discounted scan ends up unbatched, the query is planned
 * again without that discount.  So it is without join nodes, if one must not read ahead where it
 * has ended up.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "planner/fused.h"
#include "planner/trees.h"
#include "planner/refusals.h"

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_pathlist_hook;
static set_join_pathlist_hook_type next_join_hook;
static create_upper_paths_hook_type next_upper_hook;

/* A pass is one call of the planner on one query. */
typedef struct Pass
{
	Discounts discounts;
	bool offers_joins;
	bool keeps_no_build_rows; /* as a join node that does so cannot be paced */
	List *offers;
	bool met_gist; /* some path used GiST; if none did, the plan is not examined */
} Pass;

/* This is the innermost pass.  Passes nest, because folding a constant can plan another query. */
static Pass *current_pass;

/* These are the query that plan_listing_refusals() is planning, and the list for its refusals. */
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

/* The genetic optimizer frees the relations that it tries, so offers would not outlast it. */
static void
join_hook(PlannerInfo *root, RelOptInfo *relation, RelOptInfo *outer, RelOptInfo *inner,
		  JoinType type, JoinPathExtraData *extra)
{
	if (next_join_hook != NULL)
		next_join_hook(root, relation, outer, inner, type, extra);
	if (current_pass == NULL || !current_pass->offers_joins || root->join_search_private != NULL)
		return;
	current_pass->offers =
		list_concat(current_pass->offers, fused_joins_add(root, relation, outer, inner, type, extra,
														  !current_pass->keeps_no_build_rows));
	current_pass->met_gist |= current_pass->offers != NIL;
}

static void
upper_hook(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
		   void *extra)
{
	if (next_upper_hook != NULL)
		next_upper_hook(root, stage, input, output, extra);
	if (current_pass != NULL && current_pass->offers != NIL && stage == UPPERREL_GROUP_AGG)
		fused_groups_add(root, current_pass->offers, input, output, extra);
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

/* Was a join without an index offered with its kept side as the build side? */
static bool
offers_keep_build_rows(List *offers)
{
	ListCell *cell;

	foreach(cell, offers)
		if (((FusedOffer *) lfirst(cell))->is_unindexed &&
			((FusedOffer *) lfirst(cell))->kept_side == GG_BUILD_SIDE)
			return true;
	return false;
}

static bool
is_bare_lookup(const Plan *plan)
{
	List *conditions = IsA(plan, IndexScan)       ? ((const IndexScan *) plan)->indexqual
					   : IsA(plan, IndexOnlyScan) ? ((const IndexOnlyScan *) plan)->indexqual
												  : NIL;

	return list_length(conditions) == 1 && IsA(linitial(conditions), OpExpr) && plan->qual == NIL;
}

/*
 * Is the plan just a few index lookups with no filter, for the rows of a scan with no index?  To
 * find nothing to rewrite in that would add a twentieth to its time.
 */
static bool
is_few_bare_lookups(const PlannedStmt *statement)
{
	const Plan *plan = statement->planTree;

	while (IsA(plan, Agg) || IsA(plan, Sort) || IsA(plan, Limit))
		plan = outerPlan(plan);
	return statement->subplans == NIL && IsA(plan, NestLoop) &&
		   ((const NestLoop *) plan)->nestParams != NIL && ((const Join *) plan)->joinqual == NIL &&
		   outerPlan(plan)->plan_rows <= FEWEST_PROBES &&
		   (IsA(outerPlan(plan), SeqScan) || IsA(outerPlan(plan), FunctionScan) ||
			IsA(outerPlan(plan), ValuesScan)) &&
		   is_bare_lookup(innerPlan(plan));
}

static PlannedStmt *
planner_run(Query *query, const char *text, int options, ParamListInfo params)
{
	List **refusals = query == query_in_question ? refusals_wanted : NULL;
	/* A cursor is planned for its first rows, which no batch brings sooner. */
	bool discounts = batching_mode == MODE_AUTO && !(options & CURSOR_OPT_FAST_PLAN);
	bool offers_joins = batching_mode != MODE_OFF && enable_fused_join && !OLD_SNAPSHOTS_EXPIRE;
	/* The planner changes the query that it is given. */
	Query *original = ((discounts || offers_joins) && query_may_be_discounted(query)) ||
							  (offers_joins && query_may_join_by_search(query))
						  ? copyObject(query)
						  : NULL;
	Pass pass = {{.allowed = (discounts && original != NULL) || batching_mode == MODE_FORCE},
				 offers_joins && original != NULL};

	query_in_question = NULL;
	for (;;)
	{
		PlannedStmt *statement = pass_run(&pass, query, text, options, params);
		Regrets regrets = {0};
		List *undeserved = NIL;
		ListCell *cell;

		pass.met_gist = pass.met_gist || statement_may_get_trees(statement);
		if (pass.met_gist)
			plan_depend_on_mode(statement);
		if (batching_mode == MODE_AUTO && refusals == NULL && pass.discounts.given == NIL &&
			is_few_bare_lookups(statement))
			return statement;
		if (pass.met_gist && batching_mode != MODE_OFF)
			regrets = plan_rewrite(statement, options, refusals);
		foreach(cell, batching_mode == MODE_AUTO ? regrets.stock_indexes : NIL)
			if (list_member_oid(pass.discounts.given, lfirst_oid(cell)))
				undeserved = lappend_oid(undeserved, lfirst_oid(cell));
		if (undeserved == NIL && !regrets.join)
			return statement;

		/* The next pass goes without those indexes' discounts, and a further one without any. */
		if (regrets.join)
			pass = (Pass){{pass.discounts.allowed, pass.discounts.barred},
						  offers_keep_build_rows(pass.offers),
						  true};
		else
			pass = (Pass){{.allowed = pass.discounts.barred == NIL, .barred = undeserved},
						  pass.offers_joins,
						  pass.keeps_no_build_rows};
		query = copyObject(original);
	}
}

PlannedStmt *
plan_listing_refusals(Query *query, const char *text, int cursor_options, List **refusals)
{
	query_in_question = query;
	refusals_wanted = refusals;
	return pg_plan_query(query, text, cursor_options, NULL);
}

void
planner_install(void)
{
	next_planner = planner_hook;
	planner_hook = planner_run;
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = pathlist_hook;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = join_hook;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = upper_hook;
}
