/*
 * Each device gets a share of the batch, and they work in rounds.  A device that meets nodes which
 * the view lacks lists them, the backend loads them, and the next round asks again.  Hits count
 * only from a complete answer.
 *
 * Every image that a request needs must be at hand together.  Where they do not fit, a share is
 * ordered along the curve and asked for in shorter runs.
 */
#include "postgres.h"

#include "device/link.h"
#include "engine/clock.h"
#include "engine/order.h"
#include "search/offload.h"
#include "search/regions.h"
#include "search/request.h"

typedef struct Share
{
	int device;
	uint32 *ids; /* those still to do */
	uint32 count;
	uint32 run; /* how many to ask for at once */
	uint32 done;
	bool ordered;
	bool advanced; /* since images were last dropped */
	bool down;
	bool asking;
	const char *exchange;
	Request request;
	double asked_at;
	const uint32 *missing;
	uint32 missing_count;
} Share;

static void
share_ask(Search *search, Share *share)
{
	share->missing_count = 0;
	share->asking = false;
	if (share->count == 0 || share->down)
		return;
	share->asked_at = clock_seconds();
	if (device_status(share->device).state == DEVICE_READY)
		share->exchange = request_send(search, share->device, share->ids,
									   Min(share->count, share->run), &share->request);
	else
		share->exchange = NULL;
	share->asking = share->exchange != NULL;
	share->down = !share->asking;
}

static void
reply_count(Search *search, const Share *share, const Reply *reply)
{
	SearchCounts *counts = search->spec->counts;
	PagingCounts *paging;

	counts->of[COUNT_PAGE_INS] += reply->after.page_ins - reply->before.page_ins;
	counts->of[COUNT_BYTES_PAGED_IN] += reply->after.paged_bytes - reply->before.paged_bytes;
	counts->of[COUNT_DEVICE_EVICTIONS] += reply->after.evictions - reply->before.evictions;
	counts->routes[share->device].resident_bytes = reply->after.resident_bytes;
	counts->routes[share->device].seconds += clock_seconds() - share->asked_at;

	paging = &registry_lock()->devices[share->device].paging;
	if (paging->page_ins <= reply->after.page_ins)
		*paging = reply->after;
	registry_unlock();
}

static bool
hits_take(Search *search, Share *share, uint32 count)
{
	const GgHit *hits = (const GgHit *) (share->exchange + share->request.hits_at);
	GgHit *to = search->found.hits + search->found.count;
	uint32 probes = share->request.probe_count;

	if (count > search->found.room - search->found.count)
		return false;
	for (uint32 i = 0; i < count; i++)
	{
		to[i] = hits[i];
		to[i].probe = share->ids[hits[i].probe];
	}
	search->found.count += count;
	share->ids += probes;
	share->count -= probes;
	share->done += probes;
	share->advanced = true;
	share->run = Min(share->run + share->run / 4 + 1, REQUEST_MOST_PROBES);
	return true;
}

/* False if the hits do not fit. */
static bool
share_hear(Search *search, Share *share)
{
	Reply reply;

	if (!share->asking)
		return true;
	if (!link_receive(share->device, &reply))
	{
		share->down = true;
		return true;
	}
	reply_count(search, share, &reply);
	if (reply.status == REPLY_MISSING)
	{
		share->missing = (const uint32 *) (share->exchange + share->request.missing_at);
		share->missing_count = reply.count;
	}
	return reply.status == REPLY_MISSING ||
		   (reply.status == REPLY_DONE && hits_take(search, share, reply.count));
}

/* False if the view filled up first. */
static bool
share_load(Search *search, const Share *share)
{
	for (uint32 i = 0; i < share->missing_count; i++)
	{
		if (view_is_full(search->view))
			return false;
		view_load(search->view, share->missing[i]);
	}
	return true;
}

/* A lone probe that still needs too much goes to the CPU, which drops images as it goes. */
static bool
share_narrow(Search *search, Share *share)
{
	if (share->missing_count > 0 && !share->advanced)
	{
		if (!share->ordered)
			probes_order(search->probes, share->ids, share->count,
						 search_scratch(search, share->count));
		share->ordered = true;
		share->run = share->request.probe_count / 2;
	}
	share->advanced = false;
	if (share->run > 0)
		return true;
	share->run = 1;
	share->count--;
	return search_on_cpu(search, share->ids++, 1);
}

/* No request is open outside the first two loops: settling hits may run other searches. */
static bool
round_run(Search *search, Share *shares, int count, bool *asked)
{
	bool fits = true, loaded = true;

	*asked = false;
	for (int i = 0; i < count; i++)
	{
		share_ask(search, &shares[i]);
		*asked |= shares[i].asking;
	}
	for (int i = 0; i < count; i++)
		fits &= share_hear(search, &shares[i]);
	for (int i = 0; fits && loaded && i < count; i++)
		loaded = share_load(search, &shares[i]);
	if (loaded)
		return fits;

	for (int i = 0; fits && i < count; i++)
		fits = share_narrow(search, &shares[i]);
	if (fits)
		search_make_room(search);
	return fits;
}

static void
share_count(Search *search, const Share *share)
{
	SearchCounts *counts = search->spec->counts;
	DeviceStatus *status = &registry_lock()->devices[share->device];

	status->probes += share->done;
	status->fallbacks += share->down;
	registry_unlock();
	counts->of[COUNT_DEVICE_PROBES] += share->done;
	counts->of[COUNT_FALLBACKS] += share->down;
	counts->routes[share->device].probes += share->done;
	counts->routes[share->device].batches += share->done > 0;
}

bool
search_on_devices(Search *search, DeviceSet devices, uint32 *ids, uint32 count)
{
	Share shares[MOST_DEVICES];
	uint32 ends[MOST_DEVICES];
	int parts = 0;
	bool fits = true, asked = true;

	probes_share_out(search, devices, ids, count, ends);
	for (int device = 0; device < MOST_DEVICES; device++)
		if (devices & DEVICE_BIT(device))
		{
			uint32 first = parts == 0 ? 0 : ends[parts - 1];

			shares[parts] = (Share){.device = device,
									.ids = ids + first,
									.count = ends[parts] - first,
									.run = REQUEST_MOST_PROBES};
			parts++;
		}

	view_load(search->view, 0);

	while (fits && asked)
		fits = round_run(search, shares, parts, &asked);
	for (int i = 0; fits && i < parts; i++)
		if (shares[i].count > 0)
			fits = search_on_cpu(search, shares[i].ids, shares[i].count);
	for (int i = 0; fits && i < parts; i++)
		share_count(search, &shares[i]);
	return fits;
}
