/* Refinement's own jobs: exact tests with no traversal, on any route. */
#ifndef GG_PAIR_JOB_H
#define GG_PAIR_JOB_H

#include "common/counters.h"
#include "engine/sphere.h"
#include "engine/jobs.h"
#include "refine/cases.h"
#include "table/pairs.h"

typedef struct PairJob PairJob;

/* Returns how many pairs one job should take, within a budget of `bytes`. */
extern uint32 pair_job_room(Size bytes);

/* Makes a job with no traversal, in the current memory context.  `index` names it in traces. */
extern PairJob *pair_job_create(JobKind kind, uint32 room, const NameData *index,
								ScanCounters *counts);

/*
 * These add a test to a job, which must have room.  The first two are for a JOB_REFINE, the third
 * for a JOB_RELATE and the last for a JOB_MEASURE; those two return a place for job_probe_write().
 * All that a test points to must last until it has run.
 */
extern void pair_job_add_point(PairJob *job, CandidatePair *pair, const GgEdgeIndex *edges,
							   double x, double y, double distance);
extern void pair_job_add_chord(PairJob *job, CandidatePair *pair, const Spheroid *spheroid,
							   Vector3 first, Vector3 second, double distance);
extern GgRelateProbe *pair_job_add_shapes(PairJob *job, CandidatePair *pair);
extern GgRelateProbe *pair_job_add_measure(PairJob *job, GgBracket *bounds);

/* Gives each pair its verdict or its bounds, and empties the job. */
extern void pair_job_run(PairJob *job);

/*
 * A GPU's threads wait for the slowest, so a job gives a test few steps.  One that runs out is
 * repeated on the host with more, but no more than a cancel may wait for.
 */
#define STEPS_IN_A_JOB 1024
#define STEPS_ON_THE_HOST (1 << 20)

static inline GgRelateProbe
relate_probe(const GgGeometry *first, const GgGeometry *second, Cases cases, GgBracket distance)
{
	return (GgRelateProbe){cases.passes, cases.fails, distance, STEPS_ON_THE_HOST,
						   .geometries = {(uintptr_t) first, (uintptr_t) second}};
}

/* It goes field by field, for the reason that operand_set() gives. */
static inline void
job_probe_write(GgRelateProbe *place, const GgRelateProbe *probe)
{
	Assert(probe->distance.most <= LARGEST_PACKED_LENGTH);
	place->passes = probe->passes;
	place->fails = probe->fails;
	place->distance.least = probe->distance.least;
	place->distance.most = probe->distance.most;
	place->steps = STEPS_IN_A_JOB;
	place->unused = 0;
	place->geometries[0] = probe->geometries[0];
	place->geometries[1] = probe->geometries[1];
}

#endif
