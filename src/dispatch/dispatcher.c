#include "postgres.h"

#include "port/pg_bitutils.h"

#include "device/link.h"
#include "dispatch/cpu_route.h"
#include "dispatch/device_route.h"
#include "dispatch/dispatcher.h"
#include "dispatch/request.h"
#include "dispatch/route.h"
#include "dispatch/stripes.h"
#include "engine/clock.h"

/*
 * Delivering early means a second pass over the heap's pages, which pays only if a wait hides it.
 */
#define HITS_WORTH_DELIVERING 2048
#define SECONDS_A_FETCH 5e-7
#define LONGEST_EXTRA_PASS 0.02

/* A job with devices goes round the first two steps.  A slice on the CPU may follow any step. */
typedef enum Step
{
	STEP_HAND_OUT, /* gives probes to the routes that are idle */
	STEP_COLLECT,  /* takes the devices' replies, and loads the nodes that they lack */
	STEP_FINISH    /* gives the CPU whatever is left */
} Step;

struct Dispatch
{
	ActiveJob active;
	Step step;
	CpuSlice cpu;
	uint32 *pool, *pool_end; /* the probes that no route has been given */

	Share *shares;
	int share_count;
	Schedule *schedule; /* NULL where the shares are fixed */
	bool planned;       /* the schedule's first plan is still to be handed out */
	bool waited;        /* in the last hand-out, with nothing else to do */

	bool needs_room;   /* for a device's request, once the CPU's slice is over */
	bool drop_is_due;  /* it has returned JOB_NEEDS_ROOM */
	bool offered_hits; /* it has returned JOB_HAS_HITS */
	uint32 hits_taken; /* by the caller, at that */
	bool dropped_images;

	/* As they were at its start. */
	double began;
	uint64 pages_checked, pages_imaged, cpu_probes;
};

static uint32 *
pool_take(Dispatch *dispatch, uint32 count)
{
	Assert(count <= dispatch->pool_end - dispatch->pool);
	dispatch->pool += count;
	return dispatch->pool - count;
}

static Share *
share_add(Dispatch *dispatch, int device, Leg *leg)
{
	Share *share = &dispatch->shares[dispatch->share_count++];

	*share = (Share){device, leg, .request_limit = REQUEST_MOST_PROBES};
	return share;
}

/* Each of these devices gets its share, whatever that costs. */
static void
shares_fix(Dispatch *dispatch, DeviceSet devices)
{
	uint32 ends[MOST_DEVICES], start = 0;

	probes_share_out(&dispatch->active, devices, ends);
	for (int device = 0; device < MOST_DEVICES; device++)
		if (devices & DEVICE_BIT(device))
		{
			uint32 end = ends[dispatch->share_count];
			Share *share = share_add(dispatch, device, NULL);

			share->count = end - start;
			share->ids = pool_take(dispatch, share->count);
			start = end;
		}
}

/* Has the scheduler share the job among the CPU and these devices. */
static void
shares_schedule(Dispatch *dispatch, DeviceSet devices)
{
	const Job *job = &dispatch->active.job;
	Dispatcher *dispatcher = dispatch->active.dispatcher;
	DeviceSet chosen = 0, tried = 0;
	Schedule schedule;

	client_schedule(dispatcher->client, devices, request_bytes(job, job->count), &schedule);
	for (const Leg *leg = schedule.legs + 1; leg < schedule.legs + schedule.leg_count; leg++)
	{
		chosen |= leg->share > 0 ? DEVICE_BIT(leg->route) : 0;
		tried |= leg->trial > 0 ? DEVICE_BIT(leg->route) : 0;
	}
	if ((chosen | tried) == 0)
		return;
	if (tried == 0 && pg_popcount32(chosen) > 1 && schedule.legs[0].share == 0 &&
		!index_fits(&dispatcher->client->key, chosen))
	{
		shares_fix(dispatch, chosen);
		return;
	}
	dispatch->schedule = MemoryContextAlloc(dispatcher->memory, sizeof(Schedule));
	*dispatch->schedule = schedule;
	dispatch->planned = true;
	for (int i = 1; i < schedule.leg_count; i++)
		share_add(dispatch, schedule.legs[i].route, &dispatch->schedule->legs[i]);
}

static void
routes_choose(Dispatch *dispatch, DeviceSet devices)
{
	const Job *job = &dispatch->active.job;
	CostClient *client = dispatch->active.dispatcher->client;
	TreeSource *tree = job->tree;

	cost_model_prepare(devices);
	client_set_query(client, job->query);
	client_expect(client, job->count, job->probes_to_come, tree);
	if (chosen_devices.words & WORD_AUTO)
		shares_schedule(dispatch, devices);
	else if (devices != 0)
		shares_fix(dispatch, devices);
	if (dispatch->share_count == 0)
		return;
	dispatch->step = STEP_HAND_OUT;
	if (tree != NULL)
	{
		tree->methods->load(tree, 0);
		tree->methods->pin_known(tree);
	}
}

/*
 * A traversal's stack is large, and a join may have hundreds of partitions, so only a job has one.
 */
Dispatch *
dispatch_start(Dispatcher *dispatcher, const Job *job)
{
	const JobKindInfo *kind = job_info(&job->query);
	const ScanCounters *counts = dispatcher->counts;
	DeviceSet devices = job->routing == ROUTE_ANY ? route_choose() : 0;
	Size front = sizeof(Dispatch) + pg_popcount32(devices) * sizeof(Share);
	Dispatch *dispatch =
		MemoryContextAlloc(dispatcher->memory, front + PG_CACHE_LINE_SIZE + cpu_slice_bytes(kind));
	char *end = (char *) dispatch + front;

	Assert(job->count > 0 && kind->uses_tree == (job->tree != NULL));
	Assert(job->routing != ROUTE_CPU_IN_PIECES || (job->count == 1 && !kind->depth_first));
	*dispatch = (Dispatch){
		.active = {*job, kind, dispatcher},
		.step = STEP_FINISH,
		.cpu.traversal = end + (CACHELINEALIGN(end) - (uintptr_t) end),
		.pool = job->ids,
		.pool_end = job->ids + job->count,
		.shares = (Share *) (dispatch + 1),
		.began = clock_seconds(),
		.pages_checked = counts->of[COUNT_PAGES_CHECKED],
		.pages_imaged = counts->of[COUNT_PAGES_IMAGED],
		.cpu_probes = counts->routes[CPU_ROUTE].probes,
	};
	if (job->routing == ROUTE_ANY)
		routes_choose(dispatch, devices);
	return dispatch;
}

static DeviceSet
devices_asked(const Dispatch *dispatch)
{
	DeviceSet asked = 0;

	for (int i = 0; i < dispatch->share_count; i++)
		if (dispatch->shares[i].asking)
			asked |= DEVICE_BIT(dispatch->shares[i].device);
	return asked;
}

static void
replies_collect(Dispatch *dispatch, bool waited)
{
	for (int i = 0; i < dispatch->share_count; i++)
		share_collect(&dispatch->active, &dispatch->shares[i], waited);
}

/* Waits for every open request, after which no service reads the tree's images. */
static void
devices_drain(Dispatch *dispatch)
{
	while (devices_asked(dispatch) != 0)
	{
		links_await(devices_asked(dispatch));
		replies_collect(dispatch, false);
	}
	/* The lists are in the exchanges, which a query that the caller runs may use. */
	for (int i = 0; i < dispatch->share_count; i++)
		dispatch->shares[i].missing_count = 0;
}

/* Tells the schedule which routes have finished their slices, or have failed. */
static void
legs_update(const Dispatch *dispatch)
{
	leg_done(&dispatch->schedule->legs[0]);
	for (const Share *share = dispatch->shares; share < dispatch->shares + dispatch->share_count;
		 share++)
		if (share->down || share->unfit)
			leg_lost(share->leg);
		else if (share->count == 0)
			leg_done(share->leg);
}

/* Will the devices be busy for long enough to hide a fetch of the hits so far? */
static bool
early_delivery_pays(const Dispatch *dispatch)
{
	uint32 hits = dispatch->active.job.hits->count - dispatch->hits_taken;
	double hidden_by = clock_seconds() + Min(hits * SECONDS_A_FETCH, LONGEST_EXTRA_PASS);

	if (hits < HITS_WORTH_DELIVERING || !dispatch->active.job.delivers_early)
		return false;
	for (const Share *share = dispatch->shares; share < dispatch->shares + dispatch->share_count;
		 share++)
		if (share->asking && share->asked_at + share->predicted < hidden_by)
			return false;
	return true;
}

/* Asks every idle device that has or gets probes.  Then the backend finds work too, or waits. */
static void
step_hand_out(Dispatch *dispatch)
{
	Schedule *schedule = dispatch->schedule;
	double now = dispatch->planned ? schedule->planned_at : clock_seconds();
	uint32 own = 0;

	if (schedule != NULL && !dispatch->planned)
		legs_update(dispatch);
	dispatch->planned = dispatch->waited = false;
	for (Share *share = dispatch->shares; share < dispatch->shares + dispatch->share_count; share++)
	{
		if (share->leg != NULL && share->count == 0 && !share->down)
		{
			share->count = client_take(schedule, share->leg, now);
			share->ids = pool_take(dispatch, share->count);
			share->ordered = false;
		}
		share_ask(&dispatch->active, share);
	}
	if (schedule != NULL)
		own = client_take(schedule, &schedule->legs[0], now);
	dispatch->step = STEP_COLLECT;
	if (own > 0)
		cpu_slice_start(&dispatch->active, &dispatch->cpu, pool_take(dispatch, own), own);
	else if (devices_asked(dispatch) == 0)
		dispatch->step = STEP_FINISH;
	else if (early_delivery_pays(dispatch))
		dispatch->offered_hits = true;
	else
	{
		links_await(devices_asked(dispatch));
		dispatch->waited = true;
	}
}

static void
step_collect(Dispatch *dispatch)
{
	Shortage shortage = {0};

	replies_collect(dispatch, dispatch->waited);
	for (int i = 0;
		 i < dispatch->share_count && !dispatch->active.overflowed && !shortage.needs_room; i++)
		shortage = share_load_missing(&dispatch->active, &dispatch->shares[i]);
	if (shortage.cpu_probe != NULL)
		cpu_slice_start(&dispatch->active, &dispatch->cpu, shortage.cpu_probe, 1);
	dispatch->needs_room = shortage.needs_room;
	dispatch->step = STEP_HAND_OUT;
}

/* Starts the CPU on a share that its device left, or on the pool.  False if nothing is left. */
static bool
step_finish(Dispatch *dispatch)
{
	uint32 left = (uint32) (dispatch->pool_end - dispatch->pool);

	for (Share *share = dispatch->shares; share < dispatch->shares + dispatch->share_count; share++)
		if (share->count > 0)
		{
			cpu_slice_start(&dispatch->active, &dispatch->cpu, share->ids, share->count);
			share->count = 0;
			return true;
		}
	cpu_slice_start(&dispatch->active, &dispatch->cpu, pool_take(dispatch, left), left);
	return left > 0;
}

static void
loading_report(const Dispatch *dispatch)
{
	Dispatcher *dispatcher = dispatch->active.dispatcher;
	const uint64 *counts = dispatcher->counts->of;
	Load load = {{
		[TERM_FIXED] = dispatcher->setup_seconds > 0,
		[TERM_PAGES] = (double) (counts[COUNT_PAGES_CHECKED] - dispatch->pages_checked),
		[TERM_PAGED_BYTES] = (double) (counts[COUNT_PAGES_IMAGED] - dispatch->pages_imaged) *
							 dispatcher->client->key.page_bytes,
	}};

	if (load.of[TERM_PAGES] > 0)
		client_learn(dispatcher->client, (Event){EVENT_LOADING, CPU_ROUTE, .began = dispatch->began,
												 .seconds = dispatcher->setup_seconds +
															dispatch->active.loading_seconds,
												 .load = load});
	dispatcher->setup_seconds = 0;
}

/* Tells the cost model and the scan's counters how a job that is over went. */
static void
job_report(const Dispatch *dispatch)
{
	const ActiveJob *active = &dispatch->active;
	CostClient *client = active->dispatcher->client;
	ScanCounters *counts = active->dispatcher->counts;
	RouteCounters *cpu = &counts->routes[CPU_ROUTE];

	if (dispatch->dropped_images)
		client_cache_overflowed(client, clock_seconds() - dispatch->began,
								active->overflowed && active->kind->depth_first);
	loading_report(dispatch);
	if (active->overflowed)
	{
		cpu->probes = dispatch->cpu_probes;
		return;
	}
	for (const Share *share = dispatch->shares; share < dispatch->shares + dispatch->share_count;
		 share++)
		device_count(counts, share->device, share->done, share->down, active->kind->uses_tree);
	client_batch_done(client, active->job.tree);
	counts->of[COUNT_BATCHES] += active->kind->uses_tree;
	cpu->batches += cpu->probes > dispatch->cpu_probes;
}

/* Takes up the job where it last returned to its caller. */
static void
job_resume(Dispatch *dispatch)
{
	const Job *job = &dispatch->active.job;

	if (dispatch->drop_is_due)
		job->tree->methods->drop_images(job->tree);
	if (dispatch->offered_hits)
		dispatch->hits_taken = job->hits->count;
	dispatch->dropped_images |= dispatch->drop_is_due;
	dispatch->drop_is_due = dispatch->offered_hits = false;
}

JobStatus
dispatch_advance(Dispatch *dispatch)
{
	ActiveJob *active = &dispatch->active;
	JobStatus status = JOB_DONE;

	job_resume(dispatch);
	while (status == JOB_DONE && !active->overflowed)
	{
		if (dispatch->cpu.under_way)
			status = cpu_slice_advance(active, &dispatch->cpu);
		else if (dispatch->needs_room)
		{
			dispatch->needs_room = false;
			status = JOB_NEEDS_ROOM;
		}
		else if (dispatch->step == STEP_HAND_OUT)
			step_hand_out(dispatch);
		else if (dispatch->step == STEP_COLLECT)
			step_collect(dispatch);
		else if (!step_finish(dispatch))
			break;
		if (dispatch->offered_hits)
			return JOB_HAS_HITS;
	}
	devices_drain(dispatch);
	dispatch->drop_is_due = status == JOB_NEEDS_ROOM;
	if (status != JOB_DONE)
		return status;
	active->overflowed |= active->job.tree != NULL && active->job.tree->flawed;
	if (active->job.routing == ROUTE_ANY)
		job_report(dispatch);
	return active->overflowed ? JOB_OVERFLOWED : JOB_DONE;
}

bool
dispatch_dropped_images(const Dispatch *dispatch)
{
	return dispatch->dropped_images;
}

void
dispatch_end(Dispatch *dispatch)
{
	Assert(devices_asked(dispatch) == 0);
	if (dispatch->schedule != NULL)
		pfree(dispatch->schedule);
	pfree(dispatch);
}
