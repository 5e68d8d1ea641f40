#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/memory.h"
#include "compat.h"
#include "engine/packed_tree.h"
#include "engine/vertices.h"
#include "fused/forms.h"
#include "fused/keys.h"
#include "opclass/shapes.h"

#define RECTANGLE_CORNERS 4
#define MOST_RECTANGLE_BYTES 144 /* as a multipolygon */

typedef struct KeyForm
{
	ColumnForm form;

	/* Makes the key of a value, and sets *srid if that has one. */
	GgKeyRow (*key_make)(const struct KeyForm *form, Datum value, uint32 row, int32 *srid);

	const ValueReader *reader;
	const Spheroid *spheroid;
	int32 srid;
	const Column *column;
	const GgOperator *op;
	bool is_alike;
} KeyForm;

static pg_attribute_always_inline const void *
image_make(const ColumnForm *form, KeyMake *key_make, const ColumnValues *column, Size *bytes)
{
	GgKeyRow *keys = palloc(column->count * sizeof(GgKeyRow));
	uint64 *scratch = palloc(column->count * sizeof(uint64[2]));
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before;
	GgKeyImage *image;

	*bytes = sizeof(GgKeyImage) + TYPEALIGN(GG_ROW_BYTES, column->count * sizeof(GgKeyRow));
	image = batch_array(*bytes);
	memset((char *) image + *bytes - GG_ROW_BYTES, 0, GG_ROW_BYTES);
	memset(image, 0, sizeof(GgKeyImage));
	image->srid = image->common_srid = NO_SRID;
	before = MemoryContextSwitchTo(row_memory);
	for (uint32 i = 0; i < column->count; i++)
	{
		int32 srid = 0;

		CHECK_FOR_INTERRUPTS();
		keys[i] = key_make(form, column, i, &srid);
		if (srid != image->common_srid && key_kind(&keys[i]) != GG_KEY_NULL)
			image->common_srid = image->common_srid == NO_SRID ? srid : MIXED_SRIDS;
		if (!row_memory->isReset)
			MemoryContextReset(row_memory);
		if (key_kind(&keys[i]) > GG_KEY_OTHER && image->srid == NO_SRID)
			image->srid = srid;
		if (key_kind(&keys[i]) > GG_KEY_OTHER && image->srid != srid)
			keys[i] = key_of_box(GG_KEY_OTHER, key_box(&keys[i], 0), i);
		image->kinds |= 1u << key_kind(&keys[i]);
	}
	MemoryContextSwitchTo(before);
	keys_order((GgKeyRow *) (image + 1), keys, column->count, scratch);
	return image;
}

const void *
key_image_make(const ColumnForm *form, KeyMake *key_make, const ColumnValues *columns, Size *bytes)
{
	return image_make(form, key_make, columns, bytes);
}

static inline GgKeyRow
value_key_make(const ColumnForm *form, const ColumnValues *column, uint32 row, int32 *srid)
{
	const KeyForm *own = (const KeyForm *) form;

	return column->nulls[row] ? key_of_kind(GG_KEY_NULL, row)
							  : own->key_make(own, column->values[row], row, srid);
}

static const void *
keys_encode(const ColumnForm *form, const ColumnValues *column, Size *bytes)
{
	return image_make(form, value_key_make, column, bytes);
}

static const ColumnForm *
form_make(KeyForm form, uint64 id)
{
	KeyForm *made = palloc(sizeof(KeyForm));

	*made = form;
	made->form = (ColumnForm){id, keys_encode};
	return &made->form;
}

static bool
is_rectangle(const ValueReader *reader, Datum value)
{
	double xy[RECTANGLE_CORNERS][2];
	Geometry geometry;
	int32 srid;
	Ring one;
	int axis;

	if (!VARATT_IS_SHORT(DatumGetPointer(value)) &&
		(VARATT_IS_EXTENDED(DatumGetPointer(value)) ||
		 VARSIZE(DatumGetPointer(value)) > MOST_RECTANGLE_BYTES))
		return false;
	if (!reader->geometry(value, &geometry, &one, &srid) || geometry.dimension != GG_AREAS ||
		geometry.paths.ring_count != 1 || geometry.paths.rings->count != RECTANGLE_CORNERS)
		return false;
	for (Size i = 0; i < RECTANGLE_CORNERS; i++)
		memcpy(xy[i], geometry.paths.rings->vertices + i * geometry.paths.stride, sizeof(xy[i]));
	axis = xy[0][0] != xy[1][0];
	return xy[0][axis] == xy[1][axis] && xy[1][!axis] == xy[2][!axis] &&
		   xy[2][axis] == xy[3][axis] && xy[3][!axis] == xy[0][!axis];
}

/* Adding zero makes -0 into 0. */
static GgKeyRow
plane_key_make(const KeyForm *form, Datum value, uint32 row, int32 *srid)
{
	ValueSummary point = {VALUE_OTHER};
	Outline outline = OUTLINE_UNKNOWN;
	GgKeyRow key;
	GgBox box;

	form->reader->summarize(value, &point);
	*srid = point.srid;
	if (point.kind == VALUE_POINT && !coordinate_is_refused(point.x) &&
		!coordinate_is_refused(point.y))
		return key_of_vertex(vertex_of(point.x + 0.0, point.y + 0.0), row);
	if (form->reader->outline != NULL)
		outline = form->reader->outline(value, &box, srid);
	if (outline == OUTLINE_UNKNOWN || outline == OUTLINE_EMPTY)
		return key_of_kind(outline == OUTLINE_EMPTY ? GG_KEY_EMPTY : GG_KEY_WILD, row);
	if (outline != OUTLINE_PATHS || point.kind == VALUE_POINT)
		return key_of_box(GG_KEY_OTHER, box, row);
	key = key_of_box(GG_KEY_BOX, box, row);
	key.at[4] = point.kind == VALUE_POLYGON && is_rectangle(form->reader, value) ? GG_FILLS_BOX : 0;
	return key;
}

const ColumnForm *
plane_keys_form(const ValueReader *reader)
{
	return form_make((KeyForm){.key_make = plane_key_make, reader},
					 form_id(FORM_PLANE_KEYS, reader->outline != NULL, 0));
}

/* The column holds only points.  One that cannot be read is empty, or out of range. */
static GgKeyRow
sphere_key_make(const KeyForm *form, Datum value, uint32 row, int32 *srid)
{
	static const Spheroid unit = {1, 1, 1, 1, 1};
	ValueSummary point = {VALUE_OTHER};

	form->reader->summarize(value, &point);
	if (point.kind == VALUE_POINT && point.srid == form->srid && fabs(point.x) <= 180 &&
		fabs(point.y) <= 90)
		return key_on_sphere(form->spheroid != NULL ? form->spheroid : &unit, point.x, point.y,
							 row);
	return key_of_kind(point.kind == VALUE_OTHER && point.srid == 0 ? GG_KEY_EMPTY : GG_KEY_WILD,
					   row);
}

const ColumnForm *
sphere_keys_form(const ValueReader *reader, const Spheroid *spheroid, int32 srid)
{
	return form_make(
		(KeyForm){.key_make = sphere_key_make, reader, spheroid, srid},
		form_id(FORM_SPHERE_KEYS, double_rank(spheroid != NULL ? spheroid->polar_share : 1), srid));
}

bool
value_decode_as_key(const Column *column, Datum value, GgShape *shape)
{
	const GgOpclass *opclass = column->opclass;

	value = value_compress(&column->info, value);
	shape_clear(shape, opclass->family);
	return opclass->decode(&column->info,
						   opclass->key_size < 0
							   ? varlena_key(value)
							   : (GgKey){DatumGetPointer(value), opclass->key_size, true},
						   shape);
}

static bool
shape_has_no_extent(const KeyForm *form, const GgShape *shape)
{
	return form->column->opclass->family == GG_PLANE
			   ? isunordered(shape->box.xlo, shape->box.ylo) ||
					 isunordered(shape->box.xhi, shape->box.yhi)
			   : (shape->flags & GG_SHAPE_NONE) != 0;
}

static GgKeyRow
shape_key(const KeyForm *form, const GgShape *shape, uint32 row)
{
	if (form->column->opclass->family == GG_PLANE)
		return key_of_box(box_in_range(shape->box) ? GG_KEY_BOX : GG_KEY_OTHER, shape->box, row);
	return key_of_span((shape->flags & GG_SHAPE_INEXACT) ? GG_KEY_ROUGH_SPAN : GG_KEY_SPAN,
					   shape->low, shape->high, row);
}

static GgKeyRow
class_key_make(const KeyForm *form, Datum value, uint32 row, int32 *srid)
{
	GgShape shape;

	if (!value_decode_as_key(form->column, value, &shape))
		return key_of_kind(GG_KEY_WILD, row);
	if (shape_has_no_extent(form, &shape))
		return key_of_kind((form->op->flags & GG_SPECIALS_PASS_LEAF) ? GG_KEY_WILD : GG_KEY_EMPTY,
						   row);
	return shape_key(form, &shape, row);
}

/* Nothing overlaps an operand with no extent, and only its like can lie within it. */
static GgKeyRow
class_operand_make(const KeyForm *form, Datum value, uint32 row, int32 *srid)
{
	GgShape shape;

	shape_clear(&shape, form->column->opclass->family);
	if (form->op->probe(&form->column->info, value, &shape))
		return shape_key(form, &shape, row);
	if (form->op->relation == GG_CONTAINS || !form->is_alike ||
		!value_decode_as_key(form->column, value, &shape) || !shape_has_no_extent(form, &shape))
		return key_of_kind(GG_KEY_WILD, row);
	return key_of_kind(form->op->relation == GG_OVERLAPS ? GG_KEY_NULL : GG_KEY_EMPTY, row);
}

/* An adapter's address differs between processes, but its name does not. */
uint64
class_form_id(const Column *column, uint64 detail)
{
	const char *name = column->opclass->name;
	uint64 class =
		hash_bytes_extended((const unsigned char *) name, (int) strlen(name), column->info.own);

	return form_id(FORM_CLASS_KEYS, hash_combine64(class, column->family), detail);
}

const ColumnForm *
class_keys_form(const Column *column, const GgOperator *op)
{
	return form_make((KeyForm){.key_make = class_key_make, .column = column, op},
					 class_form_id(column, (op->flags & GG_SPECIALS_PASS_LEAF) != 0));
}

const ColumnForm *
class_operands_form(const Column *column, const GgOperator *op, bool is_alike)
{
	return form_make((KeyForm){.key_make = class_operand_make, .column = column, op, is_alike},
					 class_form_id(column, (uint64) column->info.type << 32 |
											   (1 + (op - column->opclass->operators)) << 1));
}
