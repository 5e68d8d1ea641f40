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

/*
 * In the plane the engine tests one condition, whose operand is the probe's window.  These rank the
 * operands: one that is the same for every outer row would give each probe all that it holds.
 */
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

/*
 * Classifies a scan's index clauses.  `columns` has the index column of each, from 0, and `fed` the
 * parameters of its feed.  Returns false if a clause rules batching out.
 */
extern bool conditions_sort(const Layout *layout, List *clauses, List *columns,
							const Bitmapset *fed, Conditions *conditions);

/* Returns the right side of `key op operand` or `key op ANY (operand)`. */
extern Node *clause_operand(const Node *clause);

/* Is the array known to have no more than FEWEST_PROBES elements? */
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

/* Returns the effects of evaluating an expression for more rows, if it is evaluated for one. */
extern Effects expression_effects(const Rewrite *rewrite, Node *expression);

/* Returns the effects of taking rows from a plan, after its first. */
extern Effects plan_effects(const Rewrite *rewrite, Plan *plan);

/* Returns those of running all of it. */
extern Effects whole_plan_effects(const Rewrite *rewrite, Plan *plan);

/* May it be evaluated in an attempt, once it has been for another row?  See common/attempt.h. */
extern bool expression_may_be_tried(const Rewrite *rewrite, Node *expression);

/* Is it a call or a cast that has no effects but those of its arguments? */
extern bool call_is_harmless(Node *node);

/* Are all of an expression's arguments evaluated whenever it is? */
extern bool evaluates_every_argument(const Node *node);

/* children.c */

/* Returns the places where a node's children are linked, each a Plan **. */
extern List *plan_children(Plan *plan);

/* Returns how many of a child's rows are wanted, given that for the node. */
extern Demand child_demand(const Plan *plan, const Plan *child, Demand demand);

/* The demand on a node once the hash joins whose outer sides it is in have built their tables. */
typedef struct LaterDemand
{
	Demand demand;
	List *hash_joins; /* their plan_node_ids; if NIL, the demand is no more than the first one */
} LaterDemand;

/* Returns a child's, given the node's first demand and its later one. */
extern LaterDemand child_later_demand(const Plan *plan, const Plan *child, Demand demand,
									  LaterDemand later);

/* Returns a child's JoinSpec.expected_limit, given the node's. */
extern int child_expected_limit(const Plan *plan, const Plan *child, int expected_limit);

/* Does the child run whenever its parent does, partition pruning aside? */
extern bool child_is_certain(const Plan *plan, const Plan *child, int expected_limit);

/* The parameters by which an Append or MergeAppend prunes its child of that number as it runs. */
extern Bitmapset *child_pruning_params(const PlannedStmt *statement, const Plan *plan, int child);

/* The Limit whose bound PostgreSQL hands down to a node's children, given that for the node. */
extern const Limit *child_limit(const Plan *plan, const Limit *limit);

/* Returns the most rows that a Limit takes from its child; or infinity, if that is no constant. */
extern double limit_rows(const Limit *limit);

/* Does WHERE CURRENT OF look for its scan beneath this node? */
extern bool passes_current_row(const Plan *plan);

/* Does the node read all of its input before it returns a row? */
extern bool plan_blocks(const Plan *plan);

/* Does the join go on after an outer row's first match? */
extern bool join_reads_all(const Join *join);

/* columns.c */

/* Sets of columns are offset as by pull_varattnos(), and attribute 0 stands for the whole row. */
#define COLUMN_MEMBER(attribute) ((attribute) -FirstLowInvalidHeapAttributeNumber)

/* These return the columns of one varno that an expression, or a nested loop, reads. */
extern Bitmapset *columns_read(Node *expression, int varno);
extern Bitmapset *join_columns_read(NestLoop *join, int side);

/* Returns the child's columns that a node reads; the whole row if that is not known. */
extern Bitmapset *child_columns_read(Plan *plan, const Plan *child);

/* Is a system column among them that a virtual slot lacks?  That has only ctid and tableoid. */
extern bool reads_row_header(const Bitmapset *columns);

/* Lists the ordinary columns of a set, rising.  The whole row stands for all. */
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
	int link;          /* see FeedSpec; it is set with the first replay node */
	Bitmapset *params; /* that its rows set */
	double rows;
	Obstacle obstacle; /* to reading its rows ahead */
	bool unfailing;    /* its plan runs for every row, and every row is wanted */
	bool wanted_later; /* the same holds once some hash joins have built their tables */
	bool waits;        /* until then it cannot be read ahead */
	bool never_tries;  /* it is unfailing even in a query that is read through a cursor */
	int replay_count;
	int64 index_pages; /* of all its replay nodes */
	bool any_steady;   /* one of them is sure to be used */
} FeedPlan;

/* The state of plan_rewrite().  Arrays by sub-plan are indexed by plan_id - 1. */
struct Rewrite
{
	PlannedStmt *statement;
	SubplanEffects effects;
	List *stock_indexes; /* OIDs, of scans with a parameter or an array that may not be batched */
	Demand *subplan_demands;
	FeedPlan **subplan_feeds;
	Bitmapset *steady_params; /* those that are set once for the whole query */
	bool explains;            /* the refusals are wanted, each with its first reason */
	List *refusals;
	int last_node_id;
	bool regrets_join;         /* a join node would show that it reads ahead */
	bool replays, reads_ahead; /* it has made a replay node, a look-ahead node */
	Cost outer_cost;           /* of the dearest plan that is read ahead */
};

/* Where a node stands below its feed, or in the query if it has none. */
typedef struct Place
{
	Demand demand; /* with no feed */
	LaterDemand later;
	int expected_limit;
	Bitmapset *columns;  /* of its own, that its parent reads */
	Bitmapset *changing; /* parameters that are set on the way down */
	int siblings;        /* partitions beside its own */
	const Limit *limit;  /* whose bound reaches it */
	bool certain;        /* it runs whenever the feed's inner side or sub-plan does */
	bool pruned;         /* it is in a partition that is pruned for some outer rows */
	bool cached;         /* beneath a Memoize, so it runs once for outer rows that repeat */
	bool pointed;        /* WHERE CURRENT OF would come down to it */
	bool skips;          /* see JoinSpec */
	bool parallel;       /* it is beneath a Gather */
	bool pinned;         /* a cursor or a merge join may have it go back, or ask for its row */
} Place;

/* What only the finished plan shows, as in Rewrite. */
typedef struct Regrets
{
	List *stock_indexes;
	bool join;
} Regrets;

/*
 * Batches the scans of a finished plan that can be, in place.  If `refusals` is not NULL, it gets a
 * Refusal for each time that a scan was left as it is.
 */
extern Regrets plan_rewrite(PlannedStmt *statement, int cursor_options, List **refusals);

/* plan_nodes.c */

/* Makes a node with the child's estimates and parameters, and the child as its left tree. */
extern CustomScan *custom_scan_over(Rewrite *rewrite, Plan *child, const CustomScanMethods *methods,
									void *spec);

/* Puts such a node, whose scan's expressions it has, in that scan's place. */
extern void replay_install(Rewrite *rewrite, CustomScan *replay, Plan **slot, Place place);

/* Adds a PARAM_EXEC to the statement, and returns its number. */
extern int param_add(Rewrite *rewrite, Oid type);

/* Does the same, and returns a Param of it. */
extern Param *param_make(Rewrite *rewrite, Oid type, Oid collation);

/* Notes why a scan is not batched. */
extern void scan_refuse(Rewrite *rewrite, const Plan *scan, Obstacle obstacle);

extern bool plan_is_replay(const Plan *plan);
extern bool plan_is_fused_join(const Plan *plan);

/* Returns the index of an index, index-only or bitmap index scan; else InvalidOid. */
extern Oid scan_index(const Plan *plan);

/* feeds.c: each adds a look-ahead node, and replay nodes that it feeds, if any scan can use one. */

/* Returns an entry that passes a child's column on, which it reads under `varno`. */
extern TargetEntry *entry_referring(TargetEntry *entry, int varno);

/* Feeds a nested loop's inner side from its outer side. */
extern void join_feed(Rewrite *rewrite, NestLoop *join, Place place);

/* Feeds the sub-plans in the arguments of an Agg node's aggregates from its input. */
extern void aggregate_feed(Rewrite *rewrite, Agg *aggregate, Place place);

/* Feeds the sub-plans in a node's filter and target list, and puts the new node in *slot. */
extern void projection_feed(Rewrite *rewrite, Plan **slot, Place place);

/* scan.c */

/* Returns the index of a scan that paths_recost() could have priced as batched; or InvalidOid. */
extern Oid scan_discounted_index(const Plan *plan);

/* Makes a GiST scan a replay node, if it can be.  `feed` is NULL for a lone or array scan. */
extern void scan_batch(Rewrite *rewrite, Plan **slot, FeedPlan *feed, Place place);

/* computed.c */

/* Finds the values that a scan's operands compute.  The result has no `params` yet. */
extern ComputedSpec computed_find(const Rewrite *rewrite, List *operands, Place place);

/* Puts parameters in their places in a spec that is otherwise whole; or drops them, if needless. */
extern void computed_install(Rewrite *rewrite, JoinSpec *spec, List *filter,
							 bool may_need_attempts);

/* refinement.c */
typedef struct RefinedScan
{
	const Rewrite *rewrite;
	List *filter;
	const OpExpr *window;       /* its first index condition, or NULL */
	const GgOpclass *key_class; /* NULL unless refinement could be fused into its search */
	int key_column;             /* then the table's column that is indexed; 0 for an expression */
	const Bitmapset *params;    /* those that are known when a probe is made */
	List *expressions;          /* those that its index is on */
} RefinedScan;

/* Is one of these conditions an exact test that the kernels know, and can its shapes be large? */
extern bool filter_tests_shapes(List *filter);

/* Chooses the scan's exact test.  The result has no function if there is none. */
extern RefineSpec refinement_find(const RefinedScan *scan);

/* Finds the first condition that a stand-in could take.  Only its first three fields are set. */
extern RefineSpec stand_in_find(List *filter);

/* lookups.c */

/* Returns the mean size of a column's stored values. */
extern double column_mean_bytes(Relation heap, AttrNumber column);

/* Returns the test of a scan's filter that gains by a stand-in; it has no function if none does. */
extern RefineSpec lookup_test(const Scan *scan, Relation heap);

/* Puts a replay node that stays stock over an index scan, if its filter tests large shapes. */
extern void lookup_assist(Rewrite *rewrite, Plan **slot, Place place);

/* Have they a parameter, whose rows are a guess, or a constant that is dear to test? */
extern bool operands_may_surprise(Node *operands);

/* Lists the JoinSpec.inputs of these operands. */
extern List *operands_inputs(List *operands);

/* counts.c */

/* Has each aggregate that only counts, in a plan that is rewritten, sum the weights of its rows. */
extern void counts_weigh(const Rewrite *rewrite, Plan *plan);

/* partitions.c */

/*
 * Conditions on these parameters that hold wherever a partition is not pruned; perhaps none.
 * `quals` are all those of its scan, on the table's columns.
 */
extern List *partition_guard(const Rewrite *rewrite, Relation heap, List *quals,
							 const Bitmapset *params);

#endif
