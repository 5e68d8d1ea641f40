/* The SQL functions whose exact test the kernels can make, and how to read their arguments. */
#ifndef GG_PREDICATES_H
#define GG_PREDICATES_H

#include "engine/edge_index.h"
#include "gpugist/opclass.h"

/*
 * What a function asks of its first two arguments.  For a point and a polygon these differ only on
 * the boundary, and the kernels leave every pair that is near it to the function itself.
 */
typedef enum Predicate
{
	PREDICATE_INTERSECTS,
	PREDICATE_CONTAINS,
	PREDICATE_COVERS,
	PREDICATE_WITHIN,
	PREDICATE_COVERED_BY,
	PREDICATE_DWITHIN /* they are no further apart than a third argument */
} Predicate;

/* May argument 0 or 1 be the point of a test that the kernels make? */
static inline bool
predicate_takes_point(Predicate predicate, int argument)
{
	return argument == 0 ? predicate != PREDICATE_CONTAINS && predicate != PREDICATE_COVERS
						 : predicate != PREDICATE_WITHIN && predicate != PREDICATE_COVERED_BY;
}

typedef enum ValueKind
{
	VALUE_OTHER, /* only the function itself knows what to do with it */
	VALUE_POINT,
	VALUE_CIRCLE,
	VALUE_POLYGON /* or anything too large to tell without detoasting it */
} ValueKind;

/* What can be told of a value without detoasting it. */
typedef struct ValueSummary
{
	ValueKind kind;
	int32 srid;
	double x, y, radius;
} ValueSummary;

/* Is the value a point that lies in its index key? */
typedef bool (*KeyFits)(GgBox key, Datum value);

/* How to read the values of one type.  None of its functions raises an error for any value. */
typedef struct ValueReader
{
	void (*summarize)(Datum value, ValueSummary *summary);

	/*
	 * Reads a VALUE_POLYGON, detoasting it into the current memory context.  Returns false if it is
	 * not a polygon that the kernels take.  NULL if the type has no polygons.
	 */
	bool (*polygon)(Datum value, Polygon *polygon, int32 *srid);
	bool odd_at_zero; /* its tests go wrong for coordinates near zero; see GG_POLYGON_NOT_AT_ZERO */

	/* The rest say when an index key may stand in for a point, so that no row need be read. */
	const GgOpclass *point_class;
	KeyFits key_fits; /* NULL if every key of that class encloses its point */

	/* Does a column with this type modifier hold only points, all of one SRID? */
	bool (*holds_points)(int32 typmod, int32 *srid);
} ValueReader;

typedef struct ExactFunction
{
	const char *symbol;
	Predicate predicate;
	const ValueReader *readers[2];
} ExactFunction;

/* A function of a value and a distance that an index condition compares keys with. */
typedef struct WindowFunction
{
	const char *symbol;
	const GgOpclass *opclass;

	/* Gives the box of its result without building that.  Returns false if it cannot. */
	bool (*box)(Datum value, double distance, GgBox *box);
} WindowFunction;

/* What is known of one extension's functions.  Each array ends with an entry of zeros. */
typedef struct KnownFunctions
{
	const char *extension;       /* NULL for those that are built in */
	const char *const *versions; /* the prefixes of those that are known; NULL for any */
	const ExactFunction *exact;
	const WindowFunction *windows;
} KnownFunctions;

/* Each is defined beside its types' adapters. */
#define KNOWN_FUNCTIONS(X) X(geometric_functions) X(postgis_functions)
#define KNOWN_FUNCTIONS_DECLARE(name) extern const KnownFunctions name;
KNOWN_FUNCTIONS(KNOWN_FUNCTIONS_DECLARE)

/* These two return NULL for any other function, and for a version that is not known. */
extern const ExactFunction *exact_function(Oid function);
extern const WindowFunction *window_function(Oid function);

/* Returns the reader of the points that this class's keys may stand in for, or NULL. */
extern const ValueReader *point_reader_of(const GgOpclass *opclass);

#endif
