/* Offers a join node for two relations, with either as its probe side. */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"

#include "columns/heap_segments.h"
#include "compat.h"
#include "opclass/function.h"
#include "planner/fused.h"

/* A parallel plan has a worker for each so many nanoseconds, which is several times its start. */
#define NS_A_WORKER 2e7
#define MOST_REPEATED_NS 1e9

/* A table with fewer runs for each process is cut into so many stripes for each, if it is small. */
#define UNITS_A_PROCESS 2
#define MOST_STRIPED_ROWS 50000

#define NS_A_GROUP 300

/* In `auto` mode, smaller joins than these are not priced. */
#define FEWEST_PAIRS 500
#define FEWEST_LOOKUPS 200

/*
 * The node locks no rows, and its first comes late.  It stands for sequential scans, which lock
 * more in a serializable transaction than a search does.
 */
static bool
query_takes_join(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return (query->commandType == CMD_SELECT || query->commandType == CMD_INSERT) &&
		   root->rowMarks == NIL && !root->hasRecursion && enable_seqscan &&
		   (batching_mode == MODE_FORCE || !IsolationIsSerializable()) &&
		   (root->tuple_fraction <= 0 || query->hasAggs || query->groupClause != NIL ||
			query->sortClause != NIL);
}

static bool
relation_stands_alone(const RelOptInfo *relation)
{
	return relation->lateral_relids == NULL && !IS_DUMMY_REL((RelOptInfo *) relation) &&
		   relation->cheapest_total_path != NULL &&
		   relation->cheapest_total_path->param_info == NULL;
}

static int
clause_compare(const ListCell *first, const ListCell *second)
{
	const RestrictInfo *a = lfirst(first), *b = lfirst(second);

	return (a->eval_cost.per_tuple > b->eval_cost.per_tuple) -
		   (a->eval_cost.per_tuple < b->eval_cost.per_tuple);
}

/* Returns the clauses as PostgreSQL orders them: the cheapest first, and else as they were written.
 */
static List *
clauses_order(PlannerInfo *root, List *clauses)
{
	List *ordered = NIL;
	ListCell *cell;
	QualCost all;

	cost_qual_eval(&all, clauses, root);
	foreach(cell, clauses)
	{
		int place = foreach_current_index(cell);

		while (place > 0 && clause_compare(list_nth_cell(ordered, place - 1), cell) > 0)
			place--;
		ordered = list_insert_nth(ordered, place, lfirst(cell));
	}
	return ordered;
}

/* Adds the Vars of an expression to the scan tuple.  Fails for one that neither side returns. */
static bool
columns_add(FusedOffer *offer, Node *expression)
{
	ListCell *cell;

	foreach(cell, pull_var_clause(expression, PVC_INCLUDE_PLACEHOLDERS))
	{
		Var *column = lfirst(cell);
		Expr *expansion;
		List **columns;

		if (!IsA(column, Var))
			return false;
		expansion = column_expression(offer, column);
		columns = expansion != NULL ? &offer->computed : &offer->columns;
		expansion = expansion != NULL ? expansion : key_expression(&offer->condition, column);
		if (column_find(*columns, column) == 0)
			*columns = lappend(*columns, column);
		if (!columns_add(offer, (Node *) expansion))
			return false;
	}
	return true;
}

/* Sorts the join's clauses into the offer, and finds its columns.  Those of its result come first.
 */
static bool
offer_take_clauses(FusedOffer *offer, List *clauses)
{
	bool is_outer = offer->type == FUSED_LEFT || offer->type == FUSED_ANTI;
	List *late = offer->sides[GG_BUILD_SIDE].late_clauses;
	List *ordered = clauses_order(offer->root, list_concat_copy(late, clauses));
	Node *all = (Node *) extract_actual_clauses(ordered, false);
	ListCell *cell;

	if (list_length((List *) all) != list_length(ordered) || contain_volatile_functions(all) ||
		contain_subplans(all))
		return false;
	foreach(cell, ordered)
	{
		const RestrictInfo *clause = lfirst(cell);

		if (is_outer && RINFO_IS_PUSHED_DOWN(clause, offer->relation->relids) &&
			!list_member_ptr(late, clause))
		{
			offer->other_conditions = lappend(offer->other_conditions, clause->clause);
			continue;
		}
		offer->conditions = lappend(offer->conditions, clause->clause);
		if (!list_member_ptr(offer->condition.clauses, clause))
			offer->filter = lappend(offer->filter, clause->clause);
	}
	offer->conditions = (List *) keys_substitute(
		&offer->condition, computed_inline((Node *) offer->conditions, offer));
	offer->filter =
		(List *) keys_substitute(&offer->condition, computed_inline((Node *) offer->filter, offer));
	offer->condition.operand =
		(Expr *) keys_substitute(&offer->condition, (Node *) offer->condition.operand);
	if (!columns_add(offer, (Node *) offer->relation->reltarget->exprs))
		return false;
	offer->output_count = list_length(offer->columns);
	return columns_add(offer, (Node *) list_make2(offer->conditions, offer->other_conditions)) &&
		   columns_add(offer, (Node *) condition_keys(&offer->condition));
}

static Path *
partial_child(const SidePlan *probe)
{
	if (probe->spec.reads_heap)
		return probe->path;
	return probe->relation->partial_pathlist != NIL ? linitial(probe->relation->partial_pathlist)
													: NULL;
}

/*
 * Workers could not agree on which build rows have no match.  Where each would repeat most of a
 * long join, the rows that the planner guesses to come of it would still make workers seem to pay.
 */
static bool
may_be_parallel(const FusedOffer *offer)
{
	const Path *probe = partial_child(&offer->sides[GG_PROBE_SIDE]);
	PlannerInfo *root = offer->root;

	return root->glob->parallelModeOK &&
		   offer->repeated_ns <= Max(offer->divided_ns, MOST_REPEATED_NS) &&
		   (offer->type == FUSED_INNER || offer->kept_side == GG_PROBE_SIDE) && probe != NULL &&
		   probe->parallel_safe && offer->sides[GG_BUILD_SIDE].path->parallel_safe &&
		   is_parallel_safe(root, (Node *) list_make4(offer->conditions, offer->other_conditions,
													  offer->condition.distance,
													  offer->sides[GG_BUILD_SIDE].outputs));
}

static int
workers_choose(const FusedOffer *offer)
{
	const SidePlan *probe = &offer->sides[GG_PROBE_SIDE];
	double by_time = min_parallel_table_scan_size == 0 ? INFINITY : offer->divided_ns / NS_A_WORKER;
	int workers = probe->spec.reads_heap ? probe->relation->rel_parallel_workers
										 : partial_child(probe)->parallel_workers;

	return (int) Min(workers >= 0 ? workers : by_time, max_parallel_workers_per_gather);
}

static int
stripes_choose(const SidePlan *probe, int processes)
{
	double runs = ceil(Max(probe->relation->pages, 1) / (double) RUN_PAGES);

	return probe->spec.reads_heap && probe->scanned <= MOST_STRIPED_ROWS
			   ? (int) ceil(UNITS_A_PROCESS * processes / runs)
			   : 1;
}

/*
 * Where matches are guessed to be too few, groups would seem dearer than the rows that they stand
 * for.  So their price goes down by as much as the guess lies below a match for each probe.
 */
static double
group_ns(const FusedOffer *offer)
{
	return NS_A_GROUP * Min(offer->relation->rows / offer->sides[GG_PROBE_SIDE].rows, 1);
}

Path *
fused_path_make(const FusedOffer *offer, RelOptInfo *parent, const FusedGroups *groups,
				bool is_parallel)
{
	const SidePlan *probe = &offer->sides[GG_PROBE_SIDE], *build = &offer->sides[GG_BUILD_SIDE];
	int workers = is_parallel && offer->may_be_parallel ? workers_choose(offer) : 0;
	FusedPath *fused = palloc0(sizeof(FusedPath));
	Path *path = &fused->path.path;
	double processes = workers + (workers == 0 || parallel_leader_participation);

	if (is_parallel && workers == 0)
		return NULL;
	*fused = (FusedPath){
		{{.type = T_CustomPath, .pathtype = T_CustomScan, .parent = parent},
		 .flags = CUSTOMPATH_SUPPORT_PROJECTION,
		 .custom_paths = list_make2(is_parallel ? partial_child(probe) : probe->path, build->path),
		 .methods = &fused_path_methods},
		offer,
		groups,
		is_parallel ? stripes_choose(probe, workers + 1) : 1};
	path->pathtarget = groups != NULL ? groups->target : parent->reltarget;
	path->parallel_aware = is_parallel;
	path->parallel_workers = workers;
	path->parallel_safe = is_parallel || (parent->consider_parallel && probe->path->parallel_safe &&
										  build->path->parallel_safe);
	path->rows = clamp_row_est(
		Min(groups != NULL ? groups->count : INFINITY, offer->relation->rows / processes));
	path->startup_cost =
		offer->discount *
		offer_cost(offer->repeated_ns + (groups != NULL ? offer->divided_ns / processes : 0));
	path->total_cost =
		offer->discount * offer_cost(offer->repeated_ns + offer->divided_ns / processes) +
		offer_cost(path->rows * (groups != NULL ? group_ns(offer) : cost_ns(cpu_tuple_cost)));
	return path;
}

Path *
fused_path_gather(PlannerInfo *root, Path *path)
{
	double rows = path->rows * (path->parallel_workers + parallel_leader_participation);

	return (Path *) create_gather_path(root, path->parent, path, path->pathtarget, NULL, &rows);
}

/* The side that may be read again must give the same rows then; see fused_effects.c. */
static bool
inner_side_is_volatile(const FusedOffer *offer)
{
	const RelOptInfo *inner =
		offer->sides[offer->type == FUSED_INNER ? GG_BUILD_SIDE : 1 - offer->kept_side].relation;

	return inner->rtekind == RTE_SUBQUERY && inner->subroot != NULL &&
		   contain_volatile_functions((Node *) inner->subroot->parse);
}

static List *
join_clauses(const FusedOffer *offer, List *clauses)
{
	List *own = NIL;
	ListCell *cell;

	foreach(cell, clauses)
		if (offer->type == FUSED_INNER || offer->type == FUSED_SEMI ||
			!RINFO_IS_PUSHED_DOWN((RestrictInfo *) lfirst(cell), offer->relation->relids))
			own = lappend(own, lfirst(cell));
	return own;
}

/*
 * A key is computed for every row of its side.  PostgreSQL may spare a row that, and its error, by
 * an equality that prunes partitions or by a condition on that side alone.  In a serializable
 * transaction, a batched scan takes such a key and locks less.
 */
static bool
keys_may_be_computed(const FusedOffer *offer, List *clauses)
{
	ListCell *key, *cell;

	foreach(key, condition_keys(&offer->condition))
	{
		const SidePlan *sides = offer->sides;
		Relids own = sides[bms_is_member(lfirst_node(Var, key)->varno,
										 sides[GG_BUILD_SIDE].relation->relids)]
						 .relation->relids;

		if (!key_is_computed(lfirst(key)))
			continue;
		if (offer->condition.equalities != NIL ||
			(!offer->is_unindexed && IsolationIsSerializable()))
			return false;
		foreach(cell, clauses)
			if (bms_is_subset(lfirst_node(RestrictInfo, cell)->clause_relids, own))
				return false;
	}
	return true;
}

/* Only an inner join may have either side on the inside of a nested loop. */
static void
offer_find_lookups(FusedOffer *offer)
{
	offer->is_unindexed = true;
	for (int side = 0; side < (int) GG_SIDES; side++)
	{
		SidePlan *inner = &offer->sides[side];

		inner->lookup =
			offer->type != FUSED_INNER && side == offer->kept_side ? LOOKUP_NONE
			: offer->condition.test == GG_TEST_NEAREST
				? (side == GG_BUILD_SIDE ? LOOKUP_SEARCH : LOOKUP_NONE)
				: lookup_find(offer->root, inner->relation, offer->sides[1 - side].relation);
		offer->is_unindexed &= inner->lookup < LOOKUP_SEARCH;
	}
}

/* A LATERAL sub-select with a LIMIT keeps PostgreSQL from gathering its join, so that is done here.
 */
static List *
offer_add(FusedOffer offer, List *clauses, List *offers)
{
	const ColumnIndex *indexes = offer.condition.indexes;
	const IndexOptInfo *index;
	PlannerInfo *owner = offer.condition.test == GG_TEST_NEAREST
							 ? offer.sides[GG_BUILD_SIDE].relation->subroot
							 : offer.root;
	FusedOffer *kept;
	Path *partial;

	offer_find_lookups(&offer);
	if (inner_side_is_volatile(&offer) ||
		(batching_mode != MODE_FORCE && !offer.is_unindexed &&
		 (offer.condition.equalities != NIL || offer.condition.has_second_search)) ||
		(offer.condition.is_wide && !wide_offer_orient(&offer)) ||
		!keys_may_be_computed(&offer, join_clauses(&offer, clauses)) ||
		!offer_take_clauses(&offer, clauses))
		return offers;
	index = indexes[indexes[0].index == NULL].index;
	offer.alias = makeString(
		planner_rt_fetch(
			index != NULL
				? index->rel->relid
				: (Index) offer.condition.arguments[offer.sides[GG_BUILD_SIDE].argument]->varno,
			owner)
			->eref->aliasname);
	offer.filters_on_host = !fused_filter_compiles(&offer);
	if (!offer_price(&offer))
		return offers;
	offer.may_be_parallel = may_be_parallel(&offer);
	kept = memcpy(palloc(sizeof(offer)), &offer, sizeof(offer));
	add_path(offer.relation, fused_path_make(kept, offer.relation, NULL, false));
	partial = fused_path_make(kept, offer.relation, NULL, true);
	if (partial != NULL && offer.relation->consider_parallel)
		add_partial_path(offer.relation, partial);
	else if (partial != NULL)
		add_path(offer.relation, fused_path_gather(offer.root, partial));
	return lappend(offers, kept);
}

static SidePlan
side_of_argument(const FusedOffer *offer, RelOptInfo *relation)
{
	int argument = !bms_is_member(offer->condition.arguments[0]->varno, relation->relids);
	const Var *high = offer->condition.highs[argument];
	SidePlan side = side_plan(offer->root, relation,
							  key_is_computed(high) ? high : offer->condition.arguments[argument],
							  &offer->condition);

	side.argument = argument;
	return side;
}

static List *
nearest_offers(FusedOffer offer, RelOptInfo *outer, RelOptInfo *inner, List *clauses)
{
	if ((offer.type != FUSED_INNER && offer.type != FUSED_LEFT) ||
		!nearest_recognize(offer.root, outer, inner, &offer.condition,
						   &offer.sides[GG_BUILD_SIDE]) ||
		!gpugist_is_installed())
		return NIL;
	offer.sides[GG_BUILD_SIDE].argument = 1;
	offer.sides[GG_PROBE_SIDE] = side_of_argument(&offer, outer);
	return offer_add(offer, clauses, NIL);
}

/*
 * A few rows that can search an index leave the node no chance, unless a sample of their table
 * shows many hits.  To price it would add a fifth to such a query's time.
 */
static bool
is_few_lookups(const FusedOffer *offer, RelOptInfo *few, RelOptInfo *searched)
{
	Var *const *keys = offer->condition.arguments;
	bool may_sample =
		IS_SIMPLE_REL(few) && few->rtekind == RTE_RELATION &&
		(keys[0] == NULL || !key_is_computed(keys[!bms_is_member(keys[0]->varno, few->relids)]));

	return few->rows < FEWEST_LOOKUPS && !may_sample &&
		   lookup_find(offer->root, searched, few) >= LOOKUP_SEARCH;
}

/* This is asked before the condition is sought, which it may spare, and again once the keys are
 * known. */
static bool
is_too_small(const FusedOffer *offer, RelOptInfo *outer, RelOptInfo *inner)
{
	return batching_mode == MODE_AUTO &&
		   (outer->rows * inner->rows < FEWEST_PAIRS || is_few_lookups(offer, outer, inner) ||
			(offer->type == FUSED_INNER && is_few_lookups(offer, inner, outer)));
}

/* The planner tries an inner join in both orders by itself. */
List *
fused_joins_add(PlannerInfo *root, RelOptInfo *relation, RelOptInfo *outer, RelOptInfo *inner,
				JoinType type, const JoinPathExtraData *extra, bool may_keep_build_rows)
{
	List *clauses = extra->restrictlist;
	FusedOffer offer = {root, relation,
						type == JOIN_LEFT   ? FUSED_LEFT
						: type == JOIN_SEMI ? FUSED_SEMI
						: type == JOIN_ANTI ? FUSED_ANTI
											: FUSED_INNER,
						.join_info = extra->sjinfo};
	List *offers;

	if ((offer.type == FUSED_INNER && type != JOIN_INNER) ||
		relation->reloptkind != RELOPT_JOINREL || relation->lateral_relids != NULL ||
		!query_takes_join(root) || !relation_stands_alone(outer))
		return NIL;
	if (inner->lateral_relids != NULL)
		return nearest_offers(offer, outer, inner, clauses);
	if (!relation_stands_alone(inner) || is_too_small(&offer, outer, inner) ||
		!join_condition_find(root, join_clauses(&offer, clauses), outer->relids,
							 &offer.condition) ||
		is_too_small(&offer, outer, inner) || !gpugist_is_installed())
		return NIL;
	offer.sides[GG_PROBE_SIDE] = side_of_argument(&offer, outer);
	offer.sides[GG_BUILD_SIDE] = side_of_argument(&offer, inner);
	offers = offer_add(offer, clauses, NIL);
	if (type == JOIN_INNER || !may_keep_build_rows)
		return offers;
	return offer_add((FusedOffer){root,
								  relation,
								  offer.type,
								  GG_BUILD_SIDE,
								  offer.condition,
								  {offer.sides[GG_BUILD_SIDE], offer.sides[GG_PROBE_SIDE]},
								  extra->sjinfo},
					 clauses, offers);
}
