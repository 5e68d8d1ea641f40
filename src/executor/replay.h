/* The replay node's state, shared by the files that make it up. */
#ifndef GG_REPLAY_H
#define GG_REPLAY_H

#include "executor/heap.h"
#include "executor/lookahead.h"
#include "search/search.h"

/* Beside the HIT_ flags: the match has passed the recheck and the filter. */
#define MATCH_PASSED 0x0001u

typedef struct Match
{
	const Row *row; /* NULL if it is still to be read, and may prove invisible */
	BlockNumber block;
	OffsetNumber offset;
	uint16 flags;
} Match;

typedef enum ProbeKind
{
	PROBE_BATCHED,
	PROBE_NULL,
	PROBE_STOCK
} ProbeKind;

/* The matches of one probe. */
typedef struct MatchRange
{
	uint32 next, end;
} MatchRange;

typedef struct SharedCounts SharedCounts;

typedef struct Replay
{
	CustomScanState css;
	PlanState *stock;
	LookAhead *lookahead;
	ExprState *recheck;
	bool reads_all;
	RowStore store;
	RowStore no_columns; /* for the heap rows of an index-only scan */

	/* Made with the first batch. */
	SearchSpec spec;
	Search *search;
	HeapReader *reader;
	ExprState **operands;
	bool *toastable;
	ExprContext *operand_context;

	/* For each row of the look-ahead's batch. */
	uint64 batch;
	MemoryContext probe_memory;
	uint32 probe_room;
	GgBox *probes;
	uint8 *kinds;
	uint32 *ids;
	MatchRange *ranges;

	/* The run of those rows that was searched last; all of them, unless they had too many hits. */
	uint32 run_end;
	uint32 run_limit;
	Match *matches;
	uint32 match_count;
	uint64 *heavy_items; /* scratch for one heap page */

	/* Where the join is. */
	enum
	{
		AT_START,
		AT_MATCHES,
		AT_STOCK
	} position;
	MatchRange left;

	SearchCounts counts;
	uint64 published[COUNT_KINDS];
	SharedCounts *shared;
} Replay;

/*
 * probes.c: searches the run that starts at the join's row, and leaves the parameters at that row.
 * False if the index cannot be searched after all.
 */
extern bool probes_search(Replay *node);

/*
 * matches.c: turns the hits of the run that starts at `first` into each probe's matches.  Returns
 * what all their rows take, or would take, of their share of memory.
 */
extern double matches_gather(Replay *node, uint32 first);

/* replay.c: do the recheck and the filter accept the scan tuple? */
extern bool replay_accepts(Replay *node, uint16 flags);

/* report.c */
extern void counts_publish(Replay *node);
extern void replay_explain(CustomScanState *state, List *ancestors, struct ExplainState *es);
extern Size replay_shared_size(CustomScanState *state, ParallelContext *context);
extern void replay_shared_init(CustomScanState *state, ParallelContext *context, void *shared);
extern void replay_shared_attach(CustomScanState *state, shm_toc *toc, void *shared);
extern void replay_shutdown(CustomScanState *state);

#endif
