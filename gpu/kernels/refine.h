/* The kernels that make the exact tests of region.h, relate.h and measure.h. */
#ifndef GG_REFINE_KERNELS_H
#define GG_REFINE_KERNELS_H

#ifndef __OPENCL_VERSION__
#include "kernels/level.h"
#endif

GG_KERNEL void
gg_region_level(GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,
				GG_GLOBAL const char *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,
				GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL char *results,
				GG_GLOBAL uint32_t *counters)
{
	GG_GLOBAL GgHit *hits =
		(GG_GLOBAL GgHit *) (results + pair_counts_bytes(&launch.query, launch.probe_count));
	GgLevel level = {&launch, nodes, out, aside, wanted, hits, counters, true};
	uint32_t count = level_pairs(&level);
	GG_GLOBAL const uint16_t *masks =
		(GG_GLOBAL const uint16_t *) (probes + regions_bytes(launch.probe_count));

	for (uint32_t i = gg_thread(); i < count && level.fits; i += gg_threads())
	{
		GgPair pair = in[i];
		GgNode node;

		if (!pair_arrives(&level, pair, true, &node))
			continue;

		GgPair own = {pair.probe & GG_PAIR_PROBE, pair.node};
		GgRegion region = ((GG_GLOBAL const GgRegion *) probes)[own.probe];
		GgFusedVisit visit = fused_begin(&launch.query, &region,
										 (GG_GLOBAL const GgEdgeIndex *) (probes + region.edges),
										 node, image_at(images, node), pair.probe);
		GG_GLOBAL GgPairCounts *total = (GG_GLOBAL GgPairCounts *) results + own.probe;
		GgPairCounts counts = {0, 0};
		GgLanes entries;

		while (fused_next(&visit, &region, node, masks, &entries, &counts))
			for (uint32_t left = lanes_all(entries); left != 0; left &= left - 1)
			{
				uint32_t lane = gg_lowest_bit(left);
				bool inside = (entries.inside >> lane & 1u) != 0;
				GgHit hit;

				if (!(node.flags & GG_NODE_LEAF))
					level_push(&level, child_probe(own.probe, entries, lane),
							   node.first_child + visit.place * GG_LANES + lane);
				else if (fused_hit(&visit, &launch.query, &region, node, own, lane, inside, &hit))
					level_hit(&level, hit);
			}
		if (counts.matches != 0)
			gg_atomic_add(&total->matches, counts.matches);
		if (counts.misses != 0)
			gg_atomic_add(&total->misses, counts.misses);
	}
}

GG_KERNEL void
gg_refine(GgLaunch launch, GG_GLOBAL const char *probes, GG_GLOBAL GgHit *hits,
		  GG_GLOBAL uint32_t *counters)
{
	uint32_t i = gg_thread();

	if (i < launch.probe_count)
	{
		GgRegion region = ((GG_GLOBAL const GgRegion *) probes)[i];
		GgHit hit;

		if (pair_hit((GG_GLOBAL const GgEdgeIndex *) (probes + region.edges), &region, i, &hit))
			hit_push(hits, counters, launch.hit_room, hit);
	}
}

GG_KERNEL void
gg_relate(GgLaunch launch, GG_GLOBAL const char *probes, GG_GLOBAL GgHit *hits,
		  GG_GLOBAL uint32_t *counters)
{
	uint32_t i = gg_thread();

	if (i < launch.probe_count)
	{
		GgRelateProbe probe = ((GG_GLOBAL const GgRelateProbe *) probes)[i];
		int32_t steps_left;
		GgHit hit;

		if (relate_hit(&probe, (GG_GLOBAL const GgGeometry *) (probes + probe.geometries[0]),
					   (GG_GLOBAL const GgGeometry *) (probes + probe.geometries[1]), i, &hit,
					   &steps_left))
			hit_push(hits, counters, launch.hit_room, hit);
	}
}

GG_KERNEL void
gg_measure(GgLaunch launch, GG_GLOBAL const char *probes, GG_GLOBAL GgHit *hits,
		   GG_GLOBAL uint32_t *counters)
{
	uint32_t i = gg_thread();

	if (i < launch.probe_count)
	{
		GgRelateProbe probe = ((GG_GLOBAL const GgRelateProbe *) probes)[i];
		int32_t steps_left;

		hit_push(hits, counters, launch.hit_room,
				 measure_hit(&probe, (GG_GLOBAL const GgGeometry *) (probes + probe.geometries[0]),
							 (GG_GLOBAL const GgGeometry *) (probes + probe.geometries[1]), i,
							 &steps_left));
	}
}

#endif
