/* What gpugist knows of PostGIS's shared library, for the table in function.c. */
#include "postgres.h"

#include "opclass/function.h"

static const char *const harmless[] = {"ST_Point", "LWGEOM_makepoint", "LWGEOM_expand",
									   "geography_expand", NULL};

/*
 * A package upgrade replaces PostGIS's code, but leaves pg_extension as it was until ALTER
 * EXTENSION is run.  So the library itself is asked for its version.
 */
const KnownLibrary postgis_library = {
	.extension = "postgis",
	.version_symbol = "postgis_lib_version",
	.harmless_symbols = harmless,
};
