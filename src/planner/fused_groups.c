/*
 * Aggregates within a join node.  It groups by the columns that the query's groups are made from,
 * and returns partial states, for PostgreSQL's own node to finish.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "planner/fused.h"

static bool
is_group_key(const PlannerInfo *root, const PathTarget *target, int place)
{
	Index label = get_pathtarget_sortgroupref(target, place);

	return label != 0 && get_sortgroupref_clause_noerr(label, GROUP_CLAUSE(root)) != NULL;
}

/* Returns false if the query reads anything of its groups but columns and aggregates. */
static bool
groups_describe(PlannerInfo *root, const PathTarget *final, Node *having, FusedGroups *groups)
{
	List *rest = having != NULL ? list_make1(having) : NIL;
	ListCell *cell;

	*groups = (FusedGroups){create_empty_pathtarget()};
	foreach(cell, final->exprs)
		if (is_group_key(root, final, foreach_current_index(cell)))
			add_column_to_pathtarget(
				groups->target, lfirst(cell),
				get_pathtarget_sortgroupref(final, foreach_current_index(cell)));
		else
			rest = lappend(rest, lfirst(cell));
	if (contain_volatile_functions((Node *) groups->target->exprs) ||
		expression_returns_set((Node *) groups->target->exprs))
		return false;
	add_new_columns_to_pathtarget(groups->target,
								  pull_var_clause((Node *) rest, PVC_INCLUDE_AGGREGATES |
																	 PVC_RECURSE_WINDOWFUNCS |
																	 PVC_INCLUDE_PLACEHOLDERS));
	foreach(cell, groups->target->exprs)
	{
		if (IsA(lfirst(cell), GroupingFunc) || IsA(lfirst(cell), PlaceHolderVar))
			return false;
		if (!IsA(lfirst(cell), Aggref))
		{
			groups->columns = list_concat_unique(
				groups->columns, pull_var_clause(lfirst(cell), PVC_RECURSE_PLACEHOLDERS));
			continue;
		}
		lfirst(cell) = copyObject(lfirst(cell));
		mark_partial_aggref(lfirst(cell), AGGSPLIT_INITIAL_SERIAL);
		groups->aggregates = lappend(groups->aggregates, lfirst(cell));
	}
	set_pathtarget_cost_width(root, groups->target);
	return true;
}

static AggStrategy
strategy_choose(const PlannerInfo *root)
{
	return root->parse->groupClause == NIL ? AGG_PLAIN
		   : GROUP_CLAUSE(root) == NIL     ? AGG_SORTED
										   : AGG_HASHED;
}

static Path *
finish_path(PlannerInfo *root, RelOptInfo *grouped, Path *partial, List *having, double group_count)
{
	AggClauseCosts costs = {0};
	Path *path;

	get_agg_clause_costs(root, AGGSPLIT_FINAL_DESERIAL, &costs);
	path = (Path *) create_agg_path(root, grouped, partial, grouped->reltarget,
									strategy_choose(root), AGGSPLIT_FINAL_DESERIAL,
									GROUP_CLAUSE(root), having, &costs, group_count);
	if (batching_mode == MODE_FORCE && !PATH_IS_DISABLED(path))
		path->startup_cost = path->total_cost =
			partial->total_cost + offer_cost(cost_ns(path->total_cost - partial->total_cost));
	return path;
}

static double
groups_estimate(PlannerInfo *root, List *expressions, const RelOptInfo *input)
{
	return expressions == NIL ? 1 : estimate_num_groups(root, expressions, input->rows, NULL, NULL);
}

/*
 * A LATERAL sub-select with a LIMIT also keeps PostgreSQL from aggregating its join in parallel, so
 * the leader would do all of that.  Returns NULL if workers may not.
 */
static Path *
workers_aggregate(PlannerInfo *root, const FusedOffer *offer, RelOptInfo *grouped,
				  const FusedGroups *groups, double group_count)
{
	RelOptInfo *input = offer->relation;
	AggClauseCosts costs = {0};
	Path *path = !input->consider_parallel &&
						 is_parallel_safe(root, (Node *) list_make2(input->reltarget->exprs,
																	groups->target->exprs))
					 ? fused_path_make(offer, input, NULL, true)
					 : NULL;

	if (path == NULL)
		return NULL;
	get_agg_clause_costs(root, AGGSPLIT_INITIAL_SERIAL, &costs);
	path = (Path *) create_agg_path(root, grouped, path, groups->target, strategy_choose(root),
									AGGSPLIT_INITIAL_SERIAL, GROUP_CLAUSE(root), NIL, &costs,
									Min(group_count, path->rows));
	path->parallel_safe = true;
	return path;
}

void
fused_groups_add(PlannerInfo *root, List *offers, RelOptInfo *input, RelOptInfo *grouped,
				 const GroupPathExtraData *extra)
{
	FusedGroups *groups = NULL;
	double count = 0;
	ListCell *cell;

	if (root->parse->groupingSets != NIL || root->hasNonPartialAggs || root->hasNonSerialAggs ||
		(root->parse->groupClause != NIL && !(extra->flags & GROUPING_CAN_USE_HASH)))
		return;
	foreach(cell, offers)
	{
		const FusedOffer *offer = lfirst(cell);
		Path *partial;

		if (offer->relation != input || offer->other_conditions != NIL)
			continue;
		if (groups == NULL)
		{
			if (!groups_describe(root, grouped->reltarget, extra->havingQual,
								 groups = palloc(sizeof(FusedGroups))))
				return;
			groups->count = groups_estimate(root, groups->columns, input);
			count = groups_estimate(
				root, get_sortgrouplist_exprs(GROUP_CLAUSE(root), extra->targetList), input);
		}
		if (fused_groups_compile(offer, groups))
		{
			add_path(grouped,
					 finish_path(root, grouped, fused_path_make(offer, grouped, groups, false),
								 (List *) extra->havingQual, count));
			partial = is_parallel_safe(root, (Node *) groups->target->exprs)
						  ? fused_path_make(offer, grouped, groups, true)
						  : NULL;
		}
		else
			partial = workers_aggregate(root, offer, grouped, groups, count);
		if (partial != NULL)
			add_path(grouped, finish_path(root, grouped, fused_path_gather(root, partial),
										  (List *) extra->havingQual, count));
	}
}
