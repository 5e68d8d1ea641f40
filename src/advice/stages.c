/* Whether the stages after a search are batched: its exact test, and the aggregate above it. */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "utils/lsyscache.h"

#include "advice/inquiry.h"
#include "advice/tables.h"
#include "fused/aggregates.h"
#include "opclass/classes.h"
#include "opclass/predicates.h"
#include "planner/trees.h"
#include "refine/operands.h"

/* VACUUM is advised from this share of a table's pages on. */
#define UNVACUUMED_SHARE 0.2

/* The stored bytes of a point in two dimensions, with an SRID. */
#define POINT_BYTES 32

static const JoinSpec *
replay_spec(const Search *search)
{
	const Site *replay = search->kind == SEARCH_GIST_SCAN ? site_replay(search->site) : NULL;

	return replay != NULL ? plan_spec(replay->plan) : NULL;
}

static const TreeScanSpec *
tree_spec(const Search *search)
{
	return plan_spec(search->site->plan);
}

static bool
is_typed_as_points(const ExactFunction *known, const SpatialCall *call, int side)
{
	int32 typmod = exprTypmod(call->sides[side]), srid;

	getBaseTypeAndTypmod(exprType(call->sides[side]), &typmod);
	return known->readers[side]->holds_points(typmod, &srid);
}

/* Returns why a test is PostgreSQL's to make, or NULL if it is not. */
static const char *
test_obstacle(const Search *search, const Test *test)
{
	const ExactFunction *known = exact_function(test->call.function);
	const char *clause = site_describe(search->site, test->clause);

	if (test->in_kernels && known != NULL && known->readers[0]->spheroid != NULL &&
		exprTypmod(test->call.sides[0]) >= 0 && exprTypmod(test->call.sides[1]) >= 0 &&
		!is_typed_as_points(known, &test->call, 0) && !is_typed_as_points(known, &test->call, 1))
		return psprintf("kernels make %s only where one of the two is a point", clause);
	if (test->in_kernels)
		return NULL;
	if (known == NULL)
		return psprintf("no kernel makes %s", clause);
	if (search->kind == SEARCH_JOIN_NODE && equal(test->clause, search->condition))
		return psprintf("the join node's kernels make %s only %s", clause,
						known->readers[0]->spheroid != NULL
							? "for a distance between columns that are typed as points"
							: "with a distance that is the same for all rows");
	return psprintf("%s is not part of the search's one test, of its indexed value and its probe",
					clause);
}

/* Returns the classes by which a search is made, or NULL. */
static const Layout *
search_layout(const Search *search)
{
	const FusedSpec *spec = search->kind == SEARCH_JOIN_NODE ? plan_spec(search->site->plan) : NULL;
	const SpatialCall *call = &search->call;

	if (spec != NULL && OidIsValid(spec->opclass) && call->node != NULL)
		return layout_of_class(spec->opclass, exprType(call->sides[call->opno != spec->operator]), spec->collation);
	return OidIsValid(search->index) ? layout_of_index(search->index, NULL) : NULL;
}

/* Does the class leave its operator to be called for each hit, as for two polygons' &&? */
static bool
operator_is_rechecked(const Search *search)
{
	const JoinSpec *spec = replay_spec(search);
	const Layout *layout = search_layout(search);
	Oid opno = search->kind == SEARCH_JOIN_NODE
		? ((FusedSpec *) plan_spec(search->site->plan))->operator: spec != NULL && spec->windowed
			  ? linitial_node(OpExpr, spec->conditions)->opno
			  : InvalidOid;

	for (int i = 0; layout != NULL && i < layout->column_count; i++)
	{
		const Column *column = &layout->columns[i];
		const GgOperator *known =
			op_in_opfamily(opno, column->family) ? column_operator(column, opno) : NULL;

		if (known != NULL && known->recheck)
			return true;
	}
	return false;
}

/* Only a column's type can tell that an index key stands for a point. */
static const char *
typing_advice(const Search *search, const RefineSpec *test)
{
	const Var *column = (Var *) test->value;
	const ExactFunction *known = exact_function(test->function);
	int bytes;

	if (column == NULL || !IsA(column, Var) || column->vartypmod >= 0 ||
		test->key_srid != NOT_ON_KEYS || known->readers[test->inner]->key_fits == NULL ||
		!predicate_takes_point(known->predicate, test->inner))
		return NULL;
	bytes = get_attavgwidth(site_table(search->site, column->varno)->relid, column->varattno);
	return bytes > 0 && bytes <= POINT_BYTES
			   ? psprintf("If %s holds only points, a type such as geometry(Point, 4326) saves "
						  "fetching its rows.",
						  site_describe(search->site, (Node *) column))
			   : NULL;
}

/* An operator such as && beside the exact test is just one more filter. */
static bool
is_further_operator(const Search *search, const Test *test)
{
	return OidIsValid(test->call.opno) && test->call.node == test->clause &&
		   !equal(test->clause, search->condition) && spatial_call_is_indexable(&test->call);
}

/* With an index it would be a batched scan, which has its kernels test many pairs at once. */
static void
tree_exact_judge(Search *search)
{
	Finding *finding = finding_add(
		search, (Finding){TOPIC_EXACT, ANSWER_NO, "a tree scan tests its candidates row by row"});

	if (search->call.node != NULL && exact_function(search->call.function) != NULL)
		index_advise(search, finding);
}

/* An operator that is the search's own condition is no stage, unless it must be rechecked. */
static void
exact_judge(Search *search)
{
	const JoinSpec *spec = replay_spec(search);
	bool refines = spec != NULL && OidIsValid(spec->refine.function);
	bool has_test = refines;
	const char *obstacle = NULL;
	ListCell *cell;

	foreach(cell, search->tests)
	{
		const Test *test = lfirst(cell);

		has_test |= !OidIsValid(test->call.opno) || test->call.node != test->clause ||
					!spatial_call_is_indexable(&test->call);
		if (obstacle == NULL && !is_further_operator(search, test))
			obstacle = test_obstacle(search, test);
	}
	if (!refines && operator_is_rechecked(search))
	{
		has_test = true;
		obstacle = psprintf("no kernel makes %s", site_describe(search->site, search->condition));
	}
	if (!has_test)
		return;
	if (refines && spec->stays_stock)
		finding_add(
			search,
			(Finding){TOPIC_EXACT, ANSWER_NO,
					  "it is made row by row, though on shapes that all sessions share prepared"});
	else if (!search_is_batched(search))
		finding_add(search, (Finding){TOPIC_EXACT, ANSWER_NO});
	else if (search->kind == SEARCH_TREE_SCAN)
		tree_exact_judge(search);
	else
		finding_add(search,
					(Finding){TOPIC_EXACT, obstacle == NULL ? ANSWER_YES : ANSWER_NO, obstacle,
							  refines ? typing_advice(search, &spec->refine) : NULL});
}

/* What a node beneath has aggregated is a column here. */
static Node *
columns_number(Node *node, void *columns)
{
	List **known = columns;
	int number = 1;

	if (node == NULL ||
		!(IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc)))
		return expression_tree_mutator(node, columns_number, columns);
	*known = list_append_unique(*known, node);
	while (!equal(list_nth(*known, number - 1), node))
		number++;
	return (Node *) makeVar(INDEX_VAR, (AttrNumber) number, exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

/* Asks the join node's own compiler, as if the aggregate's columns were all that the node reads. */
static bool
aggregate_is_fusable(Node *resolved)
{
	FusedSpec *spec = fused_spec_make();
	List *columns = NIL;
	const Aggref *call =
		castNode(Aggref, expression_tree_mutator(resolved, columns_number, &columns));
	Program *program;

	while (list_length(spec->column_sides) < list_length(columns))
		spec->column_sides = lappend_int(spec->column_sides, GG_PROBE_SIDE);
	program = program_create(spec);
	aggregates_begin(program);
	return aggregate_compile(program, call,
							 call->args != NIL ? linitial_node(TargetEntry, call->args)->expr
											   : NULL,
							 call->aggfilter) != NULL;
}

/* Returns the first node between the two that does more than pass the search's rows on; or NULL. */
static const Plan *
node_between(const Search *search, const Site *aggregate)
{
	bool joins = search->kind == SEARCH_JOIN_NODE;

	for (const Site *site = search->site->parent; site != aggregate; site = site->parent)
	{
		const Plan *plan = site->plan;

		if ((IsA(plan, NestLoop) && joins) || IsA(plan, HashJoin) || IsA(plan, MergeJoin) ||
			IsA(plan, Limit) || IsA(plan, SubqueryScan) || IsA(plan, WindowAgg) ||
			IsA(plan, Unique) || IsA(plan, ProjectSet) || plan_is_fused_join(plan))
			return plan;
		joins |= IsA(plan, NestLoop);
	}
	return NULL;
}

static Finding
unfused_judge(const Search *search, const Site *site, List *aggregates)
{
	const Plan *between = node_between(search, site);
	Finding finding = {TOPIC_AGGREGATE, ANSWER_NO};
	ListCell *cell;

	foreach(cell, aggregates)
	{
		Node *call = site_resolve(site, lfirst(cell));

		if (!aggregate_is_fusable(call))
			return (Finding){TOPIC_AGGREGATE, ANSWER_NO,
							 psprintf("no kernel computes %s", site_describe(site, call)),
							 "Kernels take count, sum, avg, min and max of a number, date or time "
							 "column, or of plain arithmetic."};
	}
	if (((Agg *) site->plan)->groupingSets != NIL)
		finding.reason = "it has grouping sets";
	else if (between != NULL)
		finding.reason =
			psprintf("the %s node stands between the search and it", plan_name(between));
	else
	{
		finding.reason = search->kind == SEARCH_JOIN_NODE
							 ? "the join node returns its rows to an ordinary aggregate"
						 : search->kind == SEARCH_TREE_SCAN
							 ? "a tree scan returns rows, and no join node is planned"
							 : "a batched scan takes only a count(*) with no other filter, and no "
							   "join node is planned";
		finding.is_by_cost = true;
		finding.if_unforceable =
			search->kind == SEARCH_JOIN_NODE
				? "Group by at most 8 columns, and test nothing in WHERE after an outer join."
				: "The join node takes a plain join with GROUP BY, but no sub-select that "
				  "aggregates, and no lone scan.";
	}
	return finding;
}

/* Only the nearest aggregate within the same sub-select gets the search's rows. */
static void
aggregate_judge(Search *search)
{
	const JoinSpec *spec = replay_spec(search);
	const Site *site = search->site;
	List *aggregates;

	while (site != NULL && !IsA(site->plan, Agg))
		site = site->subplan == NULL ? site->parent : NULL;
	aggregates = site != NULL ? plan_aggregates(site->plan) : NIL;
	if (aggregates == NIL ||
		(search->kind == SEARCH_TREE_SCAN && tree_spec(search)->distance != NULL))
		return;
	if (!search_is_batched(search))
		finding_add(search, (Finding){TOPIC_AGGREGATE, ANSWER_NO});
	else if (search->kind == SEARCH_JOIN_NODE
				 ? ((FusedSpec *) plan_spec(search->site->plan))->aggregates
				 : spec != NULL && spec->counts_only)
		finding_add(search, (Finding){TOPIC_AGGREGATE, ANSWER_YES});
	else
		finding_add(search, unfused_judge(search, site, aggregates));
}

/* Adds a finding for each table that a plan scans, unless one has its statement already. */
static void
vacuum_advise(Search *search, Plan *plan, const char *consequence)
{
	Oid table = IsA(plan, Append) ? InvalidOid
								  : stored_table(search->site, (int) ((Scan *) plan)->scanrelid);
	double share = OidIsValid(table) ? table_unvacuumed_share(table) : 0;
	const char *statement;
	ListCell *cell;

	foreach(cell, IsA(plan, Append) ? ((Append *) plan)->appendplans : NIL)
		vacuum_advise(search, lfirst(cell), consequence);
	if (share < UNVACUUMED_SHARE || (search->kind == SEARCH_JOIN_NODE &&
									 get_rel_persistence(table) != RELPERSISTENCE_PERMANENT))
		return;
	statement = psprintf("VACUUM %s%s", table_needs_analysis(table) ? "ANALYZE " : "",
						 table_sql_name(table));
	foreach(cell, search->findings)
		if (((Finding *) lfirst(cell))->statement != NULL &&
			strcmp(((Finding *) lfirst(cell))->statement, statement) == 0)
			return;
	finding_add(search,
				(Finding){TOPIC_READING, ANSWER_NONE,
						  psprintf("%.0f%% of the pages of %s are not all-visible, so %s",
								   100 * share, get_rel_name(table), consequence),
						  psprintf("Vacuum the table%s.", table_sql_proviso(table)), statement});
}

static void
reading_judge(Search *search)
{
	const JoinSpec *spec = replay_spec(search);
	Plan *plan = search->site->plan;
	ListCell *cell;

	if (spec != NULL && (spec->index_only || spec->counts_only))
		vacuum_advise(search, plan, "their rows must be fetched");
	foreach(cell, search->kind == SEARCH_JOIN_NODE ? ((CustomScan *) plan)->custom_plans : NIL)
		if (((FusedSpec *) plan_spec(plan))->sides[foreach_current_index(cell)].reads_heap)
			vacuum_advise(search, lfirst(cell), "each query reads them again");
}

static Finding
tree_scan_judge(const Search *search)
{
	return (Finding){TOPIC_SEARCH, ANSWER_YES, NULL,
					 tree_spec(search)->link == NO_FEED
						 ? "A tree is built for the query, but is searched a probe at a time, as "
						   "the outer rows cannot be read ahead or are few."
						 : "A tree is built for the query, once the outer rows would repay that."};
}

void
search_judge(const Planned *planned, Search *search)
{
	if (search->kind == SEARCH_FUNCTION)
	{
		finding_add(search, hiding_call_judge(search));
		return;
	}
	finding_add(search, search->kind == SEARCH_JOIN_NODE   ? (Finding){TOPIC_SEARCH, ANSWER_YES}
						: search->kind == SEARCH_TREE_SCAN ? tree_scan_judge(search)
						: search->kind == SEARCH_GIST_SCAN ? scan_judge(planned, search)
														   : unindexed_judge(search));
	exact_judge(search);
	aggregate_judge(search);
	if (search_is_batched(search))
		reading_judge(search);
	slow_calls_report(search);
}
