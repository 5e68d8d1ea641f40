/* The two sides of an exact test, as read from outer and inner rows. */
#ifndef GG_OPERANDS_H
#define GG_OPERANDS_H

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
		const GgEdgeIndex *edges; /* of a polygon; NULL until it is prepared */
	};
	double distance; /* a circle's radius, or the function's third argument; else NO_DISTANCE */
	int32 srid;
	ValueKind kind;
} Operand;

/* Reads the outer side's operands of one scan. */
typedef struct OuterReader
{
	ExprState *value, *distance;
	ExprContext *context;
	bool takes_point; /* the outer value may be the test's point */
	int32 key_srid;
	PreparedHolder holder;
	Scratch operands;
	bool met_polygon; /* it has made a region of one */
} OuterReader;

static inline Operand
operand_of(const ValueSummary *summary, double distance)
{
	Operand operand = {{{summary->x, summary->y}},
					   summary->kind == VALUE_CIRCLE ? summary->radius : distance,
					   summary->srid,
					   summary->kind};

	if (summary->kind == VALUE_POLYGON)
		operand.edges = NULL;
	return operand;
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
 * each probe a region.  It prepares polygons only if `prepares`, and lets go of those of the last
 * call.  It stops where the cache has no room for a polygon, and lowers probes->count, but never to
 * 0.  `stamp` is for prepared_cache_age().
 */
extern const Operand *outer_operands_read(OuterReader *reader, ProbeBatch *probes, bool prepares,
										  uint64 stamp);

/* Is the bound row's value so large that the function would spend long on detoasting it? */
extern bool outer_operand_is_large(const OuterReader *reader);

#endif
