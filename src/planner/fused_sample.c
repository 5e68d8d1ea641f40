/*
 * The selectivity of a spatial join is often a thousand times too high.  So before a few rows are
 * taken to meet much of a large table, some of their boxes are laid over the root of its index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "columns/heap_segments.h"
#include "opclass/shapes.h"
#include "planner/fused.h"
#include "tree/root.h"

#define SAMPLED_PAGES 16
#define SAMPLED_ROWS 48

typedef struct Sampler
{
	Relation heap;
	AttrNumber attribute;
	const Column *column;
	const GgOperator *op;
	TupleTableSlot *slot;
	GgBox boxes[SAMPLED_ROWS];
	int box_count, row_count;
} Sampler;

static OffsetNumber
page_lines(Relation heap, BlockNumber block)
{
	Buffer buffer = ReadBuffer(heap, block);
	OffsetNumber lines;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	lines = PageGetMaxOffsetNumber(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return lines;
}

static void
page_sample(Sampler *sampler, BlockNumber block, int rows)
{
	OffsetNumber lines = page_lines(sampler->heap, block);

	rows = Min(rows, lines);
	for (int i = 0; i < rows; i++)
	{
		ItemPointerData place;
		bool is_null;
		GgShape shape;
		Datum value;

		ItemPointerSet(&place, block, FirstOffsetNumber + i * lines / rows);
		if (!table_tuple_fetch_row_version(sampler->heap, &place, GetActiveSnapshot(),
										   sampler->slot))
			continue;
		sampler->row_count++;
		value = slot_getattr(sampler->slot, sampler->attribute, &is_null);
		shape_clear(&shape, GG_PLANE);
		if (!is_null && sampler->op->probe(&sampler->column->info, value, &shape))
			sampler->boxes[sampler->box_count++] = shape.box;
	}
}

/* What the sample shows must not reach a role that may not read the rows, even as a plan. */
static bool
may_sample(const RangeTblEntry *table)
{
	return table->rtekind == RTE_RELATION && !table->inh &&
		   table->relkind != RELKIND_FOREIGN_TABLE && ActiveSnapshotSet() &&
		   pg_class_aclcheck(table->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(table->relid, InvalidOid, true) != RLS_ENABLED;
}

static double
boxes_share(const Sampler *sampler, Oid oid, Layout *layout)
{
	Relation index = index_open(oid, NoLock);
	double share = layout_open(layout, index)
					   ? root_share(index, layout, sampler->boxes, sampler->box_count)
					   : 0;

	index_close(index, NoLock);
	return share / Max(sampler->row_count, 1);
}

double
hits_sample(PlannerInfo *root, const Var *column, ColumnIndex index, Oid operator)
{
	const RangeTblEntry *table = planner_rt_fetch(column->varno, root);
	Layout *layout = index.index != NULL ? layout_of_index(index.index->indexoid, NULL) : NULL;
	Sampler sampler = {.attribute = column->varattno};
	BlockNumber pages, sampled;

	if (layout == NULL || layout->plane == NULL || key_is_computed(column) || !may_sample(table))
		return 0;
	sampler.column = layout->columns;
	sampler.op =
		OidIsValid(operator) ? column_operator(sampler.column, operator) : layout->plane->operators;
	sampler.heap = table_open(table->relid, NoLock);
	sampler.slot = table_slot_create(sampler.heap, NULL);
	pages = table_has_segments(sampler.heap) ? RelationGetNumberOfBlocks(sampler.heap) : 0;
	sampled = Min(pages, SAMPLED_PAGES);
	for (uint64 i = 0; i < sampled; i++)
		page_sample(&sampler, (BlockNumber) (i * pages / sampled), (int) (SAMPLED_ROWS / sampled));
	ExecDropSingleTupleTableSlot(sampler.slot);
	table_close(sampler.heap, NoLock);
	return boxes_share(&sampler, index.index->indexoid, layout);
}
