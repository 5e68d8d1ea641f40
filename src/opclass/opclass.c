#include "postgres.h"

#include "access/gist.h"
#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "catalog/pg_opclass.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "opclass/classes.h"
#include "opclass/function.h"

#define OPCLASS_ARRAY(name) name,

void
opclasses_register(void)
{
	static const GgOpclass *const files[] = {OPCLASS_FILES(OPCLASS_ARRAY)};

	for (size_t i = 0; i < lengthof(files); i++)
		for (const GgOpclass *opclass = files[i]; opclass->name != NULL; opclass++)
			gpugist_register_opclass(opclass);
}

static FunctionOrigin
support_origin(const Column *column, int16 number)
{
	return function_origin(get_opfamily_proc(column->family, column->info.input_type,
											 column->info.input_type, number));
}

/*
 * Returns the most recently registered adapter that fits the column, or NULL.  An adapter for a
 * later version of the API cannot be read, so it is skipped and sets *any_later.
 */
static const GgOpclass *
registered_find(const Column *column, const FunctionOrigin *consistent, bool *any_later)
{
	FunctionOrigin distance = support_origin(column, GIST_DISTANCE_PROC);

	for (const GgRegistration *known = *gpugist_registrations(); known != NULL; known = known->next)
		if (known->api_version > GPUGIST_API_VERSION)
			*any_later = true;
		else if (function_is(consistent, known->opclass->extension,
							 known->opclass->consistent_symbol) &&
				 (known->opclass->distance_symbol == NULL ||
				  function_is(&distance, known->opclass->extension,
							  known->opclass->distance_symbol)))
			return known->opclass;
	return NULL;
}

/*
 * Do the support functions that define a stored key all come from the same extension as the
 * consistent function?
 */
static bool
has_one_owner(const Column *column, const FunctionOrigin *consistent)
{
	static const int16 functions[] = {GIST_UNION_PROC, GIST_COMPRESS_PROC, GIST_DECOMPRESS_PROC,
									  GIST_FETCH_PROC, GIST_DISTANCE_PROC};

	for (size_t i = 0; i < lengthof(functions); i++)
	{
		FunctionOrigin other = support_origin(column, functions[i]);

		if (OidIsValid(other.function) &&
			(other.built_in != consistent->built_in ||
			 strcmp(NameStr(other.extension), NameStr(consistent->extension)) != 0))
			return false;
	}
	return true;
}

/* Sets the column's adapter and returns NULL, or returns why it has none. */
static const char *
column_recognise(Column *column, Oid key_type)
{
	FunctionOrigin consistent = support_origin(column, GIST_CONSISTENT_PROC);
	bool any_later = false;
	const GgOpclass *opclass = registered_find(column, &consistent, &any_later);
	const char *why_not;
	FmgrInfo loaded;
	NameData version;

	/* Loading the operator class's library may register an adapter for it. */
	if (opclass == NULL && NameStr(consistent.extension)[0] != '\0')
	{
		fmgr_info(consistent.function, &loaded);
		opclass = registered_find(column, &consistent, &any_later);
	}
	if (opclass == NULL)
		return any_later ? "its operator class is not supported, unless by an adapter that needs a "
						   "later gpugist"
						 : "its operator class is not supported";
	version = function_version(&consistent);
	if (opclass->extension != NULL &&
		strncmp(NameStr(version), opclass->version_prefix, strlen(opclass->version_prefix)) != 0)
		return psprintf("version %s of %s is not supported", NameStr(version), opclass->extension);
	if (get_typlen(key_type) != opclass->key_size ||
		(opclass->family == GG_PLANE &&
		 (opclass->key_size % sizeof(double) != 0 || opclass->key_size > GG_MOST_KEY_BYTES)))
		return "its keys have an unexpected size";
	if (!has_one_owner(column, &consistent))
		return "its operator class mixes in other support functions";
	why_not = opclass->setup != NULL ? opclass->setup(&column->info) : NULL;
	column->opclass = why_not == NULL ? opclass : NULL;
	return why_not;
}

static Oid
index_oid(HeapTuple row, AttrNumber vector, int place)
{
	bool null;

	return ((oidvector *) DatumGetPointer(SysCacheGetAttr(INDEXRELID, row, vector, &null)))
		->values[place];
}

static Oid
indexed_type(HeapTuple row, int place)
{
	Form_pg_index form = (Form_pg_index) GETSTRUCT(row);
	int expression = 0;
	bool null;

	if (form->indkey.values[place] != 0)
		return getBaseType(get_atttype(form->indrelid, form->indkey.values[place]));
	for (int i = 0; i < place; i++)
		expression += form->indkey.values[i] == 0;
	return getBaseType(exprType(list_nth(stringToNode(TextDatumGetCString(SysCacheGetAttr(
											 INDEXRELID, row, Anum_pg_index_indexprs, &null))),
										 expression)));
}

/* Fills in a column from the catalogs.  Returns NULL, or why the column has no adapter. */
static const char *
column_read(Column *column, Oid opclass, Oid type, Oid collation)
{
	HeapTuple row = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass));
	FormData_pg_opclass form;

	if (!HeapTupleIsValid(row))
		return "its operator class is gone";
	form = *(Form_pg_opclass) GETSTRUCT(row);
	ReleaseSysCache(row);
	if (form.opcmethod != GIST_AM_OID)
		return "it is not a GiST index";
	column->family = form.opcfamily;
	column->info = (GgColumn){type, form.opcintype, collation, .hashes = 1};
	return column_recognise(column, OidIsValid(form.opckeytype) ? form.opckeytype : type);
}

Layout *
layout_of_class(Oid opclass, Oid type, Oid collation)
{
	Layout *layout = palloc0(sizeof(Layout) + sizeof(Column));

	layout->column_count = 1;
	if (column_read(layout->columns, opclass, getBaseType(type), collation) != NULL)
		return NULL;
	if (layout->columns[0].opclass->family == GG_PLANE)
		layout->plane = layout->columns[0].opclass;
	return layout;
}

static Layout *
layout_read(Oid index, const char **why_not)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	int count = HeapTupleIsValid(row) ? ((Form_pg_index) GETSTRUCT(row))->indnkeyatts : 0;
	Layout *layout = palloc0(sizeof(Layout) + count * sizeof(Column));
	const char *reason = count == 0 ? "it is not an index" : NULL;
	uint32 known = 0;

	layout->column_count = count;
	for (int i = 0; i < count; i++)
	{
		const char *own =
			column_read(&layout->columns[i], index_oid(row, Anum_pg_index_indclass, i),
						indexed_type(row, i), index_oid(row, Anum_pg_index_indcollation, i));

		reason = reason != NULL ? reason : own;
		if (own == NULL && ++known > GG_MOST_PARTS)
			layout->columns[i].opclass = NULL;
	}
	if (HeapTupleIsValid(row))
		ReleaseSysCache(row);
	if (known == 0 && why_not != NULL)
		*why_not = reason;
	if (known > 0 && count == 1 && layout->columns[0].opclass->family == GG_PLANE)
		layout->plane = layout->columns[0].opclass;
	return known > 0 ? layout : NULL;
}

/*
 * Layouts are cached, because reading one takes a dozen catalog lookups, which planning would
 * repeat for each partition.
 */
#define LAYOUTS_KEPT 509
static struct
{
	Oid index;
	const GgRegistration *newest; /* the newest adapter when the layout was read */
	Layout *layout;
} kept[LAYOUTS_KEPT];

static void
index_changed(Datum unused, Oid index)
{
	kept[index % LAYOUTS_KEPT].index = InvalidOid;
	for (int i = 0; !OidIsValid(index) && i < LAYOUTS_KEPT; i++)
		kept[i].index = InvalidOid;
}

static void
functions_changed(Datum unused, int cache, uint32 hash)
{
	index_changed(unused, InvalidOid);
}

static Layout *
layout_copy(const Layout *layout, MemoryContext memory)
{
	Size bytes = sizeof(Layout) + layout->column_count * sizeof(Column);

	return memcpy(MemoryContextAlloc(memory, bytes), layout, bytes);
}

Layout *
layout_of_index(Oid index, const char **why_not)
{
	static GgRegistration **registrations;
	Size slot = index % LAYOUTS_KEPT;
	Layout *layout, *replaced;

	if (registrations == NULL)
	{
		registrations = gpugist_registrations();
		CacheRegisterRelcacheCallback(index_changed, 0);
		CacheRegisterSyscacheCallback(PROCOID, functions_changed, 0);
		CacheRegisterSyscacheCallback(AMPROCNUM, functions_changed, 0);
	}
	if (OidIsValid(index) && kept[slot].index == index && kept[slot].newest == *registrations)
		return layout_copy(kept[slot].layout, CurrentMemoryContext);
	layout = layout_read(index, why_not);
	if (layout == NULL)
		return NULL;
	replaced = kept[slot].layout;
	kept[slot].layout = layout_copy(layout, TopMemoryContext);
	kept[slot].index = index;
	kept[slot].newest = *registrations;
	if (replaced != NULL)
		pfree(replaced);
	return layout;
}

static const GgOperator *
operator_find(const Column *column, const GgOperator *known, Oid op, bool orders)
{
	int strategy;
	Oid left, right;

	get_op_opfamily_properties(op, column->family, orders, &strategy, &left, &right);
	for (; known != NULL && known->strategy != 0; known++)
		if (known->strategy == strategy &&
			(!OidIsValid(known->operand_type) || known->operand_type == right))
			return known;
	return NULL;
}

const GgOperator *
column_operator(const Column *column, Oid op)
{
	return column->opclass == NULL ? NULL
								   : operator_find(column, column->opclass->operators, op, false);
}

const GgOperator *
column_distance(const Column *column, Oid op)
{
	return column->opclass == NULL ? NULL
								   : operator_find(column, column->opclass->distances, op, true);
}
