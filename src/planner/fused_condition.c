/* Finds the condition by which a join node could match rows. */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "fused/program.h"
#include "opclass/classes.h"
#include "opclass/function.h"
#include "opclass/predicates.h"
#include "planner/fused.h"

/* Any other must be looked up, to learn whether a geometry in it may become a geography. */
#define LONGITUDE_LATITUDE_SRID 4326

/* It is evaluated once, before any row is read; so it must not raise an error that a row might not.
 */
static bool
is_plain_value(const Expr *argument)
{
	while (argument != NULL && IsA(argument, FuncExpr) &&
		   list_length(((FuncExpr *) argument)->args) == 1 &&
		   get_func_leakproof(((FuncExpr *) argument)->funcid))
		argument = linitial(((FuncExpr *) argument)->args);
	return argument == NULL || IsA(argument, Const) ||
		   (IsA(argument, Param) && ((const Param *) argument)->paramkind == PARAM_EXTERN);
}

static bool
is_negative(const Expr *distance)
{
	return distance != NULL && IsA(distance, Const) && !((const Const *) distance)->constisnull &&
		   DatumGetFloat8(((const Const *) distance)->constvalue) < 0;
}

static bool
are_points_of_one_srid(const ValueReader *reader, Var *const *columns)
{
	int32 srids[2];

	return reader->holds_points(columns[0]->vartypmod, &srids[0]) &&
		   reader->holds_points(columns[1]->vartypmod, &srids[1]) && srids[0] == srids[1];
}

/* Kernels take a point in a polygon to be within any distance of it, but 0 < 0 is false. */
static bool
distance_suits(const Expr *clause, const Expr *distance)
{
	Oid function = IsA(clause, OpExpr) ? get_opcode(((const OpExpr *) clause)->opno) : InvalidOid;
	const Const *constant = (const Const *) distance;

	if (function == F_FLOAT8LT || function == F_FLOAT8GT)
		return IsA(distance, Const) && !constant->constisnull &&
			   DatumGetFloat8(constant->constvalue) > 0;
	return is_plain_value(distance) && !is_negative(distance);
}

/* Returns the column of points that an argument casts to the reader's type, or else the argument.
 */
static Expr *
cast_source(const ValueReader *reader, Expr *argument)
{
	const FuncExpr *cast = (FuncExpr *) argument;
	Var *column = reader->cast_symbol != NULL && IsA(cast, FuncExpr) && list_length(cast->args) == 1
					  ? plain_column(linitial(cast->args))
					  : NULL;
	FunctionOrigin origin = function_origin(column != NULL ? cast->funcid : InvalidOid);
	int32 srid;

	return column != NULL && function_is(&origin, postgis_library.extension, reader->cast_symbol) &&
				   reader->cast_source->holds_points(column->vartypmod, &srid) &&
				   srid == LONGITUDE_LATITUDE_SRID
			   ? (Expr *) column
			   : argument;
}

/* Returns the function of a call on two keys that the kernels know, or NULL. */
static const ExactFunction *
call_read(KeyFinder *finder, const Expr *clause, Var **keys)
{
	const FuncExpr *call = (const FuncExpr *) clause;
	const ExactFunction *known = IsA(clause, FuncExpr) ? exact_function(call->funcid) : NULL;

	return known != NULL && known->readers[0]->geometry != NULL &&
				   (list_length(call->args) > 2) == (known->predicate == PREDICATE_DWITHIN) &&
				   keys_find(finder,
							 list_make2(cast_source(known->readers[0], linitial(call->args)),
										cast_source(known->readers[0], lsecond(call->args))),
							 keys)
			   ? known
			   : NULL;
}

static void
call_add(JoinCondition *condition, RestrictInfo *clause, const FuncExpr *call, Predicate predicate,
		 bool is_turned)
{
	*(is_notclause(clause->clause) ? &condition->forbidden : &condition->required) |=
		PREDICATE_BIT(is_turned ? predicate_converse(predicate) : predicate);
	condition->clauses = lappend(condition->clauses, clause);
	condition->calls = lappend_oid(condition->calls, call->funcid);
	condition->call_firsts = lappend_int(condition->call_firsts, is_turned);
}

static bool
function_condition(KeyFinder *finder, RestrictInfo *clause, JoinCondition *condition)
{
	const FuncExpr *call = (FuncExpr *) clause_as_search(clause->clause);
	const ExactFunction *known;
	const ValueReader *reader;

	*condition = (JoinCondition){0};
	if ((known = call_read(finder, (Expr *) call, condition->arguments)) == NULL)
		return false;
	reader = known->readers[0];
	condition->test = reader->spheroid != NULL ? GG_TEST_SPHERE : GG_TEST_GEOMETRY;
	condition->function = call->funcid;
	condition->distance = list_length(call->args) > 2 ? lthird(call->args) : NULL;
	condition->on_spheroid = list_length(call->args) > 3 ? lfourth(call->args) : NULL;
	if (!distance_suits(clause->clause, condition->distance) ||
		!is_plain_value(condition->on_spheroid) ||
		(reader->spheroid != NULL &&
		 (condition->distance == NULL || !are_points_of_one_srid(reader, condition->arguments))))
		return false;
	call_add(condition, clause, call, known->predicate, false);
	for (int i = 0; i < 2; i++)
	{
		condition->is_cast[i] =
			cast_source(reader, list_nth(call->args, i)) != list_nth(call->args, i);
		if (!condition->is_cast[i] && (Expr *) call == clause->clause)
			condition->indexes[i] =
				class_index_find(finder->root, condition->arguments[i], reader->point_class);
	}
	/* An index may miss two equal empty shapes, and PostGIS uses only the first argument's. */
	if (known->predicate == PREDICATE_EQUALS && condition->indexes[0].index == NULL)
		condition->indexes[1].index = NULL;
	return true;
}

/* An ordering alone matches half of all pairs, and an equality has better plans. */
static const Column *
class_column(const OpExpr *call, Oid operator, const Var * key, Oid *opclass)
{
	*opclass = OidIsValid(operator) && OPERATOR_ORDERINGS(operator) == NIL
				   ? class_of_operator(operator, key->vartype, call->inputcollid, false)
				   : InvalidOid;
	return OidIsValid(*opclass)
			   ? layout_of_class(*opclass, key->vartype, call->inputcollid)->columns
			   : NULL;
}

static bool
operator_condition(KeyFinder *finder, RestrictInfo *clause, JoinCondition *condition)
{
	const OpExpr *call = (OpExpr *) clause->clause;
	Var *columns[2];
	ColumnIndex indexes[2];
	const GgOperator *op;
	const Column *column;
	Oid operators[2], opclass = InvalidOid;
	int first;

	if (!IsA(call, OpExpr) || !keys_find(finder, call->args, columns))
		return false;
	operators[0] = call->opno;
	operators[1] = get_commutator(call->opno);
	for (int i = 0; i < 2; i++)
	{
		indexes[i] = column_index_find(finder->root, columns[i], operators[i], false);
		if (indexes[i].index != NULL && OidIsValid(call->inputcollid) &&
			indexes[i].index->indexcollations[indexes[i].column] != call->inputcollid)
			indexes[i].index = NULL;
	}
	first = indexes[0].index == NULL && indexes[1].index != NULL;
	column = indexes[first].index != NULL ? index_column(indexes[first])
										  : class_column(call, operators[0], columns[0], &opclass);
	if (column == NULL &&
		(column = class_column(call, operators[first = 1], columns[1], &opclass)) == NULL)
		return false;
	op = column_operator(column, operators[first]);
	*condition =
		(JoinCondition){column->opclass->family == GG_PLANE ? GG_TEST_BOXES : GG_TEST_SPANS,
						.operator= operators[first],
						{columns[first], columns[!first]},
						.indexes = {indexes[first], indexes[!first]},
						opclass,
						call->inputcollid,
						.clauses = list_make1(clause),
						.is_never_certain = op->recheck || (op->flags & GG_NEVER_CERTAIN),
						.is_overlap = op->relation == GG_OVERLAPS};
	return column->opclass->family == GG_PLANE || column->opclass->family == GG_INTERVALS;
}

/* Adds the other predicates on the same two shapes.  The primer finds each call by its function. */
static void
calls_combine(KeyFinder *finder, JoinCondition *condition, List *clauses)
{
	ListCell *cell;

	foreach(cell,
			condition->test == GG_TEST_GEOMETRY && condition->distance == NULL ? clauses : NIL)
	{
		RestrictInfo *clause = lfirst(cell);
		Expr *call =
			is_notclause(clause->clause) ? get_notclausearg(clause->clause) : clause->clause;
		Var *columns[2];
		const ExactFunction *known = call_read(finder, call, columns);
		bool is_turned = known != NULL && equal(columns[0], condition->arguments[1]);

		if (known != NULL && known->predicate != PREDICATE_DWITHIN &&
			equal(columns[is_turned], condition->arguments[0]) &&
			equal(columns[!is_turned], condition->arguments[1]) &&
			!list_member_oid(condition->calls, ((FuncExpr *) call)->funcid))
			call_add(condition, clause, (FuncExpr *) call, known->predicate, is_turned);
	}
}

static bool
have_same_columns(const JoinCondition *a, const JoinCondition *b)
{
	List *columns = list_make2(a->arguments[0], a->arguments[1]);

	return list_member(columns, b->arguments[0]) && list_member(columns, b->arguments[1]);
}

/* Shapes that meet have boxes that do, so && beside a predicate is part of its test. */
static void
overlaps_absorb(KeyFinder *finder, JoinCondition *condition, List *clauses)
{
	JoinCondition other;
	ListCell *cell;

	foreach(cell,
			condition->test == GG_TEST_GEOMETRY && condition->distance == NULL ? clauses : NIL)
		if (operator_condition(finder, lfirst(cell), &other) && other.is_overlap &&
			have_same_columns(condition, &other))
			condition->clauses = lappend(condition->clauses, lfirst(cell));
}

static bool
has_index(const JoinCondition *condition)
{
	return condition->indexes[0].index != NULL || condition->indexes[1].index != NULL;
}

/* Finds a condition for the packed tree: one that has an index, or with `needs_no_index` any. */
static bool
packed_condition_find(KeyFinder *finder, List *clauses, bool needs_no_index,
					  JoinCondition *condition)
{
	bool found = false, has_second = false;
	JoinCondition other;
	ListCell *cell;

	foreach(cell, clauses)
	{
		if ((!function_condition(finder, lfirst(cell), &other) &&
			 !operator_condition(finder, lfirst(cell), &other)) ||
			!(needs_no_index || has_index(&other)))
			continue;
		/* An inequality alone matches half of all pairs. */
		has_second |= (OidIsValid(other.operator) && OPERATOR_ORDERINGS(other.operator) != NIL) ||
					  (found && !have_same_columns(condition, &other));
		if (!found || (OidIsValid(other.function) &&
					   (!OidIsValid(condition->function) ||
						(condition->distance != NULL && other.distance == NULL))))
			*condition = other;
		found = true;
	}
	if (!found)
		return false;
	condition->has_second_search = has_second && !needs_no_index;
	calls_combine(finder, condition, clauses);
	overlaps_absorb(finder, condition, clauses);
	return true;
}

/* Spans go before sets, which are searched by reading every key. */
static bool
best_condition_find(KeyFinder *finder, List *clauses, JoinCondition *condition)
{
	if (packed_condition_find(finder, clauses, false, condition))
	{
		if (OidIsValid(condition->operator) && OPERATOR_ORDERINGS(condition->operator) != NIL)
			bounds_condition_find(finder, clauses, condition);
		return true;
	}
	return wide_condition_find(finder, clauses, false, condition) ||
		   packed_condition_find(finder, clauses, true, condition) ||
		   bounds_condition_find(finder, clauses, condition) ||
		   wide_condition_find(finder, clauses, true, condition);
}

bool
join_condition_find(PlannerInfo *root, List *clauses, Relids one_side, JoinCondition *condition)
{
	KeyFinder finder = {root, one_side};
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, clauses)
		if (clause_is_equality(lfirst(cell)))
			equalities = lappend(equalities, lfirst(cell));
	if ((list_length(equalities) == list_length(clauses) && batching_mode != MODE_FORCE) ||
		!best_condition_find(&finder, clauses, condition))
		return false;
	if (!condition->is_wide)
		condition->computed_keys = finder.computed;
	condition->equalities = equalities;
	return true;
}
