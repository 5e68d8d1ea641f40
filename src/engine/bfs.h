/*
 * Breadth-first traversal (BFS) on the CPU, which finds all matches of a sub-batch of probes.
 *
 * The frontier is a stack of (probe, node) pairs, taken a chunk at a time; frontier.h has the loop.
 * A chunk is wide enough for prefetching to hide memory latency, and goes down the tree before the
 * next one starts, so the frontier stays in cache.  A traversal allocates nothing, and may be
 * abandoned between any two calls.
 */
#ifndef GG_BFS_H
#define GG_BFS_H

#include "engine/cpu.h"
#include "engine/signature_filter.h"
#include "kernels/region.h"

#define BFS_CHUNK 256
#define BFS_STACK 32768
#define BFS_CHUNK_ENTRIES (BFS_STACK / 2)

/* A caller's array that hits are appended to. */
typedef struct HitList
{
	GgHit *hits;
	uint32_t count;
	uint32_t room;
} HitList;

/*
 * What a traversal with fused refinement needs for counting: the pair counts to add to, by probe,
 * and the visibility masks of its leaves (see GG_NODE_PARTLY_VISIBLE).
 */
typedef struct FusedCounters
{
	GgPairCounts *pair_counts;
	const uint16_t *masks;
	bool counts_visible; /* if false, no leaf counts as all-visible, and every match is a hit */
} FusedCounters;

typedef struct Bfs
{
	StepsTest test;
	BfsLoop *loop;
	FusedCounters counters; /* the caller may move its masks between calls */

	/*
	 * The caller may set this after bfs_start(), to get TRAVERSAL_SUSPENDED in place of
	 * TRAVERSAL_FULL for want of room for hits.  The query must be in the plane, and the hit list
	 * must have room for any one leaf.
	 */
	bool suspends;
	GgQuery query;
	const GgBox *probes;
	const uint32_t *ids; /* the probes still to start */
	uint32_t id_count;

	/*
	 * The probes under way.  The pairs of bfs_plane.c number them by their place in these arrays.
	 */
	const uint32_t *fed_ids;
	uint32_t fed_count;
	GgBox fed[BFS_CHUNK];
	GgBox fed_limits[BFS_CHUNK];

	uint64_t pair_count, hit_count; /* so far */
	uint32_t aside_count;
	uint32_t stack_count;
	GgPair aside[BFS_CHUNK];
	GgPair chunk[BFS_CHUNK]; /* the chunk, for visitors that do not keep it as Visits */
	Visit visits[BFS_CHUNK];
	uint32_t bound_steps[BFS_CHUNK + BFS_CHUNK_ENTRIES / (GG_LANES * GG_LANES)];
	uint32_t block_steps[BFS_CHUNK + BFS_CHUNK_ENTRIES / GG_LANES + GG_LANES];
	uint32_t entry_steps[BFS_CHUNK_ENTRIES + GG_LANES];
	GgPair stack[BFS_STACK];
	SignatureFilter filter;
} Bfs;

/* Returns a probe of a job whose probes are regions. */
static inline const GgRegion *
bfs_region(const Bfs *bfs, uint32_t id)
{
	return (const GgRegion *) bfs->probes + id;
}

/*
 * Prepares to search for the `count` probes whose numbers are in `ids`, which are best sorted by
 * probes_order() first.  It keeps both pointers.  The job must not be a depth-first one, and
 * `counters` is read only if its kind counts pairs.
 */
extern void bfs_start(Bfs *bfs, const CpuVariant *variant, GgQuery query, const GgBox *probes,
					  const uint32_t *ids, uint32_t count, FusedCounters counters);

/*
 * Goes on with the job, and appends its hits to `found`, in no order.  Call it until it returns
 * TRAVERSAL_DONE or TRAVERSAL_FULL.  Between calls the node table may move and grow, and its nodes
 * may become ready or cease to be.  `nodes` may be NULL for a job that uses no tree.
 */
extern TraversalStatus bfs_advance(Bfs *bfs, const GgNode *nodes, HitList *found);

#endif
