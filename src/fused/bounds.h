/* Key images of spans whose two ends are plain values, in two columns or the same one. */
#ifndef GG_BOUNDS_H
#define GG_BOUNDS_H

#include "columns/segment.h"

/* The types of one scale are compared with each other by mapping them to the same integers. */
typedef enum BoundScale
{
	SCALE_NONE,
	SCALE_INTEGER,
	SCALE_FLOAT,
	SCALE_NUMERIC,
	SCALE_TIME,
	SCALE_INTERVAL,
	SCALE_ADDRESS,
	SCALE_LOCAL, /* dates and timestamps */
	SCALE_ZONED  /* those, or timestamps with a time zone, against one with a time zone */
} BoundScale;

extern BoundScale bound_scale(Oid first, Oid second);

typedef struct Bounds
{
	BoundScale scale;
	Oid types[2];
	bool is_strict;  /* the low end must be less than the other span's high end */
	bool sorts_ends; /* as OVERLAPS does, for which one end may be NULL */
} Bounds;

/* Returns a form for segment_columns(), in the current memory context. */
extern const ColumnForm *bounds_form(Bounds bounds);

#endif
