/* The kernels of region.h.  They take the buffers of gg_level, and run as it does. */
#ifndef GG_EXACT_KERNELS_H
#define GG_EXACT_KERNELS_H

#ifndef __OPENCL_VERSION__
#include "kernels/traverse.h"
#endif

GG_INLINE bool
hit_push(const GgLaunch *launch, GG_GLOBAL char *results, GG_GLOBAL uint32_t *counters, GgHit hit)
{
	GG_GLOBAL GgHit *hits =
		(GG_GLOBAL GgHit *) (results + tallies_bytes(&launch->query, launch->probe_count));
	uint32_t place = gg_atomic_add(&counters[GG_COUNT_HITS], 1u);

	if (place < launch->hit_room)
		hits[place] = hit;
	return place < launch->hit_room;
}

/* Reads a pair's node, and sends the pair on to its right link.  False if it is not to be run. */
GG_INLINE bool
pair_arrives(const GgLaunch *launch, GgPair pair, GG_GLOBAL const GgNode *nodes,
			 GG_GLOBAL GgPair *out, GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted,
			 GG_GLOBAL uint32_t *counters, GgNode *node)
{
	if (pair.node - launch->first >= launch->count)
		return false;
	*node = nodes[pair.node];
	if (node->flags & GG_NODE_READY)
		return node->right == 0 || pair_push(out, &counters[launch->out_counter], launch->pair_room,
											 pair.probe, node->right);
	wanted[pair.node] = 1;
	pair_push(aside, &counters[GG_COUNT_ASIDE], launch->pair_room, pair.probe, pair.node);
	return false;
}

GG_KERNEL void
gg_region_level(GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,
				GG_GLOBAL const char *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,
				GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL char *results,
				GG_GLOBAL uint32_t *counters)
{
	uint32_t count = counters[launch.in_counter];
	GG_GLOBAL uint32_t *out_count = &counters[launch.out_counter];
	GG_GLOBAL const uint16_t *masks =
		(GG_GLOBAL const uint16_t *) (probes + regions_bytes(launch.probe_count));

	if (count > launch.pair_room)
		return;
	for (uint32_t i = gg_thread(); i < count; i += gg_threads())
	{
		GgPair pair = in[i];
		GgNode node;

		if (!pair_arrives(&launch, pair, nodes, out, aside, wanted, counters, &node))
			continue;

		GgPair own = {pair.probe & ~GG_PAIR_INSIDE, pair.node};
		GgRegion region = ((GG_GLOBAL const GgRegion *) probes)[own.probe];
		GgSweep sweep = sweep_begin(&launch.query, &region,
									(GG_GLOBAL const GgFigure *) (probes + region.figure), node,
									(GG_GLOBAL const GgBlock *) (images + node.image), pair.probe);
		GG_GLOBAL GgTally *total = (GG_GLOBAL GgTally *) results + own.probe;
		GgTally tally = {0, 0};
		GgLanes entries;

		while (sweep_next(&sweep, &region, node, masks, &entries, &tally))
			for (uint32_t left = entries.inside | entries.doubtful; left != 0; left &= left - 1)
			{
				uint32_t lane = gg_lowest_bit(left);
				bool inside = (entries.inside >> lane & 1u) != 0;
				GgHit hit;

				if (!(node.flags & GG_NODE_LEAF)
						? !pair_push(out, out_count, launch.pair_room,
									 inside ? own.probe | GG_PAIR_INSIDE : own.probe,
									 node.first_child + sweep.place * GG_LANES + lane)
						: sweep_hit(&sweep, &launch.query, &region, node, own, lane, inside,
									&hit) &&
							  !hit_push(&launch, results, counters, hit))
					return;
			}
		if (tally.matches != 0)
			gg_atomic_add(&total->matches, tally.matches);
		if (tally.misses != 0)
			gg_atomic_add(&total->misses, tally.misses);
	}
}

GG_KERNEL void
gg_pairs(GgLaunch launch, GG_GLOBAL const char *probes, GG_GLOBAL char *results,
		 GG_GLOBAL uint32_t *counters)
{
	uint32_t i = gg_thread();

	if (i < launch.probe_count)
	{
		GgRegion region = ((GG_GLOBAL const GgRegion *) probes)[i];
		GgHit hit;

		if (pair_hit((GG_GLOBAL const GgFigure *) (probes + region.figure), &region, i, &hit))
			hit_push(&launch, results, counters, hit);
	}
}

#endif
