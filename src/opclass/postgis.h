/*
 * Reads PostGIS's serialized geometry and geography.  A value starts with three bytes of SRID and a
 * byte of flags, which a bounding box may follow.
 */
#ifndef GG_POSTGIS_H
#define GG_POSTGIS_H

#include "opclass/shapes.h"

#define FLAG_Z 1
#define FLAG_M 2
#define FLAG_BOX 4
#define FLAG_GEODETIC 8
#define FLAG_EXTENDED 16
#define FLAG_VERSION_2 64

#define SRID_MASK 0x1fffff
#define LAST_EPSG_SRID 32767 /* EPSG's describe the Earth; a higher one might describe the Moon */
#define HEAD_BYTES 4
#define EXTENSION_BYTES 8

/* This many bytes cover any bounding box, or a whole geometry that is too small to store one. */
#define MOST_BYTES_READ 96

#define DISTANCE_STRATEGY 13

/*
 * This header follows any bounding box.  After it come the vertices, the sizes of the rings, or the
 * parts.
 */
typedef struct Shape
{
	uint32 type, count;
} Shape;

#define TYPE_POINT 1
#define TYPE_LINE 2
#define TYPE_POLYGON 3
#define TYPE_MULTIPOINT 4
#define TYPE_MULTILINE 5
#define TYPE_MULTIPOLYGON 6

static inline Size
vertex_bytes(uint8 flags)
{
	return sizeof(double) * (2 + ((flags & FLAG_Z) != 0) + ((flags & FLAG_M) != 0));
}

static inline int32
head_srid(const char *head)
{
	return ((uint8) head[0] << 16 | (uint8) head[1] << 8 | (uint8) head[2]) & SRID_MASK;
}

/*
 * Sets *flags, and points *rest at the bytes after the value's header.  Of a toasted value it
 * fetches only MOST_BYTES_READ, into the current memory context.  Returns false if the value is too
 * short.
 */
static inline bool
serialized_open(Datum operand, uint8 *flags, GgKey *rest)
{
	uint8 head[EXTENSION_BYTES];

	if (VARATT_IS_EXTERNAL(DatumGetPointer(operand)) ||
		VARATT_IS_COMPRESSED(DatumGetPointer(operand)))
		operand = PointerGetDatum(PG_DETOAST_DATUM_SLICE(operand, 0, MOST_BYTES_READ));
	*rest =
		(GgKey){VARDATA_ANY(DatumGetPointer(operand)), VARSIZE_ANY_EXHDR(DatumGetPointer(operand))};
	if (!key_take(rest, head, HEAD_BYTES))
		return false;
	*flags = head[HEAD_BYTES - 1];
	return !((*flags & FLAG_VERSION_2) && (*flags & FLAG_EXTENDED)) ||
		   key_take(rest, head, EXTENSION_BYTES);
}

#endif
