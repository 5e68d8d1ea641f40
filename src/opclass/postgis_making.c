/* Small values in PostGIS's serialized form, which we pass to its own functions. */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "opclass/function.h"
#include "opclass/postgis.h"
#include "opclass/postgis_values.h"

#define APPEND(buffer, value)                                                                      \
	appendBinaryStringInfoNT(buffer, (const char *) &(value), sizeof(value))

static StringInfoData
value_begin(int32 srid, uint8 flags)
{
	uint8 head[VARHDRSZ + HEAD_BYTES] = {[VARHDRSZ] = (uint8) (srid >> 16),
										 (uint8) (srid >> 8),
										 (uint8) srid,
										 FLAG_VERSION_2 | flags};
	StringInfoData buffer;

	initStringInfo(&buffer);
	APPEND(&buffer, head);
	return buffer;
}

static Datum
value_end(StringInfo buffer)
{
	SET_VARSIZE(buffer->data, buffer->len);
	return PointerGetDatum(buffer->data);
}

static void
shape_append(StringInfo buffer, uint32 type, uint32 count)
{
	Shape shape = {type, count};

	APPEND(buffer, shape);
}

/*
 * PostGIS tests stored boxes before it looks at its cache, and GEOS tests true ones after that.
 * Each dummy differs from the last, which may still be in that cache, and would then be prepared.
 */
Datum
geometry_dummy(Datum like, bool within)
{
	static uint32 serial;
	const double far = 16 * LARGEST_PACKED_LENGTH;
	const float side = (float) (within ? far : -far), box[] = {side, -side, side, -side};
	const Edge edge = {{far, far}, {2 * far, far + serial++}};
	StringInfoData buffer = value_begin(value_srid(like), FLAG_BOX);

	APPEND(&buffer, box);
	shape_append(&buffer, TYPE_LINE, 2);
	APPEND(&buffer, edge);
	return value_end(&buffer);
}

/* It is a multipoint, because PostGIS leaves its cache alone when it gets two points. */
Datum
geography_dummy(Datum like, bool within)
{
	static uint32 serial;
	const double place[] = {0x1p-26 * serial++, 0};
	StringInfoData buffer = value_begin(value_srid(like), FLAG_GEODETIC);

	shape_append(&buffer, TYPE_MULTIPOINT, 1);
	shape_append(&buffer, TYPE_POINT, 1);
	APPEND(&buffer, place);
	return value_end(&buffer);
}

static Datum
point_make(double x, double y, int32 srid, uint8 flags)
{
	StringInfoData buffer = value_begin(srid, flags);

	shape_append(&buffer, TYPE_POINT, 1);
	APPEND(&buffer, x);
	APPEND(&buffer, y);
	return value_end(&buffer);
}

Datum
geometry_point_make(double x, double y, int32 srid)
{
	return point_make(x, y, srid, 0);
}

/* PostGIS reads one line more quickly than several. */
Datum
geometry_lines_make(const Edge *edges, uint32 count, int32 srid)
{
	StringInfoData buffer = value_begin(srid, 0);
	bool joined = true;

	for (uint32 i = 1; i < count; i++)
		joined &= edges[i].from[0] == edges[i - 1].to[0] && edges[i].from[1] == edges[i - 1].to[1];
	shape_append(&buffer, joined ? TYPE_LINE : TYPE_MULTILINE, count + joined);
	for (uint32 i = 0; i < count; i++)
	{
		if (!joined)
			shape_append(&buffer, TYPE_LINE, 2);
		if (!joined || i == 0)
			APPEND(&buffer, edges[i].from);
		APPEND(&buffer, edges[i].to);
	}
	return value_end(&buffer);
}

/* A quarter of the equator is the shortest way between its ends, on a spheroid as on a sphere. */
void
geography_spheroid(Oid function, int32 srid, double *major, double *mean_radius)
{
	PGFunction distance = function_sibling(function, "geography_distance_uncached");
	Datum from = point_make(0, 0, srid, FLAG_GEODETIC), to = point_make(90, 0, srid, FLAG_GEODETIC);

	*major = *mean_radius = NAN;
	for (int on_spheroid = 0; distance != NULL && on_spheroid < 2; on_spheroid++)
		*(on_spheroid ? major : mean_radius) =
			DatumGetFloat8(DirectFunctionCall4(distance, from, to, Float8GetDatum(0),
											   BoolGetDatum(on_spheroid))) /
			M_PI_2;
}
