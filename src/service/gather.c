#include "service/gather.h"

static void
table_send(const Gatherer *gatherer, Gpu gpu, uint32_t count)
{
	gpu.backend->upload(gpu.device, QUEUE_WORK, gatherer->device_table.buffer, 0,
						gatherer->table.host, count * sizeof(GgNode));
}

/* Copies the ready pieces in the launch's range. */
static void
range_gather(const Gatherer *gatherer, const Pager *pager, const GgLaunch *launch, GpuBuffer probes)
{
	pager->gpu.backend->launch(
		pager->gpu.device, QUEUE_WORK, KERNEL_gg_gather, launch->count * GG_GROUP, launch,
		(GpuBuffer[]){pager->images.buffer, gatherer->device_table.buffer, probes, NULL});
}

void
pieces_gather(Gatherer *gatherer, Pager *pager, const NodeSource *pieces, uint32_t count,
			  GpuBuffer probes)
{
	Gpu gpu = pager->gpu;
	GgNode *table = pinned_array_reserve(gpu, &gatherer->table, count * sizeof(GgNode));
	uint32_t *absent = pinned_array_reserve(gpu, &gatherer->absent, count * sizeof(uint32_t));
	GgLaunch launch = {.count = count};
	Wanted wanted = {absent};

	device_array_reserve(gpu, &gatherer->device_table, count * sizeof(GgNode));
	if (gpu_failed(gpu))
		return;
	pager_resolve(pager, pieces, count, table);
	table_send(gatherer, gpu, count);
	range_gather(gatherer, pager, &launch, probes);
	gpu.backend->finish(gpu.device, QUEUE_WORK);

	/* The waves may evict the pieces that were just copied, so those must no longer seem ready. */
	for (uint32_t i = 0; i < count; i++)
	{
		if (!(table[i].flags & GG_NODE_READY))
			wanted_note(&wanted, &pieces[absent[wanted.count++] = i]);
		table[i].flags = 0;
	}
	if (wanted.count == 0)
		return;
	table_send(gatherer, gpu, count);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	pager_begin(pager, pieces, NULL, &wanted);
	while (pager_next_wave(pager, gatherer->device_table.buffer, &launch))
		range_gather(gatherer, pager, &launch, probes);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
}

void
gatherer_free(Gatherer *gatherer, Gpu gpu)
{
	pinned_array_free(gpu, &gatherer->table);
	pinned_array_free(gpu, &gatherer->absent);
	device_array_free(gpu, &gatherer->device_table);
}
