/* Where the images of fused joins go on a device, and requests that end early or are not valid. */
#include "check.h"

#include <sys/socket.h>
#include <unistd.h>

#include "engine/clock.h"
#include "engine/packed_tree.h"
#include "support/join_rig.h"

#define KB (1u << 10)
#define MB (1u << 20)
#define BUILD_ROWS 1000
#define SEGMENT_ROWS 500

static uint32_t
probe_rows(void)
{
	return small_sizes_only() ? 20 * SEGMENT_ROWS : 100 * SEGMENT_ROWS;
}

/* Loads a join in which each row has one match, and adds its own number and that row's to a sum. */
static void
join_load(JoinRig *rig, ImageHome home)
{
	JoinSide sides[GG_SIDES] = {{probe_rows(), SEGMENT_ROWS}, {BUILD_ROWS, SEGMENT_ROWS}};
	const GgJoin join = {
		.test = GG_TEST_SPANS,
		.flags = GG_JOIN_FOLDS,
		.relation = GG_OVERLAPS,
		.operator_flags = GG_EXACT,
		.distance = -1,
		.scan_filter = GG_PASSES,
		.pair_filter = GG_PASSES,
		.fold_count = 2,
		.slot_count = 1,
		.slot_words = GG_SUM_WORDS,
		.copies = 1,
		.folds = {{GG_FOLD_SUM, 0, 0, GG_PASSES}, {GG_FOLD_SUM, GG_SIDE_INPUTS, 0, GG_PASSES}},
	};

	for (JoinSide *side = sides; side < sides + GG_SIDES; side++)
	{
		side->keys = must_alloc(side->count, sizeof(GgKeyRow));
		side->inputs[0] = must_alloc(side->count, sizeof(int64_t));
		for (uint32_t i = 0; i < side->count; i++)
		{
			int64_t at = (int64_t) (i % BUILD_ROWS) * 10;

			side->keys[i] = key_of_span(GG_KEY_SPAN, at, at, 0);
			side->inputs[0][i] = i;
		}
	}
	join_rig_load(rig, &join, sides, home);
	for (JoinSide *side = sides; side < sides + GG_SIDES; side++)
	{
		free(side->keys);
		free(side->inputs[0]);
	}
}

/* Runs the rig's request, which must be for whole segments, checks it, and returns its reply. */
static Reply
join_run(JoinRig *rig)
{
	Reply reply = join_rig_run(rig);
	uint32_t sum = 0;

	for (uint32_t i = 0; i < rig->request.probe_count; i++)
		sum += rig->request.join.first + i + (rig->request.join.first + i) % BUILD_ROWS;
	assert_int_equal(reply.status, REPLY_DONE);
	assert_int_equal(rig->shared->table[0], sum);
	assert_int_equal(reply.decided, rig->request.probe_count);
	return reply;
}

static uint64_t
paged_bytes(Reply reply)
{
	return reply.after.paged_bytes - reply.before.paged_bytes;
}

/* Returns the size of the first `count` sources. */
static uint64_t
sources_bytes(const JoinRig *rig, uint32_t count)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < count; i++)
		bytes += rig->shared->sources[i].bytes;
	return bytes;
}

/* The cache is pinned in steps of 16 MB, and the tree lies across the first. */
static void
a_warm_request_moves_no_image(void **state)
{
	JoinRig rig = join_rig_create(test_gpu(), 8 * MB, 20 * MB);

	rig.cache_used = 16 * MB - 4 * KB;
	for (ImageHome home = HOME_CACHE; home <= HOME_EXCHANGE_ONCE; home++)
	{
		Reply cold;

		join_load(&rig, home);
		cold = join_run(&rig);
		assert_int_equal(paged_bytes(cold), home == HOME_EXCHANGE_ONCE
												? 0
												: sources_bytes(&rig, rig.request.node_count));
		assert_int_equal(cold.after.evictions, 0);
		if (home == HOME_CACHE)
			memset(rig.cache + 15 * MB, 0, 5 * MB);
		assert_int_equal(paged_bytes(join_run(&rig)), 0);
	}
	join_rig_free(&rig);
}

static void
what_does_not_fit_is_sent_each_time(void **state)
{
	for (uint64_t capacity = 4 * KB; capacity <= 256 * KB; capacity *= 8)
	{
		JoinRig rig = join_rig_create(test_gpu(), capacity, 4 * MB);

		for (int join = 0; join < 2; join++)
		{
			Reply cold, warm;

			join_load(&rig, HOME_CACHE);
			cold = join_run(&rig);
			warm = join_run(&rig);
			assert_int_equal(paged_bytes(cold), sources_bytes(&rig, rig.request.node_count));
			assert_in_range(paged_bytes(cold) - paged_bytes(warm), capacity / 2, capacity);
			assert_true(warm.after.resident_bytes <= capacity);
			assert_int_equal(cold.after.evictions > 0, join > 0);
		}
		join_rig_free(&rig);
	}
}

/* The build side's images are wiped from the cache, so to copy one again would change the sum. */
static void
a_scan_of_ten_times_the_cap_leaves_the_build_side(void **state)
{
	JoinRig rig = join_rig_create(test_gpu(), 160 * KB, 4 * MB);
	uint32_t step = 0;

	join_load(&rig, HOME_CACHE);
	join_run(&rig);
	memset(rig.cache, 0, sources_bytes(&rig, 1 + BUILD_ROWS / SEGMENT_ROWS));
	for (uint32_t segments = 2; segments <= 20; segments = segments * 5 / 2)
	{
		step = segments * SEGMENT_ROWS;
		rig.request.probe_count = step;
		for (rig.request.join.first = 0; rig.request.join.first + step <= probe_rows();
			 rig.request.join.first += step)
			join_run(&rig);
	}
	join_rig_free(&rig);
}

static void
images_copied_after_the_backend_gave_up_are_not_used(void **state)
{
	JoinRig rig = join_rig_create(test_gpu(), 8 * MB, 4 * MB);
	char *intact;
	int sockets[2];
	Reply reply;

	join_load(&rig, HOME_CACHE);
	intact = memcpy(must_alloc(rig.cache_used, 1), rig.cache, rig.cache_used);
	memset(rig.cache, 0x7f, rig.cache_used);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
	close(sockets[1]);
	rig.exchange.socket = &sockets[0];
	reply = join_rig_run(&rig);
	assert_int_equal(reply.status, REPLY_LATE);
	assert_int_equal(reply.after.resident_bytes, 0);

	close(sockets[0]);
	rig.exchange.socket = NULL;
	memcpy(rig.cache, intact, rig.cache_used);
	join_run(&rig);
	free(intact);
	join_rig_free(&rig);
}

/* A back end of one compute unit, which counts the bytes that it allocates and its waits. */
static struct
{
	Backend backend;
	uint64_t allocated;
	uint32_t waits;
} meter;

static DeviceTraits
meter_traits(Device *device)
{
	DeviceTraits traits = test_gpu().backend->traits(device);

	traits.compute_units = 1;
	return traits;
}

static GpuBuffer
meter_alloc(Device *device, size_t bytes)
{
	meter.allocated += bytes;
	return test_gpu().backend->alloc(device, bytes);
}

static void
meter_finish(Device *device, Queue queue)
{
	meter.waits++;
	test_gpu().backend->finish(device, queue);
}

static Gpu
meter_gpu(void)
{
	meter.backend = *test_gpu().backend;
	meter.backend.traits = meter_traits;
	meter.backend.alloc = meter_alloc;
	meter.backend.finish = meter_finish;
	return (Gpu){&meter.backend, test_gpu().device};
}

static void
a_late_request_keeps_only_the_images_that_it_sent(void **state)
{
	JoinRig rig = join_rig_create(meter_gpu(), 8 * MB, 4 * MB);
	Reply late;

	join_load(&rig, HOME_CACHE);
	rig.request.most_seconds = 1e-9;
	late = join_rig_run(&rig);
	assert_int_equal(late.status, REPLY_LATE);
	rig.request.most_seconds = 0;
	assert_int_equal(paged_bytes(late) + paged_bytes(join_run(&rig)),
					 sources_bytes(&rig, rig.request.node_count));

	rig.request.probe_count = 10 * SEGMENT_ROWS;
	meter.waits = meter.allocated = 0;
	join_run(&rig);
	assert_int_equal(meter.waits, 1);
	assert_int_equal(meter.allocated, 0);
	join_rig_free(&rig);
}

static void
a_large_work_buffer_is_given_back(void **state)
{
	JoinRig rig;

	if (small_sizes_only())
		skip();
	rig = join_rig_create(meter_gpu(), MB, 72 * MB);
	join_load(&rig, HOME_CACHE);
	rig.shared->sources[0].bytes = 70 * MB;
	join_run(&rig);
	assert_true(runner_trim(rig.runner, clock_seconds()));
	meter.allocated = 0;
	join_run(&rig);
	assert_int_equal(meter.allocated, 0);
	assert_false(runner_trim(rig.runner, clock_seconds() + 60));
	join_run(&rig);
	assert_true(meter.allocated > 70 * MB);
	join_rig_free(&rig);
}

static void
a_traced_request_times_its_phases(void **state)
{
	static const Phase phases[] = {PHASE_UPLOAD, PHASE_PAGE_IN, PHASE_KERNELS, PHASE_DOWNLOAD};
	JoinRig rig = join_rig_create(test_gpu(), 8 * MB, 4 * MB);
	Reply reply;

	join_load(&rig, HOME_CACHE);
	rig.request.traced = true;
	reply = join_run(&rig);
	assert_int_equal(reply.span_count, LENGTH(phases));
	for (uint32_t i = 0; i < LENGTH(phases); i++)
		assert_true(reply.spans[i].phase == phases[i] &&
					reply.spans[i].began < reply.spans[i].ended);
	assert_int_equal(reply.spans[1].bytes, paged_bytes(reply));
	assert_int_equal(join_run(&rig).span_count, LENGTH(phases) - 1);
	join_rig_free(&rig);
}

static void
a_request_that_reaches_outside_its_arrays_is_not_valid(void **state)
{
	JoinRig rig = join_rig_create(test_gpu(), MB, MB);
	Request *request = &rig.request;
	JoinExchange *shared = rig.shared;
	uint32_t *const too_large[] = {&request->probe_count,
								   &request->join.first,
								   &request->hit_room,
								   &request->join.join_bytes,
								   &request->join.table_words,
								   &request->join.mark_count,
								   &request->node_count,
								   &shared->sources[1].bytes,
								   &shared->join.segment_counts[1],
								   &shared->join.slot_count,
								   &shared->segments[1].first,
								   (uint32_t *) &shared->join.tree,
								   (uint32_t *) &shared->segments[1].links[2]};

	join_load(&rig, HOME_EXCHANGE);
	for (uint32_t i = 0; i < LENGTH(too_large); i++)
	{
		assert_true(request_is_valid(request, rig.exchange));
		*too_large[i] += 1u << 28;
		assert_false(request_is_valid(request, rig.exchange));
		*too_large[i] -= 1u << 28;
	}
	shared->join.flags |= GG_JOIN_MARKS(GG_PROBE_SIDE);
	request->probe_count = request->join.mark_count = 1;
	assert_false(request_is_valid(request, rig.exchange));
	request->join.mark_count = SEGMENT_ROWS;
	assert_true(request_is_valid(request, rig.exchange));
	join_rig_free(&rig);
}

/* Holds `count` images with ids from `first` on, and returns how many of them are new. */
static uint32_t
images_hold(Residents *residents, uint64_t first, const uint32_t *sizes, uint32_t count)
{
	Holding *holdings = must_alloc(count, sizeof(Holding));
	uint32_t new_count = 0;

	for (uint32_t i = 0; i < count; i++)
		holdings[i].source = (NodeSource){.id = first + i, .bytes = sizes[i]};
	residents->wave += 2;
	residents_hold(residents, holdings, count);
	for (const Holding *a = holdings; a < holdings + count; a++)
	{
		new_count += !a->is_resident || a->is_new;
		assert_true(!a->is_resident || a->offset + a->source.bytes <= residents->capacity);
		for (const Holding *b = holdings; b < a && a->is_resident; b++)
			assert_true(!b->is_resident || a->offset >= b->offset + b->source.bytes ||
						b->offset >= a->offset + a->source.bytes);
	}
	free(holdings);
	return new_count;
}

static void
a_large_image_evicts_no_more_small_ones_than_it_must(void **state)
{
	Residents residents;

	assert_true(residents_init(&residents, 16 * MB));
	for (uint64_t id = 1; id <= 16 * MB / (4 * KB); id++)
		images_hold(&residents, id, (uint32_t[]){4 * KB}, 1);
	for (uint64_t id = 1; id <= 16 * MB / (4 * KB); id++)
		residents_find(&residents, id);
	for (int run = 0; run < 2; run++)
		assert_int_equal(images_hold(&residents, 1 << 20, (uint32_t[]){5 * MB}, 1), run == 0);
	assert_int_equal(residents.counts.evictions, 5 * MB / (4 * KB));
	residents_free(&residents);
}

/* Each list shares some images with those before it, which may lie anywhere. */
static void
any_list_that_fits_is_soon_all_resident(void **state)
{
	static uint32_t sizes[4000];
	Residents residents;

	assert_true(residents_init(&residents, 4 * MB));
	for (uint32_t i = 0; i < LENGTH(sizes); i++)
		sizes[i] = GG_ROW_BYTES * (1 + random_below(i % 40 == 0 ? 30000 : 1u << random_below(10)));
	for (uint32_t step = 0, first = 0; step < 500; step++)
	{
		uint32_t count = 0, runs = 0;

		first = (first + LENGTH(sizes) - 60 + random_below(130)) % LENGTH(sizes);
		for (uint64_t bytes = 0; first + count < LENGTH(sizes) &&
								 (bytes += arena_rounded(sizes[first + count])) <= 4 * MB;)
			count++;
		while (images_hold(&residents, 1 + first, sizes + first, count) > 0)
			assert_true(++runs <= 2);
	}
	residents_free(&residents);
}

RUN_TESTS(cmocka_unit_test(a_warm_request_moves_no_image),
		  cmocka_unit_test(what_does_not_fit_is_sent_each_time),
		  cmocka_unit_test(a_scan_of_ten_times_the_cap_leaves_the_build_side),
		  cmocka_unit_test(images_copied_after_the_backend_gave_up_are_not_used),
		  cmocka_unit_test(a_late_request_keeps_only_the_images_that_it_sent),
		  cmocka_unit_test(a_large_work_buffer_is_given_back),
		  cmocka_unit_test(a_traced_request_times_its_phases),
		  cmocka_unit_test(a_request_that_reaches_outside_its_arrays_is_not_valid),
		  cmocka_unit_test(a_large_image_evicts_no_more_small_ones_than_it_must),
		  cmocka_unit_test(any_list_that_fits_is_soon_all_resident))
