/* Projecting the vertices of a shape on the sphere, with a variant for each vector unit. */
#include "engine/cpu_loops.h"
#include "engine/normals.h"

typedef struct Normals
{
	double axes[3][NORMAL_LANES];
} Normals;

/* Returns false if a vertex is out of range. */
GG_INLINE bool
normals_make(Normals *restrict normals, const double *restrict degrees, size_t sets)
{
	int64_t sound = 1;

	for (size_t set = 0; set < sets; set++, degrees += (size_t) 2 * NORMAL_LANES)
	{
		GG_VECTORIZE
		for (size_t lane = 0; lane < NORMAL_LANES; lane++)
		{
			double longitude = degrees[2 * lane], latitude = degrees[2 * lane + 1];
			Vector3 normal = normal_of(longitude, latitude);

			sound &= (fabs(longitude) <= 180) & (fabs(latitude) <= 90);
			normals[set].axes[0][lane] = normal.x;
			normals[set].axes[1][lane] = normal.y;
			normals[set].axes[2][lane] = normal.z;
		}
	}
	return sound;
}

/* Returns the least of each lane's value times `sign`. */
GG_INLINE double
axis_least(const Normals *normals, size_t sets, size_t axis, double sign)
{
	double lanes[NORMAL_LANES], least = 1;

	for (size_t lane = 0; lane < NORMAL_LANES; lane++)
		lanes[lane] = 1;
	for (size_t set = 0; set < sets; set++)
	{
		GG_VECTORIZE
		for (size_t lane = 0; lane < NORMAL_LANES; lane++)
		{
			double value = sign * normals[set].axes[axis][lane];

			lanes[lane] = value < lanes[lane] ? value : lanes[lane];
		}
	}
	for (size_t lane = 0; lane < NORMAL_LANES; lane++)
		least = lanes[lane] < least ? lanes[lane] : least;
	return least;
}

/*
 * The plane touches the sphere at the middle of the normals' box.  Returns false if the box passes
 * a limit, or has its middle at the sphere's centre.
 */
GG_INLINE bool
projection_choose(Projection *projection, const Normals *normals, size_t sets, const float *limits)
{
	double sums[3];
	bool sound = true;
	Vector3 middle;

	for (size_t axis = 0; axis < 3; axis++)
	{
		double least = axis_least(normals, sets, axis, 1),
			   most = -axis_least(normals, sets, axis, -1);

		sound &= (least >= limits[2 * axis] - CHORD_MARGIN) &
				 (most <= limits[2 * axis + 1] + CHORD_MARGIN);
		sums[axis] = least + most;
	}
	projection->middle = middle = unit((Vector3){sums[0], sums[1], sums[2]});
	projection->across =
		unit(cross(fabs(middle.z) < 0.5 ? (Vector3){0, 0, 1} : (Vector3){1, 0, 0}, middle));
	projection->up = cross(middle, projection->across);
	return sound && !isnan(middle.x);
}

/* Each normal's first axis is overwritten with its cosine. */
GG_INLINE void
normals_project(const Projection *restrict projection, Normals *restrict normals,
				double *restrict xy, size_t sets)
{
	for (size_t set = 0; set < sets; set++, xy += (size_t) 2 * NORMAL_LANES)
	{
		double(*axes)[NORMAL_LANES] = normals[set].axes;

		GG_VECTORIZE
		for (size_t lane = 0; lane < NORMAL_LANES; lane++)
			axes[0][lane] = normal_project(
				projection, (Vector3){axes[0][lane], axes[1][lane], axes[2][lane]}, xy + 2 * lane);
	}
}

GG_INLINE double
vertices_project(double *xy, size_t count, const float *limits, Projection *projection)
{
	Normals *normals = (Normals *) (xy + 2 * count);
	size_t sets = count / NORMAL_LANES;

	if (!normals_make(normals, xy, sets) || !projection_choose(projection, normals, sets, limits))
		return -1;
	normals_project(projection, normals, xy, sets);
	return axis_least(normals, sets, 0, 1);
}

#define SPHERE_LOOPS(target, unit)                                                                 \
	target double unit##_vertices_project(double *xy, size_t count, const float *limits,           \
										  Projection *projection)                                  \
	{                                                                                              \
		return vertices_project(xy, count, limits, projection);                                    \
	}

VECTOR_UNITS(SPHERE_LOOPS)
