#include "engine/dives.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/image.h"
#include "engine/prefetch.h"

#define VISITS_BETWEEN_PAUSES 8192
#define PREFETCH_PROBES 8

/* A float gap is off by a few steps, or one for each dimension; or its square by less than FLT_MIN.
 */
#define PLANE_ERROR 0x1p-20f
#define WIDE_ERROR 0x1p-16f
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
	dives->group = 1;
	dives->alone = dives->backoff = 0;
	dives->crowded = false;
	memset(dives->recent, 0, sizeof(dives->recent));
}

static inline float
find_distance(const GgQuery *query, uint64_t find)
{
	float gap = gg_bits_float(find_rank(find));
	bool squared = query->rows == 0 ||
				   (query->order.family != GG_INTERVALS && query->order.flags == GG_EUCLID);

	if (query->flags & GG_MESH)
		return gap;
	gap = gap < FLT_MAX ? gap : FLT_MAX;
	gap = (squared ? __builtin_sqrtf(gap) : gap) *
			  (1 - (query->rows == 0 ? PLANE_ERROR : WIDE_ERROR)) -
		  ABSOLUTE_ERROR;
	return gap <= 0 ? 0 : query->scale == 0 ? gap : fminf(gap * query->scale, FLT_MAX);
}

void
finds_prefetch(const GgQuery *query, const uint64_t *finds, const GgNode *nodes)
{
	for (uint32_t i = 0; i < query_hits(query) && finds[i] != GG_NO_FIND; i++)
	{
		const GgNode *node = &nodes[find_node(finds[i])];

		PREFETCH(image_targets(node_image(node), node->count, query_rows(query)) +
				 find_entry(finds[i]));
	}
}

static inline GgVerdict
entry_judge(const GgQuery *query, const GgBox *probe, const GgNode *node, uint32_t entry)
{
	if (query->rows != 0)
		return mesh_verdict(probe, parts_judge(query,
											   image_entry_block(node_image(node), node->count,
																 query->rows, entry / GG_LANES),
											   entry % GG_LANES, probe));
	return (query->flags & GG_WINDOWED)
			   ? box_judge(query, probe[query_boxes(query) - 1], node_entry_box(node, entry))
			   : GG_CERTAIN;
}

/*
 * Between sets, distances are fractions, and ties are many.  Two that differ do so by at least one
 * over the product of their denominators, and those near the horizon have small ones.  Where that
 * is more than the gap's error, the horizon may rise by that error, to take in the distance that it
 * stands for.
 */
static float
set_horizon(const GgQuery *query, const GgBox *probe, float horizon)
{
	float size = PROBE_PART(GgSetNeed, probe, query->order.at)->size;
	float raised = horizon + 2 * WIDE_ERROR;
	float denominator = query->order.flags == GG_JACCARD ? size / (1 - raised) : size;

	return raised < 1 && denominator * denominator * 3 * WIDE_ERROR < 1 ? raised : horizon;
}

static float
mesh_horizon(const GgQuery *query, const GgBox *probe, const uint64_t *finds)
{
	uint32_t reach = mesh_reach(query, finds);

	if (reach != find_rank(GG_NO_FIND))
		return gg_bits_float(reach);
	return (PROBE_PART(GgProbeHead, probe, 0)->inexact & GG_MESH_MISSES_COUNT) ? FLT_MAX : INFINITY;
}

void
finds_haul(const GgQuery *query, const GgBox *probes, uint32_t probe, const uint64_t *finds,
		   const GgNode *nodes, Haul haul)
{
	uint32_t count = haul.found->count;
	uint64_t last = finds[query->keep - 1];

	for (uint32_t i = 0; i < query_hits(query) && finds[i] != GG_NO_FIND; i++, count++)
	{
		GgPair pair = {probe, find_node(finds[i])};
		const GgNode *node = &nodes[pair.node];
		uint32_t entry = find_entry(finds[i]);

		haul.found->hits[count] = hit_make(
			pair, entry, image_targets(node_image(node), node->count, query_rows(query))[entry],
			entry_judge(query, &probes[(size_t) probe * query_boxes(query)], node, entry));
		haul.distances[count] = find_distance(query, finds[i]);
	}
	haul.found->count = count;
	haul.horizons[probe] = last == GG_NO_FIND ? INFINITY : find_distance(query, last);
	if (query->flags & GG_MESH)
		haul.horizons[probe] =
			mesh_horizon(query, &probes[(size_t) probe * query_boxes(query)], finds);
	else if ((query->flags & GG_ORDERED) && query->order.family == GG_SETS)
		haul.horizons[probe] =
			set_horizon(query, &probes[(size_t) probe * query_boxes(query)], haul.horizons[probe]);
}

WalkStatus
dives_advance(Dives *dives, const GgNode *nodes, Haul haul)
{
	const GgQuery *query = &dives->query;
	DiveLoop dive = query->rows != 0 ? dives->variant->wide->dive : dives->variant->dive;
	uint32_t budget = VISITS_BETWEEN_PAUSES;
	WalkStatus status = WALK_DONE;

	while (dives->id_count > 0 && status == WALK_DONE)
	{
		if (dives->id_count > PREFETCH_PROBES)
			PREFETCH(&dives->probes[(size_t) dives->ids[PREFETCH_PROBES] * query_boxes(query)]);
		status = dive(dives, nodes, &budget);
		if (status == WALK_DONE &&
			haul.found->room - haul.found->count < dives->group * query_hits(query))
			return WALK_FULL;
		for (uint32_t i = 0; status == WALK_DONE && i < dives->group; i++, dives->id_count--)
			finds_haul(query, dives->probes, *dives->ids++, &dives->finds[(size_t) i * query->keep],
					   nodes, haul);
	}
	dives->visit_count += VISITS_BETWEEN_PAUSES - budget;
	return status;
}
