/*
 * Shares a batch among routes.
 *
 * Each route's time is taken as a line in the number of probes, and the routes that are worth their
 * latency get shares that end together.  A route takes its share in slices, and each time one is
 * idle the rest is shared afresh, so a quick route takes over from a slow one.  The CPU route is
 * the caller itself, which also pays for each device's `host` time.
 *
 * The functions that take models change them, and need the caller's lock on them.
 */
#ifndef GG_SCHEDULE_H
#define GG_SCHEDULE_H

#include <math.h>

#include "scheduler/model.h"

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
	double pinned_bytes;   /* how much */
	double batches_before; /* in this session */
	double start_up;       /* seconds of a process's first search that are still to be repaid */
} Batch;

typedef struct Line
{
	double fixed, slope;
} Line;

typedef struct Leg
{
	int route;
	Line search, host;
	double rate;    /* probes a second, run and host together */
	double start;   /* how soon it could be at work */
	double free_at; /* while it is busy */
	bool busy;
	double share;   /* of the probes left, by the last plan */
	uint32_t trial; /* probes that it gets though it is not worth them */
} Leg;

typedef struct Schedule
{
	uint32_t left;
	double seconds; /* for them, by the last plan */
	double planned_at;
	int leg_count;
	Leg legs[DEVICE_ROUTES + 1]; /* the CPU's first */
} Schedule;

/* The load of so many of the batch's probes on a route, with `resident` of their pages at hand. */
extern Load batch_load(const Batch *batch, const IndexModel *index, int route, double probes,
					   double resident);

/* The stock scan's time for so many of the batch's probes. */
extern double stock_predict(const RouteModel *routes, IndexModel *index, const Batch *batch,
							double probes);

/* Learns from so many probes on the stock scan, and fills in the rest of their load. */
extern void stock_report(RouteModel *stock, IndexModel *index, const Batch *batch, Sample *run);

/* Should the batch's next probe go to the stock scan, only to measure that? */
extern bool stock_trial_is_due(const RouteModel *routes, IndexModel *index, const Batch *batch);

/* Notes that `wasted` seconds were lost, and keeps such losses to the share that trials may take.
 */
extern void setback_report(Setback *setback, double seconds, double wasted, double now);

/*
 * Is a batch better than the stock scan, given the pages that it would first have to check and
 * image?  `scan_regret` adds up what one scan has lost by saying no.
 */
extern bool batching_pays(const RouteModel *routes, IndexModel *index, const Batch *batch,
						  double *scan_regret, double now);

extern void schedule_begin(Schedule *schedule, RouteModel *routes, IndexModel *index,
						   const Batch *batch, double now);

/* Gives an idle lane its next slice, or 0 to let it wait.  If no lane is busy, some lane gets one.
 */
extern uint32_t schedule_take(Schedule *schedule, const RouteModel *routes, Leg *leg, double now);

static inline double
leg_seconds(const Leg *leg, double probes)
{
	return leg->search.fixed + leg->host.fixed + probes / leg->rate;
}

static inline void
leg_done(Leg *leg)
{
	leg->busy = false;
}

/* The lane gets no more, and its slice is the caller's to redo. */
static inline void
leg_lost(Leg *leg)
{
	leg->busy = true;
	leg->free_at = INFINITY;
}

/*
 * Learns from a slice that ran on the CPU or a device: its prices, the work of a probe, for the
 * index and in `work`, and what the device holds.  Fills in the pages of a CPU slice, which nobody
 * counts.
 */
extern void slice_report(RouteModel *model, IndexModel *index, int route, int kind, Work *work,
						 Sample *run, double host_seconds);

/* Learns from how many pages a scan has met with all its probes so far. */
extern void spread_report(IndexModel *index, Work work, double probes, double pages_checked);

/* Tells other sessions that a device has so much more to do. */
extern void route_enqueue(RouteModel *route, double seconds, double now);

/* Puts a slice's real time for its predicted one, or a queue that never empties would drift. */
extern void route_answered(RouteModel *route, double predicted, double seconds);

#endif
