/* What the planner's files share. */
#ifndef GG_PLANNER_H
#define GG_PLANNER_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "executor/nodes.h"
#include "opclass/opclass.h"
#include "planner/obstacle.h"

/* hooks.c */
extern void planner_install(void);

/* Plans a query as usual, and lists a Refusal for each time that a scan was left as it is. */
extern PlannedStmt *plan_with_refusals(Query *query, const char *text, List **refusals);

/* cost.c: lowers the costs of the paths that can be batched.  Returns false if none uses GiST. */
extern bool paths_recost(PlannerInfo *root, RelOptInfo *relation);

/* conditions.c */

/* How good a condition's operand is as a window: a fixed one gives each probe all that it holds. */
typedef enum Window
{
	WINDOW_NONE,
	WINDOW_CONSTANT,
	WINDOW_OTHER,
	WINDOW_FED,
	WINDOW_ARRAY
} Window;

typedef struct Conditions
{
	List *tests; /* `key op operand`, the window's first; only that can be `op ANY (array)` */
	Window window;
	const GgOperator *op; /* the window's */
	bool not_null;
	bool may_fail; /* one has an operator that is neither known nor leakproof */
	bool flat;     /* the known ones are all on sets */
} Conditions;

/* Sorts out an index's clauses, each on the column at its place in `columns`.  False if one rules
 * batching out. */
extern bool conditions_sort(const Layout *layout, List *clauses, List *columns,
							const Bitmapset *fed, Conditions *conditions);
extern Node *clause_operand(const Node *clause);

/* Is it known to have no more than FEWEST_PROBES elements? */
extern bool array_is_short(const Node *array);

/* effects.c: what running something early could show. */
typedef enum Effects
{
	EFFECTS_NONE,
	EFFECTS_ERRORS, /* harmless where every row is wanted */
	EFFECTS_ANY
} Effects;

extern Effects expression_effects(PlannedStmt *statement, Node *expression);

/* Of taking rows from a plan, after its first. */
extern Effects plan_effects(PlannedStmt *statement, Plan *plan);

/* children.c */

/* Where its children are linked, each a Plan **. */
extern List *plan_children(Plan *plan);
extern Demand child_demand(const Plan *plan, const Plan *child, Demand demand);

/* As REPLAY_APPETITE. */
extern int child_appetite(const Plan *plan, const Plan *child, int appetite);

/* Does it run whenever its parent does, partition pruning aside? */
extern bool child_is_certain(const Plan *plan, const Plan *child, int appetite);

/* Does it read all of its input before it returns a row? */
extern bool plan_blocks(const Plan *plan);

/* Does it go on after an outer row's first match? */
extern bool join_reads_all(const Join *join);

/* columns.c */
#define COLUMN_MEMBER(attribute) ((attribute) -FirstLowInvalidHeapAttributeNumber)

extern Bitmapset *columns_read(Node *expression, int varno);
extern Bitmapset *join_columns_read(NestLoop *join, int side);

/* Those of its child's that a node reads; a whole-row reference if that is not known. */
extern Bitmapset *child_columns_read(Plan *plan, const Plan *child);

/* The ordinary columns among them, rising; a whole-row reference stands for all. */
extern List *columns_list(const Bitmapset *columns, int column_count);

/* The numbers of the PARAM_EXECs in an expression. */
extern Bitmapset *params_read(Node *expression);

/* rewrite.c */
typedef struct Refusal
{
	const Plan *scan;
	Obstacle obstacle;
} Refusal;

/* A feed: the rows of one look-ahead node, for one inner side or sub-plan. */
typedef struct FeedPlan
{
	int link;
	Bitmapset *params;
	double rows;
	Obstacle obstacle; /* to reading its rows ahead */
	bool unfailing;    /* its plan runs for every row, and every row is wanted */
	int replay_count;
	int64 index_pages; /* of all its replay nodes */
	bool any_steady;   /* one of them is sure to be used */
} FeedPlan;

typedef struct Rewrite
{
	PlannedStmt *statement;
	Demand *subplan_demands;
	FeedPlan **subplan_feeds;
	Bitmapset *steady_params; /* set once for the query */
	bool explains;            /* the refusals are wanted, each with its first reason */
	List *refusals;
	int last_node_id;
	bool replays, reads_ahead;
	Cost outer_cost; /* of the dearest plan that is read ahead */
} Rewrite;

/* Where a node stands below its feed, or in the query if it has none. */
typedef struct Place
{
	Demand demand; /* with no feed */
	int appetite;
	Bitmapset *columns;  /* of its own, that its parent reads */
	Bitmapset *changing; /* parameters that are set on the way down */
	int siblings;        /* partitions beside its own */
	bool certain;
	bool skips;
	bool parallel;
	bool pinned; /* something reaches down into it, to go back or to find its row */
} Place;

extern CustomScan *custom_scan_over(Rewrite *rewrite, Plan *child,
									const CustomScanMethods *methods);
extern int param_add(Rewrite *rewrite, Oid type);
extern void scan_refuse(Rewrite *rewrite, const Plan *scan, Obstacle obstacle);
extern bool plan_is_replay(const Plan *plan);

/* `refusals` may be NULL. */
extern void plan_rewrite(PlannedStmt *statement, int cursor_options, List **refusals);

/* feeds.c: these put a look-ahead node below or above a node, and replay nodes beneath it. */
extern void join_feed(Rewrite *rewrite, NestLoop *join, Place place);
extern void aggregate_feed(Rewrite *rewrite, Agg *aggregate, Place place);
extern void projection_feed(Rewrite *rewrite, Plan **slot, Place place);

/* scan.c */

/* The index of an index, index-only or bitmap index scan; else InvalidOid. */
extern Oid scan_index(const Plan *plan);

/* Makes a GiST scan a replay node, if it can be.  `feed` is NULL for a lone or array scan. */
extern void scan_batch(Rewrite *rewrite, Plan **slot, FeedPlan *feed, Place place);

/* exact.c */
typedef struct ExactScan
{
	PlannedStmt *statement;
	List *filter;
	const OpExpr *window; /* its first index condition, or NULL */
	int key_column;       /* the table's, or 0, if a search for regions could stand in; else -1 */
	const Bitmapset *params; /* those that are known when a probe is made */
} ExactScan;

extern bool filter_tests_polygons(List *filter);

/* Returns REPLAY_EXACT. */
extern List *exact_find(const ExactScan *scan);

/* counts.c: for every aggregate in a rewritten plan. */
extern void counts_shorten(PlannedStmt *statement, Plan *plan);

/* partitions.c */

/*
 * Might the scan be pruned for some values of these parameters?  *guard gets conditions on them
 * that hold wherever it is not; perhaps none.
 */
extern bool partition_is_prunable(Relation heap, const Scan *scan, const Bitmapset *params,
								  List **guard);

#endif
