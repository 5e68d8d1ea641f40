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
	Advisor advisor;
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
	uint32 run_first, run_end;
	uint32 run_limit;
	Match *matches;
	uint32 match_count;
	uint32 read_count, unread_count; /* of the hits that need the heap */
	uint64 *heavy_items;             /* scratch for one heap page */

	/* Where the join is. */
	enum
	{
		AT_START,
		AT_MATCHES,
		AT_STOCK
	} position;
	MatchRange left;

	/* A batch that the scheduler gave to the stock scan, and its time so far. */
	uint64 stock_batch;
	Event stock_slice;

	SearchCounts counts;
	uint64 published[COUNT_KINDS];
	SharedCounts *shared;
} Replay;

/* probes.c */

/*
 * Searches the run that starts at the join's row, and leaves the parameters at that row.  False if
 * the batch is for the stock scan after all.
 */
extern bool probes_search(Replay *node);

/* Tells the scheduler how the stock scan did with the last batch, if it had that. */
extern void stock_slice_end(Replay *node);

/* matches.c */

/* Before a search of the run that starts at row `first`. */
extern void matches_reset(Replay *node, uint32 first);

/* Turns the hits from `first` on into their probes' matches. */
extern void matches_gather(void *replay, uint32 first);

/* What the rows of all of them take, or would take, of their share of memory. */
extern double matches_fullness(const Replay *node);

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
