/*
 * The stages of one scan, and the loop over them:
 *
 *     outer rows -> probes -> search -> hits -> fetch -> pairs -> refine -> sink
 */
#ifndef GG_PIPELINE_H
#define GG_PIPELINE_H

#include "executor/expressions.h"
#include "executor/feed.h"
#include "executor/sink.h"
#include "refine/gauge.h"
#include "refine/primer.h"
#include "refine/refine.h"
#include "refine/screen.h"

/* What a pipeline is built from. */
typedef struct PipelineOptions
{
	const JoinSpec *spec;
	ScanState *scan;
	Relation index;
	const JoinExpressions *expressions;
	const RowStore *inner_rows; /* the layout of the rows that the sink has fetched */
	OuterBuffer *buffer;        /* whose budgets and caches it shares */
	ScanCounters *counts;
} PipelineOptions;

/* Others may read it, and call its stages, but only pipeline.c writes its fields. */
typedef struct Pipeline
{
	const JoinSpec *spec;
	ScanState *scan;
	Relation index;
	ScanCounters *counts;
	int replay_count;
	PipelineOptions options;

	CostClient client;
	ProbeMaker maker;
	Refiner *refiner; /* or NULL */
	Screen screen;    /* its conditions may be NULL */
	Primer primer;
	Gauge *gauge;                   /* NULL until pipeline_start_gauge() */
	const JobKindInfo *depth_first; /* the kind of its depth-first jobs */
	SearchOptions search_options;

	/* These are made by pipeline_start(), so that a scan that stays stock pays for none of them. */
	TreeSource *tree;
	Scratch scratch, order_scratch;
	Dispatcher dispatcher;
	Search *search;
	HeapReader *reader;

	/* The probes of some rows of the outer batch.  Those that are `ready` have their operands. */
	ProbeBatch made, ready;
	uint32 made_first, ready_first; /* their first rows */
	Operand *operands, *gauge_operands;
	Scratch bounds;
} Pipeline;

/* A sub-batch: the probes that are searched together, so that all their hits fit in memory. */
typedef struct SubBatch
{
	uint32 first_row; /* in the outer batch */
	SearchRequest request;
	bool all_wanted;       /* the stock scan would have gone through every pair */
	bool may_filter_early; /* see SinkInput */

	/* pipeline_run() sets these. */
	uint32 hit_count;
	double row_share;  /* as SinkMethods.finish returns */
	Operand *operands; /* the refiner's, for each probe; or NULL */

	/* With a gauge, each probe's operand, and each hit's bounds or UNMEASURED; else NULL. */
	Operand *gauge_operands;
	GgBracket *bounds;
} SubBatch;

/*
 * Allocates in the current memory context.  Returns NULL if the index cannot be searched after all:
 * an extension can be upgraded under a cached plan, and a parallel worker can lack an adapter.
 */
extern Pipeline *pipeline_open(const PipelineOptions *options);

/* Makes the stages from the search on.  It must come before any of the functions below. */
extern void pipeline_start(Pipeline *pipeline);

/* Has the sub-batches from the next on bound their distances.  The function must be known. */
extern void pipeline_start_gauge(Pipeline *pipeline);

extern void pipeline_close(Pipeline *pipeline);

/* Could making a probe fail for a row of the batch that PostgreSQL's own plan would not reach? */
static inline bool
probes_may_fail_early(const JoinSpec *spec, const Feed *feed)
{
	return !spec->quiet && !(feed->buffer->eager && feed->certain && spec->certain);
}

/*
 * Returns the probes of the feed's current row and of some after it, ready to be searched.  Those
 * of the last call are used again, unless `afresh` says that they were of another outer batch.
 */
extern ProbeBatch pipeline_probes(Pipeline *pipeline, const Feed *feed, bool afresh,
								  bool marks_repeats);

/*
 * Takes a sub-batch of those probes through the other stages, into the sink.  If `resumes`, it goes
 * on with the one that was suspended.  It never returns SEARCH_HITS, and leaves the parameters
 * bound to any row.
 */
extern SearchStatus pipeline_run(Pipeline *pipeline, SubBatch *batch, bool resumes, Sink *sink);

/* Readies the filter for more of a probe's candidates than its sub-batch has refined. */
extern void pipeline_prime(const Pipeline *pipeline, const SubBatch *batch, uint32 probe,
						   ExprContext *context);

/* Says that a sub-batch will not be run again, so that its probes' polygons may be dropped. */
extern void pipeline_release(Pipeline *pipeline, const SubBatch *batch);

#endif
