/* The replay node's state, shared by the files that make it up. */
#ifndef GG_REPLAY_H
#define GG_REPLAY_H

#include "executor/budget.h"
#include "table/fetch.h"
#include "executor/lookahead.h"
#include "search/search.h"

/* Beside the HIT_ flags and GG_HIT_DECIDED: it has passed the recheck and the filter; its row is
 * not visible. */
#define MATCH_PASSED 0x0001u
#define MATCH_HIDDEN 0x0002u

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
	PROBE_STOCK,
	PROBE_REPEAT, /* the Memoize above should answer for it; if not, the stock scan does */
	PROBE_PIECES  /* it has too many hits for one run, and an exact test that is worth making */
} ProbeKind;

/* The matches of one probe. */
typedef struct MatchRange
{
	uint32 next, end;
} MatchRange;

typedef struct Exact Exact;
typedef struct SharedCounts SharedCounts;
typedef struct Stream Stream;

/* How well the number of entries kept has served, since it was last chosen. */
typedef struct Keeping
{
	uint32 keep; /* for the next run; 0 for all */
	uint32 searched, hits, cut_short;
	uint32 streamed, resumed;
	uint32 outrun;      /* went on to the stock scan */
	uint32 passed_over; /* went there at once */
	uint64 taken;       /* by the streams */
} Keeping;

/* What an index condition or an order compares the key with. */
typedef struct Argument
{
	ExprState *value;
	bool toastable;
	ExprState *expanded, *distance; /* if it is ST_Expand of these two, and they are cheap */
} Argument;

typedef struct Replay
{
	CustomScanState css;
	PlanState *stock;
	ParamExecData *link;
	Feed *feed;
	bool lone;
	int flags;
	uint32 expected_limit;
	bool counting;
	ExprState *recheck;
	ExprState *rest; /* of the filter, for a match that has passed the exact test */
	RowStore store;
	Oid table;
	Bitmapset *steady_params; /* see REPLAY_STEADY_PARAMS */

	/* Preparing these checks the right to execute their functions. */
	Argument *arguments;
	ExprState *guard, *array;
	ExprState *exact_outer, *exact_distance, *exact_rest;
	ExprState *distance, *distance_operand;
	ProjectionInfo *distance_projection;

	/* For the heap rows of an index-only scan. */
	RowStore no_columns;
	EState *key_state;
	IndexInfo *index_info;

	/* Made with the first batch. */
	bool searchable;
	SearchSpec spec;
	CostClient client;
	Search *search;
	HeapReader *reader;
	ExprContext *operand_context;
	Exact *exact;
	Stream *stream;
	TIDBitmap *bitmap;

	/* For each row of the look-ahead's batch. */
	uint64 batch;
	MemoryContext probe_memory, memo_memory;
	uint32 probe_room, made_room;
	uint32 made_end; /* the rows from the feed's up to here have their probes */
	GgBox *probe_space, *probes;
	const void **memos;
	float *bounds;
	uint8 *kinds;
	uint32 *ids;
	MatchRange *ranges;
	GgPairCounts *tally_space, *pair_counts; /* with regions, or when counting */

	/* The run of those rows that was searched last; all of them, unless they had too many hits. */
	uint32 run_first, run_end;
	uint32 run_limit;
	uint32 hit_room;
	uint64 hits_taken;  /* from earlier runs, and from the stock scan */
	uint64 repeats_run; /* that the Memoize above had forgotten */
	Keeping keeping;
	Match *matches;
	uint32 match_count, hits_tallied;
	uint32 read_count, unread_count; /* of the hits that need the heap */
	uint64 *heavy_items;             /* scratch for one heap page */
	List *dead_hits;                 /* one for each row that is dead to everyone */

	/* Where the scan is. */
	enum
	{
		AT_START,
		AT_MATCHES,
		AT_STREAM,
		AT_STOCK
	} position;
	MatchRange left;
	bool more_pieces;
	uint64 uncounted; /* matches that no row has stood for yet */

	/* A batch that the scheduler gave to the stock scan, and its time so far. */
	uint64 stock_batch;
	uint32 stock_end; /* its rows from here on are considered again */
	uint32 stock_calls;
	Event stock_slice;

	ScanCounters counts;
	uint64 published[COUNT_KINDS];
	SharedCounts *shared;
} Replay;

static inline void *
replay_private(const Replay *node, int which)
{
	return list_nth(((CustomScan *) node->css.ss.ps.plan)->custom_private, which);
}

static inline Size
replay_budget(const Replay *node, int share)
{
	return budget(share) / node->feed->from->replay_count;
}

/* probes.c */

extern void operands_prepare(Replay *node);

/* Opens the index.  False if it cannot be batched after all. */
extern bool probes_prepare(Replay *node);

/* The probe of the row that is bound, and its two memos if they are wanted. */
extern ProbeKind probe_make(Replay *node, GgBox *probe, const void **memos);

/* Makes those of the feed's row and of the rows after it, as far as memory allows. */
extern void probes_make(Replay *node);

/* runs.c */

/*
 * Searches the run that starts at the feed's row, and leaves the parameters at that row.  False if
 * the batch is for the stock scan after all.
 */
extern bool probes_search(Replay *node);

/*
 * Do so many probes outrun their dives that the stock scan had better have them at once?  As when a
 * filter passes next to nothing.  Dives are tried again for a small share of the probes.
 */
static inline bool
dfs_are_wasted(const Replay *node)
{
	const Keeping *keeping = &node->keeping;

	return keeping->outrun >= 2 && batching_mode == MODE_AUTO &&
		   keeping->outrun > (keeping->streamed + keeping->passed_over / 16) / 4;
}

/* Leaves the rest of the feed's batch to the stock scan. */
extern void batch_give_up(Replay *node);

/* Makes the first, or the next, piece of the feed's row's matches those that are left. */
extern void piece_search(Replay *node, bool first);

/* Tells the scheduler how the stock scan did with the last batch, if it had that. */
extern void stock_slice_end(Replay *node);

/* matches.c */

/* Before a search of the run that starts at row `first`. */
extern void matches_reset(Replay *node, uint32 first);

/* Turns the hits from `first` on into their probes' matches. */
extern void matches_gather(void *replay, uint32 first);

/* Adds what the kernels tallied in the run to the scan's counts. */
extern void tallies_count(Replay *node);

/* What the rows of all of them take, or would take, of their share of memory. */
extern double matches_fullness(const Replay *node);

/* stream.c: the rows of a probe for which only a few entries were kept. */
extern void distance_prepare(Replay *node);
extern void stream_start(Replay *node, uint32 probe);
extern TupleTableSlot *stream_next(Replay *node);
extern void stream_end(Replay *node);

/* array.c: leaves the stock scan ready to return the rows. */
extern void array_search(Replay *node);
extern void array_gather(void *replay, uint32 first);

/* replay.c */
extern bool replay_is_certain(const Replay *node);
extern bool replay_wants_every_pair(const Replay *node);
extern bool replay_may_search(const Replay *node);

/* Makes a match the scan tuple.  False if its row proves invisible. */
extern bool match_load(Replay *node, const Match *match);

/* These two test the scan tuple, in this order and as far as `flags` ask: by the recheck, and the
 * filter. */
extern bool replay_rechecks(Replay *node, uint16 flags);
extern bool replay_accepts(Replay *node, uint16 flags);

/* report.c */
extern void counts_publish(Replay *node);
extern void replay_explain(CustomScanState *state, List *ancestors, struct ExplainState *es);
extern Size replay_shared_size(CustomScanState *state, ParallelContext *context);
extern void replay_shared_init(CustomScanState *state, ParallelContext *context, void *shared);
extern void replay_shared_attach(CustomScanState *state, shm_toc *toc, void *shared);
extern void replay_shutdown(CustomScanState *state);

#endif
