/* Half of the flags are set, at random.  Each answer is checked, after its last round. */
#include "primitives.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

#include "engine/clock.h"
#include "median.h"
#include "support/random.h"
#include "support/rig.h"

#define ROUNDS 21

#define QUEUE(operation, ...) bench->gpu.backend->operation(bench->gpu.device, __VA_ARGS__)

enum
{
	FLAGS,
	SUMS,
	LIST,
	COUNTERS,
	BUFFERS
};

typedef enum Primitive
{
	SCAN,
	COMPACT
} Primitive;

typedef struct Bench
{
	const char *device;
	Gpu gpu;
	uint32_t count;
	uint32_t *flags, *answer;
	GpuBuffer buffers[BUFFERS];
} Bench;

static double
primitive_run(const Bench *bench, Primitive primitive)
{
	const GpuBuffer *buffers = bench->buffers;
	double began;

	QUEUE(upload, QUEUE_WORK, buffers[FLAGS], 0, bench->flags, bench->count * sizeof(uint32_t));
	QUEUE(zero, buffers[LIST], 0, bench->count * sizeof(uint32_t));
	QUEUE(finish, QUEUE_WORK);
	began = clock_seconds();
	if (primitive == SCAN)
		QUEUE(scan, buffers[FLAGS], buffers[SUMS], bench->count);
	else
		QUEUE(compact, buffers[FLAGS], buffers[LIST], buffers[COUNTERS], bench->count);
	QUEUE(finish, QUEUE_WORK);
	return clock_seconds() - began;
}

static void
answer_check(const Bench *bench, Primitive primitive)
{
	QUEUE(download, bench->answer, bench->buffers[primitive == SCAN ? SUMS : LIST], 0,
		  bench->count * sizeof(uint32_t));
	QUEUE(finish, QUEUE_WORK);
	gpu_check(bench->gpu);
	for (uint32_t i = 0, sum = 0; i < bench->count; sum += bench->flags[i++])
		if (primitive == SCAN ? bench->answer[i] != sum
							  : bench->flags[i] && bench->answer[sum] != i)
			errx(EXIT_FAILURE, "%s is wrong at item %u", bench->device, i);
}

static void
primitive_time(const Bench *bench, Primitive primitive, const char *name)
{
	double seconds[ROUNDS];

	primitive_run(bench, primitive);
	for (int round = 0; round < ROUNDS; round++)
		seconds[round] = primitive_run(bench, primitive);
	answer_check(bench, primitive);
	printf("%s,%s,%u,%.2f\n", bench->device, name, bench->count,
		   bench->count / median(seconds, ROUNDS) / 1e9);
}

static void
device_time(Bench *bench, uint32_t most)
{
	bool cuda = strncmp(bench->device, "cuda:", strlen("cuda:")) == 0;
	const uint32_t counts[] = {most, most - 3};

	for (int i = 0; i < BUFFERS; i++)
		bench->buffers[i] = QUEUE(alloc, (i == COUNTERS ? GG_COUNTERS : most) * sizeof(uint32_t));
	for (size_t i = 0; i < sizeof(counts) / sizeof(counts[0]); i++)
	{
		bench->count = counts[i];
		primitive_time(bench, SCAN, cuda ? "CUB's scan" : "scan");
		primitive_time(bench, COMPACT, cuda ? "CUB's compaction" : "compaction");
	}
	for (int i = 0; i < BUFFERS; i++)
		QUEUE(release, bench->buffers[i]);
}

void
primitives_bench(char **devices, int device_count)
{
	uint32_t most = 1u << (getenv("GPUGIST_SMALL") != NULL ? 15 : 25);
	Bench bench = {.flags = must_alloc(most, sizeof(uint32_t)),
				   .answer = must_alloc(most, sizeof(uint32_t))};

	for (uint32_t i = 0; i < most; i++)
		bench.flags[i] = random_below(2);
	printf("route,primitive,items,billion_items_per_second\n");
	for (int i = 0; i < device_count; i++)
	{
		bench.device = devices[i];
		bench.gpu = gpu_open(devices[i]);
		device_time(&bench, most);
	}
	free(bench.flags);
	free(bench.answer);
}
