/* Plans how a join node reads one side: as the segments of its tables, or as the rows of a plan. */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "columns/heap_segments.h"
#include "fused/condition.h"
#include "fused/program.h"
#include "planner/fused.h"
#include "planner/fused_times.h"

#define MOST_POINT_BYTES 48
#define BYTES_A_KEY_ROW 40       /* with an input or two */
#define MOST_ONE_BLOCK_BYTES 280 /* of a value that takes a PackedPoint's room */
#define BYTES_A_LARGER_SHAPE 1000
#define PREPARED_GROWTH 2.5

static bool
returns_only_columns(const RelOptInfo *relation)
{
	ListCell *cell;

	foreach(cell, relation->reltarget->exprs)
		if (!IsA(lfirst(cell), Var) || ((Var *) lfirst(cell))->varattno <= 0)
			return false;
	return true;
}

/* A test that runs for each distinct number or time may well run for each row. */
static bool
filter_is_quick(List *filter)
{
	Program *program = program_create(NULL);
	bool is_quick = program_add_scan_filter(program, GG_PROBE_SIDE, filter);

	for (const Input *input = program->inputs;
		 input < program->inputs + program->input_counts[GG_PROBE_SIDE]; input++)
		is_quick &= input->use != USE_LOOKUP || input->column->vartype == BOOLOID ||
					!get_typbyval(input->column->vartype);
	return is_quick;
}

/*
 * Adds a table to the side, and returns its sequential scan; or NULL if it has no segments.  A scan
 * with a sub-plan must run as a plan, since it may get a look-ahead.
 */
static Path *
table_add(PlannerInfo *root, RelOptInfo *relation, int key_place, SidePlan *side)
{
	const RangeTblEntry *entry =
		IS_SIMPLE_REL(relation) ? planner_rt_fetch(relation->relid, root) : NULL;
	List *filter = extract_actual_clauses(relation->baserestrictinfo, false);
	bool has_segments;
	Relation heap;

	if (entry == NULL || entry->rtekind != RTE_RELATION || entry->inh ||
		entry->tablesample != NULL || !returns_only_columns(relation) ||
		list_length(filter) != list_length(relation->baserestrictinfo) ||
		contain_subplans((Node *) filter))
		return NULL;
	heap = table_open(entry->relid, NoLock);
	has_segments = table_has_segments(heap);
	if (has_segments)
	{
		side->scanned += relation->tuples;
		side->pages += relation->pages;
		side->shared += table_shares_segments(heap) ? relation->tuples * relation->allvisfrac : 0;
		side->key_bytes +=
			relation->tuples *
			column_mean_bytes(
				heap, list_nth_node(Var, relation->reltarget->exprs, key_place - 1)->varattno);
		if (filter != NIL)
			side->filter_ns += relation->tuples *
							   (filter_is_quick(filter)
									? NS_A_FUSED_FILTER
									: NS_A_FETCH + cost_ns(relation->baserestrictcost.per_tuple));
	}
	table_close(heap, NoLock);
	return has_segments ? create_seqscan_path(root, relation, NULL, 0) : NULL;
}

static Path *
tables_add(PlannerInfo *root, RelOptInfo *relation, int key_place, SidePlan *side)
{
	const AppendPath *append = (AppendPath *) relation->cheapest_total_path;
	List *scans = NIL;
	ListCell *cell;

	if (!IsA(append, AppendPath))
		return table_add(root, relation, key_place, side);
	foreach(cell, append->subpaths)
	{
		scans = lappend(scans, table_add(root, ((Path *) lfirst(cell))->parent, key_place, side));
		if (llast(scans) == NULL)
			return NULL;
	}
	return (Path *) create_append_path(root, relation, scans, NIL, NIL, NULL, 0, false, -1);
}

static double
row_image_ns(const SidePlan *side)
{
	return NS_TO_IMAGE_A_ROW +
		   (side->spec.has_points ? 0 : NS_TO_PACK_A_SHAPE + NS_TO_PACK_A_BYTE * side->key_bytes);
}

double
side_ns(const SidePlan *side, double at_hand)
{
	return side->scanned * (side->filter_ns + (1 - at_hand) * row_image_ns(side)) +
		   (side->spec.reads_heap ? 0
								  : side->rows * (NS_TO_COPY_A_ROW + side->keys_ns) +
										cost_ns(side->path->total_cost));
}

/* A column without statistics, or one that is no table's, is taken to be as wide as its row. */
static void
key_describe(SidePlan *side, const Var *key, const JoinCondition *condition)
{
	const ValueReader *reader =
		condition->test == GG_TEST_GEOMETRY  ? exact_function(condition->function)->readers[0]
		: condition->test == GG_TEST_NEAREST ? nearest_reader(condition->function)
											 : NULL;
	const RelOptInfo *relation = side->relation;
	int32 srid;

	if (side->key_bytes == 0)
		side->key_bytes = Max(relation->reltarget->width,
							  relation->pages * (double) BLCKSZ / Max(relation->tuples, 1) - 40);
	side->spec.has_points = reader == NULL || side->key_bytes <= MOST_POINT_BYTES ||
							reader->holds_points(key->vartypmod, &srid);
	side->spec.row_bytes = BYTES_A_KEY_ROW;
	if (!side->spec.has_points)
		side->spec.row_bytes +=
			side->key_bytes <= MOST_ONE_BLOCK_BYTES
				? (int) sizeof(PackedPoint)
				: (int) Min(BYTES_A_LARGER_SHAPE + PREPARED_GROWTH * side->key_bytes, 1e9);
}

static double
keys_ns(PlannerInfo *root, const RelOptInfo *relation, const JoinCondition *condition)
{
	double ns = 0;
	ListCell *cell;

	foreach(cell, condition->computed_keys != NIL ? condition_keys(condition) : NIL)
	{
		QualCost cost;

		cost_qual_eval_node(&cost, (Node *) key_expression(condition, lfirst(cell)), root);
		if (bms_is_member(lfirst_node(Var, cell)->varno, relation->relids))
			ns += Min(cost_ns(cost.per_tuple), MOST_NS_A_KEY);
	}
	return ns;
}

/*
 * A selective index, say, makes it cheaper to take the rows from PostgreSQL's own plan.  Where few
 * images can be cached, no guess at what a filter keeps is set against an index or the host's time.
 */
SidePlan
side_plan(PlannerInfo *root, RelOptInfo *relation, const Var *key, const JoinCondition *condition)
{
	SidePlan heap = {relation, .rows = relation->rows}, copies;
	int key_place = column_find(relation->reltarget->exprs, key);

	heap.path = key_place > 0 ? tables_add(root, relation, key_place, &heap) : NULL;
	heap.spec.reads_heap = heap.path != NULL;
	heap.key_bytes /= Max(heap.scanned, 1);
	heap.shared /= Max(heap.scanned, 1);
	heap.filter_ns /= Max(heap.scanned, 1);
	key_describe(&heap, key, condition);
	copies = (SidePlan){relation,       relation->cheapest_total_path,
						heap.spec,      .scanned = relation->rows,
						relation->rows, heap.key_bytes};
	copies.keys_ns = keys_ns(root, relation, condition);
	copies.spec.reads_heap = false;
	copies.spec.row_bytes += relation->reltarget->width;
	if (heap.path == NULL ||
		(batching_mode == MODE_AUTO && condition->test != GG_TEST_NEAREST &&
		 ((heap.shared < 0.5 &&
		   (heap.filter_ns >= NS_A_FETCH ||
			(heap.filter_ns > 0 && copies.path->pathtype != heap.path->pathtype))) ||
		  side_ns(&copies, 0) < (side_ns(&heap, 0) + 3 * side_ns(&heap, heap.shared)) / 4)))
		return copies;
	return heap;
}
