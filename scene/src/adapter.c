/* The adapter that lets gpugist batch this operator class, if gpugist is loaded. */
#include "postgres.h"

#include "gpugist/opclass.h"
#include "operators.h"

/* PostgreSQL 15 does not declare it. */
void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */

static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	Triangle triangle;
	bool sound;

	if (key.size != sizeof(triangle))
		return false;
	memcpy(&triangle, key.data, sizeof(triangle));
	sound = triangle.version == STORED_VERSION;
	for (Size i = 0; i < lengthof(triangle.numbers); i++)
		sound &= fabsf(triangle.numbers[i]) <= GG_MOST_COORDINATE;
	memcpy(shape->corners, triangle.numbers, sizeof(shape->corners));
	return sound;
}

/* Returns the operand's value, or NULL for one that the support functions would refuse. */
static const void *
operand_of(Datum operand)
{
	const Stored *value = (const Stored *) DatumGetPointer(operand);

	return value->version == STORED_VERSION ? value : NULL;
}

static bool
ray_probe(const GgColumn *column, Datum operand, GgShape *shape)
{
	const Ray *ray = operand_of(operand);

	if (ray == NULL)
		return false;
	memcpy(shape->origin, ray->origin, sizeof(shape->origin));
	memcpy(shape->direction, ray->direction, sizeof(shape->direction));
	shape->length = ray->length;
	return true;
}

static bool
box_probe(const GgColumn *column, Datum operand, GgShape *shape)
{
	const Box3 *box = operand_of(operand);

	if (box == NULL)
		return false;
	shape->dimensions = 3;
	memcpy(shape->lows, box->numbers, sizeof(float[3]));
	memcpy(shape->highs, box->numbers + 3, sizeof(float[3]));
	return true;
}

static bool
triangle_probe(const GgColumn *column, Datum operand, GgShape *shape)
{
	const Triangle *triangle = operand_of(operand);
	Box3 box;

	if (triangle == NULL)
		return false;
	box = triangle_box(triangle);
	return box_probe(column, PointerGetDatum(&box), shape);
}

static bool
frustum_probe(const GgColumn *column, Datum operand, GgShape *shape)
{
	const Frustum *frustum = operand_of(operand);

	if (frustum == NULL)
		return false;
	memcpy(shape->planes, frustum->planes, sizeof(shape->planes));
	return true;
}

static const GgOperator operators[] = {
	{STRATEGY_RAY, GG_HIT_BY, GG_EXACT, .probe = ray_probe},
	{STRATEGY_TRIANGLE, GG_OVERLAPS, GG_NEVER_CERTAIN, .probe = triangle_probe},
	{STRATEGY_BOX, GG_OVERLAPS, GG_EXACT, .probe = box_probe},
	{STRATEGY_FRUSTUM, GG_IN_VIEW, GG_EXACT, .probe = frustum_probe},
	{0},
};

static const GgOperator distances[] = {
	{STRATEGY_DISTANCE, .metric = GG_ALONG_RAY, .probe = ray_probe},
	{0},
};

static const GgOpclass triangle_ops = {
	.name = "gist_triangle_ops",
	.consistent_symbol = "scene_gist_consistent",
	.extension = "gpugist_scene",
	.version_prefix = "",
	.family = GG_TRIANGLES,
	.key_size = sizeof(Triangle),
	.decode = decode,
	.operators = operators,
	.distances = distances,
};

void
_PG_init(void)
{ /* NOLINT(bugprone-reserved-identifier) */
	gpugist_register_opclass(&triangle_ops);
}
