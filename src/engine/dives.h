/* Dives on the CPU, one probe after another, and the way from any processor's finds to hits. */
#ifndef GG_DIVES_H
#define GG_DIVES_H

#include "engine/walk.h"
#include "kernels/dive.h"

#define MOST_KEPT 1024
#define DIVE_STACK 8192

#define DIVE_FINDS (32 * MOST_KEPT)
#define DIVE_RECENT 127

/* Where dives put their results.  A probe's hits stand together, nearest first. */
typedef struct Haul
{
	HitList *found;
	double *distances; /* beside the hits: at most the distance of each */

	/*
	 * By probe: no entry that was left out is nearer than this.  Infinite if none was left out, and
	 * FLT_MAX if no dive can find those that were.
	 */
	float *horizons;
} Haul;

typedef struct Dives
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
	uint32_t recent[DIVE_RECENT]; /* nodes that were prefetched */
	uint64_t stack[DIVE_STACK];
	uint32_t leaves_met;
	uint32_t reaches[SIEVE_PROBES];
	Sieve sieve;
	uint64_t finds[DIVE_FINDS];
	uint32_t alone, backoff; /* rays to go alone before a bundle is tried, and if that fails too */
} Dives;

/* As walk_start(), for a query that keeps at most MOST_KEPT. */
extern void dives_start(Dives *dives, const CpuVariant *variant, GgQuery query, const GgBox *probes,
						const uint32_t *ids, uint32_t count);

/* As walk_advance(), but the nodes that the probe under way has met must stay as they are. */
extern WalkStatus dives_advance(Dives *dives, const GgNode *nodes, Haul haul);

/*
 * Adds the hits of a probe's finds.  An ordered query's last find only gives the horizon.  There
 * must be room for query.keep hits.
 */
extern void finds_haul(const GgQuery *query, const GgBox *probes, uint32_t probe,
					   const uint64_t *finds, const GgNode *nodes, Haul haul);

/* Makes a coming finds_haul() faster. */
extern void finds_prefetch(const GgQuery *query, const uint64_t *finds, const GgNode *nodes);

#endif
