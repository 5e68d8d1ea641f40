/* The kernels of a traversal, for CUDA and OpenCL alike.  src/service/runner.c launches them. */
#ifndef GG_TRAVERSE_H
#define GG_TRAVERSE_H

#ifndef __OPENCL_VERSION__
#include "kernels/level.h"
#endif

/* Writes each probe's key along the Z curve, and its number, for the back end to sort. */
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

/*
 * Takes the frontier of a wide query one level down.  In a flat query one pair stands for a work
 * group's worth of probes, so that all threads of the group read the same leaf.  The group's first
 * thread alone handles inner nodes, right links and missing nodes.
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
		GgCursor cursor = {0, 0, 0, 0};

		while (cursor_next(&cursor, query, mesh, node, image, probe))
		{
			if (!(node.flags & GG_NODE_LEAF))
			{
				level_push(&level, pair.probe, node.first_child + cursor.entry);
				continue;
			}

			GgVerdict verdict = wide_judge(
				query, mesh,
				image_entry_block(image, node.count, query->rows, cursor.entry / GG_LANES),
				cursor.entry % GG_LANES, probe);

			if (verdict != GG_MISS)
				level_hit(&level, hit_make(own, cursor.entry, targets[cursor.entry], verdict));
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
 * Runs one probe's DFS until it is done, must wait for a node, or has had its turn.  Returns the
 * node that it waits for plus one, or 0.  If the host lacks that node too, the request will be
 * repeated anyway; so the traversal goes on, to mark all the wanted nodes that it can.
 */
GG_INLINE uint32_t
dfs_descend(GgDfs *dfs, GgDfsKind kind, GgLaunch launch, GG_GLOBAL const char *images,
			GG_GLOBAL const GgNode *nodes, GG_GLOBAL uint32_t *wanted, GgDfsStatus *status,
			uint32_t *visits)
{
	uint32_t waits_for = 0;
	uint32_t pause_at = *visits + (launch.in_wave ? 1 : GG_MOST_VISITS);

	do
	{
		uint32_t place = candidate_node(dfs->next);
		GgNode node = nodes[place];

		if (node.flags & GG_NODE_READY)
		{
			*status = dfs_visit(dfs, kind, &launch.query, node, image_at(images, node));
			++*visits;
			continue;
		}
		wanted[place] = 1;
		waits_for = place + 1;
		if (!(node.flags & GG_NODE_LACKED) ||
			(kind != GG_DFS_MESH && dfs->reach == candidate_rank(GG_NO_CANDIDATE)))
			break;
		*status = dfs_pop(dfs);
	} while (*status == GG_DFS_GOES_ON && *visits < pause_at);
	return waits_for;
}

/*
 * Defines a depth-first kernel.  Its frontier has one pair for each probe that is not done.  While
 * the pager is at work, a probe makes only one visit.  A stack that overflows is reported as too
 * many hits.
 */
#define DFS_KERNEL(name, kind, limits)                                                             \
	GG_KERNEL void limits name(                                                                    \
		GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *nodes,              \
		GG_GLOBAL const GgBox *probes, GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out,          \
		GG_GLOBAL GgPair *aside, GG_GLOBAL uint32_t *wanted, GG_GLOBAL uint64_t *candidates,       \
		GG_GLOBAL uint32_t *counters, GG_GLOBAL uint64_t *stacks, GG_GLOBAL uint32_t *depths)      \
	{                                                                                              \
		dfs_frontier(kind, launch, images, nodes, probes, in, out, aside, wanted, candidates,      \
					 counters, stacks, depths);                                                    \
	}

GG_INLINE void
dfs_frontier(GgDfsKind kind, GgLaunch launch, GG_GLOBAL const char *images,
			 GG_GLOBAL const GgNode *nodes, GG_GLOBAL const GgBox *probes,
			 GG_GLOBAL const GgPair *in, GG_GLOBAL GgPair *out, GG_GLOBAL GgPair *aside,
			 GG_GLOBAL uint32_t *wanted, GG_GLOBAL uint64_t *candidates,
			 GG_GLOBAL uint32_t *counters, GG_GLOBAL uint64_t *stacks, GG_GLOBAL uint32_t *depths)
{
	uint32_t count = counters[launch.in_counter];
	uint32_t visits = 0;

	for (uint32_t i = gg_thread(); i < count; i += gg_threads())
	{
		GgPair pair = in[i];
		GgDfsStatus status = GG_DFS_GOES_ON;
		GgDfs dfs;
		uint32_t waits_for;

		if (pair.node - launch.first >= launch.count)
			continue;
		dfs.candidates = candidates + (size_t) pair.probe * launch.query.keep;
		dfs.stack = stacks + (size_t) pair.probe * launch.stack_room;
		dfs.stack_room = launch.stack_room;
		dfs_resume(&dfs, kind, &launch.query,
				   probes + (size_t) pair.probe * query_boxes(&launch.query), depths[pair.probe]);
		waits_for = dfs_descend(&dfs, kind, launch, images, nodes, wanted, &status, &visits);
		depths[pair.probe] = dfs_suspend(&dfs, kind, &launch.query, status);
		if (status == GG_DFS_TOO_DEEP)
			counters[GG_COUNT_HITS] = launch.hit_room + 1;
		else if (waits_for != 0)
			pair_push(aside, &counters[GG_COUNT_ASIDE], launch.pair_room, pair.probe,
					  waits_for - 1);
		else if (status == GG_DFS_GOES_ON)
			pair_push(out, &counters[launch.out_counter], launch.pair_room, pair.probe, 0);
	}
	if (visits > 0)
		gg_atomic_add(&counters[GG_COUNT_VISITS], visits);
}

DFS_KERNEL(gg_dfs_few, GG_DFS_FEW, )
DFS_KERNEL(gg_dfs_many, GG_DFS_MANY, )
DFS_KERNEL(gg_wide_dfs, GG_DFS_WIDE, )
DFS_KERNEL(gg_mesh_dfs, GG_DFS_MESH, GG_FEW_REGISTERS)

/* Runs one work group for each move, which copies the image and marks its node as ready. */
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

/*
 * Copies each ready piece of an attachment to its place after the probes, with one work group.  In
 * the table of pieces, `first_child` is that place and `count` the size, both in rows.
 */
GG_KERNEL void
gg_gather(GgLaunch launch, GG_GLOBAL const char *images, GG_GLOBAL const GgNode *pieces,
		  GG_GLOBAL char *probes)
{
	GgNode piece = pieces[launch.first + gg_thread() / GG_GROUP];
	uint32_t words =
		(piece.flags & GG_NODE_READY) ? piece.count * GG_ROW_BYTES / sizeof(GgWord) : 0;
	GG_GLOBAL GgWord *to =
		(GG_GLOBAL GgWord *) (probes + (size_t) piece.first_child * GG_ROW_BYTES);

	for (uint32_t word = gg_thread() % GG_GROUP; word < words; word += GG_GROUP)
		to[word] = ((GG_GLOBAL const GgWord *) (images + piece.image))[word];
}

#endif
