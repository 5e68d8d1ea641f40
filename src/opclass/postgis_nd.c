/*
 * The adapters for PostGIS's gist_geometry_ops_nd and gist_geography_ops.  A key is a float4 low
 * and high for each of up to four axes, and the operators are defined on those.  They compare only
 * the axes that both sides have.
 */
#include "postgres.h"

#include <float.h>

#include "engine/sphere.h"
#include "opclass/opclass.h"
#include "opclass/postgis.h"
#include "opclass/postgis_values.h"

#define MOST_AXES 4
#define SPHERE_AXES 3
#define Z_AXIS 2
#define M_AXIS 3

/*
 * Geography keys are boxes around points of the unit sphere, but distances are measured on a sphere
 * of the SRID's mean radius.  LEAST_EARTH_RADIUS is below that radius for every ellipsoid of the
 * Earth.
 */
#define LEAST_EARTH_RADIUS 6369000.0

/* Each axis of normal_at() is a product of two factors that are right to 2^-36. */
#define NORMAL_ERROR 0x1p-33

static const char *
geometry_setup(GgColumn *column)
{
	column->width = MOST_AXES;
	return NULL;
}

static const char *
geography_setup(GgColumn *column)
{
	column->width = SPHERE_AXES;
	return NULL;
}

/*
 * Missing axes become NaN, which the engine ignores.  The key of an empty or infinite value has no
 * axes.  That of a value with M but no Z has a dummy Z axis that ends at FLT_MAX.
 */
static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	float sides[2];

	shape->flags = key.size == 0 ? GG_SHAPE_NONE : 0;
	shape->dimensions = column->width;
	for (int axis = 0; axis < column->width; axis++)
	{
		bool has_axis = key_take(&key, sides, sizeof(sides));

		if (has_axis && !(sides[0] <= sides[1]))
			return false;
		shape->lows[axis] = has_axis && sides[1] != FLT_MAX ? sides[0] : NAN;
		shape->highs[axis] = has_axis && sides[1] != FLT_MAX ? sides[1] : NAN;
	}
	return key.size == 0;
}

/*
 * A geography point's key is its normal, rounded outward.  That is known without PostGIS unless a
 * float lies within the error of ours.  The function takes several times as long.
 */
static bool
normal_probe(Datum operand, GgShape *probe)
{
	ValueSummary point;
	Vector3 normal;
	bool is_sure = true;

	geography_summarize(operand, &point);
	if (point.kind != VALUE_POINT)
		return false;
	normal = normal_at(point.x, point.y);
	for (int axis = 0; axis < SPHERE_AXES; axis++)
	{
		double place = axis == 0 ? normal.x : axis == 1 ? normal.y : normal.z;

		probe->lows[axis] = gpugist_round_down(place + NORMAL_ERROR);
		probe->highs[axis] = gpugist_round_up(place - NORMAL_ERROR);
		is_sure &= probe->lows[axis] < place - NORMAL_ERROR;
	}
	probe->flags = 0;
	probe->dimensions = SPHERE_AXES;
	return is_sure;
}

/*
 * A stored box is read directly, because the compress function would swap a low end that exceeds
 * its high end.
 */
static bool
value_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	uint8 flags;
	GgKey box;
	Size axes;

	if (!serialized_open(operand, &flags, &box))
		return false;
	if (!(flags & FLAG_BOX) && column->width == SPHERE_AXES && normal_probe(operand, probe))
		return true;
	if (!(flags & FLAG_BOX))
		return decode(column, key_of_value(column, operand), probe) &&
			   !(probe->flags & GG_SHAPE_NONE);
	axes = (flags & FLAG_GEODETIC) ? SPHERE_AXES
								   : 2 + ((flags & FLAG_Z) != 0) + ((flags & FLAG_M) != 0);
	if (box.size < axes * sizeof(float[2]) || ((flags & FLAG_GEODETIC) && (flags & FLAG_M)) ||
		!decode(column, (GgKey){box.data, axes * sizeof(float[2])}, probe))
		return false;
	if ((flags & FLAG_M) && !(flags & FLAG_Z))
	{
		probe->lows[M_AXIS] = probe->lows[Z_AXIS];
		probe->highs[M_AXIS] = probe->highs[Z_AXIS];
		probe->lows[Z_AXIS] = probe->highs[Z_AXIS] = NAN;
	}
	for (int axis = 0; axis < column->width; axis++)
		if (isinf(probe->lows[axis]) || isinf(probe->highs[axis]))
			return false;
	return true;
}

static bool
earth_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const char *head = VARDATA_ANY(PG_DETOAST_DATUM_SLICE(operand, 0, HEAD_BYTES));

	return value_probe(column, operand, probe) && head_srid(head) <= LAST_EPSG_SRID;
}

static const GgOperator operators[] = {
	{RTOverlapStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = value_probe},
	{RTContainsStrategyNumber, GG_CONTAINS, GG_EXACT, .probe = value_probe},
	{RTContainedByStrategyNumber, GG_WITHIN, GG_EXACT, .probe = value_probe},
	{RTSameStrategyNumber, GG_SAME, GG_EXACT, .probe = value_probe},
	{0},
};

static const GgOperator geometry_distances[] = {
	{DISTANCE_STRATEGY, .recheck = true, .probe = value_probe}, {0}};
static const GgOperator geography_distances[] = {
	{DISTANCE_STRATEGY, .recheck = true, .scale = LEAST_EARTH_RADIUS, .probe = earth_probe}, {0}};

const GgOpclass postgis_nd[] = {
	{"gist_geometry_ops_nd", "gserialized_gist_consistent", "gserialized_gist_distance", "postgis",
	 "3.", GG_BOXES, -1, geometry_setup, decode, operators, geometry_distances},
	{"gist_geography_ops", "gserialized_gist_consistent", "gserialized_gist_geog_distance",
	 "postgis", "3.", GG_BOXES, -1, geography_setup, decode, operators, geography_distances},
	{NULL},
};
