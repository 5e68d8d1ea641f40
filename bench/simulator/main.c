/*
 * Runs the scheduler's own code against modelled hardware, and prints CSV.
 *
 *     simulator CURVES policies [COUNT]   throughput, as a share of the oracle's, in seeded
 * scenarios simulator CURVES extremes           the same where mixing routes gains most, and where
 * nothing simulator CURVES recovery           each batch's time around a GPU turning ten times
 * slower simulator CURVES decisions          the real time that a decision takes
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/clock.h"
#include "simulation.h"
#include "support/random.h"

#define DEFAULT_SCENARIOS 24
#define DECISIONS 200000

static const GpuModel measured_gpu = {1, 1, 45e9, 1e9, 10};

static void
comparison_print(const Scenario *scenario, long seed)
{
	double oracle = fmax(simulate(scenario, POLICY_ORACLE, seed, NULL),
						 simulate(scenario, POLICY_WARM_ORACLE, seed, NULL));

	printf("%s,%d,%d,%.3g", scenario->name, scenario->clients, scenario->gpu_count, oracle);
	for (Policy policy = 0; policy < POLICY_ORACLE; policy++)
		printf(",%.3f", simulate(scenario, policy, seed, NULL) / oracle);
	printf("\n");
}

static void
comparisons_print(const Scenario *scenarios, int count)
{
	printf("scenario,clients,gpus,oracle_probes_a_second,cpu,gpu,round_robin,threshold,calibrated,"
		   "uncalibrated,adaptive\n");
	for (int i = 0; i < count; i++)
		comparison_print(&scenarios[i], i);
}

static void
policies_print(int count)
{
	Scenario *scenarios = must_alloc(count, sizeof(Scenario));

	for (int i = 0; i < count; i++)
		scenarios[i] = scenario_draw(i);
	comparisons_print(scenarios, count);
	free(scenarios);
}

static Scenario
plain_scenario(const char *name, int batches, double smallest, double largest, double weight)
{
	Scenario scenario = {"",
						 1,
						 batches,
						 1,
						 {measured_gpu},
						 smallest,
						 largest,
						 .weight = weight,
						 .pages = MEASURED_PAGES,
						 .touched = 1,
						 .noise = 0.03};

	snprintf(scenario.name, sizeof(scenario.name), "%s", name);
	return scenario;
}

static void
extremes_print(void)
{
	Scenario scenarios[] = {plain_scenario("lookups among large batches", 40000, 1, 1e6, 4),
							plain_scenario("only lookups", 2000, 1, 10, 4),
							plain_scenario("only large batches", 2000, 2e5, 1e6, 4)};

	scenarios[0].large_every = 4000;
	comparisons_print(scenarios, 3);
}

static void
recovery_print(void)
{
	enum
	{
		BATCHES = 120
	};
	static const Policy policies[] = {POLICY_CALIBRATED, POLICY_ADAPTIVE, POLICY_WARM_ORACLE};
	Scenario scenario = plain_scenario("", BATCHES, 20000, 20000, 4);
	double seconds[3][BATCHES];

	scenario.gpus[0].slowness = 8;
	scenario.turns = true;
	for (int i = 0; i < 3; i++)
		simulate(&scenario, policies[i], 1, seconds[i]);
	printf("batch,calibrated,adaptive,oracle\n");
	for (int batch = 0; batch < BATCHES; batch++)
		printf("%d,%.3f,%.3f,%.3f\n", batch - BATCHES / 2, seconds[0][batch] * 1e3,
			   seconds[1][batch] * 1e3, seconds[2][batch] * 1e3);
}

/* The first decision prices every route and plans; a later one plans again. */
static void
decisions_print(void)
{
	static RouteModel routes[ROUTES];
	IndexModel index = {MEASURED_PAGES, PAGE_BYTES};

	printf("devices,first_ns,later_ns\n");
	routes[CPU_ROUTE].prices[0] = prices_default(HARDWARE_CPU);
	for (int devices = 1; devices <= MOST_GPUS; devices *= 2)
	{
		Batch batch = {
			.work = {40, 1}, .known_pages = MEASURED_PAGES, .devices = (1u << devices) - 1};
		double began = clock_seconds(), first;
		Schedule schedule;

		for (int gpu = 0; gpu < devices; gpu++)
		{
			routes[gpu] = (RouteModel){{prices_default(HARDWARE_GPU)}, 1e9};
			index.resident[gpu] = 1;
		}
		for (int i = 0; i < DECISIONS; i++)
		{
			batch.probes = 1u << i % 20;
			schedule_begin(&schedule, routes, &index, &batch, i);
		}
		first = clock_seconds();
		for (int i = 0; i < DECISIONS; i++)
		{
			schedule.left = 1u << i % 20;
			schedule_take(&schedule, routes, &schedule.legs[1], DECISIONS + i);
			leg_done(&schedule.legs[1]);
		}
		printf("%d,%.0f,%.0f\n", devices, (first - began) * 1e9 / DECISIONS,
			   (clock_seconds() - first) * 1e9 / DECISIONS);
	}
}

int
main(int argc, char **argv)
{
	const char *job = argc > 2 ? argv[2] : "";
	int count = argc > 3 ? (int) strtol(argv[3], NULL, 10) : DEFAULT_SCENARIOS;

	if (argc > 2)
		world_load(argv[1]);
	random_seed();
	if (strcmp(job, "policies") == 0 && count > 0)
		policies_print(count);
	else if (strcmp(job, "extremes") == 0)
		extremes_print();
	else if (strcmp(job, "recovery") == 0)
		recovery_print();
	else if (strcmp(job, "decisions") == 0)
		decisions_print();
	else
		errx(2, "usage: simulator CURVES policies [COUNT] | extremes | recovery | decisions");
	return EXIT_SUCCESS;
}
