/*
 * Depth-first traversal on the CPU, one probe after another; and the conversion of candidates, from
 * any processor, to hits.  The traversal itself is in kernels/dfs.h.
 */
#ifndef GG_ENGINE_DFS_H
#define GG_ENGINE_DFS_H

#include "engine/bfs.h"
#include "kernels/dfs.h"

#define MOST_KEPT 1024
#define DFS_STACK 8192

#define DFS_CANDIDATES (32 * MOST_KEPT)
#define DFS_RECENT 127

/* Where depth-first traversals put their results.  A probe's hits stand together, nearest first. */
typedef struct DfsResults
{
	HitList *found;
	double *distances; /* for each hit, a lower bound of its distance */

	/*
	 * Each probe's distance bound: no entry that was left out is nearer than this.  It is infinite
	 * if none was left out, and FLT_MAX if no traversal can find those that were.
	 */
	float *bounds;
} DfsResults;

/* The depth-first traversals of one sub-batch. */
typedef struct DfsBatch
{
	const CpuVariant *variant;
	GgQuery query;
	const GgBox *probes;
	const uint32_t *ids; /* the probes still to finish */
	uint32_t id_count;
	uint64_t visit_count;

	/* How many of them are under way, and not done; one, but for sets and ray packets. */
	uint32_t group, unfinished;
	uint32_t depth;   /* of their stack; set it to 0 to start them again */
	uint32_t missing; /* after TRAVERSAL_MISSING, the node to make ready */
	bool crowded;     /* the caller may set this, if most leaves that are met will be met again */
	uint32_t recent[DFS_RECENT]; /* nodes that were prefetched */
	uint64_t stack[DFS_STACK];
	uint32_t leaves_met;
	uint32_t reaches[FILTER_PROBES];
	SignatureFilter filter;
	uint64_t candidates[DFS_CANDIDATES];

	/* How many rays go alone before a packet is tried, and how many more if that fails too. */
	uint32_t alone, backoff;
} DfsBatch;

/* As bfs_start(), for a depth-first job whose query keeps at most MOST_KEPT candidates. */
extern void dfs_batch_start(DfsBatch *dfs_batch, const CpuVariant *variant, GgQuery query,
							const GgBox *probes, const uint32_t *ids, uint32_t count);

/*
 * As bfs_advance(), but the nodes that the probes under way have visited must stay as they are.  If
 * they cannot, set `depth` to 0.
 */
extern TraversalStatus dfs_batch_advance(DfsBatch *dfs_batch, const GgNode *nodes,
										 DfsResults results);

/*
 * Appends the hits of one probe's candidates, and sets its distance bound.  An ordered query's last
 * candidate only gives that bound.  The candidates' nodes must be ready, and there must be room for
 * query_hits() hits.
 */
extern void candidates_to_hits(const GgQuery *query, const GgBox *probes, uint32_t probe,
							   const uint64_t *candidates, const GgNode *nodes, DfsResults results);

/* Prefetches what candidates_to_hits() will read for these candidates. */
extern void candidates_prefetch(const GgQuery *query, const uint64_t *candidates,
								const GgNode *nodes);

#endif
