/*
 * A join node reads a chunk of each side before its first row, and may read one side again.
 *
 * With an index, a batched nested loop takes its place wherever that could show.  Without one, the
 * other plan tests every pair.  That too reads all of its inner side for nearly any first row, so
 * it is enough that the node reads its probe side no further than it is asked to.
 */
#include "postgres.h"

#include "planner/fused.h"

static Effects
side_effects(const Rewrite *rewrite, const CustomScan *join, uint32 side)
{
	const FusedSpec *spec = plan_spec(&join->scan.plan);
	Effects effects = whole_plan_effects(rewrite, list_nth(join->custom_plans, (int) side));
	ListCell *cell;

	foreach(cell, (List *) list_nth(join->custom_exprs, FUSED_KEYS))
		if (lfirst(cell) != NULL && column_side(spec, foreach_current_index(cell) + 1) == side)
			effects = Max(effects, EFFECTS_ERRORS);
	return effects;
}

/* These keep their rows, so that to scan them again runs nothing again. */
static bool
keeps_rows(const Rewrite *rewrite, Plan *plan)
{
	return (IsA(plan, CteScan) || IsA(plan, FunctionScan)) &&
		   expression_effects(rewrite, (Node *) list_make2(plan->targetlist, plan->qual)) !=
			   EFFECTS_ANY;
}

bool
join_would_show(const Rewrite *rewrite, const CustomScan *join, Place place)
{
	FusedSpec *spec = (FusedSpec *) plan_spec(&join->scan.plan);
	uint32 outer = spec->type == FUSED_INNER ? GG_PROBE_SIDE : spec->kept_side;
	Effects of_outer = side_effects(rewrite, join, outer),
			of_inner = side_effects(rewrite, join, 1 - outer);
	Effects worst = Max(of_outer, of_inner);
	bool stops = spec->type == FUSED_SEMI || spec->type == FUSED_ANTI;

	if (place.demand != DEMAND_ALL && place.expected_limit > 0)
		return true;
	if (!spec->is_unindexed || place.demand == DEMAND_SOME)
		return worst == EFFECTS_ANY || (place.demand != DEMAND_ALL && worst != EFFECTS_NONE);
	spec->paces = place.demand != DEMAND_ALL && of_outer != EFFECTS_NONE;
	return (spec->paces && outer != GG_PROBE_SIDE) ||
		   (of_inner == EFFECTS_ANY &&
			(stops || !keeps_rows(rewrite, list_nth(join->custom_plans, (int) (1 - outer)))));
}
