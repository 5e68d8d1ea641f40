/* Why a condition or a distance has neither a GiST scan nor one of our nodes. */
#include "postgres.h"

#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "advice/inquiry.h"
#include "advice/tables.h"
#include "planner/planner.h"

/* Fewer tests than this take a few milliseconds at most. */
#define FEWEST_TESTS 5000

/* Could a condition of this node go down to the scan of a table? */
static bool
reaches_table(Plan *plan, int place)
{
	ListCell *cell;

	check_stack_depth();
	if (scanned_table(plan) != 0)
		return scanned_table(plan) == place;
	if (IsA(plan, Agg) || IsA(plan, Group) || IsA(plan, Limit) || IsA(plan, WindowAgg) ||
		IsA(plan, Unique) || IsA(plan, SetOp) || IsA(plan, SubqueryScan) || IsA(plan, ProjectSet))
		return false;
	foreach(cell, plan_children(plan))
		if (reaches_table(*(Plan **) lfirst(cell), place))
			return true;
	return false;
}

/* Returns the part of the plan that could be searched, as an outer join keeps all of the other. */
static Plan *
searchable_part(Plan *plan)
{
	JoinType type = plan_is_join(plan) ? ((Join *) plan)->jointype : JOIN_INNER;

	return type == JOIN_LEFT || type == JOIN_ANTI ? innerPlan(plan)
		   : type == JOIN_RIGHT                   ? outerPlan(plan)
												  : plan;
}

/* Chooses the argument that has an index; or else that of the larger table. */
static TableKey
key_choose(const Search *search)
{
	TableKey best = {InvalidOid};

	for (int side = 0; side < 2; side++)
	{
		TableKey key = table_key(search->site, &search->call, side);

		if (!OidIsValid(key.table) ||
			!reaches_table(searchable_part(search->site->plan), key.place))
			continue;
		if (OidIsValid(key_index(&key)))
			return key;
		if (!OidIsValid(best.table) || table_rows(key.table) > table_rows(best.table))
			best = key;
	}
	return best;
}

/* Guesses how often the condition is tested, with each loop above it. */
static double
tests_expected(const Site *site)
{
	const Plan *plan = site->plan;
	Oid table =
		IsA(plan, SeqScan) ? stored_table(site, (int) ((Scan *) plan)->scanrelid) : InvalidOid;
	double tests = OidIsValid(table)    ? table_rows(table)
				   : plan_is_join(plan) ? outerPlan(plan)->plan_rows * innerPlan(plan)->plan_rows
				   : IsA(plan, Sort) || IsA(plan, Agg) ? outerPlan(plan)->plan_rows
													   : FEWEST_TESTS;

	for (; site->parent != NULL && !bms_is_empty(site->plan->extParam); site = site->parent)
		if (site->subplan != NULL)
			tests *= site->parent->plan->plan_rows;
		else if (IsA(site->parent->plan, NestLoop) && site->plan == innerPlan(site->parent->plan))
			tests *= outerPlan(site->parent->plan)->plan_rows;
	return tests;
}

static bool
is_under_limit(const Site *site)
{
	for (site = site->parent; site != NULL && !plan_blocks(site->plan); site = site->parent)
		if (IsA(site->plan, Limit) || site->subplan != NULL)
			return IsA(site->plan, Limit);
	return false;
}

static bool
ranks_all_pairs(const Search *search)
{
	const Plan *plan = search->site->plan;

	while (plan != NULL && !plan_is_join(plan))
		plan = outerPlan(plan);
	return plan != NULL && bms_num_members(search->tables) > 1 && IsA(plan, NestLoop) &&
		   ((const NestLoop *) plan)->nestParams == NIL && ((const Join *) plan)->joinqual == NIL;
}

/* Returns how to write a condition or an order that no index can answer. */
static const char *
spelling_advice(const Search *search)
{
	const Node *clause = search->condition;

	if (search->kind == SEARCH_NEAREST)
		return "Order by the operator <-> first, with a LIMIT.";
	if (is_notclause(clause))
		return "If the rows without any match are wanted, write NOT EXISTS.";
	if (is_orclause(clause))
		return "Write OR as UNION.";
	if (spatial_call_is_distance(&search->call))
		return "Write a limit on the distance as ST_DWithin, or add && to it.";
	return "Add a condition such as && or ST_Intersects that the matches also meet.";
}

static Finding
refusal(const Search *search, const char *cause, const char *advice)
{
	const char *condition = site_describe(search->site, search->condition);
	const char *node = plan_name(search->site->plan);

	return (Finding){
		TOPIC_SEARCH, ANSWER_NO,
		search->kind == SEARCH_NEAREST
			? psprintf("the %s node measures %s for every row, %s", node, condition, cause)
			: psprintf("the %s node tests %s row by row, %s", node, condition, cause),
		advice};
}

static Finding
refusal_by_cost(const Search *search, const char *cause)
{
	Finding finding = refusal(search, cause, NULL);

	finding.is_by_cost = true;
	return finding;
}

void
index_advise(const Search *search, Finding *finding)
{
	TableKey key =
		search->call.node == search->condition && spatial_call_is_indexable(&search->call)
			? key_choose(search)
			: (TableKey){InvalidOid};

	if (OidIsValid(key.table) && !OidIsValid(key_index(&key)) &&
		(finding->statement = key_index_statement(&key)) != NULL)
		finding->advice = psprintf("Index the table%s.", table_sql_proviso(key.table));
}

static Finding
range_judge(const Search *search)
{
	Finding finding = refusal_by_cost(
		search, OidIsValid(search->index) ? "with a B-tree" : "as no join node is planned");

	finding.if_unforceable = "The join node cannot take it here. Store the bounds as a range, with "
							 "a GiST index, and test that with @> or &&.";
	return finding;
}

/* A lone lookup gains nothing from a second index, but a join does. */
static Finding
index_judge(Search *search)
{
	TableKey key = key_choose(search);
	const Node *searched;
	Finding finding;

	if (!OidIsValid(key.table))
		return refusal(search,
					   "as neither argument comes straight from a table that could be searched",
					   "Store the rows that are searched in a table, with a GiST index.");
	search->alias = site_table(search->site, key.place)->eref->aliasname;
	if (OidIsValid(key_index(&key)))
		return refusal_by_cost(
			search, psprintf("although it could use the index %s", get_rel_name(key_index(&key))));
	if (OidIsValid(search->index) &&
		spatial_call_find((Node *) index_clauses(search->site->plan)).node == NULL &&
		bms_num_members(search->tables) == 1)
		return refusal(search,
					   psprintf("among those that the index %s finds", get_rel_name(search->index)),
					   NULL);
	searched = search->call.sides[!bms_is_member(key.place, tables_read(search->call.sides[0]))];
	finding = refusal(
		search, psprintf("as %s has no GiST index for it", site_describe(search->site, searched)),
		NULL);
	index_advise(search, &finding);
	return finding;
}

Finding
unindexed_judge(Search *search)
{
	const Plan *plan = search->site->plan;

	if (batching_mode == MODE_OFF && bms_num_members(search->tables) > 1)
		return (Finding){TOPIC_SEARCH, ANSWER_NO, "gpugist.mode is off",
						 "Set gpugist.mode to auto.", "SET gpugist.mode = auto"};
	if (IsA(plan, HashJoin) || IsA(plan, MergeJoin))
		return refusal(search, "among the pairs that meet its equality", NULL);
	if (tests_expected(search->site) < FEWEST_TESTS)
		return refusal_by_cost(search, "as few rows are expected");
	if (search->kind == SEARCH_RANGE)
		return range_judge(search);
	if (search->kind == SEARCH_NEAREST && ranks_all_pairs(search))
		return refusal(
			search, "as the join beneath it makes every pair",
			"Find each row's nearest with LATERAL (SELECT ... ORDER BY a <-> b LIMIT 1).");
	if (search->kind == SEARCH_NEAREST && !IsA(plan, Agg) && !is_under_limit(search->site))
		return refusal(search, "as all of them are wanted",
					   "Add a LIMIT, if only the nearest are.");
	if (IsA(plan, Agg) || search->call.node != search->condition ||
		!spatial_call_is_indexable(&search->call))
		return refusal(search, "as no index can answer that", spelling_advice(search));
	return index_judge(search);
}
