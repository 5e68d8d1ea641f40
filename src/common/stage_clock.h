/* Where a node's time goes, for EXPLAIN ANALYZE.  A clock that is off is never read. */
#ifndef GG_STAGE_CLOCK_H
#define GG_STAGE_CLOCK_H

#include "engine/clock.h"

typedef enum TimedStage
{
	TIME_ELSEWHERE, /* in no stage, and perhaps not in the node at all */
	TIME_READ,      /* the join node's two sides */
	TIME_BUILD,     /* a tree */
	TIME_PROBES,    /* making them, and preparing their shapes */
	TIME_TRAVERSAL, /* with all that is fused with it */
	TIME_FETCH,     /* of the hits' rows */
	TIME_KERNELS,   /* their tests of fetched rows */
	TIME_EXACT,     /* PostgreSQL's own functions: rechecks, filters and distances */
	TIME_STOCK,     /* the stock scan */
	TIMED_STAGES
} TimedStage;

typedef struct StageClock
{
	bool is_on;
	TimedStage stage;
	double since;
	double seconds[TIMED_STAGES];
} StageClock;

/* Charges the time from now on to a stage.  Returns the last one, for the caller to go back to. */
static inline TimedStage
stage_clock_switch(StageClock *clock, TimedStage stage)
{
	TimedStage before;
	double now;

	if (likely(!clock->is_on))
		return TIME_ELSEWHERE;
	before = clock->stage;
	now = clock_seconds();
	clock->seconds[before] += now - clock->since;
	clock->since = now;
	clock->stage = stage;
	return before;
}

/* Runs a statement, which must not jump out, on a stage's time.  Stages may nest. */
#define TIMED(clock, stage, ...)                                                                   \
	do                                                                                             \
	{                                                                                              \
		TimedStage outer_stage_ = stage_clock_switch(clock, stage);                                \
		__VA_ARGS__;                                                                               \
		stage_clock_switch(clock, outer_stage_);                                                   \
	} while (0)

#endif
