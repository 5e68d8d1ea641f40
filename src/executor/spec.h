/*
 * What the planner hands to the executor, which only reads it.
 *
 * These are extensible nodes, so that the plan cache can copy them and parallel workers can read
 * them.  A new field needs a line in the tables of spec.c.
 */
#ifndef GG_SPEC_H
#define GG_SPEC_H

#include "nodes/extensible.h"

typedef enum BatchingMode
{
	MODE_OFF,
	MODE_AUTO,
	MODE_FORCE
} BatchingMode;

extern int batching_mode;      /* gpugist.mode, a BatchingMode */
extern bool enable_fused_join; /* gpugist.enable_join */
extern int batch_size;         /* gpugist.batch_size */

#define DEFAULT_BATCH_SIZE 262144
#define MOST_BATCH_SIZE (1 << 20) /* whatever the setting says */

/* In auto mode, a join that expects no more outer rows than this is left as it is. */
#define FEWEST_PROBES 8

/* So is a lone scan that expects fewer rows than this. */
#define FEWEST_LONE_ROWS 1000

/* How many of a node's rows are wanted. */
typedef enum Demand
{
	DEMAND_SOME,
	DEMAND_AS_QUERY, /* all, unless the executor is asked for only so many rows */
	DEMAND_ALL
} Demand;

/* The way from a look-ahead node's rows to the replay nodes of one inner side or sub-plan. */
typedef struct FeedSpec
{
	ExtensibleNode node;
	int link;      /* the PARAM_EXEC through which replay nodes find the feed */
	bool certain;  /* the inner side or sub-plan runs for every row */
	bool of_join;  /* it runs for the row that was returned last, and for no other */
	List *params;  /* the numbers of the PARAM_EXECs that a row sets */
	List *columns; /* and of the row's column for each */
} FeedSpec;

typedef struct LookAheadSpec
{
	ExtensibleNode node;
	Demand demand;
	Demand later_demand; /* once `hash_joins` have built their tables */
	List *hash_joins;    /* the plan_node_ids of those whose outer sides it is in */
	bool generous;       /* only a LIMIT of many rows may stop it */
	bool quiet;          /* taking rows early raises no error */
	bool idles;          /* its replay nodes may seldom run, so in auto mode it waits to be asked */
	bool pointed;        /* WHERE CURRENT OF may ask it for the row of the scan beneath it */
	List *columns;       /* those of its child's that anything reads */
	List *feeds;
	int replay_count;
	int index_pages;                  /* of all the indexes that its replay nodes search */
	Expr *limit_count, *limit_offset; /* of a Limit whose bound it hands on to its child; or NULL */
} LookAheadSpec;

/* A scan's exact test that the kernels can make; see refine/refine.h. */
typedef struct RefineSpec
{
	Oid function; /* of its first condition; InvalidOid if the scan has no such test */
	int inner;    /* which of its first two arguments the scan gives */
	Expr *value; /* that argument, a column or an indexed expression; NULL for an index condition */
	int key_srid; /* where every key stands in for a point of that argument; else NOT_ON_KEYS */
	Expr *outer;  /* the other argument */
	Expr *distance, *on_spheroid; /* the third and the fourth, or NULL */
	List *rest;                   /* the filter without the test */

	/*
	 * The conditions of `rest` that come before the test, and may run early; see refine/screen.h.
	 */
	List *screen;

	/* The function of each later condition that is part of the test, and its `inner`. */
	List *more_functions, *more_inners;

	/* Sets of PREDICATE_BIT(): those of (inner, outer) that must hold, and that must not. */
	int required, forbidden;
} RefineSpec;

/* `key op ANY (value)`; see array.h. */
typedef struct ArraySpec
{
	Expr *value;    /* NULL if the scan has no such condition */
	Param *element; /* which the first index condition reads in its place */
	Param *rest;    /* which the stock scan reads in its place */
} ArraySpec;

/* The parts of a scan's probes that are computed once for each row; see search/computed.h. */
typedef struct ComputedSpec
{
	List *values;
	List *params;   /* the Param that stands for each in the JoinSpec's other expressions */
	List *reads;    /* the numbers of the PARAM_EXECs that they read */
	bool may_try;   /* nothing else of a probe can fail, and these may run in an attempt */
	bool is_stable; /* one is not immutable, so it could change between a cursor's fetches */
} ComputedSpec;

#define NO_FEED (-1)

/* One GiST scan, as the inner side of a batched join.  Its filter is the plan node's. */
typedef struct JoinSpec
{
	ExtensibleNode node;
	int link;      /* as FeedSpec.link; or NO_FEED */
	Demand demand; /* of one with no feed */

	bool stays_stock;  /* it never searches, and is there only for its stand-in */
	bool has_stand_in; /* its stock scan gets one for the exact test; see refine/stand_in.h */

	/* See executor/tentative.h. */
	bool tentative;
	List *inputs; /* the parameters and constants of any length that each probe is made from */

	/* What it searches for. */
	Oid index;
	List *conditions; /* `key op operand` */
	bool windowed;    /* the first of those gives the probes' windows */
	bool not_null;    /* it also has the index condition IS NOT NULL */
	OpExpr *order;    /* `key <-> operand`, or NULL */
	List *guard;      /* conditions on an outer row, without which its partition is pruned */
	ArraySpec array;
	ComputedSpec computed;
	RefineSpec refine;

	/* What it returns. */
	bool index_only;  /* its scan tuple is the index key */
	List *columns;    /* those of its scan tuple that anything reads */
	List *recheck;    /* `conditions`, on the scan tuple */
	OpExpr *distance; /* `order`, on the scan tuple */
	int test_column;  /* one of `columns` that only the exact test and the recheck read; or 0 */
	bool counts_only; /* one row stands for all of a probe's matches; see planner/counts.c */

	/* How it is used. */
	int expected_limit;  /* a guess at how many rows each probe is asked for; 0 for all */
	List *steady_params; /* those that it reads and is not fed, and that must hold for a batch */
	bool quiet;          /* making a probe raises no error */
	bool certain;        /* it runs whenever its feed's inner side or sub-plan does */
	bool every_row;      /* it is planned to run for each row of its feed, to the last */
	bool skips;          /* its join has no use for an outer row without a match */
	bool own_filter;     /* its filter reads no changing parameter but those that it is fed */
	bool cached;         /* a Memoize above it answers for outer rows that repeat */
	bool loose;          /* a batch reads index pages that the stock scan would skip */
} JoinSpec;

/* These return a zeroed node in the current memory context. */
extern FeedSpec *feed_spec_make(void);
extern LookAheadSpec *lookahead_spec_make(void);
extern JoinSpec *join_spec_make(void);

extern void specs_register(void);

/* Returns the spec of one of our nodes. */
static inline void *
plan_spec(const Plan *plan)
{
	return linitial(castNode(CustomScan, (Plan *) plan)->custom_private);
}

/* Would its batches take no predicate lock that the stock scan would not? */
static inline bool
join_suits_serializable(const JoinSpec *spec)
{
	return spec->every_row && !spec->loose && spec->expected_limit == 0;
}

#endif
