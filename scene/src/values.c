/* What makes a value valid, and its text and binary forms. */
#include "postgres.h"

#include <ctype.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "libpq/pqformat.h"
#include "utils/array.h"

#include "values.h"
#include "vector.h"

#define RAY_LENGTH 6 /* its place among the numbers */

static bool
is_zero(const float *vector)
{
	return vector[0] == 0 && vector[1] == 0 && vector[2] == 0;
}

static const char *
ray_flaw(const float *numbers)
{
	return is_zero(numbers + 3)      ? "Its direction is zero."
		   : numbers[RAY_LENGTH] < 0 ? "Its length is negative."
									 : NULL;
}

static const char *
box3_flaw(const float *numbers)
{
	for (int axis = 0; axis < 3; axis++)
		if (numbers[axis] > numbers[axis + 3])
			return "Its first corner must be the low one on every axis.";
	return NULL;
}

static const char *
frustum_flaw(const float *numbers)
{
	for (Size plane = 0; plane < GG_FRUSTUM_PLANES; plane++)
		if (is_zero(numbers + 4 * plane))
			return "The normal of one of its planes is zero.";
	return NULL;
}

static const char *
camera_flaw(const float *numbers)
{
	return dot(vector_of(numbers + 3), cross(vector_of(numbers + 6), vector_of(numbers + 9))) == 0
			   ? "Its forward, right and up vectors lie in one plane."
			   : NULL;
}

const ValueType triangle_type = {"triangle", 9, "((#,#,#),(#,#,#),(#,#,#))"};
const ValueType ray_type = {"ray", 7, "((#,#,#),(#,#,#),#)", ray_flaw};
const ValueType box3_type = {"box3", 6, "((#,#,#),(#,#,#))", box3_flaw};
const ValueType frustum_type = {"frustum", MOST_NUMBERS,
								"((#,#,#,#),(#,#,#,#),(#,#,#,#),(#,#,#,#),(#,#,#,#),(#,#,#,#))",
								frustum_flaw};
const ValueType camera_type = {"camera", 12, "((#,#,#),(#,#,#),(#,#,#),(#,#,#))", camera_flaw};

void
version_refuse(uint32 version)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a gpugist_scene value has format version %u, which is not supported", version),
			errhint("It is damaged, or was written by a later release."));
}

Stored *
value_make(const ValueType *type, const double *numbers, struct Node *context)
{
	Stored *value = palloc(sizeof(Stored) + type->count * sizeof(float));
	const char *flaw;

	value->version = STORED_VERSION;
	for (int i = 0; i < type->count; i++)
	{
		float number = (float) numbers[i];

		if (unlikely(!(fabsf(number) <= GG_MOST_COORDINATE)) &&
			!(type == &ray_type && i == RAY_LENGTH && !isnan(number)))
			ereturn(context, NULL, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("%g is out of range for type %s", numbers[i], type->name),
					errdetail("Coordinates must be finite, and between -1e10 and 1e10."));
		value->numbers[i] = fabsf(number) < GG_LEAST_COORDINATE ? 0 : number;
	}
	flaw = type->flaw != NULL ? type->flaw(value->numbers) : NULL;
	if (flaw != NULL)
		ereturn(context, NULL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid %s", type->name), errdetail("%s", flaw));
	return value;
}

static const char *
spaces_skip(const char *at)
{
	while (isspace((unsigned char) *at))
		at++;
	return at;
}

static bool
text_parse(const char *pattern, const char *at, double *numbers)
{
	for (; *pattern != '\0'; pattern++)
	{
		char *end;

		at = spaces_skip(at);
		if (*pattern != '#')
		{
			if (*at++ != *pattern)
				return false;
			continue;
		}
		/* By way of a double, the shortest text of a float can round to its neighbour. */
		*numbers = strtof(at, &end);
		if (end == at)
			return false;
		if (isinf(*numbers))
			*numbers = strtod(at, NULL);
		numbers++;
		at = end;
	}
	return *spaces_skip(at) == '\0';
}

static Datum
value_in(const ValueType *type, FunctionCallInfo fcinfo)
{
	double numbers[MOST_NUMBERS] = {0};

	if (!text_parse(type->pattern, PG_GETARG_CSTRING(0), numbers))
		ereturn(
			fcinfo->context, (Datum) 0, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("invalid input syntax for type %s: \"%s\"", type->name, PG_GETARG_CSTRING(0)),
			errhint("Write %s, with a number for each #.", type->pattern));
	PG_RETURN_POINTER(value_make(type, numbers, fcinfo->context));
}

/* Every digit that counts, whatever extra_float_digits says. */
static Datum
value_out(const ValueType *type, FunctionCallInfo fcinfo)
{
	const float *number = ((const Stored *) PG_GETARG_VALUE(0))->numbers;
	char *text = palloc(strlen(type->pattern) + type->count * FLOAT_SHORTEST_DECIMAL_LEN + 1);
	char *at = text;

	for (const char *pattern = type->pattern; *pattern != '\0'; pattern++)
		if (*pattern == '#')
			at += float_to_shortest_decimal_bufn(*number++, at);
		else
			*at++ = *pattern;
	*at = '\0';
	PG_RETURN_CSTRING(text);
}

static Datum
value_recv(const ValueType *type, FunctionCallInfo fcinfo)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	uint32 version = pq_getmsgint(message, sizeof(uint32));
	double numbers[MOST_NUMBERS] = {0};

	if (version != STORED_VERSION)
		version_refuse(version);
	for (int i = 0; i < type->count; i++)
		numbers[i] = pq_getmsgfloat4(message);
	PG_RETURN_POINTER(value_make(type, numbers, NULL));
}

static Datum
value_send(const ValueType *type, FunctionCallInfo fcinfo)
{
	const Stored *value = PG_GETARG_VALUE(0);
	StringInfoData message;

	pq_begintypsend(&message);
	pq_sendint32(&message, value->version);
	for (int i = 0; i < type->count; i++)
		pq_sendfloat4(&message, value->numbers[i]);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

static Datum
value_coordinates(const ValueType *type, FunctionCallInfo fcinfo)
{
	const Stored *value = PG_GETARG_VALUE(0);
	Datum numbers[MOST_NUMBERS];

	for (int i = 0; i < type->count; i++)
		numbers[i] = Float4GetDatum(value->numbers[i]);
	PG_RETURN_ARRAYTYPE_P(
		construct_array(numbers, type->count, FLOAT4OID, sizeof(float), true, TYPALIGN_INT));
}

#define TYPE_FUNCTION(type, verb)                                                                  \
	SQL_FUNCTION(scene_##type##_##verb)                                                            \
	{                                                                                              \
		return value_##verb(&type##_type, fcinfo);                                                 \
	}                                                                                              \
	extern int no_such_variable

#define TYPE_FUNCTIONS(type)                                                                       \
	TYPE_FUNCTION(type, in);                                                                       \
	TYPE_FUNCTION(type, out);                                                                      \
	TYPE_FUNCTION(type, recv);                                                                     \
	TYPE_FUNCTION(type, send);                                                                     \
	TYPE_FUNCTION(type, coordinates)

TYPE_FUNCTIONS(triangle);
TYPE_FUNCTIONS(ray);
TYPE_FUNCTIONS(box3);
TYPE_FUNCTIONS(frustum);
TYPE_FUNCTIONS(camera);
