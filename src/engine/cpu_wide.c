/*
 * A wide walk takes one pair at a time, depth first.  In a flat one, a pair stands for all the
 * probes under way, which meet each leaf together while it is in cache.
 */
#include "engine/cpu_wide.h"

#include "engine/dive_loop.h"

#define PAIRS_BETWEEN_PAUSES 16384
#define PREFETCH_ROWS 4

GG_INLINE bool
pair_run(Walk *walk, GgPair pair, const GgNode *node, HitList *found)
{
	const GgQuery *query = &walk->query;
	const GgBox *probe = &walk->probes[(size_t) pair.probe * query->probe_boxes];
	const GgBlock *image = node_image(node);
	GgCursor cursor = {0, 0, 0, 0};

	while (cursor_next(&cursor, query, *node, image, probe))
	{
		GgVerdict verdict;

		if (!(node->flags & GG_NODE_LEAF))
		{
			walk->stack[walk->stack_count++] =
				(GgPair){pair.probe, node->first_child + cursor.entry};
			continue;
		}
		verdict = parts_judge(
			query, image_entry_block(image, node->count, query->rows, cursor.entry / GG_LANES),
			cursor.entry % GG_LANES, probe);
		if (verdict == GG_MISS)
			continue;
		if (found->count == found->room)
			return false;
		found->hits[found->count++] =
			hit_make(pair, cursor.entry,
					 image_targets(image, node->count, query->rows)[cursor.entry], verdict);
		walk->hit_count++;
	}
	return true;
}

static void
walk_feed(Walk *walk, bool flat)
{
	walk->fed_ids = walk->ids;
	walk->fed_count = walk->id_count < WALK_CHUNK ? walk->id_count : WALK_CHUNK;
	walk->ids += walk->fed_count;
	walk->id_count -= walk->fed_count;
	for (uint32_t i = flat ? 1 : walk->fed_count; i-- > 0;)
	{
		const GgBox *probe = &walk->probes[(size_t) walk->fed_ids[i] * walk->query.probe_boxes];

		PREFETCH(probe);
		PREFETCH(probe + walk->query.probe_boxes - 1);
		walk->stack[walk->stack_count++] = (GgPair){walk->fed_ids[i], 0};
	}
}

/* For a few probes, a leaf's time is that of its cache misses, which can start during the leaf
 * before. */
static inline void
sets_prefetch(const GgQuery *query, GgPart part, const GgNode *node)
{
	if ((node->flags & (GG_NODE_READY | GG_NODE_LEAF)) != (GG_NODE_READY | GG_NODE_LEAF))
		return;
	for (uint32_t block = 0; block < image_entry_blocks(node->count); block++)
		for (uint32_t row = 0; row <= part.width && row <= PREFETCH_ROWS; row++)
			PREFETCH(ROW(char, image_entry_block(node_image(node), node->count, query->rows, block),
						 part.row + row));
}

GG_INLINE WalkStatus
wide_advance(Walk *walk, const GgNode *nodes, HitList *found)
{
	const bool flat = walk->query.flags & GG_FLAT;
	const uint64_t pause_at = walk->pair_count + PAIRS_BETWEEN_PAUSES;

	while (walk->pair_count < pause_at && walk->aside_count < WALK_CHUNK)
	{
		const GgNode *node;
		GgPair pair;
		uint32_t probes;

		if (walk->stack_count == 0 && (walk->aside_count > 0 || walk->id_count == 0))
			return walk->aside_count > 0 ? WALK_MISSING : WALK_DONE;
		if (walk->stack_count == 0)
			walk_feed(walk, flat);
		if (WALK_STACK - walk->stack_count < GG_MOST_ENTRIES + WALK_CHUNK)
			return WALK_FULL;
		pair = walk->stack[--walk->stack_count];
		node = &nodes[pair.node];
		if (!(node->flags & GG_NODE_READY))
		{
			walk->aside[walk->aside_count++] = pair;
			continue;
		}
		if (node->right != 0)
			walk->stack[walk->stack_count++] = (GgPair){pair.probe, node->right};
		probes = flat && (node->flags & GG_NODE_LEAF) ? walk->fed_count : 1;
		walk->pair_count += probes;
		if (flat && walk->stack_count > 0)
			sets_prefetch(&walk->query, walk->query.parts[0],
						  &nodes[walk->stack[walk->stack_count - 1].node]);
		for (uint32_t i = 0; i < probes; i++)
			if (!pair_run(walk, (GgPair){flat ? walk->fed_ids[i] : pair.probe, pair.node}, node,
						  found))
				return WALK_FULL;
	}
	return walk->aside_count > 0 ? WALK_MISSING : WALK_PAUSED;
}

static void
group_start(Dives *dives)
{
	uint32_t most =
		DIVE_FINDS / dives->query.keep < DIVE_GROUP ? DIVE_FINDS / dives->query.keep : DIVE_GROUP;

	dives->group = dives->unfinished = dives->id_count < most ? dives->id_count : most;
	for (uint32_t i = 0; i < dives->group * dives->query.keep; i++)
		dives->finds[i] = GG_NO_FIND;
	for (uint32_t i = 0; i < dives->group; i++)
		dives->reaches[i] = find_rank(GG_NO_FIND);
	dives->stack[dives->depth++] = 0;
}

GG_INLINE void
group_meet(Dives *dives, uint32_t place, const GgNode *leaf)
{
	const GgQuery *query = &dives->query;
	const GgBlock *image = node_image(leaf);

	for (uint32_t i = 0; i < dives->group; i++)
	{
		GgDive dive;

		dive.probe = &dives->probes[(size_t) dives->ids[i] * query->probe_boxes];
		dive.finds = &dives->finds[(size_t) i * query->keep];
		dive.next = find_make(0, place, GG_WHOLE_NODE);
		dive.reach = dives->reaches[i];
		if (dive.reach == 0)
			continue;
		sets_scan(&dive, query, *leaf, image);
		dives->reaches[i] = dive.reach;
		dives->unfinished -= dive.reach == 0;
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
		if (dives->depth > 0)
			sets_prefetch(query, (query->flags & GG_ORDERED) ? query->order : query->parts[0],
						  &nodes[dives->stack[dives->depth - 1]]);
		if (node->flags & GG_NODE_LEAF)
			group_meet(dives, place, node);
		*budget -= dives->group;
	}
	dives->depth = 0;
	return WALK_DONE;
}

/* The compiler vectorizes the loops over lanes for the target that it is given. */
#define WIDE_LOOPS(target, name)                                                                   \
	target static WalkStatus name##_walk(Walk *walk, const GgNode *nodes, HitList *found)          \
	{                                                                                              \
		return wide_advance(walk, nodes, found);                                                   \
	}                                                                                              \
	target static WalkStatus name##_dive(Dives *dives, const GgNode *nodes, uint32_t *budget)      \
	{                                                                                              \
		return (dives->query.flags & GG_FLAT) ? flat_dives_advance(dives, nodes, budget)           \
											  : dive_advance(GG_DIVE_WIDE, dives, nodes, budget);  \
	}                                                                                              \
	const WideLoops name = {name##_walk, name##_dive}

WIDE_LOOPS(, portable_wide);
#ifdef __x86_64__
WIDE_LOOPS(AVX2, avx2_wide);
WIDE_LOOPS(AVX512, avx512_wide);
WIDE_LOOPS(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq,popcnt"))),
		   avx512_counting_wide);
#endif
