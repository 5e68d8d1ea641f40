#include "postgres.h"

#include "opclass/postgis.h"
#include "opclass/postgis_values.h"

#define FEWEST_RING_VERTICES 4 /* the first stands twice */

#define TYPMOD_TYPE(typmod) ((typmod) >> 2 & 0x3f)
#define TYPMOD_SRID(typmod) ((typmod) >> 8 & SRID_MASK)

bool
typmod_holds_points(int32 typmod, int32 *srid)
{
	*srid = TYPMOD_SRID(typmod);
	return typmod >= 0 && TYPMOD_TYPE(typmod) == TYPE_POINT && *srid > 0;
}

static inline bool
bytes_skip(GgKey *rest, Size bytes)
{
	if (rest->size < bytes)
		return false;
	rest->data += bytes;
	rest->size -= bytes;
	return true;
}

/* What comes before the coordinates of a geometry. */
typedef struct Header
{
	int32 srid;
	Size stride; /* of its vertices */
	bool has_box;
	float box[4]; /* xmin, xmax, ymin, ymax */
	Shape shape;
} Header;

/* Reads the header of a value that is neither compressed nor out of line, and leaves the rest. */
static inline bool
geometry_open(Datum value, Header *header, GgKey *rest)
{
	uint8 flags;

	if (!serialized_open(value, &flags, rest) || (flags & FLAG_GEODETIC))
		return false;
	header->srid = head_srid(VARDATA_ANY(DatumGetPointer(value)));
	header->stride = vertex_bytes(flags);
	header->has_box = flags & FLAG_BOX;
	/* A box has two float4 for each float8 of a vertex. */
	if (header->has_box && !(key_take(rest, header->box, sizeof(header->box)) &&
							 bytes_skip(rest, header->stride - sizeof(header->box))))
		return false;
	return key_take(rest, &header->shape, sizeof(Shape)) && header->shape.count > 0;
}

/*
 * PostGIS rejects pairs by their stored boxes, and some of its functions move a geometry's vertices
 * but keep its box.  Such a geometry is left to PostGIS: only where the boxes fit the vertices do
 * they reject nothing that the vertices accept.
 */
static inline bool
point_box_is_fresh(const Header *header, double x, double y)
{
	return !header->has_box ||
		   (header->box[0] == gpugist_round_down(x) && header->box[1] == gpugist_round_up(x) &&
			header->box[2] == gpugist_round_down(y) && header->box[3] == gpugist_round_up(y));
}

static bool
polygon_box_is_fresh(const Header *header, const Polygon *polygon)
{
	bool encloses = true;

	for (const Ring *ring = polygon->rings; ring < polygon->rings + polygon->ring_count; ring++)
		for (Size i = 0; header->has_box && !ring->hole && i < ring->count; i++)
		{
			double xy[2];

			memcpy(xy, ring->vertices + i * polygon->stride, sizeof(xy));
			encloses &= (xy[0] >= header->box[0]) & (xy[0] <= header->box[1]) &
						(xy[1] >= header->box[2]) & (xy[1] <= header->box[3]);
		}
	return encloses;
}

void
geometry_summarize(Datum value, ValueSummary *summary)
{
	Header header;
	GgKey rest;

	*summary = (ValueSummary){VALUE_POLYGON};
	if (VARATT_IS_EXTERNAL(DatumGetPointer(value)) || VARATT_IS_COMPRESSED(DatumGetPointer(value)))
		return;
	summary->kind = VALUE_OTHER;
	if (!geometry_open(value, &header, &rest))
		return;
	summary->srid = header.srid;
	if (header.shape.type == TYPE_POLYGON || header.shape.type == TYPE_MULTIPOLYGON)
		summary->kind = VALUE_POLYGON;
	else if (header.shape.type == TYPE_POINT && key_take(&rest, &summary->x, sizeof(double)) &&
			 key_take(&rest, &summary->y, sizeof(double)) &&
			 point_box_is_fresh(&header, summary->x, summary->y))
		summary->kind = VALUE_POINT;
}

/* ST_QuantizeCoordinates and ST_WrapX move a point, and keep the box that becomes its key. */
bool
key_fits_point(GgBox key, Datum geometry)
{
	ValueSummary point;

	geometry_summarize(geometry, &point);
	return point.kind == VALUE_POINT && key.xlo <= point.x && point.x <= key.xhi &&
		   key.ylo <= point.y && point.y <= key.yhi;
}

/* Counts the rings of one part, and lists them if there is a list.  Each must be closed. */
static bool
part_read(GgKey *rest, Shape part, Polygon *polygon, Ring *rings)
{
	GgKey counts = *rest;

	if (part.type != TYPE_POLYGON || part.count == 0 ||
		!bytes_skip(rest, ((Size) part.count + part.count % 2) * sizeof(uint32)))
		return false;
	for (uint32 i = 0; i < part.count; i++, polygon->ring_count++)
	{
		const char *first = rest->data;
		uint32 count = 0;
		double ends[2][2];

		key_take(&counts, &count, sizeof(count));
		if (count < FEWEST_RING_VERTICES || !bytes_skip(rest, (Size) count * polygon->stride))
			return false;
		memcpy(ends[0], first, sizeof(ends[0]));
		memcpy(ends[1], rest->data - polygon->stride, sizeof(ends[1]));
		if (ends[0][0] != ends[1][0] || ends[0][1] != ends[1][1])
			return false;
		if (rings != NULL)
			rings[polygon->ring_count] = (Ring){first, count - 1, i > 0};
	}
	return true;
}

static bool
parts_read(GgKey rest, Shape whole, Polygon *polygon, Ring *rings)
{
	Shape part;

	polygon->rings = rings;
	polygon->ring_count = 0;
	if (whole.type != TYPE_MULTIPOLYGON)
		return part_read(&rest, whole, polygon, rings);
	for (uint32 i = 0; i < whole.count; i++)
		if (!key_take(&rest, &part, sizeof(part)) || !part_read(&rest, part, polygon, rings))
			return false;
	return true;
}

bool
geometry_polygon(Datum value, Polygon *polygon, int32 *srid)
{
	Header header;
	GgKey rest;

	if (!geometry_open(PointerGetDatum(PG_DETOAST_DATUM_PACKED(value)), &header, &rest))
		return false;
	*srid = header.srid;
	*polygon = (Polygon){.stride = (uint32) header.stride};
	return parts_read(rest, header.shape, polygon, NULL) &&
		   parts_read(rest, header.shape, polygon, palloc(polygon->ring_count * sizeof(Ring))) &&
		   polygon_box_is_fresh(&header, polygon);
}
