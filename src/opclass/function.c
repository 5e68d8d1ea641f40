#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "opclass/function.h"

static const KnownLibrary *const known_libraries[] = {&postgis_library};

static const char *const harmless_built_ins[] = {
	"construct_point", "points_box", "point_box", "cr_circle", "satisfies_hash_partition", NULL};

/* Origins are cached, because finding a function's extension scans two catalogs. */
#define REMEMBERED 61
static FunctionOrigin remembered[REMEMBERED];

static enum
{
	UNKNOWN,
	INSTALLED,
	NOT_INSTALLED
} gpugist_state;

/* This is the callback for pg_proc, which CREATE and DROP EXTENSION change too. */
static void
forget(Datum unused, int cache, uint32 hash)
{
	memset(remembered, 0, sizeof(remembered));
	gpugist_state = UNKNOWN;
}

static void
changes_watch(void)
{
	static bool watching;

	if (!watching)
		CacheRegisterSyscacheCallback(PROCOID, forget, 0);
	watching = true;
}

bool
gpugist_is_installed(void)
{
	changes_watch();
	if (gpugist_state == UNKNOWN)
		gpugist_state = OidIsValid(get_extension_oid("gpugist", true)) ? INSTALLED : NOT_INSTALLED;
	return gpugist_state == INSTALLED;
}

static void
extension_read(Oid extension, FunctionOrigin *origin)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	bool null;

	ScanKeyInit(&key, Anum_pg_extension_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(extension));
	scan = systable_beginscan(catalog, ExtensionOidIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
	{
		origin->extension = ((Form_pg_extension) GETSTRUCT(row))->extname;
		namestrcpy(&origin->catalog_version,
				   TextDatumGetCString(heap_getattr(row, Anum_pg_extension_extversion,
													RelationGetDescr(catalog), &null)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static FunctionOrigin
origin_read(Oid function)
{
	FunctionOrigin origin = {.function = function};
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid language;
	bool null;

	if (!HeapTupleIsValid(row))
		return origin;
	language = ((Form_pg_proc) GETSTRUCT(row))->prolang;
	origin.built_in = language == INTERNALlanguageId;
	if (origin.built_in || language == ClanguageId)
		namestrcpy(&origin.symbol,
				   TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &null)));
	ReleaseSysCache(row);
	if (language == ClanguageId)
		extension_read(getExtensionOfObject(ProcedureRelationId, function), &origin);
	return origin;
}

FunctionOrigin
function_origin(Oid function)
{
	FunctionOrigin *slot = &remembered[function % REMEMBERED];

	changes_watch();
	if (slot->function != function)
		*slot = origin_read(function);
	return *slot;
}

static const KnownLibrary *
known_library(const FunctionOrigin *origin)
{
	for (size_t i = 0; i < lengthof(known_libraries); i++)
		if (strcmp(NameStr(origin->extension), known_libraries[i]->extension) == 0)
			return known_libraries[i];
	return NULL;
}

PGFunction
function_sibling(Oid function, const char *symbol)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	char *library;
	bool null;

	if (!HeapTupleIsValid(row))
		return NULL;
	library = TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_probin, &null));
	ReleaseSysCache(row);
	return (PGFunction) load_external_function(library, symbol, false, NULL);
}

/* Asks the function's library for its version. */
static NameData
library_version_read(Oid function, const char *version_symbol)
{
	PGFunction ask = function_sibling(function, version_symbol);
	NameData version = {"unknown"};
	LOCAL_FCINFO(call, 0);

	InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, NULL);
	if (ask != NULL)
		namestrcpy(&version, TextDatumGetCString(ask(call)));
	return version;
}

NameData
function_version(const FunctionOrigin *origin)
{
	FunctionOrigin *slot = &remembered[origin->function % REMEMBERED];
	const KnownLibrary *library = known_library(origin);
	NameData version;

	if (library == NULL)
		return origin->catalog_version;
	if (NameStr(origin->library_version)[0] != '\0')
		return origin->library_version;
	version = library_version_read(origin->function, library->version_symbol);
	if (slot->function == origin->function)
		slot->library_version = version;
	return version;
}

bool
function_is(const FunctionOrigin *origin, const char *extension, const char *symbol)
{
	return strcmp(NameStr(origin->symbol), symbol) == 0 &&
		   (extension == NULL ? origin->built_in
							  : strcmp(NameStr(origin->extension), extension) == 0);
}

static bool
function_is_any(const FunctionOrigin *origin, const char *extension, const char *const *symbols)
{
	for (; *symbols != NULL; symbols++)
		if (function_is(origin, extension, *symbols))
			return true;
	return false;
}

bool
function_is_harmless(const FunctionOrigin *origin)
{
	const KnownLibrary *library = known_library(origin);

	return library != NULL ? function_is_any(origin, library->extension, library->harmless_symbols)
						   : function_is_any(origin, NULL, harmless_built_ins);
}

static bool
function_is_denied(Oid function, void *role)
{
	return FUNCTION_ACLCHECK(function, *(Oid *) role, ACL_EXECUTE) != ACLCHECK_OK;
}

static bool
calls_denied_function(Node *node, void *role)
{
	return node != NULL && (check_functions_in_node(node, function_is_denied, role) ||
							expression_tree_walker(node, calls_denied_function, role));
}

bool
role_may_evaluate(Oid role, Node *expression)
{
	return !calls_denied_function(expression, &role);
}
