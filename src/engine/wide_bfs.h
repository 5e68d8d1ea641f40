/*
 * The visitor of frontier.h for wide queries.
 *
 * It first lists the blocks of entries that the chunk must test, and prefetches them, and then
 * tests them; so their cache misses overlap.  In a flat query no inner key prunes anything, so one
 * pair stands for all the probes under way, and they test each leaf together while it is in cache.
 */
#ifndef GG_WIDE_BFS_H
#define GG_WIDE_BFS_H

#include "engine/frontier.h"
#include "engine/image.h"
#include "kernels/prefetch.h"

#define PAIRS_BETWEEN_PAUSES 65536
#define PREFETCH_STEPS 4
#define PREFETCH_STRING_WORDS 3

#define SPACE_AXES 3
#define SPACE_ROWS (1 + 2 * SPACE_AXES)

struct Visitor
{
	bool mesh; /* a constant, for wide_test() */
	bool flat;
	uint64_t pause_at; /* a value of bfs->pair_count */
	uint32_t count;    /* of pairs in bfs->chunk */
};

/* Appends the hits among some lanes of a leaf's block.  Returns false if they do not fit. */
GG_INLINE bool
lanes_emit(Bfs *bfs, const GgQuery *query, bool mesh, GgPair pair, const GgNode *leaf,
		   uint32_t place, uint32_t lanes, HitList *found)
{
	const GgBlock *block = image_entry_block(node_image(leaf), leaf->count, query->rows, place);
	const GgTarget *targets = image_targets(node_image(leaf), leaf->count, query->rows);
	const GgBox *probe = &bfs->probes[(size_t) pair.probe * query->probe_boxes];
	uint32_t count = found->count;

	for (; lanes != 0; lanes &= lanes - 1)
	{
		uint32_t entry = place * GG_LANES + gg_lowest_bit(lanes);
		GgVerdict verdict = wide_judge(query, mesh, block, entry % GG_LANES, probe);

		if (verdict == GG_MISS)
			continue;
		if (count == found->room)
			break;
		found->hits[count++] = hit_make(pair, entry, targets[entry], verdict);
	}
	bfs->hit_count += count - found->count;
	found->count = count;
	return lanes == 0;
}

/*
 * Tests one probe against one block of entries, and pushes pairs or appends hits.  Returns false if
 * the hits do not fit.
 */
GG_INLINE bool
block_search(Bfs *bfs, const GgQuery *query, bool mesh, GgPair pair, const GgNode *node,
			 uint32_t place, HitList *found)
{
	uint32_t lanes = wide_test(
		query, mesh, image_entry_block(node_image(node), node->count, query->rows, place),
		node->count - place * GG_LANES, &bfs->probes[(size_t) pair.probe * query->probe_boxes],
		node->flags & GG_NODE_LEAF, true);

	GG_ASSERT((node->flags & GG_NODE_READY) && place < image_entry_blocks(node->count));
	if (node->flags & GG_NODE_LEAF)
		return lanes_emit(bfs, query, mesh, pair, node, place, lanes, found);
	for (; lanes != 0; lanes &= lanes - 1)
		bfs->stack[bfs->stack_count++] =
			(GgPair){pair.probe, node->first_child + place * GG_LANES + gg_lowest_bit(lanes)};
	return true;
}

/*
 * Appends a step for each block of the pair's node that may hold a match, and returns the end of
 * the list.  `number` is the pair's place in the chunk.
 */
GG_INLINE uint32_t *
blocks_list(const Bfs *bfs, const GgQuery *query, bool mesh, uint32_t number, GgPair pair,
			const GgNode *node, uint32_t *steps)
{
	for (uint32_t group = 0; group < image_bound_blocks(node->count); group++)
		for (uint32_t blocks = blocks_test(query, mesh, *node, node_image(node), group,
										   &bfs->probes[(size_t) pair.probe * query->probe_boxes]);
			 blocks != 0; blocks &= blocks - 1)
		{
			uint32_t place = group * GG_LANES + gg_lowest_bit(blocks);
			const GgBlock *block =
				image_entry_block(node_image(node), node->count, query->rows, place);

			PREFETCH(block);
			if (query->parts[0].family == GG_STRINGS)
				PREFETCH(ROW(char, block, query->parts[0].row));
			*steps++ = step_make(number, place);
		}
	return steps;
}

/* Tests all probes under way against one leaf.  Returns false if the hits do not fit. */
GG_INLINE bool
flat_leaf_search(Bfs *bfs, uint32_t number, const GgNode *leaf, HitList *found)
{
	const GgQuery *query = &bfs->query;
	bool filtered = filter_suits(query->parts[0], bfs->fed_count);
	bool fit = true;

	for (uint32_t i = 0; !filtered && i < bfs->fed_count; i++)
	{
		GgPair pair = {bfs->fed_ids[i], number};

		for (const uint32_t *step = bfs->block_steps,
							*end = blocks_list(bfs, query, false, 0, pair, leaf, bfs->block_steps);
			 step < end; step++)
			fit &= block_search(bfs, query, false, pair, leaf, *step, found);
	}
	for (uint32_t place = 0; filtered && place < image_entry_blocks(leaf->count); place++)
	{
		ProbeMask passed;

		filter_block(&bfs->filter, query->parts[0],
					 image_entry_block(node_image(leaf), leaf->count, query->rows, place),
					 leaf->count - place * GG_LANES, passed);
		for (uint32_t word = 0; word < FILTER_WORDS; word++)
			for (uint64_t bits = passed[word]; bits != 0; bits &= bits - 1)
				fit &=
					block_search(bfs, query, false,
								 (GgPair){bfs->fed_ids[64 * word + __builtin_ctzll(bits)], number},
								 leaf, place, found);
	}
	return fit;
}

GG_INLINE void
visitor_feed(Visitor *visitor, Bfs *bfs, uint32_t count)
{
	for (uint32_t i = visitor->flat ? 1 : count; i-- > 0;)
	{
		const GgBox *probe = &bfs->probes[(size_t) bfs->fed_ids[i] * bfs->query.probe_boxes];

		PREFETCH(probe);
		PREFETCH(probe + bfs->query.probe_boxes - 1);
		bfs->stack[bfs->stack_count++] = (GgPair){bfs->fed_ids[i], 0};
	}
	if (visitor->flat && filter_suits(bfs->query.parts[0], count))
		filter_fill(&bfs->filter, bfs->query.parts[0], bfs->probes, bfs->query.probe_boxes,
					bfs->fed_ids, count);
}

GG_INLINE void
visitor_begin_chunk(Visitor *visitor, Bfs *bfs)
{
	visitor->count = 0;
}

GG_INLINE bool
visitor_add(Visitor *visitor, Bfs *bfs, uint32_t place, GgPair pair, const GgNode *node)
{
	bfs->chunk[visitor->count++] = pair;
	return true;
}

/*
 * A test of strings reads the words that they share, and is mostly decided within the next few.
 * blocks_list() has asked for the row that says how many are shared.
 */
GG_INLINE void
strings_prefetch(GgPart part, const GgBlock *block)
{
	const uint32_t *prefixes = ROW(uint32_t, block, part.row);
	uint32_t shared = prefixes[0] >> GG_SHARED_WORDS_SHIFT;

	PREFETCH(ROW(char, prefixes, 1));
	for (uint32_t row = 0; row < 2 * PREFETCH_STRING_WORDS; row++)
		PREFETCH(ROW(char, prefixes, 1 + 2 * shared + row));
}

/* Prefetches what a later step will read, of which blocks_list() has asked for the first row. */
GG_INLINE void
step_prefetch(const GgQuery *query, const GgNode *node, uint32_t place)
{
	const GgBlock *block = image_entry_block(node_image(node), node->count, query->rows, place);
	const GgTarget *targets =
		image_targets(node_image(node), node->count, query->rows) + (size_t) place * GG_LANES;

	if (query->parts[0].family == GG_STRINGS)
		strings_prefetch(query->parts[0], block);
	else
		for (uint32_t row = 1; row < query->rows; row++)
			PREFETCH(ROW(char, block, row));
	PREFETCH(targets);
	PREFETCH(targets + GG_LANES - 1);
}

GG_INLINE bool
chunk_search(const Visitor *visitor, Bfs *bfs, const GgQuery *query, bool flat, bool prefetches,
			 const GgNode *nodes, HitList *found)
{
	const bool mesh = visitor->mesh;
	const GgPair *chunk = bfs->chunk;
	const uint32_t count = visitor->count;
	uint32_t *end = bfs->entry_steps;

	for (uint32_t i = 0; i < count; i++)
	{
		const GgNode *node = &nodes[chunk[i].node];
		bool together = flat && (node->flags & GG_NODE_LEAF);

		bfs->pair_count += together ? bfs->fed_count : 1;
		if (together && i + PREFETCH_LEAVES < count)
			sets_prefetch(&bfs->query, bfs->query.parts[0],
						  &nodes[chunk[i + PREFETCH_LEAVES].node]);
		if (!together)
			end = blocks_list(bfs, query, mesh, i, chunk[i], node, end);
		else if (!flat_leaf_search(bfs, chunk[i].node, node, found))
			return false;
	}
	for (const uint32_t *step = bfs->entry_steps; step < end; step++)
	{
		if (prefetches && end - step > PREFETCH_STEPS)
			step_prefetch(query, &nodes[chunk[step_visit(step[PREFETCH_STEPS])].node],
						  step_place(step[PREFETCH_STEPS]));
		if (!block_search(bfs, query, mesh, chunk[step_visit(*step)],
						  &nodes[chunk[step_visit(*step)].node], step_place(*step), found))
			return false;
	}
	return true;
}

/*
 * One column of boxes in space, as geography has, gets a copy of the loop with constant sizes.  One
 * of strings gets a copy without the other families' tests.
 */
GG_INLINE bool
visitor_search_chunk(Visitor *visitor, Bfs *bfs, const GgNode *nodes, HitList *found)
{
	const GgQuery *query = &bfs->query;
	const GgPart part = query->parts[0];

	if (!visitor->mesh && query->rows == SPACE_ROWS && query->part_count == 1 &&
		part.family == GG_BOXES && part.width == SPACE_AXES)
		return chunk_search(visitor, bfs,
							&(const GgQuery){.flags = query->flags & ~GG_FLAT,
											 .rows = SPACE_ROWS,
											 .probe_boxes = query->probe_boxes,
											 .part_count = 1,
											 .parts = {{GG_BOXES, part.column, SPACE_AXES, .row = 1,
														part.at, part.flags}}},
							false, true, nodes, found);
	if (!visitor->mesh && query->part_count == 1 && part.family == GG_STRINGS)
		return chunk_search(
			visitor, bfs,
			&(const GgQuery){.flags = query->flags & ~GG_FLAT,
							 .rows = query->rows,
							 .probe_boxes = query->probe_boxes,
							 .part_count = 1,
							 .parts = {{GG_STRINGS, part.column, part.width, .row = part.row,
										part.at, part.flags & GG_BY_PREFIX}}},
			false, true, nodes, found);
	return chunk_search(visitor, bfs, query, visitor->flat, false, nodes, found);
}

GG_INLINE bool
visitor_wants_pause(const Visitor *visitor, const Bfs *bfs)
{
	return bfs->pair_count >= visitor->pause_at;
}

/* Does the work of bfs_advance() for a wide query.  `mesh` must be a constant. */
GG_INLINE TraversalStatus
wide_bfs_advance(Bfs *bfs, bool mesh, const GgNode *nodes, HitList *found)
{
	const bool flat = !mesh && job_info(&bfs->query)->reads_every_leaf;
	Visitor visitor = {mesh, flat, bfs->pair_count + PAIRS_BETWEEN_PAUSES};

	return frontier_advance(&visitor, bfs, flat ? FILTER_PROBES : BFS_CHUNK, nodes, found);
}

#endif
