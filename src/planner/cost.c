/*
 * What a probe costs in a batch.  Probes, images, heap pages and hits are priced apart: pages are
 * paid for once and shared by all the probes, which is what decides the direction of a join.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_am.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/rel.h"

#include "compat.h"
#include "opclass/function.h"
#include "planner/planner.h"
#include "search/knowledge.h"

/* In units of cpu_operator_cost.  The search of a stock probe tests four pages of keys. */
#define OPERATORS_A_STOCK_PROBE 520
#define OPERATORS_A_ROW 20
#define OPERATORS_A_HIT 2
#define OPERATORS_A_PAGE 40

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

static void
path_recost(PlannerInfo *root, Path *path, const IndexPath *index_path, double probes)
{
	const RelOptInfo *relation = path->parent;
	const IndexOptInfo *index = index_path->indexinfo;
	double hits = Max(index_path->indexselectivity * relation->tuples, 1);
	double images =
		pages_met(Max(index->pages, 1), probes * (1 + hits * index->pages / Max(index->tuples, 1)));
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

	total += shared / probes;
	if (batching_mode == MODE_FORCE)
	{
		startup *= FORCED_SHARE;
		total *= FORCED_SHARE;
	}
	if (total < path->total_cost)
	{
		/* Its stock probes would build a whole bitmap for their first row. */
		path->startup_cost = Min(path->startup_cost, IsA(path, BitmapHeapPath) ? total : startup);
		path->total_cost = total;
	}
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
static void
lone_path_recost(Path *path, const IndexPath *index_path)
{
	Conditions conditions;
	Cost saved = index_path->indextotalcost * (1 - ARRAY_SHARE);

	if (batching_mode == MODE_FORCE && path_window(index_path, &conditions) != WINDOW_NONE)
	{
		path->startup_cost *= FORCED_SHARE;
		path->total_cost *= FORCED_SHARE;
	}
	else if (has_array(index_path) && path_window(index_path, &conditions) == WINDOW_ARRAY &&
			 !array_is_short(clause_operand(linitial(conditions.tests))))
	{
		path->startup_cost -= saved;
		path->total_cost -= saved;
	}
}

static int
path_compare(const ListCell *a, const ListCell *b)
{
	return compare_path_costs(lfirst(a), lfirst(b), TOTAL_COST);
}

bool
paths_recost(PlannerInfo *root, RelOptInfo *relation)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, relation->pathlist)
	{
		Path *path = lfirst(cell);
		const IndexPath *index_path = index_path_of(path);
		Conditions conditions;
		double probes;

		if (index_path == NULL || index_path->indexinfo->relam != GIST_AM_OID ||
			index_path->indexinfo->hypothetical)
			continue;
		if (!gpugist_is_installed())
			return false;
		any = true;
		if (PATH_IS_DISABLED(path))
			continue;
		if (path->param_info == NULL || index_path->indexorderbys != NIL)
		{
			lone_path_recost(path, index_path);
			continue;
		}
		probes = probes_expected(root, path);
		if ((batching_mode == MODE_FORCE || probes > FEWEST_PROBES) &&
			path_window(index_path, &conditions) == WINDOW_OTHER)
			path_recost(root, path, index_path, probes);
	}
	if (any)
		list_sort(relation->pathlist, path_compare);
	return any;
}
