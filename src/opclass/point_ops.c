#include "postgres.h"

#include <math.h>

#include "opclass/opclass.h"
#include "opclass/predicates.h"
#include "opclass/geometric.h"
#include "opclass/opclass.h"
#include "opclass/shapes.h"

#define IN_BOX_STRATEGY 28
#define IN_POLYGON_STRATEGY 48
#define IN_CIRCLE_STRATEGY 68
#define TINY 1e-100

/* This test alone has no tolerance. */
static bool
box_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return geometric_widen(DatumGetBoxP(operand), 0, probe);
}

static bool
same_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const Point *point = DatumGetPointP(operand);

	return geometric_same_probe(&(BOX){*point, *point}, probe);
}

/* The winding test multiplies differences of coordinates, and raises an error on underflow. */
static bool
point_is_tiny(const Point *point)
{

	return (point->x != 0 && fabs(point->x) < TINY) || (point->y != 0 && fabs(point->y) < TINY);
}

static bool
key_is_tiny(const GgColumn *column, GgKey key, const void *memo)
{
	Point point;

	return !key_take(&key, &point, sizeof(point)) || point_is_tiny(&point);
}

static bool
has_tiny_vertex(const POLYGON *polygon)
{
	for (int i = 0; i < polygon->npts; i++)
		if (point_is_tiny(&polygon->p[i]))
			return true;
	return false;
}

static bool
polygon_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const POLYGON *polygon = DatumGetPolygonP(operand);

	return !has_tiny_vertex(polygon) && geometric_widen(&polygon->boundbox, FUZZ, probe);
}

static void
point_summarize(Datum value, ValueSummary *summary)
{
	const Point *point = DatumGetPointP(value);

	*summary =
		(ValueSummary){point_is_tiny(point) ? VALUE_OTHER : VALUE_POINT, 0, point->x, point->y};
}

static void
circle_summarize(Datum value, ValueSummary *summary)
{
	const CIRCLE *circle = DatumGetCircleP(value);

	*summary = (ValueSummary){VALUE_CIRCLE, 0, circle->center.x, circle->center.y, circle->radius};
}

static void
polygon_summarize(Datum value, ValueSummary *summary)
{
	*summary = (ValueSummary){VALUE_POLYGON};
}

static bool
polygon_read(Datum value, Polygon *polygon, int32 *srid)
{
	const POLYGON *flat = DatumGetPolygonP(value);
	Ring *ring = palloc(sizeof(Ring));

	*ring = (Ring){(const char *) flat->p, (uint32) flat->npts};
	*polygon = (Polygon){ring, 1, sizeof(Point), EPSILON};
	*srid = 0;
	return !has_tiny_vertex(flat);
}

static bool
any_column_holds_points(int32 typmod, int32 *srid)
{
	*srid = 0;
	return true;
}

static const ValueReader point_reader = {point_summarize, .point_class = point_ops,
										 .holds_points = any_column_holds_points};
static const ValueReader circle_reader = {circle_summarize};
static const ValueReader polygon_reader = {polygon_summarize, polygon_read, .odd_at_zero = true};

static const ExactFunction exact[] = {
	{"pt_contained_poly", PREDICATE_COVERED_BY, {&point_reader, &polygon_reader}},
	{"poly_contain_pt", PREDICATE_COVERS, {&polygon_reader, &point_reader}},
	{"pt_contained_circle", PREDICATE_COVERED_BY, {&point_reader, &circle_reader}},
	{"circle_contain_pt", PREDICATE_COVERS, {&circle_reader, &point_reader}},
	{0},
};

static const WindowFunction no_windows[] = {{0}};

const KnownFunctions geometric_functions = {.exact = exact, .windows = no_windows};

static const GgOperator operators[] = {
	{IN_BOX_STRATEGY, GG_OVERLAPS, 0, .probe = box_probe},
	{RTSameStrategyNumber, FUZZY(GG_SAME, 0), .probe = same_probe},
	{IN_CIRCLE_STRATEGY, FUZZY(GG_OVERLAPS, GG_NEVER_CERTAIN), .probe = geometric_circle_probe},

	{IN_POLYGON_STRATEGY, FUZZY(GG_OVERLAPS, GG_NEVER_CERTAIN), .probe = polygon_probe,
	 .declines = key_is_tiny},
	{0},
};

static const GgOperator distances[] = {{RTKNNSearchStrategyNumber, .probe = geometric_point_probe},
									   {0}};

const GgOpclass point_ops[] = {{
								   .name = "point_ops",
								   .consistent_symbol = "gist_point_consistent",
								   .key_size = sizeof(BOX),
								   .decode = geometric_decode,
								   .operators = operators,
								   .distances = distances,
							   },
							   {NULL}};
