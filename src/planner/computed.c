/* Finds the parts of a scan's probes that are computed once for each outer row. */
#include "postgres.h"

#include "access/xlog.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "common/attempt.h"
#include "executor/expressions.h"
#include "planner/planner.h"

typedef struct Finding
{
	const Rewrite *rewrite;
	List *values;
} Finding;

/* A harmless call stays in the probe, so that ST_Expand(value, 5) shares the exact test's value. */
static bool
values_collect(Node *node, void *context)
{
	Finding *finding = context;

	if (node == NULL || expression_effects(finding->rewrite, node) == EFFECTS_NONE)
		return false;
	if (IsA(node, List) || call_is_harmless(node))
		return expression_tree_walker(node, values_collect, finding);
	finding->values = list_append_unique(finding->values, node);
	return false;
}

static bool
attempts_are_foreseen(const Rewrite *rewrite, Place place)
{
	return (!rewrite->statement->parallelModeNeeded || (WORKERS_MAKE_ATTEMPTS && place.parallel)) &&
		   !RecoveryInProgress();
}

ComputedSpec
computed_find(const Rewrite *rewrite, List *operands, Place place)
{
	Finding finding = {rewrite};

	values_collect((Node *) operands, &finding);
	return (ComputedSpec){
		finding.values,
		.may_try = finding.values != NIL && attempts_are_foreseen(rewrite, place) &&
				   expression_may_be_tried(rewrite, (Node *) finding.values),
		.is_stable = contain_mutable_functions((Node *) finding.values),
	};
}

static bool
value_find(Node *node, void *values)
{
	return node != NULL &&
		   (list_member(values, node) || expression_tree_walker(node, value_find, values));
}

void
computed_install(Rewrite *rewrite, JoinSpec *spec, List *filter, bool may_need_attempts)
{
	ComputedSpec *computed = &spec->computed;
	RefineSpec *test = &spec->refine;
	Bitmapset *reads = params_read((Node *) computed->values);
	ListCell *cell;

	/* To keep a value that is read once would only take time. */
	if (!(may_need_attempts && computed->may_try) &&
		!value_find((Node *) list_make4(filter, spec->recheck, spec->distance, test->outer),
					computed->values))
		*computed = (ComputedSpec){NIL};
	if (computed->values == NIL)
		return;
	foreach(cell, computed->values)
	{
		Param *param = param_make(rewrite, exprType(lfirst(cell)), exprCollation(lfirst(cell)));

		param->paramtypmod = exprTypmod(lfirst(cell));
		computed->params = lappend(computed->params, param);
	}
	for (int param = -1; (param = bms_next_member(reads, param)) >= 0;)
		computed->reads = lappend_int(computed->reads, param);
	spec->conditions = computed_replace(computed, spec->conditions);
	spec->order = computed_replace(computed, spec->order);
	spec->recheck = computed_replace(computed, spec->recheck);
	spec->distance = computed_replace(computed, spec->distance);
	test->outer = computed_replace(computed, test->outer);
	test->distance = computed_replace(computed, test->distance);
	test->on_spheroid = computed_replace(computed, test->on_spheroid);
	test->rest = computed_replace(computed, test->rest);
}
