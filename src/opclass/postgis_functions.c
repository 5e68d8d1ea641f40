/* The functions of PostGIS that the kernels stand in for, by their C symbols. */
#include "postgres.h"

#include "opclass/opclass.h"
#include "opclass/postgis_values.h"
#include "opclass/shapes.h"

/* From 3.7 on, PostGIS may measure with GEOS, which reads an invalid polygon in another way. */
static const char *const versions[] = {"3.3.", "3.4.", "3.5.", "3.6.", NULL};

static const ValueReader geometry_reader = {
	.summarize = geometry_summarize,
	.polygon = geometry_polygon,
	.geometry = geometry_paths,
	.outline = geometry_outline,
	.dummy = geometry_dummy,
	.point_make = geometry_point_make,
	.lines_make = geometry_lines_make,
	.point_class = postgis_2d,
	.key_fits = key_fits_point,
	.holds_points = typmod_holds_points,
	.srid = value_srid,
};

static const ValueReader geography_reader = {
	.summarize = geography_summarize,
	.geometry = geography_paths,
	.dummy = geography_dummy,
	.spheroid = geography_spheroid,
	.holds_points = typmod_holds_points,
	.srid = value_srid,
	.cast_symbol = "geography_from_geometry",
	.cast_source = &geometry_reader,
};

static const ExactFunction exact[] = {
	{"ST_Intersects", PREDICATE_INTERSECTS, {&geometry_reader, &geometry_reader}},
	{"contains", PREDICATE_CONTAINS, {&geometry_reader, &geometry_reader}},
	{"covers", PREDICATE_COVERS, {&geometry_reader, &geometry_reader}},
	{"within", PREDICATE_WITHIN, {&geometry_reader, &geometry_reader}},
	{"coveredby", PREDICATE_COVERED_BY, {&geometry_reader, &geometry_reader}},
	{"containsproperly", PREDICATE_CONTAINS_PROPERLY, {&geometry_reader, &geometry_reader}},
	{"touches", PREDICATE_TOUCHES, {&geometry_reader, &geometry_reader}},
	{"crosses", PREDICATE_CROSSES, {&geometry_reader, &geometry_reader}},
	{"overlaps", PREDICATE_OVERLAPS, {&geometry_reader, &geometry_reader}},
	{"ST_Equals", PREDICATE_EQUALS, {&geometry_reader, &geometry_reader}},
	{"LWGEOM_dwithin", PREDICATE_DWITHIN, {&geometry_reader, &geometry_reader}},
	{"geography_intersects", PREDICATE_INTERSECTS, {&geography_reader, &geography_reader}},
	{"geography_covers", PREDICATE_COVERS, {&geography_reader, &geography_reader}},
	{"geography_coveredby", PREDICATE_COVERED_BY, {&geography_reader, &geography_reader}},
	{"geography_dwithin", PREDICATE_DWITHIN, {&geography_reader, &geography_reader}},
	{0},
};

static const ExactFunction distances[] = {
	{"ST_Distance", PREDICATE_DWITHIN, {&geometry_reader, &geometry_reader}},
	{0},
};

/* ST_Expand, which ST_DWithin's index condition calls, builds a polygon only for its box. */
static bool
point_expand(Datum geometry, double distance, GgBox *box)
{
	ValueSummary point;

	geometry_summarize(geometry, &point);
	if (point.kind != VALUE_POINT || distance < 0)
		return false;
	*box = round_outward(point.x - distance, point.y - distance, point.x + distance,
						 point.y + distance);
	return box_in_range(*box);
}

static const WindowFunction windows[] = {{"LWGEOM_expand", postgis_2d, point_expand}, {0}};

static const char *const measures[] = {"ST_Distance", "geography_distance", NULL};

const KnownFunctions postgis_functions = {"postgis", versions,     exact,   windows,
										  distances, "st_dwithin", measures};
