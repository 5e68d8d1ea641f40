/*
 * The two plan nodes, and what the planner hands them.
 *
 * PostgreSQL's nested loops and sub-plans stay.  A look-ahead node buffers the rows that set their
 * parameters, and *feeds* them to the replay nodes beneath.  A replay node stands for a GiST scan:
 * it searches for all the buffered rows at once and returns the current row's matches.  One with no
 * feed searches for a lone probe, or for the elements of an array.  Each node has the one that it
 * replaced as its left tree.
 */
#ifndef GG_NODES_H
#define GG_NODES_H

#include "nodes/extensible.h"

typedef enum BatchingMode
{
	MODE_OFF,
	MODE_AUTO,
	MODE_FORCE
} BatchingMode;

/* How many of a node's rows are wanted. */
typedef enum Demand
{
	DEMAND_SOME,
	DEMAND_AS_QUERY, /* all, unless the executor is asked for so many rows */
	DEMAND_ALL
} Demand;

/* custom_private of a look-ahead node */
enum
{
	LOOKAHEAD_DEMAND,
	LOOKAHEAD_FLAGS,
	LOOKAHEAD_COLUMNS, /* those of its child that anything reads */
	LOOKAHEAD_REPLAYS, /* how many it feeds */
	LOOKAHEAD_FEEDS,
	LOOKAHEAD_INDEX_PAGES, /* that its replay nodes search */
	LOOKAHEAD_LIMIT        /* the count and offset of a Limit whose bound it hands on; or NIL */
};

#define LOOKAHEAD_QUIET 1 /* taking rows early raises no error */
#define LOOKAHEAD_IDLES                                                                            \
	2 /* its replay nodes may seldom run, so in auto mode it waits to be asked */
#define LOOKAHEAD_POINTED 4 /* WHERE CURRENT OF may ask it for the row of the scan beneath it */

/* A feed is a list of integers: these, and then a parameter and its column for each. */
enum
{
	FEED_LINK,    /* the PARAM_EXEC through which replay nodes find it */
	FEED_CERTAIN, /* the sub-plan or inner side runs for every row */
	FEED_OF_JOIN, /* so it is sure to run for the row returned last, and for no other */
	FEED_PARAMS
};

/* custom_private of a replay node; its custom_exprs are the index conditions, the window's first */
enum
{
	REPLAY_LINK,   /* or NO_FEED */
	REPLAY_DEMAND, /* of one with no feed */
	REPLAY_FLAGS,
	REPLAY_APPETITE, /* a guess at how many rows each run of it is asked for; 0 if for all */
	REPLAY_INDEX,
	REPLAY_COLUMNS, /* those of its scan tuple that anything reads */
	REPLAY_RECHECK,
	REPLAY_ORDER,    /* `key <-> operand`, or NULL */
	REPLAY_DISTANCE, /* the same, of the scan tuple */
	REPLAY_GUARD,    /* conditions on a row's parameters, without which its partition is pruned */
	REPLAY_ARRAY,    /* see array.c */
	REPLAY_EXACT,    /* see exact.h; or NIL */
	REPLAY_STEADY_PARAMS, /* those that it reads and is not fed, and that must hold for a batch */
	REPLAY_PRIVATES
};

#define NO_FEED (-1)

#define REPLAY_WINDOWED 1    /* its first condition gives the probes' windows */
#define REPLAY_QUIET 2       /* making a probe raises no error */
#define REPLAY_CERTAIN 4     /* it runs whenever its feed's plan does */
#define REPLAY_SKIPS 8       /* its join has no use for a row without a match */
#define REPLAY_OWN_FILTER 16 /* its filter reads no parameter that changes but those it is fed */
#define REPLAY_NOT_NULL 32   /* it has the index condition IS NOT NULL */
#define REPLAY_EVERY_ROW 64  /* it is planned to run for each row of its feed, to the last */
#define REPLAY_COUNTS 128    /* see planner/counts.c */
#define REPLAY_CACHED 256    /* a Memoize above it answers for outer rows that repeat */
#define REPLAY_LOOSE 512     /* a batch reads index pages that the stock scan would skip */

/* Would its batches take no predicate lock that the stock scan would not? */
static inline bool
replay_suits_serializable(int flags, int expected_limit)
{
	return (flags & (REPLAY_EVERY_ROW | REPLAY_LOOSE)) == REPLAY_EVERY_ROW && expected_limit == 0;
}

/* The parts of REPLAY_EXACT. */
enum
{
	EXACT_FUNCTION,
	EXACT_INNER,    /* which of its first two arguments the scan gives */
	EXACT_COLUMN,   /* that argument; NULL if the test is the first index condition */
	EXACT_KEY_SRID, /* where every key stands for a point of that argument; else NOT_ON_KEYS */
	EXACT_OUTER,    /* the other argument */
	EXACT_DISTANCE, /* the third, or NULL */
	EXACT_REST,     /* the filter without it */
	EXACT_PARTS
};

#define NOT_ON_KEYS (-1)

/* The parts of REPLAY_ARRAY. */
enum
{
	ARRAY_VALUE,
	ARRAY_ELEMENT, /* the Param that the first condition reads */
	ARRAY_REST     /* the Param that the stock scan reads */
};

/* In auto mode, a join that expects no more outer rows than this is left as it is. */
#define FEWEST_PROBES 8

/* So is a lone scan that expects fewer rows than this. */
#define FEWEST_LONE_ROWS 1000

#define DEFAULT_BATCH_SIZE 262144
#define MOST_BATCH_SIZE (1 << 20) /* whatever the setting says */

extern int batching_mode; /* a BatchingMode */
extern int batch_size;

extern const CustomScanMethods lookahead_methods;
extern const CustomScanMethods replay_methods;

extern void executor_install(void);

#endif
