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
} Judge;

/* Allocates in the current memory context. */
extern void judge_open(Judge *judge, CustomScanState *node, const FusedSpec *spec,
					   const Side *sides, ScanCounters *counts);

/* Puts a pair's rows into the scan tuple, as side_row() does. */
extern void judge_load(const Judge *judge, GgJoinPair pair, bool whole);

/*
 * Is an open pair a match?  It has its rows' places, and `kinds` has their keys' kinds if it is
 * GG_TEST_OPEN.
 */
extern bool judge_pair(const Judge *judge, GgJoinPair pair, const uint8 *kinds);

/* Writes the pairs of the probe at `position` with its join->keep nearest rows. */
extern void judge_nearest(const Judge *judge, const GgJoin *join, uint32 position,
						  GgJoinPair *pairs);

#endif
