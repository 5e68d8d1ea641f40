/*
 * Depth-first traversal among triangles on the CPU: in ray packets where that pays, else ray by
 * ray.
 */
#include "engine/cpu_loops.h"
#include "engine/dfs_loop.h"
#include "engine/ray_packet.h"

/*
 * Each packet that fails doubles the number of rays that go alone before the next is tried, up to
 * this.
 */
#define MOST_ALONE 512u

GG_INLINE uint32_t
at_most(uint32_t count, uint32_t most)
{
	return count < most ? count : most;
}

GG_INLINE TraversalStatus
mesh_advance(DfsBatch *dfs_batch, const GgNode *nodes, uint32_t *budget)
{
	const GgQuery *query = &dfs_batch->query;
	TraversalStatus status;

	if (dfs_batch->alone == 0 && query->order.flags == GG_HIT_BY && query->part_count == 0)
	{
		RayPacket packet;
		uint32_t visits = 0;

		if (*budget == 0)
			return TRAVERSAL_PAUSED;
		packet_fill(&packet, dfs_batch, at_most(dfs_batch->id_count, PACKET_RAYS));
		status = packet.count < FEWEST_IN_PACKET
					 ? TRAVERSAL_FULL
					 : packet_traverse(&packet, dfs_batch, nodes, &visits);
		if (status == TRAVERSAL_MISSING)
			return status;
		if (status == TRAVERSAL_DONE)
		{
			*budget -= at_most(visits * packet.count, *budget);
			dfs_batch->group = packet.count;
			dfs_batch->backoff = 0;
			return status;
		}
		dfs_batch->alone = packet.count + dfs_batch->backoff;
		dfs_batch->backoff = at_most(2 * dfs_batch->backoff + packet.count / 8, MOST_ALONE);
	}
	dfs_batch->group = 1;
	status = dfs_advance(GG_DFS_MESH, dfs_batch, nodes, budget);
	dfs_batch->alone -= status == TRAVERSAL_DONE && dfs_batch->alone > 0;
	return status;
}

_Static_assert(PACKET_RAYS *MOST_KEPT <= DFS_CANDIDATES, "a packet's candidates fit");

#define MESH_DFS(target, unit)                                                                     \
	target TraversalStatus unit##_mesh_dfs(DfsBatch *dfs_batch, const GgNode *nodes,               \
										   uint32_t *budget)                                       \
	{                                                                                              \
		return mesh_advance(dfs_batch, nodes, budget);                                             \
	}

VECTOR_UNITS(MESH_DFS)
