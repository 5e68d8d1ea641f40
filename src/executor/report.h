/* A replay node's counters: from workers to their leader, into the totals, and out by EXPLAIN. */
#ifndef GG_REPORT_H
#define GG_REPORT_H

#include "nodes/execnodes.h"

#include "common/counters.h"

struct ExplainState;

typedef struct SharedCounts SharedCounts;

typedef struct Report
{
	uint64 published[COUNT_KINDS]; /* what it has added to the totals so far */
	SharedCounts *shared;          /* during a parallel query; else NULL */
} Report;

/* Adds what is new in the counters to the totals of gpugist.stats. */
extern void report_publish(Report *report, const ScanCounters *counts);

/* The memory that a parallel query needs, and its set-up by the leader. */
extern Size report_shared_size(void);
extern SharedCounts *report_shared_init(void *memory, Size bytes);

/* Moves a worker's counters and trace to the shared memory, or those of all to the leader's. */
extern void report_exchange(Report *report, ScanCounters *counts);

/* Turns the counters' clock on if the query is run with timing. */
extern void report_begin(ScanCounters *counts, const EState *estate);

/* Writes the counters as properties of the node. */
extern void report_explain(const ScanCounters *counts, const PlanState *node, bool has_stock_scan,
						   struct ExplainState *es);

#endif
