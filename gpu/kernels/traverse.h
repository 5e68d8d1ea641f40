/* The kernels of a traversal, for CUDA and OpenCL alike.  src/service/runner.c strings them up. */
#ifndef GG_TRAVERSE_H
#define GG_TRAVERSE_H

#ifndef __OPENCL_VERSION__
#include "kernels/launch.h"
#endif

/* The first half of order: a key and a number for each probe. */
GG_KERNEL void
gg_curve_keys(GgLaunch launch, GG_GLOBAL const GgBox *probes, GG_GLOBAL uint32_t *keys,
			  GG_GLOBAL uint32_t *ids)
{
	uint32_t i = gg_thread();

	if (i < launch.count)
	{
		keys[i] = box_curve_key(launch.frame, probes[(size_t) i * query_boxes(&launch.query)]);
		ids[i] = i;
	}
}

/* Puts every probe at the root. */
GG_KERNEL void
gg_seed(GgLaunch launch, GG_GLOBAL const uint32_t *ids, GG_GLOBAL GgPair *frontier,
		GG_GLOBAL uint32_t *counters)
{
	uint32_t i = gg_thread();

	if (i < launch.count)
	{
		GgPair pair = {ids[i], 0};

		frontier[i] = pair;
	}
	if (i == 0)
		counters[GG_COUNT_FRONTIER] = launch.count;
}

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

/*
 * Takes the frontier one level down: test and compact, fused.  Pairs at nodes outside the launch's
 * range are left alone.  A pair at an absent node is set aside, and the node marked as wanted.  A
 * thread stops at its first overflow, so no counter can wrap.
 */
GG_KERNEL void
gg_level(GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,
		 GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,
		 GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL GgHit *hits,
		 GG_GLOBAL uint32_t *counters)
{
	uint32_t count = counters[launch.in_counter];
	GG_GLOBAL uint32_t *out_count = &counters[launch.out_counter];

	if (count > launch.pair_room)
		return;
	for (uint32_t i = gg_thread(); i < count; i += gg_threads())
	{
		GgPair pair = in[i];

		if (pair.node - launch.first >= launch.count)
			continue;

		GgNode node = nodes[pair.node];

		if (!(node.flags & GG_NODE_READY))
		{
			wanted[pair.node] = 1;
			if (!pair_push(aside, &counters[GG_COUNT_ASIDE], launch.pair_room, pair.probe,
						   pair.node))
				return;
			continue;
		}
		if (node.right != 0 && !pair_push(out, out_count, launch.pair_room, pair.probe, node.right))
			return;

		GG_GLOBAL const GgBlock *bounds = (GG_GLOBAL const GgBlock *) (images + node.image);
		uint32_t bound_blocks = image_bound_blocks(node.count);
		GgBox probe = probes[pair.probe];
		GgBox limits = box_limits(&launch.query, probe);
		bool nan_passes = box_nan_passes(&launch.query, node.flags);

		for (uint32_t group = 0; group < bound_blocks; group++)
			for (uint32_t blocks = block_test(&bounds[group], limits, false); blocks != 0;
				 blocks &= blocks - 1)
			{
				uint32_t place = group * GG_LANES + gg_lowest_bit(blocks);
				GG_GLOBAL const GgBlock *block = &bounds[bound_blocks + place];

				for (uint32_t lanes = block_test(block, limits, nan_passes); lanes != 0;
					 lanes &= lanes - 1)
				{
					uint32_t entry = place * GG_LANES + gg_lowest_bit(lanes);

					if (!(node.flags & GG_NODE_LEAF))
					{
						if (!pair_push(out, out_count, launch.pair_room, pair.probe,
									   node.first_child + entry))
							return;
						continue;
					}

					GgVerdict verdict =
						box_judge(&launch.query, probe, block_lane(block, entry % GG_LANES));

					if (verdict == GG_MISS)
						continue;

					uint32_t hit = gg_atomic_add(&counters[GG_COUNT_HITS], 1u);

					if (hit >= launch.hit_room)
						return;
					hits[hit] =
						hit_make(pair, entry,
								 image_targets(bounds, node.count, GG_PLANE_ROWS)[entry], verdict);
				}
			}
	}
}

/*
 * The same for a wide query.  In a flat one, a pair's probe is a work group's worth of them, so
 * that all of a group's threads read one leaf.  The first of them does the rest for all.
 */
GG_INLINE void
wide_level(bool mesh, GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,
		   GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,
		   GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL GgHit *hits,
		   GG_GLOBAL uint32_t *counters)
{
	const GgQuery *query = &launch.query;
	uint32_t count = counters[launch.in_counter];
	uint32_t group = query_group(query);
	GG_GLOBAL uint32_t *out_count = &counters[launch.out_counter];

	if (count > launch.pair_room)
		return;
	for (uint32_t i = gg_thread(); i < count * group; i += gg_threads())
	{
		GgPair pair = in[i / group];
		GgPair own = {pair.probe * group + i % group, pair.node};
		bool leads = i % group == 0;

		if (pair.node - launch.first >= launch.count || own.probe >= launch.probe_count)
			continue;

		GgNode node = nodes[pair.node];

		if (!(node.flags & GG_NODE_READY))
		{
			if (leads)
				wanted[pair.node] = 1;
			if (leads && !pair_push(aside, &counters[GG_COUNT_ASIDE], launch.pair_room, pair.probe,
									pair.node))
				return;
			continue;
		}
		if (leads && node.right != 0 &&
			!pair_push(out, out_count, launch.pair_room, pair.probe, node.right))
			return;
		if (!leads && !(node.flags & GG_NODE_LEAF))
			continue;

		GG_GLOBAL const GgBlock *image = (GG_GLOBAL const GgBlock *) (images + node.image);
		GG_GLOBAL const GgBox *probe = probes + (size_t) own.probe * query->probe_boxes;
		GgCursor cursor = {0, 0, 0, 0};

		while (cursor_next(&cursor, query, mesh, node, image, probe))
		{
			if (!(node.flags & GG_NODE_LEAF))
			{
				if (!pair_push(out, out_count, launch.pair_room, pair.probe,
							   node.first_child + cursor.entry))
					return;
				continue;
			}

			GgVerdict verdict = wide_judge(
				query, mesh,
				image_entry_block(image, node.count, query->rows, cursor.entry / GG_LANES),
				cursor.entry % GG_LANES, probe);

			if (verdict == GG_MISS)
				continue;

			uint32_t hit = gg_atomic_add(&counters[GG_COUNT_HITS], 1u);

			if (hit >= launch.hit_room)
				return;
			hits[hit] =
				hit_make(own, cursor.entry,
						 image_targets(image, node.count, query->rows)[cursor.entry], verdict);
		}
	}
}

#define WIDE_KERNEL(name, mesh)                                                                    \
	GG_KERNEL void name(GgLaunch launch, GG_GLOBAL const char *images,                             \
						GG_GLOBAL const GgNode *nodes, GG_GLOBAL const GgBox *probes,              \
						GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,                         \
						GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted,                       \
						GG_GLOBAL GgHit *hits, GG_GLOBAL uint32_t *counters)                       \
	{                                                                                              \
		wide_level(mesh, launch, images, nodes, probes, in, out, aside, wanted, hits, counters);   \
	}

WIDE_KERNEL(gg_wide_level, false)
WIDE_KERNEL(gg_mesh_level, true)

/*
 * Runs a dive until it is done, must wait or has had its turn; returns the node that it waits for,
 * plus one.  One that meets a node which the host lacks will be asked for again, so it goes on to
 * name all that it can.
 */
GG_INLINE uint32_t
dive_run(GgDive *dive, GgDiveKind kind, GgLaunch launch, GG_GLOBAL const char *images,
		 GG_GLOBAL const GgNode *nodes, GG_GLOBAL uint32_t *wanted, GgDiveStatus *status,
		 uint32_t *visits)
{
	uint32_t waits_for = 0;
	uint32_t pause_at = *visits + (launch.in_wave ? 1 : GG_MOST_VISITS);

	do
	{
		uint32_t place = find_node(dive->next);
		GgNode node = nodes[place];

		if (node.flags & GG_NODE_READY)
		{
			*status = dive_visit(dive, kind, &launch.query, node,
								 (GG_GLOBAL const GgBlock *) (images + node.image));
			++*visits;
			continue;
		}
		wanted[place] = 1;
		waits_for = place + 1;
		if (!(node.flags & GG_NODE_LACKED) ||
			(kind != GG_DIVE_MESH && dive->reach == find_rank(GG_NO_FIND)))
			break;
		*status = dive_pop(dive);
	} while (*status == GG_DIVE_GOES_ON && *visits < pause_at);
	return waits_for;
}

/*
 * The counterpart of gg_level, with one pair for each dive that is not done.  In a wave a dive
 * makes one visit.  A stack that overflows counts as too many hits.
 */
#define DIVE_KERNEL(name, kind)                                                                    \
	GG_KERNEL void name(                                                                           \
		GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,              \
		GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,          \
		GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL uint64_t *finds,            \
		GG_GLOBAL uint32_t *counters, GG_GLOBAL uint64_t *stacks, GG_GLOBAL uint32_t *depths)      \
	{                                                                                              \
		dives_run(kind, launch, images, nodes, probes, in, out, aside, wanted, finds, counters,    \
				  stacks, depths);                                                                 \
	}

GG_INLINE void
dives_run(GgDiveKind kind, GgLaunch launch, GG_GLOBAL const char *images,
		  GG_GLOBAL const GgNode *nodes, GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in,
		  GG_GLOBAL GgPair *out, GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted,
		  GG_GLOBAL uint64_t *finds, GG_GLOBAL uint32_t *counters, GG_GLOBAL uint64_t *stacks,
		  GG_GLOBAL uint32_t *depths)
{
	uint32_t count = counters[launch.in_counter];
	uint32_t visits = 0;

	for (uint32_t i = gg_thread(); i < count; i += gg_threads())
	{
		GgPair pair = in[i];
		GgDiveStatus status = GG_DIVE_GOES_ON;
		GgDive dive;
		uint32_t waits_for;

		if (pair.node - launch.first >= launch.count)
			continue;
		dive.finds = finds + (size_t) pair.probe * launch.query.keep;
		dive.stack = stacks + (size_t) pair.probe * launch.stack_room;
		dive.stack_room = launch.stack_room;
		dive_resume(&dive, kind, &launch.query,
					probes + (size_t) pair.probe * query_boxes(&launch.query), depths[pair.probe]);
		waits_for = dive_run(&dive, kind, launch, images, nodes, wanted, &status, &visits);
		depths[pair.probe] = dive_suspend(&dive, kind, &launch.query, status);
		if (status == GG_DIVE_TOO_DEEP)
			counters[GG_COUNT_HITS] = launch.hit_room + 1;
		else if (waits_for != 0)
			pair_push(aside, &counters[GG_COUNT_ASIDE], launch.pair_room, pair.probe,
					  waits_for - 1);
		else if (status == GG_DIVE_GOES_ON)
			pair_push(out, &counters[launch.out_counter], launch.pair_room, pair.probe, 0);
	}
	if (visits > 0)
		gg_atomic_add(&counters[GG_COUNT_VISITS], visits);
}

DIVE_KERNEL(gg_dive_few, GG_DIVE_FEW)
DIVE_KERNEL(gg_dive_many, GG_DIVE_MANY)
DIVE_KERNEL(gg_wide_dive, GG_DIVE_WIDE)
DIVE_KERNEL(gg_mesh_dive, GG_DIVE_MESH)

/* One work group for each move: copies the image, and marks its node as ready. */
GG_KERNEL void
gg_page_in(GgLaunch launch, GG_GLOBAL const GgMove *moves, GG_GLOBAL const char *source,
		   GG_GLOBAL char *images, GG_GLOBAL GgNode *nodes)
{
	GgMove move = moves[launch.first + gg_thread() / GG_GROUP];
	GG_GLOBAL const GgWord *from = (GG_GLOBAL const GgWord *) (source + move.from);
	GG_GLOBAL GgWord *to = (GG_GLOBAL GgWord *) (images + move.to);
	uint32_t lane = gg_thread() % GG_GROUP;

	for (uint32_t word = lane; word < move.bytes / sizeof(GgWord); word += GG_GROUP)
		to[word] = from[word];
	if (lane == 0)
	{
		nodes[move.node].image = move.to;
		nodes[move.node].flags |= GG_NODE_READY;
	}
}

#endif
