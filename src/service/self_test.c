/* A small search with a known answer, run before a service calls itself ready. */
#include <stdlib.h>

#include "engine/image.h"
#include "service/runner.h"

#define PROBES 40000 /* enough for the sort, and for drivers that compile large launches apart */
#define CAPACITY (1 << 20)

typedef struct Trial
{
	GgBlock image[3];
	GgBox probes[PROBES];
	GgHit hits[PROBES];
	NodeSource root;
	uint32_t missing;
} Trial;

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
	if (runner != NULL)
		runner_free(runner);
	free(trial);
	return right;
}
