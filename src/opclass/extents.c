/* The extents of PostGIS's geometry and geography. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "opclass/extents.h"
#include "opclass/function.h"
#include "opclass/postgis.h"
#include "opclass/postgis_values.h"

/* A computed distance is off by far less than this share of the coordinates and of itself. */
#define ROUNDING 1e-9

/*
 * A geography's box is around points of the unit sphere.  A path on an ellipsoid is no shorter than
 * the chord times its least radius of curvature, which is above this for every one of the Earth.
 */
#define LEAST_CURVATURE_RADIUS 6300000.0

/* In metres.  PostGIS rounds distances, and takes shapes that nearly touch to intersect. */
#define GEOGRAPHY_SLACK 1e-3

static void
side_widen(float *low, float *high, double radius)
{
	double reach = radius + (radius + fabsf(*low) + fabsf(*high)) * ROUNDING;

	*low = gpugist_round_down(*low - reach);
	*high = gpugist_round_up(*high + reach);
}

static Extent
geometry_read(const GgColumn *column, const GgOperator *op, Datum value, double radius,
			  GgShape *shape, int32 *srid)
{
	GgBox box = {0};
	Outline outline = geometry_outline(value, &box, srid);

	if (outline == OUTLINE_UNKNOWN || !box_in_range(box))
		return EXTENT_UNKNOWN;
	if (outline == OUTLINE_EMPTY)
		return EXTENT_EMPTY;
	side_widen(&box.xlo, &box.xhi, radius);
	side_widen(&box.ylo, &box.yhi, radius);
	shape->box = box;
	return box_in_range(box) ? EXTENT_BOX : EXTENT_UNKNOWN;
}

static Extent
geography_read(const GgColumn *column, const GgOperator *op, Datum value, double radius,
			   GgShape *shape, int32 *srid)
{
	*srid = value_srid(value);
	if (*srid > LAST_EPSG_SRID || !op->probe(column, value, shape))
		return EXTENT_UNKNOWN;
	for (int axis = 0; axis < shape->dimensions; axis++)
		side_widen(&shape->lows[axis], &shape->highs[axis],
				   Min((radius + GEOGRAPHY_SLACK) / LEAST_CURVATURE_RADIUS, 2));
	return EXTENT_BOX;
}

static const ExtentRules geometry_rules = {geometry_read};
static const ExtentRules geography_rules = {geography_read, LEAST_CURVATURE_RADIUS};

const ExtentRules *
extent_rules(Oid function, bool orders)
{
	const ExactFunction *known = (orders ? distance_function : exact_function)(function);
	FunctionOrigin origin;

	if (known != NULL && known->readers[0]->geometry != NULL)
		return known->readers[0]->spheroid != NULL ? &geography_rules : &geometry_rules;
	origin = function_origin(function);
	return orders && (function_is(&origin, "postgis", "geography_distance") ||
					  function_is(&origin, "postgis", "geography_distance_knn"))
			   ? &geography_rules
			   : NULL;
}

/* The caller checks that an adapter knows the operator, so its name need prove nothing. */
Oid
extent_operator(Oid function, bool orders)
{
	Oid *types;
	int count;

	get_func_signature(function, &types, &count);
	return GetSysCacheOid4(OPERNAMENSP, Anum_pg_operator_oid,
						   CStringGetDatum(orders ? "<->" : "&&"), ObjectIdGetDatum(types[0]),
						   ObjectIdGetDatum(types[1]),
						   ObjectIdGetDatum(get_func_namespace(function)));
}
