/*
 * The simulator's truth.  Times come from curves measured on real hardware, and paging overlaps
 * kernels and follows the part of the index that probes fall in; the scheduler reckons with
 * neither.
 */
#ifndef GG_WORLD_H
#define GG_WORLD_H

#include <stdbool.h>
#include <stdint.h>

#define MOST_GPUS 8
#define MEASURED_PAGES 5400
#define PAGE_BYTES 3300.0

/* How a GPU differs from the measured one, and what befalls it. */
typedef struct GpuModel
{
	double latency, slowness; /* as factors */
	double link_bytes_a_second;
	double capacity;
	double slowdown; /* a factor from the scenario's turning point on; 0 if it dies there */
} GpuModel;

typedef struct Scenario
{
	char name[64];
	int clients, batches; /* the latter for each client */
	int gpu_count;
	GpuModel gpus[MOST_GPUS];
	double smallest, largest; /* batches, spread evenly over the logarithm */
	double weight;            /* a probe's work, over that of the measured probes */
	double pages;
	double touched; /* the share of them that probes fall in */
	double noise;
	bool turns;      /* halfway through */
	int large_every; /* if set, one batch in so many is the largest, and the others the smallest */
} Scenario;

/* One GPU's state. */
typedef struct GpuState
{
	double free_at;
	double factor;
	double resident; /* the share of the pages that probes fall in */
	bool known_dead;
} GpuState;

/* Reads a calibration.csv of bench/calibrate.py, which must have the routes cpu and cuda:0. */
extern void world_load(const char *path);

/* The same seed gives the same scenario. */
extern Scenario scenario_draw(int number);

extern uint32_t batch_size_draw(const Scenario *scenario, unsigned short dice[3], int number);

/* These leave out noise and the queue. */
extern double true_cpu_seconds(const Scenario *scenario, double probes);
extern double true_host_seconds(double probes);
extern double true_gpu_seconds(const Scenario *scenario, int gpu, const GpuState *state,
							   double probes);
extern double true_paged_bytes(const Scenario *scenario, const GpuState *state, double probes);

/* The most that can be resident. */
extern double gpu_room(const Scenario *scenario, int gpu);
extern void gpu_page_in(const Scenario *scenario, int gpu, GpuState *state, double probes);

/* A factor around 1, with a rare long stall. */
extern double noise_draw(const Scenario *scenario);

/* Per probe, as a traversal would count them. */
extern double true_pairs(const Scenario *scenario);

extern double true_pages_met(const Scenario *scenario, double probes);

/* The rows of the node table. */
extern double true_known_pages(const Scenario *scenario);

#endif
