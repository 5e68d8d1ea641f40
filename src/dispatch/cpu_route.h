/* The CPU route: runs a slice of a job in the backend, and loads the nodes that it meets. */
#ifndef GG_CPU_ROUTE_H
#define GG_CPU_ROUTE_H

#include "dispatch/job.h"

typedef struct CpuSlice
{
	bool under_way;
	bool load_is_due; /* it stopped for room, before loading the nodes that it lacks */
	uint32 count;
	const uint32 *restarted; /* the depth-first probes that have lost their images once */
	Event event;
	void *traversal; /* a Bfs or a DfsBatch */
} CpuSlice;

/* Returns the size of `traversal`, which the caller allocates aligned to a cache line. */
extern Size cpu_slice_bytes(const JobKindInfo *kind);

/* Begins a slice for these of the job's probes, unless there are none. */
extern void cpu_slice_start(ActiveJob *active, CpuSlice *slice, uint32 *ids, uint32 count);

/* Returns JOB_NEEDS_ROOM or JOB_SUSPENDED if the slice is to go on later, and else JOB_DONE. */
extern JobStatus cpu_slice_advance(ActiveJob *active, CpuSlice *slice);

#endif
