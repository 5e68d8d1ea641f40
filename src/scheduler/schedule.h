/*
 * The scheduler shares a batch of probes among routes.
 *
 * Each route's part in a schedule is a *leg*.  A leg's time is taken as linear in its number of
 * probes, and the legs that are worth their latency get shares that end together.  A leg takes its
 * share in *slices*, and each time one is idle the rest is shared afresh, so a quick route takes
 * over from a slow one.  The CPU route is the caller itself, which also pays for each device's
 * `host` time.
 *
 * The functions that take models may change them, so the caller must hold its lock on them.
 */
#ifndef GG_SCHEDULE_H
#define GG_SCHEDULE_H

#include <math.h>

#include "scheduler/model.h"

/* What the scheduler is told of a batch. */
typedef struct Batch
{
	uint32_t probes;
	double probes_to_come; /* in the rest of the query */
	JobKind kind;
	uint32_t strategy; /* of its operator */
	Work work;
	double known_pages;    /* the rows of the scan's node table */
	double unchecked;      /* the share of the pages met that will be new to the scan */
	uint32_t devices;      /* a bit for each that may be used */
	uint32_t unpinned;     /* those that would first have to pin this session's memory */
	double pinned_bytes;   /* the size of that memory */
	double batches_before; /* in this session */
	double start_up;       /* seconds of a process's first search that are still to be repaid */
} Batch;

/* A time in seconds, as fixed + slope * probes. */
typedef struct Line
{
	double fixed, slope;
} Line;

typedef struct Leg
{
	int route;
	Line search, host;
	double rate;    /* probes a second, with search and host time together */
	double start;   /* seconds until it could be at work */
	double free_at; /* when its slice should end, while it is busy */
	bool busy;
	double share;   /* of the probes left, by the last plan */
	uint32_t trial; /* probes that it gets though it is not worth them */
} Leg;

typedef struct Schedule
{
	uint32_t left;
	double seconds; /* the time for the probes left, by the last plan */
	double planned_at;
	int leg_count;
	Leg legs[DEVICE_ROUTES + 1]; /* the CPU's first */
} Schedule;

/*
 * Returns the load of this many of the batch's probes on a route that has the share `resident` of
 * their pages at hand.
 */
extern Load batch_load(const Batch *batch, const IndexModel *index, int route, double probes,
					   double resident);

/* Returns the seconds that the stock scan should take for this many of the batch's probes. */
extern double stock_predict(const RouteModel *routes, IndexModel *index, const Batch *batch,
							double probes);

/*
 * Learns from probes that ran on the stock scan.  The caller sets the sample's seconds and
 * TERM_PROBES, and this fills in the rest of its load.
 */
extern void stock_report(RouteModel *stock, IndexModel *index, const Batch *batch, Sample *sample);

/*
 * Returns whether the batch's next probe should go to the stock scan, only to measure its speed.
 * If so, the time is charged to the index's credit.
 */
extern bool stock_trial_is_due(const RouteModel *routes, IndexModel *index, const Batch *batch);

/*
 * Notes that a batch took `seconds`, of which `wasted` were lost.  The setback lasts long enough to
 * keep such losses to the share of time that trials may take.
 */
extern void setback_report(Setback *setback, double seconds, double wasted, double now);

/*
 * Returns whether batching beats the stock scan, given the pages that it would first have to check
 * and make images of.  `scan_regret` adds up the seconds that one scan has lost by not batching.
 */
extern bool batching_pays(const RouteModel *routes, IndexModel *index, const Batch *batch,
						  double *scan_regret, double now);

/*
 * Plans a batch, which must not be empty, with a leg for the CPU and one for each device that may
 * be used.
 */
extern void schedule_begin(Schedule *schedule, RouteModel *routes, IndexModel *index,
						   const Batch *batch, double now);

/*
 * Returns the number of probes in an idle leg's next slice, and marks it as busy; or returns 0 to
 * let it wait.  If no leg is busy and probes are left, some leg gets a slice.
 */
extern uint32_t schedule_take(Schedule *schedule, const RouteModel *routes, Leg *leg, double now);

/* Returns the seconds that a leg should take for this many probes, apart from any queue. */
static inline double
leg_seconds(const Leg *leg, double probes)
{
	return leg->search.fixed + leg->host.fixed + probes / leg->rate;
}

/* Marks a leg as idle, once its slice has ended. */
static inline void
leg_done(Leg *leg)
{
	leg->busy = false;
}

/* Takes a failed leg out of the schedule.  The caller must redo its slice. */
static inline void
leg_lost(Leg *leg)
{
	leg->busy = true;
	leg->free_at = INFINITY;
}

/*
 * Learns from a slice that ran on the CPU or a device.  It updates the route's prices, the work of
 * a probe (in the index's model and in *work), and how much of the index the device holds.  For a
 * CPU slice it fills in the sample's pages, which nobody counts.
 */
extern void slice_report(RouteModel *model, IndexModel *index, int route, int kind, Work *work,
						 Sample *sample, double host_seconds);

/* Learns from how many pages a scan has met with all its probes so far. */
extern void spread_report(IndexModel *index, Work work, double probes, double pages_checked);

/* Adds a slice's predicted seconds to a device's queue, for other sessions to see. */
extern void route_enqueue(RouteModel *route, double seconds, double now);

/*
 * Replaces a slice's predicted time in the queue with its real one.  A queue that never empties
 * would otherwise drift.
 */
extern void route_answered(RouteModel *route, double predicted, double seconds);

#endif
