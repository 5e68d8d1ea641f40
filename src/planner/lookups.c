/* Scans that are seldom or never batched, but whose exact tests may be of large shapes. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "executor/tentative.h"
#include "opclass/predicates.h"
#include "planner/planner.h"

/* With smaller values, on average, the function takes about as long as the extra node. */
#define FEWEST_MEAN_BYTES 1024

/* Statistics give a toasted value the width of its pointer, so the TOAST table is counted too. */
double
column_mean_bytes(Relation heap, AttrNumber column)
{
	double bytes = get_attavgwidth(RelationGetRelid(heap), column);
	Relation toast;

	if (!OidIsValid(heap->rd_rel->reltoastrelid))
		return bytes;
	toast = table_open(heap->rd_rel->reltoastrelid, AccessShareLock);
	bytes += (double) RelationGetNumberOfBlocks(toast) * BLCKSZ / Max(heap->rd_rel->reltuples, 1);
	table_close(toast, AccessShareLock);
	return bytes;
}

static bool
holds_points(const RefineSpec *test)
{
	const ValueReader *reader = exact_function(test->function)->readers[test->inner];
	int32 srid;

	return reader->holds_points != NULL &&
		   reader->holds_points(exprTypmod((Node *) test->value), &srid);
}

/* As in scan.c, a sub-plan can neither belong to both nodes nor be told of changed parameters. */
static bool
has_subplans(const Plan *scan)
{
	const IndexScan *plain = IsA(scan, IndexScan) ? (const IndexScan *) scan : NULL;

	return contain_subplans((Node *) list_make4(
		scan->targetlist, scan->qual,
		plain != NULL ? plain->indexqual : ((const BitmapHeapScan *) scan)->bitmapqualorig,
		plain != NULL ? plain->indexorderby : NIL));
}

RefineSpec
lookup_test(const Scan *scan, Relation heap)
{
	RefineSpec test = stand_in_find(scan->plan.qual);

	if (!OidIsValid(test.function) || holds_points(&test) ||
		column_mean_bytes(heap, ((Var *) test.value)->varattno) < FEWEST_MEAN_BYTES)
		return (RefineSpec){InvalidOid};
	return test;
}

void
lookup_assist(Rewrite *rewrite, Plan **slot, Place place)
{
	Scan *scan = (Scan *) *slot;
	RefineSpec test;
	Bitmapset *columns;
	Relation heap;

	if (!(IsA(scan, IndexScan) || IsA(scan, BitmapHeapScan)) || place.pinned ||
		scan->plan.parallel_aware || scan->plan.qual == NIL || has_subplans(&scan->plan))
		return;
	columns = columns_read((Node *) scan->plan.targetlist, (int) scan->scanrelid);
	heap = table_open(rt_fetch(scan->scanrelid, rewrite->statement->rtable)->relid, NoLock);
	test = lookup_test(scan, heap);
	if (OidIsValid(test.function) && !reads_row_header(columns))
	{
		JoinSpec *spec = join_spec_make();
		CustomScan *replay = custom_scan_over(rewrite, *slot, &replay_methods, spec);

		spec->stays_stock = spec->has_stand_in = true;
		spec->link = NO_FEED;
		spec->refine = test;
		spec->columns = columns_list(columns, RelationGetNumberOfAttributes(heap));
		replay->scan.scanrelid = scan->scanrelid;
		replay->scan.plan.targetlist = scan->plan.targetlist;
		replay_install(rewrite, replay, slot, place);
	}
	table_close(heap, NoLock);
}

static bool
surprise_find(Node *node, void *unused)
{
	const Const *constant = (const Const *) node;

	if (node == NULL || !IsA(node, Const))
		return node != NULL &&
			   (IsA(node, Param) || expression_tree_walker(node, surprise_find, NULL));
	return !constant->constisnull && constant->constlen == -1 &&
		   toast_raw_datum_size(constant->constvalue) >= FEWEST_HEAVY_BYTES;
}

bool
operands_may_surprise(Node *operands)
{
	return surprise_find(operands, NULL);
}

/* A parameter that only some probes read may stand for a sub-select that must not run. */
static bool
inputs_collect(Node *node, void *inputs)
{
	if (node == NULL)
		return false;
	if ((IsA(node, Param) || IsA(node, Const)) && get_typlen(exprType(node)) == -1)
		*(List **) inputs = list_append_unique(*(List **) inputs, node);
	return evaluates_every_argument(node) && expression_tree_walker(node, inputs_collect, inputs);
}

List *
operands_inputs(List *operands)
{
	List *inputs = NIL;

	inputs_collect((Node *) operands, &inputs);
	return inputs;
}
