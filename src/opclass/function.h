/*
 * Identifies a function by its C symbol and the extension that owns it.  Its SQL name proves
 * nothing, because any user can create a function of that name.
 */
#ifndef GG_FUNCTION_H
#define GG_FUNCTION_H

#include "fmgr.h"
#include "nodes/nodes.h"

typedef struct FunctionOrigin
{
	Oid function;
	NameData symbol;                           /* empty unless it is written in C */
	NameData extension;                        /* empty if it belongs to none */
	NameData catalog_version, library_version; /* read them with function_version() */
	bool built_in;
} FunctionOrigin;

/* An extension whose shared library can report its own version. */
typedef struct KnownLibrary
{
	const char *extension;
	const char *version_symbol;          /* a function with no arguments that returns text */
	const char *const *harmless_symbols; /* for function_is_harmless(); ends with NULL */
} KnownLibrary;

extern const KnownLibrary postgis_library;

/* May the role, or ACL_ID_PUBLIC, execute every function that the expression calls? */
extern bool role_may_evaluate(Oid role, Node *expression);

/* Has CREATE EXTENSION gpugist been run in this database? */
extern bool gpugist_is_installed(void);

/*
 * Looks a function up in the catalogs, and caches the result until pg_proc changes.  For an unknown
 * OID, only `function` is set.
 */
extern FunctionOrigin function_origin(Oid function);

/*
 * Returns the version of the function's extension.  For a KnownLibrary this is the version of the
 * code, and the call may load the library.  For any other extension it is the version in
 * pg_extension.
 */
extern NameData function_version(const FunctionOrigin *origin);

/* Returns another symbol of a C function's library, or NULL.  This loads the library. */
extern PGFunction function_sibling(Oid function, const char *symbol);

/* Is it this C symbol of this extension?  A NULL `extension` means a built-in function. */
extern bool function_is(const FunctionOrigin *origin, const char *extension, const char *symbol);

/* Is the function known to raise no error for any argument, though it is not marked LEAKPROOF? */
extern bool function_is_harmless(const FunctionOrigin *origin);

#endif
