/* What the files that plan a join node (fused/spec.h) share. */
#ifndef GG_PLANNER_FUSED_H
#define GG_PLANNER_FUSED_H

#include "fused/spec.h"
#include "planner/planner.h"

/* fused_condition.c */

/* A GiST index on a column.  For a partitioned table it is that of one partition. */
typedef struct ColumnIndex
{
	IndexOptInfo *index; /* or NULL */
	int column;
} ColumnIndex;

/* The condition that matches rows.  Its arguments are numbered 0 and 1. */
typedef struct JoinCondition
{
	GgJoinTest test;
	Oid function, operator;
	Var *arguments[2];
	List *computed_keys; /* see fused_keys.c; it may have some that the condition does not use */
	ColumnIndex indexes[2];
	Oid opclass, collation; /* for an operator that has no index */
	bool is_cast[2];

	/* For spans in two columns, of which `arguments` has the low ends; as in a FusedSpec. */
	Var *highs[2];
	bool is_strict[2], sorts_ends;

	Expr *distance, *on_spheroid;
	int required, forbidden;
	List *clauses;             /* the RestrictInfos that it stands for */
	List *calls, *call_firsts; /* their functions, and which argument each takes first */
	bool is_never_certain;
	bool is_overlap; /* `operator` only asks whether two boxes or spans meet */
	int keep;

	/* These are as in a FusedSpec.  Once it is oriented, a wide condition has its key on the build
	 * side. */
	bool is_wide, is_lossy;
	Expr *operand;

	/* What else of the join's clauses another plan could go by. */
	List *equalities;
	bool has_second_search;
} JoinCondition;

typedef struct KeyFinder
{
	PlannerInfo *root;
	Relids one_side;
	List *computed;
} KeyFinder;

static inline bool
key_is_on(const KeyFinder *finder, const Var *key)
{
	return bms_is_member(key->varno, finder->one_side);
}

/* Finds one among a join's RestrictInfos, and prefers one that has an index. */
extern bool join_condition_find(PlannerInfo *root, List *clauses, Relids one_side,
								JoinCondition *condition);

/* fused_measures.c */

/* Returns a clause, or for a comparison such as ST_Distance(a, b) < d the test that it implies. */
extern Expr *clause_as_search(Expr *clause);

/* fused_indexes.c */

/* Finds an index of the column that has this class, or with NULL any. */
extern ColumnIndex class_index_find(PlannerInfo *root, const Var *column, const GgOpclass *opclass);

/* Finds an index that has `operator` for the column, as a condition or a distance. */
extern ColumnIndex column_index_find(PlannerInfo *root, const Var *column, Oid operator,
									 bool orders);

/* Returns the column's adapter, or NULL if it has none or its index will not do for a join node. */
extern const Column *index_column(ColumnIndex found);

/* fused_keys.c */

/* Returns the column or the computed key that an expression of one side is; else NULL. */
extern Var *key_find(KeyFinder *finder, Expr *argument);

/* Sets the keys of the first two arguments.  Fails unless they are one of either side. */
extern bool keys_find(KeyFinder *finder, List *arguments, Var **keys);

extern bool key_is_computed(const Var *key);

/* Returns the expression of a computed key, or NULL for a column. */
extern Expr *key_expression(const JoinCondition *condition, const Var *key);

extern List *condition_keys(const JoinCondition *condition);

/* Returns an expression with the condition's computed keys in the places of their expressions. */
extern Node *keys_substitute(const JoinCondition *condition, Node *expression);

/* fused_bounds.c */

extern bool bounds_condition_find(KeyFinder *finder, List *clauses, JoinCondition *condition);

/* fused_rivals.c */

/* How a nested loop could find an outer row's matches in a relation, from worst to best. */
typedef enum Lookup
{
	LOOKUP_NONE,
	LOOKUP_HALF,   /* from one end of a B-tree */
	LOOKUP_SEARCH, /* in an index of another kind */
	LOOKUP_RANGE   /* between two places in a B-tree */
} Lookup;

extern Lookup lookup_find(PlannerInfo *root, const RelOptInfo *inner, const RelOptInfo *outer);

/* Returns the planner's cost of the cheapest such loop over two tables, or infinity. */
extern Cost lookup_loop_cost(const RelOptInfo *inner, const RelOptInfo *outer);

/* Returns the one index condition that a function's support function gives for it, or NULL. */
extern const OpExpr *function_index_condition(PlannerInfo *root, FuncExpr *call, int argument,
											  ColumnIndex index);

/* Could a hash join, a merge join or a B-tree use it? */
extern bool clause_is_equality(const RestrictInfo *clause);

/* Could the query have a join node that needs no index?  This is quick, and errs towards yes. */
extern bool query_may_join_by_search(const Query *query);

/* fused_sides.c */

/* One side of a join node, as a path would read it. */
typedef struct SidePlan
{
	RelOptInfo *relation;
	Path *path;
	SideSpec spec;
	int argument;         /* of the condition */
	double scanned, rows; /* before and after its filter */
	double key_bytes;
	double pages;     /* of the tables that it reads as segments */
	double shared;    /* the share of its rows that have cached images */
	double filter_ns; /* for a scanned row */
	double keys_ns;   /* to compute those of a row */
	Lookup lookup;    /* LOOKUP_NONE too if it cannot be a nested loop's inner side */

	/* Only a sub-select of the nearest rows has these. */
	List *outputs;      /* for each of its columns, the expression that computes it, or NULL */
	List *late_clauses; /* its own RestrictInfos, which apply after its limit */
} SidePlan;

/* All that a join node's paths are made of. */
typedef struct FusedOffer
{
	PlannerInfo *root;
	RelOptInfo *relation;
	FusedType type;
	int kept_side;
	JoinCondition condition;
	SidePlan sides[GG_SIDES];
	SpecialJoinInfo *join_info; /* only while the offer is made */
	List *columns;              /* the Vars of the scan tuple that the sides give */
	int output_count;           /* so many of those, from the first, are read above the join */
	List *computed;             /* the Vars that follow them */
	List *conditions, *filter, *other_conditions;
	String *alias;
	bool is_unindexed;
	bool filters_on_host;
	bool may_be_parallel;

	/* Nanoseconds, with the cache warm: what each process of a parallel plan repeats, and the rest.
	 */
	double repeated_ns, divided_ns;
	double matches;
	double discount; /* a factor for its costs; see offer_discount() */
} FusedOffer;

/* Plans how a relation would be read, whose key is `key`.  `relation` belongs to `root`. */
extern SidePlan side_plan(PlannerInfo *root, RelOptInfo *relation, const Var *key,
						  const JoinCondition *condition);

/* Returns the time to read a side once, where this share of its images are at hand. */
extern double side_ns(const SidePlan *side, double at_hand);

/* fused_cost.c */

/* Prices an offer.  Returns false if `auto` mode must not take it, as another plan could be
 * quicker. */
extern bool offer_price(FusedOffer *offer);

/* These turn nanoseconds into the planner's units, and back. */
extern Cost offer_cost(double ns);
extern double cost_ns(Cost cost);

/* fused_sample.c */

/* Estimates the share of the other argument's rows that a row's box meets, or returns 0. */
extern double hits_sample(PlannerInfo *root, const JoinCondition *condition, int outer_argument,
						  bool reads_inner_rows);

/* fused_nearest.c */

/*
 * Is the relation a LATERAL sub-select of a table's nearest rows to a column of `outer`?  If so,
 * sets the condition, and the build side.
 */
extern bool nearest_recognize(PlannerInfo *root, RelOptInfo *outer, RelOptInfo *inner,
							  JoinCondition *condition, SidePlan *build);

/* Is an output of that sub-select the distance between the keys, which may be lines or polygons? */
extern bool is_distance_to_shape(const FusedOffer *offer, const Expr *output);

/* fused_wide.c */

/*
 * Finds a condition among the operators and functions of the wide families: one that has an index,
 * or with `needs_no_index` any.
 */
extern bool wide_condition_find(KeyFinder *finder, List *clauses, bool needs_no_index,
								JoinCondition *condition);

/* Fits a wide condition to the offer's sides.  Fails if the build side cannot have its keys. */
extern bool wide_offer_orient(FusedOffer *offer);

/* Is a wide join of a kind that is no slower than a nested loop, if its build side is one chunk? */
extern bool wide_offer_pays(const FusedOffer *offer);

/* fused_paths.c */

/* Adds the paths of a join node to a join's relation, and returns their offers. */
extern List *fused_joins_add(PlannerInfo *root, RelOptInfo *relation, RelOptInfo *outer,
							 RelOptInfo *inner, JoinType type, const JoinPathExtraData *extra,
							 bool may_keep_build_rows);

/* What a join node returns in place of rows. */
typedef struct FusedGroups
{
	PathTarget *target;
	List *columns, *aggregates; /* its Vars, and its partial Aggrefs */
	double count;
} FusedGroups;

typedef struct FusedPath
{
	CustomPath path;
	const FusedOffer *offer;
	const FusedGroups *groups; /* or NULL */
	int stripes;
} FusedPath;

/* Makes a path of the offer, for `parent`.  A parallel one is NULL if no workers would be used. */
extern Path *fused_path_make(const FusedOffer *offer, RelOptInfo *parent, const FusedGroups *groups,
							 bool is_parallel);

/* Puts a Gather on a parallel one. */
extern Path *fused_path_gather(PlannerInfo *root, Path *path);

/* fused_effects.c */

/* Would it show that a finished plan's join node reads ahead?  If pacing would mend that, it is
 * set. */
extern bool join_would_show(const Rewrite *rewrite, const CustomScan *join, Place place);

/* fused_groups.c */

/* Adds paths that aggregate within the join node, for those of the offers that are of `input`. */
extern void fused_groups_add(PlannerInfo *root, List *offers, RelOptInfo *input,
							 RelOptInfo *grouped, const GroupPathExtraData *extra);

/* fused_plan.c */

extern const CustomPathMethods fused_path_methods;

/* Returns the place in a list, from 1, of the same column; or 0. */
extern int column_find(List *columns, const Var *column);

/* Returns the expression that computes a column, or NULL if a side gives it. */
extern Expr *column_expression(const FusedOffer *offer, const Var *column);

/* Returns a copy of an expression, with their own expressions in place of computed columns. */
extern Node *computed_inline(Node *node, void *offer);

/* Are the side's columns that are read of its matches narrow enough for column images? */
extern bool has_narrow_output(const FusedOffer *offer, const SidePlan *side);

/* Would the executor fuse the offer's whole filter, and these groups unless they are NULL? */
extern bool fused_filter_compiles(const FusedOffer *offer);
extern bool fused_groups_compile(const FusedOffer *offer, const FusedGroups *groups);

#endif
