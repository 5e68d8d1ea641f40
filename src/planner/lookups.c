/* Scans that are not batched, but whose exact test gains by shared prepared geometries. */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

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

void
lookup_assist(Rewrite *rewrite, Plan **slot, Place place)
{
	Scan *scan = (Scan *) *slot;
	RefineSpec test;
	Bitmapset *columns;
	Relation heap;

	if (!(IsA(scan, IndexScan) || IsA(scan, BitmapHeapScan)) || place.pinned ||
		scan->plan.parallel_aware)
		return;
	test = stand_in_find(scan->plan.qual);
	if (!OidIsValid(test.function) || holds_points(&test) || has_subplans(&scan->plan))
		return;
	columns = columns_read((Node *) scan->plan.targetlist, (int) scan->scanrelid);
	heap = table_open(rt_fetch(scan->scanrelid, rewrite->statement->rtable)->relid, NoLock);
	if (!reads_row_header(columns) &&
		column_mean_bytes(heap, ((Var *) test.value)->varattno) >= FEWEST_MEAN_BYTES)
	{
		JoinSpec *spec = join_spec_make();
		CustomScan *replay = custom_scan_over(rewrite, *slot, &replay_methods, spec);

		spec->stays_stock = true;
		spec->link = NO_FEED;
		spec->refine = test;
		spec->columns = columns_list(columns, RelationGetNumberOfAttributes(heap));
		replay->scan.scanrelid = scan->scanrelid;
		replay->scan.plan.targetlist = scan->plan.targetlist;
		replay_install(rewrite, replay, slot, place);
	}
	table_close(heap, NoLock);
}
