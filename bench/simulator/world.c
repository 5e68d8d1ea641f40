#include "world.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"

#define MOST_POINTS 32
#define MEASURED_PAIRS 3.6

typedef struct Curve
{
	int count;
	double probes[MOST_POINTS], seconds[MOST_POINTS];
} Curve;

static Curve cpu_curve, gpu_curve, host_curve;

/* More probes never take less time, whatever a noisy measurement says. */
static void
curve_add(Curve *curve, double probes, double microseconds)
{
	if (curve->count < MOST_POINTS)
	{
		curve->probes[curve->count] = probes;
		curve->seconds[curve->count] = fmax(
			microseconds * 1e-6, curve->count > 0 ? 1.001 * curve->seconds[curve->count - 1] : 0);
		curve->count++;
	}
}

/* Straight between the points, and in proportion beyond the last. */
static double
curve_at(const Curve *curve, double probes)
{
	int i = 1;

	if (probes >= curve->probes[curve->count - 1])
		return curve->seconds[curve->count - 1] * probes / curve->probes[curve->count - 1];
	while (curve->probes[i] < probes)
		i++;
	return curve->seconds[i - 1] + (curve->seconds[i] - curve->seconds[i - 1]) *
									   fmax(probes - curve->probes[i - 1], 0) /
									   (curve->probes[i] - curve->probes[i - 1]);
}

void
world_load(const char *path)
{
	FILE *file = fopen(path, "r");
	char line[256], route[32];
	double probes, search, host;

	if (file == NULL)
		err(EXIT_FAILURE, "%s", path);
	while (fgets(line, sizeof(line), file) != NULL)
	{
		if (sscanf(line, "%31[^,],%lf,%lf,%lf", route, &probes, &search, &host) != 4)
			continue;
		if (strcmp(route, "cpu") == 0)
			curve_add(&cpu_curve, probes, search);
		if (strcmp(route, "cuda:0") == 0)
		{
			curve_add(&gpu_curve, probes, search);
			curve_add(&host_curve, probes, host);
		}
	}
	fclose(file);
	if (cpu_curve.count < 2 || gpu_curve.count < 2)
		errx(EXIT_FAILURE, "%s has no curves for both cpu and cuda:0", path);
}

static double
between(double least, double most)
{
	return least * pow(most / least, random_unit());
}

Scenario
scenario_draw(int number)
{
	static const int client_counts[] = {1, 1, 2, 4, 16, 64};
	Scenario scenario = {.clients = client_counts[number % 6],
						 .gpu_count = 1 + (int) random_below(number % 2 ? MOST_GPUS : 2)};

	scenario.batches = 400 + 2400 / scenario.clients;
	scenario.largest = between(300, 1e6);
	scenario.smallest = fmax(scenario.largest / between(1, 3000), 1);
	scenario.weight = between(1, 30);
	scenario.pages = between(2000, 80000);
	scenario.touched = random_below(3) == 0 ? 1.0 / 16 : 1;
	scenario.noise = between(0.02, 0.15);
	scenario.turns = number % 4 == 3;
	for (int i = 0; i < scenario.gpu_count; i++)
		scenario.gpus[i] =
			(GpuModel){between(1, 4), between(1, 30), between(6e9, 50e9),
					   scenario.pages * PAGE_BYTES * (random_below(4) == 0 ? between(0.1, 1) : 2),
					   i > 0             ? 1
					   : number % 8 == 7 ? 0
										 : 10};
	snprintf(scenario.name, sizeof(scenario.name), "%d", number);
	return scenario;
}

double
true_pairs(const Scenario *scenario)
{
	return MEASURED_PAIRS * scenario->weight;
}

double
true_cpu_seconds(const Scenario *scenario, double probes)
{
	return curve_at(&cpu_curve, probes * scenario->weight);
}

double
true_host_seconds(double probes)
{
	return curve_at(&host_curve, probes);
}

double
true_known_pages(const Scenario *scenario)
{
	return scenario->pages * scenario->touched;
}

uint32_t
batch_size_draw(const Scenario *scenario, unsigned short dice[3], int number)
{
	double place = scenario->large_every > 0 ? number % scenario->large_every == 0 : erand48(dice);

	return (uint32_t) rint(scenario->smallest * pow(scenario->largest / scenario->smallest, place));
}

/* Returns the share that these probes meet of the pages that probes fall in. */
static double
met_share(const Scenario *scenario, double probes)
{
	return -expm1(-probes * (true_pairs(scenario) - 2) / true_known_pages(scenario));
}

double
true_pages_met(const Scenario *scenario, double probes)
{
	return met_share(scenario, probes) * true_known_pages(scenario);
}

double
true_paged_bytes(const Scenario *scenario, const GpuState *state, double probes)
{
	return state->resident == 1
			   ? 0
			   : (1 - state->resident) * true_pages_met(scenario, probes) * PAGE_BYTES;
}

double
true_gpu_seconds(const Scenario *scenario, int gpu, const GpuState *state, double probes)
{
	const GpuModel *model = &scenario->gpus[gpu];
	double latency = gpu_curve.seconds[0];
	double work = curve_at(&gpu_curve, probes * scenario->weight) - latency;

	/* Paging overlaps the kernels. */
	return state->factor *
		   (latency * model->latency +
			hypot(work * model->slowness,
				  true_paged_bytes(scenario, state, probes) / model->link_bytes_a_second));
}

double
gpu_room(const Scenario *scenario, int gpu)
{
	return fmin(scenario->gpus[gpu].capacity / (true_known_pages(scenario) * PAGE_BYTES), 1);
}

void
gpu_page_in(const Scenario *scenario, int gpu, GpuState *state, double probes)
{
	state->resident = fmin(state->resident + (1 - state->resident) * met_share(scenario, probes),
						   gpu_room(scenario, gpu));
}

double
noise_draw(const Scenario *scenario)
{
	double normal = sqrt(-2 * log(1 - random_unit())) * cos(2 * M_PI * random_unit());

	return exp(scenario->noise * (normal - scenario->noise / 2)) *
		   (random_below(1000) == 0 ? 3 : 1);
}
