/* The best split of one batch, by bisection on the true times. */
#include <math.h>
#include <string.h>

#include "simulation.h"

#define BISECTIONS 18

typedef struct Outlook
{
	const Scenario *scenario;
	GpuState gpus[MOST_GPUS];
	double now, probes;
} Outlook;

static double
route_seconds(const Outlook *outlook, int place, double probes)
{
	const GpuState *gpu = &outlook->gpus[place > 0 ? place - 1 : 0];

	if (place == 0)
		return true_cpu_seconds(outlook->scenario, probes);
	return fmax(gpu->free_at - outlook->now, 0) + true_host_seconds(probes) +
		   true_gpu_seconds(outlook->scenario, place - 1, gpu, probes);
}

static double
probes_within(const Outlook *outlook, int place, double seconds)
{
	double low = 1, high = outlook->probes;

	if (route_seconds(outlook, place, low) > seconds)
		return 0;
	if (route_seconds(outlook, place, high) <= seconds)
		return high;
	for (int i = 0; i < BISECTIONS; i++)
		*(route_seconds(outlook, place, sqrt(low * high)) <= seconds ? &low : &high) =
			sqrt(low * high);
	return low;
}

/* What the CPU and the GPUs in `set` get done in that time, less what the client cannot feed. */
static double
shares_within(const Outlook *outlook, unsigned set, double seconds, double *shares)
{
	double total = 0, host = 0;

	for (int place = 1; place <= outlook->scenario->gpu_count; place++)
	{
		shares[place] = (set >> place & 1)
							? fmin(probes_within(outlook, place, seconds), outlook->probes - total)
							: 0;
		host += shares[place] >= 1 ? true_host_seconds(shares[place]) : 0;
		total += shares[place];
	}
	shares[0] = fmin(probes_within(outlook, 0, seconds - host), outlook->probes - total);
	return host > seconds ? total * seconds / host : total + shares[0];
}

static double
set_seconds(const Outlook *outlook, unsigned set, double longest, double *shares)
{
	double low = longest / 1000, high = longest;

	if (shares_within(outlook, set, high, shares) < outlook->probes * (1 - 1e-9))
		return INFINITY;
	for (int i = 0; i < BISECTIONS - 6; i++)
		*(shares_within(outlook, set, sqrt(low * high), shares) >= outlook->probes * (1 - 1e-9)
			  ? &high
			  : &low) = sqrt(low * high);
	shares_within(outlook, set, high, shares);
	return high;
}

void
oracle_share(const Scenario *scenario, const GpuState *gpus, bool warm, double now, double probes,
			 double *shares)
{
	Outlook outlook = {scenario, .now = now, .probes = probes};
	double best = true_cpu_seconds(scenario, probes);
	unsigned set = 0, tried = 0;

	memcpy(outlook.gpus, gpus, sizeof(outlook.gpus));
	for (int gpu = 0; warm && gpu < scenario->gpu_count; gpu++)
		outlook.gpus[gpu].resident = gpu_room(scenario, gpu);
	memset(shares, 0, (1 + MOST_GPUS) * sizeof(double));
	shares[0] = probes;

	for (int turn = 0; turn < scenario->gpu_count; turn++)
	{
		double trial[1 + MOST_GPUS] = {0};
		double seconds;
		int next = 0;

		for (int place = 1; place <= scenario->gpu_count; place++)
			if (!(tried >> place & 1) && gpus[place - 1].factor > 0 &&
				(next == 0 ||
				 route_seconds(&outlook, place, probes) < route_seconds(&outlook, next, probes)))
				next = place;
		if (next == 0)
			break;
		tried |= 1u << next;
		seconds = set_seconds(&outlook, set | 1u << next, best, trial);
		if (seconds < 0.995 * best)
		{
			best = seconds;
			set |= 1u << next;
			memcpy(shares, trial, sizeof(trial));
		}
	}
}
