#include "postgres.h"

#include "device/link.h"
#include "dispatch/device_route.h"
#include "dispatch/request.h"
#include "engine/clock.h"
#include "engine/order.h"

#define MOST_MISFITS 3
#define PREFETCH_PROBES 4

void
share_ask(ActiveJob *active, Share *share)
{
	uint32 most = REQUEST_MOST_PROBE_BYTES / (query_boxes(&active->job.query) * sizeof(GgBox));
	uint32 count = Min(Min(share->count, share->request_limit), most);
	double began;

	if (count == 0 || share->down || share->unfit || share->asking)
		return;
	began = clock_seconds();
	share->exchange = NULL;
	if (share->first_asked_at == 0)
		share->first_asked_at = began;
	if (device_status(share->device).state == DEVICE_READY)
		share->exchange = request_send(active, share->device, share->ids, count, &share->request);
	share->asking = share->exchange != NULL;
	share->down = !share->asking;
	share->asked_at = share->request.sent_at;
	share->host_seconds = share->asked_at - began;
	if (share->asking)
		share->predicted = client_slice_starts(active->dispatcher->client, share->device, count);
}

void
reply_count(ScanCounters *counts, const CostClient *client, int device, const Request *request,
			const Reply *reply)
{
	PagingCounts *paging;

	counts->of[COUNT_PAGE_INS] += reply->after.page_ins - reply->before.page_ins;
	counts->of[COUNT_BYTES_PAGED_IN] += reply->after.paged_bytes - reply->before.paged_bytes;
	counts->of[COUNT_DEVICE_EVICTIONS] += reply->after.evictions - reply->before.evictions;
	counts->routes[device].resident_bytes = reply->after.resident_bytes;
	counts->routes[device].seconds += reply->ended_at - request->sent_at;

	paging = &registry_lock()->devices[device].paging;
	if (paging->page_ins <= reply->after.page_ins)
		*paging = reply->after;
	registry_unlock();

	for (uint32 i = 0; i < reply->span_count; i++)
	{
		const Span *span = &reply->spans[i];

		trace_add((Event){EVENT_UPLOAD + span->phase, device, .index = client->index,
						  .began = span->began, .seconds = span->ended - span->began,
						  .bytes = (double) span->bytes});
	}
}

/* A device returns only the places of its candidates, from which the host makes hits. */
static void
candidates_take(ActiveJob *active, const Share *share)
{
	const uint64 *candidates = (const uint64 *) (share->exchange + share->request.hits_at);
	const GgQuery query = active->job.query;
	uint32 count = share->request.probe_count;

	for (uint32 i = 0; i < count; i++, candidates += query.keep)
	{
		if (i + PREFETCH_PROBES < count)
			candidates_prefetch(&query, candidates + (Size) PREFETCH_PROBES * query.keep,
								active->job.tree->nodes);
		candidates_to_hits(&query, active->job.probes, share->ids[i], candidates,
						   active->job.tree->nodes, job_dfs_results(&active->job));
	}
}

static void
hits_take(ActiveJob *active, Share *share, uint32 count)
{
	uint32 probes = share->request.probe_count;
	const char *results = share->exchange + share->request.hits_at;
	const GgHit *hits = (const GgHit *) (results + pair_counts_bytes(&active->job.query, probes));
	GgHit *to = active->job.hits->hits + active->job.hits->count;

	for (uint32 i = 0; active->kind->counts_pairs && i < probes; i++)
		active->job.pair_counts[share->ids[i]] = ((const GgPairCounts *) results)[i];
	for (uint32 i = 0; i < count; i++)
	{
		Assert(hits[i].probe < probes);
		to[i] = hits[i];
		to[i].probe = share->ids[hits[i].probe];
	}
	active->job.hits->count += count;
	if (active->kind->depth_first)
		candidates_take(active, share);
	share->ids += probes;
	share->count -= probes;
	share->done += probes;
	share->advanced = true;
	share->misfits = 0;
	share->first_asked_at = 0;
	share->request_limit =
		Min(share->request_limit + share->request_limit / 4 + 1, REQUEST_MOST_PROBES);
}

Event
reply_event(int device, const Request *request, const Reply *reply, double heard_at)
{
	double began = Max(request->sent_at, reply->free_at);

	return (Event){
		.kind = reply->status == REPLY_DONE ? EVENT_SLICE : EVENT_UNFINISHED,
		.route = device,
		.began = began,
		.seconds = heard_at - began,
		.load = {{
			[TERM_FIXED] = 1,
			[TERM_PROBES] = request->probe_count,
			[TERM_PAIRS] = (double) reply->pairs,
			[TERM_HITS] = reply->status == REPLY_DONE
							  ? reply->count + request->probe_count * request->query.keep
							  : 0,
			[TERM_PAGES] = request->node_count,
			[TERM_PAGED_BYTES] = (double) (reply->after.paged_bytes - reply->before.paged_bytes),
			[TERM_PINNED_BYTES] = (double) reply->pinned_bytes,
		}},
	};
}

void
share_collect(ActiveJob *active, Share *share, bool waited)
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
	reply_count(active->dispatcher->counts, active->dispatcher->client, share->device,
				&share->request, &reply);
	event = reply_event(share->device, &share->request, &reply, waited ? now : reply.ended_at);
	event.predicted = share->predicted;
	if (reply.status == REPLY_MISSING)
	{
		share->missing = (const uint32 *) (share->exchange + share->request.missing_at);
		share->missing_count = reply.count;
	}
	else if (reply.status == REPLY_LATE)
		share->down = true;
	else if (reply.status == REPLY_FULL ||
			 reply.count > active->job.hits->room - active->job.hits->count)
		active->overflowed = true;
	else
	{
		hits_take(active, share, reply.count);
		event.host_seconds = share->host_seconds + clock_seconds() - now;
	}
	client_learn(active->dispatcher->client, event);
}

/*
 * Every image that a request needs must be at hand together.  Where they do not fit, the share is
 * ordered along the curve and asked for in shorter requests.  A lone probe that still needs too
 * much goes to the CPU, which drops images as it goes.  So does the whole share if several in a row
 * do, or if each of its probes meets every page.
 */
static Shortage
share_narrow(ActiveJob *active, Share *share)
{
	const Job *job = &active->job;

	share->misfits += !share->advanced && share->request.probe_count == 1;
	if (active->kind->reads_every_leaf || share->request.meets_all || share->misfits > MOST_MISFITS)
	{
		share->unfit = true;
		client_device_unfit(active->dispatcher->client, clock_seconds() - share->first_asked_at);
		return (Shortage){0};
	}
	if (!share->advanced)
	{
		if (!share->ordered)
			probes_order(job->probes, query_boxes(&job->query), share->ids, share->count,
						 scratch_items(active->dispatcher->scratch, share->count));
		share->ordered = true;
		share->request_limit = share->request.probe_count / 2;
	}
	share->advanced = false;
	if (share->request_limit > 0)
		return (Shortage){NULL, true};
	share->request_limit = 1;
	share->count--;
	return (Shortage){share->ids++, true};
}

Shortage
share_load_missing(ActiveJob *active, Share *share)
{
	TreeSource *tree = active->job.tree;
	uint32 count = share->missing_count;
	uint32 loaded = 0;
	double began;

	if (count == 0)
		return (Shortage){0};
	Assert(tree != NULL && !share->asking);
	began = clock_seconds();
	share->missing_count = 0;
	while (loaded < count && !tree_is_full(tree))
	{
		if (loaded + TREE_PREFETCH_AHEAD < count)
			tree->methods->prefetch(tree, share->missing[loaded + TREE_PREFETCH_AHEAD]);
		tree->methods->load(tree, share->missing[loaded++]);
	}
	active->loading_seconds += clock_seconds() - began;
	return loaded < count ? share_narrow(active, share) : (Shortage){0};
}

void
device_count(ScanCounters *counts, int device, uint64 done, bool was_down, bool are_probes)
{
	RouteCounters *route = &counts->routes[device];
	DeviceStatus *status = &registry_lock()->devices[device];

	status->probes += done;
	status->fallbacks += was_down;
	registry_unlock();
	counts->of[COUNT_FALLBACKS] += was_down;
	if (!are_probes)
	{
		route->pairs += done;
		return;
	}
	counts->of[COUNT_DEVICE_PROBES] += done;
	route->probes += done;
	route->batches += done > 0;
}
