/*
 * Lowers the costs of GiST paths that can be batched.  Probes, images, heap pages and hits are
 * priced separately.  A page is paid for once and shared by all probes, and that is what decides
 * the direction of a join.
 *
 * The selectivity of a spatial condition is often a guess.  So a path that could displace a hash
 * join, a merge join or a B-tree lookup gets a discount only if it would still win with far more
 * hits than are estimated.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "dispatch/cost_model.h"
#include "opclass/function.h"
#include "planner/planner.h"

/* These are in units of cpu_operator_cost.  A stock probe is taken to test four pages of keys. */
#define OPERATORS_A_STOCK_PROBE 520
#define OPERATORS_A_ROW 20
#define OPERATORS_A_HIT 2
#define OPERATORS_A_PAGE 40
#define OPERATORS_A_SIGNATURE 0.01 /* a search among sets tests every signature */

/* A selectivity estimate may be too low by this factor. */
#define WORST_GUESS 1000

/*
 * A hash join tests this many pairs in the time that a batch takes for one probe, or for one hit.
 */
#define PAIRS_A_PROBE 32
#define PAIRS_A_HIT 4

/* Batching an array's elements leaves this fraction of the index's cost in a bitmap scan. */
#define ARRAY_SHARE 0.1

/* Kernels leave this fraction of the cost of a lone scan's exact tests. */
#define EXACT_TEST_SHARE 0.01

/* In force mode, costs are scaled by this, so that a join that can be batched beats any other. */
#define FORCED_SHARE 0.001

static IndexPath *
index_path_of(Path *path)
{
	if (IsA(path, BitmapHeapPath))
		path = ((BitmapHeapPath *) path)->bitmapqual;
	return IsA(path, IndexPath) ? (IndexPath *) path : NULL;
}

/*
 * Returns the kind of the path's search window, or WINDOW_NONE if it cannot be batched.  An ORDER
 * BY distance counts as a window.
 */
static Window
path_window(const IndexPath *path, Conditions *conditions)
{
	const Layout *layout = layout_of_index(path->indexinfo->indexoid, NULL);
	List *clauses = NIL, *columns = NIL;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);

		clauses = list_concat(clauses, extract_actual_clauses(clause->indexquals, false));
		while (list_length(columns) < list_length(clauses))
			columns = lappend_int(columns, clause->indexcol);
	}
	if (layout == NULL || !conditions_sort(layout, clauses, columns, NULL, conditions))
		return WINDOW_NONE;
	return path->indexorderbys != NIL ? WINDOW_OTHER : conditions->window;
}

/* Estimates the probes as get_loop_count() does: the rows of the smallest outer relation. */
static double
probes_expected(PlannerInfo *root, Path *path)
{
	double probes = 0;
	int place = -1;

	while ((place = bms_next_member(PATH_REQ_OUTER(path), place)) >= 0)
	{
		const RelOptInfo *outer =
			place < root->simple_rel_array_size ? root->simple_rel_array[place] : NULL;

		if (outer != NULL && outer->rows > 0 && (probes == 0 || outer->rows < probes))
			probes = outer->rows;
	}
	return Max(probes, 1);
}

static Cost
filter_cost(PlannerInfo *root, Path *path, const IndexPath *index_path)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell,
			list_concat_copy(index_path->indexinfo->indrestrictinfo, path->param_info->ppi_clauses))
	{
		QualCost one;

		if (is_redundant_with_indexclauses(lfirst(cell), index_path->indexclauses))
			continue;
		cost_qual_eval_node(&one, lfirst(cell), root);
		cost += one.per_tuple;
	}
	return cost;
}

/*
 * Returns the cost of reading `met` of a relation's pages.  As in a bitmap scan, the reads become
 * more nearly sequential as their share grows.
 */
static Cost
pages_cost(double met, double pages)
{
	return met *
		   (random_page_cost - (random_page_cost - seq_page_cost) * sqrt(met / Max(pages, 1)));
}

static double
hits_expected(const IndexPath *path)
{
	return Max(path->indexselectivity * path->path.parent->tuples, 1);
}

static double
hits_at_worst(const IndexPath *path)
{
	return Max(Min(hits_expected(path) * WORST_GUESS, path->path.parent->tuples), 1);
}

/* Would a batch beat a hash or merge join on the path's equalities, however many hits it has? */
static bool
beats_equality_join(PlannerInfo *root, const Path *path, const IndexPath *index_path,
					const Conditions *conditions)
{
	List *equalities = NIL;
	int indexed = 0;
	double pairs;
	ListCell *cell;

	foreach(cell, path->param_info->ppi_clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		if (!clause->can_join ||
			(clause->mergeopfamilies == NIL && !OidIsValid(clause->hashjoinoperator)))
			continue;
		equalities = lappend(equalities, clause);
		indexed += is_redundant_with_indexclauses(clause, index_path->indexclauses);
	}
	if (equalities == NIL)
		return true;
	if (indexed == list_length(index_path->indexclauses))
		return false;
	pairs = path->parent->rows *
			clauselist_selectivity(root, equalities, (int) path->parent->relid, JOIN_INNER, NULL);
	/* Where the index tests the equalities, its hits are among the other join's pairs. */
	if (indexed == list_length(equalities) && !conditions->loose)
		return pairs >= PAIRS_A_PROBE;
	return pairs >= PAIRS_A_PROBE + PAIRS_A_HIT * hits_at_worst(index_path);
}

static bool
has_btree_lookup(const RelOptInfo *relation)
{
	ListCell *cell;

	foreach(cell, relation->pathlist)
	{
		const IndexPath *path = index_path_of(lfirst(cell));

		if (path != NULL && path->indexclauses != NIL &&
			(path->indexinfo->relam == BTREE_AM_OID || path->indexinfo->relam == HASH_AM_OID))
			return true;
	}
	return false;
}

/*
 * Prices one probe of a batch of `probes`, and gives the path that cost if it is lower.  Returns
 * whether it was.  `flat` says that every leaf is searched, as among sets.
 */
static bool
path_recost(PlannerInfo *root, Path *path, const IndexPath *index_path, double probes, double hits,
			bool flat)
{
	const RelOptInfo *relation = path->parent;
	const IndexOptInfo *index = index_path->indexinfo;
	double images = flat ? index->pages
						 : pages_met(Max(index->pages, 1),
									 probes * (1 + hits * index->pages / Max(index->tuples, 1)));
	double heap_share = path->pathtype == T_IndexOnlyScan ? 1 - relation->allvisfrac : 1;
	double heap_pages = pages_met(Max(relation->pages * heap_share, 1), probes * hits * heap_share);
	Cost shared = pages_cost(images, index->pages) + images * OPERATORS_A_PAGE * cpu_operator_cost +
				  pages_cost(heap_pages, relation->pages);
	Cost startup =
		(OPERATORS_A_ROW + OPERATORS_A_STOCK_PROBE * calibrated_probe_share()) * cpu_operator_cost;
	Cost total = startup +
				 hits * (OPERATORS_A_HIT * cpu_operator_cost + cpu_tuple_cost +
						 filter_cost(root, path, index_path)) +
				 path->rows * path->pathtarget->cost.per_tuple;

	total +=
		shared / probes + (flat ? index->tuples * OPERATORS_A_SIGNATURE * cpu_operator_cost : 0);
	if (batching_mode == MODE_FORCE)
	{
		startup *= FORCED_SHARE;
		total *= FORCED_SHARE;
	}
	if (total >= path->total_cost)
		return false;
	/* A bitmap scan's stock probes would build the whole bitmap before their first row. */
	path->startup_cost = Min(path->startup_cost, IsA(path, BitmapHeapPath) ? total : startup);
	path->total_cost = total;
	return true;
}

static bool
join_path_recost(PlannerInfo *root, Path *path, const IndexPath *index_path, bool has_rival)
{
	double probes = probes_expected(root, path);
	Conditions conditions;

	if ((batching_mode != MODE_FORCE && probes <= FEWEST_PROBES) ||
		path_window(index_path, &conditions) != WINDOW_OTHER)
		return false;
	if (batching_mode == MODE_FORCE)
		return path_recost(root, path, index_path, probes, hits_expected(index_path), false);
	return beats_equality_join(root, path, index_path, &conditions) &&
		   path_recost(root, path, index_path, probes,
					   (has_rival ? hits_at_worst : hits_expected)(index_path), conditions.flat);
}

static bool
has_array(const IndexPath *path)
{
	ListCell *cell;

	foreach(cell, path->indexclauses)
		if (IsA(lfirst_node(IndexClause, cell)->rinfo->clause, ScalarArrayOpExpr))
			return true;
	return false;
}

/* Could the query stop early, or take its order from another path and then stop? */
static bool
may_stop_early(const PlannerInfo *root, const RelOptInfo *relation)
{
	ListCell *cell;

	if (root->tuple_fraction <= 0)
		return false;
	foreach(cell, relation->pathlist)
		if (((Path *) lfirst(cell))->pathkeys != NIL)
			return true;
	return root->parse->sortClause == NIL && !root->parse->hasAggs;
}

/*
 * Takes most of the exact tests' cost off a lone scan of many rows, which
 * would otherwise be shared among workers and compiled.  Returns whether it did.
 */
static bool
exact_tests_recost(PlannerInfo *root, Path *path, const IndexPath *index_path)
{
	Conditions conditions;
	Cost saved = 0;
	ListCell *cell;

	if (path->param_info != NULL || path->parent->rows < FEWEST_LONE_ROWS ||
		index_path->indexorderbys != NIL || may_stop_early(root, path->parent))
		return false;
	foreach(cell, index_path->indexclauses)
	{
		RestrictInfo *test = lfirst_node(IndexClause, cell)->rinfo;
		QualCost cost;

		if (!lfirst_node(IndexClause, cell)->lossy ||
			!filter_tests_shapes(list_make1(test->clause)))
			continue;
		cost_qual_eval_node(&cost, (Node *) test, root);
		saved = Max(saved, cost.per_tuple * (1 - EXACT_TEST_SHARE) * hits_expected(index_path));
	}
	if (saved == 0 || path_window(index_path, &conditions) == WINDOW_NONE)
		return false;
	path->total_cost = Max(path->total_cost - saved, path->startup_cost);
	return true;
}

/*
 * Discounts a path that has no outer relation or is ordered by distance.  It runs once, or in a
 * sub-select whose number of executions is not known here.  Returns whether it was discounted.
 */
static bool
lone_path_recost(PlannerInfo *root, Path *path, const IndexPath *index_path, bool has_rival)
{
	Conditions conditions;
	Cost saved = index_path->indextotalcost * (1 - ARRAY_SHARE);

	if (batching_mode == MODE_FORCE && path_window(index_path, &conditions) != WINDOW_NONE)
	{
		path->startup_cost *= FORCED_SHARE;
		path->total_cost *= FORCED_SHARE;
		return true;
	}
	if (!has_array(index_path))
		return !has_rival && exact_tests_recost(root, path, index_path);
	if (has_rival || path_window(index_path, &conditions) != WINDOW_ARRAY ||
		array_is_short(clause_operand(linitial(conditions.tests))))
		return false;
	path->startup_cost -= saved;
	path->total_cost -= saved;
	return true;
}

static int
path_compare(const ListCell *a, const ListCell *b)
{
	return compare_path_costs(lfirst(a), lfirst(b), TOTAL_COST);
}

bool
paths_recost(PlannerInfo *root, RelOptInfo *relation, Discounts *discounts)
{
	bool any = false, lowered = false;
	ListCell *cell;

	foreach(cell, relation->pathlist)
	{
		Path *path = lfirst(cell);
		const IndexPath *index_path = index_path_of(path);
		Oid index;

		if (index_path == NULL || index_path->indexinfo->relam != GIST_AM_OID ||
			index_path->indexinfo->hypothetical)
			continue;
		if (!gpugist_is_installed())
			return false;
		any = true;
		index = index_path->indexinfo->indexoid;
		if (!discounts->allowed || PATH_IS_DISABLED(path) ||
			list_member_oid(discounts->barred, index))
			continue;
		if (path->param_info == NULL || index_path->indexorderbys != NIL
				? lone_path_recost(root, path, index_path, has_btree_lookup(relation))
				: join_path_recost(root, path, index_path, has_btree_lookup(relation)))
		{
			discounts->given = lappend_oid(discounts->given, index);
			lowered = true;
		}
	}
	if (lowered)
		list_sort(relation->pathlist, path_compare);
	return any;
}

static bool
index_is_gist(Oid index)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(index));
	bool is_gist = HeapTupleIsValid(row) && ((Form_pg_class) GETSTRUCT(row))->relam == GIST_AM_OID;

	if (HeapTupleIsValid(row))
		ReleaseSysCache(row);
	return is_gist;
}

static bool
table_may_have_gist(Oid oid)
{
	Relation table = relation_open(oid, NoLock);
	bool may = table->rd_rel->relhassubclass;
	ListCell *cell;

	foreach(cell, table->rd_rel->relhasindex ? RelationGetIndexList(table) : NIL)
		may = may || index_is_gist(lfirst_oid(cell));
	relation_close(table, NoLock);
	return may;
}

/*
 * Could the query scan a GiST index?  A user's function in FROM might, because an SQL function can
 * be inlined with its own tables.
 */
static bool
query_may_use_gist(const Query *query)
{
	ListCell *cell, *item;

	if (query->hasSubLinks || query->cteList != NIL)
		return true;
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY
				? query_may_use_gist(entry->subquery)
				: entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
					  entry->relid >= FirstNormalObjectId && table_may_have_gist(entry->relid))
			return true;
		foreach(item, entry->functions)
		{
			const FuncExpr *call = (FuncExpr *) lfirst_node(RangeTblFunction, item)->funcexpr;

			if (IsA(call, FuncExpr) && call->funcid >= FirstNormalObjectId)
				return true;
		}
	}
	return false;
}

static bool
tests_array_or_shapes(Node *node, void *unused)
{
	return node != NULL && (IsA(node, ScalarArrayOpExpr) ||
							(IsA(node, FuncExpr) && filter_tests_shapes(list_make1(node))) ||
							expression_tree_walker(node, tests_array_or_shapes, NULL));
}

bool
query_may_be_discounted(Query *query)
{
	bool one_table = list_length(query->rtable) == 1 && !query->hasSubLinks &&
					 query->cteList == NIL &&
					 linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION;

	return (!one_table || tests_array_or_shapes((Node *) query->jointree, NULL)) &&
		   query_may_use_gist(query);
}
