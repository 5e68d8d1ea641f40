/*
 * The stored form of the types: a version, and then float4 numbers.  Tables and indexes outlive a
 * release, so a change takes a new version, and every later release reads the old ones.
 *
 * Every number is zero, or in size between GG_LEAST_COORDINATE and GG_MOST_COORDINATE; only a ray's
 * length may be more.
 */
#ifndef SCENE_VALUES_H
#define SCENE_VALUES_H

#include "fmgr.h"

#include "kernels/triangles.h"

#define STORED_VERSION 1
#define MOST_NUMBERS (4 * GG_FRUSTUM_PLANES)

/* The layout that all the types share. */
typedef struct Stored
{
	uint32 version;
	float numbers[FLEXIBLE_ARRAY_MEMBER];
} Stored;

/* An index's inner key is one too: the low corner of a box, and twice its high corner. */
typedef struct Triangle
{
	uint32 version;
	float numbers[9];
} Triangle;

typedef struct Ray
{
	uint32 version;
	float origin[3], direction[3], length;
} Ray;

/* The low corner, and then the high one. */
typedef struct Box3
{
	uint32 version;
	float numbers[6];
} Box3;

/* Each plane is a GgHalfSpace. */
typedef struct Frustum
{
	uint32 version;
	float planes[GG_FRUSTUM_PLANES][4];
} Frustum;

/* The picture's edges lie at forward plus or minus right, and plus or minus up. */
typedef struct Camera
{
	uint32 version;
	float eye[3], forward[3], right[3], up[3];
} Camera;

typedef struct ValueType
{
	const char *name;
	int count;
	const char *pattern; /* its text, with # for each number */

	/* Optional.  Returns what is wrong with numbers that are each in range, or NULL. */
	const char *(*flaw)(const float *numbers);
} ValueType;

extern const ValueType triangle_type, ray_type, box3_type, frustum_type, camera_type;

/*
 * Rounds the numbers and checks them.  An error goes to `context` as by errsave(), and then the
 * result is NULL.
 */
extern Stored *value_make(const ValueType *type, const double *numbers, struct Node *context);

extern void version_refuse(uint32 version) __attribute__((noreturn));

static inline const void *
value_of(Datum datum)
{
	const Stored *value = (const Stored *) DatumGetPointer(datum);

	if (unlikely(value->version != STORED_VERSION))
		version_refuse(value->version);
	return value;
}

#define PG_GETARG_VALUE(n) value_of(PG_GETARG_DATUM(n))

#if PG_VERSION_NUM < 160000
#define ereturn(context, result, ...) ereport(ERROR, __VA_ARGS__)
#endif

#define SQL_FUNCTION(name)                                                                         \
	PG_FUNCTION_INFO_V1(name);                                                                     \
	Datum name(PG_FUNCTION_ARGS)

static inline Box3
triangle_box(const Triangle *triangle)
{
	const float *at = triangle->numbers;
	Box3 box = {STORED_VERSION};

	for (int axis = 0; axis < 3; axis++)
	{
		box.numbers[axis] = extreme(false, at[axis], at[axis + 3], at[axis + 6]);
		box.numbers[axis + 3] = extreme(true, at[axis], at[axis + 3], at[axis + 6]);
	}
	return box;
}

#endif
