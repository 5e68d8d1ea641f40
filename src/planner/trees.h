/* What the planner's files for tree scans (executor/tree_spec.h) share. */
#ifndef GG_TREES_H
#define GG_TREES_H

#include "executor/tree_spec.h"
#include "planner/planner.h"

/* In auto mode, fewer rows than this are scanned about as fast as a tree is searched. */
#define FEWEST_TREE_ROWS 32

/* tree_calls.c */

/* Might trees_plant() find anything to do?  This is quick, and errs towards yes. */
extern bool statement_may_get_trees(const PlannedStmt *statement);

/* Returns the PARAM_EXECs that an expression or its sub-plans read, and that are not steady. */
extern Bitmapset *changing_params(const Rewrite *rewrite, Node *expression);

/*
 * Sets what the spec searches for, if this is a known condition, or a known distance if `orders`,
 * between a value of the scan's row and one of the outer row.
 */
extern bool tree_call_read(const Rewrite *rewrite, Expr *call, bool orders, TreeScanSpec *spec);

/* tree_scan.c */

/* What the nodes above a scan do with its rows. */
typedef struct TreeSite
{
	Demand demand;
	const Limit *limit; /* whose bound reaches it, or the sort that gives `order` */
	Expr *order;        /* of its columns, as OUTER_VAR: only its least values matter; or NULL */
	int siblings;       /* partitions beside its own */
	bool parallel;      /* it is beneath a Gather */
	Bitmapset *recheck_params; /* by which EvalPlanQual rescans its own copy of the plan */
} TreeSite;

static inline int
row_count(double rows)
{
	return (int) Min(Max(rows, 0), PG_INT32_MAX);
}

/* Has reading the plan a second time no effect? */
extern bool source_repeats(const Rewrite *rewrite, Plan *plan);

/* Makes a node, with no target list, over a source that is final, and completes its spec. */
extern CustomScan *tree_node_over(Rewrite *rewrite, Plan *source, TreeScanSpec *spec,
								  TreeSite site);

/* Returns an expression of a node's columns in terms of what the node computes them from. */
extern Expr *order_lower(Expr *order, const Plan *plan);

/* Puts a tree scan in the place of a node that runs for each outer row, if one can stand there. */
extern bool tree_scan_make(Rewrite *rewrite, Plan **slot, TreeSite site);

/* Has a tree scan take its probes from a feed, if that gives all that they are made from. */
extern void tree_scan_feed(Rewrite *rewrite, Plan *plan, FeedPlan *feed, Place place);

static inline bool
plan_is_tree_scan(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &tree_scan_methods;
}

/* tree_joins.c */

/* Puts a tree scan over a nested loop's inner side, if that has a condition to search for. */
extern void tree_join_make(Rewrite *rewrite, NestLoop *join, TreeSite site);

/* tree_sites.c */

/* Makes all the tree scans of a statement.  It comes before any feed is made. */
extern void trees_plant(Rewrite *rewrite);

#endif
