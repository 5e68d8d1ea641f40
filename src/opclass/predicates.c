#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "opclass/function.h"
#include "opclass/predicates.h"

#define KNOWN_FUNCTIONS_ADDRESS(name) &(name),
static const KnownFunctions *const known[] = {KNOWN_FUNCTIONS(KNOWN_FUNCTIONS_ADDRESS)};

static bool
version_is_known(const KnownFunctions *functions, const FunctionOrigin *origin)
{
	NameData version;

	if (functions->versions == NULL)
		return true;
	version = function_version(origin);
	for (const char *const *prefix = functions->versions; *prefix != NULL; prefix++)
		if (strncmp(NameStr(version), *prefix, strlen(*prefix)) == 0)
			return true;
	return false;
}

static const ExactFunction *
function_find(Oid function, bool of_distance)
{
	FunctionOrigin origin = function_origin(function);

	for (size_t i = 0; i < lengthof(known); i++)
		for (const ExactFunction *exact = of_distance ? known[i]->distances : known[i]->exact;
			 exact != NULL && exact->symbol != NULL; exact++)
			if (function_is(&origin, known[i]->extension, exact->symbol))
				return version_is_known(known[i], &origin) ? exact : NULL;
	return NULL;
}

const ExactFunction *
exact_function(Oid function)
{
	return function_find(function, false);
}

const ExactFunction *
distance_function(Oid function)
{
	return function_find(function, true);
}

const WindowFunction *
window_function(Oid function)
{
	FunctionOrigin origin = function_origin(function);

	for (size_t i = 0; i < lengthof(known); i++)
		for (const WindowFunction *window = known[i]->windows; window->symbol != NULL; window++)
			if (function_is(&origin, known[i]->extension, window->symbol))
				return version_is_known(known[i], &origin) ? window : NULL;
	return NULL;
}

static Oid
named_test_find(const char *name, Oid type)
{
	CatCList *named = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid found = InvalidOid;

	for (int i = 0; i < named->n_members && !OidIsValid(found); i++)
	{
		Form_pg_proc row = (Form_pg_proc) GETSTRUCT(&named->members[i]->tuple);

		if (row->pronargs > 0 && row->proargtypes.values[0] == type &&
			exact_function(row->oid) != NULL)
			found = row->oid;
	}
	ReleaseSysCacheList(named);
	return found;
}

Oid
distance_test_of(Oid type)
{
	Oid found = InvalidOid;

	for (size_t i = 0; i < lengthof(known) && !OidIsValid(found); i++)
		if (known[i]->distance_test != NULL)
			found = named_test_find(known[i]->distance_test, getBaseType(type));
	return found;
}

Oid
distance_test_for(Oid function, Oid type)
{
	FunctionOrigin origin = function_origin(function);

	for (size_t i = 0; i < lengthof(known); i++)
		for (const char *const *symbol = known[i]->measures; symbol != NULL && *symbol != NULL;
			 symbol++)
			if (function_is(&origin, known[i]->extension, *symbol))
				return distance_test_of(type);
	return InvalidOid;
}

const ValueReader *
reader_of_type(Oid type)
{
	Oid test = distance_test_of(type);

	return OidIsValid(test) ? exact_function(test)->readers[0] : NULL;
}

const ValueReader *
point_reader_of(const GgOpclass *opclass)
{
	for (size_t i = 0; opclass != NULL && i < lengthof(known); i++)
		for (const ExactFunction *exact = known[i]->exact; exact->symbol != NULL; exact++)
			if (exact->readers[0]->point_class == opclass)
				return exact->readers[0];
	return NULL;
}
