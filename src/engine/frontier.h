/*
 * The loop of every breadth-first traversal on the CPU.
 *
 * This is a template.  The loop owns the frontier: it starts probes at the root, pops chunks of
 * (probe, node) pairs, sets aside those whose node is not ready, follows right links, and decides
 * when to return.  What happens at a node is up to a *visitor*.  The file that includes this one
 * defines struct Visitor and the visitor_ functions that are declared below.  All of it is inlined,
 * so each kind of visitor gets its own loop for each vector unit, and a Visitor stays in registers.
 */
#ifndef GG_FRONTIER_H
#define GG_FRONTIER_H

#include "engine/bfs.h"

typedef struct Visitor Visitor;

/* Pushes the first pairs for the `count` probes at bfs->fed_ids onto the empty stack. */
GG_INLINE void visitor_feed(Visitor *visitor, Bfs *bfs, uint32_t count);

/* Empties the visitor's chunk. */
GG_INLINE void visitor_begin_chunk(Visitor *visitor, Bfs *bfs);

/*
 * Adds a pair, whose node is ready, to the chunk.  `place` is below BFS_CHUNK, and rises from one
 * call to the next.  Returns false if the chunk should end here, because it is work enough.
 */
GG_INLINE bool visitor_add(Visitor *visitor, Bfs *bfs, uint32_t place, GgPair pair,
						   const GgNode *node);

/*
 * Tests the chunk's probes against the entries of their nodes.  It pushes a pair for each inner
 * entry that passes, and appends a hit for each leaf entry.  Returns false if the hits do not fit.
 */
GG_INLINE bool visitor_search_chunk(Visitor *visitor, Bfs *bfs, const GgNode *nodes,
									HitList *found);

/* Returns whether enough has been done that the caller should get to check for interrupts. */
GG_INLINE bool visitor_wants_pause(const Visitor *visitor, const Bfs *bfs);

/* Starts up to `most` of the waiting probes. */
GG_INLINE void
frontier_feed(Visitor *visitor, Bfs *bfs, uint32_t most)
{
	uint32_t count = bfs->id_count < most ? bfs->id_count : most;

	bfs->fed_ids = bfs->ids;
	bfs->fed_count = count;
	bfs->ids += count;
	bfs->id_count -= count;
	visitor_feed(visitor, bfs, count);
}

/*
 * Returns the most entries that the next chunk's nodes may have in all.  Each could become a pair,
 * and taking only half of the free stack leaves room for the levels below.  A traversal that
 * suspends cannot be tried again with fewer probes, so it takes no more than is sure to fit.
 */
static inline uint32_t
frontier_chunk_room(const Bfs *bfs, const HitList *found)
{
	uint32_t left = found->room - found->count;

	if (!bfs->suspends)
		return (BFS_STACK - bfs->stack_count) / 2;
	return left < GG_MOST_ENTRIES ? left : GG_MOST_ENTRIES;
}

/* A traversal that may suspend does so when the next node could yield more hits than fit. */
static inline bool
frontier_must_suspend(const Bfs *bfs, const GgNode *nodes, const HitList *found)
{
	const GgNode *next = &nodes[bfs->stack[bfs->stack_count - 1].node];

	return bfs->suspends && (next->flags & GG_NODE_READY) &&
		   next->count > found->room - found->count;
}

/*
 * Pops pairs into the visitor's chunk, as long as their nodes have at most `room` entries in all.
 */
GG_INLINE void
frontier_pop_chunk(Visitor *visitor, Bfs *bfs, const GgNode *nodes, uint32_t room)
{
	uint32_t top = bfs->stack_count;

	GG_ASSERT(bfs->aside_count == 0 && room <= BFS_CHUNK_ENTRIES && top + room <= BFS_STACK);
	visitor_begin_chunk(visitor, bfs);
	for (uint32_t place = 0; place < BFS_CHUNK && top > 0; place++)
	{
		GgPair pair = bfs->stack[--top];
		const GgNode *node = &nodes[pair.node];

		if (__builtin_expect(!(node->flags & GG_NODE_READY), 0))
		{
			bfs->aside[bfs->aside_count++] = pair;
			continue;
		}
		GG_ASSERT(node->count <= GG_MOST_ENTRIES);
		if (node->count > room)
		{
			top++;
			break;
		}
		room -= node->count;
		/* The probe also visits the page that was split off this one, from the same slot. */
		if (__builtin_expect(node->right != 0, 0))
			bfs->stack[top++].node = node->right;
		if (!visitor_add(visitor, bfs, place, pair, node))
			break;
	}
	bfs->stack_count = top;
}

/* Does the work of bfs_advance(), with at most `most_fed` probes under way at a time. */
GG_INLINE TraversalStatus
frontier_advance(Visitor *visitor, Bfs *bfs, uint32_t most_fed, const GgNode *nodes, HitList *found)
{
	while (bfs->aside_count > 0)
		bfs->stack[bfs->stack_count++] = bfs->aside[--bfs->aside_count];
	do
	{
		if (bfs->stack_count == 0)
		{
			if (bfs->id_count == 0)
				return TRAVERSAL_DONE;
			frontier_feed(visitor, bfs, most_fed);
		}
		/* With this much free, a chunk has room for any one node, so the loop makes progress. */
		if (BFS_STACK - bfs->stack_count < 2 * GG_MOST_ENTRIES)
			return TRAVERSAL_FULL;
		if (frontier_must_suspend(bfs, nodes, found))
			return TRAVERSAL_SUSPENDED;
		frontier_pop_chunk(visitor, bfs, nodes, frontier_chunk_room(bfs, found));
		if (!visitor_search_chunk(visitor, bfs, nodes, found))
			return TRAVERSAL_FULL;
		GG_ASSERT(bfs->stack_count + bfs->aside_count <= BFS_STACK && found->count <= found->room);
		if (bfs->aside_count > 0)
			return TRAVERSAL_MISSING;
	} while (!visitor_wants_pause(visitor, bfs));
	return TRAVERSAL_PAUSED;
}

#endif
