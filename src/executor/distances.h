/* The exact distance of a scan tuple from the probe, by the quickest way that gives its bits. */
#ifndef GG_DISTANCES_H
#define GG_DISTANCES_H

#include "executor/join.h"

typedef struct Distances
{
	Pipeline *pipeline;
	const JoinExpressions *expressions;
	ExprContext *context;
	bool narrow;       /* the distance is a float4 */
	AttrNumber column; /* of the scan tuple, if the key is one; else 0 */

	bool has_shortcut; /* the operator's, until one of its results proves wrong */
	uint32 shortcuts_checked;

	const ValueReader *reader; /* NULL unless a gauge could be used */
	uint32 gauge_trials;
	Operand *outer; /* the gauge's operand for the present probe, or NULL; the caller sets it */
} Distances;

extern Distances distances_make(BatchJoin *join);

/* Returns bounds on the scan tuple's distance, for which there must be an `outer`. */
extern GgBracket distances_bound(const Distances *distances);

/* Returns the distance, given such bounds or UNBOUNDED.  It may start the pipeline's gauge. */
extern double distances_exact(Distances *distances, GgBracket bounds, bool *null);

/* Hands the scan tuple's distance to the projection of JoinExpressions. */
extern void distances_project(const Distances *distances, double distance, bool null);

static inline double
distance_value(const Distances *distances, Datum distance)
{
	return distances->narrow ? DatumGetFloat4(distance) : DatumGetFloat8(distance);
}

#endif
