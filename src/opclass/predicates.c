#include "postgres.h"

#include "opclass/predicates.h"
#include "opclass/function.h"

#define GEOMETRIES                                                                                 \
	{                                                                                              \
		&geometry_reader, &geometry_reader                                                         \
	}

/* They differ only on the boundary, which the kernels leave to them. */
static const ExactFunction functions[] = {
	{"postgis", "ST_Intersects", GEOMETRIES, {true, true}},
	{"postgis", "contains", GEOMETRIES, {false, true}},
	{"postgis", "covers", GEOMETRIES, {false, true}},
	{"postgis", "within", GEOMETRIES, {true, false}},
	{"postgis", "coveredby", GEOMETRIES, {true, false}},
	{"postgis", "LWGEOM_dwithin", GEOMETRIES, {true, true}, .measures = true},
	{NULL, "pt_contained_poly", {&point_reader, &polygon_reader}, {true, false}},
	{NULL, "poly_contain_pt", {&polygon_reader, &point_reader}, {false, true}},
	{NULL, "pt_contained_circle", {&point_reader, &circle_reader}, {true, false}},
	{NULL, "circle_contain_pt", {&circle_reader, &point_reader}, {false, true}},
};

/* From 3.7 on, PostGIS may measure with GEOS, which reads an invalid polygon in another way. */
static const char *const postgis_versions[] = {"3.3.", "3.4.", "3.5.", "3.6."};

static bool
version_is_known(const FunctionOrigin *origin)
{
	NameData version = function_version(origin);
	bool known = origin->built_in;

	for (size_t i = 0; i < lengthof(postgis_versions); i++)
		known |= strncmp(NameStr(version), postgis_versions[i], strlen(postgis_versions[i])) == 0;
	return known;
}

bool
function_expands(Oid function)
{
	FunctionOrigin origin = function_origin(function);

	return function_is(&origin, "postgis", "LWGEOM_expand") && version_is_known(&origin);
}

const ExactFunction *
exact_function(Oid function)
{
	FunctionOrigin origin = function_origin(function);

	for (size_t i = 0; i < lengthof(functions); i++)
		if (function_is(&origin, functions[i].extension, functions[i].symbol))
			return version_is_known(&origin) ? &functions[i] : NULL;
	return NULL;
}
