/* The two sides of an exact test, as read from outer and inner rows. */
#ifndef GG_OPERANDS_H
#define GG_OPERANDS_H

#include "refine/packing.h"
#include "refine/prepared.h"
#include "search/probes.h"

/* Says that no index key stands in for a point, in place of the points' SRID. */
#define NOT_ON_KEYS (-1)

typedef struct Operand
{
	union
	{
		struct
		{
			double x, y; /* of a point, or of a circle's centre */
		};
		Vector3 normal; /* of a point on the sphere, instead */
		struct
		{
			const GgEdgeIndex *edges; /* of a polygon, if it has been prepared; else NULL */
			Datum value; /* of a polygon or another shape, if it may be packed; else 0 */
		};
	};
	double distance; /* a circle's radius, or the function's third argument; else NO_DISTANCE */
	const GgGeometry *packed; /* NULL until it is needed */
	int32 srid;
	uint8 kind;    /* a ValueKind */
	bool is_large; /* it is not value_is_small(); an inner one has this once it was to be packed */
	bool is_readable; /* it was to be packed, and is well formed */
	bool is_round;    /* the function's fourth argument asks for a sphere, and not a spheroid */
} Operand;

/* The arguments of a call that the outer row gives.  Those that the function lacks are NULL. */
typedef struct OuterArguments
{
	ExprState *value, *distance, *on_spheroid;
} OuterArguments;

/* Reads the outer side's operands of one scan. */
typedef struct OuterReader
{
	OuterArguments arguments;
	ExprContext *context;
	int32 key_srid;
	PreparedHolder holder;
	PackArena arena; /* for the operands' small geometries, and for copies of their values */
	Size packed_limit;
	Scratch operands;
	bool met_polygon; /* it has made a region of one */
	bool met_shape;   /* it has read a value that only a packed geometry can be tested against */
} OuterReader;

/* What the inner rows are likely to hold, and so what the outer operands must be ready for. */
typedef struct InnerForecast
{
	bool points; /* that the quick tests for points take */
	bool shapes; /* any others */
} InnerForecast;

/*
 * Reads a value that is not NULL.  A shape's `value` is left for the caller to set.  It writes in
 * place, because to copy a struct that has just been written field by field stalls the processor.
 */
static inline void
operand_set(Operand *operand, const ValueReader *reader, Datum value, double distance)
{
	ValueSummary summary = {VALUE_OTHER};

	reader->summarize(value, &summary);
	memset(operand, 0, sizeof(Operand));
	operand->distance = summary.kind == VALUE_CIRCLE ? summary.radius : distance;
	operand->srid = summary.srid;
	operand->kind = summary.kind;
	if (summary.kind == VALUE_POINT && reader->spheroid != NULL)
		operand->normal = normal_at(summary.x, summary.y);
	else if (summary.kind < VALUE_POLYGON)
	{
		operand->x = summary.x;
		operand->y = summary.y;
	}
}

static inline ValueSummary
value_summary(const ValueReader *reader, Datum value)
{
	ValueSummary summary = {VALUE_OTHER};

	reader->summarize(value, &summary);
	return summary;
}

static inline bool
distance_is_taken(double distance)
{
	return distance >= 0 && distance < LARGEST_LENGTH;
}

/* A point with a distance counts as one. */
static inline bool
operand_is_circle(const Operand *operand)
{
	return (operand->kind == VALUE_POINT || operand->kind == VALUE_CIRCLE) &&
		   operand->distance >= 0;
}

/*
 * Reads the operands of a batch's PROBE_BATCHED probes, and where keys stand in for points, makes
 * each probe a region.  It lets go of those of the last call.  It stops where there is no room to
 * prepare more, and lowers probes->count, but never to 0.  `stamp` is for prepared_cache_age().
 */
extern Operand *outer_operands_read(OuterReader *reader, ProbeBatch *probes, InnerForecast forecast,
									uint64 stamp);

/* Lets go of the operands' prepared geometries. */
extern void outer_operands_release(OuterReader *reader);

/*
 * Packs a point in the plane, or an operand that has its `value`.  If the kernels cannot take it,
 * it loses its `value`.  A small one goes into the arena, and a large one is held in the cache.
 */
extern void operand_pack(Operand *operand, PackArena *arena, PreparedHolder *holder);

/* Returns the detoasted size of the bound row's value; 0 for NULL, or a type of a fixed size. */
extern Size outer_operand_bytes(const OuterReader *reader);

#endif
