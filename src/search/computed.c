#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeSubplan.h"
#include "miscadmin.h"

#include "common/attempt.h"
#include "common/muting.h"
#include "engine/clock.h"
#include "search/computed.h"

/* A row that raises a notice is computed twice, so attempts end if that is over one in so many. */
#define ROWS_A_NOTICE 4
#define NOTICES_TO_JUDGE 8

/* One call of computer_run(). */
typedef struct Run
{
	Computer *computer;
	const OuterRows *outer;
	Row **rows;
	uint8 *marks;
	uint8 refused;
	Size bytes;
	uint32 done, end;
	bool is_noisy; /* the row in hand has raised a notice */
} Run;

Computer *
computer_create(Computations what, EState *estate)
{
	Computer *computer = palloc(sizeof(Computer));

	*computer = (Computer){what, estate, CreateExprContext(estate), CurrentMemoryContext,
						   .rows = scratch_make()};
	return computer;
}

static ParamExecData *
param_of(const Computer *computer, int value)
{
	return &computer->estate
				->es_param_exec_vals[list_nth_node(Param, computer->what.params, value)->paramid];
}

/* The outer row's own values come first.  They outlast these rows, so only their Datums are kept.
 */
static void
store_open(Computer *computer, int own)
{
	MemoryContext before = MemoryContextSwitchTo(computer->memory);
	int count = own + list_length(computer->what.params);
	TupleDesc descriptor = CreateTemplateTupleDesc(count);
	List *columns = NIL;

	computer->bindings = palloc(count * sizeof(OuterParam));
	for (int i = 0; i < count; i++)
	{
		Oid type =
			i < own ? INTERNALOID : list_nth_node(Param, computer->what.params, i - own)->paramtype;

		TupleDescInitEntry(descriptor, (AttrNumber) (i + 1), NULL, type, -1, 0);
		computer->bindings[i] = (OuterParam){i < own ? NULL : param_of(computer, i - own), i};
		columns = lappend_int(columns, i + 1);
	}
	computer->slot = ExecInitExtraTupleSlot(computer->estate, descriptor, &TTSOpsVirtual);
	slot_filled(computer->slot, computer->slot->tts_tid);
	rows_init(&computer->store, descriptor, columns);
	MemoryContextSwitchTo(before);
}

static void
values_bind(void *argument)
{
	const Computer *computer = argument;
	ListCell *cell;

	ResetExprContext(computer->context);
	foreach(cell, computer->what.values)
	{
		ParamExecData *param = param_of(computer, foreach_current_index(cell));

		param->value = ExecEvalExprSwitchContext(lfirst(cell), computer->context, &param->isnull);
	}
}

static Row *
row_compute(Computer *computer, const OuterRows *outer, uint32 place)
{
	TupleTableSlot *slot = computer->slot;
	Row *row;

	outer_row_bind(outer, place);
	values_bind(computer);
	for (int i = 0; i < computer->store.column_count; i++)
	{
		slot->tts_values[i] = computer->bindings[i].param->value;
		slot->tts_isnull[i] = computer->bindings[i].param->isnull;
	}
	row = rows_add(&computer->store, slot);
	row->size_class = Max(row->size_class, outer->rows[place]->size_class);
	return row;
}

static bool
is_too_noisy(const Computer *computer)
{
	return computer->rows_noisy >= NOTICES_TO_JUDGE &&
		   computer->rows_noisy * ROWS_A_NOTICE > computer->rows_tried;
}

static void
rows_compute(void *argument)
{
	Run *run = argument;
	Computer *computer = run->computer;

	for (; run->done < run->end && computer->store.bytes <= run->bytes && !computer->has_stopped;
		 run->done++)
	{
		uint32 place = run->done;

		run->rows[place] = NULL;
		if (run->marks[place] != 0)
			continue;
		CHECK_FOR_INTERRUPTS();
		outer_rows_prefetch(run->outer, place, run->end);
		run->rows[place] = row_compute(computer, run->outer, place);
		computer->rows_tried++;
		if (!run->is_noisy)
			continue;
		run->is_noisy = false;
		run->marks[place] = run->refused;
		computer->rows_noisy++;
		computer->has_stopped = is_too_noisy(computer);
	}
}

/* The stock scan would run them now.  They run only once, so they cannot be tried or muted. */
static void
init_plans_run(const Computer *computer)
{
	ListCell *cell;

	foreach(cell, computer->what.reads)
	{
		SubPlanState *plan = computer->estate->es_param_exec_vals[lfirst_int(cell)].execPlan;

		if (plan != NULL)
			ExecSetParamPlan(plan, computer->context);
	}
}

static void
rows_try(void *argument)
{
	Run *run = argument;

	if (attempt(rows_compute, run))
		return;
	run->computer->has_stopped = true;
	FreeExprContext(run->computer->context, false);
	run->computer->context = NULL;
	if (run->done == 0)
		run->marks[run->done++] = run->refused;
}

uint32
computer_run(Computer *computer, OuterRows *outer, uint32 count, uint8 *marks, uint8 refused,
			 ComputeOptions options)
{
	Row **rows = scratch_reserve(&computer->rows, count * sizeof(Row *));
	Run run = {computer, outer, rows, marks, refused, options.bytes, .end = count};
	uint64 tried = computer->rows_tried;
	double began = clock_seconds();

	Assert(count > 0 && !computer->has_stopped && (computer->what.may_try || !options.tries));
	if (computer->slot == NULL)
		store_open(computer, outer->param_count);
	for (int i = 0; i < outer->param_count; i++)
		computer->bindings[i].param = outer->params[i].param;
	rows_reset(&computer->store);
	if (options.tries)
	{
		init_plans_run(computer);
		muted_run(rows_try, &run, &run.is_noisy);
	}
	else
		rows_compute(&run);
	computer->seconds_each =
		(clock_seconds() - began) / (double) Max(computer->rows_tried - tried, 1);
	*outer = (OuterRows){&computer->store, rows, computer->bindings, computer->store.column_count};
	return run.done;
}

void
computer_bind(Computer *computer)
{
	bool dropped = false;

	Assert(!computer->has_stopped);
	if (computer->what.may_try)
	{
		init_plans_run(computer);
		muted_run(values_bind, computer, &dropped);
	}
	else
		values_bind(computer);
}
