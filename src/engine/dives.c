#include "engine/dives.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/image.h"
#include "engine/prefetch.h"

#define VISITS_BETWEEN_PAUSES 8192
#define PREFETCH_PROBES 8

/* The square of a float gap is off by a few steps at most, or else by less than FLT_MIN. */
#define RELATIVE_ERROR 0x1p-20f
#define ABSOLUTE_ERROR 0x1p-63f

void
dives_start(Dives *dives, const CpuVariant *variant, GgQuery query, const GgBox *probes,
			const uint32_t *ids, uint32_t count)
{
	dives->variant = variant;
	dives->query = query;
	dives->probes = probes;
	dives->ids = ids;
	dives->id_count = count;
	dives->visit_count = 0;
	dives->depth = 0;
	dives->crowded = false;
}

static inline float
find_distance(uint64_t find)
{
	uint32_t rank = find_rank(find);
	float square, distance;

	memcpy(&square, &rank, sizeof(square));
	distance = __builtin_sqrtf(square < FLT_MAX ? square : FLT_MAX) * (1 - RELATIVE_ERROR) -
			   ABSOLUTE_ERROR;
	return distance > 0 ? distance : 0;
}

void
finds_prefetch(GgQuery query, const uint64_t *finds, const GgNode *nodes)
{
	for (uint32_t i = 0; i < query_hits(query) && finds[i] != GG_NO_FIND; i++)
	{
		const GgNode *node = &nodes[find_node(finds[i])];

		PREFETCH(image_targets(node_image(node), node->count) + find_entry(finds[i]));
	}
}

void
finds_haul(GgQuery query, const GgBox *probes, uint32_t probe, const uint64_t *finds,
		   const GgNode *nodes, Haul haul)
{
	uint32_t count = haul.found->count;
	uint64_t last = finds[query.keep - 1];

	for (uint32_t i = 0; i < query_hits(query) && finds[i] != GG_NO_FIND; i++, count++)
	{
		GgPair pair = {probe, find_node(finds[i])};
		const GgNode *node = &nodes[pair.node];
		uint32_t entry = find_entry(finds[i]);
		GgVerdict verdict = GG_CERTAIN;

		if (query.flags & GG_WINDOWED)
			verdict = box_judge(query, probes[(size_t) (probe + 1) * query_boxes(query) - 1],
								node_entry_box(node, entry));
		haul.found->hits[count] =
			hit_make(pair, entry, image_targets(node_image(node), node->count)[entry], verdict);
		haul.distances[count] = find_distance(finds[i]);
	}
	haul.found->count = count;
	haul.horizons[probe] = last == GG_NO_FIND ? INFINITY : find_distance(last);
}

WalkStatus
dives_advance(Dives *dives, const GgNode *nodes, Haul haul)
{
	const GgQuery query = dives->query;
	uint32_t budget = VISITS_BETWEEN_PAUSES;
	WalkStatus status = WALK_DONE;

	while (dives->id_count > 0 && status == WALK_DONE)
	{
		if (dives->id_count > PREFETCH_PROBES)
			PREFETCH(&dives->probes[(size_t) dives->ids[PREFETCH_PROBES] * query_boxes(query)]);
		if (haul.found->room - haul.found->count < query.keep)
			return WALK_FULL;
		status = dives->variant->dive(dives, nodes, &budget);
		if (status == WALK_DONE)
		{
			finds_haul(query, dives->probes, *dives->ids++, dives->finds, nodes, haul);
			dives->id_count--;
		}
	}
	dives->visit_count += VISITS_BETWEEN_PAUSES - budget;
	return status;
}
