/*
 * A job: one query for a batch of probes, which any route can run.  engine/jobs.h lists the kinds.
 */
#ifndef GG_JOB_H
#define GG_JOB_H

#include "common/counters.h"
#include "common/memory.h"
#include "dispatch/cost_client.h"
#include "engine/dfs.h"
#include "engine/jobs.h"
#include "tree/source.h"

/* Where an index is cut into one stripe for each device; see stripes.h. */
typedef struct Stripes
{
	float cuts[MOST_DEVICES];
	int count;
	bool across_x;
} Stripes;

/* What dispatch keeps from one of a scan's jobs to the next. */
typedef struct Dispatcher
{
	MemoryContext memory;
	CostClient *client;
	ScanCounters *counts;
	Scratch *scratch;
	Stripes stripes;
	double setup_seconds; /* of its tree, which the first job reports as loading time */
} Dispatcher;

typedef enum JobRouting
{
	ROUTE_ANY,          /* as gpugist.device and the scheduler decide */
	ROUTE_CPU,          /* and it is neither counted nor learned from */
	ROUTE_CPU_IN_PIECES /* likewise, for one probe in the plane; it suspends instead of overflowing
						 */
} JobRouting;

typedef struct Job
{
	GgQuery query;
	TreeSource *tree; /* NULL unless its kind uses one */
	const GgBox *probes;
	uint32 *ids; /* of the probes to run; they are reordered */
	uint32 count;
	double probes_to_come; /* in the rest of the query, by the caller's best guess */
	JobRouting routing;
	bool delivers_early; /* the caller could use some hits while devices work on the rest */

	/* Its results.  Hits are appended, and the caller may drop some whenever it has control. */
	HitList *hits;
	double *distances;         /* depth first: for each hit */
	float *bounds;             /* depth first: for each probe; see DfsResults */
	GgPairCounts *pair_counts; /* with fused refinement: for each probe, to add to */
} Job;

typedef enum JobStatus
{
	JOB_DONE,
	JOB_OVERFLOWED, /* its hits or its images do not fit, or the tree is flawed; discard its hits */

	/* After these three the job goes on when it is advanced again. */
	JOB_NEEDS_ROOM, /* the caller must be done with the images of its hits, which will be dropped */
	JOB_HAS_HITS,   /* devices are at work, and no probe of the hits so far has any more */
	JOB_SUSPENDED   /* the caller must empty the hit list */
} JobStatus;

/* A job that is under way, as the routes see it. */
typedef struct ActiveJob
{
	Job job;
	const JobKindInfo *kind;
	Dispatcher *dispatcher;
	bool overflowed;
	double loading_seconds;
} ActiveJob;

static inline DfsResults
job_dfs_results(const Job *job)
{
	return (DfsResults){job->hits, job->distances, job->bounds};
}

#endif
