#include "engine/sphere.h"

#include <math.h>
#include <string.h>

#include "engine/cpu.h"
#include "engine/normals.h"

/* Beyond this, series for the length of a geodesic lose the precision of CHORD_MARGIN. */
#define MOST_FLATTENING 0.1

/* The SQL function spares itself the spheroid where the sphere gives this share of the distance. */
#define SPHERE_SUFFICES 0.95

/* Cosines of the angle from the middle: of a shape's vertices, and of a point's surroundings. */
#define LEAST_VERTEX_COSINE 0.25
#define LEAST_POINT_COSINE 0.1

#define FLOAT_MARGIN 0x1p-20
#define DEGREE_MARGIN 0x1p-14 /* four float steps of a longitude */

bool
spheroid_make(Spheroid *spheroid, double major, double minor)
{
	double most_radius = major * major / minor, mean_radius = (2 * major + minor) / 3;

	*spheroid = (Spheroid){major, minor * minor / (major * major), minor * minor / major,
						   most_radius, fmax(SPHERE_SUFFICES * most_radius / mean_radius, 1)};
	return major >= 1 && major < LARGEST_PACKED_LENGTH && minor <= major &&
		   minor >= (1 - MOST_FLATTENING) * major;
}

Vector3
normal_at(double longitude, double latitude)
{
	return normal_of(longitude, latitude);
}

/* Returns the point of the spheroid that has this normal, in units of the major semi-axis. */
static inline Vector3
surface_point(const Spheroid *spheroid, Vector3 normal)
{
	double scale = 1 / sqrt(1 - (1 - spheroid->polar_share) * normal.z * normal.z);

	return (Vector3){normal.x * scale, normal.y * scale, normal.z * scale * spheroid->polar_share};
}

/*
 * Brackets the chord of a distance, in major semi-axes.  The half angle is kept to 1, whose sine is
 * less than that of any longer geodesic.  The first two terms of the sine's series lie below it.
 */
static inline void
chord_bracket(const Spheroid *spheroid, double distance, double *inner, double *outer)
{
	double length = distance / spheroid->major, half = length / (2 * spheroid->polar_share);

	half = half < 1 ? half : 1;
	*inner = 2 * spheroid->polar_share * half * (1 - half * half * (1.0 / 6)) * (1 - FLOAT_MARGIN) -
			 CHORD_MARGIN;
	*outer = length * spheroid->leeway * (1 + FLOAT_MARGIN) + CHORD_MARGIN;
}

void
ball_probe_make(GgRegion *region, const Spheroid *spheroid, Vector3 first, Vector3 second,
				double distance)
{
	Vector3 a = surface_point(spheroid, first), b = surface_point(spheroid, second);
	double inner, outer;

	chord_bracket(spheroid, distance, &inner, &outer);
	*region = (GgRegion){{(float) (a.x - b.x), (float) (a.y - b.y), (float) (a.z - b.z)},
						 .inner = inner > 0 ? (float) (inner * inner) : -1,
						 .outer = (float) (outer * outer),
						 .kind = GG_BALL};
}

static uint32_t
sphere_units(double coordinate)
{
	return (uint32_t) (int32_t) lrint(coordinate * GG_SPHERE_UNITS);
}

GgKeyRow
key_on_sphere(const Spheroid *spheroid, double longitude, double latitude, uint32_t row)
{
	Vector3 point = surface_point(spheroid, normal_at(longitude, latitude));

	return (GgKeyRow){{sphere_units(point.x), sphere_units(point.y), sphere_units(point.z),
					   gg_float_bits((float) longitude), gg_float_bits((float) latitude)},
					  (uint32_t) GG_KEY_ON_SPHERE << GG_PLACE_BITS | row};
}

/*
 * Rounding both points moves a chord by less than two units.  Normals are at most a geodesic over
 * the least radius apart.  The arcsine of up to a half is within 1.05 times that, and a point's
 * distance from the axis within a/b times the cosine of its latitude.
 */
void
join_set_on_sphere(GgJoin *join, const Spheroid *spheroid, double distance)
{
	double inner, outer;

	chord_bracket(spheroid, distance, &inner, &outer);
	join->distance =
		(float) fmin(outer / spheroid->polar_share * (180 / M_PI) + DEGREE_MARGIN, 360);
	join->stretch = (float) (1.05 / sqrt(spheroid->polar_share));
	inner = fmin(inner, 4) * GG_SPHERE_UNITS - 2;
	outer = fmin(outer, 4) * GG_SPHERE_UNITS + 2;
	join->inner = inner > 0 ? (float) (inner * inner) : -1;
	join->outer = (float) (outer * outer);
}

/* Returns the number of vertices, rounded up to whole sets of lanes. */
static size_t
padded_count(const Polygon *paths)
{
	size_t count = 0;

	for (uint32_t i = 0; i < paths->ring_count; i++)
		count += paths->rings[i].count;
	return (count + NORMAL_LANES - 1) / NORMAL_LANES * NORMAL_LANES;
}

size_t
projected_bytes(const Geometry *geometry)
{
	return geometry->paths.ring_count * sizeof(Ring) +
		   padded_count(&geometry->paths) * (sizeof(double[2]) + sizeof(Vector3));
}

bool
geometry_project(const Geometry *geometry, void *scratch, Projection *projection,
				 Geometry *projected, float *tolerance)
{
	const Polygon *paths = &geometry->paths;
	Ring *rings = scratch;
	size_t count = padded_count(paths);
	double(*xy)[2] = (double(*)[2])(rings + paths->ring_count), (*next)[2] = xy, least_cosine;

	for (uint32_t i = 0; i < paths->ring_count; i++)
	{
		const Ring *path = &paths->rings[i];

		rings[i] = (Ring){(const char *) next, path->count, path->hole};
		for (size_t vertex = 0; vertex < path->count; vertex++)
			memcpy(next++, path->vertices + vertex * paths->stride, sizeof(*xy));
	}
	for (; next < xy + count; next++)
		memcpy(next, xy, sizeof(*xy));
	least_cosine = cpu_variants()->vertices_project(*xy, count, geometry->limits, projection);
	*projected = (Geometry){{rings, paths->ring_count, sizeof(*xy)}, geometry->dimension};
	*tolerance = (float) (EDGE_MARGIN / (least_cosine * least_cosine));
	return least_cosine >= LEAST_VERTEX_COSINE;
}

/* Within an angle v of a point at t, the cosine is at least cos t - v (sin t + v). */
bool
point_project(const Projection *projection, const Spheroid *spheroid, Vector3 normal,
			  double distance, double *xy, GgBracket *planar)
{
	double cosine = normal_project(projection, normal, xy), most;

	*planar = (GgBracket){NO_DISTANCE, NO_DISTANCE};
	if (distance < 0)
		return cosine >= LEAST_POINT_COSINE;
	most = distance / spheroid->least_radius;
	cosine -= most * (fabs(xy[0]) + fabs(xy[1]) + most);
	*planar =
		(GgBracket){(float) (distance / spheroid->most_radius), (float) (most / (cosine * cosine))};
	return cosine >= LEAST_POINT_COSINE && spheroid->leeway == 1;
}
