#include "postgres.h"

#include "access/gist.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_opclass.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "opclass/byte_strings.h"
#include "opclass/classes.h"
#include "opclass/shapes.h"

static Oid
support_of(const Column *column, int16 number)
{
	return get_opfamily_proc(column->family, column->info.input_type, column->info.input_type,
							 number);
}

static const void *
default_options(const Column *column)
{
	Oid declare = support_of(column, GIST_OPTIONS_PROC);
	local_relopts options;

	if (!OidIsValid(declare))
		return NULL;
	init_local_reloptions(&options, 0);
	OidFunctionCall1(declare, PointerGetDatum(&options));
	return build_local_reloptions(&options, 0, false);
}

bool
column_support(const Column *column, int16 number, FmgrInfo *function)
{
	Oid oid = support_of(column, number);

	if (!OidIsValid(oid))
		return false;
	fmgr_info(oid, function);
	set_fn_opclass_options(function, (bytea *) column->info.options);
	return true;
}

static int
sample_dimensions(const Column *column, NullableDatum sample)
{
	GgShape shape;

	shape_clear(&shape, GG_BOXES);
	return !sample.isnull && column->opclass->key_size < 0 &&
				   column->opclass->decode(&column->info, key_of_value(&column->info, sample.value),
										   &shape)
			   ? Max(shape.dimensions, 1)
			   : 1;
}

bool
class_open(Column *column, NullableDatum sample)
{
	GgColumn *info = &column->info;
	GgFamily family = column->opclass->family;
	int most_width = family_methods[family]->most_width;
	FmgrInfo *compress = palloc(sizeof(FmgrInfo));

	info->options = default_options(column);
	info->compress = column_support(column, GIST_COMPRESS_PROC, compress) ? compress : NULL;
	if (column->opclass->setup != NULL && column->opclass->setup(info) != NULL)
		return false;
	if (family == GG_PLANE || (family == GG_BOXES && info->width == 0))
		info->width = family == GG_PLANE ? 2 : sample_dimensions(column, sample);
	if (family == GG_STRINGS)
		info->width = Max(sample_dimensions(column, sample), LIKELY_STRING_WORDS);
	return most_width == 0 || (info->width > 0 && info->width <= most_width && info->hashes > 0 &&
							   info->hashes <= GG_MOST_HASHES);
}

/*
 * gist__int_ops refuses long arrays, which gist__intbig_ops takes.  Trigrams are folded by the
 * default collation, whatever the operator's.  The signatures of gist__ltree_ops reject some values
 * that match, and a column of strings has none in a built tree.
 */
static bool
class_suits(Oid opclass, const FormData_pg_amop *member, Oid type, Oid collation)
{
	const Layout *layout = layout_of_class(opclass, type, collation);
	const Column *column = layout != NULL ? layout->columns : NULL;
	const GgOperator *op = column != NULL ? (member->amoppurpose == AMOP_ORDER
												 ? column_distance
												 : column_operator)(column, member->amopopr)
										  : NULL;

	return op != NULL && !(op->flags & TESTS_SIGNATURE) && column->opclass != ltree_array_ops &&
		   strcmp(column->opclass->name, "gist__int_ops") != 0 &&
		   (column->opclass->family != GG_SETS || !OidIsValid(collation) ||
			collation == DEFAULT_COLLATION_OID);
}

static Oid
family_class(const FormData_pg_amop *member, Oid type, Oid collation)
{
	CatCList *classes = SearchSysCacheList1(CLAAMNAMENSP, ObjectIdGetDatum(GIST_AM_OID));
	Oid found = InvalidOid;

	for (int i = 0; i < classes->n_members && !OidIsValid(found); i++)
	{
		const FormData_pg_opclass *row = (Form_pg_opclass) GETSTRUCT(&classes->members[i]->tuple);

		if (row->opcfamily == member->amopfamily && row->opcintype == member->amoplefttype &&
			class_suits(row->oid, member, type, collation))
			found = row->oid;
	}
	ReleaseSysCacheList(classes);
	return found;
}

Oid
class_of_operator(Oid operator, Oid type, Oid collation, bool orders)
{
	CatCList *members = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator));
	Oid found = InvalidOid;

	for (int i = 0; i < members->n_members && !OidIsValid(found); i++)
	{
		const FormData_pg_amop *member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		if (member->amopmethod == GIST_AM_OID && (member->amoppurpose == AMOP_ORDER) == orders)
			found = family_class(member, type, collation);
	}
	ReleaseSysCacheList(members);
	return found;
}

void
layout_narrow(Layout *layout, Column *column)
{
	layout->plane = NULL;
	layout->part_count = 1;
	layout->parts[0] =
		(GgPart){column->opclass->family, 0, column->info.width, column->info.hashes, 1};
	layout->rows = 1 + part_rows(layout->parts[0]);
	column->part = layout->parts;
}
