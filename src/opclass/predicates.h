/* The functions whose exact test gpugist's kernels can make, and how to read their arguments. */
#ifndef GG_OPCLASS_EXACT_H
#define GG_OPCLASS_EXACT_H

#include "engine/edge_index.h"

typedef enum ValueKind
{
	VALUE_OTHER, /* only the function itself knows what to do with it */
	VALUE_POINT,
	VALUE_CIRCLE,
	VALUE_POLYGON /* or anything too large to tell without detoasting it */
} ValueKind;

typedef struct ValueSummary
{
	ValueKind kind;
	int32 srid;
	double x, y, radius;
} ValueSummary;

/* Neither raises an error for any value. */
typedef struct ValueReader
{
	void (*summarize)(Datum value, ValueSummary *summarize);

	/* For OUTLINE_POLYGON.  Detoasts, and allocates in the current memory context. */
	bool (*polygon)(Datum value, Polygon *polygon, int32 *srid);
} ValueReader;

/* Is a point in, or within a third argument's distance of, the other argument? */
typedef struct ExactFunction
{
	const char *extension, *symbol;
	const ValueReader *readers[2];
	bool is_point[2]; /* which of the two may be the point */
	bool measures;
} ExactFunction;

extern const ValueReader geometry_reader, point_reader, polygon_reader, circle_reader;

/* NULL for any other function, and for a version whose test is not known. */
extern const ExactFunction *exact_function(Oid function);

/* Is it ST_Expand of a geometry, in a version that is known? */
extern bool function_expands(Oid function);

/* The box that ST_Expand gives a point.  False for any other geometry, and for odd numbers. */
extern bool point_expand(Datum geometry, double distance, GgBox *box);

/* Is the geometry a point that its index key may stand in for? */
extern bool key_fits_point(GgBox key, Datum geometry);

/* The SRID of a PostGIS type modifier that allows only points of one; else 0. */
extern int32 typmod_point_srid(int32 typmod);

#endif
