/* Goes through a finished plan from the top, and batches the GiST scans that can be. */
#include "postgres.h"

#include "access/sysattr.h"
#include "jit/jit.h"
#include "miscadmin.h"

#include "compat.h"
#include "planner/fused.h"
#include "planner/trees.h"

static void
node_survey(Rewrite *rewrite, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return;
	rewrite->last_node_id = Max(rewrite->last_node_id, plan->plan_node_id);
	foreach(cell, plan->initPlan)
	{
		const SubPlan *subplan = lfirst(cell);
		const Plan *body = list_nth(rewrite->statement->subplans, subplan->plan_id - 1);

		/* The readers of a CTE may lower this. */
		if (subplan->subLinkType == ARRAY_SUBLINK || subplan->subLinkType == CTE_SUBLINK)
			rewrite->subplan_demands[subplan->plan_id - 1] = DEMAND_ALL;
		for (int i = 0; body != NULL && i < list_length(subplan->setParam); i++)
		{
			int param = list_nth_int(subplan->setParam, i);

			rewrite->effects.setters[param] = subplan->plan_id;
			if (bms_is_subset(body->extParam, rewrite->steady_params))
				rewrite->steady_params = bms_add_member(rewrite->steady_params, param);
		}
	}
	foreach(cell, plan_children(plan))
		node_survey(rewrite, *(Plan **) lfirst(cell));
}

/* Marks, backward fetches and WHERE CURRENT OF all pass down through these. */
static bool
child_is_pinned(const Plan *plan, const Plan *child, bool pinned)
{
	if (IsA(plan, MergeJoin))
		return child == innerPlan(plan);
	return pinned && (passes_current_row(plan) || IsA(plan, LockRows));
}

static void
node_rewrite(Rewrite *rewrite, Plan **slot, Place place)
{
	Plan *plan = *slot;
	Oid index;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (plan == NULL || plan_is_replay(plan))
		return;
	if (plan_is_fused_join(plan))
		rewrite->regrets_join |= join_would_show(rewrite, (CustomScan *) plan, place);
	projection_feed(rewrite, slot, place);
	if (*slot != plan)
	{
		slot = &outerPlan(*slot);
		place.columns = bms_make_singleton(COLUMN_MEMBER(InvalidAttrNumber));
	}
	scan_batch(rewrite, slot, NULL, place);
	if (plan_is_replay(*slot))
		return;
	if (OidIsValid(index = scan_discounted_index(plan)))
		rewrite->stock_indexes = lappend_oid(rewrite->stock_indexes, index);
	if (IsA(plan, NestLoop))
		join_feed(rewrite, (NestLoop *) plan, place);
	if (IsA(plan, Agg))
		aggregate_feed(rewrite, (Agg *) plan, place);
	if (IsA(plan, CteScan))
	{
		Demand *shared = &rewrite->subplan_demands[((CteScan *) plan)->ctePlanId - 1];

		/* A reader that wants more may never run. */
		*shared = Min(*shared, place.demand);
	}
	foreach(cell, plan_children(plan))
	{
		Plan **child = lfirst(cell);

		node_rewrite(
			rewrite, child,
			(Place){.demand = child_demand(plan, *child, place.demand),
					.later = child_later_demand(plan, *child, place.demand, place.later),
					.expected_limit = child_expected_limit(plan, *child, place.expected_limit),
					.columns = child_columns_read(plan, *child),
					.limit = child_limit(plan, place.limit),
					.pointed = place.pointed && passes_current_row(plan),
					.parallel = place.parallel || IsA(plan, Gather) || IsA(plan, GatherMerge),
					.pinned = child_is_pinned(plan, *child, place.pinned)});
	}
	lookup_assist(rewrite, slot, place);
}

/*
 * Geometric operators are guessed to match a fixed share of all pairs, so these joins look dear
 * enough to compile when they take less time than compiling does.  Go by their inputs instead.
 */
static void
jit_reconsider(const Rewrite *rewrite)
{
	if (rewrite->reads_ahead && rewrite->outer_cost < jit_above_cost)
		rewrite->statement->jitFlags = PGJIT_NONE;
	else if (rewrite->reads_ahead && rewrite->outer_cost < jit_optimize_above_cost)
		rewrite->statement->jitFlags &= ~(PGJIT_OPT3 | PGJIT_INLINE);
}

Regrets
plan_rewrite(PlannedStmt *statement, int cursor_options, List **refusals)
{
	int subplan_count = list_length(statement->subplans);
	Bitmapset *all_columns = bms_make_singleton(COLUMN_MEMBER(InvalidAttrNumber));
	int param_count = list_length(statement->paramExecTypes);
	Rewrite rewrite = {.statement = statement,
					   .effects = {palloc0(param_count * sizeof(int)), param_count,
								   palloc0(subplan_count * sizeof(uint8[2]))},
					   .explains = refusals != NULL,
					   .subplan_demands = palloc0(subplan_count * sizeof(Demand)),
					   .subplan_feeds = palloc0(subplan_count * sizeof(FeedPlan *))};

	/* A sub-plan comes before those that use it. */
	node_survey(&rewrite, statement->planTree);
	for (int i = subplan_count - 1; i >= 0; i--)
		node_survey(&rewrite, list_nth(statement->subplans, i));
	trees_plant(&rewrite);
	node_rewrite(
		&rewrite, &statement->planTree,
		(Place){.demand = DEMAND_AS_QUERY,
				.columns = all_columns,
				.pointed = true,
				.pinned = (cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0});
	for (int i = subplan_count - 1; i >= 0; i--)
		node_rewrite(&rewrite, (Plan **) &lfirst(list_nth_cell(statement->subplans, i)),
					 (Place){.demand = rewrite.subplan_demands[i],
							 .expected_limit = rewrite.subplan_demands[i] == DEMAND_SOME,
							 .columns = all_columns});
	if (refusals != NULL)
		*refusals = rewrite.refusals;
	if (!rewrite.replays)
		return (Regrets){rewrite.stock_indexes, rewrite.regrets_join};
	counts_weigh(&rewrite, statement->planTree);
	for (int i = 0; i < subplan_count; i++)
		counts_weigh(&rewrite, list_nth(statement->subplans, i));
	jit_reconsider(&rewrite);
	return (Regrets){rewrite.stock_indexes, rewrite.regrets_join};
}
