/* Calibration times steps of growing size, while the next one is likely to fit a budget. */
#ifndef GG_SWEEP_H
#define GG_SWEEP_H

#include <math.h>
#include <stdbool.h>

typedef struct Sweep
{
	double seconds_left;
	double growth; /* of the work, from one step to the next */
	double last_seconds;
} Sweep;

/*
 * Takes a step's time, and returns whether to run another.  What a step takes beyond the growth of
 * the one before is a stall, as when a driver compiles a kernel, and does not count: prices fitted
 * to the smallest steps alone would say nothing of large ones.
 */
static inline bool
sweep_continues(Sweep *sweep, double seconds)
{
	double counted = fmin(seconds, sweep->growth * sweep->last_seconds);

	sweep->last_seconds = seconds;
	sweep->seconds_left -= counted;
	return sweep->growth * counted <= sweep->seconds_left;
}

#endif
