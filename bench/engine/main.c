/*
 * The engine alone, on unsorted probes with about one hit each.  It prints CSV.
 *
 *     engine-bench search [DEVICE...]     Boost, each CPU variant, and each device with transfers
 *     engine-bench nearest [DEVICE...]    the five nearest points, likewise but for Boost
 *     engine-bench rays [DEVICE...]       a camera's nearest hits, against Embree; see rays.c
 *     engine-bench hybrid DEVICE          the CPU, a device slowed to its pace, and both together
 *     engine-bench paging DEVICE...       ten times the entries, with room for 1% to 100% of them
 *     engine-bench join DEVICE...         a fused join, with images resident and not; see join.c
 *     engine-bench primitives DEVICE...   scan and compaction, against CUB; see primitives.c
 *
 * Contestants take turns, on fresh probes each round, and the median round counts.  Every answer
 * is checked against the first CPU variant's.  GPUGIST_SMALL shrinks it all to a smoke test.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "boost_peer.h"
#include "engine/clock.h"
#include "hybrid.h"
#include "join.h"
#include "median.h"
#include "primitives.h"
#include "rays.h"
#include "support/random.h"
#include "support/rig.h"

#define SIDE 1e6
#define PROBE_SIZE 10
#define FANOUT 130 /* a box_ops page, 70% full */
#define MOST_ROUNDS 21
#define PAGING_ROUNDS 7
#define MOST_CONTESTANTS 40

typedef struct Workload
{
	uint32_t entry_count, probe_count, hit_room;
	GgBox *entries, *probes;
	Tree tree;
	uint64_t *scratch;
	GgHit *hits;
	GgQuery query;
	double *distances;
	float *bounds;
} Workload;

typedef struct Contestant
{
	const char *name;
	const CpuVariant *variant; /* or a rig, or both; or else Boost */
	Rig rig;
	double share;
	double seconds[MOST_ROUNDS], kernel_seconds[MOST_ROUNDS];
	uint64_t paged_bytes;
	Hybrid *hybrid; /* runs the rig, and the variant too if there is one */
} Contestant;

static const GgQuery overlap = {GG_OVERLAPS, GG_EXACT, 0};

/*
 * The sixth is only the distance bound, without which five could not be put in their exact order.
 */
static const GgQuery five_nearest = {.flags = GG_ORDERED, .keep = 6};

static void
boxes_scatter(GgBox *boxes, uint32_t count, double least, double most)
{
	for (uint32_t i = 0; i < count; i++)
	{
		double x = SIDE * random_unit(), y = SIDE * random_unit();

		boxes[i] =
			(GgBox){(float) x, (float) y, (float) (x + least + (most - least) * random_unit()),
					(float) (y + least + (most - least) * random_unit())};
	}
}

static Workload
workload_create(uint32_t entry_count, uint32_t probe_count, GgQuery query)
{
	Workload work = {entry_count, probe_count, (2 + query.keep) * probe_count,
					 must_alloc(entry_count, sizeof(GgBox)),
					 must_alloc(probe_count, sizeof(GgBox))};

	boxes_scatter(work.entries, entry_count, 0, query.keep > 0 ? 0 : 2 * SIDE / sqrt(entry_count));
	work.query = query;
	work.distances = must_alloc(work.hit_room, sizeof(double));
	work.bounds = must_alloc(probe_count, sizeof(float));
	work.tree = tree_build(work.entries, entry_count, FANOUT, false);
	work.scratch = must_alloc(probe_count, 3 * sizeof(uint64_t));
	work.hits = must_alloc(work.hit_room, sizeof(GgHit));
	return work;
}

/* Returns a digest of the answer. */
static uint64_t
contestant_run(Contestant *contestant, Workload *work, double *seconds)
{
	HitList found = {work->hits, 0, work->hit_room};
	DfsResults results = {&found, work->distances, work->bounds};
	bool on_device = contestant->rig.runner != NULL;
	uint64_t digest = 0;
	double began;

	if (on_device)
		memcpy(contestant->rig.probes, work->probes, work->probe_count * sizeof(GgBox));
	began = clock_seconds();
	if (contestant->hybrid != NULL)
		hybrid_search(contestant->hybrid, work->probes, work->probe_count,
					  contestant->variant != NULL, &found);
	else if (on_device)
	{
		Reply reply = rig_run(&contestant->rig, work->query, work->probe_count);

		if (work->query.keep == 0)
			found = (HitList){contestant->rig.hits, reply.count};
		contestant->paged_bytes = reply.after.paged_bytes - reply.before.paged_bytes;
	}
	else if (work->query.keep > 0)
		tree_dfs(&work->tree, contestant->variant, work->query, work->probes, work->probe_count,
				 work->scratch, results);
	else if (contestant->variant != NULL)
		tree_search(&work->tree, contestant->variant, overlap, work->probes, work->probe_count,
					work->scratch, &found);
	else
		found = (HitList){NULL, boost_search(work->probes, work->probe_count, work->scratch)};
	*seconds = clock_seconds() - began;
	for (uint32_t i = 0; on_device && work->query.keep > 0 && i < work->probe_count; i++)
		candidates_to_hits(&work->query, work->probes, i,
						   (const uint64_t *) contestant->rig.hits + (size_t) i * work->query.keep,
						   work->tree.nodes, results);

	for (uint32_t i = 0; i < found.count; i++)
	{
		uint64_t pair = found.hits == NULL
							? work->scratch[i]
							: (uint64_t) found.hits[i].probe << 32 | found.hits[i].block;

		digest += pair * (pair >> 31 | 1);
	}
	return digest;
}

/* Repeats the last search under a trace, which waits for the device between phases. */
static double
kernel_seconds(Rig *rig, const Workload *work)
{
	double seconds = 0;
	Reply reply;

	rig->request.traced = true;
	reply = rig_run(rig, work->query, work->probe_count);
	rig->request.traced = false;
	for (uint32_t i = 0; i < reply.span_count; i++)
		if (reply.spans[i].phase == PHASE_KERNELS)
			seconds += reply.spans[i].ended - reply.spans[i].began;
	return seconds;
}

/* Round -1 warms up. */
static void
contest(Contestant *contestants, int count, Workload *work, int rounds)
{
	double size = work->query.keep > 0 ? 0 : PROBE_SIZE;

	for (int round = -1; round < rounds; round++)
	{
		uint64_t expected = 0;

		boxes_scatter(work->probes, work->probe_count, size, size);
		for (int i = 0; i < count; i++)
		{
			uint64_t digest = contestant_run(&contestants[i], work,
											 &contestants[i].seconds[round < 0 ? 0 : round]);

			if (i > 0 && digest != expected)
				errx(EXIT_FAILURE, "%s found other hits than %s", contestants[i].name,
					 contestants[0].name);
			expected = digest;
			if (round >= 0 && contestants[i].rig.runner != NULL && contestants[i].share == 1)
				contestants[i].kernel_seconds[round] = kernel_seconds(&contestants[i].rig, work);
			if (i == 0 && contestants[count - 1].hybrid != NULL)
				hybrid_pace(contestants[count - 1].hybrid,
							contestants[0].seconds[round < 0 ? 0 : round] / work->probe_count);
		}
	}
	for (int i = 0; i < count; i++)
	{
		Contestant *one = &contestants[i];

		printf("%s,%u,%u,%.0f,%.3f,%.1f,", one->name, work->entry_count, work->probe_count,
			   100 * one->share, median(one->seconds, rounds) * 1e9 / work->probe_count,
			   (double) one->paged_bytes / 1e6);
		if (one->kernel_seconds[0] > 0)
			printf("%.3f", median(one->kernel_seconds, rounds) * 1e9 / work->probe_count);
		printf("\n");
		if (one->rig.runner != NULL)
			rig_free(&one->rig);
	}
}

static Contestant
device_contestant(const char *name, Gpu gpu, const Workload *work, double share)
{
	uint64_t whole = 0;

	for (uint32_t node = 0; node < work->tree.node_count; node++)
		whole += arena_rounded(image_device_bytes(work->tree.nodes[node].count, GG_PLANE_ROWS));
	return (Contestant){name, NULL,
						rig_create(gpu, &work->tree, (uint64_t) (share * (double) whole),
								   work->probe_count, work->hit_room),
						share};
}

static void
search_bench(Workload *work, char **devices, int device_count)
{
	Contestant contestants[MOST_CONTESTANTS];
	int count = 0;

	for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
		contestants[count++] = (Contestant){variant->name, variant, .share = 1};
	if (work->query.keep == 0 && boost_build(work->entries, work->entry_count))
		contestants[count++] = (Contestant){"boost", .share = 1};
	for (int i = 0; i < device_count; i++)
		contestants[count++] = device_contestant(devices[i], gpu_open(devices[i]), work, 1);
	contest(contestants, count, work, MOST_ROUNDS);
}

static void
hybrid_bench(Workload *work, const char *device)
{
	Contestant slowed = device_contestant(device, gpu_open(device), work, 1);
	Hybrid *hybrid = hybrid_create(&work->tree, &slowed.rig, work->scratch);
	Contestant contestants[] = {{cpu_variants()->name, cpu_variants(), .share = 1},
								{"slowed", .share = 1, .hybrid = hybrid},
								{"together", cpu_variants(), .share = 1, .hybrid = hybrid}};

	contest(contestants, 3, work, MOST_ROUNDS);
}

static void
paging_bench(Workload *work, const char *device)
{
	static const double shares[] = {0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 1};
	Gpu gpu = gpu_open(device);

	for (size_t i = 0; i < sizeof(shares) / sizeof(shares[0]); i++)
		contest((Contestant[]){{cpu_variants()->name, cpu_variants(), .share = 1},
							   device_contestant(device, gpu, work, shares[i])},
				2, work, PAGING_ROUNDS);
}

int
main(int argc, char **argv)
{
	const char *job = argc > 1 ? argv[1] : "";
	bool paging = argc > 2 && strcmp(job, "paging") == 0;
	bool hybrid = argc == 3 && strcmp(job, "hybrid") == 0;
	bool nearest = strcmp(job, "nearest") == 0;
	uint32_t probes = getenv("GPUGIST_SMALL") != NULL ? 20000 : 1000000;
	Workload work;

	if (strcmp(job, "rays") == 0)
	{
		rays_bench(argv + 2, argc - 2);
		return EXIT_SUCCESS;
	}
	if (argc > 2 && strcmp(job, "primitives") == 0)
	{
		primitives_bench(argv + 2, argc - 2);
		return EXIT_SUCCESS;
	}
	if (argc > 2 && strcmp(job, "join") == 0)
	{
		join_bench(argv + 2, argc - 2);
		return EXIT_SUCCESS;
	}
	if (!(paging || hybrid || nearest || strcmp(job, "search") == 0) || argc > MOST_CONTESTANTS - 4)
		errx(2, "usage: engine-bench search|nearest|rays [DEVICE...] | hybrid DEVICE | "
				"paging|join|primitives DEVICE...");
	random_seed();
	work = workload_create(paging ? 10 * probes : probes, probes, nearest ? five_nearest : overlap);
	printf("route,entries,probes,resident_percent,ns_per_probe,mb_paged_per_batch,ns_in_kernels\n");
	if (hybrid)
		hybrid_bench(&work, argv[2]);
	else if (!paging)
		search_bench(&work, argv + 2, argc - 2);
	for (int i = 2; paging && i < argc; i++)
		paging_bench(&work, argv[i]);
	return EXIT_SUCCESS;
}
