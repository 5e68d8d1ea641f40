/* Clients that each have a core, and send batch after batch by some policy. */
#ifndef GG_SIMULATION_H
#define GG_SIMULATION_H

#include "scheduler/schedule.h"
#include "world.h"

typedef enum Policy
{
	POLICY_CPU,
	POLICY_GPU,          /* whole batches, to the GPU with the shortest queue */
	POLICY_ROUND_ROBIN,  /* whole batches, over the CPU and the GPUs */
	POLICY_THRESHOLD,    /* as POLICY_GPU from a fixed size on */
	POLICY_CALIBRATED,   /* the scheduler, with prices that never change */
	POLICY_UNCALIBRATED, /* the scheduler, learning from its default prices */
	POLICY_ADAPTIVE,
	POLICY_ORACLE,      /* knows each route's expected time and queue, and pays for no cold GPU */
	POLICY_WARM_ORACLE, /* the same, but warms every GPU that would then be of use */
	POLICIES
} Policy;

/* Returns probes a second.  Writes the first client's batch times, unless `seconds` is NULL. */
extern double simulate(const Scenario *scenario, Policy policy, long seed, double *seconds);

/* Prices as gpugist.calibrate() would find them in this scenario. */
extern void routes_calibrate(const Scenario *scenario, RouteModel *routes);

/* Shares, the CPU's first, that end a batch soonest.  GPUs that are dead get none. */
extern void oracle_share(const Scenario *scenario, const GpuState *gpus, bool warm, double now,
						 double probes, double *shares);

#endif
