#include "postgres.h"

#include "port/pg_bitutils.h"

#include "device/link.h"
#include "engine/clock.h"
#include "dispatch/dispatcher.h"
#include "dispatch/stripes.h"
#include "dispatch/request.h"
#include "search/recheck.h"
#include "dispatch/device_route.h"

/* Fetching early means a second pass over the heap's pages, which pays only if the wait hides it.
 */
#define HITS_WORTH_FETCHING 2048
#define SECONDS_A_FETCH 5e-7
#define LONGEST_EXTRA_PASS 0.02

struct Offload
{
	Share shares[MOST_DEVICES];
	int count;
	Schedule *schedule; /* NULL where the shares are fixed */
	uint32 *pool;       /* the probes that it has yet to hand out */
};

static DeviceSet
shares_asking(const Offload *offload)
{
	DeviceSet asking = 0;

	for (int i = 0; i < offload->count; i++)
		if (offload->shares[i].asking)
			asking |= DEVICE_BIT(offload->shares[i].device);
	return asking;
}

static void
shares_hear(Search *search, Offload *offload, bool waited)
{
	for (int i = 0; i < offload->count; i++)
		share_hear(search, &offload->shares[i], waited);
}

void
offload_drain(Search *search)
{
	Offload *offload = search->offload;

	while (offload != NULL && shares_asking(offload) != 0)
	{
		links_await(shares_asking(offload));
		shares_hear(search, offload, false);
	}
	/* Settling may run another search, over the same exchanges. */
	for (int i = 0; offload != NULL && i < offload->count; i++)
		offload->shares[i].missing_count = 0;
}

static uint32 *
pool_take(Offload *offload, uint32 count)
{
	offload->pool += count;
	return offload->pool - count;
}

/* Asks every device that is idle and has, or is given, probes. */
static void
shares_feed(Search *search, Offload *offload, double now)
{
	for (int i = 0; i < offload->count; i++)
	{
		Share *share = &offload->shares[i];

		if (share->leg != NULL && share->count == 0 && !share->down)
		{
			share->count = client_take(offload->schedule, share->leg, now);
			share->ids = pool_take(offload, share->count);
			share->ordered = false;
		}
		share_ask(search, share);
	}
}

/* Has the caller fetch the rows of the hits so far, if the devices will be a while. */
static bool
wait_fill(Search *search, const Offload *offload)
{
	uint32 hits = search->found.count - search->delivered;
	double hidden_by = clock_seconds() + Min(hits * SECONDS_A_FETCH, LONGEST_EXTRA_PASS);

	if (hits < HITS_WORTH_FETCHING || search->spec->delivers_last)
		return false;
	for (int i = 0; i < offload->count; i++)
	{
		const Share *share = &offload->shares[i];

		if (share->asking && share->asked_at + share->predicted < hidden_by)
			return false;
	}
	search_deliver(search);
	return true;
}

/* Does the backend's next piece of work, or waits.  False when nothing is left for it to wait for.
 */
static bool
step(Search *search, Offload *offload, double now)
{
	Schedule *schedule = offload->schedule;
	bool waited = false;
	uint32 own;

	shares_feed(search, offload, now);
	own = schedule != NULL ? client_take(schedule, &schedule->legs[0], now) : 0;
	if (own > 0)
		search_on_cpu(search, pool_take(offload, own), own);
	else if (shares_asking(offload) == 0)
		return false;
	else if (!wait_fill(search, offload))
	{
		links_await(shares_asking(offload));
		waited = true;
	}

	shares_hear(search, offload, waited);
	for (int i = 0; !search->overflowed && i < offload->count; i++)
		share_supply(search, &offload->shares[i]);
	for (int i = 0; schedule != NULL && i < schedule->leg_count; i++)
		if (i > 0 && (offload->shares[i - 1].down || offload->shares[i - 1].unfit))
			leg_lost(&schedule->legs[i]);
		else if (schedule->legs[i].busy && (i == 0 || offload->shares[i - 1].count == 0))
			leg_done(&schedule->legs[i]);
	return !search->overflowed;
}

static void
offload_run(Search *search, Offload *offload, const uint32 *end)
{
	double now = offload->schedule != NULL ? offload->schedule->planned_at : 0;

	search->offload = offload;
	search_load(search, 0);
	view_pin_known(search->view);
	while (step(search, offload, now))
		now = clock_seconds();
	offload_drain(search);
	search->offload = NULL;

	for (int i = 0; i < offload->count; i++)
		search_on_cpu(search, offload->shares[i].ids, offload->shares[i].count);
	search_on_cpu(search, offload->pool, (uint32) (end - offload->pool));
	for (int i = 0; !search->overflowed && i < offload->count; i++)
		share_count(search, &offload->shares[i]);
}

void
search_on_devices(Search *search, DeviceSet devices, uint32 *ids, uint32 count)
{
	Offload offload = {.pool = ids};
	uint32 ends[MOST_DEVICES];

	probes_share_out(search, devices, ids, count, ends);
	for (int device = 0; device < MOST_DEVICES; device++)
		if (devices & DEVICE_BIT(device))
		{
			uint32 probes = (uint32) (ids + ends[offload.count] - offload.pool);

			offload.shares[offload.count++] =
				(Share){device, NULL, pool_take(&offload, probes), probes, REQUEST_MOST_PROBES};
		}
	offload_run(search, &offload, ids + count);
}

void
search_as_scheduled(Search *search, DeviceSet devices, uint32 *ids, uint32 count)
{
	Schedule schedule;
	Offload offload;
	DeviceSet chosen = 0, tried = 0;

	client_dispatch(search->client, devices, request_bytes(search, count), &schedule);
	for (int i = 1; i < schedule.leg_count; i++)
	{
		Leg *leg = &schedule.legs[i];

		chosen |= leg->share > 0 ? DEVICE_BIT(leg->route) : 0;
		tried |= leg->trial > 0 ? DEVICE_BIT(leg->route) : 0;
		offload.shares[i - 1] = (Share){leg->route, leg, .run = REQUEST_MOST_PROBES};
	}
	offload.count = schedule.leg_count - 1;
	offload.schedule = &schedule;
	offload.pool = ids;

	if ((chosen | tried) == 0)
		search_on_cpu(search, ids, count);
	else if (tried == 0 && pg_popcount32(chosen) > 1 && schedule.legs[0].share == 0 &&
			 !index_fits(search, chosen))
		search_on_devices(search, chosen, ids, count);
	else
		offload_run(search, &offload, ids + count);
}
