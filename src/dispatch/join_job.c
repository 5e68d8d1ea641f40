#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "common/memory.h"
#include "device/link.h"
#include "dispatch/device_route.h"
#include "dispatch/join_request.h"
#include "dispatch/route.h"
#include "engine/clock.h"
#include "engine/join_search.h"

/* A device whose pairs do not fit for so few probes leaves them to the CPU. */
#define FEWEST_PROBES_A_REQUEST 64

/*
 * A request is far from free for the host, which merges a table for each.  So the CPU takes no part
 * beside a device unless it could do this much of the job.
 */
#define LEAST_CPU_SHARE 0.2

/* Some positions among the probe keys. */
typedef struct Positions
{
	uint32 first, count;
} Positions;

/* One device's part in the job. */
typedef struct JoinShare
{
	int device;
	Leg *leg; /* where the scheduler hands out the probes; else NULL */
	Positions left;
	uint32 request_limit;
	uint64 done;
	bool down, unfit;

	bool asking;
	const char *exchange;
	Request request;
	double host_seconds, predicted;
} JoinShare;

struct JoinRun
{
	JoinSearch *search;
	GgJoinPair pairs[JOIN_BATCH];
	bool cpu_is_busy;
	Event cpu_event;
	double left_at; /* when it last returned the CPU's pairs to be folded; or 0 */

	const JoinJob *job;
	CostClient *client;
	ScanCounters *counts;
	MemoryContext memory;
	Positions pool;
	double began;
	bool has_begun, is_over, waited;

	Schedule *schedule; /* NULL where the shares are fixed */
	JoinShare shares[MOST_DEVICES];
	int share_count;

	/* The pairs that devices have listed.  They are copies, as a query may use the exchanges. */
	GgJoinPair *listed;
	uint32 listed_count, listed_done;
};

static Positions
positions_take(Positions *from, uint32 count)
{
	*from = (Positions){from->first + count, from->count - count};
	return (Positions){from->first - count, count};
}

static JoinShare *
share_add(JoinRun *run, int device, Leg *leg)
{
	bool lists_few = run->job->join->flags & (GG_JOIN_FOLDS | GG_JOIN_ONLY_MARKS);
	JoinShare *share = &run->shares[run->share_count++];

	*share = (JoinShare){device, leg,
						 .request_limit = lists_few ? PG_UINT32_MAX : join_pair_room(run->job) / 4};
	return share;
}

static void
shares_schedule(JoinRun *run, DeviceSet devices, Size private_bytes)
{
	Schedule *schedule = run->schedule = palloc(sizeof(Schedule));
	Leg *cpu = &schedule->legs[0];

	client_schedule(run->client, devices,
					private_bytes + join_pair_room(run->job) * sizeof(GgJoinPair), schedule);
	if (cpu->trial == 0 && cpu->share < LEAST_CPU_SHARE * schedule->left)
		leg_lost(cpu);
	for (int i = 1; i < schedule->leg_count; i++)
		share_add(run, schedule->legs[i].route, &schedule->legs[i]);
}

static void
routes_choose(JoinRun *run)
{
	DeviceSet devices = route_choose();
	Size private_bytes, bytes = join_image_bytes(run->job, &private_bytes);

	cost_model_prepare(devices);
	client_set_query(run->client, (GgQuery){.flags = run->job->kind_flags});
	client_expect_join(run->client, run->pool.count, bytes);
	if (devices != 0 && (chosen_devices.words & WORD_AUTO))
		shares_schedule(run, devices, private_bytes);
	else
		for (; devices != 0; devices &= devices - 1)
			share_add(run, pg_rightmost_one_pos32(devices), NULL)->left =
				positions_take(&run->pool, run->pool.count / pg_popcount32(devices));
}

JoinRun *
join_run_begin(const JoinJob *job, CostClient *client, ScanCounters *counts)
{
	JoinRun *run = memset(batch_array(sizeof(JoinRun)), 0, sizeof(JoinRun));

	run->search = batch_array(sizeof(JoinSearch));
	run->job = job;
	run->client = client;
	run->counts = counts;
	run->memory = CurrentMemoryContext;
	run->pool.count = job->row_counts[GG_PROBE_SIDE];
	run->began = clock_seconds();
	run->is_over = job->is_empty;
	if (!run->is_over)
		routes_choose(run);
	return run;
}

static DeviceSet
devices_asked(const JoinRun *run)
{
	DeviceSet asked = 0;

	for (int i = 0; i < run->share_count; i++)
		if (run->shares[i].asking)
			asked |= DEVICE_BIT(run->shares[i].device);
	return asked;
}

bool
join_run_is_asking(const JoinRun *run)
{
	return devices_asked(run) != 0;
}

static void
join_share_ask(JoinRun *run, JoinShare *share)
{
	double began = clock_seconds();

	share->exchange = NULL;
	if (device_status(share->device).state == DEVICE_READY)
		share->exchange =
			join_request_send(run->job, share->device, share->left.first,
							  Min(share->left.count, share->request_limit), &share->request);
	share->asking = share->exchange != NULL;
	share->down = !share->asking;
	share->host_seconds = share->request.sent_at - began;
	if (share->asking)
		share->predicted =
			client_slice_starts(run->client, share->device, share->request.probe_count);
}

/* Asks every idle device that has or gets probes.  `now` is the same for all, as is then the plan.
 */
static void
devices_hand_out(JoinRun *run, double now)
{
	for (JoinShare *share = run->shares; share < run->shares + run->share_count; share++)
	{
		if (share->asking)
			continue;
		if (share->leg != NULL && (share->down || share->unfit))
			leg_lost(share->leg);
		else if (share->leg != NULL && share->left.count == 0)
		{
			leg_done(share->leg);
			share->left = positions_take(&run->pool, client_take(run->schedule, share->leg, now));
		}
		if (share->left.count > 0 && !share->down && !share->unfit)
			join_share_ask(run, share);
	}
}

static void
results_take(JoinRun *run, JoinShare *share, const Reply *reply)
{
	const JoinRequest *request = &share->request.join;
	uint32 probes = share->request.probe_count, kept = run->listed_count - run->listed_done;
	GgJoinPair *listed =
		MemoryContextAlloc(run->memory, (kept + reply->count) * sizeof(GgJoinPair));
	uint8 *marks = run->job->marks;

	if (run->listed != NULL)
	{
		memcpy(listed, run->listed + run->listed_done, kept * sizeof(GgJoinPair));
		pfree(run->listed);
	}
	memcpy(listed + kept, share->exchange + share->request.hits_at,
		   reply->count * sizeof(GgJoinPair));
	run->listed = listed;
	run->listed_count = kept + reply->count;
	run->listed_done = 0;
	for (Size i = 0, count = request->mark_count, first = request->first_mark,
			  at = request->marks_at;
		 i < count; i++)
		marks[first + i] |= share->exchange[at + i];
	positions_take(&share->left, probes);
	share->done += probes;
	share->request_limit = (uint32) Min(
		(double) probes * share->request.hit_room / 2 / Max(reply->count, 1), PG_UINT32_MAX);
	share->request_limit = Max(share->request_limit, FEWEST_PROBES_A_REQUEST);
	run->counts->of[COUNT_KERNEL_PAIRS] += reply->decided;
}

/* Takes the share's reply, if that is there.  Returns true if it has a table. */
static bool
join_share_collect(JoinRun *run, JoinShare *share)
{
	Reply reply;
	LinkNews news = share->asking ? link_poll(share->device, &reply) : LINK_SILENT;
	double now = news == LINK_REPLY ? clock_seconds() : 0;
	Event event;

	if (news == LINK_SILENT)
		return false;
	share->asking = false;
	share->down = news == LINK_LOST || reply.status == REPLY_LATE;
	if (news == LINK_LOST)
		return false;
	reply_count(run->counts, run->client, share->device, &share->request, &reply);
	event = reply_event(share->device, &share->request, &reply, run->waited ? now : reply.ended_at);
	event.predicted = share->predicted;
	if (reply.status == REPLY_DONE)
	{
		results_take(run, share, &reply);
		event.host_seconds = share->host_seconds + clock_seconds() - now;
	}
	else if (reply.status == REPLY_FULL)
	{
		share->request_limit = share->request.probe_count / 8;
		share->unfit = share->request_limit < FEWEST_PROBES_A_REQUEST;
	}
	client_learn(run->client, event);
	return reply.status == REPLY_DONE && share->request.join.table_words > 0;
}

static void
cpu_start(JoinRun *run, Positions positions)
{
	if (positions.count == 0)
		return;
	join_search_start(run->search, run->job->join, run->job->marks, positions.first,
					  positions.count, 0);
	run->cpu_is_busy = true;
	run->cpu_event = (Event){
		EVENT_SLICE, CPU_ROUTE, .began = clock_seconds(),
		.predicted = tracing ? client_slice_starts(run->client, CPU_ROUTE, positions.count) : 0,
		.load = {{[TERM_FIXED] = 1, [TERM_PROBES] = positions.count}}};
}

/* Gives the CPU its next slice: the scheduler's, or once no device is at work all that is left. */
static void
cpu_hand_out(JoinRun *run, double now)
{
	Leg *leg = run->schedule != NULL ? &run->schedule->legs[0] : NULL;

	if (leg != NULL && !isinf(leg->free_at))
	{
		leg_done(leg);
		cpu_start(run, positions_take(&run->pool, client_take(run->schedule, leg, now)));
	}
	if (run->cpu_is_busy || join_run_is_asking(run))
		return;
	for (int i = 0; i < run->share_count && !run->cpu_is_busy; i++)
		cpu_start(run, positions_take(&run->shares[i].left, run->shares[i].left.count));
	if (run->cpu_is_busy)
		return;
	cpu_start(run, positions_take(&run->pool, run->pool.count));
	if (run->schedule != NULL)
		run->schedule->left = 0;
}

/* The schedule's first plan holds for the first slices, unless the CPU has left it. */
static void
routes_hand_out(JoinRun *run)
{
	bool is_planned = run->schedule != NULL && !run->has_begun && !run->schedule->legs[0].busy;
	double now = is_planned ? run->schedule->planned_at : clock_seconds();

	run->has_begun = true;
	devices_hand_out(run, now);
	cpu_hand_out(run, now);
}

/* A device's time includes its folds, so the CPU's includes the caller's. */
static uint32
cpu_advance(JoinRun *run)
{
	RouteCounters *route = &run->counts->routes[CPU_ROUTE];
	Event *event = &run->cpu_event;
	double began = run->left_at > 0 ? run->left_at : clock_seconds(), now;
	uint32 count = join_search_next(run->search, run->pairs);
	bool folds = run->job->join->flags & GG_JOIN_FOLDS;

	now = clock_seconds();
	event->seconds += now - began;
	event->load.of[TERM_HITS] += folds ? 0 : count;
	run->cpu_is_busy = !join_search_is_over(run->search);
	run->left_at = folds && run->cpu_is_busy ? now : 0;
	if (run->cpu_is_busy)
		return count;
	event->load.of[TERM_PAIRS] = (double) run->search->steps;
	route->batches++;
	route->probes += (uint64) event->load.of[TERM_PROBES] / Max(run->job->stripes, 1);
	route->seconds += event->seconds;
	run->counts->of[COUNT_KERNEL_PAIRS] += run->search->decided;
	client_learn(run->client, *event);
	return count;
}

static void
run_end(JoinRun *run)
{
	for (const JoinShare *share = run->shares; share < run->shares + run->share_count; share++)
		device_count(run->counts, share->device, share->done / Max(run->job->stripes, 1),
					 share->down, true);
	run->counts->of[COUNT_PROBES] +=
		run->job->row_counts[GG_PROBE_SIDE] / Max(run->job->stripes, 1);
	run->counts->of[COUNT_BATCHES]++;
	run->is_over = true;
	if (tracing)
		trace_add((Event){EVENT_BATCH, .index = run->client->index, .began = run->began,
						  .seconds = clock_seconds() - run->began,
						  .load.of[TERM_PROBES] = run->job->row_counts[GG_PROBE_SIDE]});
}

static JoinNews
listed_return(JoinRun *run, JoinResults *results)
{
	*results = (JoinResults){run->listed + run->listed_done,
							 Min(run->listed_count - run->listed_done, JOIN_BATCH)};
	run->listed_done += results->count;
	return JOIN_HAS_PAIRS;
}

JoinNews
join_run_next(JoinRun *run, bool pauses, JoinResults *results)
{
	run->left_at = pauses ? 0 : run->left_at;
	/* A device that folds lists only open pairs, which the caller can retry during its next slice.
	 */
	if (!pauses && run->listed_done < run->listed_count && (run->job->join->flags & GG_JOIN_FOLDS))
		devices_hand_out(run, clock_seconds());
	while (!run->is_over)
	{
		if (!pauses && run->listed_done < run->listed_count)
			return listed_return(run, results);
		for (JoinShare *share = run->shares; share < run->shares + run->share_count; share++)
			if (join_share_collect(run, share))
			{
				results->table = (const uint32 *) (share->exchange + share->request.join.table_at);
				return JOIN_HAS_TABLE;
			}
		run->waited = false;
		if (pauses && !join_run_is_asking(run))
			return JOIN_IS_PAUSED;
		if (!pauses && run->listed_done < run->listed_count)
			continue;
		if (!pauses && !run->cpu_is_busy)
			routes_hand_out(run);
		if (!pauses && run->cpu_is_busy)
		{
			*results = (JoinResults){run->pairs, cpu_advance(run)};
			return JOIN_HAS_PAIRS;
		}
		if (!join_run_is_asking(run))
			run_end(run);
		else
		{
			links_await(devices_asked(run));
			run->waited = true;
		}
	}
	return JOIN_IS_OVER;
}
