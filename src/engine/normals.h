/* The arithmetic of sphere.h on unit vectors, for scalar code and lane loops alike. */
#ifndef GG_NORMALS_H
#define GG_NORMALS_H

#include <math.h>

#include "engine/sphere.h"

#define NORMAL_LANES 8

/*
 * These are the errors that the SQL function is allowed, as angles: some 2 cm between two points on
 * the Earth, and 80 cm from an edge.  There it compares cosines, which tell no angle under 2^-25.
 */
#define CHORD_MARGIN 0x1p-28
#define EDGE_MARGIN 0x1p-23

GG_INLINE double
dot(Vector3 a, Vector3 b)
{
	return a.x * b.x + a.y * b.y + a.z * b.z;
}

GG_INLINE Vector3
cross(Vector3 a, Vector3 b)
{
	return (Vector3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

GG_INLINE Vector3
unit(Vector3 vector)
{
	double scale = 1 / sqrt(dot(vector, vector));

	return (Vector3){vector.x * scale, vector.y * scale, vector.z * scale};
}

typedef struct Angle
{
	double sine, cosine;
} Angle;

/*
 * The angle is brought within 45 degrees of 0, where these terms of the two series are right to
 * 2^-36.  That is enough for the margins, and takes a quarter of the time of the C library's.
 */
GG_INLINE Angle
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

GG_INLINE Vector3
normal_of(double longitude, double latitude)
{
	Angle east = angle_of(longitude), north = angle_of(latitude);

	return (Vector3){north.cosine * east.cosine, north.cosine * east.sine, north.sine};
}

GG_INLINE double
coordinate_tidy(double coordinate)
{
	return fabs(coordinate) < SMALLEST_COORDINATE ? 0 : coordinate;
}

/* Returns the cosine of the normal's angle from the middle. */
GG_INLINE double
normal_project(const Projection *projection, Vector3 normal, double *xy)
{
	double cosine = dot(normal, projection->middle), scale = 1 / cosine;

	xy[0] = coordinate_tidy(dot(normal, projection->across) * scale);
	xy[1] = coordinate_tidy(dot(normal, projection->up) * scale);
	return cosine;
}

#endif
