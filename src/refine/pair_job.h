/* Refinement's own job: points against prepared polygons, in float32, on any route. */
#ifndef GG_PAIR_JOB_H
#define GG_PAIR_JOB_H

#include "common/counters.h"
#include "engine/edge_index.h"
#include "table/pairs.h"

typedef struct PairJob PairJob;

/* Returns how many pairs one job should take, within a budget of `bytes`. */
extern uint32 pair_job_room(Size bytes);

/* Allocates in the current memory context.  `index` names it in traces. */
extern PairJob *pair_job_create(uint32 room, const NameData *index, ScanCounters *counts);

/* Adds a test, for which there must be room.  The pair and the edges must last until it has run. */
extern void pair_job_add(PairJob *job, CandidatePair *pair, const GgEdgeIndex *edges, double x,
						 double y, double distance);

/* Gives each pair its verdict, by float64 on the host where the job left it open, and empties it.
 */
extern void pair_job_run(PairJob *job);

#endif
