/*
 * The adapter for PostGIS's gist_geometry_ops_2d.  Its operators are defined on float4 boxes, so
 * images are exact.  An empty geometry's key is NaN: it overlaps nothing, but passes the tests for
 * containment.
 */
#include "postgres.h"

#include "opclass/opclass.h"
#include "opclass/postgis.h"
#include "opclass/postgis_values.h"

#define BOX_DISTANCE_STRATEGY 14

typedef struct Key
{
	float xmin, xmax, ymin, ymax;
} Key;

static bool
decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	Key box;

	if (!key_take(&key, &box, sizeof(box)))
		return false;
	shape->box = (GgBox){box.xmin, box.ymin, box.xmax, box.ymax};
	return true;
}

static void
key_restore(GgBox box, void *key)
{
	*(Key *) key = (Key){box.xlo, box.xhi, box.ylo, box.yhi};
}

/*
 * Computes the box of a geometry that has none stored.  PostGIS omits it for a point or a single
 * segment, whether alone or as the only part of a multi-geometry.
 */
static bool
small_shape_box(const char *at, const char *end, uint8 flags, GgBox *box)
{
	size_t stride = vertex_bytes(flags);
	Shape shape = {TYPE_MULTIPOINT, 1};
	double a[2], b[2];

	while ((shape.type == TYPE_MULTIPOINT || shape.type == TYPE_MULTILINE) && shape.count == 1)
	{
		if (at + sizeof(shape) > end)
			return false;
		memcpy(&shape, at, sizeof(shape));
		at += sizeof(shape);
	}
	if (!((shape.type == TYPE_POINT && shape.count == 1) ||
		  (shape.type == TYPE_LINE && shape.count == 2)) ||
		at + shape.count * stride > end)
		return false;
	memcpy(a, at, sizeof(a));
	memcpy(b, at + (shape.count - 1) * stride, sizeof(b));
	*box = round_outward(Min(a[0], b[0]), Min(a[1], b[1]), Max(a[0], b[0]), Max(a[1], b[1]));
	return !isunordered(a[0], a[1]) && !isunordered(b[0], b[1]);
}

/* An empty probe is refused: what it matches depends on the version of PostGIS. */
static bool
geometry_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	uint8 flags;
	GgKey rest;

	if (!serialized_open(operand, &flags, &rest) || (flags & FLAG_GEODETIC))
		return false;
	return ((flags & FLAG_BOX)
				? decode(column, rest, probe)
				: small_shape_box(rest.data, rest.data + rest.size, flags, &probe->box)) &&
		   box_in_range(probe->box);
}

/*
 * Computes <-> for two points directly, because PostGIS takes far longer to deserialize them than
 * to measure them.
 */
static bool
points_distance(Datum a, Datum b, double *distance)
{
	ValueSummary p, q;

	geometry_summarize(a, &p);
	geometry_summarize(b, &q);
	if (p.kind != VALUE_POINT || q.kind != VALUE_POINT || p.srid != q.srid)
		return false;
	*distance = sqrt((p.x - q.x) * (p.x - q.x) + (p.y - q.y) * (p.y - q.y));
	return *distance < GG_PROBE_LIMIT;
}

static const GgOperator operators[] = {
	{RTOverlapStrategyNumber, GG_OVERLAPS, GG_EXACT, .probe = geometry_probe},
	{RTContainsStrategyNumber, GG_CONTAINS,
	 GG_EXACT | GG_SPECIALS_PASS_INNER | GG_SPECIALS_PASS_LEAF, .probe = geometry_probe},
	{RTContainedByStrategyNumber, GG_WITHIN, GG_EXACT | GG_SPECIALS_PASS_LEAF,
	 .probe = geometry_probe},
	{RTSameStrategyNumber, GG_SAME, GG_EXACT, .probe = geometry_probe},
	{0},
};

static const GgOperator distances[] = {
	{DISTANCE_STRATEGY, .recheck = true, .probe = geometry_probe, .shortcut = points_distance},
	{BOX_DISTANCE_STRATEGY, .probe = geometry_probe},
	{0},
};

const GgOpclass postgis_2d[] = {{
									.name = "gist_geometry_ops_2d",
									.consistent_symbol = "gserialized_gist_consistent_2d",
									.extension = "postgis",
									.version_prefix = "3.",
									.key_size = sizeof(Key),
									.decode = decode,
									.key_restore = key_restore,
									.operators = operators,
									.distances = distances,
								},
								{NULL}};
