#include "engine/jobs.h"

_Static_assert(JOB_OVERLAPS == (int) GG_OVERLAPS && JOB_SAME == (int) GG_SAME,
			   "a relation in the plane is its own kind");

const JobKindInfo job_kinds[JOB_KINDS] = {
	[JOB_OVERLAPS] = {.uses_tree = true},
	[JOB_CONTAINS] = {.uses_tree = true},
	[JOB_WITHIN] = {.uses_tree = true},
	[JOB_SAME] = {.uses_tree = true},
	[JOB_NEAREST] = {.uses_tree = true, .depth_first = true},
	[JOB_FIRST_MATCHES] = {.uses_tree = true, .depth_first = true},
	[JOB_WIDE] = {.uses_tree = true},
	[JOB_WIDE_DFS] = {.uses_tree = true, .depth_first = true},
	[JOB_SETS] = {.uses_tree = true, .reads_every_leaf = true},
	[JOB_SETS_DFS] = {.uses_tree = true, .depth_first = true, .reads_every_leaf = true},
	[JOB_TRIANGLES] = {.uses_tree = true},
	[JOB_TRIANGLES_DFS] = {.uses_tree = true, .depth_first = true, .exact_candidates = true},
	[JOB_IN_CIRCLES] = {.uses_tree = true, .has_regions = true, .counts_pairs = true},
	[JOB_IN_POLYGONS] = {.uses_tree = true, .has_regions = true, .counts_pairs = true},
	[JOB_REFINE] = {.has_regions = true},
};

JobKind
job_kind(const GgQuery *query)
{
	bool depth_first = query->keep > 0;

	if (query->flags & GG_PAIRS)
		return JOB_REFINE;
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
