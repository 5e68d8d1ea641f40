/* Finding the exact test of a scan that the kernels can make. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "planner/planner.h"
#include "refine/operands.h"

static Node *
relabels_strip(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

static const ExactFunction *
call_read(Node *call, Oid *function, List **arguments)
{
	if (!IsA(call, FuncExpr) && !IsA(call, OpExpr))
		return NULL;
	*function =
		IsA(call, FuncExpr) ? ((FuncExpr *) call)->funcid : get_opcode(((OpExpr *) call)->opno);
	*arguments = IsA(call, FuncExpr) ? ((FuncExpr *) call)->args : ((OpExpr *) call)->args;
	return list_length(*arguments) >= 2 ? exact_function(*function) : NULL;
}

bool
filter_tests_polygons(List *filter)
{
	List *arguments;
	Oid function;
	ListCell *cell;

	foreach(cell, filter)
	{
		const ExactFunction *known = call_read(lfirst(cell), &function, &arguments);

		if (known != NULL && known->predicate != PREDICATE_DWITHIN)
			return true;
	}
	return false;
}

/* An argument may be evaluated for every probe if that cannot show, or if the probe needs it too.
 */
static bool
may_run_early(const RefinedScan *scan, Node *argument)
{
	Node *operand = scan->window != NULL ? lsecond(scan->window->args) : NULL;

	if (argument == NULL || equal(argument, operand) ||
		(operand != NULL && IsA(operand, FuncExpr) &&
		 list_member(((FuncExpr *) operand)->args, argument)))
		return true;
	return !contain_var_clause(argument) && bms_is_subset(params_read(argument), scan->params) &&
		   expression_effects(scan->rewrite, argument) == EFFECTS_NONE;
}

/*
 * Returns the SRID of the points that the index's keys stand in for as this argument, or
 * NOT_ON_KEYS. A key has no type and no SRID, so only the column's type can tell.
 */
static int32
key_srid(const RefinedScan *scan, const ExactFunction *function, int inner, Oid type, int32 typmod)
{
	const ValueReader *reader = function->readers[inner];
	int32 srid;

	if (scan->key_class == NULL || reader->point_class != scan->key_class ||
		!predicate_takes_point(function->predicate, inner))
		return NOT_ON_KEYS;
	getBaseTypeAndTypmod(type, &typmod);
	return reader->holds_points(typmod, &srid) ? srid : NOT_ON_KEYS;
}

/* One condition of a filter that calls a known function, seen from the scan's column. */
typedef struct KnownCall
{
	const ExactFunction *known;
	Oid function;
	bool negated;
	int inner;
	const Var *column;
	Expr *outer, *distance;
} KnownCall;

static bool
known_call_read(const RefinedScan *scan, Node *condition, KnownCall *call)
{
	List *arguments;

	call->negated = is_notclause(condition);
	call->known = call_read(call->negated ? (Node *) get_notclausearg(condition) : condition,
							&call->function, &arguments);
	if (call->known == NULL || (call->negated && call->known->readers[0]->geometry == NULL))
		return false;
	call->distance = call->known->predicate == PREDICATE_DWITHIN ? lthird(arguments) : NULL;
	for (call->inner = 0; call->inner < 2; call->inner++)
	{
		call->column = (Var *) relabels_strip(list_nth(arguments, call->inner));
		call->outer = list_nth(arguments, 1 - call->inner);
		if (IsA(call->column, Var) && call->column->varno != INDEX_VAR &&
			call->column->varattno > 0 && may_run_early(scan, (Node *) call->outer) &&
			may_run_early(scan, (Node *) call->distance))
			return true;
	}
	return false;
}

static void
predicate_add(RefineSpec *spec, const KnownCall *call)
{
	Predicate predicate = call->known->predicate;

	*(call->negated ? &spec->forbidden : &spec->required) |=
		PREDICATE_BIT(call->inner == 0 ? predicate : predicate_converse(predicate));
}

/* Can one test of two packed geometries answer both calls?  Only the first can be primed. */
static bool
calls_combine(const KnownCall *first, const KnownCall *other)
{
	return first->known->readers[0]->geometry != NULL &&
		   first->known->readers[0] == other->known->readers[0] && first->distance == NULL &&
		   other->distance == NULL && !predicate_needs_priming(other->known->predicate) &&
		   first->column->varattno == other->column->varattno && equal(first->outer, other->outer);
}

/* Makes the filter's condition at `place` the exact test, with any later ones that can join it. */
static RefineSpec
condition_refinement(const RefinedScan *scan, int place)
{
	RefineSpec spec = {InvalidOid};
	KnownCall first, other;
	ListCell *cell;

	if (!known_call_read(scan, list_nth(scan->filter, place), &first))
		return spec;
	spec = (RefineSpec){first.function, first.inner, first.column->varattno,
						NOT_ON_KEYS,    first.outer, first.distance};
	predicate_add(&spec, &first);
	if (first.column->varattno == scan->key_column && !first.negated)
		spec.key_srid = key_srid(scan, first.known, first.inner, first.column->vartype,
								 first.column->vartypmod);
	foreach(cell, scan->filter)
	{
		if (foreach_current_index(cell) > place && spec.key_srid == NOT_ON_KEYS &&
			known_call_read(scan, lfirst(cell), &other) && calls_combine(&first, &other))
			predicate_add(&spec, &other);
		else if (foreach_current_index(cell) != place)
			spec.rest = lappend(spec.rest, lfirst(cell));
	}
	return spec;
}

RefineSpec
refinement_find(const RefinedScan *scan)
{
	RefineSpec spec = {InvalidOid};
	const ExactFunction *known;
	List *arguments;
	Oid function;

	if (scan->key_class != NULL &&
		(known = call_read((Node *) scan->window, &function, &arguments)) != NULL)
	{
		int32 srid = key_srid(scan, known, 0, exprType(linitial(arguments)), -1);

		if (srid != NOT_ON_KEYS)
			return (RefineSpec){function, .key_srid = srid, .outer = lsecond(arguments),
								.required = PREDICATE_BIT(known->predicate)};
	}
	for (int i = 0; i < list_length(scan->filter) && !OidIsValid(spec.function); i++)
		spec = condition_refinement(scan, i);
	return spec;
}
