#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "executor/executor.h"
#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "fused/aggregates.h"
#include "fused/formulas.h"

#define NUMERIC_BASE 10000
#define NUMERIC_NEGATIVE 0x4000
#define INTERVAL_FIELDS 3

/* PostgreSQL's states, by how they are written. */
typedef enum StateForm
{
	STATE_NONE,
	STATE_COUNT,
	STATE_EXTREME,
	STATE_INTEGER_SUM,
	STATE_CONSTANT_SUM, /* of a constant integer, or a choice between two */
	STATE_INTEGER_MEAN,
	STATE_BIGINT,  /* serialized, for both the sum and the mean */
	STATE_NUMERIC, /* likewise */
	STATE_FLOAT_SUM,
	STATE_FLOAT_MEAN,
	STATE_INTERVAL_SUM,
	STATE_INTERVAL_MEAN
} StateForm;

struct Aggregate
{
	const Aggref *call;
	Expr *argument, *filter;
	StateForm state;
	ValueForm form;
	Var *subtrahend;                   /* as in an Input */
	uint8 formula;                     /* which it reads if it has no column */
	int count, folds[INTERVAL_FIELDS]; /* the numbers of its folds */
	int32 if_true, if_false;           /* of STATE_CONSTANT_SUM */

	/* These are set for the first row that is aggregated alone. */
	ExprState *argument_state, *filter_state;
	FmgrInfo transition, serialize;
	Datum initial; /* 0 for NULL, or else its text */
	Oid state_type;
	Node *caller;
};

static StateForm
sum_state(Oid function)
{
	switch (function)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return STATE_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
			return STATE_INTEGER_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
			return STATE_INTEGER_MEAN;
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
			return STATE_FLOAT_SUM;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			return STATE_FLOAT_MEAN;
#if KNOWS_SERIALIZED_STATES
		case F_SUM_INT8:
		case F_AVG_INT8:
			return STATE_BIGINT;
		case F_SUM_NUMERIC:
		case F_AVG_NUMERIC:
			return STATE_NUMERIC;
		case F_SUM_INTERVAL:
			return STATE_INTERVAL_SUM;
		case F_AVG_INTERVAL:
			return STATE_INTERVAL_MEAN;
#endif
		default:
			return STATE_NONE;
	}
}

static HeapTuple
catalog_row(const Aggref *call)
{
	HeapTuple row = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	return row;
}

/* A built-in aggregate with a sort operator returns the first value in that order. */
static bool
extreme_kind(const Aggref *call, Oid type, GgFoldKind *kind)
{
	const FormData_pg_aggregate *row = (Form_pg_aggregate) GETSTRUCT(catalog_row(call));
	const TypeCacheEntry *order = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	*kind = row->aggsortop == order->lt_opr ? GG_FOLD_MIN : GG_FOLD_MAX;
	return call->aggfnoid < FirstGenbkiObjectId && row->aggtranstype == type &&
		   (row->aggsortop == order->lt_opr || row->aggsortop == order->gt_opr);
}

static uint32
fold_words(GgFoldKind kind)
{
	return kind == GG_FOLD_COUNT       ? GG_COUNT_WORDS
		   : kind == GG_FOLD_SUM       ? GG_SUM_WORDS
		   : kind == GG_FOLD_FLOAT_SUM ? GG_FLOAT_SUM_WORDS
									   : 1;
}

/* Returns the fold's number, or -1 if there is no room. */
static int
fold_add(GgJoin *join, GgFold fold)
{
	for (uint32 i = 0; i < join->fold_count; i++)
		if (memcmp(&join->folds[i], &fold, offsetof(GgFold, word)) == 0)
			return (int) i;
	if (join->fold_count == GG_MOST_FOLDS)
		return -1;
	fold.word = join->slot_words;
	join->slot_words += fold_words(fold.kind);
	join->folds[join->fold_count] = fold;
	return (int) join->fold_count++;
}

void
aggregates_begin(Program *program)
{
	fold_add(program->join, (GgFold){GG_FOLD_COUNT, GG_NO_INPUT, 0, GG_PASSES});
}

static int
column_fold_add(Program *program, const Aggregate *aggregate, Var *column, ValueForm form,
				GgFoldKind kind, uint8 filter)
{
	uint8 input = column == NULL ? aggregate->formula
								 : program_add_input(program,
													 (Input){USE_VALUE, column, form,
															 .subtrahend = aggregate->subtrahend},
													 column_side(program->spec, column->varattno));

	program->folds_on_host |= column == NULL && (kind == GG_FOLD_MIN || kind == GG_FOLD_MAX);
	return input == GG_NO_INPUT
			   ? -1
			   : fold_add(
					 program->join,
					 (GgFold){kind, input, kind == GG_FOLD_SUM ? value_shift(&form) : 0, filter});
}

static bool
folds_add(Program *program, Aggregate *aggregate, Var *column, uint8 filter)
{
	ValueForm form = aggregate->form;
	GgFoldKind kind = form.coding == CODING_FLOAT ? GG_FOLD_FLOAT_SUM : GG_FOLD_SUM;
	int *folds = aggregate->folds;

	if (aggregate->state == STATE_NONE)
	{
		aggregate->state = STATE_EXTREME;
		return form.coding != CODING_NONE && extreme_kind(aggregate->call, form.type, &kind) &&
			   (folds[0] = column_fold_add(program, aggregate, column, form, kind, filter)) >= 0;
	}
	if (aggregate->state == STATE_COUNT)
		form = form.coding == CODING_INTEGER ? form : value_form_as(form, CODING_PRESENCE);
	else if (form.coding == CODING_DURATION)
		for (int field = 0; field < INTERVAL_FIELDS; field++)
			folds[field] =
				column_fold_add(program, aggregate, column,
								form = value_form_as(form, CODING_MONTHS + field), kind, filter);
	else
		folds[0] = column_fold_add(program, aggregate, column, form, kind, filter);
	if (aggregate->state == STATE_NUMERIC)
		folds[1] = column_fold_add(program, aggregate, column, form, GG_FOLD_SCALES, filter);
	aggregate->count = column_fold_add(program, aggregate, column, form, GG_FOLD_COUNT, filter);
	return (aggregate->count | folds[0] | folds[1] | folds[2]) >= 0;
}

static bool
is_constant(const Expr *expression, bool is_null)
{
	return IsA(expression, Const) && ((const Const *) expression)->constisnull == is_null;
}

/* Returns the only branch of CASE WHEN ... THEN ... ELSE constant END, or NULL for anything else.
 */
static const CaseWhen *
lone_branch(const Expr *argument)
{
	const CaseExpr *choice = (const CaseExpr *) argument;

	return argument != NULL && IsA(argument, CaseExpr) && choice->arg == NULL &&
				   list_length(choice->args) == 1 && IsA(choice->defresult, Const)
			   ? linitial(choice->args)
			   : NULL;
}

static int
count_fold_add(Program *program, Expr *filter)
{
	uint8 first_test;

	return program_add_fold_filter(program, filter, &first_test)
			   ? fold_add(program->join, (GgFold){GG_FOLD_COUNT, GG_NO_INPUT, 0, first_test})
			   : -1;
}

static Expr *
filter_narrow(Expr *filter, const CaseWhen *branch)
{
	return (Expr *) make_and_qual((Node *) filter, (Node *) branch->expr);
}

/* sum(CASE WHEN ... THEN 1 ELSE 0 END) follows from two counts. */
static bool
constant_sum_compile(Program *program, Aggregate *aggregate, Expr *argument, Expr *filter)
{
	const CaseWhen *branch = lone_branch(argument);
	Expr *if_true = branch != NULL ? branch->result : argument;
	Expr *if_false = branch != NULL ? ((CaseExpr *) argument)->defresult : argument;

	if (aggregate->call->aggfnoid != F_SUM_INT4 || !is_constant(if_true, false) ||
		!is_constant(if_false, false))
		return false;
	aggregate->state = STATE_CONSTANT_SUM;
	aggregate->if_true = DatumGetInt32(((Const *) if_true)->constvalue);
	aggregate->if_false = DatumGetInt32(((Const *) if_false)->constvalue);
	aggregate->count = count_fold_add(program, filter);
	aggregate->folds[0] =
		branch != NULL ? count_fold_add(program, filter_narrow(filter, branch)) : aggregate->count;
	return true;
}

/* Sets the columns of `ended - began`, if those are timestamps of one side. */
static bool
difference_read(const Program *program, const Expr *argument, Var **columns)
{
	const OpExpr *call = (const OpExpr *) argument;
	Oid function = IsA(argument, OpExpr) ? get_opcode(call->opno) : InvalidOid;

	return (function == F_TIMESTAMP_MI || function == F_TIMESTAMPTZ_MI) &&
		   (columns[0] = plain_column(linitial(call->args))) != NULL &&
		   (columns[1] = plain_column(lsecond(call->args))) != NULL &&
		   column_side(program->spec, columns[0]->varattno) ==
			   column_side(program->spec, columns[1]->varattno);
}

/* All of these aggregates skip NULLs, so a CASE that ends in NULL is a FILTER. */
Aggregate *
aggregate_compile(Program *program, const Aggref *call, Expr *argument, Expr *filter)
{
	Aggregate *aggregate = palloc(sizeof(Aggregate));
	const CaseWhen *branch = lone_branch(argument);
	uint8 first_test;
	Var *column, *ends[2];

	*aggregate = (Aggregate){call, argument, filter, sum_state(call->aggfnoid)};
	if (call->aggorder != NIL || call->aggdistinct != NIL || list_length(call->args) > 1)
		return NULL;
	if (branch != NULL && is_constant(((CaseExpr *) argument)->defresult, true))
	{
		filter = filter_narrow(filter, branch);
		argument = branch->result;
	}
	if (argument != NULL && constant_sum_compile(program, aggregate, argument, filter))
		return (aggregate->count | aggregate->folds[0]) >= 0 ? aggregate : NULL;
	if (!program_add_fold_filter(program, filter, &first_test))
		return NULL;
	column = argument != NULL ? plain_column(argument) : NULL;
	if (aggregate->state == STATE_COUNT && (argument == NULL || is_constant(argument, false)))
	{
		aggregate->count =
			fold_add(program->join, (GgFold){GG_FOLD_COUNT, GG_NO_INPUT, 0, first_test});
		return aggregate->count >= 0 ? aggregate : NULL;
	}
	if (argument != NULL && aggregate->state != STATE_COUNT &&
		difference_read(program, argument, ends))
	{
		aggregate->form = difference_form();
		aggregate->subtrahend = ends[1];
		return folds_add(program, aggregate, ends[0], first_test) ? aggregate : NULL;
	}
	if (argument == NULL || (column != NULL && getBaseType(column->vartype) !=
												   getBaseType(exprType((Node *) argument))))
		return NULL;
	if (column != NULL)
		aggregate->form = value_form(column->vartype, column->vartypmod);
	else if ((aggregate->formula = program_add_formula(program, argument, &aggregate->form)) ==
			 GG_NO_INPUT)
		return NULL;
	return folds_add(program, aggregate, column, first_test) ? aggregate : NULL;
}

/* Writes sum / 10^scale as PostgreSQL serializes a numeric variable. */
static void
decimal_write(StringInfo state, int128 sum, int scale, int display_scale)
{
	int padding = -scale & 3, count = 0, first = 0;
	uint128 size = (uint128) (sum < 0 ? -sum : sum) * power_of_ten(padding);
	uint16 digits[10];

	for (; size != 0; size /= NUMERIC_BASE)
		digits[count++] = (uint16) (size % NUMERIC_BASE);
	while (first < count && digits[first] == 0)
		first++;
	pq_sendint32(state, count - first);
	pq_sendint32(state, count == 0 ? 0 : count - 1 - (scale + padding) / 4);
	pq_sendint32(state, sum < 0 ? NUMERIC_NEGATIVE : 0);
	pq_sendint32(state, display_scale);
	while (count > first)
		pq_sendint16(state, digits[--count]);
}

/* A numeric's state goes on with its largest scale, and four counts that only odd values need. */
static Datum
decimal_state(const Aggregate *aggregate, const FoldCell *cells, int64 count)
{
	bool is_numeric = aggregate->state == STATE_NUMERIC;
	int display_scale = is_numeric ? pg_leftmost_one_pos32(cells[aggregate->folds[1]].scales) : 0;
	StringInfoData state;

	pq_begintypsend(&state);
	pq_sendint64(&state, count);
	decimal_write(&state, cells[aggregate->folds[0]].sum, aggregate->form.scale, display_scale);
	if (is_numeric)
	{
		pq_sendint32(&state, display_scale);
		for (int i = 0; i < 4; i++)
			pq_sendint64(&state, i == 0);
	}
	return PointerGetDatum(pq_endtypsend(&state));
}

static Datum
interval_state(const Aggregate *aggregate, const FoldCell *cells, int64 count)
{
	int128 months = cells[aggregate->folds[0]].sum, days = cells[aggregate->folds[1]].sum;
	int128 time = cells[aggregate->folds[2]].sum;
	Interval *sum = palloc0(2 * sizeof(Interval));
	StringInfoData state;

	*sum = (Interval){(int64) time, (int32) days, (int32) months};
	if (sum->time != time || sum->day != days || sum->month != months)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("interval out of range"));
	if (!SERIALIZES_INTERVAL_SUMS)
	{
		sum[1].time = count;
		return aggregate->state == STATE_INTERVAL_SUM
				   ? IntervalPGetDatum(sum)
				   : PointerGetDatum(construct_array(
						 (Datum[]){IntervalPGetDatum(sum), IntervalPGetDatum(sum + 1)}, 2,
						 INTERVALOID, sizeof(Interval), false, TYPALIGN_DOUBLE));
	}
	pq_begintypsend(&state);
	pq_sendint64(&state, count);
	pq_sendint64(&state, sum->time);
	pq_sendint32(&state, sum->day);
	pq_sendint32(&state, sum->month);
	pq_sendint64(&state, 0);
	pq_sendint64(&state, 0);
	return PointerGetDatum(pq_endtypsend(&state));
}

static Datum
array_state(Oid type, Datum *values, int count)
{
	return PointerGetDatum(
		construct_array(values, count, type, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static Datum
cells_state(const Aggregate *aggregate, const FoldCell *cells, int64 count)
{
	const FoldCell *first = &cells[aggregate->folds[0]];

	switch (aggregate->state)
	{
		case STATE_EXTREME:
			return value_decode(&aggregate->form, first->extreme.value);
		case STATE_INTEGER_SUM:
			return Int64GetDatum((int64) first->sum);
		case STATE_CONSTANT_SUM:
			return Int64GetDatum(first->count * aggregate->if_true +
								 (count - first->count) * aggregate->if_false);
		case STATE_INTEGER_MEAN:
			return array_state(
				INT8OID, (Datum[]){Int64GetDatum(count), Int64GetDatum((int64) first->sum)}, 2);
		case STATE_BIGINT:
		case STATE_NUMERIC:
			return decimal_state(aggregate, cells, count);
		case STATE_FLOAT_SUM:
			return aggregate->form.type == FLOAT4OID ? Float4GetDatum((float) first->float_sum)
													 : Float8GetDatum(first->float_sum);
		case STATE_FLOAT_MEAN:
			return array_state(FLOAT8OID,
							   (Datum[]){Float8GetDatum((double) count),
										 Float8GetDatum(first->float_sum), Float8GetDatum(0)},
							   3);
		case STATE_INTERVAL_SUM:
		case STATE_INTERVAL_MEAN:
			return interval_state(aggregate, cells, count);
		default:
			return Int64GetDatum(count);
	}
}

/* Every one of these aggregates combines a NULL state as one of no rows. */
NullableDatum
aggregate_of_cells(const Aggregate *aggregate, const FoldCell *cells)
{
	int64 count = aggregate->state == STATE_EXTREME ? cells[aggregate->folds[0]].extreme.is_set
													: cells[aggregate->count].count;

	return count == 0 ? (NullableDatum){0, true}
					  : (NullableDatum){cells_state(aggregate, cells, count)};
}

/* Transition functions ask their caller for memory, and a window aggregate's is the simplest. */
static void
row_functions_open(Aggregate *aggregate, PlanState *parent, ExprContext *context)
{
	MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_query_memory);
	HeapTuple row = catalog_row(aggregate->call);
	const FormData_pg_aggregate *functions = (Form_pg_aggregate) GETSTRUCT(row);
	WindowAggState *caller = makeNode(WindowAggState);
	bool is_null;

	aggregate->argument_state = ExecInitExpr(aggregate->argument, parent);
	aggregate->filter_state =
		ExecInitQual(aggregate->filter != NULL ? list_make1(aggregate->filter) : NIL, parent);
	fmgr_info(functions->aggtransfn, &aggregate->transition);
	if (OidIsValid(functions->aggserialfn))
		fmgr_info(functions->aggserialfn, &aggregate->serialize);
	aggregate->initial = SysCacheGetAttr(AGGFNOID, row, Anum_pg_aggregate_agginitval, &is_null);
	aggregate->initial = is_null ? 0 : aggregate->initial;
	aggregate->state_type = functions->aggtranstype;
	caller->curaggcontext = context->ecxt_per_tuple_memory;
	aggregate->caller = (Node *) caller;
	MemoryContextSwitchTo(before);
}

static NullableDatum
row_state(Aggregate *aggregate, Datum value)
{
	LOCAL_FCINFO(call, 2);
	NullableDatum state = {0, aggregate->initial == 0};
	Oid input, parameter;

	if (state.isnull && aggregate->transition.fn_strict)
		return (NullableDatum){value};
	if (!state.isnull)
	{
		getTypeInputInfo(aggregate->state_type, &input, &parameter);
		state.value =
			OidInputFunctionCall(input, TextDatumGetCString(aggregate->initial), parameter, -1);
	}
	InitFunctionCallInfoData(*call, &aggregate->transition, 2, InvalidOid, aggregate->caller, NULL);
	call->args[0] = state;
	call->args[1] = (NullableDatum){value};
	call->args[0].value = FunctionCallInvoke(call);
	call->args[0].isnull = false;
	if (!OidIsValid(aggregate->serialize.fn_oid))
		return call->args[0];
	InitFunctionCallInfoData(*call, &aggregate->serialize, 1, InvalidOid, aggregate->caller, NULL);
	return (NullableDatum){FunctionCallInvoke(call)};
}

NullableDatum
aggregate_of_row(Aggregate *aggregate, PlanState *parent, ExprContext *context)
{
	NullableDatum value = {0};
	MemoryContext before;

	if (aggregate->caller == NULL)
		row_functions_open(aggregate, parent, context);
	if (!ExecQual(aggregate->filter_state, context))
		return (NullableDatum){0, true};
	before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	if (aggregate->argument_state != NULL)
		value.value = ExecEvalExpr(aggregate->argument_state, context, &value.isnull);
	if (!value.isnull)
		value = aggregate->state == STATE_COUNT ? (NullableDatum){Int64GetDatum(1)}
												: row_state(aggregate, value.value);
	MemoryContextSwitchTo(before);
	return value;
}
