#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "admin/columns.h"
#include "columns/heap_segments.h"
#include "fused/keys.h"
#include "refine/geodetic.h"
#include "tree/root.h"

/* Returns the form in which exact tests take a column, on the spheroid if on any; or NULL. */
static const ColumnForm *
function_form(Form_pg_attribute attribute)
{
	Oid function = attribute->attisdropped ? InvalidOid : distance_test_of(attribute->atttypid);
	const ValueReader *reader = OidIsValid(function) ? exact_function(function)->readers[0] : NULL;
	Operand operand = {0};

	if (reader == NULL || reader->spheroid == NULL)
		return reader != NULL ? plane_keys_form(reader) : NULL;
	if (!reader->holds_points(attribute->atttypmod, &operand.srid))
		return NULL;
	return sphere_keys_form(reader, spheroid_look_up(function, reader, &operand), operand.srid);
}

/* Returns the form in which a class's operator for overlap takes a column, or else its first. */
static const ColumnForm *
operator_form(Layout *layout, Relation index, int place)
{
	const Column *column = &layout->columns[place];
	const GgOperator *op;

	if (column->opclass == NULL ||
		(column->opclass->family != GG_PLANE && column->opclass->family != GG_INTERVALS) ||
		!column_open(layout, index, place))
		return NULL;
	for (op = column->opclass->operators; op->strategy != 0; op++)
		if (op->relation == GG_OVERLAPS)
			return class_keys_form(column, op);
	return class_keys_form(column, column->opclass->operators);
}

/* Gives a form to each column of an index that has none.  Those may point into its cache entry. */
static void
index_forms_add(Relation index, const ColumnForm **forms)
{
	Layout *layout = layout_of_index(RelationGetRelid(index), NULL);

	for (int place = 0; layout != NULL && place < layout->column_count; place++)
	{
		AttrNumber column = index->rd_index->indkey.values[place];

		if (column > 0 && forms[column - 1] == NULL)
			forms[column - 1] = operator_form(layout, index, place);
	}
}

static void
images_make(Relation table, const ColumnForm **forms)
{
	ScanCounters counts = {0};
	HeapSegments *scan = heap_segments_begin(table, GetActiveSnapshot(), &counts);

	for (uint32 run = 0; run < heap_run_count(scan); run++)
	{
		Segment *segment = heap_run_shared(scan, run);

		if (segment == NULL)
			continue;
		for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
			if (forms[i] != NULL)
				segment_column(segment, (AttrNumber) (i + 1), forms[i]);
		segment_free(segment);
	}
	heap_segments_end(scan);
	for (int i = 0; i < COUNT_KINDS; i++)
		totals_add(i, counts.of[i]);
}

bool
columns_prewarm(Oid oid)
{
	Relation table = relation_open(oid, NoLock);
	int count = RelationGetNumberOfAttributes(table);
	const ColumnForm **forms = palloc0(count * sizeof(const ColumnForm *));
	List *indexes = NIL;
	bool has_keys = false;
	ListCell *cell;

	if (table_shares_segments(table))
	{
		for (int i = 0; i < count; i++)
			forms[i] = function_form(TupleDescAttr(RelationGetDescr(table), i));
		foreach(cell, RelationGetIndexList(table))
			if (layout_of_index(lfirst_oid(cell), NULL) != NULL &&
				get_index_isvalid(lfirst_oid(cell)))
				indexes = lappend(indexes, index_open(lfirst_oid(cell), AccessShareLock));
		foreach(cell, indexes)
			index_forms_add(lfirst(cell), forms);
	}
	for (int i = 0; i < count; i++)
		has_keys |= forms[i] != NULL;
	if (has_keys)
		images_make(table, forms);
	foreach(cell, indexes)
		index_close(lfirst(cell), NoLock);
	relation_close(table, NoLock);
	return has_keys;
}
