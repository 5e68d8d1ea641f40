/*
 * A join's probes are run in launches that each fill the device a few times over.  While one runs,
 * the images of the next cross the link.  The host waits for the first launch, and from its time
 * knows how many more it can queue before it must look at the clock again.
 */
#include "service/join_runner.h"

#include <math.h>
#include <string.h>

#include "service/stopwatch.h"

#define THREADS_A_UNIT 8192 /* in one launch; a large GPU has over a hundred compute units */
#define SECONDS_BETWEEN_CHECKS 0.05
#define MOST_LAUNCHES_BETWEEN_CHECKS 8

#define LARGE_ARRAY ((size_t) 64 << 20)
#define SECONDS_TO_KEEP_LARGE 30

/* The request under way. */
typedef struct JoinRun
{
	JoinRunner *runner;
	Pager *pager;
	Gpu gpu;
	const Request *request;
	Exchange exchange;
	Reply *reply;
	Stopwatch watch;
} JoinRun;

#define BUFFER(which) (run->runner->arrays[which].buffer)
#define QUEUE(operation, ...) run->gpu.backend->operation(run->gpu.device, __VA_ARGS__)

/* Returns the number after that of the segment's last row. */
static uint64_t
segment_end(const GgSegment *segment)
{
	return (uint64_t) segment->first + segment->count;
}

/* Checks that a side's rows are numbered without gaps, and that its links name sources. */
static bool
side_is_valid(const GgJoin *join, uint32_t side, uint32_t source_count)
{
	const GgSegment *segments = join_segments(join, side);

	for (uint32_t i = 0; i < join->segment_counts[side]; i++)
	{
		if (segments[i].count > 1u << GG_ROW_BITS || segment_end(&segments[i]) > UINT32_MAX ||
			(i > 0 && segments[i].first != segment_end(&segments[i - 1])))
			return false;
		for (uint32_t link = 0; link < GG_LINKS; link++)
			if (segments[i].links[link] > source_count)
				return false;
	}
	return true;
}

static bool
marks_cover(const JoinRequest *request, const GgSegment *first, const GgSegment *last)
{
	return request->first_mark <= first->first &&
		   segment_end(last) <= (uint64_t) request->first_mark + request->mark_count;
}

/* Keys are not in the order of their rows, so a probe may mark any row of its segment. */
static bool
probes_are_valid(const Request *request, const GgJoin *join)
{
	const GgSegment *probes = join_segments(join, GG_PROBE_SIDE);
	const GgSegment *builds = join_segments(join, GG_BUILD_SIDE);
	uint32_t build_count = join->segment_counts[GG_BUILD_SIDE];
	uint32_t first = request->join.first;
	uint64_t end = (uint64_t) first + request->probe_count;

	if (request->probe_count == 0)
		return true;
	return join->segment_counts[GG_PROBE_SIDE] > 0 && first >= probes->first &&
		   end <= segment_end(builds - 1) &&
		   (!(join->flags & GG_JOIN_MARKS(GG_PROBE_SIDE)) ||
			marks_cover(&request->join, &probes[segment_at(join, first)],
						&probes[segment_at(join, (uint32_t) end - 1)])) &&
		   (!(join->flags & GG_JOIN_MARKS(GG_BUILD_SIDE)) || build_count == 0 ||
			marks_cover(&request->join, builds, &builds[build_count - 1]));
}

static bool
table_is_valid(const Request *request, const GgJoin *join)
{
	return !(join->flags & GG_JOIN_FOLDS) || (join->flags & GG_JOIN_ONLY_MARKS) ||
		   (join->copies > 0 && (uint64_t) join->slot_count * join->slot_words <=
									request->join.table_words / join->copies);
}

static bool
join_is_valid(const Request *request, const GgJoin *join)
{
	const uint32_t *counts = join->segment_counts;

	return counts[GG_PROBE_SIDE] <= GG_MOST_SEGMENTS && counts[GG_BUILD_SIDE] <= GG_MOST_SEGMENTS &&
		   request->join.join_bytes >=
			   sizeof(GgJoin) +
				   (counts[GG_PROBE_SIDE] + counts[GG_BUILD_SIDE]) * sizeof(GgSegment) &&
		   join->tree != 0 && join->tree <= request->node_count &&
		   side_is_valid(join, GG_PROBE_SIDE, request->node_count) &&
		   side_is_valid(join, GG_BUILD_SIDE, request->node_count) &&
		   probes_are_valid(request, join) && table_is_valid(request, join);
}

bool
join_request_is_valid(const Request *request, Exchange exchange)
{
	const JoinRequest *join = &request->join;
	const NodeSource *sources;

	if (join->join_bytes < sizeof(GgJoin) || request->probes_at % _Alignof(GgJoin) != 0 ||
		!exchange_holds(exchange, request->probes_at, join->join_bytes, 1) ||
		!exchange_holds(exchange, request->nodes_at, request->node_count, sizeof(NodeSource)) ||
		!exchange_holds(exchange, join->table_at, join->table_words, sizeof(uint32_t)) ||
		!exchange_holds(exchange, join->marks_at, join->mark_count, 1) ||
		!exchange_holds(exchange, request->hits_at, request->hit_room, sizeof(GgJoinPair)))
		return false;
	sources = (const NodeSource *) (exchange.base + request->nodes_at);
	for (uint32_t i = 0; i < request->node_count; i++)
		if ((sources[i].flags & SOURCE_PRIVATE) &&
			!exchange_holds(exchange, sources[i].offset, sources[i].bytes, 1))
			return false;
	return join_is_valid(request, (const GgJoin *) (exchange.base + request->probes_at));
}

/* Reserves the device's buffers, sends the join, and clears its results.  It clears whole words. */
static void
buffers_prepare(JoinRun *run)
{
	JoinRunner *runner = run->runner;
	const JoinRequest *join = &run->request->join;
	size_t first_mark = join->first_mark & ~3u;
	const size_t bytes[JOIN_ARRAYS] = {
		[JOIN_WORK] = runner->images.work_bytes,
		[JOIN_TABLE] = join->table_words * sizeof(uint32_t),
		[JOIN_MARKS] = ((size_t) join->first_mark + join->mark_count + 3) & ~(size_t) 3,
		[JOIN_PAIRS] = run->request->hit_room * sizeof(GgJoinPair),
		[JOIN_COUNTERS] = GG_JOIN_COUNTERS * sizeof(uint32_t),
	};

	for (int i = 0; i < JOIN_ARRAYS; i++)
	{
		device_array_reserve(run->gpu, &runner->arrays[i], bytes[i]);
		if (bytes[i] > LARGE_ARRAY / 2)
			runner->needed_at[i] = run->watch.began;
	}
	QUEUE(upload, QUEUE_WORK, BUFFER(JOIN_WORK), 0, runner->join.host, join->join_bytes);
	QUEUE(zero, BUFFER(JOIN_COUNTERS), 0, bytes[JOIN_COUNTERS]);
	if (join->table_words > 0)
		QUEUE(zero, BUFFER(JOIN_TABLE), 0, bytes[JOIN_TABLE]);
	if (join->mark_count > 0)
		QUEUE(zero, BUFFER(JOIN_MARKS), first_mark, bytes[JOIN_MARKS] - first_mark);
	stopwatch_end_phase(&run->watch, run->gpu, run->reply, PHASE_UPLOAD, join->join_bytes);
}

/* Waits for the queue, and reads the first `count` counters.  Returns whether the pairs fit. */
static bool
counters_read(JoinRun *run, uint32_t count)
{
	uint32_t *counters = run->runner->counters.host;

	QUEUE(download, counters, BUFFER(JOIN_COUNTERS), 0, count * sizeof(uint32_t));
	QUEUE(finish, QUEUE_WORK);
	return !gpu_failed(run->gpu) && counters[GG_JOIN_COUNT_PAIRS] <= run->request->hit_room;
}

/* Queues the copies that the first `count` of the request's probes need, if there are any. */
static void
images_send(JoinRun *run, uint32_t count)
{
	if (count > 0)
		join_images_send(&run->runner->images,
						 segment_at(run->runner->join.host, run->request->join.first + count - 1),
						 BUFFER(JOIN_WORK));
}

/* A traced request copies all before its first launch, so that each phase has a time of its own. */
static void
images_send_traced(JoinRun *run)
{
	images_send(run, run->request->probe_count);
	if (run->runner->images.sent_bytes == 0)
		return;
	QUEUE(finish, QUEUE_PAGING);
	stopwatch_end_phase(&run->watch, run->gpu, run->reply, PHASE_PAGE_IN,
						run->runner->images.sent_bytes);
}

/* Returns how many probes the launches before this one have.  All are of about one size. */
static uint32_t
probes_before(uint32_t probe_count, uint32_t launch, uint32_t launches)
{
	return (uint32_t) ((uint64_t) probe_count * launch / launches);
}

/* Queues all the launches, and returns REPLY_DONE; or returns why it stopped sooner. */
static ReplyStatus
probes_launch(JoinRun *run, KernelId kernel)
{
	const Request *request = run->request;
	uint32_t count = request->probe_count;
	uint32_t most = run->pager->traits.compute_units * THREADS_A_UNIT;
	uint32_t launches = count / most + (count % most != 0);
	uint32_t next_check = 1;
	double began = clock_seconds();

	if (launches > 0)
		images_send(run, probes_before(count, 1, launches));
	for (uint32_t done = 0; done < launches;)
	{
		uint32_t first = probes_before(count, done, launches);
		GgLaunch launch = {.first = request->join.first + first,
						   .count = probes_before(count, done + 1, launches) - first,
						   .pair_room = request->hit_room};

		if (!join_images_await(&run->runner->images))
			return REPLY_LATE;
		QUEUE(launch, QUEUE_WORK, kernel, launch.count, &launch,
			  (GpuBuffer[]){run->pager->images.buffer, BUFFER(JOIN_WORK), BUFFER(JOIN_TABLE),
							BUFFER(JOIN_MARKS), BUFFER(JOIN_PAIRS), BUFFER(JOIN_COUNTERS), NULL});
		if (++done == launches)
			break;
		images_send(run, probes_before(count, done + 1, launches));
		if (done < next_check)
			continue;
		if (!counters_read(run, GG_JOIN_COUNT_PAIRS + 1))
			return REPLY_FULL;
		if (stopwatch_is_late(&run->watch) || exchange_is_abandoned(run->exchange))
			return REPLY_LATE;
		next_check += (uint32_t) fmin(1 + SECONDS_BETWEEN_CHECKS * done / (clock_seconds() - began),
									  MOST_LAUNCHES_BETWEEN_CHECKS);
	}
	stopwatch_end_phase(&run->watch, run->gpu, run->reply, PHASE_KERNELS, 0);
	return REPLY_DONE;
}

static uint64_t
count_read(const uint32_t words[GG_COUNT_WORDS])
{
	return (uint64_t) words[1] << 32 | words[0];
}

static void
result_download(JoinRun *run, uint64_t at, JoinArray array, size_t offset, size_t bytes)
{
	if (bytes > 0)
		QUEUE(download, run->exchange.base + at, BUFFER(array), offset, bytes);
}

/* Only a request that has listed pairs waits twice. */
static ReplyStatus
results_read(JoinRun *run)
{
	const JoinRequest *join = &run->request->join;
	const uint32_t *counters = run->runner->counters.host;
	size_t table_bytes = join->table_words * sizeof(uint32_t);
	Reply *reply = run->reply;

	result_download(run, join->table_at, JOIN_TABLE, 0, table_bytes);
	result_download(run, join->marks_at, JOIN_MARKS, join->first_mark, join->mark_count);
	if (!counters_read(run, GG_JOIN_COUNTERS))
		return REPLY_FULL;
	reply->count = counters[GG_JOIN_COUNT_PAIRS];
	result_download(run, run->request->hits_at, JOIN_PAIRS, 0, reply->count * sizeof(GgJoinPair));
	for (uint32_t at = GG_JOIN_COUNT_TOTALS; at < GG_JOIN_COUNTERS; at += 2 * GG_COUNT_WORDS)
	{
		reply->pairs += count_read(&counters[at]);
		reply->decided += count_read(&counters[at + GG_COUNT_WORDS]);
	}
	if (reply->count > 0)
		QUEUE(finish, QUEUE_WORK);
	stopwatch_end_phase(&run->watch, run->gpu, reply, PHASE_DOWNLOAD,
						table_bytes + join->mark_count + reply->count * sizeof(GgJoinPair));
	return REPLY_DONE;
}

void
join_runner_run(JoinRunner *runner, Pager *pager, KernelId kernel, const Request *request,
				Exchange exchange, Reply *reply)
{
	Gpu gpu = pager->gpu;
	JoinRun run = {runner, pager, gpu, request, exchange, reply, stopwatch_start(request)};
	GgJoin *join = pinned_array_reserve(gpu, &runner->join, request->join.join_bytes);

	reply->status = REPLY_LATE;
	pinned_array_reserve(gpu, &runner->counters, GG_JOIN_COUNTERS * sizeof(uint32_t));
	if (gpu_failed(gpu))
		return;
	memcpy(join, exchange.base + request->probes_at, request->join.join_bytes);
	if (!join_images_place(&runner->images, pager, request, exchange, join))
		return;
	buffers_prepare(&run);
	if (request->traced)
		images_send_traced(&run);
	reply->status = probes_launch(&run, kernel);
	if (reply->status == REPLY_DONE)
		reply->status = results_read(&run);
	join_images_end(&runner->images);
	if (reply->status != REPLY_DONE)
		gpu.backend->finish(gpu.device, QUEUE_WORK);
}

/* PoCL compiles a kernel once for small launches, and once more for large ones. */
void
join_kernel_compile(const Pager *pager, KernelId kernel)
{
	Gpu gpu = pager->gpu;
	GpuBuffer unused = pager->images.buffer;
	const GpuBuffer buffers[] = {unused, unused, unused, unused, unused, unused, NULL};

	gpu.backend->launch(gpu.device, QUEUE_WORK, kernel, GG_GROUP, &(GgLaunch){0}, buffers);
	gpu.backend->launch(gpu.device, QUEUE_WORK, kernel,
						pager->traits.compute_units * THREADS_A_UNIT, &(GgLaunch){0}, buffers);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
}

bool
join_runner_trim(JoinRunner *runner, Gpu gpu, double now)
{
	bool keeps_large = false;

	for (int i = 0; i < JOIN_ARRAYS; i++)
	{
		if (runner->arrays[i].bytes > LARGE_ARRAY &&
			now > runner->needed_at[i] + SECONDS_TO_KEEP_LARGE)
			device_array_free(gpu, &runner->arrays[i]);
		keeps_large |= runner->arrays[i].bytes > LARGE_ARRAY;
	}
	return keeps_large;
}

void
join_runner_free(JoinRunner *runner, Gpu gpu)
{
	for (int i = 0; i < JOIN_ARRAYS; i++)
		device_array_free(gpu, &runner->arrays[i]);
	pinned_array_free(gpu, &runner->join);
	pinned_array_free(gpu, &runner->counters);
	join_images_free(&runner->images);
}
