/* What is known of routes and of indexes.  It holds no pointers and no lock. */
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
 * `run` is the search itself.  `host` is the backend's own time around it: for a device, writing
 * the request and reading the reply; for the CPU, checking pages and imaging them, which every
 * route but the stock scan needs.  TERM_PAGES counts the pages met, but for a device the table's
 * rows.
 */
typedef struct Prices
{
	Fit search, host;
} Prices;

typedef struct RouteModel
{
	Prices prices[JOB_KINDS];
	double capacity;     /* for images, in bytes */
	double busy_until;   /* with the slices of all sessions; so an abandoned one needs no undoing */
	double usual_slice;  /* in seconds */
	double answer_due;   /* or 0 if nobody has asked since the last */
	double trial_credit; /* seconds that may be wasted on trying it */
	bool on_trial;
	bool uses_cores; /* the backend's own, as OpenCL on a CPU does */
} RouteModel;

typedef struct Work
{
	double pairs, hits; /* for each probe; no pairs if it is unknown */
} Work;

/* A batch that went badly because the index's images did not fit, and for how long that counts. */
typedef struct Setback
{
	double seconds, until;
} Setback;

#define STOCK_STRATEGIES 16

typedef struct IndexModel
{
	double pages, page_bytes; /* the latter as an image */
	double crowded_pages; /* the few that the last scan's probes kept to, or 0 if they spread out */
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

/* Prices for before any calibration. */
extern Prices prices_default(Hardware hardware);

static inline double
pages_in_use(const IndexModel *index)
{
	return index->crowded_pages > 0 && index->crowded_pages < index->pages ? index->crowded_pages
																		   : index->pages;
}

/* What was learned, or else a guess from the index's size. */
extern Work index_work(const IndexModel *index, int kind);

/* How many different pages so many random visits meet. */
static inline double
pages_met(double pages, double visits)
{
	double x = visits / pages;

	return pages - pages / (1 + x + x * x / 2);
}

/* Each slice tells of its probes' work, and of how much of what they met had to be fetched. */
extern void work_learn(Work *work, const Load *load);
extern void residency_learn(IndexModel *index, int route, double capacity, double met_bytes,
							double paged_bytes);

#endif
