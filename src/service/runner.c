/*
 * A traversal on a device goes down the resident part of the tree, a launch for each level, and
 * sets aside the pairs that meet an absent node.  A *pass* then pages the wanted nodes in, a wave
 * at a time, and runs their pairs as each wave arrives.  The two alternate until no pair is left.
 *
 * All pairs for a node come out of the one launch that ran its parent, so they meet it together: an
 * image crosses the link at most once a request, however little room there is.
 *
 * Depth-first traversals run in the same way, with one pair for each probe.  They visit their nodes
 * one after another, so an image may cross more than once.
 */
#include "service/runner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/asserts.h"
#include "engine/jobs.h"
#include "engine/order.h"
#include "service/gather.h"
#include "service/join_runner.h"
#include "service/stopwatch.h"

#define FEWEST_WORTH_ORDERING 8192
#define FIRST_PAIR_ROOM (1u << 16)
#define MOST_PAIR_ROOM (1u << 24)
#define FEWEST_THREADS (1u << 12)
#define MOST_THREADS (1u << 21)
#define MOST_WAVE_THREADS (1u << 17)
#define MOST_LEVELS (GG_COUNTERS - GG_COUNT_FRONTIER - 1)

enum
{
	PROBES,
	NODES,
	KEYS,
	IDS,
	SORTED_IDS,
	FRONTIER,
	NEXT_FRONTIER,
	ASIDE,
	WANTED,
	LIST,
	HITS,
	COUNTERS,
	STACKS,
	DEVICE_ARRAYS
};

enum
{
	HOST_PROBES,
	HOST_NODES,
	HOST_LIST,
	HOST_HITS,
	HOST_COUNTERS,
	PINNED_ARRAYS
};

typedef enum Outcome
{
	OUTCOME_GO_ON,
	OUTCOME_DONE,
	OUTCOME_MISSING,
	OUTCOME_HITS_FULL,
	OUTCOME_PAIRS_FULL,
	OUTCOME_LATE
} Outcome;

struct Runner
{
	Gpu gpu;
	Pager pager;
	Gatherer gatherer;
	JoinRunner joins;
	bool compiled[JOB_KINDS];
	DeviceArray arrays[DEVICE_ARRAYS];
	PinnedArray pinned[PINNED_ARRAYS];

	/* the request under way */
	const Request *request;
	const JobKindInfo *job;
	Exchange exchange;
	GgLaunch launch;
	uint32_t levels;     /* how many to launch before the counters are read */
	uint32_t seed_count; /* the pairs that it started with */
	uint32_t missing_count;
	Reply reply;
	Stopwatch watch;
};

#define BUFFER(which) (runner->arrays[which].buffer)
#define QUEUE(operation, ...) runner->gpu.backend->operation(runner->gpu.device, __VA_ARGS__)

Runner *
runner_create(Gpu gpu, uint64_t capacity, ImageSpace cache)
{
	Runner *runner = calloc(1, sizeof(Runner));

	if (runner == NULL)
		return NULL;
	runner->gpu = gpu;
	runner->launch.pair_room = FIRST_PAIR_ROOM;
	if (pager_init(&runner->pager, gpu, capacity, cache))
		return runner;
	runner_free(runner);
	return NULL;
}

void
runner_free(Runner *runner)
{
	for (int i = 0; i < DEVICE_ARRAYS; i++)
		device_array_free(runner->gpu, &runner->arrays[i]);
	for (int i = 0; i < PINNED_ARRAYS; i++)
		pinned_array_free(runner->gpu, &runner->pinned[i]);
	gatherer_free(&runner->gatherer, runner->gpu);
	join_runner_free(&runner->joins, runner->gpu);
	pager_free(&runner->pager);
	free(runner);
}

static const NodeSource *
request_sources(const Runner *runner)
{
	return (const NodeSource *) (runner->exchange.base + runner->request->nodes_at);
}

static void
phase_end(Runner *runner, Phase phase, uint64_t bytes)
{
	stopwatch_end_phase(&runner->watch, runner->gpu, &runner->reply, phase, bytes);
}

static void
arrays_reserve(Runner *runner)
{
	const Request *request = runner->request;
	size_t probe_words = request->probe_count * sizeof(uint32_t);
	size_t node_words = request->node_count * sizeof(uint32_t);
	size_t pairs = runner->launch.pair_room * sizeof(GgPair);
	const size_t device_bytes[DEVICE_ARRAYS] = {
		[PROBES] = request_probe_bytes(request) + request->gathered_bytes,
		[NODES] = request->node_count * sizeof(GgNode),
		[KEYS] = probe_words,
		[IDS] = probe_words,
		[SORTED_IDS] = probe_words,
		[FRONTIER] = pairs,
		[NEXT_FRONTIER] = pairs,
		[ASIDE] = pairs,
		[WANTED] = node_words,
		[LIST] = node_words,
		[HITS] = request_result_bytes(request),
		[STACKS] = !runner->job->depth_first
					   ? 0
					   : request->probe_count * sizeof(uint64_t) * runner->launch.stack_room,
		[COUNTERS] = GG_COUNTERS * sizeof(uint32_t),
	};
	const size_t pinned_bytes[PINNED_ARRAYS] = {
		[HOST_PROBES] = runner->exchange.pinned ? 0 : request_probe_bytes(request),
		[HOST_NODES] = device_bytes[NODES],
		[HOST_LIST] = node_words,
		[HOST_COUNTERS] = device_bytes[COUNTERS],
	};

	for (int i = 0; i < DEVICE_ARRAYS; i++)
		device_array_reserve(runner->gpu, &runner->arrays[i], device_bytes[i]);
	for (int i = 0; i < PINNED_ARRAYS; i++)
		pinned_array_reserve(runner->gpu, &runner->pinned[i], pinned_bytes[i]);
}

static const GgBox *
request_probes(const Runner *runner)
{
	return (const GgBox *) (runner->exchange.base + runner->request->probes_at);
}

static void
probes_send(Runner *runner)
{
	const GgBox *probes = request_probes(runner);
	size_t bytes = request_probe_bytes(runner->request);

	if (!runner->exchange.pinned)
		probes = memcpy(runner->pinned[HOST_PROBES].host, probes, bytes);
	QUEUE(upload, QUEUE_WORK, BUFFER(PROBES), 0, probes, bytes);
	QUEUE(zero, BUFFER(COUNTERS), 0, GG_COUNTERS * sizeof(uint32_t));
}

/* Completes the probes with their shared attachments.  Returns false if those may be damaged. */
static bool
attachments_gather(Runner *runner)
{
	const Request *request = runner->request;

	if (request->piece_count == 0)
		return true;
	pieces_gather(&runner->gatherer, &runner->pager,
				  (const NodeSource *) (runner->exchange.base + request->pieces_at),
				  request->piece_count, BUFFER(PROBES));
	return !exchange_is_abandoned(runner->exchange);
}

static void
nodes_send(Runner *runner)
{
	uint32_t count = runner->request->node_count;

	pager_resolve(&runner->pager, request_sources(runner), count, runner->pinned[HOST_NODES].host);
	QUEUE(upload, QUEUE_WORK, BUFFER(NODES), 0, runner->pinned[HOST_NODES].host,
		  count * sizeof(GgNode));
}

/* Sorts the probes along the curve, if that pays, and makes a frontier of them at the root. */
static void
probes_seed(Runner *runner)
{
	uint32_t count = runner->request->probe_count;
	uint32_t group = query_group(&runner->request->query);
	int ids = IDS;

	QUEUE(zero, BUFFER(WANTED), 0, runner->request->node_count * sizeof(uint32_t));
	if (runner->job->counts_pairs)
		QUEUE(zero, BUFFER(HITS), 0, pair_counts_bytes(&runner->request->query, count));

	runner->launch.count = count;
	QUEUE(launch, QUEUE_WORK, KERNEL_gg_curve_keys, count, &runner->launch,
		  (GpuBuffer[]){BUFFER(PROBES), BUFFER(KEYS), BUFFER(IDS), NULL});
	if (count >= FEWEST_WORTH_ORDERING && !runner->job->reads_every_leaf)
	{
		QUEUE(sort, BUFFER(KEYS), BUFFER(IDS), BUFFER(SORTED_IDS), count);
		ids = SORTED_IDS;
	}
	runner->launch.count = runner->seed_count = (count + group - 1) / group;
	QUEUE(launch, QUEUE_WORK, KERNEL_gg_seed, count, &runner->launch,
		  (GpuBuffer[]){BUFFER(ids), BUFFER(FRONTIER), BUFFER(COUNTERS), NULL});
	/* Depth-first traversals reuse the buffer of keys for the depths of their stacks. */
	if (runner->job->depth_first)
		QUEUE(zero, BUFFER(KEYS), 0, count * sizeof(uint32_t));
}

/*
 * Returns the kernel that does the job's work.  It has no default, so that a new kind is noticed.
 */
static KernelId
job_kernel(const GgQuery *query)
{
	switch (job_kind(query))
	{
		case JOB_OVERLAPS:
		case JOB_CONTAINS:
		case JOB_WITHIN:
		case JOB_SAME:
			return KERNEL_gg_level;
		case JOB_NEAREST:
		case JOB_FIRST_MATCHES:
			return query->keep <= GG_FEW ? KERNEL_gg_dfs_few : KERNEL_gg_dfs_many;
		case JOB_WIDE:
		case JOB_SETS:
			return KERNEL_gg_wide_level;
		case JOB_WIDE_DFS:
		case JOB_SETS_DFS:
			return KERNEL_gg_wide_dfs;
		case JOB_TRIANGLES:
			return KERNEL_gg_mesh_level;
		case JOB_TRIANGLES_DFS:
			return KERNEL_gg_mesh_dfs;
		case JOB_IN_CIRCLES:
		case JOB_IN_POLYGONS:
			return KERNEL_gg_region_level;
		case JOB_REFINE:
			return KERNEL_gg_refine;
		case JOB_RELATE:
			return KERNEL_gg_relate;
		case JOB_MEASURE:
			return KERNEL_gg_measure;
		case JOB_JOIN:
			return KERNEL_gg_join_points;
		case JOB_JOIN_SHAPES:
			return KERNEL_gg_join_shapes;
		case JOB_JOIN_NEAREST:
			return KERNEL_gg_join_nearest;
		case JOB_JOIN_NEAREST_SHAPES:
			return KERNEL_gg_join_nearest_shapes;
		case JOB_KINDS:
			break;
	}
	return KERNEL_COUNT;
}

/*
 * Launches the job's kernel on the pairs in buffer `in`.  The pairs that they lead to go to
 * NEXT_FRONTIER.
 */
static void
level_launch(Runner *runner, int in, uint32_t in_counter, uint32_t out_counter)
{
	bool depth_first = runner->job->depth_first;
	uint32_t threads = depth_first ? runner->request->probe_count
								   : 2 * runner->request->probe_count + FEWEST_THREADS;
	/* A wave leaves most of the GPU to the kernel that fetches the next. */
	uint32_t most = in == ASIDE ? MOST_WAVE_THREADS : MOST_THREADS;

	GG_ASSERT(in_counter < GG_COUNTERS && out_counter < GG_COUNTERS);
	runner->launch.in_counter = in_counter;
	runner->launch.out_counter = out_counter;
	runner->launch.in_wave = in == ASIDE;
	/* One region can lead to most of the nodes. */
	if (runner->job->counts_pairs)
		threads += runner->request->node_count;
	if (query_group(&runner->request->query) > 1)
		threads = (uint32_t) fmin(
			(double) runner->request->node_count * (runner->request->probe_count + GG_GROUP), most);
	QUEUE(launch, QUEUE_WORK, job_kernel(&runner->request->query), threads < most ? threads : most,
		  &runner->launch,
		  (GpuBuffer[]){runner->pager.images.buffer, BUFFER(NODES), BUFFER(PROBES), BUFFER(in),
						BUFFER(NEXT_FRONTIER), BUFFER(ASIDE), BUFFER(WANTED), BUFFER(HITS),
						BUFFER(COUNTERS), depth_first ? BUFFER(STACKS) : NULL, BUFFER(KEYS), NULL});
}

static void
frontiers_swap(Runner *runner)
{
	DeviceArray spent = runner->arrays[FRONTIER];

	runner->arrays[FRONTIER] = runner->arrays[NEXT_FRONTIER];
	runner->arrays[NEXT_FRONTIER] = spent;
}

/*
 * Waits for the queue, and reads the counters.  If the device has failed they are all zero, which
 * ends the traversal.
 */
static uint32_t *
counters_read(Runner *runner)
{
	uint32_t *counters = runner->pinned[HOST_COUNTERS].host;

	QUEUE(download, counters, BUFFER(COUNTERS), 0, GG_COUNTERS * sizeof(uint32_t));
	QUEUE(finish, QUEUE_WORK);
	if (gpu_failed(runner->gpu))
		memset(counters, 0, GG_COUNTERS * sizeof(uint32_t));
	return counters;
}

static Outcome
counters_check(const Runner *runner, const uint32_t *counters)
{
	if (counters[GG_COUNT_HITS] > runner->launch.hit_room)
		return OUTCOME_HITS_FULL;
	for (uint32_t i = GG_COUNT_ASIDE; i < GG_COUNTERS; i++)
		if (i != GG_COUNT_WANTED && i != GG_COUNT_VISITS && counters[i] > runner->launch.pair_room)
			return OUTCOME_PAIRS_FULL;
	return stopwatch_is_late(&runner->watch) ? OUTCOME_LATE : OUTCOME_GO_ON;
}

/*
 * Takes the frontier, whose size is in counter GG_COUNT_FRONTIER, down through the resident nodes
 * until it is empty.  Returns OUTCOME_GO_ON if pairs were set aside.
 */
static Outcome
descend(Runner *runner)
{
	uint32_t levels = runner->levels;

	runner->launch.first = 0;
	runner->launch.count = runner->request->node_count;
	for (;;)
	{
		uint32_t *counters;
		Outcome outcome;

		for (uint32_t level = GG_COUNT_FRONTIER; level < GG_COUNT_FRONTIER + levels; level++)
		{
			level_launch(runner, FRONTIER, level, level + 1);
			frontiers_swap(runner);
		}
		counters = counters_read(runner);
		phase_end(runner, PHASE_KERNELS, 0);
		for (uint32_t level = 0; level < levels && runner->seed_count > 0; level++)
			runner->reply.pairs += (uint64_t) counters[GG_COUNT_FRONTIER + level] *
								   runner->request->probe_count / runner->seed_count;
		if (runner->job->depth_first)
			runner->reply.pairs = counters[GG_COUNT_VISITS];
		outcome = counters_check(runner, counters);
		if (outcome != OUTCOME_GO_ON)
			return outcome;
		if (counters[GG_COUNT_FRONTIER + levels] == 0)
			return counters[GG_COUNT_ASIDE] == 0 ? OUTCOME_DONE : OUTCOME_GO_ON;

		counters[GG_COUNT_FRONTIER] = counters[GG_COUNT_FRONTIER + levels];
		memset(&counters[GG_COUNT_FRONTIER + 1], 0, MOST_LEVELS * sizeof(uint32_t));
		QUEUE(upload, QUEUE_WORK, BUFFER(COUNTERS), 0, counters, GG_COUNTERS * sizeof(uint32_t));
	}
}

/* Lists in HOST_LIST the nodes at which pairs were set aside, and returns their number. */
static uint32_t
wanted_read(Runner *runner)
{
	uint32_t count = runner->request->node_count;

	QUEUE(compact, BUFFER(WANTED), BUFFER(LIST), BUFFER(COUNTERS), count);
	QUEUE(zero, BUFFER(WANTED), 0, count * sizeof(uint32_t));
	count = counters_read(runner)[GG_COUNT_WANTED];
	QUEUE(download, runner->pinned[HOST_LIST].host, BUFFER(LIST), 0, count * sizeof(uint32_t));
	QUEUE(zero, BUFFER(COUNTERS), GG_COUNT_FRONTIER * sizeof(uint32_t),
		  (MOST_LEVELS + 1) * sizeof(uint32_t));
	QUEUE(finish, QUEUE_WORK);
	return gpu_failed(runner->gpu) ? 0 : count;
}

/*
 * Pages in the wanted nodes, runs the pairs that were set aside at them, and leaves what those lead
 * to in the frontier.
 */
static Outcome
pass(Runner *runner)
{
	const NodeSource *sources = request_sources(runner);
	uint32_t *missing = (uint32_t *) (runner->exchange.base + runner->request->missing_at);
	const uint32_t *wanted = runner->pinned[HOST_LIST].host;
	uint32_t count = wanted_read(runner);
	PagingCounts before = runner->pager.residents.counts;
	Wanted summary = {wanted, count};
	bool leads_on = runner->job->depth_first;

	for (uint32_t i = 0; i < count; i++)
	{
		const NodeSource *source = &sources[wanted[i]];

		GG_ASSERT(wanted[i] < runner->request->node_count && (i == 0 || wanted[i - 1] < wanted[i]));
		if (!(source->flags & GG_NODE_READY))
			missing[runner->missing_count++] = wanted[i];
		wanted_note(&summary, source);
		leads_on |= !(source->flags & GG_NODE_LEAF) || source->right != 0;
	}
	if (runner->missing_count > 0)
		return OUTCOME_MISSING;

	pager_begin(&runner->pager, sources, runner->exchange.base, &summary);
	while (pager_next_wave(&runner->pager, BUFFER(NODES), &runner->launch))
		level_launch(runner, ASIDE, GG_COUNT_ASIDE, GG_COUNT_FRONTIER);
	frontiers_swap(runner);
	QUEUE(zero, BUFFER(COUNTERS), GG_COUNT_ASIDE * sizeof(uint32_t), sizeof(uint32_t));
	runner->levels = leads_on ? runner->levels : 0;
	if (leads_on && runner->pager.residents.counts.evictions != before.evictions)
		nodes_send(runner);
	phase_end(runner, PHASE_PAGE_IN,
			  runner->pager.residents.counts.paged_bytes - before.paged_bytes);
	return OUTCOME_GO_ON;
}

/*
 * Pages in every node.  Depth-first traversals ask for their nodes one after another; where they
 * will visit most, this saves a pass for each.
 */
static Outcome
all_nodes_fetch(Runner *runner)
{
	const NodeSource *sources = request_sources(runner);
	const GgNode *nodes = runner->pinned[HOST_NODES].host;
	uint32_t *missing = (uint32_t *) (runner->exchange.base + runner->request->missing_at);
	uint32_t *wanted = runner->pinned[HOST_LIST].host;
	Wanted summary = {wanted};

	for (uint32_t i = 0; i < runner->request->node_count; i++)
		if (!(sources[i].flags & GG_NODE_READY))
			missing[runner->missing_count++] = i;
		else if (!(nodes[i].flags & GG_NODE_READY))
			wanted_note(&summary, &sources[wanted[summary.count++] = i]);
	if (runner->missing_count > 0)
		return OUTCOME_MISSING;
	if (summary.count == 0)
		return OUTCOME_GO_ON;
	QUEUE(finish, QUEUE_WORK);
	pager_begin(&runner->pager, sources, runner->exchange.base, &summary);
	while (pager_next_wave(&runner->pager, BUFFER(NODES), &runner->launch))
		continue;
	QUEUE(finish, QUEUE_WORK);
	nodes_send(runner);
	return OUTCOME_GO_ON;
}

/* Runs a job that uses no tree, in one launch. */
static Outcome
refine_pairs(Runner *runner)
{
	runner->reply.pairs = runner->request->probe_count;
	phase_end(runner, PHASE_UPLOAD, request_probe_bytes(runner->request));
	QUEUE(launch, QUEUE_WORK, job_kernel(&runner->request->query), runner->request->probe_count,
		  &runner->launch, (GpuBuffer[]){BUFFER(PROBES), BUFFER(HITS), BUFFER(COUNTERS), NULL});
	phase_end(runner, PHASE_KERNELS, 0);
	return counters_read(runner)[GG_COUNT_HITS] > runner->launch.hit_room ? OUTCOME_HITS_FULL
																		  : OUTCOME_DONE;
}

/* Makes one attempt at the request, with the present room for pairs. */
static Outcome
traverse(Runner *runner)
{
	Outcome outcome = OUTCOME_GO_ON;

	runner->levels =
		runner->request->levels < 1 || runner->job->depth_first ? 1 : runner->request->levels;
	runner->levels = runner->levels < MOST_LEVELS ? runner->levels : MOST_LEVELS;
	runner->reply.pairs = 0;
	arrays_reserve(runner);
	if (gpu_failed(runner->gpu))
		return OUTCOME_HITS_FULL;
	probes_send(runner);
	if (!attachments_gather(runner))
		return OUTCOME_LATE;
	if (!runner->job->uses_tree)
		return refine_pairs(runner);
	/* The host does its part while the probes cross the link. */
	runner->launch.frame =
		probes_frame(request_probes(runner), query_boxes(&runner->request->query), NULL,
					 runner->request->probe_count);
	nodes_send(runner);
	phase_end(runner, PHASE_UPLOAD, request_probe_bytes(runner->request));
	probes_seed(runner);
	if (runner->request->meets_all)
		outcome = all_nodes_fetch(runner);
	while (outcome == OUTCOME_GO_ON && (outcome = descend(runner)) == OUTCOME_GO_ON)
		outcome = pass(runner);
	return outcome;
}

/* Copies the results into the exchange, and returns the number of hits. */
static uint32_t
hits_read(Runner *runner)
{
	uint32_t count = ((const uint32_t *) runner->pinned[HOST_COUNTERS].host)[GG_COUNT_HITS];
	size_t bytes =
		request_result_bytes(runner->request) -
		(runner->job->depth_first ? 0 : (runner->launch.hit_room - count) * sizeof(GgHit));
	void *hits = runner->exchange.base + runner->request->hits_at;
	void *landing = runner->exchange.pinned
						? hits
						: pinned_array_reserve(runner->gpu, &runner->pinned[HOST_HITS], bytes);

	GG_ASSERT(count <= runner->launch.hit_room);
	QUEUE(download, landing, BUFFER(HITS), 0, bytes);
	QUEUE(finish, QUEUE_WORK);
	if (landing != hits && !gpu_failed(runner->gpu))
		memcpy(hits, landing, bytes);
	phase_end(runner, PHASE_DOWNLOAD, bytes);
	return count;
}

bool
request_is_valid(const Request *request, Exchange exchange)
{
	if (job_info(&request->query)->is_fused_join)
		return join_request_is_valid(request, exchange);
	return request->probe_count <= REQUEST_MOST_PROBES &&
		   (request->node_count > 0 || !job_info(&request->query)->uses_tree) &&
		   exchange_holds(exchange, request->probes_at, request_probe_bytes(request), 1) &&
		   exchange_holds(exchange, request->nodes_at, request->node_count, sizeof(NodeSource)) &&
		   exchange_holds(exchange, request->pieces_at, request->piece_count, sizeof(NodeSource)) &&
		   exchange_holds(exchange, request->missing_at, request->node_count, sizeof(uint32_t)) &&
		   exchange_holds(exchange, request->hits_at, request_result_bytes(request), 1);
}

/* Runs any request but a fused join's, and fills in the reply's status, counts and spans. */
static void
search_run(Runner *runner, const Request *request, Exchange exchange)
{
	Reply *reply = &runner->reply;
	Outcome outcome;

	runner->watch = stopwatch_start(request);
	runner->request = request;
	runner->job = job_info(&request->query);
	runner->exchange = exchange;
	runner->missing_count = 0;
	runner->launch.query = request->query;
	runner->launch.hit_room = request->hit_room;
	runner->launch.stack_room = dfs_stack_room(&request->query, request->levels);
	runner->launch.probe_count = request->probe_count;
	while (runner->launch.pair_room < 2 * request->probe_count)
		runner->launch.pair_room *= 2;

	while ((outcome = traverse(runner)) == OUTCOME_PAIRS_FULL &&
		   runner->launch.pair_room < MOST_PAIR_ROOM)
		runner->launch.pair_room *= 2;

	if (outcome == OUTCOME_DONE)
	{
		reply->status = REPLY_DONE;
		reply->count = hits_read(runner);
	}
	else if (outcome == OUTCOME_MISSING)
	{
		reply->status = REPLY_MISSING;
		reply->count = runner->missing_count;
	}
	else if (outcome == OUTCOME_LATE)
		reply->status = REPLY_LATE;
}

Reply
runner_run(Runner *runner, const Request *request, Exchange exchange)
{
	Reply *reply;
	size_t cache_pinned;

	GG_ASSERT(request_is_valid(request, exchange));
	reply = &runner->reply;
	cache_pinned = runner->pager.cache_pinned;
	*reply = (Reply){.status = REPLY_FULL, .before = runner->pager.residents.counts};
	runner->pager.residents.job++;
	if (job_info(&request->query)->is_fused_join)
		join_runner_run(&runner->joins, &runner->pager, job_kernel(&request->query), request,
						exchange, reply);
	else
		search_run(runner, request, exchange);
	reply->pinned_bytes = runner->pager.cache_pinned - cache_pinned;
	reply->after = runner->pager.residents.counts;
	return *reply;
}

bool
runner_must_compile(const Runner *runner, const Request *request)
{
	return job_info(&request->query)->is_fused_join && !runner->compiled[job_kind(&request->query)];
}

void
runner_compile(Runner *runner, const Request *request)
{
	join_kernel_compile(&runner->pager, job_kernel(&request->query));
	runner->compiled[job_kind(&request->query)] = true;
}

bool
runner_trim(Runner *runner, double now)
{
	return join_runner_trim(&runner->joins, runner->gpu, now);
}
