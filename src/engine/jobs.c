#include "engine/jobs.h"

_Static_assert(JOB_OVERLAPS == (int) GG_OVERLAPS && JOB_SAME == (int) GG_SAME,
			   "a relation in the plane is its own kind");

const JobKindInfo job_kinds[JOB_KINDS] = {
	[JOB_OVERLAPS] = {LOOP_PLANE, .uses_tree = true},
	[JOB_CONTAINS] = {LOOP_PLANE, .uses_tree = true},
	[JOB_WITHIN] = {LOOP_PLANE, .uses_tree = true},
	[JOB_SAME] = {LOOP_PLANE, .uses_tree = true},
	[JOB_NEAREST] = {LOOP_PLANE, .uses_tree = true, .depth_first = true},
	[JOB_FIRST_MATCHES] = {LOOP_PLANE, .uses_tree = true, .depth_first = true},
	[JOB_WIDE] = {LOOP_WIDE, .uses_tree = true},
	[JOB_WIDE_DFS] = {LOOP_WIDE, .uses_tree = true, .depth_first = true},
	[JOB_SETS] = {LOOP_SETS, .uses_tree = true, .reads_every_leaf = true},
	[JOB_SETS_DFS] = {LOOP_SETS, .uses_tree = true, .depth_first = true, .reads_every_leaf = true},
	[JOB_TRIANGLES] = {LOOP_MESH, .uses_tree = true},
	[JOB_TRIANGLES_DFS] = {LOOP_MESH, .uses_tree = true, .depth_first = true,
						   .exact_candidates = true},
	[JOB_IN_CIRCLES] = {LOOP_FUSED, .uses_tree = true, .attachments = 1, .counts_pairs = true},
	[JOB_IN_POLYGONS] = {LOOP_FUSED, .uses_tree = true, .attachments = 1, .counts_pairs = true},
	[JOB_REFINE] = {LOOP_REFINE, .attachments = 1},
	[JOB_RELATE] = {LOOP_RELATE, .attachments = 2},
	[JOB_MEASURE] = {LOOP_MEASURE, .attachments = 2},
	[JOB_JOIN] = {.is_fused_join = true},
	[JOB_JOIN_SHAPES] = {.is_fused_join = true},
	[JOB_JOIN_NEAREST] = {.is_fused_join = true},
	[JOB_JOIN_NEAREST_SHAPES] = {.is_fused_join = true},
};
