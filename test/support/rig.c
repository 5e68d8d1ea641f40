#include "support/rig.h"

#include <err.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"

void
gpu_check(Gpu gpu)
{
	if (gpu_failed(gpu))
		errx(EXIT_FAILURE, "%s", gpu.backend->error(gpu.device));
}

Gpu
gpu_open(const char *name)
{
	char message[BACKEND_MESSAGE];
	char *program = realpath("/proc/self/exe", NULL);
	char *kind = strndup(name, strcspn(name, ":"));
	Gpu gpu;

	if (program == NULL || kind == NULL || strchr(name, ':') == NULL)
		errx(EXIT_FAILURE, "\"%s\" is no device, such as cuda:0 or opencl:0", name);
	gpu.backend = backend_load(dirname(program), kind, message);
	if (gpu.backend == NULL)
		errx(EXIT_FAILURE, "%s", message);
	gpu.device = gpu.backend->open((int) strtol(strchr(name, ':') + 1, NULL, 10));
	gpu_check(gpu);
	free(program);
	free(kind);
	return gpu;
}

Rig
rig_create(Gpu gpu, const Tree *tree, uint64_t capacity, uint32_t probe_room, uint32_t hit_room)
{
	Rig rig = {gpu, runner_create(gpu, capacity, (ImageSpace){tree->images, tree->bytes})};
	Request *request = &rig.request;

	*request =
		(Request){.node_count = tree->node_count, .hit_room = hit_room, .levels = tree->levels};
	request->hits_at = probe_room * sizeof(GgBox);
	request->nodes_at = request->hits_at + hit_room * sizeof(GgHit);
	request->missing_at = request->nodes_at + tree->node_count * sizeof(NodeSource);
	rig.exchange.bytes = request->missing_at + tree->node_count * sizeof(uint32_t);
	rig.exchange.base = must_alloc(rig.exchange.bytes, 1);
	rig.exchange.pinned =
		gpu.backend->pin(gpu.device, rig.exchange.base, rig.exchange.bytes, false);

	rig.probes = (GgBox *) rig.exchange.base;
	rig.hits = (GgHit *) (rig.exchange.base + request->hits_at);
	rig.missing = (uint32_t *) (rig.exchange.base + request->missing_at);
	rig.sources = memcpy(rig.exchange.base + request->nodes_at, tree->sources,
						 tree->node_count * sizeof(NodeSource));
	return rig;
}

void
rig_free(Rig *rig)
{
	runner_free(rig->runner);
	if (rig->exchange.pinned)
		rig->gpu.backend->unpin(rig->gpu.device, rig->exchange.base);
	free(rig->exchange.base);
	gpu_check(rig->gpu);
}

Reply
rig_run(Rig *rig, GgQuery query, uint32_t count)
{
	Reply reply;

	rig->request.query = query;
	rig->request.probe_count = count;
	reply = runner_run(rig->runner, &rig->request, rig->exchange);
	gpu_check(rig->gpu);
	return reply;
}
