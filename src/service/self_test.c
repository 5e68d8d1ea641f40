/* Small searches with known answers, run before a service calls itself ready. */
#include <stdlib.h>
#include <string.h>

#include "engine/geometry.h"
#include "engine/image.h"
#include "service/runner.h"

#define PROBES 40000 /* enough for the sort, and for drivers that compile large launches apart */
#define CAPACITY (1 << 20)

typedef struct Trial
{
	GgBlock image[3];
	GgBox probes[PROBES];
	GgEdgeIndex edges[8]; /* follows the probes */
	GgGeometry point;     /* and so does this, with its one block */
	GgVertexBlock point_block;
	GgHit hits[PROBES];
	NodeSource root;
	uint32_t missing;
} Trial;

/*
 * Checks fused refinement with an entry that lies inside a triangle and outside a circle.  Then
 * checks refinement alone with a point that lies outside the triangle, but near it.
 */
static bool
exact_tests_work(Runner *runner, Trial *trial, Request request)
{
	static const double corners[][2] = {{-1, -1}, {9, -1}, {-1, 9}};
	GgRegion *regions = (GgRegion *) trial->probes;
	const GgPairCounts *pair_counts = (const GgPairCounts *) trial->hits;
	Exchange exchange = {(char *) trial, sizeof(Trial), false};
	const uint64_t edge_index_at = offsetof(Trial, edges) - offsetof(Trial, probes);
	Reply reply;

	edge_index_build(trial->edges,
					 &(Polygon){&(Ring){(const char *) corners, 3}, 1, sizeof(corners[0])});
	regions[0].window = regions[1].window = (GgBox){-1, -1, 9, 9};
	polygon_region(&regions[0], trial->edges, NO_DISTANCE);
	circle_region(&regions[1], 3, 3, 2);
	regions[0].edges = edge_index_at;
	trial->root.flags |= GG_NODE_ALL_VISIBLE;
	request.probe_count = request.hit_room = 2;
	request.extra_bytes = edge_index_at + sizeof(trial->edges) - regions_bytes(request.probe_count);
	request.query.flags |= GG_REGIONS;
	reply = runner_run(runner, &request, exchange);
	if (reply.status != REPLY_DONE || reply.count != 0 || pair_counts[0].matches != 1 ||
		pair_counts[1].matches != 0)
		return false;

	refine_probe_make(&regions[0], trial->edges, 5, 5, NO_DISTANCE);
	refine_probe_make(&regions[1], trial->edges, 5, 5, 2);
	regions[0].edges = regions[1].edges = edge_index_at;
	request.query.flags = GG_REFINE;
	request.node_count = 0;
	return runner_run(runner, &request, exchange).count == 1 && trial->hits[0].probe == 1 &&
		   trial->hits[0].entry == GG_HIT_DECIDED;
}

/* Checks that a point meets itself. */
static bool
relating_works(Runner *runner, Trial *trial, Request request)
{
	const uint64_t point_at = offsetof(Trial, point) - offsetof(Trial, probes);
	const uint64_t meet = cases_with(GG_MEET);
	const GgBox box = {-1, -1, 1, 1};
	GgRelateProbe probe;

	trial->point = (GgGeometry){.block_count = 1, .box = box, .dimension = GG_POINTS};
	trial->point_block = (GgVertexBlock){.lanes = 2, .box = box};
	probe = (GgRelateProbe){
		meet, ~meet, {NO_DISTANCE, NO_DISTANCE}, GG_LANES, .geometries = {point_at, point_at}};
	memcpy(trial->probes, &probe, sizeof(probe));
	request.probe_count = request.hit_room = 1;
	request.node_count = 0;
	request.extra_bytes = point_at + sizeof(GgGeometry) + sizeof(GgVertexBlock) - regions_bytes(1);
	request.query.flags = GG_REFINE | GG_RELATE;
	return runner_run(runner, &request, (Exchange){(char *) trial, sizeof(Trial), false}).count ==
			   1 &&
		   trial->hits[0].entry == GG_HIT_DECIDED;
}

bool
runner_self_test(Gpu gpu)
{
	Trial *trial = aligned_alloc(IMAGE_ALIGNMENT, sizeof(Trial));
	Runner *runner = runner_create(gpu, CAPACITY, (ImageSpace){0});
	Request request = {
		.query = {GG_OVERLAPS, GG_EXACT, 0},
		.node_count = 1,
		.hit_room = PROBES,
		.probes_at = offsetof(Trial, probes),
		.nodes_at = offsetof(Trial, root),
		.missing_at = offsetof(Trial, missing),
		.hits_at = offsetof(Trial, hits),
	};
	bool right = trial != NULL && runner != NULL;

	if (right)
	{
		image_build(trial->image,
					&(ImageEntries){1, 0, &(GgBox){0, 0, 1, 1}, &(GgTarget){7, 3}, NULL});
		trial->root = (NodeSource){.id = 1,
								   .count = 1,
								   .flags = GG_NODE_LEAF | GG_NODE_READY | SOURCE_PRIVATE,
								   .bytes = image_device_bytes(1, GG_PLANE_ROWS)};
		for (uint32_t i = 0; i < PROBES; i++)
			trial->probes[i] = i % 2 ? (GgBox){1, 1, 2, 2} : (GgBox){2, 2, 3, 3};
	}
	for (request.probe_count = 4; right && request.probe_count <= PROBES;
		 request.probe_count *= 100)
	{
		Reply reply =
			runner_run(runner, &request, (Exchange){(char *) trial, sizeof(Trial), false});

		right = !gpu_failed(gpu) && reply.status == REPLY_DONE &&
				reply.count == request.probe_count / 2 && trial->hits[0].block == 7;
	}
	right = right && exact_tests_work(runner, trial, request) &&
			relating_works(runner, trial, request) && !gpu_failed(gpu);
	if (runner != NULL)
		runner_free(runner);
	free(trial);
	return right;
}
