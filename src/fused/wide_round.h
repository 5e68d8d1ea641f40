/*
 * What the rounds of a wide join (wide_class.h) have in common, whether they find all matches or
 * the nearest.  The probe chunk is taken a batch at a time, and each search is an ordinary job.
 */
#ifndef GG_WIDE_ROUND_H
#define GG_WIDE_ROUND_H

#include "dispatch/job.h"
#include "dispatch/join_job.h"
#include "fused/wide_build.h"
#include "kernels/join_pairs.h"

typedef struct WideRequest
{
	WideClass *wide;
	Side *sides;
	const JoinJob *job;
	Expr *operand;        /* which reads the probe side's columns of the scan tuple */
	ExprContext *context; /* with the scan tuple, which is overwritten */
	CostClient *client;
	ScanCounters *counts;
} WideRequest;

typedef struct WideRound WideRound;

struct WideRound
{
	/*
	 * Works for a short while, and writes up to JOIN_BATCH matches and open pairs.  Those have
	 * their rows' places.  It returns with no request open, but must get links_abandon() on an
	 * error.
	 */
	uint32 (*next)(WideRound *round, GgJoinPair *pairs);
	bool is_over;

	WideRequest request;
	WideBuild build;
	ExprState *operand;
	MemoryContext pair_memory;
	Scratch scratch;
	Dispatcher dispatcher;

	/* The batch has only rows that pass the scan filter. */
	uint32 next_place, count, room, stride;
	uint32 *places, *ids;
	uint8 *kinds;
	GgBox *probes;
};

/* Allocates in the current memory context.  A batch has at most `most_probes`. */
extern void wide_round_begin(WideRound *round, const WideRequest *request, uint32 most_probes);

/* Makes the next batch, which may be empty.  Sets `is_over` if no row was left. */
extern void wide_batch_make(WideRound *round);

/*
 * Runs a job on those of the batch's probes from `first` to `end` that can be searched.  The caller
 * sets its query, its routing and its results.  Returns false if the hits did not fit.
 */
extern bool wide_batch_search(WideRound *round, uint32 first, uint32 end, Job job);

/* Returns a probe's operand, detoasted, which lasts until the next call.  It must not be NULL. */
extern Datum wide_operand(WideRound *round, uint32 probe);

/* Returns the key column of a build row, as it is stored, which lasts until the next call. */
extern Datum wide_value(const WideRound *round, uint32 place);

/*
 * Filters a pair, and marks it if it is a match, as the kernels do.  `test` is GG_TEST_OPEN or 0.
 * Returns whether the pair must go to the join, with the flags that it then has.
 */
static inline bool
wide_pair_offer(const WideRound *round, GgJoinPair *pair, uint32 test)
{
	const JoinJob *job = round->request.job;
	uint32 outcome = pair_screen((GgJoinView){job->join}, *pair);
	uint32 side = (job->join->flags & GG_JOIN_MARKS(GG_BUILD_SIDE)) ? GG_BUILD_SIDE : GG_PROBE_SIDE;

	if (outcome == GG_PAIR_FILTERED)
		return false;
	pair->probe |= outcome | test;
	if (outcome | test)
		return true;
	if (job->marks != NULL)
		job->marks[place_number(job->join, side,
								side == GG_PROBE_SIDE ? pair->probe : pair->build)] = 1;
	return !(job->join->flags & GG_JOIN_ONLY_MARKS);
}

#endif
