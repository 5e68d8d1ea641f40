#include "postgres.h"

#include "access/stratnum.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/memory.h"
#include "fused/program.h"

/* A longer list is looked up in a dictionary. */
#define MOST_LIST_TESTS 12

#define NOT_FUSED (-1)

typedef struct Compiler
{
	Program *program;
	uint32 scanned_side; /* of the Vars that are not the scan tuple's */
	bool runs_for_all;   /* PostgreSQL would evaluate it for every row, so it may raise errors */
	bool may_lack_row;   /* one side of the pair may be missing */
} Compiler;

/* Where a condition leads. */
typedef struct Exits
{
	int if_true, if_false;
} Exits;

static int condition_compile(const Compiler *compiler, Expr *condition, Exits exits);

Program *
program_create(const FusedSpec *spec)
{
	Program *program = palloc0(sizeof(Program));

	program->spec = spec;
	program->join = memset(batch_array(sizeof(GgJoin)), 0, sizeof(GgJoin));
	program->join->scan_filter = program->join->pair_filter = GG_PASSES;
	program->scan_filters[GG_PROBE_SIDE] = program->scan_filters[GG_BUILD_SIDE] = GG_PASSES;
	return program;
}

Var *
plain_column(Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	return IsA(expression, Var) && ((Var *) expression)->varattno > 0 ? (Var *) expression : NULL;
}

uint8
program_add_input(Program *program, Input input, uint32 side)
{
	uint32 first = side * GG_SIDE_INPUTS, end = first + program->input_counts[side];

	for (uint32 i = first; i < end && input.use == USE_VALUE; i++)
		if (program->inputs[i].use == USE_VALUE && equal(program->inputs[i].column, input.column) &&
			equal(program->inputs[i].subtrahend, input.subtrahend) &&
			program->inputs[i].form.coding == input.form.coding)
			return (uint8) i;
	if (program->input_counts[side] == GG_SIDE_INPUTS)
		return GG_NO_INPUT;
	program->input_counts[side]++;
	program->inputs[end] = input;
	program->join->input_kinds[end] = input.use != USE_VALUE         ? GG_INPUT_MAPPED
									  : value_is_narrow(&input.form) ? GG_INPUT_NARROW
																	 : GG_INPUT_WIDE;
	return (uint8) end;
}

static uint8
input_add(const Compiler *compiler, Input input)
{
	const Var *column = input.column;

	return program_add_input(compiler->program, input,
							 column->varno == INDEX_VAR
								 ? column_side(compiler->program->spec, column->varattno)
								 : compiler->scanned_side);
}

static int
test_add(const Compiler *compiler, GgTest test, Expr *constant, Exits exits)
{
	Program *program = compiler->program;

	if (test.left == GG_NO_INPUT || program->test_count == GG_MOST_TESTS ||
		exits.if_true == NOT_FUSED || exits.if_false == NOT_FUSED)
		return NOT_FUSED;
	test.if_true = (uint8) exits.if_true;
	test.if_false = (uint8) exits.if_false;
	program->join->tests[program->test_count] = test;
	program->constants[program->test_count] = constant;
	program->may_lack_row[program->test_count] = compiler->may_lack_row;
	return (int) program->test_count++;
}

static bool
reads_query_param(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	return node != NULL && expression_tree_walker(node, reads_query_param, NULL);
}

/*
 * May its parts without a column be evaluated once, and early?  The planner does that too, for its
 * estimates; but it runs no sub-select.
 */
static bool
is_steady(const Compiler *compiler, Expr *expression)
{
	return !contain_volatile_functions((Node *) expression) &&
		   !contain_subplans((Node *) expression) &&
		   (compiler->runs_for_all || !reads_query_param((Node *) expression, NULL));
}

/* Returns the outcomes that an operator accepts, if it compares values as their type orders them.
 */
static uint8
operator_accepts(Oid operator, Oid type)
{
	static const uint8 outcomes[] = {
		0, GG_LESS, GG_LESS | GG_EQUAL, GG_EQUAL, GG_EQUAL | GG_GREATER, GG_GREATER};
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	int strategy = get_op_opfamily_strategy(operator, family);

	if (strategy == 0 &&
		get_op_opfamily_strategy(get_negator(operator), family) == BTEqualStrategyNumber)
		return GG_LESS | GG_GREATER;
	return outcomes[strategy];
}

static uint8
outcomes_mirror(uint8 outcomes)
{
	return (outcomes & GG_EQUAL) | ((outcomes & GG_LESS) ? GG_GREATER : 0) |
		   ((outcomes & GG_GREATER) ? GG_LESS : 0);
}

/* A change of label, as from int4 to oid, can change the order. */
static ValueForm
operand_form(Expr *operand)
{
	const Var *column = plain_column(operand);
	ValueForm form =
		value_form(exprType((Node *) operand), column != NULL ? column->vartypmod : -1);

	return column == NULL || getBaseType(column->vartype) == form.type
			   ? form
			   : (ValueForm){.coding = CODING_NONE};
}

static int
ranks_compile(const Compiler *compiler, const OpExpr *call, GgTest test, Exits exits)
{
	Oid type = exprType(linitial(call->args));
	Input input = {USE_RANK, plain_column(linitial(call->args)),
				   .less = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr, call->inputcollid};

	if (type != exprType(lsecond(call->args)) || !OidIsValid(input.less) ||
		!get_func_leakproof(get_opcode(input.less)) ||
		(type_is_collatable(type) && !OidIsValid(call->inputcollid)))
		return NOT_FUSED;
	test.left = input_add(compiler, input);
	test.right = input_add(compiler, (Input){USE_RANK, plain_column(lsecond(call->args))});
	if (test.left == GG_NO_INPUT || test.right == GG_NO_INPUT)
		return NOT_FUSED;
	compiler->program->inputs[test.left].partner = test.right;
	return test_add(compiler, test, NULL, exits);
}

static int
comparison_compile(const Compiler *compiler, const OpExpr *call, Exits exits)
{
	bool is_mirrored = plain_column(linitial(call->args)) == NULL;
	Expr *left = list_nth(call->args, is_mirrored), *right = list_nth(call->args, !is_mirrored);
	ValueForm forms[] = {operand_form(left), operand_form(right)};
	GgTest test = {.right = GG_NO_INPUT,
				   .shift = value_shift(&forms[0]),
				   .accepts = operator_accepts(call->opno, getBaseType(exprType((Node *) left)))};

	if (test.accepts == 0 || plain_column(left) == NULL)
		return NOT_FUSED;
	if (plain_column(right) == NULL)
	{
		if (contain_var_clause((Node *) right) || !is_steady(compiler, right))
			return NOT_FUSED;
		forms[1].scale = forms[0].scale;
		test.accepts = is_mirrored ? outcomes_mirror(test.accepts) : test.accepts;
	}
	if (!value_forms_agree(&forms[0], &forms[1]))
		return plain_column(right) == NULL
				   ? NOT_FUSED
				   : ranks_compile(compiler, call, (GgTest){.accepts = test.accepts}, exits);
	test.left = input_add(compiler, (Input){USE_VALUE, plain_column(left), forms[0]});
	if (plain_column(right) == NULL)
		return test_add(compiler, test, right, exits);
	test.right = input_add(compiler, (Input){USE_VALUE, plain_column(right), forms[1]});
	return test.right == GG_NO_INPUT ? NOT_FUSED : test_add(compiler, test, NULL, exits);
}

static List *
array_elements(Node *array)
{
	const Const *constant = (Const *) array;
	List *elements = NIL;
	ArrayIterator iterator;
	ArrayType *values;
	Datum value;
	int16 length;
	bool by_value, is_null;

	if (IsA(array, ArrayExpr) && !((ArrayExpr *) array)->multidims)
		return ((ArrayExpr *) array)->elements;
	if (!IsA(array, Const) || constant->constisnull)
		return NIL;
	values = DatumGetArrayTypeP(constant->constvalue);
	get_typlenbyval(ARR_ELEMTYPE(values), &length, &by_value);
	iterator = array_create_iterator(values, 0, NULL);
	while (list_length(elements) <= MOST_LIST_TESTS && array_iterate(iterator, &value, &is_null))
		elements = lappend(elements, makeConst(ARR_ELEMTYPE(values), -1, constant->constcollid,
											   length, value, is_null, by_value));
	return elements;
}

static int
list_compile(const Compiler *compiler, const ScalarArrayOpExpr *list, Exits exits)
{
	List *elements = array_elements(lsecond(list->args));
	int next = list->useOr ? exits.if_false : exits.if_true;
	ListCell *cell;

	if (elements == NIL || list_length(elements) > MOST_LIST_TESTS)
		return NOT_FUSED;
	foreach(cell, elements)
		next = comparison_compile(
			compiler,
			(OpExpr *) make_opclause(list->opno, BOOLOID, false, linitial(list->args), lfirst(cell),
									 InvalidOid, list->inputcollid),
			list->useOr ? (Exits){exits.if_true, next} : (Exits){next, exits.if_false});
	return next;
}

static int
null_test_compile(const Compiler *compiler, const NullTest *null_test, Exits exits)
{
	Var *column = plain_column(null_test->arg);
	GgTest test = {.right = GG_NO_INPUT,
				   .accepts = null_test->nulltesttype == IS_NULL ? GG_UNKNOWN : GG_EQUAL};

	if (column == NULL || null_test->argisrow)
		return NOT_FUSED;
	test.left = input_add(
		compiler, (Input){USE_VALUE, column,
						  value_form_as((ValueForm){.coding = CODING_NONE}, CODING_PRESENCE)});
	return test_add(compiler, test, NULL, exits);
}

static Node *
columns_to_outer(Node *node, void *unused)
{
	const Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, columns_to_outer, NULL);
	return (Node *) makeVar(OUTER_VAR, 1, column->vartype, column->vartypmod, column->varcollid, 0);
}

/* A column of other types may have values that are too large to copy. */
static bool
suits_dictionary(Oid type)
{
	bool is_preferred;
	char category;

	get_type_category_preferred(type, &category, &is_preferred);
	return get_typlen(type) > 0 || category == TYPCATEGORY_STRING ||
		   category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_NETWORK;
}

/* The condition will run on values of rows that the query does not return, or may not see. */
static int
lookup_compile(const Compiler *compiler, Expr *condition, Exits exits)
{
	List *columns =
		list_concat_unique(NIL, pull_var_clause((Node *) condition, PVC_RECURSE_PLACEHOLDERS));
	GgTest test = {1, .right = GG_NO_INPUT, .accepts = GG_EQUAL};

	if (list_length(columns) != 1 || plain_column(linitial(columns)) == NULL ||
		!suits_dictionary(exprType(linitial(columns))) || !is_steady(compiler, condition) ||
		(!compiler->runs_for_all && contain_leaked_vars((Node *) condition)))
		return NOT_FUSED;
	test.left = input_add(
		compiler, (Input){USE_LOOKUP, linitial(columns),
						  .condition = (Expr *) columns_to_outer((Node *) condition, NULL)});
	return test_add(compiler, test, NULL, exits);
}

static int
junction_compile(const Compiler *compiler, List *conditions, bool is_or, Exits exits)
{
	Compiler inner = *compiler;
	int next = is_or ? exits.if_false : exits.if_true;

	for (int i = list_length(conditions) - 1; i >= 0; i--)
	{
		inner.runs_for_all = compiler->runs_for_all && i == 0;
		next =
			condition_compile(&inner, list_nth(conditions, i),
							  is_or ? (Exits){exits.if_true, next} : (Exits){next, exits.if_false});
	}
	return next;
}

static int
tests_compile(const Compiler *compiler, Expr *condition, Exits exits)
{
	if (is_andclause(condition) || is_orclause(condition))
		return junction_compile(compiler, ((BoolExpr *) condition)->args, is_orclause(condition),
								exits);
	if (IsA(condition, OpExpr) && list_length(((OpExpr *) condition)->args) == 2)
		return comparison_compile(compiler, (OpExpr *) condition, exits);
	if (IsA(condition, ScalarArrayOpExpr))
		return list_compile(compiler, (ScalarArrayOpExpr *) condition, exits);
	return IsA(condition, NullTest) ? null_test_compile(compiler, (NullTest *) condition, exits)
									: NOT_FUSED;
}

/* Runs one way to compile a condition, and leaves the program as it was if that fails. */
static int
attempt(int (*compile)(const Compiler *, Expr *, Exits), const Compiler *compiler, Expr *condition,
		Exits exits)
{
	Program *program = compiler->program;
	uint32 tests = program->test_count, probe_inputs = program->input_counts[GG_PROBE_SIDE];
	uint32 build_inputs = program->input_counts[GG_BUILD_SIDE];
	int first = compile(compiler, condition, exits);

	if (first == NOT_FUSED)
	{
		program->test_count = tests;
		program->input_counts[GG_PROBE_SIDE] = probe_inputs;
		program->input_counts[GG_BUILD_SIDE] = build_inputs;
	}
	return first;
}

/* Returns the number of its first test, or NOT_FUSED. */
static int
condition_compile(const Compiler *compiler, Expr *condition, Exits exits)
{
	int first;

	check_stack_depth();
	if (exits.if_true == NOT_FUSED || exits.if_false == NOT_FUSED)
		return NOT_FUSED;
	first = attempt(tests_compile, compiler, condition, exits);
	return first != NOT_FUSED ? first : attempt(lookup_compile, compiler, condition, exits);
}

static int
all_compile(const Compiler *compiler, Expr *conditions, Exits exits)
{
	return junction_compile(compiler, (List *) conditions, false, exits);
}

bool
program_add_scan_filter(Program *program, uint32 side, List *conditions)
{
	int first = attempt(all_compile, &(Compiler){program, side, true}, (Expr *) conditions,
						(Exits){GG_PASSES, GG_FAILS});

	program->scan_filters[side] = first == NOT_FUSED ? GG_FAILS : (uint32) first;
	program->join->scan_filter = program->scan_filters[GG_PROBE_SIDE];
	return first != NOT_FUSED;
}

bool
program_add_pair_filter(Program *program, List *conditions)
{
	GgJoin *join = program->join;

	for (int i = list_length(conditions) - 1; i >= 0; i--)
	{
		int first = condition_compile(&(Compiler){program}, list_nth(conditions, i),
									  (Exits){(int) join->pair_filter, GG_FAILS});

		if (first == NOT_FUSED)
			join->flags |= GG_JOIN_HOST_FILTER;
		else
			join->pair_filter = first;
	}
	return !(join->flags & GG_JOIN_HOST_FILTER);
}

bool
program_add_fold_filter(Program *program, Expr *condition, uint8 *filter)
{
	int first = condition == NULL ? (int) GG_PASSES
								  : condition_compile(&(Compiler){program, .may_lack_row = true},
													  condition, (Exits){GG_PASSES, GG_FAILS});

	*filter = (uint8) first;
	return first != NOT_FUSED;
}

bool
input_look_up(const Input *input, Datum value, bool is_null, ExprContext *context)
{
	ExecClearTuple(input->row);
	input->row->tts_values[0] = value;
	input->row->tts_isnull[0] = is_null;
	context->ecxt_outertuple = ExecStoreVirtualTuple(input->row);
	return ExecQualAndReset(input->lookup, context);
}

static int64
constant_evaluate(Expr *constant, const Input *input, ExprContext *context)
{
	ValueForm form = value_form(exprType((Node *) constant), -1);
	bool is_null;
	Datum value = ExecEvalExprSwitchContext(ExecInitExpr(constant, NULL), context, &is_null);

	form.scale = input->form.scale;
	return is_null ? GG_NULL : value_encode(&form, value);
}

void
program_bind(Program *program, ExprContext *context)
{
	program->has_odd_constant = false;
	for (uint32 i = 0; i < program->test_count; i++)
	{
		GgTest *test = &program->join->tests[i];
		Input *input = &program->inputs[test->left];

		if (program->constants[i] != NULL)
			test->literal = constant_evaluate(program->constants[i], input, context);
		program->has_odd_constant |= test->literal == GG_ODD;
		if (input->use != USE_LOOKUP)
			continue;
		input->lookup = ExecInitQual(list_make1(input->condition), NULL);
		input->row = MakeSingleTupleTableSlot(ExecTypeFromExprList(list_make1(input->column)),
											  &TTSOpsVirtual);
		test->accepts =
			GG_EQUAL |
			(program->may_lack_row[i] && input_look_up(input, 0, true, context) ? GG_UNKNOWN : 0);
	}
}
