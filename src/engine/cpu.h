/* The variants of the CPU's traversal loops, one for each kind of vector unit. */
#ifndef GG_CPU_H
#define GG_CPU_H

#include "engine/asserts.h"
#include "engine/jobs.h"
#include "kernels/box_tests.h"

/* The two arrays of blocks in a node image. */
typedef enum Tier
{
	TIER_BOUNDS,
	TIER_ENTRIES
} Tier;

/* One probe's visit to one node, in the plane. */
typedef struct __attribute__((aligned(64))) Visit
{
	GgBox limits;
	const GgBlock *tiers[2];
	const GgNode *node;
	GgPair pair;
	uint32_t nan_lanes; /* every lane if NaN keys pass, else none */
} Visit;

/* A *step* packs the number of a visit, and that of a block or a lane within one of its tiers. */
static inline uint32_t
step_make(uint32_t visit, uint32_t place)
{
	return visit << 16 | place;
}

static inline uint32_t
step_visit(uint32_t step)
{
	return step >> 16;
}

static inline uint32_t
step_place(uint32_t step)
{
	return step & 0xffff;
}

/*
 * Tests the block of each step, and writes a step for each lane that passes; returns their number.
 * May write up to GG_LANES values beyond them.
 */
typedef uint32_t (*StepsTest)(const Visit *visits, Tier tier, bool prefetch, const uint32_t *steps,
							  uint32_t count, uint32_t *passed);

typedef enum TraversalStatus
{
	TRAVERSAL_DONE,
	TRAVERSAL_PAUSED,  /* check for interrupts, and go on */
	TRAVERSAL_MISSING, /* make the first missing node ready, and any others that fit; then go on */
	TRAVERSAL_SUSPENDED, /* take the hits away, and go on */
	TRAVERSAL_FULL       /* the hits or the frontier do not fit, and the traversal is over */
} TraversalStatus;

struct DfsBatch;
struct Bfs;
struct HitList;

/*
 * Goes on with the first probe of a DfsBatch, or with its first group of probes, until that is done
 * or has made *budget visits to nodes.  It counts *budget down.
 */
typedef TraversalStatus DfsLoop(struct DfsBatch *dfs_batch, const GgNode *nodes, uint32_t *budget);

/* Does the work of bfs_advance(). */
typedef TraversalStatus BfsLoop(struct Bfs *bfs, const GgNode *nodes, struct HitList *found);

struct Edge;
struct GgGeometry;
struct GgVertexBlock;
struct PackedPoint;
struct Projection;

/* Writes 16 vertices into a block, with their box.  Returns false if a coordinate is refused. */
typedef bool VerticesPack(struct GgVertexBlock *block, const double *x, const double *y);

/* Does the work of geometry_pack_point(), for coordinates that are not -0. */
typedef bool PointPack(struct PackedPoint *point, double x, double y);

/*
 * Chooses a projection for `count` pairs of degrees, which fill whole sets of NORMAL_LANES, and
 * projects them in place.  Three more numbers for each follow them as scratch.  Returns the least
 * cosine of a vertex's angle from the middle, or -1 if a vertex is out of range or beyond `limits`.
 */
typedef double VerticesProject(double *xy, size_t count, const float *limits,
							   struct Projection *projection);

/* Does the work of geometry_check(). */
typedef bool RingsCheck(struct GgGeometry *packed, uint32_t first);

/* Does the work of geometry_near_edges(). */
typedef uint32_t NearEdgesFind(const struct GgGeometry *packed, double x, double y, float distance,
							   struct Edge *edges);

struct GgJoinPair;
struct JoinSearch;

/* The stages of join_search_next().  Those of the second type return how many pairs they wrote. */
typedef void CandidatesFind(struct JoinSearch *search);
typedef uint32_t JoinLoop(struct JoinSearch *search, struct GgJoinPair *pairs);

typedef struct JoinLoops
{
	CandidatesFind *find;
	JoinLoop *judge_quickly, *judge, *nearest;
} JoinLoops;

/* All the loops for one vector unit.  A job's kind says which of them runs it. */
typedef struct CpuVariant
{
	const char *name;
	StepsTest test;
	BfsLoop *bfs[CPU_LOOPS];
	DfsLoop *dfs[CPU_LOOPS];
	VerticesPack *vertices_pack;
	PointPack *point_pack;
	VerticesProject *vertices_project;
	RingsCheck *rings_check;
	NearEdgesFind *near_edges;
	JoinLoops join;
} CpuVariant;

/* Returns the variants that this processor can run, best first.  A NULL name ends the list. */
extern const CpuVariant *cpu_variants(void);

#endif
