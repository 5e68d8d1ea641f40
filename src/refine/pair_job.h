/* Refinement's own jobs: exact tests with no traversal, on any route. */
#ifndef GG_PAIR_JOB_H
#define GG_PAIR_JOB_H

#include "common/counters.h"
#include "engine/geometry.h"
#include "engine/jobs.h"
#include "refine/cases.h"
#include "table/pairs.h"

typedef struct PairJob PairJob;

/* Returns how many pairs one job should take, within a budget of `bytes`. */
extern uint32 pair_job_room(Size bytes);

/* Makes a JOB_REFINE or JOB_RELATE in the current memory context.  `index` names it in traces. */
extern PairJob *pair_job_create(JobKind kind, uint32 room, const NameData *index,
								ScanCounters *counts);

/*
 * These add a test to a job of either kind, which must have room.  The pair and the geometries must
 * last until it has run.
 */
extern void pair_job_add_point(PairJob *job, CandidatePair *pair, const GgEdgeIndex *edges,
							   double x, double y, double distance);
extern void pair_job_add_shapes(PairJob *job, CandidatePair *pair, const GgGeometry *first,
								const GgGeometry *second, Cases cases, double distance);

/* Gives each pair its verdict, and empties the job. */
extern void pair_job_run(PairJob *job);

#endif
