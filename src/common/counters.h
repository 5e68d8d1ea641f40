/* What a scan did.  EXPLAIN shows one scan's counts, and gpugist.stats the sum of all. */
#ifndef GG_COUNTERS_H
#define GG_COUNTERS_H

#include "common/stage_clock.h"
#include "common/stock_reason.h"
#include "scheduler/model.h"

/* In the order of gpugist.stats. */
#define COUNTS(X)                                                                                  \
	X(COUNT_PROBES, "Probes")                                                                      \
	X(COUNT_STOCK_PROBES, "Stock Probes")                                                          \
	X(COUNT_DEVICE_PROBES, "Device Probes")                                                        \
	X(COUNT_KERNEL_PAIRS, "Kernel Pairs")                                                          \
	X(COUNT_EXACT_PAIRS, "Exact Pairs")                                                            \
	X(COUNT_BATCHES, "Batches")                                                                    \
	X(COUNT_RESUMED, "Resumed Probes")                                                             \
	X(COUNT_HEAP_SKIPS, "Heap Fetches Skipped")                                                    \
	X(COUNT_PAGES_CHECKED, "Pages Checked")                                                        \
	X(COUNT_PAGES_IMAGED, "Pages Imaged")                                                          \
	X(COUNT_PRIVATE_IMAGES, "Private Images")                                                      \
	X(COUNT_PAGE_INS, "Page-Ins")                                                                  \
	X(COUNT_BYTES_PAGED_IN, "Bytes Paged In")                                                      \
	X(COUNT_DEVICE_EVICTIONS, "Device Evictions")                                                  \
	X(COUNT_FALLBACKS, "Fallbacks")                                                                \
	X(COUNT_COLUMNS_FOUND, "Column Images Found")                                                  \
	X(COUNT_COLUMNS_MADE, "Column Images Made")                                                    \
	X(COUNT_HEAP_PAGES_CHECKED, "Heap Pages Checked")                                              \
	X(COUNT_HEAP_PAGES_READ, "Heap Pages Read")

#define COUNT_NAME(name, label) name,
typedef enum Count
{
	COUNTS(COUNT_NAME) COUNT_KINDS
} Count;

/* What one route did for a scan. */
typedef struct RouteCounters
{
	uint64 batches, probes;
	uint64 pairs;          /* refined in jobs of their own, after the search */
	uint64 resident_bytes; /* after its last batch */
	double seconds;
} RouteCounters;

/* The executor owns these, and every stage adds to them. */
typedef struct ScanCounters
{
	uint64 of[COUNT_KINDS];
	uint64 polygons_indexed, priming_calls, distances_bounded, distances_shortened;
	uint64 stock_probes[STOCK_REASON_KINDS];
	StageClock clock;
	RouteCounters routes[ROUTES];
} ScanCounters;

static inline void
counters_add_stock_probes(ScanCounters *counts, StockReason reason, uint64 probes)
{
	counts->of[COUNT_STOCK_PROBES] += probes;
	counts->stock_probes[reason] += probes;
}

extern Size totals_shmem_size(void);
extern void totals_shmem_init(void);

/* The totals are the cluster's when the library is preloaded, and else this session's. */
extern void totals_add(Count which, uint64 amount);
extern uint64 totals_read(Count which);

#endif
