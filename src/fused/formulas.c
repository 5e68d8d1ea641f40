#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "fused/formulas.h"

/* With more decimals, too many results would be odd.  This leaves eight digits before them. */
#define MOST_RESULT_SCALE 9

#define NOT_FUSED (-1)

typedef struct Compiler
{
	Program *program;
	uint32 term_count, depth;
	bool has_floats;
} Compiler;

static int expression_compile(Compiler *compiler, Expr *expression);

static Oid
result_type(const Expr *expression)
{
	return getBaseType(exprType((const Node *) expression));
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static bool
is_number(Oid type)
{
	return is_plain_integer(type) || is_float(type) || type == NUMERICOID;
}

static bool
term_add(Compiler *compiler, GgTerm term)
{
	compiler->depth += term.operation == GG_PUSH ? 1 : -1;
	if (compiler->term_count == GG_MOST_TERMS || compiler->depth > GG_FORMULA_DEPTH)
		return false;
	compiler->program->join->terms[compiler->term_count++] = term;
	return true;
}

static GgTerm
operation_of(GgOperation operation, Oid type)
{
	return (GgTerm){.operation = operation,
					.shift = type == NUMERICOID ? GG_SCALE_BITS : 0,
					.bits = type == INT2OID      ? 15
							: type == INT4OID    ? 31
							: type == INT8OID    ? GG_OPERAND_BITS
							: type == NUMERICOID ? GG_OPERAND_BITS - GG_SCALE_BITS
												 : 0};
}

static bool
factor_add(Compiler *compiler, GgTerm product, int64 factor)
{
	return term_add(compiler, (GgTerm){factor, GG_PUSH, GG_NO_INPUT}) &&
		   term_add(compiler, product);
}

static int
column_compile(Compiler *compiler, Var *column)
{
	Program *program = compiler->program;
	ValueForm form = value_form(column->vartype, column->vartypmod);
	uint8 input = program_add_input(program, (Input){USE_VALUE, column, form},
									column_side(program->spec, column->varattno));

	return input != GG_NO_INPUT && term_add(compiler, (GgTerm){0, GG_PUSH, input}) ? form.scale
																				   : NOT_FUSED;
}

static int
constant_compile(Compiler *compiler, const Const *constant)
{
	ValueForm form = value_form(constant->consttype, -1);
	int64 literal;

	if (constant->constisnull)
		return NOT_FUSED;
	for (form.scale = 0; (literal = value_encode(&form, constant->constvalue)) == GG_ODD;)
		if (++form.scale > MOST_RESULT_SCALE)
			return NOT_FUSED;
	return term_add(compiler, (GgTerm){literal, GG_PUSH, GG_NO_INPUT}) ? form.scale : NOT_FUSED;
}

static int
cast_compile(Compiler *compiler, const FuncExpr *cast)
{
	GgTerm product = operation_of(GG_MULTIPLY, cast->funcresulttype);
	int64 factor = 1;

	switch (cast->funcid)
	{
		case F_INT4_INT2:
		case F_INT8_INT2:
		case F_INT8_INT4:
		case F_FLOAT8_FLOAT4:
			return expression_compile(compiler, linitial(cast->args));
		case F_INT2_INT4:
		case F_INT2_INT8:
		case F_INT4_INT8:
			break;
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
			product = operation_of(GG_MULTIPLY, INT8OID);
			factor = 1 << GG_SCALE_BITS;
			break;
		case F_FLOAT8_INT2:
		case F_FLOAT8_INT4:
		case F_FLOAT8_INT8:
			product.shift = 1;
			factor = input_of_float(1);
			break;
		default:
			return NOT_FUSED;
	}
	return expression_compile(compiler, linitial(cast->args)) == 0 &&
				   factor_add(compiler, product, factor)
			   ? 0
			   : NOT_FUSED;
}

/* Multiplies the numeric whose terms end at `end` by a power of ten. */
static bool
rescale(Compiler *compiler, uint32 end, int exponent)
{
	GgTerm *terms = compiler->program->join->terms, added[2];
	uint32 later = compiler->term_count - end;
	bool fits;

	if (exponent == 0)
		return true;
	compiler->depth -= later > 0;
	fits = factor_add(compiler, operation_of(GG_MULTIPLY, NUMERICOID),
					  power_of_ten(exponent) << GG_SCALE_BITS);
	compiler->depth += later > 0;
	if (!fits)
		return false;
	memcpy(added, terms + end + later, sizeof(added));
	memmove(terms + end + lengthof(added), terms + end, later * sizeof(GgTerm));
	memcpy(terms + end, added, sizeof(added));
	return true;
}

/* Applies the operation from left to right. */
static int
operands_compile(Compiler *compiler, GgTerm term, List *operands)
{
	int scale = expression_compile(compiler, linitial(operands));

	for (int i = 1; i < list_length(operands) && scale != NOT_FUSED; i++)
	{
		uint32 end = compiler->term_count;
		int right = expression_compile(compiler, list_nth(operands, i));
		bool is_product = term.operation == GG_MULTIPLY;
		int both = is_product ? scale + right : Max(scale, right);

		if (right == NOT_FUSED || both > MOST_RESULT_SCALE ||
			!(is_product || (rescale(compiler, compiler->term_count, both - right) &&
							 rescale(compiler, end, both - scale))) ||
			!term_add(compiler, term))
			return NOT_FUSED;
		scale = both;
	}
	return scale;
}

/* A quotient of numerics has a scale that follows from its digits, and reals round once more. */
static int
operator_compile(Compiler *compiler, const OpExpr *call)
{
	static const char names[] = "+-*/";
	const char *name = call->opno < FirstGenbkiObjectId ? get_opname(call->opno) : "";
	const char *found = strlen(name) == 1 ? strchr(names, *name) : NULL;
	Oid type = call->opresulttype;
	int scale;

	if (found == NULL || type == FLOAT4OID || (type == NUMERICOID && *name == '/'))
		return NOT_FUSED;
	if (list_length(call->args) == 2)
		return operands_compile(compiler, operation_of(GG_ADD + (found - names), type), call->args);
	scale = expression_compile(compiler, linitial(call->args));
	return *name == '-' && scale != NOT_FUSED &&
				   factor_add(compiler, operation_of(GG_MULTIPLY, type),
							  is_float(type)       ? input_of_float(-1)
							  : type == NUMERICOID ? -(1 << GG_SCALE_BITS)
												   : -1)
			   ? scale
			   : NOT_FUSED;
}

/* Returns the power of ten that the result is multiplied by, which is 0 but for a numeric. */
static int
expression_compile(Compiler *compiler, Expr *expression)
{
	Oid type = result_type(expression);
	Var *column = plain_column(expression);

	check_stack_depth();
	compiler->has_floats |= is_float(type);
	if (!is_number(type))
		return NOT_FUSED;
	if (column != NULL)
		return getBaseType(column->vartype) == type ? column_compile(compiler, column) : NOT_FUSED;
	switch (nodeTag(expression))
	{
		case T_Const:
			return constant_compile(compiler, (Const *) expression);
		case T_FuncExpr:
			return cast_compile(compiler, (FuncExpr *) expression);
		case T_OpExpr:
			return operator_compile(compiler, (OpExpr *) expression);
		case T_CoalesceExpr:
			return operands_compile(compiler, operation_of(GG_COALESCE, type),
									((CoalesceExpr *) expression)->args);
		default:
			return NOT_FUSED;
	}
}

uint8
program_add_formula(Program *program, Expr *expression, ValueForm *form)
{
	GgJoin *join = program->join;
	uint32 number = 0;

	while (number < join->formula_count && !equal(program->formulas[number].expression, expression))
		number++;
	if (number == join->formula_count)
	{
		Compiler compiler = {program, join->formula_starts[number]};
		int scale =
			number < GG_MOST_FORMULAS ? expression_compile(&compiler, expression) : NOT_FUSED;

		if (scale == NOT_FUSED)
			return GG_NO_INPUT;
		program->formulas[number] = (Formula){expression, scale};
		program->folds_on_host |= compiler.has_floats;
		join->formula_starts[++join->formula_count] = (uint8) compiler.term_count;
	}
	*form = value_form(result_type(expression), -1);
	form->scale = program->formulas[number].scale;
	return (uint8) (GG_FIRST_FORMULA + number);
}
