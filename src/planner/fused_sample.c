/*
 * The selectivity of a spatial join is often a thousand times too high.  So before a few rows are
 * taken to meet much of a large table, some of their boxes are laid over the root of its index.
 * That shows too few where rows lie in clusters, so they are also tested against some of its rows.
 */
#include "postgres.h"

#include <math.h>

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
#include "common/memory.h"
#include "compat.h"
#include "opclass/shapes.h"
#include "planner/fused.h"
#include "tree/root.h"

#define OUTER_PAGES 16
#define OUTER_ROWS 64
#define INNER_PAGES 32
#define INNER_ROWS 512

/* Each of these takes a search of the TOAST table. */
#define MOST_TOASTED 64

typedef struct Sampler
{
	Relation heap;
	AttrNumber attribute;
	const Column *column;
	const GgOperator *op;
	TupleTableSlot *slot;
	GgBox boxes[INNER_ROWS];
	int box_count, row_count, toasted_count;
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
	for (int i = 0; i < rows && sampler->toasted_count < MOST_TOASTED; i++)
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
		sampler->toasted_count +=
			!is_null &&
			TupleDescAttr(RelationGetDescr(sampler->heap), sampler->attribute - 1)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(value));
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

/* Returns NULL if the column's table may not be sampled. */
static Sampler *
table_sample(PlannerInfo *root, const Var *column, const Column *class, const GgOperator *op,
			 int most_pages, int rows)
{
	const RangeTblEntry *table = planner_rt_fetch(column->varno, root);
	BlockNumber pages, sampled;
	Sampler *sampler;

	if (key_is_computed(column) || !may_sample(table))
		return NULL;
	sampler = batch_array(sizeof(Sampler));
	*sampler = (Sampler){table_open(table->relid, NoLock), column->varattno, class, op};
	sampler->slot = table_slot_create(sampler->heap, NULL);
	pages = table_has_segments(sampler->heap) ? RelationGetNumberOfBlocks(sampler->heap) : 0;
	sampled = Min(pages, (BlockNumber) most_pages);
	for (uint64 i = 0; i < sampled; i++)
		page_sample(sampler, (BlockNumber) (i * pages / sampled), rows / (int) sampled);
	ExecDropSingleTupleTableSlot(sampler->slot);
	table_close(sampler->heap, NoLock);
	return sampler;
}

/* Returns the share of pairs that meet, less two standard deviations. */
static double
pairs_share(const Sampler *outer, const Sampler *inner)
{
	int met = 0;

	for (const GgBox *a = outer->boxes; a < outer->boxes + outer->box_count; a++)
		for (const GgBox *b = inner->boxes; b < inner->boxes + inner->box_count; b++)
			met +=
				(a->xlo <= b->xhi) & (b->xlo <= a->xhi) & (a->ylo <= b->yhi) & (b->ylo <= a->yhi);
	return (met - 2 * sqrt(met)) / Max(outer->row_count * inner->row_count, 1);
}

double
hits_sample(PlannerInfo *root, const JoinCondition *condition, int outer_argument,
			bool reads_inner_rows)
{
	ColumnIndex index = condition->indexes[!outer_argument];
	Layout *layout = index.index != NULL ? layout_of_index(index.index->indexoid, NULL) : NULL;
	Oid operator= outer_argument == 1 ? condition->operator: get_commutator(condition->operator);
	const Const *distance = (Const *) condition->distance;
	const Sampler *inner = NULL;
	Sampler *outer;

	if (layout == NULL || layout->plane == NULL ||
		(outer = table_sample(root, condition->arguments[outer_argument], layout->columns,
							  OidIsValid(operator) ? column_operator(layout->columns, operator)
												   : layout->plane->operators,
							  OUTER_PAGES, OUTER_ROWS)) == NULL)
		return 0;
	for (GgBox *box = outer->boxes; distance != NULL && IsA(distance, Const) &&
									!distance->constisnull && box < outer->boxes + outer->box_count;
		 box++)
	{
		double reach = DatumGetFloat8(distance->constvalue);

		*box =
			round_outward(box->xlo - reach, box->ylo - reach, box->xhi + reach, box->yhi + reach);
	}
	/* An operator's right side may be of another type than its keys; a function's is not. */
	if (reads_inner_rows && !OidIsValid(operator))
		inner = table_sample(root, condition->arguments[!outer_argument], layout->columns,
							 outer->op, INNER_PAGES, INNER_ROWS);
	return fmax(boxes_share(outer, index.index->indexoid, layout),
				inner != NULL ? pairs_share(outer, inner) : 0);
}
