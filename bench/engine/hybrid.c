#include "hybrid.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "engine/clock.h"
#include "scheduler/schedule.h"
#include "support/random.h"

static const GgQuery overlap = {GG_OVERLAPS, GG_EXACT, 0};

struct Hybrid
{
	const Tree *tree;
	Rig *rig;
	uint64_t *scratch;
	double pace; /* seconds a probe */
	RouteModel routes[ROUTES];
	IndexModel index;

	/* A thread stands in for the service. */
	sem_t asked, answered;
	uint32_t first, count;
	Reply reply;
	double seconds, host_seconds;
};

static void *
device_thread(void *argument)
{
	Hybrid *hybrid = argument;

	while (sem_wait(&hybrid->asked) == 0)
	{
		double began = clock_seconds();

		hybrid->reply = rig_run(hybrid->rig, overlap, hybrid->count);
		usleep(
			(useconds_t) (1e6 * fmax(began + hybrid->count * hybrid->pace - clock_seconds(), 0)));
		hybrid->seconds = clock_seconds() - began;
		sem_post(&hybrid->answered);
	}
	return NULL;
}

Hybrid *
hybrid_create(const Tree *tree, Rig *rig, uint64_t *scratch)
{
	Hybrid *hybrid = must_alloc(1, sizeof(Hybrid));
	pthread_t thread;

	*hybrid = (Hybrid){tree, rig, scratch};
	hybrid->routes[0] = (RouteModel){{prices_default(HARDWARE_GPU)}, INFINITY};
	hybrid->routes[CPU_ROUTE] = (RouteModel){{prices_default(HARDWARE_CPU)}, INFINITY};
	hybrid->index =
		(IndexModel){tree->node_count, (double) tree->bytes / tree->node_count, .resident = {1}};
	sem_init(&hybrid->asked, 0, 0);
	sem_init(&hybrid->answered, 0, 0);
	pthread_create(&thread, NULL, device_thread, hybrid);
	return hybrid;
}

void
hybrid_pace(Hybrid *hybrid, double seconds)
{
	hybrid->pace = seconds;
}

static void
hits_append(HitList *found, const GgHit *hits, uint32_t count, uint32_t first)
{
	for (uint32_t i = 0; i < count; i++)
	{
		found->hits[found->count] = hits[i];
		found->hits[found->count++].probe += first;
	}
}

static void
device_ask(Hybrid *hybrid, const GgBox *probes, uint32_t first, uint32_t count)
{
	double began = clock_seconds();

	hybrid->first = first;
	hybrid->count = count;
	memcpy(hybrid->rig->probes, probes + first, count * sizeof(GgBox));
	hybrid->host_seconds = clock_seconds() - began;
	sem_post(&hybrid->asked);
}

static void
device_hear(Hybrid *hybrid, const Batch *batch, HitList *found)
{
	Prices *prices = hybrid->routes[0].prices;
	Load load = batch_load(batch, &hybrid->index, 0, hybrid->count, 1);
	double began = clock_seconds();

	hits_append(found, hybrid->rig->hits, hybrid->reply.count, hybrid->first);
	fit_learn(&prices->host, &(Sample){load, hybrid->host_seconds + clock_seconds() - began});
	fit_learn(&prices->search, &(Sample){load, hybrid->seconds});
}

static void
cpu_run(Hybrid *hybrid, const Batch *batch, const GgBox *probes, uint32_t first, uint32_t count,
		HitList *found)
{
	HitList own = {found->hits + found->count, 0, found->room - found->count};
	double began = clock_seconds();

	tree_search(hybrid->tree, cpu_variants(), overlap, probes + first, count, hybrid->scratch,
				&own);
	hits_append(found, own.hits, own.count, first);
	fit_learn(
		&hybrid->routes[CPU_ROUTE].prices->search,
		&(Sample){batch_load(batch, &hybrid->index, CPU_ROUTE, count, 1), clock_seconds() - began});
}

void
hybrid_search(Hybrid *hybrid, const GgBox *probes, uint32_t count, bool with_cpu, HitList *found)
{
	Batch batch = {count, .work = index_work(&hybrid->index, 0), .known_pages = hybrid->index.pages,
				   .devices = 1};
	double now = clock_seconds();
	uint32_t next = 0, slice;
	Schedule schedule;
	Leg *cpu = &schedule.legs[0], *device = &schedule.legs[1];

	found->count = 0;
	if (!with_cpu)
	{
		device_ask(hybrid, probes, 0, count);
		sem_wait(&hybrid->answered);
		device_hear(hybrid, &batch, found);
		return;
	}
	for (schedule_begin(&schedule, hybrid->routes, &hybrid->index, &batch, now);
		 next < count || device->busy; now = clock_seconds())
	{
		if (!device->busy && (slice = schedule_take(&schedule, hybrid->routes, device, now)) > 0)
		{
			device_ask(hybrid, probes, next, slice);
			next += slice;
		}
		slice = schedule_take(&schedule, hybrid->routes, cpu, now);
		if (slice > 0)
		{
			cpu_run(hybrid, &batch, probes, next, slice, found);
			next += slice;
			leg_done(cpu);
		}
		if (device->busy &&
			(slice > 0 ? sem_trywait(&hybrid->answered) : sem_wait(&hybrid->answered)) == 0)
		{
			device_hear(hybrid, &batch, found);
			leg_done(device);
		}
	}
}
