/* Dives on the CPU, one probe after another, and the way from any processor's finds to hits. */
#ifndef GG_DFS_BATCH_H
#define GG_DFS_BATCH_H

#include "engine/bfs.h"
#include "kernels/dfs.h"

#define MOST_KEPT 1024
#define DFS_STACK 8192

#define DFS_CANDIDATES (32 * MOST_KEPT)
#define DFS_RECENT 127

/* Where dives put their results.  A probe's hits stand together, nearest first. */
typedef struct DfsResults
{
	HitList *found;
	double *distances; /* beside the hits: at most the distance of each */

	/*
	 * By probe: no entry that was left out is nearer than this.  Infinite if none was left out, and
	 * FLT_MAX if no dive can find those that were.
	 */
	float *bounds;
} DfsResults;

typedef struct DfsBatch
{
	const CpuVariant *variant;
	GgQuery query;
	const GgBox *probes;
	const uint32_t *ids; /* the probes still to finish */
	uint32_t id_count;
	uint64_t visit_count;
	uint32_t group, unfinished; /* those of them under way: one, unless flat or bundled */
	uint32_t depth;             /* of their stack; set it to 0 to start them again */
	uint32_t missing;           /* the node that it waits for */
	bool crowded; /* the caller may set this, if most leaves that are met will be met again */
	uint32_t recent[DFS_RECENT]; /* nodes that were prefetched */
	uint64_t stack[DFS_STACK];
	uint32_t leaves_met;
	uint32_t reaches[FILTER_PROBES];
	SignatureFilter filter;
	uint64_t candidates[DFS_CANDIDATES];
	uint32_t alone, backoff; /* rays to go alone before a bundle is tried, and if that fails too */
} DfsBatch;

/* As walk_start(), for a query that keeps at most MOST_KEPT. */
extern void dfs_batch_start(DfsBatch *dfs_batch, const CpuVariant *variant, GgQuery query,
							const GgBox *probes, const uint32_t *ids, uint32_t count);

/* As walk_advance(), but the nodes that the probe under way has met must stay as they are. */
extern TraversalStatus dfs_batch_advance(DfsBatch *dfs_batch, const GgNode *nodes,
										 DfsResults results);

/*
 * Adds the hits of a probe's finds.  An ordered query's last find only gives the horizon.  There
 * must be room for query.keep hits.
 */
extern void candidates_to_hits(const GgQuery *query, const GgBox *probes, uint32_t probe,
							   const uint64_t *candidates, const GgNode *nodes, DfsResults results);

/* Makes a coming finds_haul() faster. */
extern void candidates_prefetch(const GgQuery *query, const uint64_t *candidates,
								const GgNode *nodes);

#endif
