/*
 * What a probe costs in a batch.  Probes, images, heap pages and hits are priced apart: pages are
 * paid for once and shared by all the probes, which is what decides the direction of a join.
 *
 * The selectivity of a spatial condition is often a guess.  So a path that could displace a hash
 * join, a merge join or a B-tree lookup gets a discount only if it wins with far more hits.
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
#include "opclass/function.h"
#include "planner/planner.h"
#include "dispatch/cost_model.h"

/* In units of cpu_operator_cost.  The search of a stock probe tests four pages of keys. */
#define OPERATORS_A_STOCK_PROBE 520
#define OPERATORS_A_ROW 20
#define OPERATORS_A_HIT 2
#define OPERATORS_A_PAGE 40
#define OPERATORS_A_SIGNATURE 0.01 /* a search among sets tests every one */

/* How far a selectivity may be too low. */
#define WORST_GUESS 1000

/* What a batched probe and a hit cost, in the pairs that a hash join tests in the same time. */
#define PAIRS_A_PROBE 32
#define PAIRS_A_HIT 4

/* Of the index's part in a bitmap scan, when the elements of an array are searched as a batch. */
#define ARRAY_SHARE 0.1

/* So that a join which can be batched beats any that cannot. */
#define FORCED_SHARE 0.001

static IndexPath *
index_path_of(Path *path)
{
	if (IsA(path, BitmapHeapPath))
		path = ((BitmapHeapPath *) path)->bitmapqual;
	return IsA(path, IndexPath) ? (IndexPath *) path : NULL;
}

/* WINDOW_NONE if it cannot be batched; a distance counts as a window. */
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

/* As PostgreSQL guesses: the rows of the smallest relation that feeds the scan. */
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

/* As for a bitmap scan: the more of a relation is read, the more nearly in sequence. */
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

/* Returns whether it has lowered the cost. */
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
	/* Its stock probes would build a whole bitmap for their first row. */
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

/* What runs once, or under a sub-select whose number of runs is not known here. */
static bool
lone_path_recost(Path *path, const IndexPath *index_path, bool has_rival)
{
	Conditions conditions;
	Cost saved = index_path->indextotalcost * (1 - ARRAY_SHARE);

	if (batching_mode == MODE_FORCE && path_window(index_path, &conditions) != WINDOW_NONE)
	{
		path->startup_cost *= FORCED_SHARE;
		path->total_cost *= FORCED_SHARE;
		return true;
	}
	if (has_rival || !has_array(index_path) ||
		path_window(index_path, &conditions) != WINDOW_ARRAY ||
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
				? lone_path_recost(path, index_path, has_btree_lookup(relation))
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

/* An SQL function may be inlined, and then brings its own tables. */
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
tests_array(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, ScalarArrayOpExpr) || expression_tree_walker(node, tests_array, NULL));
}

bool
query_may_be_discounted(Query *query)
{
	bool one_table = list_length(query->rtable) == 1 && !query->hasSubLinks &&
					 query->cteList == NIL &&
					 linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION;

	return (!one_table || tests_array((Node *) query->jointree, NULL)) && query_may_use_gist(query);
}
