/*
 * PostGIS's gist_geometry_ops_2d.  Its operators are defined on float4 boxes, so images are exact.
 * An empty geometry's key is NaN: it overlaps nothing, but passes the tests for containment.
 */
#include "postgres.h"

#include "fmgr.h"

#include "compat.h"
#include "opclass/opclass.h"
#include "opclass/rounding.h"

#define DISTANCE_STRATEGY 13
#define BOX_DISTANCE_STRATEGY 14

typedef struct Key
{
	float xmin, xmax, ymin, ymax;
} Key;

/* A serialized geometry starts with three bytes of SRID and a byte of flags. */
#define HEAD_BYTES 4
#define FLAG_Z 1
#define FLAG_M 2
#define FLAG_BOX 4
#define FLAG_GEODETIC 8
#define FLAG_EXTENDED 16
#define FLAG_VERSION_2 64
#define EXTENSION_BYTES 8

/* Without a box there follows the shape, and in a small one this is all of its vertices. */
typedef struct Shape
{
	uint32 type, count;
} Shape;

#define TYPE_POINT 1
#define TYPE_LINE 2
#define TYPE_MULTIPOINT 4
#define TYPE_MULTILINE 5
#define MOST_BYTES_READ (HEAD_BYTES + EXTENSION_BYTES + 2 * sizeof(Shape) + 8 * sizeof(double))

static GgBox
key_box(const void *key)
{
	const Key *box = key;

	return (GgBox){box->xmin, box->ymin, box->xmax, box->ymax};
}

static void
key_restore(GgBox box, void *key)
{
	*(Key *) key = (Key){box.xlo, box.xhi, box.ylo, box.yhi};
}

/* PostGIS stores no box for a point or a single segment, alone or as the one part of a multi. */
static bool
small_shape_box(const char *at, const char *end, uint8 flags, GgBox *box)
{
	size_t stride = sizeof(double) * (2 + ((flags & FLAG_Z) != 0) + ((flags & FLAG_M) != 0));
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
geometry_probe(Datum operand, GgBox *probe)
{
	const struct varlena *value = (const struct varlena *) DatumGetPointer(operand);
	const char *at, *end;
	uint8 flags;

	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		value = PG_DETOAST_DATUM_SLICE(operand, 0, MOST_BYTES_READ);
	at = VARDATA_ANY(value);
	end = at + VARSIZE_ANY_EXHDR(value);
	if (at + HEAD_BYTES > end)
		return false;
	flags = (uint8) at[HEAD_BYTES - 1];
	at += HEAD_BYTES + ((flags & FLAG_VERSION_2) && (flags & FLAG_EXTENDED) ? EXTENSION_BYTES : 0);

	if (flags & FLAG_GEODETIC)
		return false;
	if ((flags & FLAG_BOX) && at + sizeof(Key) <= end)
	{
		Key key;

		memcpy(&key, at, sizeof(key));
		*probe = key_box(&key);
	}
	else if (!small_shape_box(at, end, flags, probe))
		return false;
	return probe_in_range(*probe);
}

static const GgOperator operators[] = {
	{RTOverlapStrategyNumber, {GG_OVERLAPS, GG_EXACT, 0}, .probe = geometry_probe},
	{RTContainsStrategyNumber,
	 {GG_CONTAINS, GG_EXACT | GG_NAN_PASSES_INNER | GG_NAN_PASSES_LEAF, 0},
	 .probe = geometry_probe},
	{RTContainedByStrategyNumber,
	 {GG_WITHIN, GG_EXACT | GG_NAN_PASSES_LEAF, 0},
	 .probe = geometry_probe},
	{RTSameStrategyNumber, {GG_SAME, GG_EXACT, 0}, .probe = geometry_probe},
	{0},
};

static const GgOperator distances[] = {
	{DISTANCE_STRATEGY, .recheck = true, .probe = geometry_probe},
	{BOX_DISTANCE_STRATEGY, .probe = geometry_probe},
	{0},
};

const GgOpclass postgis_2d = {
	.name = "gist_geometry_ops_2d",
	.consistent_symbol = "gserialized_gist_consistent_2d",
	.extension = "postgis",
	.version_prefix = "3.",
	.key_size = sizeof(Key),
	.key_box = key_box,
	.key_restore = key_restore,
	.operators = operators,
	.distances = distances,
};
