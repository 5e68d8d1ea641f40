/* The arena, and what a device keeps and pages in. */
#include "check.h"

#define SIDE 1000.0f
#define FANOUT 100

static const GgQuery overlap = {GG_OVERLAPS, GG_EXACT, 0};

static void
arena_pieces_never_overlap_and_all_space_comes_back(void **state)
{
	enum
	{
		BYTES = 1 << 20,
		SLOTS = 300
	};
	static uint32_t owners[BYTES / ARENA_GRANULE], held[SLOTS];
	Arena *arena = must_alloc(arena_size(BYTES), 1);
	uint32_t refusals = 0;

	arena_init(arena, BYTES);
	for (int step = 0; step < 50000; step++)
	{
		uint32_t *slot = &held[random_below(SLOTS)];
		bool taking = *slot == NO_EXTENT;
		size_t bytes = 1 + random_below(16000);
		Extent extent;

		if (taking && (*slot = arena_take(arena, bytes)) == NO_EXTENT)
		{
			refusals++;
			continue;
		}
		extent = arena->extents[*slot];
		assert_true(!taking || extent.length * ARENA_GRANULE >= bytes);
		assert_true(extent.start + extent.length <= LENGTH(owners));
		for (uint32_t at = extent.start; at < extent.start + extent.length; at++)
		{
			assert_int_equal(owners[at], taking ? NO_EXTENT : *slot);
			owners[at] = taking ? *slot : NO_EXTENT;
		}
		if (!taking)
		{
			arena_give_back(arena, *slot);
			*slot = NO_EXTENT;
		}
	}
	assert_true(refusals > 0);
	for (uint32_t extent; (extent = arena_sweep(arena)) != NO_EXTENT;)
		arena_give_back(arena, extent);
	assert_int_equal(arena->taken_bytes, 0);
	for (int i = 0; i < 32; i++)
		assert_int_not_equal(arena_take(arena, BYTES / 32), NO_EXTENT);
	free(arena);
}

static void
arena_knows_the_room_that_neighbours_would_leave(void **state)
{
	enum
	{
		PIECE = 4096,
		PIECES = 8
	};
	Arena *arena = must_alloc(arena_size((uint64_t) PIECES * PIECE), 1);
	uint32_t held[PIECES];

	arena_init(arena, (uint64_t) PIECES * PIECE);
	for (int i = 0; i < PIECES; i++)
		held[i] = arena_take(arena, PIECE);
	arena_give_back(arena, held[1]);
	arena_give_back(arena, held[3]);
	arena_give_back(arena, held[7]);
	assert_int_equal(arena_next(arena, held[2]), held[4]);
	assert_int_equal(arena_next(arena, held[4]), held[5]);
	assert_int_equal(arena_next(arena, held[6]), NO_EXTENT);
	assert_int_equal(arena_span(arena, held[0], held[0]), 2 * PIECE);
	assert_int_equal(arena_span(arena, held[5], held[5]), PIECE);
	assert_int_equal(arena_span(arena, held[2], held[5]), 5 * PIECE);
	assert_int_equal(arena_span(arena, held[0], held[6]), PIECES * PIECE);
	free(arena);
}

/* Free pieces of 64 KB and more share one list, in which the first may be too short. */
static void
arena_finds_room_for_a_long_piece(void **state)
{
	enum
	{
		PIECE = 1 << 17
	};
	Arena *arena = must_alloc(arena_size(7 * PIECE), 1);
	uint32_t longer, shorter;

	arena_init(arena, 7 * PIECE);
	longer = arena_take(arena, 3 * PIECE);
	arena_take(arena, PIECE);
	shorter = arena_take(arena, 2 * PIECE);
	arena_take(arena, PIECE);
	arena_give_back(arena, longer);
	arena_give_back(arena, shorter);
	assert_int_equal(arena_take(arena, 3 * PIECE + 1), NO_EXTENT);
	assert_int_equal(arena_offset(arena, arena_take(arena, 2 * PIECE + 1)), 0);
	assert_int_equal(arena_offset(arena, arena_take(arena, 2 * PIECE)), 4 * PIECE);
	free(arena);
}

static void
arena_reuses_space_before_touching_more(void **state)
{
	Arena *arena = must_alloc(arena_size(1 << 24), 1);
	uint32_t held[50] = {NO_EXTENT};

	arena_init(arena, 1 << 24);
	for (int step = 0; step < 50000; step++)
	{
		uint32_t *slot = &held[random_below(LENGTH(held))];

		if (*slot != NO_EXTENT)
			arena_give_back(arena, *slot);
		*slot = arena_take(arena, 4000 + random_below(4000));
	}
	assert_true(arena->touched_bytes < 2 * LENGTH(held) * 8000);
	free(arena);
}

static void
points_scatter(GgBox *boxes, uint32_t count, float side, float size)
{
	for (uint32_t i = 0; i < count; i++)
	{
		float x = side * (float) random_unit(), y = side * (float) random_unit();

		boxes[i] = (GgBox){x, y, x + size, y + size};
	}
}

typedef struct Setting
{
	Tree tree;
	Rig rig;
	uint32_t probe_count;
} Setting;

/* A device with room for `share` of the tree, and probes in a square of `side`. */
static Setting
setting_create(double share, float side)
{
	uint32_t count = small_sizes_only() ? 20000 : 400000;
	GgBox *boxes = must_alloc(count, sizeof(GgBox));
	Setting setting = {.probe_count = count / 20};

	points_scatter(boxes, count, SIDE, 1);
	setting.tree = tree_build(boxes, count, FANOUT, false);
	setting.rig =
		rig_create(test_gpu(), &setting.tree, (uint64_t) (share * (double) setting.tree.bytes),
				   setting.probe_count, count);
	points_scatter(setting.rig.probes, setting.probe_count, side, 0);
	free(boxes);
	return setting;
}

static void
setting_free(Setting *setting)
{
	rig_free(&setting->rig);
	tree_free(&setting->tree);
}

static uint64_t
hits_digest(const GgHit *hits, uint32_t count)
{
	uint64_t digest = 0;

	for (uint32_t i = 0; i < count; i++)
		digest += (hits[i].probe + UINT64_C(1)) * (hits[i].block + UINT64_C(1));
	return digest;
}

/* Checks the answer against the CPU's, and returns what the request alone paged. */
static PagingCounts
setting_run(Setting *setting)
{
	Rig *rig = &setting->rig;
	Reply reply = rig_run(rig, overlap, setting->probe_count);
	HitList found = {must_alloc(rig->request.hit_room, sizeof(GgHit)), 0, rig->request.hit_room};
	uint64_t *scratch = must_alloc(setting->probe_count, 3 * sizeof(uint64_t));

	assert_int_equal(reply.status, REPLY_DONE);
	assert_int_equal(tree_search(&setting->tree, cpu_variants(), overlap, rig->probes,
								 setting->probe_count, scratch, &found),
					 TRAVERSAL_DONE);
	assert_true(found.count > 0);
	assert_int_equal(hits_digest(rig->hits, reply.count), hits_digest(found.hits, found.count));
	free(found.hits);
	free(scratch);
	return (PagingCounts){reply.after.resident_bytes, reply.after.page_ins - reply.before.page_ins,
						  reply.after.paged_bytes - reply.before.paged_bytes,
						  reply.after.evictions - reply.before.evictions};
}

static void
an_image_crosses_once_however_little_fits(void **state)
{
	Setting roomy = setting_create(2, SIDE);
	uint64_t touched = setting_run(&roomy).page_ins;
	size_t probe_bytes = roomy.probe_count * sizeof(GgBox);
	GgBox *probes = memcpy(must_alloc(probe_bytes, 1), roomy.rig.probes, probe_bytes);

	rig_free(&roomy.rig);

	for (uint64_t capacity = 16384; capacity < roomy.tree.bytes; capacity *= 6)
	{
		Setting tight = roomy;

		tight.rig = rig_create(test_gpu(), &roomy.tree, capacity, roomy.probe_count,
							   roomy.rig.request.hit_room);
		memcpy(tight.rig.probes, probes, probe_bytes);
		for (int run = 0; run < 2; run++)
		{
			PagingCounts paged = setting_run(&tight);

			assert_in_range(paged.page_ins, run == 0 ? touched : 1,
							run == 0 ? touched : touched - 1);
			assert_true(paged.resident_bytes <= capacity && paged.evictions > 0);
		}
		rig_free(&tight.rig);
	}
	tree_free(&roomy.tree);
	free(probes);
}

static void
a_corner_pages_in_little_and_only_once(void **state)
{
	Setting setting = setting_create(0.25, SIDE / 10);
	PagingCounts first = setting_run(&setting);

	assert_in_range(first.paged_bytes, 1, setting.tree.bytes * (small_sizes_only() ? 10 : 3) / 100);
	assert_int_equal(setting_run(&setting).paged_bytes, 0);
	setting_free(&setting);
}

static void
a_changed_page_replaces_only_its_own_image(void **state)
{
	Setting setting = setting_create(2, SIDE);
	PagingCounts before = setting_run(&setting);
	NodeSource *changed = &setting.rig.sources[setting.rig.hits[0].node];
	PagingCounts after;

	changed->replaces = changed->id;
	changed->id += UINT64_C(1) << 40;
	after = setting_run(&setting);
	assert_int_equal(after.page_ins, 1);
	assert_int_equal(after.evictions, 1);
	assert_int_equal(after.resident_bytes, before.resident_bytes);
	setting_free(&setting);
}

/* A back end that counts the bytes of its buffers, and notes their peak. */
static struct
{
	Backend backend;
	DeviceArray live[64];
	uint64_t bytes, peak;
} meter;

static DeviceArray *
meter_find(GpuBuffer buffer)
{
	size_t i = 0;

	while (meter.live[i].buffer != buffer)
		assert_true(++i < LENGTH(meter.live));
	return &meter.live[i];
}

static GpuBuffer
meter_alloc(Device *device, size_t bytes)
{
	GpuBuffer buffer = test_gpu().backend->alloc(device, bytes);

	*meter_find(NULL) = (DeviceArray){buffer, bytes};
	meter.bytes += bytes;
	meter.peak = meter.bytes > meter.peak ? meter.bytes : meter.peak;
	return buffer;
}

static void
meter_release(Device *device, GpuBuffer buffer)
{
	DeviceArray *array = meter_find(buffer);

	meter.bytes -= array->bytes;
	*array = (DeviceArray){0};
	test_gpu().backend->release(device, buffer);
}

static void
growing_keeps_every_image_and_stays_within_the_cap(void **state)
{
	Setting setting = setting_create(1.25, SIDE);
	uint64_t capacity = setting.tree.bytes / 4 * 5;
	uint32_t hit_room = setting.rig.request.hit_room;

	meter.backend = *test_gpu().backend;
	meter.backend.alloc = meter_alloc;
	meter.backend.release = meter_release;
	rig_free(&setting.rig);
	setting.rig = rig_create((Gpu){&meter.backend, test_gpu().device}, &setting.tree, capacity,
							 setting.probe_count, hit_room);
	for (int eighths = 1; eighths <= 8; eighths++)
	{
		points_scatter(setting.rig.probes, setting.probe_count, SIDE * (float) eighths / 8, 0);
		assert_int_equal(setting_run(&setting).evictions, 0);
		assert_int_equal(setting_run(&setting).page_ins, 0);
	}
	/* No buffer shrinks, so the peak is the final sum unless two for images were over the cap. */
	assert_int_equal(meter.peak, meter.bytes);
	setting_free(&setting);
}

/* A back end whose kernels cannot read the host's memory.  It counts the uploads from a tree. */
static struct
{
	Backend backend;
	const Tree *tree;
	uint64_t uploads, bytes;
} spy;

static DeviceTraits
spy_traits(Device *device)
{
	return (DeviceTraits){test_gpu().backend->traits(device).compute_units, false};
}

static void
spy_upload(Device *device, Queue queue, GpuBuffer to, size_t offset, const void *from, size_t bytes)
{
	if ((uintptr_t) from - (uintptr_t) spy.tree->images < spy.tree->bytes)
	{
		spy.uploads++;
		spy.bytes += bytes;
	}
	test_gpu().backend->upload(device, queue, to, offset, from, bytes);
}

static void
spy_start(Setting *setting, uint64_t capacity)
{
	uint32_t hit_room = setting->rig.request.hit_room;

	spy.backend = *test_gpu().backend;
	spy.backend.traits = spy_traits;
	spy.backend.upload = spy_upload;
	spy.tree = &setting->tree;
	spy.uploads = spy.bytes = 0;
	rig_free(&setting->rig);
	setting->rig = rig_create((Gpu){&spy.backend, test_gpu().device}, &setting->tree, capacity,
							  setting->probe_count, hit_room);
	points_scatter(setting->rig.probes, setting->probe_count, SIDE, 0);
}

/* Reverses the order of the images in the cache, for a device only. */
static void
images_reverse(Setting *setting, char *original)
{
	Tree *tree = &setting->tree;

	memcpy(original, tree->images, tree->bytes);
	for (uint32_t i = 0; i < tree->node_count; i++)
	{
		NodeSource *source = &tree->sources[i];

		tree->nodes[i].image = (uintptr_t) original + source->offset;
		source->offset = tree->bytes - source->offset - arena_rounded(source->bytes);
		memcpy(tree->images + source->offset, node_image(&tree->nodes[i]), source->bytes);
	}
}

/* An image that the host had copied would be missing from the uploads' bytes. */
static void
neighbouring_images_are_uploaded_straight_from_the_cache(void **state)
{
	Setting setting = setting_create(2, SIDE);
	char *original = must_alloc(setting.tree.bytes, 1);

	for (int reversed = 0; reversed < 2; reversed++)
	{
		PagingCounts paged;

		if (reversed)
			images_reverse(&setting, original);
		spy_start(&setting, setting.tree.bytes / 2);
		paged = setting_run(&setting);
		assert_in_range(spy.bytes, paged.paged_bytes, paged.paged_bytes * 5 / 4);
		assert_true(spy.uploads < paged.page_ins / 5);
	}
	setting_free(&setting);
	free(original);
}

static void
scattered_images_do_not_get_an_upload_each(void **state)
{
	Setting setting = setting_create(2, SIDE);

	spy_start(&setting, 2 * setting.tree.bytes);
	setting_run(&setting);
	for (uint32_t i = 0; i < setting.tree.node_count; i += 10)
		setting.rig.sources[i].id += UINT64_C(1) << 40;
	spy.uploads = 0;
	assert_true(setting_run(&setting).page_ins > 3 * spy.uploads + 10);
	setting_free(&setting);
}

static void
inner_nodes_and_used_leaves_outlast_a_stream_of_others(void **state)
{
	enum
	{
		INNER = 1,
		BUSY,
		IDLE
	};
	Residents residents;
	bool absent;

	assert_true(residents_init(&residents, 1 << 18));
	for (uint64_t id = INNER; id < 2000; id++)
	{
		residents.wave++;
		assert_int_not_equal(
			residents_place(&residents,
							&(NodeSource){.id = id,
										  .count = FANOUT,
										  .flags = id == INNER ? 0 : GG_NODE_LEAF,
										  .bytes = image_device_bytes(FANOUT, GG_PLANE_ROWS)},
							&absent),
			NOT_RESIDENT);
		assert_true(absent);
		assert_true(id < BUSY || residents_find(&residents, BUSY) != NOT_RESIDENT);
	}
	assert_int_not_equal(residents_find(&residents, INNER), NOT_RESIDENT);
	assert_int_equal(residents_find(&residents, IDLE), NOT_RESIDENT);
	residents_free(&residents);
}

RUN_TESTS(cmocka_unit_test(arena_pieces_never_overlap_and_all_space_comes_back),
		  cmocka_unit_test(arena_knows_the_room_that_neighbours_would_leave),
		  cmocka_unit_test(arena_finds_room_for_a_long_piece),
		  cmocka_unit_test(arena_reuses_space_before_touching_more),
		  cmocka_unit_test(an_image_crosses_once_however_little_fits),
		  cmocka_unit_test(a_corner_pages_in_little_and_only_once),
		  cmocka_unit_test(a_changed_page_replaces_only_its_own_image),
		  cmocka_unit_test(growing_keeps_every_image_and_stays_within_the_cap),
		  cmocka_unit_test(neighbouring_images_are_uploaded_straight_from_the_cache),
		  cmocka_unit_test(scattered_images_do_not_get_an_upload_each),
		  cmocka_unit_test(inner_nodes_and_used_leaves_outlast_a_stream_of_others))
