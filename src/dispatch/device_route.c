#include "postgres.h"

#include "device/link.h"
#include "engine/clock.h"
#include "engine/order.h"
#include "dispatch/request.h"
#include "dispatch/device_route.h"

#define MOST_MISFITS 3

void
share_ask(Search *search, Share *share)
{
	uint32 most = REQUEST_MOST_PROBE_BYTES / (query_boxes(&search->query) * sizeof(GgBox));
	uint32 count = Min(Min(share->count, share->run), most);
	double began;

	if (count == 0 || share->down || share->unfit || share->asking)
		return;
	began = clock_seconds();
	share->exchange = NULL;
	if (share->first_asked_at == 0)
		share->first_asked_at = began;
	if (device_status(share->device).state == DEVICE_READY)
		share->exchange = request_send(search, share->device, share->ids, count, &share->request);
	share->asking = share->exchange != NULL;
	share->down = !share->asking;
	share->asked_at = share->request.sent_at;
	share->host_seconds = share->asked_at - began;
	if (share->asking)
		share->predicted = client_slice_starts(search->client, share->device, count);
}

static void
reply_count(Search *search, const Share *share, const Reply *reply)
{
	ScanCounters *counts = search->spec->counts;
	PagingCounts *paging;

	counts->of[COUNT_PAGE_INS] += reply->after.page_ins - reply->before.page_ins;
	counts->of[COUNT_BYTES_PAGED_IN] += reply->after.paged_bytes - reply->before.paged_bytes;
	counts->of[COUNT_DEVICE_EVICTIONS] += reply->after.evictions - reply->before.evictions;
	counts->routes[share->device].resident_bytes = reply->after.resident_bytes;
	counts->routes[share->device].seconds += reply->ended_at - share->asked_at;

	paging = &registry_lock()->devices[share->device].paging;
	if (paging->page_ins <= reply->after.page_ins)
		*paging = reply->after;
	registry_unlock();

	for (uint32 i = 0; i < reply->span_count; i++)
	{
		const Span *span = &reply->spans[i];

		trace_add((Event){EVENT_UPLOAD + span->phase, share->device, .index = search->client->index,
						  .began = span->began, .seconds = span->ended - span->began,
						  .bytes = (double) span->bytes});
	}
}

#define PREFETCH_PROBES 4

static void
candidates_take(Search *search, const Share *share)
{
	const uint64 *candidates = (const uint64 *) (share->exchange + share->request.hits_at);
	const GgQuery query = search->query;
	uint32 count = share->request.probe_count;

	for (uint32 i = 0; i < count; i++, candidates += query.keep)
	{
		if (i + PREFETCH_PROBES < count)
			candidates_prefetch(&query, candidates + (Size) PREFETCH_PROBES * query.keep,
								search->view->nodes);
		candidates_to_hits(&query, search->probes, share->ids[i], candidates, search->view->nodes,
						   search_results(search));
	}
}

static void
hits_take(Search *search, Share *share, uint32 count)
{
	uint32 probes = share->request.probe_count;
	const char *results = share->exchange + share->request.hits_at;
	const GgHit *hits = (const GgHit *) (results + pair_counts_bytes(&search->query, probes));
	GgHit *to = search->found.hits + search->found.count;

	for (uint32 i = 0; (search->query.flags & GG_REGIONS) && i < probes; i++)
		search->pair_counts[share->ids[i]] = ((const GgPairCounts *) results)[i];
	for (uint32 i = 0; i < count; i++)
	{
		to[i] = hits[i];
		to[i].probe = share->ids[hits[i].probe];
	}
	search->found.count += count;
	if (search->query.keep > 0)
		candidates_take(search, share);
	share->ids += probes;
	share->count -= probes;
	share->done += probes;
	share->advanced = true;
	share->misfits = 0;
	share->first_asked_at = 0;
	share->run = Min(share->run + share->run / 4 + 1, REQUEST_MOST_PROBES);
}

/* The time of other sessions' requests is left out, and so is any that the reply lay unread. */
static Event
reply_event(const Search *search, const Share *share, const Reply *reply, double heard_at)
{
	double began = Max(share->asked_at, reply->free_at);

	return (Event){
		.kind = reply->status == REPLY_DONE ? EVENT_SLICE : EVENT_UNFINISHED,
		.route = share->device,
		.index = search->client->index,
		.began = began,
		.seconds = heard_at - began,
		.predicted = share->predicted,
		.load = {{
			[TERM_FIXED] = 1,
			[TERM_PROBES] = share->request.probe_count,
			[TERM_PAIRS] = (double) reply->pairs,
			[TERM_HITS] = reply->status == REPLY_DONE
							  ? reply->count + share->request.probe_count * search->query.keep
							  : 0,
			[TERM_PAGES] = share->request.node_count,
			[TERM_PAGED_BYTES] = (double) (reply->after.paged_bytes - reply->before.paged_bytes),
			[TERM_PINNED_BYTES] = (double) reply->pinned_bytes,
		}},
	};
}

void
share_hear(Search *search, Share *share, bool waited)
{
	Reply reply;
	LinkNews news = share->asking ? link_poll(share->device, &reply) : LINK_SILENT;
	double now;
	Event event;

	if (news == LINK_SILENT)
		return;
	share->asking = false;
	share->down = news == LINK_LOST;
	if (share->down)
		return;

	now = clock_seconds();
	reply_count(search, share, &reply);
	event = reply_event(search, share, &reply, waited ? now : reply.ended_at);
	if (reply.status == REPLY_MISSING)
	{
		share->missing = (const uint32 *) (share->exchange + share->request.missing_at);
		share->missing_count = reply.count;
	}
	else if (reply.status == REPLY_LATE)
		share->down = true;
	else if (reply.status == REPLY_FULL || reply.count > search->found.room - search->found.count)
		search->overflowed = true;
	else
	{
		hits_take(search, share, reply.count);
		event.host_seconds = share->host_seconds + clock_seconds() - now;
	}
	client_learn(search->client, event);
}

/*
 * Every image that a request needs must be at hand together.  Where they do not fit, the share is
 * ordered along the curve and asked for in shorter runs.  A lone probe that still needs too much
 * goes to the CPU, which drops images as it goes.  So does the whole share if several in a row do,
 * or if each of its probes meets every page.
 */
static void
share_narrow(Search *search, Share *share)
{
	share->misfits += !share->advanced && share->request.probe_count == 1;
	if ((search->query.flags & GG_FLAT) || share->request.meets_all ||
		share->misfits > MOST_MISFITS)
	{
		share->unfit = true;
		client_device_unfit(search->client, clock_seconds() - share->first_asked_at);
		return;
	}
	if (!share->advanced)
	{
		if (!share->ordered)
			probes_order(search->probes, query_boxes(&search->query), share->ids, share->count,
						 search_scratch(search, share->count));
		share->ordered = true;
		share->run = share->request.probe_count / 2;
	}
	share->advanced = false;
	if (share->run == 0)
	{
		share->run = 1;
		share->count--;
		search_on_cpu(search, share->ids++, 1);
	}
	search_make_room(search);
}

void
share_supply(Search *search, Share *share)
{
	uint32 count = share->missing_count;
	uint32 loaded = 0;
	double began;

	if (count == 0)
		return;
	began = clock_seconds();
	share->missing_count = 0;
	while (loaded < count && !view_is_full(search->view))
	{
		if (loaded + VIEW_PREFETCH_AHEAD < count)
			view_prefetch(search->view, share->missing[loaded + VIEW_PREFETCH_AHEAD]);
		search_load(search, share->missing[loaded++]);
	}
	search->loading_seconds += clock_seconds() - began;
	if (loaded < count)
		share_narrow(search, share);
}

void
share_count(Search *search, const Share *share)
{
	ScanCounters *counts = search->spec->counts;
	DeviceStatus *status = &registry_lock()->devices[share->device];

	status->probes += share->done;
	status->fallbacks += share->down;
	registry_unlock();
	counts->of[COUNT_DEVICE_PROBES] += share->done;
	counts->of[COUNT_FALLBACKS] += share->down;
	counts->routes[share->device].probes += share->done;
	counts->routes[share->device].batches += share->done > 0;
}
