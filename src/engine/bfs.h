/*
 * Level-by-level traversal on the CPU.
 *
 * The frontier is a stack of (probe, node) pairs, taken a chunk at a time.  A chunk is wide enough
 * for prefetching to hide memory latency, and goes down the tree before the next one starts, so the
 * frontier stays in cache.  A walk allocates nothing, and may be abandoned between any two calls.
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

/* For a query with GG_REGIONS: the tallies to add to, by probe, and the masks of its leaves. */
typedef struct FusedCounters
{
	GgPairCounts *pair_counts;
	const uint16_t *masks;
	bool counts_visible; /* else no leaf is vouched for, and every match is a hit */
} FusedCounters;

typedef struct Bfs
{
	StepsTest test;
	BfsLoop *loop;
	FusedCounters counters; /* the caller may move its masks between calls */
	bool suspends; /* in the plane the caller may set it, if its hits have room for any leaf's */
	GgQuery query;
	const GgBox *probes;
	const uint32_t *ids; /* the probes still to start */
	uint32_t id_count;

	/* The probes under way.  In the plane, pairs number them by their place here. */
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

static inline const GgRegion *
bfs_region(const Bfs *bfs, uint32_t id)
{
	return (const GgRegion *) bfs->probes + id;
}

/* Sets out to search for probes[ids[...]], which are best ordered first.  Keeps both pointers. */
extern void bfs_start(Bfs *bfs, const CpuVariant *variant, GgQuery query, const GgBox *probes,
					  const uint32_t *ids, uint32_t count, FusedCounters counters);

/* Between calls the table may move and grow, and its nodes may become ready or cease to be. */
extern TraversalStatus bfs_advance(Bfs *bfs, const GgNode *nodes, HitList *found);

#endif
