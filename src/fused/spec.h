/*
 * What the planner hands to a join node.  Like the specs of executor/spec.h, it needs its lines in
 * executor/spec.c.
 *
 * The node's two children give the probe side and the build side.  Its scan tuple has the columns
 * that anything reads of either, and then any partial aggregates, or else any *computed* columns:
 * the outputs of a sub-select of the nearest rows that are expressions.  *Columns* here are its
 * numbers.  A *computed key* is a column too, which follows the child's own in a side's rows.
 */
#ifndef GG_FUSED_SPEC_H
#define GG_FUSED_SPEC_H

#include "nodes/extensible.h"

#include "kernels/join.h"

#define NO_SIDE (-1)

typedef enum FusedType
{
	FUSED_INNER,
	FUSED_LEFT,
	FUSED_SEMI,
	FUSED_ANTI
} FusedType;

typedef struct SideSpec
{
	int key;        /* the column that the join's condition reads */
	int high;       /* if the key is a span's low end, the column of its high end; else 0 */
	bool is_strict; /* that low end must be less than the other side's high end */
	bool is_cast;   /* the function takes the key cast to its own type */
	bool
		reads_heap; /* its child only says what to read: a sequential scan, or an Append of those */
	bool has_points;    /* its keys are likely to be points */
	bool images_output; /* its columns are narrow enough to be returned from column images */
	int row_bytes;      /* a guess at what a row's images take */
} SideSpec;

typedef struct FusedSpec
{
	ExtensibleNode node;
	FusedType type;
	int kept_side; /* the left one of the SQL join, unless that is an inner join */
	SideSpec sides[GG_SIDES];
	List *column_sides, *column_places; /* each column's side, and its place in that child's row */

	/* The condition by which rows are matched. */
	GgJoinTest test;
	Oid function;             /* that makes it, or that gives the distance */
	Oid operator;             /* with an indexed column on its left, for GG_TEST_BOXES and _SPANS */
	int first_side;           /* of the first argument of either */
	int required, forbidden;  /* sets of PREDICATE_BIT(), of the probe and the build row */
	List *calls, *call_sides; /* each function that is part of the test, and its first side */
	bool is_wide;             /* `operator` searches node images; see wide_class.h */
	bool is_lossy;            /* and only stands for a function of the same two columns */
	int keep;                 /* of the nearest */
	List *distance_columns;   /* the computed columns that are their distance from a point */

	bool sorts_ends; /* the spans in two columns are those of OVERLAPS */

	/*
	 * A GiST index that the condition could use, of which only the operator class is consulted; or
	 * else a class for `operator`; or neither.
	 */
	Oid index;
	int index_column; /* from 0 */
	Oid opclass, collation;
	int searched_side; /* for GG_TEST_GEOMETRY, whose index PostgreSQL would search; or NO_SIDE */
	bool is_unindexed; /* PostgreSQL would test every pair, so the condition's errors must all come
						*/
	bool paces; /* unless the query runs to its end, the probe side is read a row at a time */
	String *alias;

	bool aggregates;     /* it returns groups */
	List *group_columns; /* that tell those apart */
	int stripes;         /* into which parallel workers cut a small probe table; else 1 */
} FusedSpec;

/* The node's custom_exprs, which read its scan tuple. */
typedef enum FusedExpression
{
	FUSED_CONDITIONS, /* all the join's, in the order in which PostgreSQL would test them */
	FUSED_FILTER,     /* those that are no part of the test */
	FUSED_DISTANCE,   /* the test's third argument; or the distance that the nearest go by */
	FUSED_ON_SPHEROID,
	FUSED_ARGUMENTS, /* of each aggregate, or NULL */
	FUSED_AGGREGATE_FILTERS,
	FUSED_OPERAND,  /* the right side of a wide join's operator */
	FUSED_COMPUTED, /* of each computed column; only the target list and the qual read those */
	FUSED_KEYS,     /* of each column that is a computed key, and NULL for each other */
	FUSED_INDEX_CONDITIONS /* by which PostgreSQL would search the searched side */
} FusedExpression;

/* Returns a zeroed node in the current memory context. */
extern FusedSpec *fused_spec_make(void);

static inline uint32
column_side(const FusedSpec *spec, int column)
{
	return (uint32) list_nth_int(spec->column_sides, column - 1);
}

#endif
