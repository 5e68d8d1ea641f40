/* The loop of a dive on the CPU, for each vector unit to inline. */
#ifndef GG_DIVE_LOOP_H
#define GG_DIVE_LOOP_H

#include "engine/dives.h"
#include "engine/image.h"
#include "engine/prefetch.h"

/* A dive's cache misses come one after another.  Those that follow it will want the rest. */
static inline void
image_prefetch(Dives *dives, uint32_t place, const GgNode *node)
{
	uint32_t *recent = &dives->recent[place % DIVE_RECENT];

	if (*recent == place)
		return;
	*recent = place;
	for (uint32_t at = 0; at < image_device_bytes(node->count, GG_PLANE_ROWS);
		 at += IMAGE_ALIGNMENT)
		PREFETCH((const char *) node_image(node) + at, 0, 2);
}

GG_INLINE WalkStatus
dive_advance(GgDiveKind kind, Dives *dives, const GgNode *nodes, uint32_t *budget)
{
	const GgQuery *query = &dives->query;
	GgDive dive = {.finds = dives->finds, .stack = dives->stack, .stack_room = DIVE_STACK};
	GgDiveStatus status = GG_DIVE_GOES_ON;

	dive_resume(&dive, kind, query, &dives->probes[(size_t) *dives->ids * query_boxes(query)],
				dives->depth);
	for (; status == GG_DIVE_GOES_ON && *budget > 0; --*budget)
	{
		const GgNode *node = &nodes[find_node(dive.next)];

		if (!(node->flags & GG_NODE_READY))
			break;
		if (kind < GG_DIVE_WIDE && dives->crowded)
			image_prefetch(dives, find_node(dive.next), node);
		status = dive_visit(&dive, kind, query, *node, node_image(node));
	}
	dives->depth = dive_suspend(&dive, kind, query, status);
	dives->missing = find_node(dive.next);
	if (status == GG_DIVE_GOES_ON)
		return *budget == 0 ? WALK_PAUSED : WALK_MISSING;
	return status == GG_DIVE_DONE ? WALK_DONE : WALK_FULL;
}

#endif
