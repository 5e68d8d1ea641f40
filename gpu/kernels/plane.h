/*
 * The breadth-first kernel in the plane.  It tests entries and compacts the results in one pass.
 *
 * Atomic additions to one counter are serialized, and would take longer than the tests.  So each
 * thread holds the entries that pass in a register, and its work group makes one addition for all.
 */
#ifndef GG_PLANE_H
#define GG_PLANE_H

#ifndef __OPENCL_VERSION__
#include "kernels/level.h"
#endif

#define GG_HELD_BITS 12u /* an entry, and GG_HELD_DOUBTFUL */
#define GG_HELD_DOUBTFUL GG_MOST_ENTRIES
#define GG_MOST_HELD 5u
#define GG_NO_PLACE 0xffffffffu

typedef struct GgHeld
{
	uint64_t entries;
	uint32_t count;
} GgHeld;

/*
 * A work group's claim on the output buffers.  In each array, element 0 is for pairs, and element 1
 * for hits.
 */
typedef struct GgClaim
{
	uint32_t counts[2], places[2];
	uint32_t full; /* the threads that could hold no more */
} GgClaim;

/* As block_test(), but it loads only the quarters that have some of the `used` lanes. */
GG_INLINE uint32_t
bounds_test(GG_GLOBAL const GgBlock *block, uint32_t used, GgBox limits)
{
	uint32_t mask = 0;

	GG_UNROLL
	for (uint32_t first = 0; first < GG_LANES; first += 4)
		if (first < used)
		{
			GG_UNROLL
			for (uint32_t lane = first; lane < first + 4; lane++)
				mask |= (uint32_t) box_encloses(block_lane(block, lane), limits) << lane;
		}
	return mask;
}

/*
 * Returns the node's next entries that pass, up to GG_MOST_HELD.  Here the cursor's entry is the
 * first of its block.
 */
GG_INLINE GgHeld
entries_hold(GgCursor *cursor, const GgQuery *query, GgNode node, GG_GLOBAL const GgBlock *image,
			 GgBox probe)
{
	uint32_t groups = image_bound_blocks(node.count);
	GgBox limits = box_limits(query, probe);
	GgHeld held = {0, 0};

	for (;;)
	{
		for (; cursor->lanes != 0 && held.count < GG_MOST_HELD; cursor->lanes &= cursor->lanes - 1)
		{
			uint32_t lane = gg_lowest_bit(cursor->lanes);
			GgVerdict verdict =
				(node.flags & GG_NODE_LEAF)
					? box_judge(query, probe,
								block_lane(&image[groups + cursor->entry / GG_LANES], lane))
					: GG_CERTAIN;

			if (verdict == GG_MISS)
				continue;
			held.entries = held.entries << GG_HELD_BITS | (cursor->entry + lane) |
						   (verdict == GG_DOUBTFUL ? GG_HELD_DOUBTFUL : 0u);
			held.count++;
		}
		for (; cursor->blocks == 0 && cursor->group < groups; cursor->group++)
			cursor->blocks =
				bounds_test(&image[cursor->group],
							image_entry_blocks(node.count) - cursor->group * GG_LANES, limits);
		if (cursor->blocks == 0 || held.count == GG_MOST_HELD)
			return held;

		uint32_t place = (cursor->group - 1) * GG_LANES + gg_lowest_bit(cursor->blocks);

		cursor->blocks &= cursor->blocks - 1;
		cursor->entry = place * GG_LANES;
		cursor->lanes =
			block_test(&image[groups + place], limits, box_nan_passes(query, node.flags));
	}
}

/*
 * Claims room for `count` hits, if `leaf`, or else pairs.  All of a work group's threads call this
 * together.  It returns the thread's first place, or GG_NO_PLACE to all of them if a buffer
 * overflows.  It sets *more if any thread may have more entries.
 */
GG_INLINE uint32_t
places_claim(const GgLevel *level, GG_LOCAL GgClaim *claim, bool leaf, uint32_t count, bool *more)
{
	uint32_t thread = gg_group_thread(), offset;

	if (thread == 0)
		claim->counts[0] = claim->counts[1] = claim->full = 0;
	gg_group_wait();
	offset = count > 0 ? gg_atomic_add(&claim->counts[leaf], count) : 0;
	if (count == GG_MOST_HELD)
		gg_atomic_add(&claim->full, 1u);
	gg_group_wait();
	if (thread < 2)
	{
		uint32_t all = claim->counts[thread];
		uint32_t counter = thread == 0 ? level->launch->out_counter : GG_COUNT_HITS;
		uint32_t room = thread == 0 ? level->launch->pair_room : level->launch->hit_room;
		uint32_t place = all > 0 ? gg_atomic_add(&level->counters[counter], all) : 0;

		claim->places[thread] = place + all <= room ? place : GG_NO_PLACE;
	}
	*more = claim->full > 0;
	gg_group_wait();
	return claim->places[0] == GG_NO_PLACE || claim->places[1] == GG_NO_PLACE
			   ? GG_NO_PLACE
			   : claim->places[leaf] + offset;
}

/* Writes the held entries from `place` on: as hits for a leaf, and as pairs for an inner node. */
GG_INLINE void
held_write(const GgLevel *level, GgHeld held, uint32_t place, GgPair pair, GgNode node,
		   GG_GLOBAL const GgBlock *image)
{
	for (; held.count > 0; held.entries >>= GG_HELD_BITS)
	{
		uint32_t entry = (uint32_t) held.entries & GG_HIT_ENTRY;
		GgPair child = {pair.probe, node.first_child + entry};

		held.count--;
		if (node.flags & GG_NODE_LEAF)
			level->hits[place + held.count] =
				hit_make(pair, entry, image_targets(image, node.count, GG_PLANE_ROWS)[entry],
						 (held.entries & GG_HELD_DOUBTFUL) ? GG_DOUBTFUL : GG_CERTAIN);
		else
			level->out[place + held.count] = child;
	}
}

GG_KERNEL void
gg_level(GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,
		 GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,
		 GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL GgHit *hits,
		 GG_GLOBAL uint32_t *counters)
{
	GG_LOCAL_DATA GgClaim claim;
	GgLevel level = {&launch, nodes, out, aside, wanted, hits, counters, true};
	uint32_t count = level_pairs(&level), place = 0;

	for (uint32_t first = gg_group_first(); first < count && place != GG_NO_PLACE;
		 first += gg_threads())
	{
		uint32_t i = first + gg_group_thread();
		GgPair pair = in[i < count ? i : first];
		GgBox probe = probes[pair.probe];
		GgNode node = {0, 0, 0, 0, 0};
		GgCursor cursor = {0, 0, 0, 0};
		bool more;

		/* A thread with nothing to run still has to wait with the others. */
		if (i >= count || !pair_arrives(&level, pair, true, &node))
			node.count = 0;
		do
		{
			GgHeld held = entries_hold(&cursor, &launch.query, node, image_at(images, node), probe);

			place =
				places_claim(&level, &claim, (node.flags & GG_NODE_LEAF) != 0, held.count, &more);
			if (place != GG_NO_PLACE)
				held_write(&level, held, place, pair, node, image_at(images, node));
		} while (more && place != GG_NO_PLACE);
	}
}

#endif
