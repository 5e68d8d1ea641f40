/*
 * The kinds of job that the engine runs, on any route.
 *
 * A job is a query and a batch of probes.  job_kind() is the one place that works out a query's
 * kind from its flags; everything else looks the kind up in job_kinds[].  The scheduler learns
 * separate prices for each kind.
 */
#ifndef GG_JOBS_H
#define GG_JOBS_H

#include "kernels/query.h"

typedef enum JobKind
{
	/* All matches among boxes in the plane, in the order of GgRelation. */
	JOB_OVERLAPS,
	JOB_CONTAINS,
	JOB_WITHIN,
	JOB_SAME,

	JOB_NEAREST,       /* in the plane */
	JOB_FIRST_MATCHES, /* in the plane */
	JOB_WIDE,          /* all matches among intervals, boxes of any dimension, or several columns */
	JOB_WIDE_DFS,      /* the nearest or the first few among those */
	JOB_SETS,          /* all matches among signatures */
	JOB_SETS_DFS,
	JOB_TRIANGLES,
	JOB_TRIANGLES_DFS,
	JOB_IN_CIRCLES,  /* the points in circles: a traversal with fused refinement */
	JOB_IN_POLYGONS, /* likewise, where some probes are polygons */
	JOB_REFINE,      /* exact tests of points against prepared polygons, with no traversal */
	JOB_KINDS
} JobKind;

typedef struct JobKindInfo
{
	bool uses_tree;
	bool depth_first;      /* it keeps GgQuery.keep candidates for each probe, and not all hits */
	bool reads_every_leaf; /* no inner key prunes anything */
	bool has_regions;      /* its probes are GgRegions, which may point to edge indexes */
	bool counts_pairs;     /* it returns a GgPairCounts for each probe */

	/*
	 * A candidate's distance is the true one but for its last bits, and the next candidate lies far
	 * behind it; so it does not pay to keep spare ones, or to find all matches instead.
	 */
	bool exact_candidates;
} JobKindInfo;

extern const JobKindInfo job_kinds[JOB_KINDS];

extern JobKind job_kind(const GgQuery *query);

static inline const JobKindInfo *
job_info(const GgQuery *query)
{
	return &job_kinds[job_kind(query)];
}

#endif
