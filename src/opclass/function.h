/* Telling what a function is from its C symbol and its owner; anyone can choose a name. */
#ifndef GG_FUNCTION_H
#define GG_FUNCTION_H

#include "nodes/nodes.h"

typedef struct FunctionOrigin
{
	Oid function;
	NameData symbol;                           /* empty unless it is written in C */
	NameData extension;                        /* empty if it belongs to none */
	NameData catalog_version, library_version; /* read them with function_version() */
	bool built_in;
} FunctionOrigin;

/* May the role, or ACL_ID_PUBLIC, execute every function that the expression calls? */
extern bool role_may_evaluate(Oid role, Node *expression);

/* In this database. */
extern bool gpugist_is_installed(void);

extern FunctionOrigin function_origin(Oid function);

/*
 * The version of the function's extension.  PostGIS's is that of the loaded library: a package
 * upgrade replaces the code, and leaves the catalog as it was until ALTER EXTENSION is run.  Other
 * libraries do not give theirs, so it is the catalog's.
 */
extern NameData function_version(const FunctionOrigin *origin);

/* A NULL extension asks for a built-in function. */
extern bool function_is(const FunctionOrigin *origin, const char *extension, const char *symbol);

#endif
