/* The host's last word on what the kernels of a fused join left open, by PostgreSQL's own
 * functions. */
#ifndef GG_VERDICTS_H
#define GG_VERDICTS_H

#include "fused/side.h"
#include "refine/primer.h"

typedef struct Judge
{
	const Side *sides;
	ExprContext *context; /* with the node's scan tuple */
	ExprState *conditions, *filter, *distance, *index_conditions;
	Primer primer;
	ScanCounters *counts;
	FmgrInfo operator; /* of the nearest */
} Judge;

/* Allocates in the current memory context. */
extern void judge_open(Judge *judge, CustomScanState *node, const FusedSpec *spec,
					   const Side *sides, ScanCounters *counts);

/* Puts a pair's rows into the scan tuple, as side_row() does. */
extern void judge_load(const Judge *judge, GgJoinPair pair, bool whole);

/* Returns the key of a side's loaded row, which must not be NULL. */
static inline Datum
judge_key(const Judge *judge, uint32 side)
{
	return judge->context->ecxt_scantuple->tts_values[judge->sides->spec->sides[side].key - 1];
}

/*
 * Is an open pair a match?  It has its rows' places, and `kinds` has their keys' kinds if it is
 * GG_TEST_OPEN.
 */
extern bool judge_pair(const Judge *judge, GgJoinPair pair, const uint8 *kinds);

/* nearest_verdicts.c */

/* Writes the pairs of the probe at `position` with its join->keep nearest rows. */
extern void judge_nearest(const Judge *judge, const GgJoin *join, uint32 position,
						  GgJoinPair *pairs);

/*
 * Finds the distance of the loaded pair, from a point to a large shape, without reading that
 * shape's value.  Returns false if it cannot.
 */
extern bool judge_distance(Judge *judge, const ValueReader *reader, const GgJoin *join,
						   GgJoinPair pair, double *distance);

#endif
