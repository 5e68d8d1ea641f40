/*
 * The cost model: what has been learned of routes and of indexes.  A *route* is a way to run
 * probes: a device, the engine on the CPU, or PostgreSQL's own (stock) index scan.  The structs
 * hold no pointers and no lock, so they can lie in shared memory.
 */
#ifndef GG_MODEL_H
#define GG_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include "engine/jobs.h"
#include "scheduler/fit.h"

/* Devices come first, under their own numbers. */
#define DEVICE_ROUTES 32
#define CPU_ROUTE DEVICE_ROUTES
#define STOCK_ROUTE (DEVICE_ROUTES + 1)
#define ROUTES (DEVICE_ROUTES + 2)

/*
 * A route's prices for one kind of job.  `search` is the search itself.  `host` is the backend's
 * own time around it.  For a device, that is writing the request and reading the reply.  For the
 * CPU, it is checking pages and making their images, which every route but the stock scan needs.
 * TERM_PAGES counts the pages visited, but for a device the rows of the node table.
 */
typedef struct Prices
{
	Fit search, host;
} Prices;

typedef struct RouteModel
{
	Prices prices[JOB_KINDS];
	double capacity; /* for images, in bytes */

	/*
	 * When the slices of all sessions should end; being a time, it needs no undoing when one is
	 * abandoned.
	 */
	double busy_until;
	double usual_slice; /* in seconds */

	/* When the next reply should come, or 0 if nobody has asked since the last one. */
	double answer_due;
	double trial_credit; /* seconds that may be wasted on trying it */
	bool on_trial;
	bool uses_cores; /* it runs on the backend's cores, as OpenCL on a CPU does */
} RouteModel;

typedef struct Work
{
	double pairs, hits; /* for each probe; `pairs` is 0 if they are unknown */
} Work;

/* A batch that went badly because the index's images did not fit, and for how long that counts. */
typedef struct Setback
{
	double seconds, until;
} Setback;

#define STOCK_STRATEGIES 16

typedef struct IndexModel
{
	double pages, page_bytes; /* the latter is the size of a page's image */

	/* How many pages the last scan's probes kept to, if few; 0 if they spread out. */
	double crowded_pages;
	Work work[JOB_KINDS];
	float resident[DEVICE_ROUTES + 1]; /* the share of the pages met that a route has at hand */
	/* Seconds lost lately for want of images on the CPU's side, and on devices. */
	double cpu_regret, device_regret, regretted_at;
	Setback cpu_setback, device_setback;

	/*
	 * How well the stock scan prunes among sets depends on the index and the operator, so its
	 * seconds for a probe are measured: for all matches and for the first few, by strategy; 0 until
	 * they are.
	 */
	float stock_seconds[2][STOCK_STRATEGIES];
	double stock_credit; /* seconds that may be spent on measuring them again */
} IndexModel;

typedef enum Hardware
{
	HARDWARE_STOCK,
	HARDWARE_CPU,
	HARDWARE_GPU,
	HARDWARE_OTHER
} Hardware;

/* These return the prices to use before any calibration: for fused joins, and for all other jobs.
 */
extern Prices join_prices_default(Hardware hardware);
extern Prices prices_default(Hardware hardware);

/* Returns how many of the index's pages probes are expected to fall in. */
static inline double
pages_in_use(const IndexModel *index)
{
	return index->crowded_pages > 0 && index->crowded_pages < index->pages ? index->crowded_pages
																		   : index->pages;
}

/*
 * Returns the work of one probe of this JobKind: what was learned, or else a guess from the index's
 * size.
 */
extern Work index_work(const IndexModel *index, int kind);

/* Returns roughly how many different pages are met by this many random visits. */
static inline double
pages_met(double pages, double visits)
{
	double x = visits / pages;

	return pages - pages / (1 + x + x * x / 2);
}

/*
 * These learn from one slice: the work of a probe, and the share of the pages met that the route
 * had at hand.
 */
extern void work_learn(Work *work, const Load *load);
extern void residency_learn(IndexModel *index, int route, double capacity, double met_bytes,
							double paged_bytes);

#endif
