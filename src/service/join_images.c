#include "service/join_images.h"

#include <stdlib.h>
#include <string.h>

static uint64_t
rows_rounded(uint64_t bytes)
{
	return (bytes + GG_ROW_BYTES - 1) / GG_ROW_BYTES * GG_ROW_BYTES;
}

static bool
arrays_reserve(JoinImages *images, uint32_t count)
{
	if (count > images->room)
	{
		join_images_free(images);
		images->holdings = malloc(count * sizeof(Holding));
		images->numbers = malloc(count * sizeof(uint32_t));
		if (images->holdings == NULL || images->numbers == NULL)
			return false;
		images->room = count;
	}
	memset(images->numbers, 0, count * sizeof(uint32_t));
	return true;
}

/* Adds the sources of these links to the holdings, unless they are there. */
static void
links_list(JoinImages *images, const NodeSource *sources, const uint64_t *links, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (links[i] != 0 && images->numbers[links[i] - 1] == 0)
		{
			images->holdings[images->count++] = (Holding){sources[links[i] - 1]};
			images->numbers[links[i] - 1] = images->count;
		}
}

/* Lists the holdings, and returns how many of them are the build side's. */
static uint32_t
holdings_list(JoinImages *images, const Request *request, const GgJoin *join)
{
	const NodeSource *sources = (const NodeSource *) (images->exchange.base + request->nodes_at);
	uint32_t build_count;

	images->count = 0;
	links_list(images, sources, &join->tree, 1);
	for (uint32_t i = 0; i < join->segment_counts[GG_BUILD_SIDE]; i++)
		links_list(images, sources, join_segments(join, GG_BUILD_SIDE)[i].links, GG_LINKS);
	build_count = images->count;
	for (uint32_t i = 0; i < join->segment_counts[GG_PROBE_SIDE]; i++)
	{
		const GgSegment *segment = &join_segments(join, GG_PROBE_SIDE)[i];

		if (segment->first < request->join.first + request->probe_count &&
			segment->first + segment->count > request->join.first)
			links_list(images, sources, segment->links, GG_LINKS);
		images->needed[i] = images->count;
	}
	return build_count;
}

/* Returns a link as the kernels take it.  One that no probe of the request follows becomes 0. */
static uint64_t
link_resolve(const JoinImages *images, uint64_t link)
{
	const Holding *holding;

	if (link == 0 || images->numbers[link - 1] == 0)
		return 0;
	holding = &images->holdings[images->numbers[link - 1] - 1];
	return holding->offset | (holding->is_resident ? GG_LINK_RESIDENT : GG_LINK_IN_WORK);
}

bool
join_images_place(JoinImages *images, Pager *pager, const Request *request, Exchange exchange,
				  GgJoin *join)
{
	GgSegment *segments = (GgSegment *) (join + 1);
	uint32_t build_count;

	if (!arrays_reserve(images, request->node_count))
		return false;
	images->pager = pager;
	images->exchange = exchange;
	images->sent = images->arrived = 0;
	images->sent_from_cache = false;
	images->sent_bytes = 0;
	build_count = holdings_list(images, request, join);
	pager_hold(pager, images->holdings, build_count, images->count);

	images->work_bytes = rows_rounded(request->join.join_bytes);
	for (Holding *holding = images->holdings; holding < images->holdings + images->count; holding++)
		if (!holding->is_resident)
		{
			holding->offset = images->work_bytes;
			images->work_bytes += rows_rounded(holding->source.bytes);
		}

	join->tree = link_resolve(images, join->tree);
	for (uint32_t i = 0;
		 i < join->segment_counts[GG_PROBE_SIDE] + join->segment_counts[GG_BUILD_SIDE]; i++)
		for (uint32_t link = 0; link < GG_LINKS; link++)
			segments[i].links[link] = link_resolve(images, segments[i].links[link]);
	return true;
}

void
join_images_send(JoinImages *images, uint32_t segment, GpuBuffer work)
{
	Pager *pager = images->pager;

	for (; images->sent < images->needed[segment]; images->sent++)
	{
		const Holding *holding = &images->holdings[images->sent];
		const NodeSource *source = &holding->source;
		GpuBuffer to = holding->is_resident ? pager->images.buffer : work;

		if (holding->is_resident && !holding->is_new)
			continue;
		if (source->flags & SOURCE_PRIVATE)
			pager->gpu.backend->upload(pager->gpu.device, QUEUE_PAGING, to, holding->offset,
									   images->exchange.base + source->offset, source->bytes);
		else
		{
			pager_upload(pager, to, holding->offset, source->offset, source->bytes);
			images->sent_from_cache = true;
		}
		images->sent_bytes += source->bytes;
		if (source->id != 0)
		{
			pager->residents.counts.page_ins++;
			pager->residents.counts.paged_bytes += source->bytes;
		}
	}
}

/* Nobody writes to an exchange that was given up, so copies from there need no check. */
bool
join_images_await(JoinImages *images)
{
	Gpu gpu = images->pager->gpu;

	if (images->sent_from_cache)
	{
		gpu.backend->finish(gpu.device, QUEUE_PAGING);
		if (exchange_is_abandoned(images->exchange))
			return false;
	}
	else if (images->arrived < images->sent && images->sent_bytes > 0)
		gpu.backend->fence(gpu.device, QUEUE_WORK);
	images->sent_from_cache = false;
	images->arrived = images->sent;
	return true;
}

void
join_images_end(JoinImages *images)
{
	Gpu gpu = images->pager->gpu;

	if (images->arrived < images->sent)
		join_images_await(images);
	if (images->sent_bytes > 0)
		gpu.backend->finish(gpu.device, QUEUE_PAGING);
	for (uint32_t i = images->arrived; i < images->count; i++)
		if (images->holdings[i].is_new)
			residents_evict(&images->pager->residents, images->holdings[i].source.id);
}

void
join_images_free(JoinImages *images)
{
	free(images->holdings);
	free(images->numbers);
	*images = (JoinImages){0};
}
