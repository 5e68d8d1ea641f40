/*
 * Runs a fused join's job (kernels/join.h), on several routes at once.  What a device cannot do,
 * the CPU finishes.  Like the dispatcher, it returns to its caller instead of calling it.
 */
#ifndef GG_JOIN_JOB_H
#define GG_JOIN_JOB_H

#include "columns/holder.h"
#include "common/counters.h"
#include "dispatch/cost_client.h"
#include "kernels/join.h"

typedef struct JoinJob
{
	GgJoin *join;             /* with its segments, whose links are addresses */
	const HeldImage **images; /* for each segment, the image of each link */
	HeldImage tree;
	uint32 row_counts[GG_SIDES];
	uint32 kind_flags; /* of a GgQuery */
	uint32 stripes;  /* if above 1, masks leave only one in so many probes, as counters allow for */
	bool is_empty;   /* no pair can match */
	uint8 *marks;    /* of the side that GgJoin.flags names; or NULL */
	Size pair_bytes; /* the budget for one reply's pairs */
} JoinJob;

typedef enum JoinNews
{
	JOIN_HAS_PAIRS,
	JOIN_HAS_TABLE,
	JOIN_IS_PAUSED,
	JOIN_IS_OVER
} JoinNews;

/* These last until the next call.  The caller may overwrite the pairs. */
typedef struct JoinResults
{
	GgJoinPair *pairs; /* up to JOIN_BATCH */
	uint32 count;
	const uint32 *table;
} JoinResults;

typedef struct JoinRun JoinRun;

/* Allocates in the current memory context, which must last as long as the job. */
extern JoinRun *join_run_begin(const JoinJob *job, CostClient *client, ScanCounters *counts);

/*
 * Works until there is news.  With `pauses` it starts nothing, and waits for the requests that are
 * open.  While one is, the caller must run no query, and must call links_abandon() on an error.
 */
extern JoinNews join_run_next(JoinRun *run, bool pauses, JoinResults *results);
extern bool join_run_is_asking(const JoinRun *run);

#endif
