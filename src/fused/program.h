/*
 * A join's filters and aggregates, as the tests and folds of kernels/join.h.  The planner compiles
 * them to learn what can be fused, and the executor does so again.
 *
 * A Var of INDEX_VAR is a column of the scan tuple.  Any other is one of the table that the filter
 * scans.
 */
#ifndef GG_PROGRAM_H
#define GG_PROGRAM_H

#include "nodes/execnodes.h"

#include "fused/spec.h"
#include "fused/values.h"

/* What an input's integers are.  All but the first come from a dictionary, through a map. */
typedef enum InputUse
{
	USE_VALUE,
	USE_LOOKUP, /* 1 where a condition on the column holds, and else 0 */
	USE_RANK,   /* the value's place among its own and its partner's */
	USE_GROUP
} InputUse;

typedef struct Input
{
	InputUse use;
	Var *column;
	ValueForm form;  /* of USE_VALUE */
	Expr *condition; /* of USE_LOOKUP; it reads the column as the first of an outer tuple */
	ExprState *lookup;
	TupleTableSlot *row;
	uint8 partner; /* of USE_RANK; the first of the two has the order */
	Oid less, collation;
	Var *subtrahend; /* of a difference; it is of the same side */
} Input;

typedef struct Formula
{
	Expr *expression;
	int scale; /* as in a ValueForm */
} Formula;

typedef struct Program
{
	GgJoin *join;
	const FusedSpec *spec;
	Input inputs[GG_SIDES * GG_SIDE_INPUTS];
	uint32 input_counts[GG_SIDES];

	uint32 test_count;
	Expr *constants[GG_MOST_TESTS]; /* of the tests that have one */
	bool may_lack_row[GG_MOST_TESTS];
	bool has_odd_constant;

	Formula formulas[GG_MOST_FORMULAS];
	bool folds_on_host; /* devices cannot make some fold, and list their pairs */

	/* Each side's scan filter, or GG_FAILS where only the host can run it. */
	uint32 scan_filters[GG_SIDES];
} Program;

/* Makes a program that passes every row, in the current memory context. */
extern Program *program_create(const FusedSpec *spec);

/* These fuse what they can of a list of conditions, and return whether that is all. */
extern bool program_add_scan_filter(Program *program, uint32 side, List *conditions);
extern bool program_add_pair_filter(Program *program, List *conditions);

/* Compiles an aggregate's FILTER, which may be NULL.  Returns false if it cannot be fused. */
extern bool program_add_fold_filter(Program *program, Expr *condition, uint8 *filter);

/* Finds or adds an input.  Returns GG_NO_INPUT if its side has no room. */
extern uint8 program_add_input(Program *program, Input input, uint32 side);

/* Returns the column that an expression is, but for a change of label; or NULL. */
extern Var *plain_column(Expr *expression);

/* Evaluates the constants, and readies the lookups in the current memory context. */
extern void program_bind(Program *program, ExprContext *context);

/* Runs a USE_LOOKUP input's condition.  It overwrites the context's outer tuple. */
extern bool input_look_up(const Input *input, Datum value, bool is_null, ExprContext *context);

#endif
