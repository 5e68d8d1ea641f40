#include "service/pager.h"

#include <stdlib.h>
#include <string.h>

#include "engine/asserts.h"

#define WAVE_BYTES ((size_t) 8 << 20)
#define PIN_STEP ((size_t) 16 << 20)

/*
 * A run includes the gaps between its images, and is at most this many times their size.  The link
 * is that much faster than a copy on the host, and more.
 */
#define MOST_RUN_STRETCH 4

/* The host copies about so much in the time that one more upload takes.  A few do not matter. */
#define BYTES_AN_UPLOAD_COSTS ((size_t) 32 << 10)
#define FEW_UPLOADS 8

static uint64_t
least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

bool
pager_init(Pager *pager, Gpu gpu, uint64_t capacity, ImageSpace cache)
{
	*pager = (Pager){.gpu = gpu,
					 .traits = gpu.backend->traits(gpu.device),
					 .cache = cache,
					 .cache_pinnable = true};
	device_array_reserve(gpu, &pager->images, 0);
	gpu.backend->zero(gpu.device, pager->images.buffer, 0, pager->images.bytes);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	return residents_init(&pager->residents, capacity - capacity % ARENA_GRANULE);
}

void
pager_free(Pager *pager)
{
	Gpu gpu = pager->gpu;

	for (size_t at = 0; at < pager->cache_pinned; at += PIN_STEP)
		gpu.backend->unpin(gpu.device, pager->cache.base + at);
	pinned_array_free(gpu, &pager->moves);
	pinned_array_free(gpu, &pager->bounces[0]);
	pinned_array_free(gpu, &pager->bounces[1]);
	device_array_free(gpu, &pager->device_moves);
	device_array_free(gpu, &pager->landing);
	device_array_free(gpu, &pager->images);
	residents_free(&pager->residents);
}

void
pager_resolve(Pager *pager, const NodeSource *sources, uint32_t count, GgNode *nodes)
{
	for (uint32_t i = 0; i < count; i++)
	{
		const NodeSource *source = &sources[i];
		uint64_t offset = NOT_RESIDENT;

		if (source->flags & GG_NODE_READY)
			offset = source->count == 0 ? 0 : residents_find(&pager->residents, source->id);
		nodes[i] = (GgNode){offset, source->first_child, source->right, source->count,
							(source->flags & (GG_NODE_LEAF | GG_NODE_ALL_VISIBLE |
											  GG_NODE_PARTLY_VISIBLE | GG_NODE_KEYS_CHECKED)) |
								((source->flags & GG_NODE_READY) ? 0 : GG_NODE_LACKED) |
								(offset != NOT_RESIDENT ? GG_NODE_READY : 0)};
	}
}

/*
 * Allocates a zeroed buffer for images.  The gaps between images are copied too, and memory
 * checkers object if those were never written.
 */
static void
images_allocate(Gpu gpu, DeviceArray *images, uint64_t bytes)
{
	device_array_reserve(gpu, images, bytes);
	gpu.backend->zero(gpu.device, images->buffer, 0, images->bytes);
}

static void
images_grow_on_device(Pager *pager, uint64_t used, uint64_t bytes)
{
	Gpu gpu = pager->gpu;
	DeviceArray larger = {0};

	images_allocate(gpu, &larger, bytes);
	gpu.backend->copy(gpu.device, larger.buffer, pager->images.buffer, used);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	device_array_free(gpu, &pager->images);
	pager->images = larger;
}

/*
 * Parks the images on the host, so that the old buffer is gone before the new one is made.  Pinned
 * memory is the last resort, because an OpenCL driver may back it with device memory.
 */
static void
images_grow_through_host(Pager *pager, uint64_t used, uint64_t bytes)
{
	Gpu gpu = pager->gpu;
	PinnedArray pinned = {0};
	void *plain = used > 0 ? malloc(used) : NULL;
	void *parked = plain != NULL ? plain : pinned_array_reserve(gpu, &pinned, used);

	gpu.backend->download(gpu.device, parked, pager->images.buffer, 0, used);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	device_array_free(gpu, &pager->images);
	images_allocate(gpu, &pager->images, bytes);
	gpu.backend->upload(gpu.device, QUEUE_WORK, pager->images.buffer, 0, parked, used);
	gpu.backend->finish(gpu.device, QUEUE_WORK);
	pinned_array_free(gpu, &pinned);
	free(plain);
}

/*
 * Device memory is taken as it is needed, and never more than the cap.  The buffer doubles up to
 * half of the cap, where the old and the new one fit side by side; then it takes all in one step.
 */
static void
images_make_room(Pager *pager, uint64_t used, uint64_t more)
{
	uint64_t capacity = pager->residents.capacity;
	uint64_t bytes = least(used + more, capacity);

	if (bytes <= pager->images.bytes)
		return;
	if (bytes < 2 * pager->images.bytes)
		bytes = 2 * pager->images.bytes;
	if (bytes <= capacity / 2)
		images_grow_on_device(pager, used, bytes);
	else
		images_grow_through_host(pager, used, capacity);
}

/*
 * Pins the image cache up to `end`.  Pinning commits memory, so only the part of the cache that is
 * in use is pinned.
 */
static bool
cache_pin(Pager *pager, uint64_t end)
{
	while (pager->cache_pinnable && pager->cache_pinned < end)
	{
		size_t bytes = least(PIN_STEP, pager->cache.bytes - pager->cache_pinned);

		pager->cache_pinnable =
			pager->gpu.backend->pin(pager->gpu.device, pager->cache.base + pager->cache_pinned,
									bytes, pager->cache.read_only);
		if (pager->cache_pinnable)
			pager->cache_pinned += bytes;
	}
	return pager->cache_pinned >= end;
}

void
pager_hold(Pager *pager, Holding *holdings, uint32_t first_count, uint32_t count)
{
	Residents *residents = &pager->residents;
	uint64_t used = residents->arena->touched_bytes;

	residents->wave += 2;
	for (uint32_t i = first_count; i < count; i++)
		residents_find(residents, holdings[i].source.id);
	residents_hold(residents, holdings, first_count);
	residents_hold(residents, holdings, count);
	images_make_room(pager, used, residents->arena->touched_bytes - used);
}

void
pager_upload(Pager *pager, GpuBuffer to, uint64_t offset, uint64_t from, uint64_t bytes)
{
	GG_ASSERT(from + bytes <= pager->cache.bytes);
	cache_pin(pager, least(from + bytes, pager->cache.bytes));
	for (uint64_t done = 0, part; done < bytes; done += part)
	{
		part = least(bytes - done, PIN_STEP - (from + done) % PIN_STEP);
		pager->gpu.backend->upload(pager->gpu.device, QUEUE_PAGING, to, offset + done,
								   pager->cache.base + from + done, part);
	}
}

static size_t
wave_bytes(const Pager *pager)
{
	return least(WAVE_BYTES, pager->residents.capacity / 4);
}

static bool
reads_in_place(const Pager *pager)
{
	return pager->from_pinned && pager->traits.kernels_read_pinned;
}

void
pager_begin(Pager *pager, const NodeSource *sources, const char *exchange, const Wanted *wanted)
{
	Gpu gpu = pager->gpu;
	uint64_t total = wanted->bytes;
	uint32_t count = wanted->count;

	pager->sources = sources;
	pager->exchange = exchange;
	pager->wanted = wanted->nodes;
	pager->wanted_count = count;
	pager->done = 0;
	pager->from_pinned = !(wanted->flags & SOURCE_PRIVATE) && cache_pin(pager, wanted->end);
	pager->residents.wave += 2;

	images_make_room(pager, pager->residents.arena->touched_bytes, total);
	pinned_array_reserve(gpu, &pager->moves, count * sizeof(GgMove));
	if (!reads_in_place(pager))
	{
		device_array_reserve(gpu, &pager->device_moves, count * sizeof(GgMove));
		total = least(total, wave_bytes(pager));
		pinned_array_reserve(gpu, &pager->bounces[0], total);
		pinned_array_reserve(gpu, &pager->bounces[1], total);
		device_array_reserve(gpu, &pager->landing,
							 total * (pager->from_pinned ? MOST_RUN_STRETCH : 1));
	}
}

/* Places images until the wave is full, lists their moves, and returns their bytes. */
static size_t
wave_fill(Pager *pager)
{
	GgMove *moves = pager->moves.host;
	size_t total = 0;

	for (; pager->done < pager->wanted_count; pager->done++)
	{
		uint32_t node = pager->wanted[pager->done];
		const NodeSource *source = &pager->sources[node];
		GgMove move = {.from = source->offset, .bytes = source->bytes, .node = node};
		bool absent;

		if (total + move.bytes > wave_bytes(pager) ||
			(move.to = residents_place(&pager->residents, source, &absent)) == NOT_RESIDENT)
			break;
		GG_ASSERT(source->flags & GG_NODE_READY);
		GG_ASSERT(move.to + move.bytes <= pager->residents.capacity);
		if (!absent)
			move.from = move.bytes = 0;
		total += move.bytes;
		moves[pager->done] = move;
	}
	return total;
}

static int
move_compare(const void *a, const void *b)
{
	const GgMove *first = a, *second = b;

	if (first->from != second->from)
		return first->from > second->from ? 1 : -1;
	return (first->bytes > second->bytes) - (first->bytes < second->bytes);
}

/* Orders moves by where they come from, as they often are already. */
static void
moves_sort(GgMove *moves, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++)
		if (move_compare(&moves[i - 1], &moves[i]) > 0)
		{
			qsort(moves, count, sizeof(GgMove), move_compare);
			return;
		}
}

/* Returns the end of the run that starts with sorted move `first`. */
static uint32_t
run_end(const GgMove *moves, uint32_t first, uint32_t count)
{
	uint64_t useful = moves[first].bytes;
	uint32_t end = first + 1;

	for (; end < count; end++)
	{
		useful += moves[end].bytes;
		if (moves[end].from + moves[end].bytes - moves[first].from > MOST_RUN_STRETCH * useful)
			break;
	}
	return end;
}

/*
 * Uploads a wave's runs to the landing buffer, and makes its moves come from there.  Returns false,
 * having only sorted them, if there are too many runs for their `bytes`.
 */
static bool
wave_upload(Pager *pager, GgMove *moves, uint32_t count, size_t bytes)
{
	uint64_t landed = 0;
	uint32_t runs = 0;

	moves_sort(moves, count);
	for (uint32_t first = 0; first < count; first = run_end(moves, first, count))
		if (++runs > FEW_UPLOADS + bytes / BYTES_AN_UPLOAD_COSTS)
			return false;
	for (uint32_t first = 0; first < count;)
	{
		uint32_t end = run_end(moves, first, count);
		uint64_t from = moves[first].from;
		uint64_t length = moves[end - 1].from + moves[end - 1].bytes - from;

		GG_ASSERT(landed + length <= pager->landing.bytes);
		pager_upload(pager, pager->landing.buffer, landed, from, length);
		for (; first < end; first++)
			moves[first].from = moves[first].from - from + landed;
		landed += length;
	}
	return true;
}

/* Brings a wave to the landing buffer by way of a bounce buffer. */
static void
wave_bounce(Pager *pager, GgMove *moves, uint32_t count)
{
	Gpu gpu = pager->gpu;
	char *bounce = pager->bounces[pager->next_bounce].host;
	size_t total = 0;

	for (GgMove *move = moves; move < moves + count; move++)
	{
		bool is_private = pager->sources[move->node].flags & SOURCE_PRIVATE;

		memcpy(bounce + total, (is_private ? pager->exchange : pager->cache.base) + move->from,
			   move->bytes);
		move->from = total;
		total += move->bytes;
	}
	/* The next wave refills the buffer that the last one is being sent from. */
	gpu.backend->finish(gpu.device, QUEUE_PAGING);
	gpu.backend->upload(gpu.device, QUEUE_PAGING, pager->landing.buffer, 0, bounce, total);
	pager->next_bounce = 1 - pager->next_bounce;
}

bool
pager_next_wave(Pager *pager, GpuBuffer nodes, GgLaunch *launch)
{
	const Backend *backend = pager->gpu.backend;
	Device *device = pager->gpu.device;
	uint32_t first = pager->done, count;
	GpuBuffer source = (GpuBuffer) pager->cache.base;
	GpuBuffer moves = (GpuBuffer) pager->moves.host;
	size_t bytes;

	if (first == pager->wanted_count || gpu_failed(pager->gpu))
		return false;
	pager->residents.wave++;
	bytes = wave_fill(pager);
	count = pager->done - first;
	if (count == 0)
	{
		/* The last wave is in the way.  Once it is over, anything may go. */
		backend->finish(device, QUEUE_WORK);
		return pager_next_wave(pager, nodes, launch);
	}

	if (!reads_in_place(pager))
	{
		GgMove *wave = (GgMove *) pager->moves.host + first;

		if (!pager->from_pinned || !wave_upload(pager, wave, count, bytes))
			wave_bounce(pager, wave, count);
		source = pager->landing.buffer;
		moves = pager->device_moves.buffer;
		backend->upload(device, QUEUE_PAGING, moves, first * sizeof(GgMove), wave,
						count * sizeof(GgMove));
	}
	launch->first = first;
	backend->launch(device, QUEUE_PAGING, KERNEL_gg_page_in, count * GG_GROUP, launch,
					(GpuBuffer[]){moves, source, pager->images.buffer, nodes, NULL});
	backend->fence(device, QUEUE_WORK);
	backend->fence(device, QUEUE_PAGING);

	launch->first = pager->wanted[first];
	launch->count = pager->wanted[pager->done - 1] - launch->first + 1;
	return true;
}
