/* Finding the exact test of a scan that the kernels can make. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "planner/planner.h"
#include "refine/operands.h"
#include "refine/stand_in.h"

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
filter_tests_shapes(List *filter)
{
	List *arguments;
	Oid function;
	ListCell *cell;

	foreach(cell, filter)
	{
		const ExactFunction *known = call_read(lfirst(cell), &function, &arguments);

		if (known != NULL && (get_typlen(exprType(linitial(arguments))) == -1 ||
							  get_typlen(exprType(lsecond(arguments))) == -1))
			return true;
	}
	return false;
}

/*
 * An argument may be evaluated for every probe if that cannot show, or if the probe needs it too.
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
	Expr *value, *outer, *distance, *on_spheroid;
} KnownCall;

static bool
is_column(const Expr *value)
{
	return IsA(value, Var) && ((const Var *) value)->varno != INDEX_VAR &&
		   ((const Var *) value)->varattno > 0;
}

/* Only tests in the plane, between packed geometries, can be negated or combined. */
static bool
has_cases(const ExactFunction *function)
{
	return function->readers[0]->geometry != NULL && function->readers[0]->spheroid == NULL;
}

static bool
known_call_read(const RefinedScan *scan, Node *condition, KnownCall *call)
{
	List *arguments;

	call->negated = is_notclause(condition);
	call->known = call_read(call->negated ? (Node *) get_notclausearg(condition) : condition,
							&call->function, &arguments);
	if (call->known == NULL || (call->negated && !has_cases(call->known)) ||
		(list_length(arguments) > 2) != (call->known->predicate == PREDICATE_DWITHIN))
		return false;
	call->distance = list_length(arguments) > 2 ? lthird(arguments) : NULL;
	call->on_spheroid = list_length(arguments) > 3 ? lfourth(arguments) : NULL;
	for (call->inner = 0; call->inner < 2; call->inner++)
	{
		call->value = (Expr *) relabels_strip(list_nth(arguments, call->inner));
		call->outer = list_nth(arguments, 1 - call->inner);
		if ((is_column(call->value) || list_member(scan->expressions, call->value)) &&
			may_run_early(scan, (Node *) call->outer) &&
			may_run_early(scan, (Node *) call->distance) &&
			may_run_early(scan, (Node *) call->on_spheroid))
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

typedef struct CallCount
{
	Oid function;
	int count;
} CallCount;

static bool
calls_count(Node *node, void *calls)
{
	if (node != NULL && IsA(node, FuncExpr))
		((CallCount *) calls)->count +=
			((FuncExpr *) node)->funcid == ((CallCount *) calls)->function;
	return node != NULL && expression_tree_walker(node, calls_count, calls);
}

/* Can one test of two packed geometries answer both calls?  The primer finds a call by its OID. */
static bool
calls_combine(const RefinedScan *scan, const KnownCall *first, const KnownCall *other)
{
	CallCount calls = {other->function};

	calls_count((Node *) scan->filter, &calls);
	return has_cases(first->known) && first->known->readers[0] == other->known->readers[0] &&
		   first->distance == NULL && other->distance == NULL &&
		   (calls.count == 1 || !predicate_needs_priming(other->known->predicate)) &&
		   equal(first->value, other->value) && equal(first->outer, other->outer);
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
	spec = (RefineSpec){first.function, first.inner,    first.value,      NOT_ON_KEYS,
						first.outer,    first.distance, first.on_spheroid};
	predicate_add(&spec, &first);
	if (is_column(first.value) && ((Var *) first.value)->varattno == scan->key_column &&
		!first.negated)
		spec.key_srid = key_srid(scan, first.known, first.inner, exprType((Node *) first.value),
								 exprTypmod((Node *) first.value));
	foreach(cell, scan->filter)
	{
		if (foreach_current_index(cell) > place && spec.key_srid == NOT_ON_KEYS &&
			known_call_read(scan, lfirst(cell), &other) && calls_combine(scan, &first, &other))
		{
			predicate_add(&spec, &other);
			spec.more_functions = lappend_oid(spec.more_functions, other.function);
			spec.more_inners = lappend_int(spec.more_inners, other.inner);
		}
		else if (foreach_current_index(cell) != place)
			spec.rest = lappend(spec.rest, lfirst(cell));
		if (foreach_current_index(cell) < place &&
			bms_is_subset(params_read(lfirst(cell)), scan->params) &&
			expression_effects(scan->rewrite, lfirst(cell)) == EFFECTS_NONE)
			spec.screen = lappend(spec.screen, lfirst(cell));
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

RefineSpec
stand_in_find(List *filter)
{
	List *arguments;
	Oid function;
	ListCell *cell;

	foreach(cell, filter)
	{
		const ExactFunction *known = call_read(lfirst(cell), &function, &arguments);

		for (int inner = 0; known != NULL && inner < 2; inner++)
		{
			Expr *value = (Expr *) relabels_strip(list_nth(arguments, inner));

			if (is_column(value) && function_takes_stand_in(known, inner) &&
				!contain_var_clause(list_nth(arguments, 1 - inner)))
				return (RefineSpec){function, inner, value};
		}
	}
	return (RefineSpec){InvalidOid};
}
