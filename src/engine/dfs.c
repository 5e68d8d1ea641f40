#include "engine/dfs.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/image.h"
#include "kernels/prefetch.h"

#define VISITS_BETWEEN_PAUSES 8192
#define PREFETCH_PROBES 8

/*
 * A float gap is off by a few rounding steps, or by one for each dimension.  Where its square
 * underflows, that is off by less than FLT_MIN.
 */
#define PLANE_ERROR 0x1p-20f
#define WIDE_ERROR 0x1p-16f
#define ABSOLUTE_ERROR 0x1p-63f

void
dfs_batch_start(DfsBatch *dfs_batch, const CpuVariant *variant, GgQuery query, const GgBox *probes,
				const uint32_t *ids, uint32_t count)
{
	GG_ASSERT(job_info(&query)->depth_first && query.keep <= MOST_KEPT);
	dfs_batch->variant = variant;
	dfs_batch->query = query;
	dfs_batch->probes = probes;
	dfs_batch->ids = ids;
	dfs_batch->id_count = count;
	dfs_batch->visit_count = 0;
	dfs_batch->depth = 0;
	dfs_batch->group = 1;
	dfs_batch->alone = dfs_batch->backoff = 0;
	dfs_batch->crowded = false;
	memset(dfs_batch->recent, 0, sizeof(dfs_batch->recent));
}

/*
 * Returns a lower bound of a candidate's true distance.  `exact` is JobKindInfo.exact_candidates.
 */
static inline float
candidate_distance(const GgQuery *query, bool exact, uint64_t candidate)
{
	float gap = gg_bits_float(candidate_rank(candidate));
	bool squared = query->rows == 0 ||
				   (query->order.family != GG_INTERVALS && query->order.flags == GG_EUCLID);

	if (exact)
		return gap;
	gap = gap < FLT_MAX ? gap : FLT_MAX;
	gap = (squared ? __builtin_sqrtf(gap) : gap) *
			  (1 - (query->rows == 0 ? PLANE_ERROR : WIDE_ERROR)) -
		  ABSOLUTE_ERROR;
	return gap <= 0 ? 0 : query->scale == 0 ? gap : fminf(gap * query->scale, FLT_MAX);
}

void
candidates_prefetch(const GgQuery *query, const uint64_t *candidates, const GgNode *nodes)
{
	for (uint32_t i = 0; i < query_hits(query) && candidates[i] != GG_NO_CANDIDATE; i++)
	{
		const GgNode *node = &nodes[candidate_node(candidates[i])];

		PREFETCH(image_targets(node_image(node), node->count, query_rows(query)) +
				 candidate_entry(candidates[i]));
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
 * over the product of their denominators, and those near the distance bound have small ones.  Where
 * that is more than the gap's error, the bound may rise by that error, to take in the distance that
 * it stands for.
 */
static float
set_bound(const GgQuery *query, const GgBox *probe, float bound)
{
	float size = PROBE_PART(GgSetNeed, probe, query->order.at)->size;
	float raised = bound + 2 * WIDE_ERROR;
	float denominator = query->order.flags == GG_JACCARD ? size / (1 - raised) : size;

	return raised < 1 && denominator * denominator * 3 * WIDE_ERROR < 1 ? raised : bound;
}

void
candidates_to_hits(const GgQuery *query, const GgBox *probes, uint32_t probe,
				   const uint64_t *candidates, const GgNode *nodes, DfsResults results)
{
	uint32_t count = results.found->count;
	uint64_t last = candidates[query->keep - 1];
	JobKind kind = job_kind(query);
	bool exact = job_kinds[kind].exact_candidates;

	for (uint32_t i = 0; i < query_hits(query) && candidates[i] != GG_NO_CANDIDATE; i++, count++)
	{
		GgPair pair = {probe, candidate_node(candidates[i])};
		const GgNode *node = &nodes[pair.node];
		uint32_t entry = candidate_entry(candidates[i]);

		GG_ASSERT(count < results.found->room);
		GG_ASSERT((node->flags & GG_NODE_READY) && (node->flags & GG_NODE_LEAF) &&
				  entry < node->count);
		GG_ASSERT(candidate_rank(candidates[i]) <= candidate_rank(last));
		GG_ASSERT(i == 0 || candidates[i - 1] < candidates[i]);
		results.found->hits[count] = hit_make(
			pair, entry, image_targets(node_image(node), node->count, query_rows(query))[entry],
			entry_judge(query, &probes[(size_t) probe * query_boxes(query)], node, entry));
		results.distances[count] = candidate_distance(query, exact, candidates[i]);
	}
	results.found->count = count;
	results.bounds[probe] =
		last == GG_NO_CANDIDATE ? INFINITY : candidate_distance(query, exact, last);
	if (kind == JOB_TRIANGLES_DFS)
		results.bounds[probe] =
			mesh_bound(query, &probes[(size_t) probe * query_boxes(query)], candidates);
	else if ((query->flags & GG_ORDERED) && query->order.family == GG_SETS)
		results.bounds[probe] =
			set_bound(query, &probes[(size_t) probe * query_boxes(query)], results.bounds[probe]);
}

TraversalStatus
dfs_batch_advance(DfsBatch *dfs_batch, const GgNode *nodes, DfsResults results)
{
	const GgQuery *query = &dfs_batch->query;
	DfsLoop *dfs = dfs_batch->variant->dfs[job_info(query)->loop];
	uint32_t budget = VISITS_BETWEEN_PAUSES;
	TraversalStatus status = TRAVERSAL_DONE;

	while (dfs_batch->id_count > 0 && status == TRAVERSAL_DONE)
	{
		if (dfs_batch->id_count > PREFETCH_PROBES)
			PREFETCH(
				&dfs_batch->probes[(size_t) dfs_batch->ids[PREFETCH_PROBES] * query_boxes(query)]);
		status = dfs(dfs_batch, nodes, &budget);
		if (status == TRAVERSAL_DONE &&
			results.found->room - results.found->count < dfs_batch->group * query_hits(query))
			return TRAVERSAL_FULL;
		for (uint32_t i = 0; status == TRAVERSAL_DONE && i < dfs_batch->group;
			 i++, dfs_batch->id_count--)
			candidates_to_hits(query, dfs_batch->probes, *dfs_batch->ids++,
							   &dfs_batch->candidates[(size_t) i * query->keep], nodes, results);
	}
	dfs_batch->visit_count += VISITS_BETWEEN_PAUSES - budget;
	return status;
}
