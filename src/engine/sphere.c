#include "engine/sphere.h"

#include <math.h>
#include <string.h>

/* Beyond this, series for the length of a geodesic lose the precision of CHORD_MARGIN. */
#define MOST_FLATTENING 0.1

/*
 * These are the errors that the SQL function is allowed, as angles: some 2 cm between two points on
 * the Earth, and 80 cm from an edge.  There it compares cosines, which tell no angle under 2^-25.
 */
#define CHORD_MARGIN 0x1p-28
#define EDGE_MARGIN 0x1p-23

/* The SQL function spares itself the spheroid where the sphere gives this share of the distance. */
#define SPHERE_SUFFICES 0.95

/* Cosines of the angle from the middle: of a shape's vertices, and of a point's surroundings. */
#define LEAST_VERTEX_COSINE 0.25
#define LEAST_POINT_COSINE 0.1

#define FLOAT_MARGIN 0x1p-20
#define DEGREE_MARGIN 0x1p-14 /* four float steps of a longitude */

static inline double
dot(Vector3 a, Vector3 b)
{
	return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline Vector3
cross(Vector3 a, Vector3 b)
{
	return (Vector3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline Vector3
unit(Vector3 vector)
{
	double scale = 1 / sqrt(dot(vector, vector));

	return (Vector3){vector.x * scale, vector.y * scale, vector.z * scale};
}

bool
spheroid_make(Spheroid *spheroid, double major, double minor)
{
	double most_radius = major * major / minor, mean_radius = (2 * major + minor) / 3;

	*spheroid = (Spheroid){major, minor * minor / (major * major), minor * minor / major,
						   most_radius, fmax(SPHERE_SUFFICES * most_radius / mean_radius, 1)};
	return major >= 1 && major < LARGEST_PACKED_LENGTH && minor <= major &&
		   minor >= (1 - MOST_FLATTENING) * major;
}

typedef struct Angle
{
	double sine, cosine;
} Angle;

/*
 * The angle is brought within 45 degrees of 0, where these terms of the two series are right to
 * 2^-36.  That is enough for the margins, and takes a quarter of the time of the C library's.
 */
static inline Angle
angle_of(double degrees)
{
	const double rounder = 0x1.8p52;
	double quarters = degrees * (1.0 / 90) + rounder - rounder;
	double x = (degrees - 90 * quarters) * (M_PI / 180), xx = x * x;
	double sine =
		x + x * xx *
				(-1.0 / 6 + xx * (1.0 / 120 + xx * (-1.0 / 5040 +
													xx * (1.0 / 362880 - xx * (1.0 / 39916800)))));
	double cosine =
		1 + xx * (-1.0 / 2 +
				  xx * (1.0 / 24 +
						xx * (-1.0 / 720 + xx * (1.0 / 40320 +
												 xx * (-1.0 / 3628800 + xx * (1.0 / 479001600))))));

	/* The sine and cosine of a whole number of quarters, from -2 to 2. */
	double turn_sine = quarters * (2 - fabs(quarters)), turn_cosine = 1 - fabs(quarters);

	return (Angle){sine * turn_cosine + cosine * turn_sine,
				   cosine * turn_cosine - sine * turn_sine};
}

Vector3
normal_at(double longitude, double latitude)
{
	Angle east = angle_of(longitude), north = angle_of(latitude);

	return (Vector3){north.cosine * east.cosine, north.cosine * east.sine, north.sine};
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

static size_t
vertex_count(const Polygon *paths)
{
	size_t count = 0;

	for (uint32_t i = 0; i < paths->ring_count; i++)
		count += paths->rings[i].count;
	return count;
}

size_t
projected_bytes(const Geometry *geometry)
{
	return geometry->paths.ring_count * sizeof(Ring) +
		   vertex_count(&geometry->paths) * sizeof(Vector3);
}

/*
 * Writes the vertices' normals, and the middle of their box.  Returns false as geometry_project().
 */
static bool
normals_make(const Polygon *paths, const float *limits, Vector3 *normal, Vector3 *middle)
{
	double least[3] = {1, 1, 1}, most[3] = {-1, -1, -1};
	bool sound = true;

	for (const Ring *path = paths->rings; path < paths->rings + paths->ring_count; path++)
		for (size_t i = 0; i < path->count; i++, normal++)
		{
			double degrees[2], axes[3];

			memcpy(degrees, path->vertices + i * paths->stride, sizeof(degrees));
			sound &= (fabs(degrees[0]) <= 180) & (fabs(degrees[1]) <= 90);
			*normal = normal_at(degrees[0], degrees[1]);
			memcpy(axes, normal, sizeof(axes));
			for (int axis = 0; axis < 3; axis++)
			{
				least[axis] = axes[axis] < least[axis] ? axes[axis] : least[axis];
				most[axis] = axes[axis] > most[axis] ? axes[axis] : most[axis];
			}
		}
	for (size_t axis = 0; axis < 3; axis++)
		sound &= (least[axis] >= limits[2 * axis] - CHORD_MARGIN) &
				 (most[axis] <= limits[2 * axis + 1] + CHORD_MARGIN);
	*middle = unit((Vector3){least[0] + most[0], least[1] + most[1], least[2] + most[2]});
	return sound;
}

static inline double
coordinate_tidy(double coordinate)
{
	return fabs(coordinate) < SMALLEST_COORDINATE ? 0 : coordinate;
}

/* Returns the cosine of the normal's angle from the middle. */
static inline double
normal_project(const Projection *projection, Vector3 normal, double *xy)
{
	double cosine = dot(normal, projection->middle), scale = 1 / cosine;

	xy[0] = coordinate_tidy(dot(normal, projection->across) * scale);
	xy[1] = coordinate_tidy(dot(normal, projection->up) * scale);
	return cosine;
}

bool
geometry_project(const Geometry *geometry, void *scratch, Projection *projection,
				 Geometry *projected, float *tolerance)
{
	const Polygon *paths = &geometry->paths;
	Ring *rings = scratch;
	Vector3 *vertex = (Vector3 *) (rings + paths->ring_count), middle;
	double least_cosine = 1;

	if (!normals_make(paths, geometry->limits, vertex, &middle) || isnan(middle.x))
		return false;
	projection->middle = middle;
	projection->across =
		unit(cross(fabs(middle.z) < 0.5 ? (Vector3){0, 0, 1} : (Vector3){1, 0, 0}, middle));
	projection->up = cross(middle, projection->across);
	for (uint32_t i = 0; i < paths->ring_count; i++)
	{
		rings[i] = (Ring){(const char *) vertex, paths->rings[i].count, paths->rings[i].hole};
		for (const Vector3 *end = vertex + rings[i].count; vertex < end; vertex++)
		{
			double xy[2], cosine = normal_project(projection, *vertex, xy);

			*vertex = (Vector3){xy[0], xy[1]};
			least_cosine = cosine < least_cosine ? cosine : least_cosine;
		}
	}
	*projected = (Geometry){{rings, paths->ring_count, sizeof(Vector3)}, geometry->dimension};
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
