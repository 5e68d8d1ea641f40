#include "service/pager.h"

#include <stdlib.h>
#include <string.h>

#include "engine/asserts.h"

#define WAVE_BYTES ((size_t) 8 << 20)
#define PIN_STEP ((size_t) 16 << 20)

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
	device_array_free(gpu, &pager->device_bounce);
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

		pager->cache_pinnable = pager->gpu.backend->pin(
			pager->gpu.device, pager->cache.base + pager->cache_pinned, bytes, true);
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
	pager->in_place = pager->traits.kernels_read_pinned && !(wanted->flags & SOURCE_PRIVATE) &&
					  cache_pin(pager, wanted->end);
	pager->residents.wave += 2;

	images_make_room(pager, pager->residents.arena->touched_bytes, total);
	pinned_array_reserve(gpu, &pager->moves, count * sizeof(GgMove));
	if (!pager->in_place)
	{
		device_array_reserve(gpu, &pager->device_moves, count * sizeof(GgMove));
		total = least(total, wave_bytes(pager));
		pinned_array_reserve(gpu, &pager->bounces[0], total);
		pinned_array_reserve(gpu, &pager->bounces[1], total);
		device_array_reserve(gpu, &pager->device_bounce, total);
	}
}

/* Places images until the wave is full, and copies them to `bounce` if that is given. */
static size_t
wave_fill(Pager *pager, char *bounce)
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
			move.bytes = 0;
		if (bounce != NULL)
		{
			memcpy(bounce + total,
				   ((source->flags & SOURCE_PRIVATE) ? pager->exchange : pager->cache.base) +
					   move.from,
				   move.bytes);
			move.from = total;
		}
		total += move.bytes;
		moves[pager->done] = move;
	}
	return total;
}

bool
pager_next_wave(Pager *pager, GpuBuffer nodes, GgLaunch *launch)
{
	const Backend *backend = pager->gpu.backend;
	Device *device = pager->gpu.device;
	uint32_t first = pager->done;
	GpuBuffer source = (GpuBuffer) pager->cache.base;
	GpuBuffer moves = (GpuBuffer) pager->moves.host;
	char *bounce;
	size_t bytes;

	if (first == pager->wanted_count || gpu_failed(pager->gpu))
		return false;
	pager->residents.wave++;
	bounce = pager->in_place ? NULL : pager->bounces[pager->residents.wave % 2].host;
	bytes = wave_fill(pager, bounce);
	if (pager->done == first)
	{
		/* The last wave is in the way.  Once it is over, anything may go. */
		backend->finish(device, QUEUE_WORK);
		return pager_next_wave(pager, nodes, launch);
	}

	if (bounce != NULL)
	{
		/* The next wave refills the buffer that the last one is being sent from. */
		backend->finish(device, QUEUE_PAGING);
		source = pager->device_bounce.buffer;
		moves = pager->device_moves.buffer;
		backend->upload(device, QUEUE_PAGING, source, 0, bounce, bytes);
		backend->upload(device, QUEUE_PAGING, moves, first * sizeof(GgMove),
						(GgMove *) pager->moves.host + first,
						(pager->done - first) * sizeof(GgMove));
	}
	launch->first = first;
	backend->launch(device, QUEUE_PAGING, KERNEL_gg_page_in, (pager->done - first) * GG_GROUP,
					launch, (GpuBuffer[]){moves, source, pager->images.buffer, nodes, NULL});
	backend->fence(device, QUEUE_WORK);
	backend->fence(device, QUEUE_PAGING);

	launch->first = pager->wanted[first];
	launch->count = pager->wanted[pager->done - 1] - launch->first + 1;
	return true;
}
