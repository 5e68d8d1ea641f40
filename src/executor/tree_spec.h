/*
 * What the planner hands to a tree scan node.
 *
 * The node stands for a scan that runs for each outer row, and that no index serves.  Its left
 * tree, the *source*, is that scan without all that depends on the outer row.  The node's own
 * filter and target list have the rest.  The target list and the distance read the scan tuple.  All
 * else reads the source's row as OUTER_VAR, so that a row which fails the filter is not copied
 * there.
 *
 * For each outer row it returns, in the source's order, the rows that pass its filter.  With a
 * `distance` it returns only those that are no farther than the last one within the limit, nearest
 * first; the sort above it breaks their ties.
 */
#ifndef GG_TREE_SPEC_H
#define GG_TREE_SPEC_H

#include "executor/spec.h"

/* One argument of the call that is searched for. */
typedef struct TreeArgument
{
	Expr *value;
	Expr *radius;  /* by which it is widened; or NULL */
	List *params;  /* the numbers of the PARAM_EXECs that are read for it */
	bool may_fail; /* making its shape can raise an error */
	bool may_try;  /* it may be made in an attempt */
} TreeArgument;

typedef struct TreeScanSpec
{
	ExtensibleNode node;
	int link;     /* as FeedSpec.link; or NO_FEED */
	bool certain; /* it runs for each row of its feed's inner side or sub-plan */

	/* What it searches for. */
	Oid opclass;
	Oid operator; /* with the key on its left */
	Oid collation;
	Oid function;     /* of the call, if that has ExtentRules; else InvalidOid */
	int key_argument; /* which of the call's first two the key is */
	TreeArgument key, operand;
	Expr *distance;                   /* the whole call, if it is one; else NULL */
	Expr *limit_count, *limit_offset; /* with a distance; without these, one row is wanted */

	List *columns;   /* those of the source's that anything reads */
	List *admission; /* conditions of the filter that do not depend on the outer row */

	/* It is the inner side of a nested loop, which has the condition.  It does not project. */
	bool of_join;

	/* Its stock scan is an index scan by distance, in custom_plans; else it is the source. */
	bool replaces_index;

	/* What the stock scan would have run, and so whose errors it would have raised. */
	bool reads_all;       /* all of the source, for each outer row */
	bool is_reached;      /* the call, for each row of the source that it reads */
	bool source_may_fail; /* or have an effect the first time that it is read */

	int rows_expected; /* of the source */
	int rows_scanned;  /* of its tables, to find those */
	int siblings;      /* partitions that share its memory */
} TreeScanSpec;

/* Returns a zeroed node in the current memory context. */
extern TreeScanSpec *tree_scan_spec_make(void);

#endif
