/* Finds the condition by which a join node could match rows. */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "fused/program.h"
#include "opclass/predicates.h"
#include "planner/fused.h"

/* Which index columns will do. */
typedef struct IndexWish
{
	Oid operator; /* InvalidOid for any of the class */
	bool orders;
	const GgOpclass *opclass; /* or NULL */
} IndexWish;

const Column *
index_column(ColumnIndex found)
{
	const Layout *layout = found.index->relam == GIST_AM_OID && !found.index->hypothetical &&
								   found.index->indpred == NIL && found.index->pages > 0
							   ? layout_of_index(found.index->indexoid, NULL)
							   : NULL;

	return layout != NULL && layout->columns[found.column].opclass != NULL
			   ? &layout->columns[found.column]
			   : NULL;
}

static bool
column_suits(const Column *column, IndexWish wish)
{
	if (column == NULL || !OidIsValid(wish.operator))
		return column != NULL && (wish.opclass == NULL || wish.opclass == column->opclass);
	if (wish.orders)
		return OidIsValid(get_op_opfamily_sortfamily(wish.operator, column->family)) &&
			   column_distance(column, wish.operator) != NULL;
	return op_in_opfamily(wish.operator, column->family) &&
		   column_operator(column, wish.operator) != NULL;
}

static ColumnIndex
index_find(PlannerInfo *root, const Var *column, IndexWish wish)
{
	const RelOptInfo *relation = root->simple_rel_array[column->varno];
	ColumnIndex found = {0};
	ListCell *cell;

	foreach(cell, relation != NULL ? relation->indexlist : NIL)
		for (found = (ColumnIndex){lfirst(cell)}; found.column < found.index->nkeycolumns;
			 found.column++)
			if (found.index->indexkeys[found.column] == column->varattno &&
				column_suits(index_column(found), wish))
				return found;
	foreach(cell, root->append_rel_list)
	{
		const AppendRelInfo *child = lfirst(cell);
		const Var *own = child->parent_relid == column->varno
							 ? list_nth(child->translated_vars, column->varattno - 1)
							 : NULL;

		if (own != NULL && IsA(own, Var) && own->varattno > 0 &&
			(found = index_find(root, own, wish)).index != NULL)
			return found;
	}
	return (ColumnIndex){0};
}

ColumnIndex
column_index_find(PlannerInfo *root, const Var *column, Oid operator, bool orders)
{
	return OidIsValid(operator) ? index_find(root, column, (IndexWish){operator, orders}) : (ColumnIndex){0};
}

bool
columns_of_arguments(List *arguments, Var **columns)
{
	return list_length(arguments) >= 2 &&
		   (columns[0] = plain_column(linitial(arguments))) != NULL &&
		   (columns[1] = plain_column(lsecond(arguments))) != NULL;
}

/* Are the first two arguments columns, one of either side? */
static bool
arguments_read(List *arguments, Relids one_side, Var **columns)
{
	return columns_of_arguments(arguments, columns) &&
		   bms_is_member(columns[0]->varno, one_side) != bms_is_member(columns[1]->varno, one_side);
}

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

/* Returns the function of a call on two columns that the kernels know, or NULL. */
static const ExactFunction *
call_read(const Expr *clause, Relids one_side, Var **columns)
{
	const FuncExpr *call = (const FuncExpr *) clause;
	const ExactFunction *known =
		IsA(clause, FuncExpr) && arguments_read(call->args, one_side, columns)
			? exact_function(call->funcid)
			: NULL;

	return known != NULL && known->readers[0]->geometry != NULL &&
				   (list_length(call->args) > 2) == (known->predicate == PREDICATE_DWITHIN)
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
function_condition(PlannerInfo *root, RestrictInfo *clause, Relids one_side,
				   JoinCondition *condition)
{
	const FuncExpr *call = (FuncExpr *) clause->clause;
	const ExactFunction *known;
	const ValueReader *reader;

	*condition = (JoinCondition){0};
	if ((known = call_read(clause->clause, one_side, condition->arguments)) == NULL)
		return false;
	reader = known->readers[0];
	condition->test = reader->spheroid != NULL ? GG_TEST_SPHERE : GG_TEST_GEOMETRY;
	condition->function = call->funcid;
	condition->distance = list_length(call->args) > 2 ? lthird(call->args) : NULL;
	condition->on_spheroid = list_length(call->args) > 3 ? lfourth(call->args) : NULL;
	if (!is_plain_value(condition->distance) || !is_plain_value(condition->on_spheroid) ||
		is_negative(condition->distance) ||
		(reader->spheroid != NULL &&
		 (condition->distance == NULL || !are_points_of_one_srid(reader, condition->arguments))))
		return false;
	call_add(condition, clause, call, known->predicate, false);
	for (int i = 0; i < 2; i++)
		condition->indexes[i] =
			index_find(root, condition->arguments[i], (IndexWish){.opclass = reader->point_class});
	/* An index may miss two equal empty shapes, and PostGIS uses only the first argument's. */
	return condition->indexes[0].index != NULL ||
		   (condition->indexes[1].index != NULL && known->predicate != PREDICATE_EQUALS);
}

static bool
operator_condition(PlannerInfo *root, RestrictInfo *clause, Relids one_side,
				   JoinCondition *condition)
{
	const OpExpr *call = (OpExpr *) clause->clause;
	Var *columns[2];
	ColumnIndex indexes[2];
	const GgOperator *op;
	const Column *column;
	Oid operators[2];
	int first;

	if (!IsA(call, OpExpr) || !arguments_read(call->args, one_side, columns))
		return false;
	operators[0] = call->opno;
	operators[1] = get_commutator(call->opno);
	for (int i = 0; i < 2; i++)
	{
		indexes[i] = column_index_find(root, columns[i], operators[i], false);
		if (indexes[i].index != NULL && OidIsValid(call->inputcollid) &&
			indexes[i].index->indexcollations[indexes[i].column] != call->inputcollid)
			indexes[i].index = NULL;
	}
	first = indexes[0].index == NULL;
	if (indexes[first].index == NULL)
		return false;
	column = index_column(indexes[first]);
	op = column_operator(column, operators[first]);
	*condition =
		(JoinCondition){column->opclass->family == GG_PLANE ? GG_TEST_BOXES : GG_TEST_SPANS,
						.operator= operators[first],
						{columns[first], columns[!first]},
						{indexes[first], indexes[!first]},
						.clauses = list_make1(clause),
						.is_never_certain = op->recheck || (op->flags & GG_NEVER_CERTAIN)};
	return column->opclass->family == GG_PLANE || column->opclass->family == GG_INTERVALS;
}

/* Adds the other predicates on the same two shapes.  The primer finds each call by its function. */
static void
calls_combine(JoinCondition *condition, List *clauses, Relids one_side)
{
	ListCell *cell;

	foreach(cell,
			condition->test == GG_TEST_GEOMETRY && condition->distance == NULL ? clauses : NIL)
	{
		RestrictInfo *clause = lfirst(cell);
		Expr *call =
			is_notclause(clause->clause) ? get_notclausearg(clause->clause) : clause->clause;
		Var *columns[2];
		const ExactFunction *known = call_read(call, one_side, columns);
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

/* Could a hash join, a merge join or a B-tree use it? */
static bool
is_ordinary_key(const RestrictInfo *clause)
{
	return clause->can_join &&
		   (clause->mergeopfamilies != NIL || OidIsValid(clause->hashjoinoperator));
}

bool
join_condition_find(PlannerInfo *root, List *clauses, Relids one_side, JoinCondition *condition,
					bool *is_alone)
{
	JoinCondition other;
	bool found = false;
	ListCell *cell;

	*is_alone = true;
	foreach(cell, clauses)
	{
		*is_alone &= !is_ordinary_key(lfirst(cell));
		if (!function_condition(root, lfirst(cell), one_side, &other) &&
			!operator_condition(root, lfirst(cell), one_side, &other))
			continue;
		/* An inequality alone matches half of all pairs. */
		*is_alone &= !OidIsValid(other.operator) || OPERATOR_ORDERINGS(other.operator) == NIL;
		*is_alone &= !found || have_same_columns(condition, &other);
		if (!found || (OidIsValid(other.function) &&
					   (!OidIsValid(condition->function) ||
						(condition->distance != NULL && other.distance == NULL))))
			*condition = other;
		found = true;
	}
	if (found)
		calls_combine(condition, clauses, one_side);
	return found || wide_condition_find(root, clauses, one_side, condition, is_alone);
}
