/*
 * The conditions of wide joins (fused/wide_class.h).
 *
 * The build side's values are made into keys by a class's own compress function, which could raise
 * an error for a value that no such index has taken.  So the class is that of the build side's
 * index, or else one that takes any value.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "fused/program.h"
#include "opclass/byte_strings.h"
#include "opclass/classes.h"
#include "opclass/function.h"
#include "opclass/predicates.h"
#include "planner/fused.h"

/* A key has so many words where its class does not say, and so many bytes in its tree beside them.
 */
#define LIKELY_KEY_WORDS 18
#define BYTES_BESIDE_A_KEY 12

/* In `auto` mode, a tree is built only for so many probes, and for so many to each row of its
 * table. */
#define FEWEST_PROBES_A_TREE 20000
#define FEWEST_PROBES_A_KEY 2

/* Returns the column of an append relation's child that stands for `column`, or NULL. */
static const Var *
child_column(PlannerInfo *root, const AppendRelInfo *child, const Var *column)
{
	const RelOptInfo *relation = root->simple_rel_array[child->child_relid];

	return child->parent_relid == column->varno && relation != NULL &&
				   !IS_DUMMY_REL((RelOptInfo *) relation)
			   ? list_nth(child->translated_vars, column->varattno - 1)
			   : NULL;
}

static const Column *
wide_column(ColumnIndex found)
{
	const Column *column = index_column(found);

	return column != NULL && column->opclass->family != GG_PLANE &&
				   column->opclass->family != GG_INTERVALS
			   ? column
			   : NULL;
}

/* Does one of a list of ColumnIndexes have the same class and options, and so take the same values?
 */
static bool
index_has_like(ColumnIndex index, List *others)
{
	const bytea *options = index.index->opclassoptions[index.column];
	ListCell *cell;

	foreach(cell, others)
	{
		const ColumnIndex *other = lfirst(cell);
		const bytea *own = other->index->opclassoptions[other->column];

		if (other->index->opfamily[other->column] == index.index->opfamily[index.column] &&
			(own == NULL || options == NULL
				 ? own == options
				 : datumIsEqual(PointerGetDatum(own), PointerGetDatum(options), false, -1)))
			return true;
	}
	return false;
}

/* Returns a list of the ColumnIndexes of wide families that all the column's tables have. */
static List *
indexes_list(PlannerInfo *root, const Var *column)
{
	const RelOptInfo *relation =
		IsA(column, Var) && column->varattno > 0 && !key_is_computed(column)
			? root->simple_rel_array[column->varno]
			: NULL;
	bool is_first = true;
	List *all = NIL;
	ListCell *cell;

	if (relation != NULL && !planner_rt_fetch(column->varno, root)->inh)
		foreach(cell, relation->indexlist)
			for (ColumnIndex found = {lfirst(cell)}; found.column < found.index->nkeycolumns;
				 found.column++)
				if (found.index->indexkeys[found.column] == column->varattno &&
					wide_column(found) != NULL)
					all = lappend(all, memcpy(palloc(sizeof(found)), &found, sizeof(found)));
	foreach(cell, relation != NULL ? root->append_rel_list : NIL)
	{
		const Var *own = child_column(root, lfirst(cell), column);
		List *indexes = own != NULL ? indexes_list(root, own) : NIL;
		ListCell *each;

		if (own == NULL)
			continue;
		all = is_first ? indexes : all;
		is_first = false;
		foreach(each, all)
			if (!index_has_like(*(ColumnIndex *) lfirst(each), indexes))
				all = foreach_delete_current(all, each);
	}
	return all;
}

/* Sets the operator and the operand by which an index would search for one argument of a call. */
static bool
index_condition_read(PlannerInfo *root, Expr *call, int argument, ColumnIndex index,
					 const Column *column, JoinCondition *condition)
{
	const OpExpr *test = (OpExpr *) call;
	const GgOperator *op;

	condition->is_lossy = IsA(call, FuncExpr);
	if (condition->is_lossy)
	{
		test = function_index_condition(root, (FuncExpr *) call, argument, index);
		argument = 0;
	}
	if (test == NULL || (OidIsValid(test->inputcollid) &&
						 test->inputcollid != index.index->indexcollations[index.column]))
		return false;
	condition->operator= argument == 0 ? test->opno : get_commutator(test->opno);
	condition->operand = list_nth(test->args, !argument);
	op = op_in_opfamily(condition->operator, column->family)
			 ? column_operator(column, condition->operator)
			 : NULL;
	condition->is_never_certain =
		op == NULL || condition->is_lossy || op->recheck || !(op->flags & GG_EXACT);
	return op != NULL;
}

/*
 * PostGIS's support function raises an error for a class that lacks its operator, which a type's
 * default class does not.
 */
static Oid
call_class(Expr *call, int argument, const Var *key)
{
	const OpExpr *test = (OpExpr *) call;
	FunctionOrigin origin;
	Oid operator;

	if (IsA(call, FuncExpr))
	{
		origin = function_origin(((FuncExpr *) call)->funcid);
		return strcmp(NameStr(origin.extension), postgis_library.extension) == 0 &&
					   reader_of_type(key->vartype) != NULL
				   ? GetDefaultOpClass(key->vartype, GIST_AM_OID)
				   : InvalidOid;
	}
	operator= argument == 0 ? test->opno : get_commutator(test->opno);
	return OidIsValid(operator) && OPERATOR_ORDERINGS(operator) == NIL
			   ? class_of_operator(operator, key->vartype, test->inputcollid, false)
			   : InvalidOid;
}

/* Reads a call as an index on the key would, which support functions see only as much of as this.
 */
static bool
class_condition_read(PlannerInfo *root, Expr *call, int argument, JoinCondition *condition)
{
	const Var *key = condition->arguments[0];
	IndexOptInfo index = {
		.type = T_IndexOptInfo, .rel = root->simple_rel_array[key->varno], .relam = GIST_AM_OID};
	Layout *layout;

	condition->opclass = call_class(call, argument, key);
	condition->collation = exprInputCollation((Node *) call);
	layout = OidIsValid(condition->opclass)
				 ? layout_of_class(condition->opclass, key->vartype, condition->collation)
				 : NULL;
	if (layout == NULL)
		return false;
	index.opfamily = &layout->columns[0].family;
	index.indexcollations = &condition->collation;
	return index_condition_read(root, call, argument, (ColumnIndex){&index}, layout->columns,
								condition);
}

/*
 * Makes the condition in which the build side, which is the finder's one side, has the key.  A
 * further argument is read with the operand, for every probe; so it must be no column of the build
 * side.  With an index it must also be unable to fail, and a function that kernels know is left to
 * a batched scan, where they decide its pairs.
 */
static bool
clause_read(KeyFinder *finder, RestrictInfo *clause, bool needs_no_index, JoinCondition *condition)
{
	Expr *call = needs_no_index ? clause_as_search(clause->clause) : clause->clause;
	List *arguments =
		IsA(call, OpExpr) ? ((OpExpr *) call)->args
		: IsA(call, FuncExpr) && OidIsValid(get_func_support(((FuncExpr *) call)->funcid)) &&
				(needs_no_index || exact_function(((FuncExpr *) call)->funcid) == NULL)
			? ((FuncExpr *) call)->args
			: NIL;
	bool found = false;
	Var *columns[2];
	ListCell *cell;
	int key;

	if (!keys_find(finder, arguments, columns) ||
		(!needs_no_index && contain_leaked_vars((Node *) list_copy_tail(arguments, 2))))
		return false;
	key = !key_is_on(finder, columns[0]);
	*condition = (JoinCondition){GG_TEST_BOXES, .arguments = {columns[key], columns[!key]},
								 finder->computed, .clauses = list_make1(clause), .is_wide = true};
	if (needs_no_index)
		found = class_condition_read(finder->root, call, key, condition);
	foreach(cell, needs_no_index ? NIL : indexes_list(finder->root, columns[key]))
	{
		condition->indexes[0] = *(ColumnIndex *) lfirst(cell);
		if ((found = index_condition_read(finder->root, call, key, condition->indexes[0],
										  wide_column(condition->indexes[0]), condition)))
			break;
	}
	return found &&
		   !bms_overlap(pull_varnos(finder->root, (Node *) condition->operand), finder->one_side);
}

bool
wide_condition_find(KeyFinder *finder, List *clauses, bool needs_no_index, JoinCondition *condition)
{
	JoinCondition other;
	bool found = false;
	ListCell *cell;

	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		KeyFinder turned = {finder->root, bms_difference(clause->clause_relids, finder->one_side)};

		if (!clause_read(finder, clause, needs_no_index, &other) &&
			!clause_read(&turned, clause, needs_no_index, &other))
			continue;
		if (found)
			condition->has_second_search = !needs_no_index;
		else
			*condition = other;
		found = true;
	}
	return found;
}

static const Column *
key_column(const FusedOffer *offer)
{
	const JoinCondition *condition = &offer->condition;
	int argument = offer->sides[GG_BUILD_SIDE].argument;
	ColumnIndex index = condition->indexes[argument];

	return index.index != NULL
			   ? &layout_of_index(index.index->indexoid, NULL)->columns[index.column]
			   : layout_of_class(condition->opclass, condition->arguments[argument]->vartype,
								 condition->collation)
					 ->columns;
}

static int
key_words(const Column *column, const SidePlan *build)
{
	if (column->opclass->family == GG_BOXES && column->info.width == 0)
		return (int) Min(Max(build->key_bytes / sizeof(float), LIKELY_KEY_WORDS), GG_MOST_ROWS);
	if (column->opclass->family == GG_STRINGS)
		return 1 + (int) part_rows((GgPart){GG_STRINGS, .width = LIKELY_STRING_WORDS});
	return 1 + (int) part_rows((GgPart){column->opclass->family,
										.width = Max(column->info.width, 2), column->info.hashes});
}

bool
wide_offer_orient(FusedOffer *offer)
{
	SidePlan *probe = &offer->sides[GG_PROBE_SIDE], *build = &offer->sides[GG_BUILD_SIDE];
	JoinCondition *condition = &offer->condition;

	if (condition->test == GG_TEST_NEAREST)
		condition->operand = (Expr *) condition->arguments[0];
	else
	{
		KeyFinder finder = {offer->root, build->relation->relids};
		JoinCondition found = *condition;
		RestrictInfo *clause = linitial(condition->clauses);

		if (!clause_read(&finder, clause, false, condition) &&
			!(offer->is_unindexed && clause_read(&finder, clause, true, condition)))
			return false;
		condition->equalities = found.equalities;
		condition->has_second_search = found.has_second_search;
		build->argument = 0;
		probe->argument = 1;
	}
	build->spec.row_bytes +=
		2 * key_words(key_column(offer), build) * (int) sizeof(uint32) + BYTES_BESIDE_A_KEY;
	return true;
}

/*
 * The node is the quicker only where kernels decide the pairs.  It reads two heap rows for each
 * that they leave open, where a batched scan has the key at hand.  The adapters for triangles and
 * for gist_geometry_ops_nd also refuse next to nothing, but for an empty geometry that is tested
 * for sameness.
 */
static bool
pairs_are_certain(const FusedOffer *offer)
{
	const Column *column = key_column(offer);
	const GgOpclass *opclass = column->opclass;

	if (offer->condition.test == GG_TEST_NEAREST)
		return opclass->family == GG_TRIANGLES;
	return !offer->condition.is_never_certain &&
		   column_operator(column, offer->condition.operator)->relation != GG_SAME &&
		   (opclass->family == GG_TRIANGLES || opclass == postgis_nd);
}

/*
 * No estimate of a filter is trusted.  A nested loop stops at the first match of a semi or anti
 * join, and with an index on the probe side it could have the fewer rows probe.
 */
bool
wide_offer_pays(const FusedOffer *offer)
{
	const SidePlan *probe = &offer->sides[GG_PROBE_SIDE], *build = &offer->sides[GG_BUILD_SIDE];

	return (offer->type == FUSED_INNER || offer->type == FUSED_LEFT) &&
		   offer->kept_side == GG_PROBE_SIDE &&
		   (offer->type == FUSED_LEFT || probe->lookup == LOOKUP_NONE) && !offer->filters_on_host &&
		   probe->spec.reads_heap && build->spec.reads_heap &&
		   probe->relation->baserestrictinfo == NIL &&
		   probe->scanned >= Max(FEWEST_PROBES_A_TREE, FEWEST_PROBES_A_KEY * build->scanned) &&
		   pairs_are_certain(offer);
}
