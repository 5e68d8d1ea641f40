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

/* cost.c */

/* Which indexes' paths may be priced as batched in one pass of the planner, and which were. */
typedef struct Discounts
{
	bool allowed;
	List *barred, *given; /* OIDs of indexes */
} Discounts;

/* Lowers the costs of the paths that can be batched.  Returns false if none uses GiST. */
extern bool paths_recost(PlannerInfo *root, RelOptInfo *relation, Discounts *discounts);

/* Could any path of this query get a discount?  This is quick, and errs towards yes. */
extern bool query_may_be_discounted(Query *query);

/* modes.c */

/* Makes a cached plan depend on the value of gpugist.mode that it was made under. */
extern void plan_depend_on_mode(PlannedStmt *statement);

/* Has the plans that depend on any other value made again when they are next used. */
extern void plans_follow_mode(BatchingMode mode);

typedef struct Rewrite Rewrite;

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
	bool loose;    /* one prunes no inner page, so a batch reads pages that the stock scan skips */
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

/* What is known of a plan's sub-plans, so that none is inspected more than twice. */
typedef struct SubplanEffects
{
	int *setters; /* for each PARAM_EXEC, the number of the InitPlan that sets it, or 0 */
	int param_count;
	uint8 (*known)[2]; /* by sub-plan, after its first row and whole: its Effects plus one, or 0 */
} SubplanEffects;

/* Of evaluating an expression for further rows, given that it is being evaluated for one. */
extern Effects expression_effects(const Rewrite *rewrite, Node *expression);

/* Of taking rows from a plan, after its first. */
extern Effects plan_effects(const Rewrite *rewrite, Plan *plan);

/* Are all its arguments evaluated whenever it is? */
extern bool evaluates_every_argument(const Node *node);

/* children.c */

/* Where its children are linked, each a Plan **. */
extern List *plan_children(Plan *plan);
extern Demand child_demand(const Plan *plan, const Plan *child, Demand demand);

/* As REPLAY_APPETITE. */
extern int child_expected_limit(const Plan *plan, const Plan *child, int expected_limit);

/* Does it run whenever its parent does, partition pruning aside? */
extern bool child_is_certain(const Plan *plan, const Plan *child, int expected_limit);

/* The parameters by which an Append or MergeAppend prunes its child of that number as it runs. */
extern Bitmapset *child_pruning_params(const PlannedStmt *statement, const Plan *plan, int child);

/* The Limit whose bound PostgreSQL hands down to a node's children, given that for the node. */
extern const Limit *child_limit(const Plan *plan, const Limit *limit);

/* The rows that it takes at most; or infinity, if that is no constant. */
extern double limit_rows(const Limit *limit);

/* Does WHERE CURRENT OF look for its scan beneath this node? */
extern bool passes_current_row(const Plan *plan);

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

struct Rewrite
{
	PlannedStmt *statement;
	SubplanEffects effects;
	List *stock_indexes; /* OIDs, of scans with a parameter or an array that may not be batched */
	Demand *subplan_demands;
	FeedPlan **subplan_feeds;
	Bitmapset *steady_params; /* set once for the query */
	bool explains;            /* the refusals are wanted, each with its first reason */
	List *refusals;
	int last_node_id;
	bool replays, reads_ahead;
	Cost outer_cost; /* of the dearest plan that is read ahead */
};

/* Where a node stands below its feed, or in the query if it has none. */
typedef struct Place
{
	Demand demand; /* with no feed */
	int expected_limit;
	Bitmapset *columns;  /* of its own, that its parent reads */
	Bitmapset *changing; /* parameters that are set on the way down */
	int siblings;        /* partitions beside its own */
	const Limit *limit;  /* whose bound reaches it */
	bool certain;
	bool pruned;  /* it is in a partition that is pruned for some outer rows */
	bool cached;  /* beneath a Memoize, so it runs once for outer rows that repeat */
	bool pointed; /* WHERE CURRENT OF would come down to it */
	bool skips;
	bool parallel;
	bool pinned; /* something reaches down into it, to go back or to find its row */
} Place;

extern CustomScan *custom_scan_over(Rewrite *rewrite, Plan *child,
									const CustomScanMethods *methods);
extern int param_add(Rewrite *rewrite, Oid type);
extern void scan_refuse(Rewrite *rewrite, const Plan *scan, Obstacle obstacle);
extern bool plan_is_replay(const Plan *plan);

/* Returns Rewrite.stock_indexes.  `refusals` may be NULL. */
extern List *plan_rewrite(PlannedStmt *statement, int cursor_options, List **refusals);

/* feeds.c: these put a look-ahead node below or above a node, and replay nodes beneath it. */
extern void join_feed(Rewrite *rewrite, NestLoop *join, Place place);
extern void aggregate_feed(Rewrite *rewrite, Agg *aggregate, Place place);
extern void projection_feed(Rewrite *rewrite, Plan **slot, Place place);

/* scan.c */

/* The index of an index, index-only or bitmap index scan; else InvalidOid. */
extern Oid scan_index(const Plan *plan);

/* Is it an index scan that paths_recost() could have priced as batched? */
extern bool scan_has_many_probes(const Plan *plan);

/* Makes a GiST scan a replay node, if it can be.  `feed` is NULL for a lone or array scan. */
extern void scan_batch(Rewrite *rewrite, Plan **slot, FeedPlan *feed, Place place);

/* exact.c */
typedef struct ExactScan
{
	const Rewrite *rewrite;
	List *filter;
	const OpExpr *window; /* its first index condition, or NULL */
	int key_column;       /* the table's, or 0, if a search for regions could stand in; else -1 */
	const Bitmapset *params; /* those that are known when a probe is made */
} ExactScan;

extern bool filter_tests_polygons(List *filter);

/* Returns REPLAY_EXACT. */
extern List *exact_find(const ExactScan *scan);

/* counts.c: for every aggregate in a rewritten plan. */
extern void counts_shorten(const Rewrite *rewrite, Plan *plan);

/* partitions.c */

/*
 * Conditions on these parameters that hold wherever a partition is not pruned; perhaps none.
 * `quals` are all those of its scan, on the table's columns.
 */
extern List *partition_guard(const Rewrite *rewrite, Relation heap, List *quals,
							 const Bitmapset *params);

#endif
