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

/* Unless told of the alignment, compilers load a block's lanes one by one instead of in fours. */
GG_INLINE GG_GLOBAL const GgBlock *
image_at(GG_GLOBAL const char *images, GgNode node)
{
	return (GG_GLOBAL const GgBlock *) gg_aligned(images + node.image);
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

/* The pairs to run: none if the level above overflowed. */
GG_INLINE uint32_t
level_pairs(const GgLevel *level)
{
	uint32_t count = level->counters[level->launch->in_counter];

	return count > level->launch->pair_room ? 0 : count;
}

GG_INLINE void
level_push(GgLevel *level, uint32_t probe, uint32_t node)
{
	level->fits =
		level->fits && pair_push(level->out, &level->counters[level->launch->out_counter],
								 level->launch->pair_room, probe, node);
}

/*
 * Reads a pair's node; false if it is not to be run.  Pairs at nodes outside the launch's range are
 * left alone.  The thread that `leads` a pair sends it on to the node's right link; or sets it
 * aside if the node is absent, and marks that as wanted.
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
		level->fits = pair_push(level->aside, &level->counters[GG_COUNT_ASIDE], launch->pair_room,
								pair.probe, pair.node);
	}
	else if (leads && node->right != 0)
		level_push(level, pair.probe, node->right);
	return (node->flags & GG_NODE_READY) != 0;
}

/*
 * Entries of one node that passed.  Additions to one counter go one after another, at over a
 * nanosecond each, so a thread holds its entries until its warp can make one addition for all.
 */
typedef struct GgHeld
{
	uint64_t entries; /* GG_HELD_BITS each; the top one says that it is doubtful */
	uint32_t count;
} GgHeld;

#define GG_HELD_BITS 12u
#define GG_MOST_HELD 5u

/* Makes hits of a leaf's entries, and pairs of another node's. */
GG_INLINE void
held_flush(GgLevel *level, GgHeld *held, GgPair pair, GgNode node,
		   GG_GLOBAL const GgTarget *targets)
{
	const GgLaunch *launch = level->launch;
	uint32_t count = level->fits ? held->count : 0;

	if (node.flags & GG_NODE_LEAF)
	{
		uint32_t place = gg_atomic_add(&level->counters[GG_COUNT_HITS], count);

		level->fits &= place + count <= launch->hit_room;
		for (; level->fits && count > 0; count--, held->entries >>= GG_HELD_BITS)
		{
			uint32_t entry = (uint32_t) held->entries & GG_HIT_ENTRY;

			level->hits[place + count - 1] =
				hit_make(pair, entry, targets[entry],
						 (held->entries & GG_MOST_ENTRIES) ? GG_DOUBTFUL : GG_CERTAIN);
		}
	}
	else
	{
		uint32_t place = gg_atomic_add(&level->counters[launch->out_counter], count);

		level->fits &= place + count <= launch->pair_room;
		for (; level->fits && count > 0; count--, held->entries >>= GG_HELD_BITS)
		{
			GgPair child = {pair.probe,
							node.first_child + ((uint32_t) held->entries & GG_HIT_ENTRY)};

			level->out[place + count - 1] = child;
		}
	}
	held->count = 0;
}

/* Returns whether it is full. */
GG_INLINE bool
held_add(GgHeld *held, uint32_t entry, GgVerdict verdict)
{
	if (verdict != GG_MISS)
	{
		held->entries = held->entries << GG_HELD_BITS | entry |
						(verdict == GG_DOUBTFUL ? GG_MOST_ENTRIES : 0u);
		held->count++;
	}
	return held->count == GG_MOST_HELD;
}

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

/* Takes the frontier one level down: test and compact, fused. */
GG_KERNEL void
gg_level(GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,
		 GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,
		 GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL GgHit *hits,
		 GG_GLOBAL uint32_t *counters)
{
	GgLevel level = {&launch, nodes, out, aside, wanted, hits, counters, true};
	uint32_t count = level_pairs(&level);

	for (uint32_t i = gg_thread(); i < count && level.fits; i += gg_threads())
	{
		GgPair pair = in[i];
		GgNode node;

		if (!pair_arrives(&level, pair, true, &node))
			continue;

		GG_GLOBAL const GgBlock *bounds = image_at(images, node);
		GG_GLOBAL const GgTarget *targets = image_targets(bounds, node.count, GG_PLANE_ROWS);
		uint32_t bound_blocks = image_bound_blocks(node.count);
		GgBox probe = probes[pair.probe];
		GgBox limits = box_limits(&launch.query, probe);
		bool nan_passes = box_nan_passes(&launch.query, node.flags);
		GgHeld held = {0, 0};

		for (uint32_t group = 0; group < bound_blocks; group++)
			for (uint32_t blocks = bounds_test(
					 &bounds[group], image_entry_blocks(node.count) - group * GG_LANES, limits);
				 blocks != 0; blocks &= blocks - 1)
			{
				uint32_t place = group * GG_LANES + gg_lowest_bit(blocks);
				GG_GLOBAL const GgBlock *block = &bounds[bound_blocks + place];

				for (uint32_t lanes = block_test(block, limits, nan_passes); lanes != 0;
					 lanes &= lanes - 1)
				{
					uint32_t lane = gg_lowest_bit(lanes);

					if (held_add(&held, place * GG_LANES + lane,
								 (node.flags & GG_NODE_LEAF)
									 ? box_judge(&launch.query, probe, block_lane(block, lane))
									 : GG_CERTAIN))
						held_flush(&level, &held, pair, node, targets);
				}
			}
		held_flush(&level, &held, pair, node, targets);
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
	GgLevel level = {&launch, nodes, out, aside, wanted, hits, counters, true};
	uint32_t group = query_group(query);
	uint32_t count = level_pairs(&level) * group;

	for (uint32_t i = gg_thread(); i < count && level.fits; i += gg_threads())
	{
		GgPair pair = in[i / group];
		GgPair own = {pair.probe * group + i % group, pair.node};
		bool leads = i % group == 0;
		GgNode node;

		if (own.probe >= launch.probe_count || !pair_arrives(&level, pair, leads, &node) ||
			(!leads && !(node.flags & GG_NODE_LEAF)))
			continue;

		GG_GLOBAL const GgBlock *image = image_at(images, node);
		GG_GLOBAL const GgTarget *targets = image_targets(image, node.count, query->rows);
		GG_GLOBAL const GgBox *probe = probes + (size_t) own.probe * query->probe_boxes;
		GgPair from = (node.flags & GG_NODE_LEAF) ? own : pair;
		GgCursor cursor = {0, 0, 0, 0};
		GgHeld held = {0, 0};

		while (cursor_next(&cursor, query, mesh, node, image, probe))
			if (held_add(&held, cursor.entry,
						 (node.flags & GG_NODE_LEAF)
							 ? wide_judge(query, mesh,
										  image_entry_block(image, node.count, query->rows,
															cursor.entry / GG_LANES),
										  cursor.entry % GG_LANES, probe)
							 : GG_CERTAIN))
				held_flush(&level, &held, from, node, targets);
		if (held.count > 0)
			held_flush(&level, &held, from, node, targets);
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
								 image_at(images, node));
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
