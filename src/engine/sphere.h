/*
 * Longitudes and latitudes, turned into what the kernels can test.
 *
 * Between two points the test is of the chord, the straight line through the spheroid.  Let its
 * radii of curvature lie between r = b^2/a and R = a^2/b.  A geodesic of length s is no more curved
 * than a circle of radius r, so by Schur's theorem 2r sin(s/2r) <= chord <= s.
 *
 * Any other shape has edges that are great circles on the sphere of the spheroid's normals.  The
 * gnomonic projection, from the sphere's centre onto the plane that touches it at the shape's
 * middle, makes them straight.  So the planar tests say whether a point lies in a polygon.  The
 * projection stretches a length at an angle t from the middle by between 1 and 1/cos^2 t, and an
 * angle v between normals is between rv and Rv long on the spheroid.  That brackets a distance.
 */
#ifndef GG_SPHERE_H
#define GG_SPHERE_H

#include "engine/geometry.h"
#include "kernels/join.h"

typedef struct Vector3
{
	double x, y, z;
} Vector3;

typedef struct Spheroid
{
	double major, polar_share; /* a, and b^2/a^2 */
	double least_radius, most_radius;

	/* The SQL function may find points to be within a distance up to this many times that. */
	double leeway;
} Spheroid;

/*
 * Three unit vectors at right angles.  A projected geometry is packed right after its projection.
 */
typedef struct __attribute__((aligned(64))) Projection
{
	Vector3 middle, across, up;
} Projection;

/* Returns false if the bounds do not hold for these semi-axes. */
extern bool spheroid_make(Spheroid *spheroid, double major, double minor);

/* Returns the normal at a longitude from -180 to 180 degrees, and a latitude from -90 to 90. */
extern Vector3 normal_at(double longitude, double latitude);

/* Makes a probe for JOB_REFINE, which tests whether two points are within a distance. */
extern void ball_probe_make(GgRegion *region, const Spheroid *spheroid, Vector3 first,
							Vector3 second, double distance);

/* These make a point's key, and set the distance, for a fused join's GG_TEST_SPHERE. */
extern GgKeyRow key_on_sphere(const Spheroid *spheroid, double longitude, double latitude,
							  uint32_t row);
extern void join_set_on_sphere(GgJoin *join, const Spheroid *spheroid, double distance);

/* Returns the bytes of scratch memory that geometry_project() needs. */
extern size_t projected_bytes(const Geometry *geometry);

/*
 * Chooses a projection, and makes `projected`, which points into `scratch`.  `tolerance` is set for
 * geometry_blur().  Returns false if the geometry spans too much of the globe, or has a vertex that
 * is out of range or beyond its limits.
 */
extern bool geometry_project(const Geometry *geometry, void *scratch, Projection *projection,
							 Geometry *projected, float *tolerance);

/*
 * Projects a point, and brackets the planar distance that stands for one on the spheroid; which may
 * be NO_DISTANCE.  Returns false if the point lies too far round the globe for that.
 */
extern bool point_project(const Projection *projection, const Spheroid *spheroid, Vector3 normal,
						  double distance, double *xy, GgBracket *planar);

static inline const Projection *
geometry_projection(const GgGeometry *packed)
{
	return (const Projection *) packed - 1;
}

#endif
