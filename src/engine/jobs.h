/*
 * The kinds of job that the engine runs, on any route.
 *
 * A job is a query and a batch of probes.  job_kind() is the one place that works out a query's
 * kind from its flags; everything else looks the kind up in job_kinds[].  The scheduler learns
 * separate prices for each kind.  A new kind needs a row in that table, and a case in job_kernel()
 * of src/service/runner.c.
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

	/* These have no traversal. */
	JOB_REFINE,  /* exact tests of points against prepared polygons, or against balls */
	JOB_RELATE,  /* exact tests between two packed geometries */
	JOB_MEASURE, /* bounds on the distance between two packed geometries */

	/* Fused joins (kernels/join.h).  They have a packed tree, and no node table. */
	JOB_JOIN,                /* in which no pair is of two shapes */
	JOB_JOIN_SHAPES,         /* in which some may be */
	JOB_JOIN_NEAREST,        /* of each probe with its nearest points */
	JOB_JOIN_NEAREST_SHAPES, /* or lines and polygons */
	JOB_KINDS
} JobKind;

/* The loops of a CpuVariant.  With JobKindInfo.depth_first, this picks one function. */
typedef enum CpuLoop
{
	LOOP_PLANE,
	LOOP_FUSED,
	LOOP_REFINE,
	LOOP_RELATE,
	LOOP_MEASURE,
	LOOP_WIDE,
	LOOP_SETS,
	LOOP_MESH,
	CPU_LOOPS
} CpuLoop;

typedef struct JobKindInfo
{
	CpuLoop loop;
	bool uses_tree;
	bool depth_first;      /* it keeps GgQuery.keep candidates for each probe, and not all hits */
	bool reads_every_leaf; /* no inner key prunes anything */
	bool is_fused_join;
	bool counts_pairs; /* it returns a GgPairCounts for each probe */

	/* Its probes are as large as a GgRegion, with so many links to GgAttachments at `edges`. */
	uint32_t attachments;

	/*
	 * A candidate's distance is the true one but for its last bits, and the next candidate lies far
	 * behind it; so it does not pay to keep spare ones, or to find all matches instead.
	 */
	bool exact_candidates;
} JobKindInfo;

extern const JobKindInfo job_kinds[JOB_KINDS];

/* Returns the kind of the jobs that have this query. */
static inline JobKind
job_kind(const GgQuery *query)
{
	bool depth_first = query->keep > 0;

	if ((query->flags & GG_JOIN) && (query->flags & GG_ORDERED))
		return (query->flags & GG_RELATE) ? JOB_JOIN_NEAREST_SHAPES : JOB_JOIN_NEAREST;
	if (query->flags & GG_JOIN)
		return (query->flags & GG_RELATE) ? JOB_JOIN_SHAPES : JOB_JOIN;
	if (query->flags & GG_REFINE)
		return (query->flags & GG_RELATE)    ? JOB_RELATE
			   : (query->flags & GG_MEASURE) ? JOB_MEASURE
											 : JOB_REFINE;
	if (query->flags & GG_REGIONS)
		return (query->flags & GG_POLYGONS) ? JOB_IN_POLYGONS : JOB_IN_CIRCLES;
	if (query->flags & GG_MESH)
		return depth_first ? JOB_TRIANGLES_DFS : JOB_TRIANGLES;
	if (query->flags & GG_FLAT)
		return depth_first ? JOB_SETS_DFS : JOB_SETS;
	if (query->rows != 0)
		return depth_first ? JOB_WIDE_DFS : JOB_WIDE;
	if (depth_first)
		return (query->flags & GG_ORDERED) ? JOB_NEAREST : JOB_FIRST_MATCHES;
	return (JobKind) query->relation;
}

static inline const JobKindInfo *
job_info(const GgQuery *query)
{
	return &job_kinds[job_kind(query)];
}

#endif
