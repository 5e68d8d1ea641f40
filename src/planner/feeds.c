/*
 * Look-ahead nodes, and the way from each down to the scans that it feeds.
 *
 * A join's goes on its outer side, and an aggregate's under it.  Any other node that evaluates a
 * sub-plan is split in two: it keeps its work up to that point, and a look-ahead node above it
 * takes over the rest of its filter and its target list.
 */
#include "postgres.h"

#include <math.h>

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "engine/dfs.h"
#include "planner/trees.h"

/* A look-ahead node in the making. */
typedef struct LookAheadPlan
{
	Rewrite *rewrite;
	Plan *source;
	Place place; /* the source's */
	Effects effects;
	const Limit *limit; /* whose bound it must hand on to its source */
	Obstacle obstacle;  /* to splitting a node */
	bool pointed;       /* it stands for a scan that WHERE CURRENT OF could ask for its row */
	List *feeds;
	int replay_count;
	int64 index_pages;
	bool any_steady;

	/* While expressions are searched for sub-plans. */
	int varno;
	bool certain;
} LookAheadPlan;

static void feed_descend(Rewrite *rewrite, Plan **slot, FeedPlan *feed, Place place);

static void
subplan_descend(Rewrite *rewrite, const SubPlan *subplan, FeedPlan *feed, Place place)
{
	SubLinkType type = subplan->subLinkType;

	place.expected_limit = type == EXISTS_SUBLINK || type == ANY_SUBLINK || type == ALL_SUBLINK;
	place.columns =
		type == EXISTS_SUBLINK ? NULL : bms_make_singleton(COLUMN_MEMBER(InvalidAttrNumber));
	place.skips = place.parallel = false;
	feed_descend(
		rewrite,
		(Plan **) &lfirst(list_nth_cell(rewrite->statement->subplans, subplan->plan_id - 1)), feed,
		place);
}

static Bitmapset *
params_add(const Bitmapset *params, List *more)
{
	Bitmapset *all = bms_copy(params);
	ListCell *cell;

	foreach(cell, more)
		all = bms_add_member(all, IsA(more, IntList) ? lfirst_int(cell)
													 : lfirst_node(NestLoopParam, cell)->paramno);
	return all;
}

/* Goes down an inner side or sub-plan, and batches each scan that reads the feed's parameters. */
static void
feed_descend(Rewrite *rewrite, Plan **slot, FeedPlan *feed, Place place)
{
	Plan *plan = *slot;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (plan == NULL || plan_is_replay(plan) || IsA(plan, Gather) || IsA(plan, GatherMerge) ||
		!bms_overlap(plan->allParam, feed->params))
		return;
	foreach(cell, plan->initPlan)
	{
		const SubPlan *subplan = lfirst(cell);
		const Plan *body = list_nth(rewrite->statement->subplans, subplan->plan_id - 1);

		if (body != NULL && !bms_is_empty(body->extParam))
			place.changing = params_add(place.changing, subplan->setParam);
		subplan_descend(rewrite, subplan, feed, (Place){.changing = place.changing});
	}
	scan_batch(rewrite, slot, feed, place);
	if (plan_is_tree_scan(plan))
		tree_scan_feed(rewrite, plan, feed, place);
	foreach(cell, plan_children(plan))
	{
		Plan **child = lfirst(cell);
		Place below = place;

		below.expected_limit = child_expected_limit(plan, *child, place.expected_limit);
		below.columns = child_columns_read(plan, *child);
		below.certain &= child_is_certain(plan, *child, place.expected_limit);
		below.pruned |=
			bms_overlap(child_pruning_params(rewrite->statement, plan, foreach_current_index(cell)),
						bms_union(feed->params, place.changing));
		below.cached |= IsA(plan, Memoize);
		below.skips = false;
		below.siblings +=
			IsA(plan, Append) || IsA(plan, MergeAppend) ? list_length(plan_children(plan)) - 1 : 0;
		if (IsA(plan, NestLoop) && *child == innerPlan(plan))
			below.changing = params_add(place.changing, ((NestLoop *) plan)->nestParams);
		feed_descend(rewrite, child, feed, below);
	}
}

/* A LIMIT of more rows than a depth-first search keeps is no reason to search so. */
static bool
is_generous(Place place)
{
	return place.demand == DEMAND_SOME && place.expected_limit >= MOST_KEPT;
}

static LookAheadPlan
lookahead_plan_begin(Rewrite *rewrite, Plan *source, Place place, int varno)
{
	return (LookAheadPlan){rewrite,        source,         place, plan_effects(rewrite, source),
						   .varno = varno, .certain = true};
}

static FeedPlan *
feed_begin(const LookAheadPlan *ahead, Bitmapset *params)
{
	FeedPlan *feed = palloc0(sizeof(FeedPlan));
	bool has_later_demand = ahead->place.later.hash_joins != NIL;

	feed->params = params;
	feed->rows = ahead->source->plan_rows;
	if (ahead->limit != NULL)
		feed->rows = Min(feed->rows, limit_rows(ahead->limit));
	feed->unfailing = ahead->certain && ahead->place.demand != DEMAND_SOME;
	feed->never_tries = ahead->certain && ahead->place.demand == DEMAND_ALL;
	feed->wanted_later = ahead->certain && has_later_demand;
	feed->waits = ahead->effects == EFFECTS_ERRORS && has_later_demand;
	if (ahead->effects == EFFECTS_ANY)
		feed->obstacle = OBSTACLE_SIDE_EFFECTS;
	else if (ahead->effects == EFFECTS_ERRORS && ahead->place.demand == DEMAND_SOME &&
			 !has_later_demand)
		feed->obstacle = OBSTACLE_OUTER_ERRORS;
	else if (ahead->place.pinned)
		feed->obstacle = OBSTACLE_CURSOR;
	else if (ahead->obstacle != OBSTACLE_NONE)
		feed->obstacle = ahead->obstacle;
	else if (batching_mode != MODE_FORCE && feed->rows <= FEWEST_PROBES)
		feed->obstacle = OBSTACLE_FEW_PROBES;
	return feed;
}

static void
feed_param_add(FeedSpec *spec, int param, AttrNumber column)
{
	spec->params = lappend_int(spec->params, param);
	spec->columns = lappend_int(spec->columns, column);
}

/* Completes a spec that has its parameters, and gives it to the look-ahead node. */
static void
feed_add(LookAheadPlan *ahead, const FeedPlan *feed, FeedSpec *spec)
{
	Assert(feed->replay_count > 0);
	spec->link = feed->link;
	spec->certain = ahead->certain;
	ahead->feeds = lappend(ahead->feeds, spec);
	ahead->replay_count += feed->replay_count;
	ahead->index_pages += feed->index_pages;
	ahead->any_steady |= feed->any_steady && ahead->certain;
}

TargetEntry *
entry_referring(TargetEntry *entry, int varno)
{
	TargetEntry *copy = flatCopyTargetEntry(entry);

	copy->expr = (Expr *) makeVarFromTargetEntry(varno, entry);
	return copy;
}

/* Makes the look-ahead node, with a target list that passes on its source's. */
static Plan *
lookahead_make(const LookAheadPlan *ahead, const Bitmapset *columns)
{
	Rewrite *rewrite = ahead->rewrite;
	LookAheadSpec *spec = lookahead_spec_make();
	CustomScan *node = custom_scan_over(rewrite, ahead->source, &lookahead_methods, spec);
	ListCell *cell;

	foreach(cell, ahead->source->targetlist)
	{
		node->custom_scan_tlist =
			lappend(node->custom_scan_tlist, entry_referring(lfirst(cell), OUTER_VAR));
		node->scan.plan.targetlist =
			lappend(node->scan.plan.targetlist, entry_referring(lfirst(cell), INDEX_VAR));
	}
	spec->demand = ahead->place.demand;
	spec->later_demand = ahead->place.later.demand;
	spec->hash_joins = ahead->place.later.hash_joins;
	spec->generous = is_generous(ahead->place);
	spec->quiet = ahead->effects == EFFECTS_NONE;
	spec->idles = !ahead->any_steady;
	spec->pointed = ahead->pointed;
	spec->columns = columns_list(columns, list_length(ahead->source->targetlist));
	spec->feeds = ahead->feeds;
	spec->replay_count = ahead->replay_count;
	spec->index_pages = (int) Min(ahead->index_pages, PG_INT32_MAX);
	if (ahead->limit != NULL)
	{
		spec->limit_count = (Expr *) ahead->limit->limitCount;
		spec->limit_offset = (Expr *) ahead->limit->limitOffset;
	}
	rewrite->reads_ahead = true;
	rewrite->outer_cost = Max(rewrite->outer_cost, ahead->source->total_cost);
	return &node->scan.plan;
}

void
join_feed(Rewrite *rewrite, NestLoop *join, Place place)
{
	JoinType type = join->join.jointype;
	/* No estimate tells whether a cache is needless, so only force mode takes one out. */
	Plan **inner = batching_mode == MODE_FORCE && IsA(innerPlan(join), Memoize)
					   ? &innerPlan(join)->lefttree
					   : &innerPlan(join);
	FeedSpec *spec;
	LookAheadPlan ahead;
	FeedPlan *feed;
	int limit;
	ListCell *cell;

	if (join->nestParams == NIL)
		return;
	place.pinned = false;
	limit = is_generous(place) ? 0 : place.expected_limit;
	ahead = lookahead_plan_begin(rewrite, outerPlan(join), place, OUTER_VAR);
	feed = feed_begin(&ahead, params_add(NULL, join->nestParams));
	feed_descend(rewrite, inner, feed,
				 (Place){.expected_limit = join_reads_all(&join->join) ? limit : 1,
						 .columns = join_columns_read(join, INNER_VAR),
						 .certain = true,
						 .skips = type == JOIN_INNER || type == JOIN_SEMI,
						 .parallel = place.parallel});
	if (feed->replay_count == 0)
		return;
	spec = feed_spec_make();
	spec->of_join = true;
	foreach(cell, join->nestParams)
		feed_param_add(spec, lfirst_node(NestLoopParam, cell)->paramno,
					   lfirst_node(NestLoopParam, cell)->paramval->varattno);
	feed_add(&ahead, feed, spec);
	innerPlan(join) = *inner;
	outerPlan(join) = lookahead_make(&ahead, join_columns_read(join, OUTER_VAR));
}

/* The partitions of a table share their sub-plans, so one may have its replay nodes already. */
static void
subplan_feed(LookAheadPlan *ahead, const SubPlan *subplan)
{
	FeedPlan **known = &ahead->rewrite->subplan_feeds[subplan->plan_id - 1];
	Bitmapset *params = NULL, *changing = NULL;
	FeedSpec *spec = feed_spec_make();
	ListCell *number, *argument;
	FeedPlan *feed;

	forboth(number, subplan->parParam, argument, subplan->args)
	{
		const Var *column = lfirst(argument);

		if (IsA(column, Var) && column->varno == ahead->varno)
		{
			params = bms_add_member(params, lfirst_int(number));
			feed_param_add(spec, lfirst_int(number), column->varattno);
		}
		else
			changing = bms_add_member(changing, lfirst_int(number));
	}
	feed = feed_begin(ahead, params);
	if (*known == NULL)
		subplan_descend(ahead->rewrite, subplan, feed,
						(Place){.changing = changing, .certain = true});
	if (feed->replay_count > 0)
		*known = feed;
	if (*known != NULL && feed->obstacle == OBSTACLE_NONE && bms_equal((*known)->params, params))
		feed_add(ahead, *known, spec);
}

static bool
subplans_feed(Node *node, void *context)
{
	LookAheadPlan *ahead = context;
	bool certain = ahead->certain;

	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && ((SubPlan *) node)->parParam != NIL)
		subplan_feed(ahead, (SubPlan *) node);
	ahead->certain &= evaluates_every_argument(node);
	expression_tree_walker(node, subplans_feed, ahead);
	ahead->certain = certain;
	return false;
}

static bool
aggregates_collect(Node *node, void *aggregates)
{
	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, aggregates_collect, aggregates);
	*(List **) aggregates = lappend(*(List **) aggregates, node);
	return false;
}

void
aggregate_feed(Rewrite *rewrite, Agg *aggregate, Place place)
{
	Plan *plan = &aggregate->plan;
	List *aggregates = NIL;
	LookAheadPlan ahead;

	aggregates_collect((Node *) list_make2(plan->targetlist, plan->qual), &aggregates);
	if (!contain_subplans((Node *) aggregates) || DO_AGGSPLIT_COMBINE(aggregate->aggsplit))
		return;
	place.later = child_later_demand(plan, outerPlan(plan), place.demand, place.later);
	place.demand = child_demand(plan, outerPlan(plan), place.demand);
	place.pinned = false;
	ahead = lookahead_plan_begin(rewrite, outerPlan(plan), place, OUTER_VAR);
	subplans_feed((Node *) aggregates, &ahead);
	if (ahead.feeds != NIL)
		outerPlan(plan) = lookahead_make(&ahead, child_columns_read(plan, outerPlan(plan)));
}

/* Moves what only the node itself can evaluate into `entries`, and refers to it there. */
static Node *
leaves_extract(Node *node, void *entries)
{
	List **list = entries;
	TargetEntry *entry;

	if (node == NULL || !(IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc)))
		return expression_tree_mutator(node, leaves_extract, entries);
	entry = tlist_member((Expr *) node, *list);
	if (entry == NULL)
	{
		entry = makeTargetEntry((Expr *) node, (AttrNumber) (list_length(*list) + 1), NULL, false);
		*list = lappend(*list, entry);
	}
	return (Node *) makeVarFromTargetEntry(INDEX_VAR, entry);
}

/* Returns a node's last conditions, after which it only projects; NULL if it cannot be split. */
static List **
splittable_filter(Plan *plan)
{
	Join *join = (Join *) plan;

	switch (nodeTag(plan))
	{
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			return join->jointype == JOIN_INNER && !join->inner_unique && plan->qual == NIL
					   ? &join->joinqual
					   : &plan->qual;
		case T_Agg:
		case T_BitmapHeapScan:
		case T_CteScan:
		case T_FunctionScan:
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_SampleScan:
		case T_SeqScan:
		case T_SubqueryScan:
		case T_ValuesScan:
			return &plan->qual;
		case T_Result:
			return outerPlan(plan) != NULL ? &plan->qual : NULL;
		default:
			return NULL;
	}
}

/* The scans of tables that WHERE CURRENT OF would find; an Append makes them count as many. */
static int
pointed_scans(Plan *plan)
{
	int count = 0;
	ListCell *cell;

	if (!passes_current_row(plan))
		return IsA(plan, SeqScan) || IsA(plan, SampleScan) || IsA(plan, IndexScan) ||
			   IsA(plan, IndexOnlyScan) || IsA(plan, BitmapHeapScan) || IsA(plan, TidScan) ||
			   IsA(plan, TidRangeScan);
	foreach(cell, plan_children(plan))
		count += pointed_scans(*(Plan **) lfirst(cell));
	return IsA(plan, Append) ? 2 * count : count;
}

/* PostgreSQL does not look through a custom scan, so a look-ahead node must stand in for `plan`. */
static void
split_consider(LookAheadPlan *ahead, Plan *plan, bool filters)
{
	const Limit *limit = filters ? NULL : ahead->place.limit;
	int scans = ahead->place.pointed ? pointed_scans(plan) : 0;
	Node *bound = limit != NULL ? (Node *) list_make2(limit->limitCount, limit->limitOffset) : NULL;

	if (limit == NULL || !isinf(limit_rows(limit)) ||
		(!ahead->place.parallel && !contain_subplans(bound) && !contain_volatile_functions(bound)))
		ahead->limit = limit;
	else if (child_limit(plan, limit) != NULL)
		ahead->obstacle = OBSTACLE_NO_FEED;
	ahead->pointed = scans == 1;
	if (scans > 1)
		ahead->obstacle = OBSTACLE_CURSOR;
}

void
projection_feed(Rewrite *rewrite, Plan **slot, Place place)
{
	Plan *plan = *slot;
	List **filter = splittable_filter(plan);
	List *whole_filter, *whole_list = plan->targetlist;
	List *upper_filter, *upper_list, *leaves = NIL;
	LookAheadPlan ahead;
	int kept = 0;

	if (filter == NULL || !contain_subplans((Node *) list_make2(whole_list, *filter)))
		return;
	whole_filter = *filter;
	while (kept < list_length(whole_filter) && !contain_subplans(list_nth(whole_filter, kept)))
		kept++;
	upper_filter = (List *) leaves_extract((Node *) list_copy_tail(whole_filter, kept), &leaves);
	upper_list = (List *) leaves_extract((Node *) whole_list, &leaves);
	plan->targetlist = leaves;
	*filter = list_truncate(list_copy(whole_filter), kept);
	ahead = lookahead_plan_begin(rewrite, plan, place, INDEX_VAR);
	split_consider(&ahead, plan, upper_filter != NIL);
	for (int i = 0; i < list_length(upper_filter); i++, ahead.certain = false)
		subplans_feed(list_nth(upper_filter, i), &ahead);
	subplans_feed((Node *) upper_list, &ahead);
	if (ahead.feeds == NIL)
	{
		plan->targetlist = whole_list;
		*filter = whole_filter;
		return;
	}
	*slot = lookahead_make(&ahead, bms_make_singleton(COLUMN_MEMBER(InvalidAttrNumber)));
	(*slot)->qual = upper_filter;
	(*slot)->targetlist = upper_list;
	(*slot)->initPlan = plan->initPlan;
	plan->initPlan = NIL;
}
