#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "executor/tree_keys.h"
#include "fused/keys.h"
#include "opclass/classes.h"

#define NO_SRID_YET PG_INT32_MIN

typedef struct Argument
{
	Datum value;
	double radius;
} Argument;

static ArgumentState
argument_init(const TreeArgument *argument, PlanState *node)
{
	return (ArgumentState){ExecInitExpr(argument->value, node),
						   ExecInitExpr(argument->radius, node)};
}

void
tree_keys_init(TreeKeys *keys, const TreeScanSpec *spec, PlanState *node)
{
	*keys = (TreeKeys){spec,
					   CurrentMemoryContext,
					   CreateExprContext(node->state),
					   argument_init(&spec->key, node),
					   argument_init(&spec->operand, node),
					   ExecInitQual(spec->admission, node),
					   .srid = NO_SRID_YET};
}

bool
tree_argument_is_ready(const TreeKeys *keys, const TreeArgument *argument)
{
	ListCell *cell;

	foreach(cell, argument->params)
		if (keys->context->ecxt_param_exec_vals[lfirst_int(cell)].execPlan != NULL)
			return false;
	return true;
}

/* Returns false if the value or the radius is NULL. */
static bool
argument_read(const TreeKeys *keys, ArgumentState state, Argument *argument)
{
	bool no_value, no_radius = false;

	*argument = (Argument){ExecEvalExpr(state.value, keys->context, &no_value)};
	if (state.radius != NULL)
	{
		Datum radius = ExecEvalExpr(state.radius, keys->context, &no_radius);

		argument->radius = no_radius ? 0 : DatumGetFloat8(radius);
	}
	return !no_value && !no_radius;
}

static bool
class_prepare(TreeKeys *keys, Datum sample)
{
	const TreeScanSpec *spec = keys->spec;
	bool orders = spec->distance != NULL;
	Layout *layout =
		layout_of_class(spec->opclass, exprType((Node *) spec->key.value), spec->collation);
	const GgOperator *op = layout == NULL ? NULL
						   : orders       ? column_distance(layout->columns, spec->operator)
										  : column_operator(layout->columns, spec->operator);

	keys->rules = OidIsValid(spec->function) ? extent_rules(spec->function, orders) : NULL;
	if (op == NULL || (keys->rules == NULL && OidIsValid(spec->function)) ||
		!class_open(layout->columns, (NullableDatum){sample}))
		return false;
	layout_narrow(layout, layout->columns);
	keys->op = *op;
	if (keys->rules != NULL)
		keys->op.scale = keys->rules->scale;
	keys->clause.op = &keys->op;
	keys->scan_key.sk_attno = 1;
	keys->clauses =
		(Clauses){layout, !orders, &keys->clause, &keys->scan_key, orders ? &keys->clause : NULL};
	clauses_prepare(&keys->clauses, NULL, false);
	return true;
}

static void
keys_open(TreeKeys *keys, Datum sample)
{
	MemoryContext before = MemoryContextSwitchTo(keys->memory);

	keys->is_open = class_prepare(keys, sample);
	keys->is_unusable = !keys->is_open;
	MemoryContextSwitchTo(before);
}

/* The function raises an error for a negative radius, and for two SRIDs. */
static Extent
extent_read(TreeKeys *keys, Argument argument, GgShape *shape)
{
	int32 srid = NO_SRID_YET;
	Extent extent;

	if (!(argument.radius >= 0))
		return EXTENT_UNKNOWN;
	extent = keys->rules->read(&keys->clause.column->info, &keys->op, argument.value,
							   argument.radius, shape, &srid);
	if (keys->srid == NO_SRID_YET && extent == EXTENT_BOX)
		keys->srid = srid;
	return srid == keys->srid ? extent : EXTENT_UNKNOWN;
}

static RowKind
row_without_distance(const TreeKeys *keys)
{
	return keys->spec->distance != NULL ? ROW_DISTANT : ROW_USELESS;
}

/* An index and its operator may disagree on a special key, so only the operator is asked. */
static RowKind
key_write(TreeKeys *keys, TupleTableSlot *row, uint32 *words)
{
	const Column *column;
	Argument key;
	GgShape shape;
	Extent extent;

	keys->context->ecxt_outertuple = row;
	if (!ExecQual(keys->admission, keys->context))
		return ROW_USELESS;
	if (!argument_read(keys, keys->key, &key))
		return row_without_distance(keys);
	if (!keys->is_open && !keys->is_unusable)
		keys_open(keys, key.value);
	if (keys->is_unusable)
		return ROW_WILD;
	column = keys->clause.column;
	shape_clear(&shape, column->opclass->family);
	extent = keys->rules != NULL                              ? extent_read(keys, key, &shape)
			 : value_decode_as_key(column, key.value, &shape) ? EXTENT_BOX
															  : EXTENT_UNKNOWN;
	if (extent == EXTENT_EMPTY)
		return row_without_distance(keys);
	if (extent == EXTENT_UNKNOWN ||
		(shape.flags & (GG_SHAPE_NONE | GG_SHAPE_SPECIAL | GG_SHAPE_NON_FINITE)))
		return ROW_WILD;
	memset(words, 0, keys->clauses.layout->rows * sizeof(uint32));
	return family_methods[column->part->family]->key_write(&shape, *column->part,
														   words + column->part->row) &
				   (GG_SHAPE_NONE | GG_SHAPE_SPECIAL)
			   ? ROW_WILD
			   : ROW_KEYED;
}

RowKind
tree_key_make(TreeKeys *keys, TupleTableSlot *row, uint32 *words)
{
	MemoryContext before = MemoryContextSwitchTo(keys->context->ecxt_per_tuple_memory);
	RowKind kind = key_write(keys, row, words);

	MemoryContextSwitchTo(before);
	ResetExprContext(keys->context);
	return kind;
}

static ProbeKind
probe_write(TreeKeys *keys, GgBox *probe)
{
	const Column *column = keys->clause.column;
	Argument operand;
	GgShape shape;

	if (!argument_read(keys, keys->operand, &operand))
		return keys->spec->distance != NULL ? PROBE_STOCK : PROBE_NULL;
	shape_clear(&shape, column->opclass->family);
	if (keys->rules != NULL ? extent_read(keys, operand, &shape) != EXTENT_BOX
							: !keys->op.probe(&column->info, operand.value, &shape))
		return PROBE_STOCK;
	probe_begin(&keys->clauses, probe);
	wide_probe_add(&keys->clauses, &keys->clause, &shape, probe);
	return PROBE_BATCHED;
}

ProbeKind
tree_probe_make(TreeKeys *keys, GgBox *probe)
{
	MemoryContext before = MemoryContextSwitchTo(keys->context->ecxt_per_tuple_memory);
	ProbeKind kind = probe_write(keys, probe);

	MemoryContextSwitchTo(before);
	ResetExprContext(keys->context);
	return kind;
}
