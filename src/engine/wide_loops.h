/*
 * A wide walk takes a chunk of pairs at a time, which do not wait for one another.  In a flat walk
 * or dive, all the probes under way meet each leaf together, while it is in cache.
 */
#ifndef GG_WIDE_LOOPS_H
#define GG_WIDE_LOOPS_H

#include "engine/cpu_mesh.h"
#include "engine/cpu_wide.h"
#include "engine/dive_loop.h"

#define PAIRS_BETWEEN_PAUSES 65536
#define PREFETCH_ROWS 4
#define PREFETCH_LEAVES 3
#define LEAVES_BEFORE_SIEVE                                                                        \
	8 /* a power of two; until then, nearly every block is within a dive's reach */

/* Adds the hits among some lanes of a leaf's block.  False if they do not fit. */
GG_INLINE bool
lanes_emit(Walk *walk, bool mesh, GgPair pair, const GgNode *leaf, uint32_t place, uint32_t lanes,
		   HitList *found)
{
	const GgQuery *query = &walk->query;
	const GgBlock *block = image_entry_block(node_image(leaf), leaf->count, query->rows, place);

	for (; lanes != 0; lanes &= lanes - 1)
	{
		uint32_t entry = place * GG_LANES + gg_lowest_bit(lanes);
		GgVerdict verdict = wide_judge(query, mesh, block, entry % GG_LANES,
									   &walk->probes[(size_t) pair.probe * query->probe_boxes]);

		if (verdict == GG_MISS)
			continue;
		if (found->count == found->room)
			return false;
		found->hits[found->count++] = hit_make(
			pair, entry, image_targets(node_image(leaf), leaf->count, query->rows)[entry], verdict);
		walk->hit_count++;
	}
	return true;
}

GG_INLINE bool
block_run(Walk *walk, bool mesh, GgPair pair, const GgNode *node, uint32_t place, HitList *found)
{
	const GgQuery *query = &walk->query;
	uint32_t lanes = wide_test(
		query, mesh, image_entry_block(node_image(node), node->count, query->rows, place),
		node->count - place * GG_LANES, &walk->probes[(size_t) pair.probe * query->probe_boxes],
		node->flags & GG_NODE_LEAF, true);

	if (node->flags & GG_NODE_LEAF)
		return lanes_emit(walk, mesh, pair, node, place, lanes, found);
	for (; lanes != 0; lanes &= lanes - 1)
		walk->stack[walk->stack_count++] =
			(GgPair){pair.probe, node->first_child + place * GG_LANES + gg_lowest_bit(lanes)};
	return true;
}

/* Lists a step for each block of the pair's node that may hold a match. */
GG_INLINE uint32_t *
pair_list(const Walk *walk, bool mesh, uint32_t number, GgPair pair, const GgNode *node,
		  uint32_t *steps)
{
	const GgQuery *query = &walk->query;

	for (uint32_t group = 0; group < image_bound_blocks(node->count); group++)
		for (uint32_t blocks = blocks_test(query, mesh, *node, node_image(node), group,
										   &walk->probes[(size_t) pair.probe * query->probe_boxes]);
			 blocks != 0; blocks &= blocks - 1)
		{
			uint32_t place = group * GG_LANES + gg_lowest_bit(blocks);

			PREFETCH(image_entry_block(node_image(node), node->count, query->rows, place));
			*steps++ = step_make(number, place);
		}
	return steps;
}

static void
walk_feed(Walk *walk, bool flat)
{
	uint32_t most = flat ? SIEVE_PROBES : WALK_CHUNK;

	walk->fed_ids = walk->ids;
	walk->fed_count = walk->id_count < most ? walk->id_count : most;
	walk->ids += walk->fed_count;
	walk->id_count -= walk->fed_count;
	for (uint32_t i = flat ? 1 : walk->fed_count; i-- > 0;)
	{
		const GgBox *probe = &walk->probes[(size_t) walk->fed_ids[i] * walk->query.probe_boxes];

		PREFETCH(probe);
		PREFETCH(probe + walk->query.probe_boxes - 1);
		walk->stack[walk->stack_count++] = (GgPair){walk->fed_ids[i], 0};
	}
	if (flat && sieve_suits(walk->query.parts[0], walk->fed_count))
		sieve_fill(&walk->sieve, walk->query.parts[0], walk->probes, walk->query.probe_boxes,
				   walk->fed_ids, walk->fed_count);
}

/* For a few probes, a leaf's time is that of its cache misses, which can start during the leaves
 * before. */
static inline void
sets_prefetch(const GgQuery *query, GgPart part, const GgNode *node)
{
	if ((node->flags & (GG_NODE_READY | GG_NODE_LEAF)) != (GG_NODE_READY | GG_NODE_LEAF))
		return;
	for (uint32_t block = 0; block < image_entry_blocks(node->count); block++)
		for (uint32_t row = 0; row <= part.width && row <= PREFETCH_ROWS; row++)
			PREFETCH(ROW(char, image_entry_block(node_image(node), node->count, query->rows, block),
						 part.row + row),
					 0, 2);
}

GG_INLINE bool
flat_leaf_run(Walk *walk, uint32_t number, const GgNode *leaf, HitList *found)
{
	const GgQuery *query = &walk->query;
	bool sieved = sieve_suits(query->parts[0], walk->fed_count);
	bool fit = true;

	for (uint32_t i = 0; !sieved && i < walk->fed_count; i++)
	{
		GgPair pair = {walk->fed_ids[i], number};

		for (const uint32_t *step = walk->block_steps,
							*end = pair_list(walk, false, 0, pair, leaf, walk->block_steps);
			 step < end; step++)
			fit &= block_run(walk, false, pair, leaf, *step, found);
	}
	for (uint32_t place = 0; sieved && place < image_entry_blocks(leaf->count); place++)
	{
		Slice passed;

		sieve_block(&walk->sieve, query->parts[0],
					image_entry_block(node_image(leaf), leaf->count, query->rows, place),
					leaf->count - place * GG_LANES, passed);
		for (uint32_t word = 0; word < SIEVE_WORDS; word++)
			for (uint64_t bits = passed[word]; bits != 0; bits &= bits - 1)
				fit &= block_run(walk, false,
								 (GgPair){walk->fed_ids[64 * word + __builtin_ctzll(bits)], number},
								 leaf, place, found);
	}
	return fit;
}

/* Pops the pairs that are ready, as many as leave room for all that they may yield.  Returns their
 * number. */
static inline uint32_t
chunk_take(Walk *walk, const GgNode *nodes, GgPair *chunk)
{
	uint32_t room = (WALK_STACK - walk->stack_count) / 2;
	uint32_t count = 0;

	while (count + walk->aside_count < WALK_CHUNK && walk->stack_count > 0)
	{
		GgPair pair = walk->stack[walk->stack_count - 1];
		const GgNode *node = &nodes[pair.node];

		if ((node->flags & GG_NODE_READY) && node->count > room)
			break;
		walk->stack_count--;
		if (!(node->flags & GG_NODE_READY))
		{
			walk->aside[walk->aside_count++] = pair;
			continue;
		}
		if (node->right != 0)
			walk->stack[walk->stack_count++].node = node->right;
		room -= node->count;
		chunk[count++] = pair;
	}
	return count;
}

GG_INLINE bool
chunk_run(Walk *walk, bool mesh, const GgNode *nodes, const GgPair *chunk, uint32_t count,
		  HitList *found)
{
	const bool flat = !mesh && (walk->query.flags & GG_FLAT);
	uint32_t *end = walk->entry_steps;

	for (uint32_t i = 0; i < count; i++)
	{
		const GgNode *node = &nodes[chunk[i].node];
		bool together = flat && (node->flags & GG_NODE_LEAF);

		walk->pair_count += together ? walk->fed_count : 1;
		if (together && i + PREFETCH_LEAVES < count)
			sets_prefetch(&walk->query, walk->query.parts[0],
						  &nodes[chunk[i + PREFETCH_LEAVES].node]);
		if (!together)
			end = pair_list(walk, mesh, i, chunk[i], node, end);
		else if (!flat_leaf_run(walk, chunk[i].node, node, found))
			return false;
	}
	for (const uint32_t *step = walk->entry_steps; step < end; step++)
		if (!block_run(walk, mesh, chunk[step_visit(*step)], &nodes[chunk[step_visit(*step)].node],
					   step_place(*step), found))
			return false;
	return true;
}

GG_INLINE WalkStatus
wide_advance(Walk *walk, bool mesh, const GgNode *nodes, HitList *found)
{
	const uint64_t pause_at = walk->pair_count + PAIRS_BETWEEN_PAUSES;
	GgPair chunk[WALK_CHUNK];

	while (walk->pair_count < pause_at && walk->aside_count == 0)
	{
		if (walk->stack_count == 0 && walk->id_count == 0)
			return WALK_DONE;
		if (walk->stack_count == 0)
			walk_feed(walk, walk->query.flags & GG_FLAT);
		if (WALK_STACK - walk->stack_count < 2 * GG_MOST_ENTRIES ||
			!chunk_run(walk, mesh, nodes, chunk, chunk_take(walk, nodes, chunk), found))
			return WALK_FULL;
	}
	return walk->aside_count > 0 ? WALK_MISSING : WALK_PAUSED;
}

static inline GgPart
screened_part(const GgQuery *query)
{
	return (query->flags & GG_ORDERED) ? query->order : query->parts[0];
}

static void
group_start(Dives *dives)
{
	uint32_t most = DIVE_FINDS / dives->query.keep < SIEVE_PROBES ? DIVE_FINDS / dives->query.keep
																  : SIEVE_PROBES;

	dives->group = dives->unfinished = dives->id_count < most ? dives->id_count : most;
	for (uint32_t i = 0; i < dives->group * dives->query.keep; i++)
		dives->finds[i] = GG_NO_FIND;
	for (uint32_t i = 0; i < dives->group; i++)
		dives->reaches[i] = find_rank(GG_NO_FIND);
	dives->stack[dives->depth++] = 0;
	dives->leaves_met = 0;
	if (sieve_suits(screened_part(&dives->query), dives->group))
		sieve_fill(&dives->sieve, screened_part(&dives->query), dives->probes,
				   dives->query.probe_boxes, dives->ids, dives->group);
}

/* Has one dive of the group keep from a block of a leaf, or with ALL_BLOCKS from those that it
 * finds worth it. */
#define ALL_BLOCKS UINT32_MAX

GG_INLINE void
member_keep(Dives *dives, uint32_t member, uint32_t number, const GgNode *leaf, uint32_t place)
{
	const GgQuery *query = &dives->query;
	GgDive dive;

	dive.probe = &dives->probes[(size_t) dives->ids[member] * query->probe_boxes];
	dive.finds = &dives->finds[(size_t) member * query->keep];
	dive.next = find_make(0, number, GG_WHOLE_NODE);
	dive.reach = dives->reaches[member];
	if (dive.reach == 0)
		return;
	if (place == ALL_BLOCKS)
		sets_scan(&dive, query, *leaf, node_image(leaf));
	else
		sets_keep(&dive, query, *leaf, node_image(leaf), place);
	dives->reaches[member] = dive.reach;
	dives->unfinished -= dive.reach == 0;
}

/* Reaches only shrink, and ever more slowly, so the sieve hears of them when the leaves met have
 * doubled. */
static void
sieve_tighten(Dives *dives)
{
	for (uint32_t i = 0; i < dives->group; i++)
		dives->sieve.needs[i] = set_need_within(
			dives->query.order, &dives->probes[(size_t) dives->ids[i] * dives->query.probe_boxes],
			dives->reaches[i] == find_rank(GG_NO_FIND) ? 1 : gg_bits_float(dives->reaches[i]));
	dives->sieve.sizes_started = 0;
}

GG_INLINE void
group_meet(Dives *dives, uint32_t number, const GgNode *leaf)
{
	const GgQuery *query = &dives->query;
	bool sieved =
		sieve_suits(screened_part(query), dives->group) && dives->leaves_met >= LEAVES_BEFORE_SIEVE;

	if (sieved && (query->flags & GG_ORDERED) && (dives->leaves_met & (dives->leaves_met - 1)) == 0)
		sieve_tighten(dives);
	dives->leaves_met++;
	for (uint32_t i = 0; !sieved && i < dives->group; i++)
		member_keep(dives, i, number, leaf, ALL_BLOCKS);
	for (uint32_t place = 0; sieved && place < image_entry_blocks(leaf->count); place++)
	{
		Slice passed;

		sieve_block(&dives->sieve, screened_part(query),
					image_entry_block(node_image(leaf), leaf->count, query->rows, place),
					leaf->count - place * GG_LANES, passed);
		for (uint32_t word = 0; word < SIEVE_WORDS; word++)
			for (uint64_t bits = passed[word]; bits != 0; bits &= bits - 1)
				member_keep(dives, 64 * word + __builtin_ctzll(bits), number, leaf, place);
	}
}

/* Flat dives may meet the leaves in any order, so a group of them goes together, on a stack of
 * nodes. */
GG_INLINE WalkStatus
flat_dives_advance(Dives *dives, const GgNode *nodes, uint32_t *budget)
{
	const GgQuery *query = &dives->query;

	if (dives->depth == 0)
		group_start(dives);
	while (dives->depth > 0 && dives->unfinished > 0)
	{
		uint32_t place = dives->missing = (uint32_t) dives->stack[dives->depth - 1];
		const GgNode *node = &nodes[place];

		if (!(node->flags & GG_NODE_READY))
			return WALK_MISSING;
		if (*budget < dives->group)
			return WALK_PAUSED;
		if (DIVE_STACK - dives->depth <= node->count)
			return WALK_FULL;
		dives->depth--;
		if (node->right != 0)
			dives->stack[dives->depth++] = node->right;
		for (uint32_t i = 0; i < node->count && !(node->flags & GG_NODE_LEAF); i++)
			dives->stack[dives->depth++] = node->first_child + i;
		if (dives->depth >= PREFETCH_LEAVES)
			sets_prefetch(query, screened_part(query),
						  &nodes[dives->stack[dives->depth - PREFETCH_LEAVES]]);
		if (node->flags & GG_NODE_LEAF)
			group_meet(dives, place, node);
		*budget -= dives->group;
	}
	dives->depth = 0;
	return WALK_DONE;
}

/* The compiler vectorizes the loops over lanes for the target that it is given. */
#define WIDE_LOOPS(target, name, mesh_dive)                                                        \
	static target WalkStatus name##_walk(Walk *walk, const GgNode *nodes, HitList *found)          \
	{                                                                                              \
		return (walk->query.flags & GG_MESH) ? wide_advance(walk, true, nodes, found)              \
											 : wide_advance(walk, false, nodes, found);            \
	}                                                                                              \
	static target WalkStatus name##_dive(Dives *dives, const GgNode *nodes, uint32_t *budget)      \
	{                                                                                              \
		if (dives->query.flags & GG_MESH)                                                          \
			return mesh_dive(dives, nodes, budget);                                                \
		return (dives->query.flags & GG_FLAT) ? flat_dives_advance(dives, nodes, budget)           \
											  : dive_advance(GG_DIVE_WIDE, dives, nodes, budget);  \
	}                                                                                              \
	const WideLoops name = {name##_walk, name##_dive}

#endif
