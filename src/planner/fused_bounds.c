/*
 * Ranges in two columns.  `a.low <= b.high AND b.low <= a.high` says that two spans overlap, and
 * `x BETWEEN low AND high` is the case where one side's ends are the same.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "fused/bounds.h"
#include "planner/fused.h"

/* An inequality between the sides, with the lesser key first. */
typedef struct Inequality
{
	RestrictInfo *clause;
	Var *keys[2];
	bool is_strict;
	BoundScale scale;
} Inequality;

/* A change of label, as from int4 to oid, can change the order. */
static BoundScale
arguments_scale(List *arguments, Var *const *keys)
{
	BoundScale scale = bound_scale(exprType(linitial(arguments)), exprType(lsecond(arguments)));

	return scale == bound_scale(keys[0]->vartype, keys[1]->vartype) ? scale : SCALE_NONE;
}

static bool
inequality_read(KeyFinder *finder, RestrictInfo *clause, Inequality *inequality)
{
	const OpExpr *call = (OpExpr *) clause->clause;
	Var *keys[2];
	int strategy;
	bool is_turned;

	if (!IsA(call, OpExpr) || !keys_find(finder, call->args, keys) ||
		arguments_scale(call->args, keys) == SCALE_NONE)
		return false;
	strategy = get_op_opfamily_strategy(
		call->opno,
		lookup_type_cache(getBaseType(keys[0]->vartype), TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	is_turned = strategy > BTEqualStrategyNumber;
	*inequality =
		(Inequality){clause,
					 {keys[is_turned], keys[!is_turned]},
					 strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber,
					 arguments_scale(call->args, keys)};
	return strategy != InvalidStrategy && strategy != BTEqualStrategyNumber;
}

/*
 * Any two that point opposite ways will do, but only those that were meant as a range make short
 * spans.  Returns 0 if they will not do, and more the likelier that is.
 */
static int
pair_score(const KeyFinder *finder, const Inequality *a, const Inequality *b)
{
	if (a->scale != b->scale || key_is_on(finder, a->keys[0]) == key_is_on(finder, b->keys[0]))
		return 0;
	return 1 + 4 * (equal(a->keys[0], b->keys[1]) || equal(a->keys[1], b->keys[0])) +
		   2 * (a->keys[0]->varattno == b->keys[0]->varattno) + (b == a + 1);
}

static bool
overlaps_read(KeyFinder *finder, RestrictInfo *clause, JoinCondition *condition)
{
	const FuncExpr *call = (FuncExpr *) clause->clause;
	Var *lows[2], *highs[2];

	if (!IsA(call, FuncExpr) ||
		(call->funcid != F_OVERLAPS_TIMESTAMP_TIMESTAMP_TIMESTAMP_TIMESTAMP &&
		 call->funcid != F_OVERLAPS_TIMESTAMPTZ_TIMESTAMPTZ_TIMESTAMPTZ_TIMESTAMPTZ &&
		 call->funcid != F_OVERLAPS_TIME_TIME_TIME_TIME) ||
		!keys_find(finder, list_make2(linitial(call->args), lthird(call->args)), lows) ||
		!keys_find(finder, list_make2(lsecond(call->args), lfourth(call->args)), highs) ||
		key_is_on(finder, lows[0]) != key_is_on(finder, highs[0]))
		return false;
	*condition = (JoinCondition){GG_TEST_SPANS, .arguments = {lows[0], lows[1]},
								 .highs = {highs[0], highs[1]}, .sorts_ends = true,
								 .clauses = list_make1(clause)};
	return true;
}

bool
bounds_condition_find(KeyFinder *finder, List *clauses, JoinCondition *condition)
{
	Inequality *all = palloc(list_length(clauses) * sizeof(Inequality)), *end = all;
	int best = 0;
	ListCell *cell;

	foreach(cell, clauses)
		if (overlaps_read(finder, lfirst(cell), condition))
			return true;
	foreach(cell, list_length(clauses) >= 2 ? clauses : NIL)
		end += inequality_read(finder, lfirst(cell), end);
	for (const Inequality *a = all; a < end; a++)
		for (const Inequality *b = a + 1; b < end; b++)
		{
			if (pair_score(finder, a, b) <= best)
				continue;
			best = pair_score(finder, a, b);
			*condition = (JoinCondition){GG_TEST_SPANS, .arguments = {a->keys[0], b->keys[0]},
										 .highs = {b->keys[1], a->keys[1]},
										 .is_strict = {a->is_strict, b->is_strict},
										 .clauses = list_make2(a->clause, b->clause)};
		}
	return best > 0;
}
