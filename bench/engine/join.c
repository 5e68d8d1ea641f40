/*
 * A fused join of points with 200 boxes, which counts the points and sums a column of theirs.
 *
 * `warm` is a request of 5 million probes whose images are resident.  `scan` is one of 256 MB whose
 * probe images are all new to a device that has room for 280 MB, as in a scan of a table ten times
 * that size.  Each is set against its floor: the kernels alone, or one plain upload of its bytes.
 */
#include "join.h"

#include <err.h>
#include <stdio.h>

#include "engine/clock.h"
#include "engine/packed_tree.h"
#include "median.h"
#include "support/join_rig.h"
#include "support/random.h"
#include "support/rig.h"

#define PROBES 9000000
#define PROBE_BYTES (sizeof(GgKeyRow) + sizeof(int32_t))
#define BOXES 200
#define COPIES 32
#define ROUNDS 11

static JoinSide
side_scatter(uint32_t count, float size)
{
	JoinSide side = {count, 1u << GG_ROW_BITS, must_alloc(count, sizeof(GgKeyRow))};

	side.inputs[0] = must_alloc(count, sizeof(int64_t));
	for (uint32_t i = 0; i < count; i++)
	{
		float x = (float) random_unit(), y = (float) random_unit();

		side.keys[i] = key_of_box(GG_KEY_BOX, (GgBox){x, y, x + size, y + size}, 0);
		side.inputs[0][i] = random_below(1000);
	}
	return side;
}

static void
join_load(JoinRig *rig, uint32_t probes)
{
	static const GgJoin join = {
		.test = GG_TEST_BOXES,
		.flags = GG_JOIN_FOLDS,
		.relation = GG_OVERLAPS,
		.operator_flags = GG_EXACT,
		.distance = -1,
		.scan_filter = GG_PASSES,
		.pair_filter = GG_PASSES,
		.group_key_count = 1,
		.fold_count = 2,
		.slot_count = 1 + BOXES,
		.slot_words = GG_COUNT_WORDS + GG_SUM_WORDS,
		.copies = COPIES,
		.input_kinds = {GG_INPUT_NARROW},
		.group_keys = {{1, GG_NO_INPUT}},
		.folds = {{GG_FOLD_COUNT, GG_NO_INPUT, .filter = GG_PASSES},
				  {GG_FOLD_SUM, .filter = GG_PASSES, .word = GG_COUNT_WORDS}},
	};
	JoinSide sides[GG_SIDES] = {side_scatter(probes, 0), side_scatter(BOXES, 0.07f)};

	join_rig_load(rig, &join, sides, HOME_CACHE);
	for (uint32_t side = 0; side < GG_SIDES; side++)
	{
		free(sides[side].keys);
		free(sides[side].inputs[0]);
	}
}

/* Returns a request's seconds.  Its sum must be that of the last one, unless *sum is 0. */
static double
request_time(JoinRig *rig, uint64_t *sum, Reply *reply)
{
	double began = clock_seconds(), seconds;
	uint64_t found = 0;

	*reply = runner_run(rig->runner, &rig->request, rig->exchange);
	seconds = clock_seconds() - began;
	gpu_check(rig->gpu);
	for (uint32_t word = 0; word < rig->request.join.table_words; word++)
		found += rig->shared->table[word];
	if (reply->status != REPLY_DONE || found == 0 || (*sum != 0 && found != *sum))
		errx(EXIT_FAILURE, "a join's answer is wrong");
	*sum = found;
	return seconds;
}

static void
row_print(const char *device, const char *name, const JoinRig *rig, double *seconds, double *floors)
{
	printf("%s,%s,%u,%.3f,%.3f\n", device, name, rig->request.probe_count,
		   median(seconds, ROUNDS) * 1e3, median(floors, ROUNDS) * 1e3);
}

static void
warm_bench(const char *device, JoinRig *rig)
{
	double seconds[ROUNDS], kernels[ROUNDS];
	uint64_t sum = 0;
	Reply reply;

	request_time(rig, &sum, &reply);
	for (int round = 0; round < ROUNDS; round++)
	{
		rig->request.traced = true;
		request_time(rig, &sum, &reply);
		for (const Span *span = reply.spans; span < reply.spans + reply.span_count; span++)
			if (span->phase == PHASE_KERNELS)
				kernels[round] = span->ended - span->began;
		rig->request.traced = false;
		seconds[round] = request_time(rig, &sum, &reply);
	}
	row_print(device, "warm", rig, seconds, kernels);
}

static void
scan_bench(const char *device, JoinRig *rig)
{
	Gpu gpu = rig->gpu;
	double seconds[ROUNDS], uploads[ROUNDS];
	PinnedArray from = {0};
	DeviceArray to = {0};
	uint64_t sum = 0;
	Reply reply;

	pinned_array_reserve(gpu, &from, rig->cache_used);
	device_array_reserve(gpu, &to, rig->cache_used);
	gpu_check(gpu);
	for (int round = 0; round < ROUNDS; round++)
	{
		double began = clock_seconds();

		gpu.backend->upload(gpu.device, QUEUE_WORK, to.buffer, 0, from.host, rig->cache_used);
		gpu.backend->finish(gpu.device, QUEUE_WORK);
		uploads[round] = clock_seconds() - began;

		/* The first two are the build side's. */
		for (uint32_t i = 2; i < rig->request.node_count; i++)
			rig->shared->sources[i].id = ++rig->last_id;
		seconds[round] = request_time(rig, &sum, &reply);
	}
	row_print(device, "scan", rig, seconds, uploads);
	pinned_array_free(gpu, &from);
	device_array_free(gpu, &to);
}

void
join_bench(char **devices, int device_count)
{
	uint32_t probes = getenv("GPUGIST_SMALL") != NULL ? PROBES / 200 : PROBES;
	size_t capacity = probes * PROBE_BYTES / 9 * 10;

	random_seed();
	printf("route,request,probes,ms,floor_ms\n");
	for (int i = 0; i < device_count; i++)
	{
		JoinRig rig = join_rig_create(gpu_open(devices[i]), capacity, capacity);

		join_load(&rig, probes);
		rig.request.probe_count = probes / 9 * 5;
		warm_bench(devices[i], &rig);
		rig.request.probe_count = probes;
		scan_bench(devices[i], &rig);
		join_rig_free(&rig);
	}
}
