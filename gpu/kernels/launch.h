/* The arguments and counters that the host and the kernels share. */
#ifndef GG_LAUNCH_H
#define GG_LAUNCH_H

#ifndef __OPENCL_VERSION__
#include "kernels/dfs.h"
#include "kernels/region.h"
#include "kernels/measure.h"
#include "kernels/join.h"
#endif

/* Every kernel takes a GgLaunch and then buffers. */
#define GG_KERNELS(X)                                                                              \
	X(gg_mesh_level)                                                                               \
	X(gg_mesh_dfs)                                                                                 \
	X(gg_curve_keys)                                                                               \
	X(gg_seed)                                                                                     \
	X(gg_level)                                                                                    \
	X(gg_dfs_few)                                                                                  \
	X(gg_dfs_many)                                                                                 \
	X(gg_wide_level)                                                                               \
	X(gg_wide_dfs)                                                                                 \
	X(gg_join_points)                                                                              \
	X(gg_join_shapes)                                                                              \
	X(gg_join_nearest)                                                                             \
	X(gg_join_nearest_shapes)                                                                      \
	X(gg_region_level) X(gg_refine) X(gg_relate) X(gg_measure) X(gg_page_in) X(gg_gather)

#define GG_MOST_BUFFERS 11

/* A DFS pauses after this many visits in one launch, so that a long request can be given up. */
#define GG_MOST_VISITS 1024u
#define GG_GROUP 128u /* threads in a work group */

/* Places in the buffer of counters.  A counter above its buffer's room means overflow. */
#define GG_COUNT_HITS 0u
#define GG_COUNT_ASIDE 1u
#define GG_COUNT_WANTED 2u
#define GG_COUNT_VISITS 3u   /* nodes visited depth first, roughly */
#define GG_COUNT_FRONTIER 4u /* and one more for each level launched */
#define GG_COUNTERS 16u

/*
 * The counters of a fused join: the pairs that it has listed, and then the totals of its steps and
 * of the exact tests that it has decided.  The two totals, of GG_COUNT_WORDS each, come in copies,
 * as additions to one word go one after another.
 */
#define GG_JOIN_COUNT_PAIRS 0u
#define GG_JOIN_COUNT_TOTALS 32u
#define GG_JOIN_TOTAL_COPIES 1024u
#define GG_JOIN_COUNTERS (GG_JOIN_COUNT_TOTALS + GG_JOIN_TOTAL_COPIES * 2 * GG_COUNT_WORDS)

typedef struct GgLaunch
{
	GgQuery query;
	GgFrame frame;
	uint32_t first, count; /* the items to work on; for gg_level, the nodes */
	uint32_t probe_count;
	uint32_t in_counter, out_counter;
	uint32_t pair_room, hit_room;
	uint32_t stack_room; /* of each probe's DFS */

	/* The pager is at work, so only the nodes that pairs wait at are sure to be resident. */
	uint32_t in_wave;
} GgLaunch;

/* Returns how many probes one pair of the frontier stands for. */
GG_INLINE uint32_t
query_group(const GgQuery *query)
{
	return (query->flags & GG_FLAT) && query->keep == 0 ? GG_GROUP : 1;
}

/* One image to bring into device memory. */
typedef struct GgMove
{
	uint64_t from, to;
	uint32_t bytes, node;
} GgMove;

#endif
