/*
 * What the breadth-first kernels share.  One launch takes the frontier one level down: it reads
 * (probe, node) pairs, and appends pairs for the next level, and hits.
 */
#ifndef GG_LEVEL_H
#define GG_LEVEL_H

#ifndef __OPENCL_VERSION__
#include "kernels/launch.h"
#endif

/* Unless told of the alignment, compilers load a block's lanes one by one instead of in fours. */
GG_INLINE GG_GLOBAL const GgBlock *
image_at(GG_GLOBAL const char *images, GgNode node)
{
	return (GG_GLOBAL const GgBlock *) gg_aligned(images + node.image);
}

/*
 * Appends a pair, unless the buffer is full; it then returns false.  The counter rises either way,
 * which tells the host of the overflow.
 */
GG_INLINE bool
pair_push(GG_GLOBAL GgPair *pairs, GG_GLOBAL uint32_t *counter, uint32_t room, uint32_t probe,
		  uint32_t node)
{
	GgPair pair = {probe, node};
	uint32_t place = gg_atomic_add(counter, 1u);

	if (place < room)
		pairs[place] = pair;
	return place < room;
}

GG_INLINE bool
hit_push(GG_GLOBAL GgHit *hits, GG_GLOBAL uint32_t *counters, uint32_t room, GgHit hit)
{
	uint32_t place = gg_atomic_add(&counters[GG_COUNT_HITS], 1u);

	if (place < room)
		hits[place] = hit;
	return place < room;
}

/* What every kernel that takes the frontier a level down reads and writes. */
typedef struct GgLevel
{
	const GgLaunch *launch;
	GG_GLOBAL const GgNode *nodes;
	GG_GLOBAL GgPair *out, *aside;
	GG_GLOBAL uint32_t *wanted;
	GG_GLOBAL GgHit *hits;
	GG_GLOBAL uint32_t *counters;
	bool fits; /* a thread adds nothing after its first overflow, so no counter can wrap */
} GgLevel;

/* Returns the number of pairs to run, which is 0 if the level above overflowed. */
GG_INLINE uint32_t
level_pairs(const GgLevel *level)
{
	uint32_t count = level->counters[level->launch->in_counter];

	return count > level->launch->pair_room ? 0 : count;
}

GG_INLINE void
level_push(GgLevel *level, uint32_t probe, uint32_t node)
{
	level->fits = level->fits && pair_push(level->out, &level->counters[level->launch->out_counter],
										   level->launch->pair_room, probe, node);
}

GG_INLINE void
level_hit(GgLevel *level, GgHit hit)
{
	level->fits =
		level->fits && hit_push(level->hits, level->counters, level->launch->hit_room, hit);
}

/*
 * Reads a pair's node, and returns whether the pair is to be run.  Pairs at nodes outside the
 * launch's range are left alone.  Of the threads that share a pair, one `leads`.  It pushes a pair
 * for the node's right link; or, if the node is not resident, it sets the pair aside and marks the
 * node as wanted.
 */
GG_INLINE bool
pair_arrives(GgLevel *level, GgPair pair, bool leads, GgNode *node)
{
	const GgLaunch *launch = level->launch;

	if (pair.node - launch->first >= launch->count)
		return false;
	*node = level->nodes[pair.node];
	if (leads && !(node->flags & GG_NODE_READY))
	{
		level->wanted[pair.node] = 1;
		level->fits = level->fits && pair_push(level->aside, &level->counters[GG_COUNT_ASIDE],
											   launch->pair_room, pair.probe, pair.node);
	}
	else if (leads && node->right != 0)
		level_push(level, pair.probe, node->right);
	return (node->flags & GG_NODE_READY) != 0;
}

#endif
