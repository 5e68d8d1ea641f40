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

int32
value_srid(Datum value)
{
	if (VARATT_IS_EXTERNAL(DatumGetPointer(value)) || VARATT_IS_COMPRESSED(DatumGetPointer(value)))
		value = PointerGetDatum(PG_DETOAST_DATUM_SLICE(value, 0, HEAD_BYTES));
	return head_srid(VARDATA_ANY(DatumGetPointer(value)));
}

/* What comes before the coordinates of a geometry. */
typedef struct Header
{
	int32 srid;
	Size stride; /* of its vertices */
	bool has_box;
	float box[6]; /* xmin, xmax, ymin, ymax; and for a geography, zmin and zmax */
	Shape shape;
} Header;

/* Reads the header of a value that is neither compressed nor out of line, and leaves the rest. */
static pg_attribute_always_inline bool
value_open(Datum value, bool geodetic, Header *header, GgKey *rest)
{
	Size box_bytes = sizeof(float) * (geodetic ? 6 : 4);
	uint8 flags;

	if (!serialized_open(value, &flags, rest) || ((flags & FLAG_GEODETIC) != 0) != geodetic)
		return false;
	header->srid = head_srid(VARDATA_ANY(DatumGetPointer(value)));
	header->stride = vertex_bytes(flags);
	header->has_box = flags & FLAG_BOX;
	/* A geometry's box has two float4 for each float8 of a vertex. */
	if (header->has_box && !(key_take(rest, header->box, box_bytes) &&
							 (geodetic || key_skip(rest, header->stride - box_bytes))))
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

static inline void
value_summarize(Datum value, bool geodetic, ValueSummary *summary)
{
	Header header;
	GgKey rest;

	*summary = (ValueSummary){VALUE_POLYGON};
	if (VARATT_IS_EXTERNAL(DatumGetPointer(value)) || VARATT_IS_COMPRESSED(DatumGetPointer(value)))
		return;
	summary->kind = VALUE_OTHER;
	if (!value_open(value, geodetic, &header, &rest))
		return;
	summary->srid = header.srid;
	if (header.shape.type == TYPE_POLYGON || header.shape.type == TYPE_MULTIPOLYGON)
		summary->kind = VALUE_POLYGON;
	else if (header.shape.type >= TYPE_LINE && header.shape.type <= TYPE_MULTILINE)
		summary->kind = VALUE_SHAPE;
	else if (header.shape.type == TYPE_POINT && key_take(&rest, &summary->x, sizeof(double)) &&
			 key_take(&rest, &summary->y, sizeof(double)) &&
			 (geodetic ? fabs(summary->x) <= 180 && fabs(summary->y) <= 90
					   : point_box_is_fresh(&header, summary->x, summary->y)))
		summary->kind = VALUE_POINT;
}

void
geometry_summarize(Datum value, ValueSummary *summary)
{
	value_summarize(value, false, summary);
}

void
geography_summarize(Datum value, ValueSummary *summary)
{
	value_summarize(value, true, summary);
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

/* Counts a point or a line as one path, and lists it if there is a list. */
static bool
path_read(GgKey *rest, Shape part, Polygon *polygon, Ring *rings)
{
	if (rings != NULL)
		rings[polygon->ring_count] = (Ring){rest->data, part.count};
	polygon->ring_count++;
	return (part.type == TYPE_POINT ? part.count == 1 : part.count >= 2) &&
		   key_skip(rest, (Size) part.count * polygon->stride);
}

/* Counts the rings of one part, and lists them if there is a list.  Each must be closed. */
static bool
part_read(GgKey *rest, Shape part, Polygon *polygon, Ring *rings)
{
	GgKey counts = *rest;

	if (part.type != TYPE_POLYGON)
		return path_read(rest, part, polygon, rings);
	if (part.count == 0 || !key_skip(rest, ((Size) part.count + part.count % 2) * sizeof(uint32)))
		return false;
	for (uint32 i = 0; i < part.count; i++, polygon->ring_count++)
	{
		const char *first = rest->data;
		uint32 count = 0;
		double ends[2][2];

		key_take(&counts, &count, sizeof(count));
		if (count < FEWEST_RING_VERTICES || !key_skip(rest, (Size) count * polygon->stride))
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

/* Returns the type of a geometry's parts, or its own if it is not a multi form. */
static uint32
part_type(Shape whole)
{
	return whole.type > TYPE_POLYGON ? whole.type - TYPE_POLYGON : whole.type;
}

static bool
parts_read(GgKey rest, Shape whole, Polygon *polygon, Ring *rings)
{
	Shape part;

	polygon->rings = rings;
	polygon->ring_count = 0;
	if (whole.type == part_type(whole))
		return part_read(&rest, whole, polygon, rings);
	for (uint32 i = 0; i < whole.count; i++)
		if (!key_take(&rest, &part, sizeof(part)) || part.type != part_type(whole) ||
			!part_read(&rest, part, polygon, rings))
			return false;
	return true;
}

/* Lists the paths of a point, line or polygon, or of a multi form that has no empty part. */
static bool
paths_read(Datum value, bool geodetic, Header *header, Polygon *polygon, Ring *one)
{
	GgKey rest;

	if (!value_open(PointerGetDatum(PG_DETOAST_DATUM_PACKED(value)), geodetic, header, &rest) ||
		header->shape.type < TYPE_POINT || header->shape.type > TYPE_MULTIPOLYGON)
		return false;
	*polygon = (Polygon){.stride = (uint32) header->stride};
	if (one != NULL && (header->shape.type < TYPE_POLYGON ||
						(header->shape.type == TYPE_POLYGON && header->shape.count == 1)))
		return parts_read(rest, header->shape, polygon, one);
	return parts_read(rest, header->shape, polygon, NULL) &&
		   parts_read(rest, header->shape, polygon,
					  palloc_extended(polygon->ring_count * sizeof(Ring), MCXT_ALLOC_HUGE));
}

bool
geometry_polygon(Datum value, Polygon *polygon, int32 *srid)
{
	Header header;

	if (!paths_read(value, false, &header, polygon, NULL))
		return false;
	*srid = header.srid;
	return part_type(header.shape) == TYPE_POLYGON && polygon_box_is_fresh(&header, polygon);
}

static GgBox
paths_box(const Polygon *paths)
{
	double least[2] = {INFINITY, INFINITY}, most[2] = {-INFINITY, -INFINITY};

	for (const Ring *path = paths->rings; path < paths->rings + paths->ring_count; path++)
		for (Size i = 0; i < path->count; i++)
		{
			double xy[2];

			memcpy(xy, path->vertices + i * paths->stride, sizeof(xy));
			for (int axis = 0; axis < 2; axis++)
			{
				least[axis] = Min(least[axis], xy[axis]);
				most[axis] = Max(most[axis], xy[axis]);
			}
		}
	return round_outward(least[0], least[1], most[0], most[1]);
}

/* For some predicates one box must lie within the other, so a box may not be too large either. */
static bool
box_is_tight(const Header *header, GgBox box)
{
	return header->box[0] == box.xlo && header->box[1] == box.xhi && header->box[2] == box.ylo &&
		   header->box[3] == box.yhi;
}

Outline
geometry_outline(Datum value, GgBox *box, int32 *srid)
{
	Header header = {.shape.count = 1};
	Polygon paths;
	Ring one;
	bool has_paths = paths_read(value, false, &header, &paths, &one);
	GgBox stored = {header.box[0], header.box[2], header.box[1], header.box[3]};

	*srid = header.srid;
	if (!has_paths && !header.has_box)
		return header.shape.count == 0 ? OUTLINE_EMPTY : OUTLINE_UNKNOWN;
	*box = has_paths ? paths_box(&paths) : stored;
	if (has_paths && box_in_range(*box) && (!header.has_box || box_is_tight(&header, *box)))
		return OUTLINE_PATHS;
	if (header.has_box)
		*box = (GgBox){fminf(box->xlo, stored.xlo), fminf(box->ylo, stored.ylo),
					   fmaxf(box->xhi, stored.xhi), fmaxf(box->yhi, stored.yhi)};
	return isunordered(box->xlo, box->ylo) || isunordered(box->xhi, box->yhi) ? OUTLINE_EMPTY
																			  : OUTLINE_OTHER;
}

bool
geometry_paths(Datum value, Geometry *geometry, Ring *one, int32 *srid)
{
	Header header;

	if (!paths_read(value, false, &header, &geometry->paths, one))
		return false;
	*srid = header.srid;
	geometry->dimension = part_type(header.shape) - TYPE_POINT;
	return !header.has_box || box_is_tight(&header, paths_box(&geometry->paths));
}

/*
 * PostGIS counts a polygon's crossings on the way to a point outside its box.  It is sure to find
 * such a point only if the box lies to one side of a plane through the centre.
 */
bool
geography_paths(Datum value, Geometry *geometry, Ring *one, int32 *srid)
{
	Header header = {.box = {-1, 1, -1, 1, -1, 1}};
	bool is_one_sided = false;

	if (!paths_read(value, true, &header, &geometry->paths, one))
		return false;
	*srid = header.srid;
	geometry->dimension = part_type(header.shape) - TYPE_POINT;
	memcpy(geometry->limits, header.box, sizeof(geometry->limits));
	for (Size axis = 0; axis < 3; axis++)
		is_one_sided |= header.box[2 * axis] > 0 || header.box[2 * axis + 1] < 0;
	return geometry->dimension != GG_AREAS || is_one_sided;
}
