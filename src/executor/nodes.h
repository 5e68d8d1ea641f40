/*
 * The two plan nodes, and what the planner hands them.
 *
 * PostgreSQL's nested loop stays.  Its outer child is a look-ahead node, which buffers rows.  Its
 * inner child is a replay node, which searches for all the buffered rows at once and returns the
 * current row's matches.  Each has the node that it replaced as its left tree.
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
	LOOKAHEAD_LINK, /* the PARAM_EXEC through which replay nodes find it */
	LOOKAHEAD_DEMAND,
	LOOKAHEAD_QUIET,   /* nothing that runs early can raise an error */
	LOOKAHEAD_COLUMNS, /* the outer columns that the join reads */
	LOOKAHEAD_PARAMS   /* the join's NestLoopParams */
};

/* custom_private of a replay node; its custom_exprs are the index conditions, the probe's first */
enum
{
	REPLAY_LINK,
	REPLAY_INDEX,
	REPLAY_COLUMNS, /* those of its scan tuple that anything reads */
	REPLAY_RECHECK,
	REPLAY_READS_ALL, /* the join takes every match of every row */
	REPLAY_IS_INNER   /* it has no use for a row without one */
};

/* In auto mode, a join that expects no more outer rows than this is left as it is. */
#define FEWEST_PROBES 8

#define DEFAULT_BATCH_SIZE 262144
#define MOST_BATCH_SIZE (1 << 20) /* whatever the setting says */

extern int batching_mode; /* a BatchingMode */
extern int batch_size;

extern const CustomScanMethods lookahead_methods;
extern const CustomScanMethods replay_methods;

extern void executor_install(void);

#endif
