/* Each primitive against the plain way of doing its job, on each CPU variant and on a device. */
#include <math.h>
#include <sys/mman.h>

#include "check.h"
#include "engine/image.h"
#include "engine/order.h"

#define GUARD 0xa5a5a5a5u
#define GUARD_WORDS 64

static const uint32_t sizes[] = {0,    1,    2,    15,   16,   17,    127,
								 1023, 1024, 1025, 2048, 4099, 70001, 1100003};

#define EACH_SIZE                                                                                  \
	for (uint32_t place = 0, size = sizes[0];                                                      \
		 place < LENGTH(sizes) - (small_sizes_only() ? 2 : 0);                                     \
		 size = sizes[++place % LENGTH(sizes)])

static float
awkward_float(void)
{
	static const float odd[] = {0.0f, -0.0f, INFINITY, -INFINITY, NAN, 1e-42f, -1e-42f};

	return random_below(8) == 0 ? odd[random_below(LENGTH(odd))] : (float) random_below(7) - 3;
}

static GgBox
random_probe(void)
{
	float x = (float) random_below(1000), y = (float) random_below(1000);

	return (GgBox){x, y, x + 1, y + 1};
}

static void
test_and_compact_keep_the_lanes_that_reach(void **state)
{
	enum
	{
		BLOCKS = 64,
		STEPS = 300
	};
	static GgBlock blocks[BLOCKS];
	static uint32_t steps[STEPS], expected[STEPS * GG_LANES], passed[(STEPS + 1) * GG_LANES + 1];
	Visit visits[8];

	for (uint32_t count = 0; count < STEPS; count += 1 + count / 4)
	{
		uint32_t total = 0;

		for (size_t i = 0; i < 4 * GG_LANES * BLOCKS; i++)
			((float *) blocks)[i] = awkward_float();
		for (size_t i = 0; i < LENGTH(visits); i++)
			visits[i] = (Visit){
				{(float) random_below(4), (float) random_below(4), -(float) random_below(4), 0},
				{NULL, blocks},
				.nan_lanes = i % 2 ? UINT32_MAX : 0};
		for (uint32_t i = 0; i < count; i++)
		{
			uint32_t visit = random_below(LENGTH(visits)), block = random_below(BLOCKS);
			const GgBlock *b = &blocks[block];
			GgBox to = visits[visit].limits;

			steps[i] = step_make(visit, block);
			for (uint32_t j = 0; j < GG_LANES; j++)
				if ((b->xlo[j] <= to.xlo && b->ylo[j] <= to.ylo && b->xhi[j] >= to.xhi &&
					 b->yhi[j] >= to.yhi) ||
					(visit % 2 && isnan(b->xlo[j])))
					expected[total++] = step_make(visit, block * GG_LANES + j);
		}
		for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		{
			passed[total + GG_LANES] = GUARD;
			assert_int_equal(variant->test(visits, TIER_ENTRIES, count % 2, steps, count, passed),
							 total);
			assert_memory_equal(passed, expected, total * sizeof(uint32_t));
			assert_int_equal(passed[total + GG_LANES], GUARD);
		}
	}
}

static int
item_compare(const void *a, const void *b)
{
	return (*(const uint64_t *) a > *(const uint64_t *) b) -
		   (*(const uint64_t *) a < *(const uint64_t *) b);
}

static void
group_is_a_stable_sort(void **state)
{
	EACH_SIZE
	{
		for (unsigned bits = 0; bits <= 32; bits += size < 5000 ? 1 : 16)
		{
			uint64_t *items = must_alloc(size, 2 * sizeof(uint64_t));
			uint64_t *expected = must_alloc(size, sizeof(uint64_t));

			for (uint32_t i = 0; i < size; i++)
				expected[i] = items[i] = keyed_item((uint32_t) ldexp(random_unit(), (int) bits), i);
			qsort(expected, size, sizeof(uint64_t), item_compare);
			assert_memory_equal(items_group(items, size, bits), expected, size * sizeof(uint64_t));
			free(items);
			free(expected);
		}
	}
}

/* Each probe once, along the curve. */
static void
assert_ordered(const GgBox *probes, const uint32_t *ids, uint32_t count)
{
	GgFrame frame = probes_frame(probes, 1, NULL, count);
	bool *seen = must_alloc(count, sizeof(bool));
	double travel = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		assert_true(ids[i] < count && !seen[ids[i]]);
		seen[ids[i]] = true;
		if (i > 0 && count > 100)
		{
			assert_true(box_curve_key(frame, probes[ids[i - 1]]) <=
						box_curve_key(frame, probes[ids[i]]));
			travel += fabsf(probes[ids[i]].xlo - probes[ids[i - 1]].xlo) +
					  fabsf(probes[ids[i]].ylo - probes[ids[i - 1]].ylo);
		}
	}
	/* In random order a step would be 667 long. */
	assert_true(travel <= 250.0 * count);
	free(seen);
}

static GgBox *
random_probes(uint32_t count)
{
	GgBox *probes = must_alloc(count, sizeof(GgBox));

	for (uint32_t i = 0; i < count; i++)
		probes[i] = random_probe();
	return probes;
}

static void
order_follows_the_curve(void **state)
{
	EACH_SIZE
	{
		GgBox *probes = random_probes(size);
		uint32_t *ids = must_alloc(size, sizeof(uint32_t));
		uint64_t *scratch = must_alloc(size, 2 * sizeof(uint64_t));

		for (uint32_t i = 0; i < size; i++)
			ids[i] = i;
		probes_order(probes, 1, ids, size, scratch);
		assert_ordered(probes, ids, size);
		free(probes);
		free(ids);
		free(scratch);
	}
}

static void
an_image_keeps_each_entry_within_its_bounds(void **state)
{
	static GgBox boxes[GG_MOST_ENTRIES];
	static GgTarget targets[GG_MOST_ENTRIES];
	static uint64_t keys[GG_MOST_ENTRIES];

	for (uint32_t count = 0; count <= GG_MOST_ENTRIES; count += 1 + count / 9)
	{
		char *memory = must_alloc(image_bytes(count, sizeof(uint64_t)) + 1, 1);
		GgNode node = {.image = (uintptr_t) memory, .count = count};
		bool seen[GG_MOST_ENTRIES] = {false};

		for (uint32_t i = 0; i < count; i++)
		{
			boxes[i] = count % 2 ? random_probe()
								 : (GgBox){awkward_float(), awkward_float(), awkward_float(),
										   awkward_float()};
			targets[i] = (GgTarget){i, 1};
			keys[i] = ~(uint64_t) i;
		}
		image_build((GgBlock *) memory,
					&(ImageEntries){count, sizeof(uint64_t), boxes, targets, (char *) keys});
		assert_int_equal(memory[image_bytes(count, sizeof(uint64_t))], 0);
		for (uint32_t i = 0; i < count; i++)
		{
			uint32_t from = image_targets(node_image(&node), count, GG_PLANE_ROWS)[i].block;
			GgBox box = node_entry_box(&node, i);

			assert_false(seen[from]);
			seen[from] = true;
			assert_memory_equal(node_entry_key(&node, i, sizeof(uint64_t)), &keys[from],
								sizeof(uint64_t));
			if (isunordered(boxes[from].xlo, boxes[from].xhi) ||
				isunordered(boxes[from].ylo, boxes[from].yhi))
				assert_true(isnan(box.xlo) && isnan(box.ylo) && isnan(box.xhi) && isnan(box.yhi));
			else
			{
				assert_memory_equal(&box, &boxes[from], sizeof(box));
				assert_true(
					box_encloses(block_lane(node_image(&node) + i / 256, i / 16 % 16), box));
			}
		}
		free(memory);
	}
}

/* A buffer of `count` words, then guard words; `words` may be NULL. */
static GpuBuffer
buffer_of(const void *words, uint32_t count)
{
	Gpu gpu = test_gpu();
	size_t bytes = (count + GUARD_WORDS) * sizeof(uint32_t);
	GpuBuffer buffer = gpu.backend->alloc(gpu.device, bytes);
	char *host = memset(must_alloc(bytes, 1), GUARD & 0xff, bytes);

	if (words != NULL)
		memcpy(host, words, count * sizeof(uint32_t));
	gpu.backend->upload(gpu.device, QUEUE_WORK, buffer, 0, host, bytes);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	free(host);
	return buffer;
}

/* Frees the buffer and returns its words, once its guard is seen to be whole. */
static uint32_t *
buffer_take(GpuBuffer buffer, uint32_t count)
{
	Gpu gpu = test_gpu();
	uint32_t *words = must_alloc(count + GUARD_WORDS, sizeof(uint32_t));

	gpu.backend->download(gpu.device, words, buffer, 0, (count + GUARD_WORDS) * sizeof(uint32_t));
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	gpu.backend->release(gpu.device, buffer);
	gpu_check(gpu);
	for (uint32_t i = 0; i < GUARD_WORDS; i++)
		assert_int_equal(words[count + i], GUARD);
	return words;
}

static void
device_order_follows_the_curve(void **state)
{
	Gpu gpu = test_gpu();

	EACH_SIZE
	{
		/* The smallest sort is as slow as any, as it sums a counter for every key. */
		if (small_sizes_only() && size != 1025)
			continue;

		GgBox *probes = random_probes(size);
		GpuBuffer buffers[] = {buffer_of(probes, 4 * size), buffer_of(NULL, size),
							   buffer_of(NULL, size), NULL};
		GpuBuffer sorted = buffer_of(NULL, size);
		uint32_t *ids;

		gpu.backend->launch(
			gpu.device, QUEUE_WORK, KERNEL_gg_curve_keys, size,
			&(GgLaunch){.frame = probes_frame(probes, 1, NULL, size), .count = size}, buffers);
		gpu.backend->sort(gpu.device, buffers[1], buffers[2], sorted, size);
		ids = buffer_take(sorted, size);
		assert_ordered(probes, ids, size);
		for (int i = 0; i < 3; i++)
			free(buffer_take(buffers[i], i == 0 ? 4 * size : size));
		free(ids);
		free(probes);
	}
}

static void
device_scan_sums_what_comes_before(void **state)
{
	Gpu gpu = test_gpu();

	EACH_SIZE
	{
		uint32_t *words = must_alloc(size, sizeof(uint32_t));
		GpuBuffer in, out = buffer_of(NULL, size);
		uint32_t *sums;

		for (uint32_t i = 0; i < size; i++)
			words[i] = random_below(1000);
		in = buffer_of(words, size);
		gpu.backend->scan(gpu.device, in, out, size);
		sums = buffer_take(out, size);
		for (uint32_t i = 0, sum = 0; i < size; sum += words[i++])
			assert_int_equal(sums[i], sum);
		free(buffer_take(in, size));
		free(sums);
		free(words);
	}
}

static void
device_compact_lists_the_set_flags(void **state)
{
	Gpu gpu = test_gpu();

	EACH_SIZE
	{
		uint32_t *flags = must_alloc(size + GG_COUNTERS, sizeof(uint32_t));
		GpuBuffer list = buffer_of(NULL, size), counters = buffer_of(flags, GG_COUNTERS), in;
		uint32_t *places, *counts, listed = 0;

		for (uint32_t i = 0; i < size; i++)
			flags[i] = random_below(2);
		in = buffer_of(flags, size);
		gpu.backend->compact(gpu.device, in, list, counters, size);
		places = buffer_take(list, size);
		counts = buffer_take(counters, GG_COUNTERS);
		for (uint32_t i = 0; i < size; i++)
			if (flags[i])
				assert_int_equal(places[listed++], i);
		assert_int_equal(counts[GG_COUNT_WANTED], listed);
		free(buffer_take(in, size));
		free(places);
		free(counts);
		free(flags);
	}
}

/* A pin that outlived unpin() would send the pages that were at its address before. */
static void
pinned_memory_serves_transfers_until_it_is_replaced(void **state)
{
	const uint32_t count = small_sizes_only() ? 1 << 12 : 1 << 20;
	const size_t bytes = count * sizeof(uint32_t);
	Gpu gpu = test_gpu();
	uint32_t *host = NULL;

	for (uint32_t round = 0; round < 3; round++)
	{
		GpuBuffer buffer = buffer_of(NULL, count);
		uint32_t *sent;

		host = mmap(host, bytes, PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS | (round > 0 ? MAP_FIXED : 0), -1, 0);
		assert_true(gpu.backend->pin(gpu.device, host, bytes, false));
		for (uint32_t i = 0; i < count; i++)
			host[i] = round + i;
		gpu.backend->upload(gpu.device, QUEUE_WORK, buffer, 0, host, bytes);
		sent = buffer_take(buffer, count);
		gpu.backend->unpin(gpu.device, host);
		assert_int_equal(host[count - 1], round + count - 1);
		assert_memory_equal(sent, host, bytes);
		free(sent);
	}
	munmap(host, bytes);
}

RUN_TESTS(cmocka_unit_test(test_and_compact_keep_the_lanes_that_reach),
		  cmocka_unit_test(group_is_a_stable_sort), cmocka_unit_test(order_follows_the_curve),
		  cmocka_unit_test(an_image_keeps_each_entry_within_its_bounds),
		  cmocka_unit_test(device_order_follows_the_curve),
		  cmocka_unit_test(device_scan_sums_what_comes_before),
		  cmocka_unit_test(device_compact_lists_the_set_flags),
		  cmocka_unit_test(pinned_memory_serves_transfers_until_it_is_replaced))
