/* Goes through a finished plan from the bottom, and lists its searches. */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "advice/inquiry.h"
#include "advice/tables.h"
#include "fused/spec.h"
#include "planner/trees.h"

typedef struct Survey
{
	List *searches;
	Bitmapset *subplans_seen;
	const Site *site; /* whose expressions are being searched for sub-selects */
} Survey;

static void site_survey(Survey *survey, const Site *site);

/* It is named after the table that it scans, or else after the last that its condition reads. */
static Search *
search_add(Survey *survey, SearchKind kind, const Site *site, Node *condition)
{
	Search *search = palloc(sizeof(Search));
	int table = scanned_table(site->plan);

	*search = (Search){kind,      site,      scan_index(site->plan),       NULL,
					   condition, condition, spatial_call_find(condition), tables_read(condition)};
	if (table == 0)
		table = bms_prev_member(search->tables, -1);
	if (table > 0)
		search->alias = site_table(site, table)->eref->aliasname;
	survey->searches = lappend(survey->searches, search);
	return search;
}

static void
test_add(Search *search, Node *clause, bool in_kernels)
{
	Test *test = palloc(sizeof(Test));

	*test = (Test){clause, spatial_call_find(clause), in_kernels};
	if (test->call.node == NULL)
		return;
	if (search->kind == SEARCH_GIST_SCAN && search->tests == NIL && test->call.node == clause &&
		!OidIsValid(test->call.opno) && spatial_call_is_indexable(&test->call) &&
		bms_equal(tables_read(clause), search->tables))
		search->as_written = clause;
	search->tests = lappend(search->tests, test);
}

/* Finds a search from `first` on whose rows a node's clause only tests further; or returns NULL. */
static Search *
search_beneath(const Survey *survey, int first, const Site *site, Node *clause)
{
	const Site *scan =
		plan_is_replay(site->plan) ? site_below(site, outerPlan(site->plan), NULL) : site;
	int table = scanned_table(scan->plan);

	for (int i = list_length(survey->searches) - 1; i >= first; i--)
	{
		Search *search = list_nth(survey->searches, i);

		if (search->kind != SEARCH_FUNCTION &&
			((table != 0 && table == scanned_table(search->site->plan)) ||
			 bms_is_subset(tables_read(clause), search->tables)))
			return search;
	}
	return NULL;
}

/* A replay node has its stock scan's filter, unless it leaves that to the scan. */
static List *
filter_of(const Site *site)
{
	const Plan *plan = site->plan;
	const Site *replay = site_replay(site);

	if (plan_is_join(plan))
		return list_concat_copy(((const Join *) plan)->joinqual, plan->qual);
	if (replay != NULL && replay->plan->qual != NIL)
		return NIL;
	return plan->qual;
}

static bool
replay_tests(const Site *site, const Node *clause)
{
	const RefineSpec *test =
		plan_is_replay(site->plan) ? &((JoinSpec *) plan_spec(site->plan))->refine : NULL;

	return test != NULL && test->value != NULL && !list_member(test->rest, clause);
}

static void
filter_survey(Survey *survey, int first, const Site *site, List *clauses)
{
	List *inequalities = NIL;
	int bounds = 0;
	ListCell *cell;

	foreach(cell, clauses)
	{
		Node *clause = site_resolve(site, lfirst(cell));
		Search *search;

		if (spatial_call_find(clause).node == NULL)
		{
			bounds += join_inequalities(clause);
			if (join_inequalities(clause) > 0)
				inequalities = lappend(inequalities, clause);
			continue;
		}
		search = search_beneath(survey, first, site, clause);
		if (search == NULL)
			search = search_add(survey, SEARCH_FILTER, site, clause);
		test_add(search, clause, replay_tests(site, lfirst(cell)));
	}
	if (bounds >= 2 && search_beneath(survey, first, site, (Node *) inequalities) == NULL)
		search_add(survey, SEARCH_RANGE, site, (Node *) make_ands_explicit(inequalities));
}

static void
join_node_survey(Survey *survey, const Site *site)
{
	const FusedSpec *spec = plan_spec(site->plan);
	List *expressions = ((CustomScan *) site->plan)->custom_exprs;
	List *filter = list_nth(expressions, FUSED_FILTER);
	List *conditions = list_nth(expressions, FUSED_CONDITIONS);
	Search *search = search_add(
		survey, SEARCH_JOIN_NODE, site,
		site_resolve(site, spec->test == GG_TEST_NEAREST
							   ? list_nth(expressions, FUSED_DISTANCE)
							   : (Node *) make_ands_explicit(list_difference(conditions, filter))));
	ListCell *cell;

	search->index = spec->index;
	if (spec->alias != NULL)
		search->alias = strVal(spec->alias);
	foreach(cell, conditions)
		test_add(search, site_resolve(site, lfirst(cell)),
				 !spec->is_lossy && !list_member(filter, lfirst(cell)));
}

/* Its condition is in its filter, or in that of the nested loop above it, with its key as a side.
 */
static Node *
tree_condition(const Site *site)
{
	const TreeScanSpec *spec = plan_spec(site->plan);
	const Site *owner = spec->of_join ? site->parent : site;
	Node *key = site_resolve(site, (Node *) spec->key.value);
	ListCell *cell;

	if (spec->distance != NULL)
		return site_resolve(site, (Node *) spec->distance);
	foreach(cell, filter_of(owner))
	{
		Node *clause = site_resolve(owner, lfirst(cell));
		SpatialCall call = spatial_call_find(clause);

		if (call.node != NULL && (equal(call.sides[0], key) || equal(call.sides[1], key)))
			return clause;
	}
	return site_resolve(owner, (Node *) make_ands_explicit(filter_of(owner)));
}

/* It stands for the index scan that it may keep as its stock scan. */
static void
tree_scan_survey(Survey *survey, const Site *site)
{
	const TreeScanSpec *spec = plan_spec(site->plan);
	Search *search = search_add(survey, SEARCH_TREE_SCAN, site, tree_condition(site));
	int table = bms_next_member(tables_read(site_resolve(site, (Node *) spec->key.value)), -1);
	const Plan *stock =
		spec->replaces_index ? linitial(((CustomScan *) site->plan)->custom_plans) : NULL;

	if (table > 0)
		search->alias = site_table(site, table)->eref->aliasname;
	if (stock != NULL)
		search->index = scan_index(plan_is_replay(stock) ? outerPlan(stock) : stock);
}

static void
distance_survey(Survey *survey, int first, const Site *site, Node *expression)
{
	SpatialCall call = spatial_call_find(site_resolve(site, expression));

	if (call.node != NULL && spatial_call_is_distance(&call) &&
		search_beneath(survey, first, site, call.node) == NULL)
		search_add(survey, SEARCH_NEAREST, site, call.node);
}

/* Under DISTINCT ON or a window function, the distance is a later key. */
static void
sort_survey(Survey *survey, int first, const Site *site)
{
	const Sort *sort = (Sort *) site->plan;

	for (int i = 0; i < sort->numCols; i++)
		distance_survey(
			survey, first, site,
			(Node *) get_tle_by_resno(sort->plan.targetlist, sort->sortColIdx[i])->expr);
}

static void
minimum_survey(Survey *survey, int first, const Site *site)
{
	ListCell *cell;

	foreach(cell, plan_aggregates(site->plan))
		if (strcmp(get_func_name(lfirst_node(Aggref, cell)->aggfnoid), "min") == 0)
			distance_survey(survey, first, site, (Node *) lfirst_node(Aggref, cell)->args);
}

static bool
subplans_survey(Node *node, void *context)
{
	Survey *survey = context;
	const SubPlan *subplan = (SubPlan *) node;
	const Site *site = survey->site;

	if (node != NULL && IsA(node, SubPlan) &&
		!bms_is_member(subplan->plan_id, survey->subplans_seen))
	{
		survey->subplans_seen = bms_add_member(survey->subplans_seen, subplan->plan_id);
		site_survey(
			survey,
			site_below(site, list_nth(site->statement->subplans, subplan->plan_id - 1), subplan));
		survey->site = site;
	}
	return expression_tree_walker(node, subplans_survey, survey);
}

/* A replay node repeats its scan's expressions, and each partition those of the others. */
static void
calls_survey(Survey *survey, const Site *site)
{
	ListCell *cell, *known;

	foreach(cell, hiding_calls_find(site->plan))
	{
		Oid function = lfirst_node(FuncExpr, cell)->funcid;
		bool is_new = true;

		foreach(known, survey->searches)
			is_new &= ((Search *) lfirst(known))->kind != SEARCH_FUNCTION ||
					  ((FuncExpr *) ((Search *) lfirst(known))->condition)->funcid != function;
		if (is_new)
		{
			Search *search =
				search_add(survey, SEARCH_FUNCTION, site, site_resolve(site, lfirst(cell)));

			search->index = InvalidOid;
			search->alias = get_func_name(function);
		}
	}
}

static void
site_survey(Survey *survey, const Site *site)
{
	Plan *plan = site->plan;
	int first = list_length(survey->searches);
	List *clauses;
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return;
	foreach(cell, plan_children(plan))
		if (!plan_is_tree_scan(plan) || *(Plan **) lfirst(cell) == outerPlan(plan))
			site_survey(survey, site_below(site, *(Plan **) lfirst(cell), NULL));
	clauses = index_clauses(plan);
	if (OidIsValid(scan_index(plan)) && index_method(scan_index(plan)) == GIST_AM_OID)
	{
		search_add(survey, SEARCH_GIST_SCAN, site,
				   site_resolve(site, (Node *) make_ands_explicit(clauses)));
		clauses = NIL;
	}
	else if (plan_is_fused_join(plan))
		join_node_survey(survey, site);
	else if (plan_is_tree_scan(plan))
		tree_scan_survey(survey, site);
	else if (IsA(plan, Sort) || IsA(plan, IncrementalSort))
		sort_survey(survey, first, site);
	else if (IsA(plan, Agg))
		minimum_survey(survey, first, site);
	filter_survey(survey, first, site, list_concat_copy(clauses, filter_of(site)));
	calls_survey(survey, site);
	survey->site = site;
	subplans_survey((Node *) list_make2(plan->initPlan, plan_expressions(plan)), survey);
}

List *
searches_find(PlannedStmt *statement)
{
	Survey survey = {0};

	for (int id = 0; id <= list_length(statement->subplans); id++)
	{
		Site *top = palloc(sizeof(Site));

		*top = (Site){statement,
					  id == 0 ? statement->planTree : list_nth(statement->subplans, id - 1)};
		if (!bms_is_member(id, survey.subplans_seen))
			site_survey(&survey, top);
	}
	return survey.searches;
}
