/* Arithmetic in three dimensions, for what only the host works out. */
#ifndef SCENE_VECTOR_H
#define SCENE_VECTOR_H

#include <math.h>

typedef struct Vector
{
	double x, y, z;
} Vector;

#define XYZ(vector) (vector).x, (vector).y, (vector).z

static inline Vector
vector_of(const float *numbers)
{
	return (Vector){numbers[0], numbers[1], numbers[2]};
}

static inline Vector
scaled(Vector a, double factor)
{
	return (Vector){a.x * factor, a.y * factor, a.z * factor};
}

/* From `a`, so many times `step`. */
static inline Vector
moved(Vector a, Vector step, double times)
{
	return (Vector){a.x + step.x * times, a.y + step.y * times, a.z + step.z * times};
}

static inline Vector
between(Vector from, Vector to)
{
	return moved(to, from, -1);
}

static inline double
dot(Vector a, Vector b)
{
	return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline Vector
cross(Vector a, Vector b)
{
	return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/* Zero stays zero. */
static inline Vector
unit(Vector a)
{
	double square = dot(a, a);

	return square > 0 ? scaled(a, 1 / sqrt(square)) : a;
}

#endif
