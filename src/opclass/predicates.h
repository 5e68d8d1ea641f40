/* The SQL functions whose exact test the kernels can make, and how to read their arguments. */
#ifndef GG_PREDICATES_H
#define GG_PREDICATES_H

#include "engine/sphere.h"
#include "gpugist/opclass.h"

/* What a function asks of its first two arguments, as the OGC's Simple Features define it. */
typedef enum Predicate
{
	PREDICATE_INTERSECTS,
	PREDICATE_CONTAINS,
	PREDICATE_WITHIN,
	PREDICATE_COVERS,
	PREDICATE_COVERED_BY,
	PREDICATE_CONTAINS_PROPERLY,
	PREDICATE_WITHIN_PROPERLY,
	PREDICATE_TOUCHES,
	PREDICATE_CROSSES,
	PREDICATE_OVERLAPS,
	PREDICATE_EQUALS,
	PREDICATE_DWITHIN, /* they are no further apart than a third argument */
	PREDICATES
} Predicate;

#define PREDICATE_BIT(predicate) (1 << (predicate))

/* Returns the predicate that says the same of the two arguments in the other order. */
static inline Predicate
predicate_converse(Predicate predicate)
{
	if (predicate < PREDICATE_CONTAINS || predicate > PREDICATE_WITHIN_PROPERLY)
		return predicate;
	return (predicate - PREDICATE_CONTAINS) % 2 == 0 ? predicate + 1 : predicate - 1;
}

/*
 * With a point as argument 0 or 1, does it only ask whether that is in or near the other?  Such
 * predicates differ only on the boundary, which the quick tests for points leave to the function.
 */
static inline bool
predicate_takes_point(Predicate predicate, int argument)
{
	predicate = argument == 0 ? predicate : predicate_converse(predicate);
	return predicate == PREDICATE_INTERSECTS || predicate == PREDICATE_WITHIN ||
		   predicate == PREDICATE_COVERED_BY || predicate == PREDICATE_DWITHIN;
}

/* May its function keep argument 0 or 1 in a prepared form between calls?  See refine/primer.h. */
static inline bool
predicate_prepares(Predicate predicate, int argument)
{
	predicate = argument == 0 ? predicate : predicate_converse(predicate);
	return predicate == PREDICATE_INTERSECTS || predicate == PREDICATE_CONTAINS ||
		   predicate == PREDICATE_COVERS || predicate == PREDICATE_CONTAINS_PROPERLY;
}

static inline bool
predicate_needs_priming(Predicate predicate)
{
	return predicate_prepares(predicate, 0) || predicate_prepares(predicate, 1);
}

typedef enum ValueKind
{
	VALUE_OTHER, /* only the function itself knows what to do with it */
	VALUE_POINT,
	VALUE_CIRCLE,
	VALUE_POLYGON, /* or anything too large to tell without detoasting it */
	VALUE_SHAPE    /* any other that may be packed */
} ValueKind;

/* What can be told of a value without detoasting it. */
typedef struct ValueSummary
{
	ValueKind kind;
	int32 srid;
	double x, y, radius;
} ValueSummary;

typedef enum Outline
{
	OUTLINE_UNKNOWN,
	OUTLINE_EMPTY, /* it has no extent */
	OUTLINE_OTHER, /* it has a box, but ValueReader.geometry does not take it */
	OUTLINE_PATHS
} Outline;

/* Is the value a point that lies in its index key? */
typedef bool (*KeyFits)(GgBox key, Datum value);

/* How to read the values of one type.  Reading raises no error, whatever the value. */
typedef struct ValueReader
{
	void (*summarize)(Datum value, ValueSummary *summary);

	/*
	 * Reads a VALUE_POLYGON, detoasting it into the current memory context.  Returns false if it is
	 * not a polygon that the kernels take.  NULL if the type has no polygons.
	 */
	bool (*polygon)(Datum value, Polygon *polygon, int32 *srid);
	bool odd_at_zero; /* its tests go wrong for coordinates near zero; see GG_POLYGON_NOT_AT_ZERO */

	/*
	 * Reads any value but a VALUE_OTHER, likewise.  `one` is room for the path of a value that has
	 * only one.  NULL if the type's values are not packed.
	 */
	bool (*geometry)(Datum value, Geometry *geometry, Ring *one, int32 *srid);

	/*
	 * Finds a box that has both the value's stored box and its vertices.  It may detoast into the
	 * current memory context.  NULL unless the type's values are packed in the plane.
	 */
	Outline (*outline)(Datum value, GgBox *box, int32 *srid);

	/*
	 * Allocates a value with the SRID of `like`; see refine/primer.h.  In the plane it lies far
	 * from any that can be packed, but its box seems to meet theirs, or to lie `within` them.
	 */
	Datum (*dummy)(Datum like, bool within);

	/* These allocate values, for a function that returns a distance. */
	Datum (*point_make)(double x, double y, int32 srid);
	Datum (*lines_make)(const Edge *edges, uint32 count, int32 srid);

	/*
	 * It is set if coordinates are longitudes and latitudes.  It asks the library of `function` for
	 * the major semi-axis and the mean radius of an SRID, and raises an error where that would.
	 */
	void (*spheroid)(Oid function, int32 srid, double *major, double *mean_radius);

	/* The rest say when an index key may stand in for a point, so that no row need be read. */
	const GgOpclass *point_class;
	KeyFits key_fits; /* NULL if every key of that class encloses its point */

	/* Does a column with this type modifier hold only points, all of one SRID? */
	bool (*holds_points)(int32 typmod, int32 *srid);

	/* It is set if the type's functions raise an error for two values whose SRIDs differ. */
	int32 (*srid)(Datum value);

	/* The C symbol of a cast to this type that keeps a point's coordinates, and its source's
	 * reader. */
	const char *cast_symbol;
	const struct ValueReader *cast_source;
} ValueReader;

/* An exact test; or the function of a distance operator, which has PREDICATE_DWITHIN. */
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
	const ExactFunction *distances; /* may be NULL */
	const char *distance_test;      /* the SQL name of those with PREDICATE_DWITHIN, or NULL */
	const char *const *measures; /* the symbols of the distances that those test; ends with NULL */
} KnownFunctions;

/* Each is defined beside its types' adapters. */
#define KNOWN_FUNCTIONS(X) X(geometric_functions) X(postgis_functions)
#define KNOWN_FUNCTIONS_DECLARE(name) extern const KnownFunctions name;
KNOWN_FUNCTIONS(KNOWN_FUNCTIONS_DECLARE)

/* These three return NULL for any other function, and for a version that is not known. */
extern const ExactFunction *exact_function(Oid function);
extern const ExactFunction *distance_function(Oid function);
extern const WindowFunction *window_function(Oid function);

/* Returns a function with PREDICATE_DWITHIN for values of a type, or InvalidOid. */
extern Oid distance_test_of(Oid type);

/* Returns the one that tests the distance which a function measures, or InvalidOid. */
extern Oid distance_test_for(Oid function, Oid type);

/* Returns the reader of that function's values, or NULL. */
extern const ValueReader *reader_of_type(Oid type);

/* Returns the reader of the points that this class's keys may stand in for, or NULL. */
extern const ValueReader *point_reader_of(const GgOpclass *opclass);

#endif
