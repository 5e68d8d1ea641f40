/* Values from coordinates, from a camera, and from a hit. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "operators.h"
#include "vector.h"

/*
 * A bounced ray starts this far off its triangle, as a share of the largest coordinate.  That is
 * well above the rounding of a point on it.
 */
#define BOUNCE_LIFT 0x1p-18

static void
argument_require(bool met, const char *message)
{
	if (!met)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message));
}

static Datum
value_of_arguments(const ValueType *type, FunctionCallInfo fcinfo)
{
	double numbers[MOST_NUMBERS];

	for (int i = 0; i < type->count; i++)
		numbers[i] = PG_GETARG_FLOAT8(i);
	PG_RETURN_POINTER(value_make(type, numbers, NULL));
}

SQL_FUNCTION(scene_triangle)
{
	return value_of_arguments(&triangle_type, fcinfo);
}

SQL_FUNCTION(scene_ray)
{
	return value_of_arguments(&ray_type, fcinfo);
}

SQL_FUNCTION(scene_box3)
{
	return value_of_arguments(&box3_type, fcinfo);
}

SQL_FUNCTION(scene_triangle_box3)
{
	Box3 *box = palloc(sizeof(Box3));

	*box = triangle_box(PG_GETARG_VALUE(0));
	PG_RETURN_POINTER(box);
}

static const double *
array_numbers(ArrayType *array, int count, const char *name)
{
	if (array_contains_nulls(array) || ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) != count)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be an array of %d numbers", name, count));
	return (const double *) ARR_DATA_PTR(array);
}

static Vector
array_vector(ArrayType *array, const char *name)
{
	const double *numbers = array_numbers(array, 3, name);

	for (int axis = 0; axis < 3; axis++)
		if (!(fabs(numbers[axis]) <= GG_MOST_COORDINATE))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("%g is out of range for %s", numbers[axis], name));
	return (Vector){numbers[0], numbers[1], numbers[2]};
}

SQL_FUNCTION(scene_frustum)
{
	PG_RETURN_POINTER(value_make(
		&frustum_type, array_numbers(PG_GETARG_ARRAYTYPE_P(0), MOST_NUMBERS, "planes"), NULL));
}

SQL_FUNCTION(scene_camera)
{
	Vector eye = array_vector(PG_GETARG_ARRAYTYPE_P(0), "eye");
	Vector forward = unit(between(eye, array_vector(PG_GETARG_ARRAYTYPE_P(1), "target")));
	Vector right = unit(cross(forward, array_vector(PG_GETARG_ARRAYTYPE_P(2), "up")));
	double degrees = PG_GETARG_FLOAT8(3), aspect = PG_GETARG_FLOAT8(4);
	double height = tan(degrees * M_PI / 360);
	Vector up = scaled(cross(right, forward), height);

	argument_require(dot(forward, forward) > 0, "a camera's target must differ from its eye");
	argument_require(dot(right, right) > 0, "a camera's up must not lie along its line of sight");
	argument_require(degrees > 0 && degrees < 180,
					 "a camera's field of view must be between 0 and 180 degrees");
	argument_require(aspect > 0 && isfinite(aspect),
					 "a camera's aspect must be finite and positive");
	right = scaled(right, height * aspect);
	PG_RETURN_POINTER(
		value_make(&camera_type, (double[]){XYZ(eye), XYZ(forward), XYZ(right), XYZ(up)}, NULL));
}

/*
 * Returns the direction through a point of the picture.  x and y go from -1 to 1, rightward and
 * upward.
 */
static Vector
camera_direction(const Camera *camera, double x, double y)
{
	return moved(moved(vector_of(camera->forward), vector_of(camera->right), x),
				 vector_of(camera->up), y);
}

SQL_FUNCTION(scene_pixel_ray)
{
	const Camera *camera = PG_GETARG_VALUE(0);
	int32 width = PG_GETARG_INT32(3), height = PG_GETARG_INT32(4);
	Vector direction;

	argument_require(width > 0 && height > 0, "a picture's width and height must be positive");
	direction = camera_direction(camera, (2.0 * PG_GETARG_INT32(1) + 1) / width - 1,
								 1 - (2.0 * PG_GETARG_INT32(2) + 1) / height);
	PG_RETURN_POINTER(value_make(
		&ray_type, (double[]){XYZ(vector_of(camera->eye)), XYZ(direction), INFINITY}, NULL));
}

/* Writes the plane through `point`, with its normal turned to the side of `inward`. */
static void
plane_write(double *numbers, Vector normal, Vector inward, Vector point)
{
	normal = scaled(unit(normal), dot(normal, inward) < 0 ? -1 : 1);
	memcpy(numbers, (double[]){XYZ(normal), -dot(normal, point)}, sizeof(double[4]));
}

SQL_FUNCTION(scene_camera_frustum)
{
	static const double corners[][2] = {{-1, -1}, {1, -1}, {1, 1}, {-1, 1}, {-1, -1}};
	const Camera *camera = PG_GETARG_VALUE(0);
	double near = PG_GETARG_FLOAT8(1), far = PG_GETARG_FLOAT8(2);
	Vector eye = vector_of(camera->eye), forward = unit(vector_of(camera->forward));
	Vector facing = cross(vector_of(camera->right), vector_of(camera->up));
	double planes[GG_FRUSTUM_PLANES][4];

	argument_require(near >= 0 && near <= far && isfinite(far),
					 "a frustum's near and far must be finite, with 0 <= near <= far");
	for (int side = 0; side < 4; side++)
		plane_write(planes[side],
					cross(camera_direction(camera, corners[side][0], corners[side][1]),
						  camera_direction(camera, corners[side + 1][0], corners[side + 1][1])),
					forward, eye);
	plane_write(planes[4], facing, forward, moved(eye, forward, near));
	plane_write(planes[5], facing, scaled(forward, -1), moved(eye, forward, far));
	PG_RETURN_POINTER(value_make(&frustum_type, (double *) planes, NULL));
}

/* Returns the triangle's normal, which is zero if it has no area. */
static inline Vector
triangle_normal(const Triangle *triangle)
{
	Vector first = vector_of(triangle->numbers);

	return cross(between(first, vector_of(triangle->numbers + 3)),
				 between(first, vector_of(triangle->numbers + 6)));
}

SQL_FUNCTION(scene_incidence)
{
	Vector normal = triangle_normal(PG_GETARG_VALUE(0));
	Vector along = vector_of(((const Ray *) PG_GETARG_VALUE(1))->direction);
	double facing = fabs(dot(normal, along));
	double lengths = sqrt(dot(normal, normal) * dot(along, along));

	PG_RETURN_FLOAT8(facing < lengths ? facing / lengths : facing > 0);
}

SQL_FUNCTION(scene_bounce)
{
	const Triangle *triangle = PG_GETARG_VALUE(0);
	const Ray *ray = PG_GETARG_VALUE(1);
	float distance = triangle_distance(triangle, ray);
	Vector along = unit(vector_of(ray->direction)), normal = unit(triangle_normal(triangle));
	Vector point = moved(vector_of(ray->origin), along, distance);
	float size = 0;

	if (isinf(distance))
		PG_RETURN_NULL();
	for (Size i = 0; i < lengthof(triangle->numbers); i++)
		size = gg_max(fabsf(triangle->numbers[i]), size);
	normal = scaled(normal, dot(normal, along) > 0 ? -1 : 1);
	point = moved(point, normal,
				  dot(normal, between(point, vector_of(triangle->numbers))) + size * BOUNCE_LIFT);
	PG_RETURN_POINTER(value_make(&ray_type,
								 (double[]){XYZ(point), PG_GETARG_FLOAT8(2), PG_GETARG_FLOAT8(3),
											PG_GETARG_FLOAT8(4), PG_GETARG_FLOAT8(5)},
								 NULL));
}
