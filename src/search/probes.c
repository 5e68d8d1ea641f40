#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "search/probes.h"

static int
clause_count(const Clauses *clauses)
{
	return clauses->condition_count + (clauses->order != NULL);
}

static const WindowFunction *
window_call_of(const Column *column, const FuncExpr *call)
{
	const WindowFunction *window;
	ListCell *cell;

	if (!IsA(call, FuncExpr) || list_length(call->args) != 2)
		return NULL;
	foreach(cell, call->args)
		if (!IsA(lfirst(cell), Param) && !IsA(lfirst(cell), Const))
			return NULL;
	window = window_function(call->funcid);
	return window != NULL && window->opclass == column->opclass ? window : NULL;
}

static void
clause_read(ProbeMaker *maker, int place, const OpExpr *expression, PlanState *parent)
{
	Clauses *clauses = &maker->clauses;
	AttrNumber number = linitial_node(Var, expression->args)->varattno;
	const Column *column = &clauses->layout->columns[number - 1];
	ClauseOperand *operand = &maker->operands[place];
	bool orders = place == clauses->condition_count;
	int strategy;
	Oid key_type, operand_type;

	get_op_opfamily_properties(expression->opno, column->family, orders, &strategy, &key_type,
							   &operand_type);
	ScanKeyEntryInitialize(&clauses->keys[place], orders ? SK_ORDER_BY : 0, number,
						   (StrategyNumber) strategy, operand_type, expression->inputcollid,
						   expression->opfuncid, 0);
	clauses->all[place].op = (orders ? column_distance : column_operator)(column, expression->opno);
	operand->toastable = TypeIsToastable(operand_type);
	if (clauses->all[place].op != NULL)
		operand->window = window_call_of(column, lsecond(expression->args));
	if (operand->window != NULL)
	{
		List *given = lsecond_node(FuncExpr, expression->args)->args;

		operand->window_value = ExecInitExpr(linitial(given), parent);
		operand->window_distance = ExecInitExpr(lsecond(given), parent);
	}
}

bool
probe_maker_init(ProbeMaker *maker, const ProbeSpec *spec, PlanState *parent)
{
	int conditions = list_length(spec->conditions);
	Clauses *clauses = &maker->clauses;
	Scratch scratch = scratch_make();
	ListCell *cell;

	*maker = (ProbeMaker){
		.clauses = {.layout = spec->layout,
					.condition_count = conditions,
					.all = palloc0((conditions + 1) * sizeof(Clause)),
					.keys = palloc((conditions + 1) * sizeof(ScanKeyData))},
		.operands = palloc0((conditions + 1) * sizeof(ClauseOperand)),
		.guard = spec->guard,
		.computer = spec->computer,
		.context = CreateExprContext(parent->state),
	};
	maker->boxes = maker->kinds = maker->memos = maker->bounds = maker->pair_counts = scratch;
	foreach(cell, spec->conditions)
		clause_read(maker, foreach_current_index(cell), lfirst(cell), parent);
	if (spec->order != NULL)
	{
		clauses->order = &clauses->all[conditions];
		clause_read(maker, conditions, spec->order, parent);
	}
	for (int i = 0; i < clause_count(clauses); i++)
		maker->operands[i].value = spec->operands[i];
	if ((spec->order != NULL ? clauses->order : clauses->all)->op == NULL)
		return false;
	clauses_prepare(clauses, spec->index, spec->windowed);
	if (clauses->has_memos)
		maker->memo_memory =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist memos", ALLOCSET_DEFAULT_SIZES);
	return true;
}

void
probe_bind(ProbeMaker *maker, const OuterRows *outer, uint32 probe)
{
	MemoryContext before = MemoryContextSwitchTo(maker->context->ecxt_per_tuple_memory);

	ResetExprContext(maker->context);
	outer_row_bind(outer, probe);
	for (int i = 0; i < clause_count(&maker->clauses); i++)
	{
		ScanKey key = &maker->clauses.keys[i];
		bool null;

		key->sk_argument = ExecEvalExpr(maker->operands[i].value, maker->context, &null);
		Assert(!null);
		if (maker->operands[i].toastable)
			key->sk_argument = PointerGetDatum(PG_DETOAST_DATUM(key->sk_argument));
	}
	MemoryContextSwitchTo(before);
}

static inline bool
window_shape(const ProbeMaker *maker, const ClauseOperand *operand, GgShape *shape)
{
	bool no_value, no_distance;
	Datum value, distance;

	if (operand->window == NULL)
		return false;
	value = ExecEvalExpr(operand->window_value, maker->context, &no_value);
	distance = ExecEvalExpr(operand->window_distance, maker->context, &no_distance);
	shape_clear(shape, GG_PLANE);
	return !no_value && !no_distance &&
		   operand->window->box(value, DatumGetFloat8(distance), &shape->box);
}

/*
 * Makes the probe of the row that is bound, and its two memos if they are wanted.  Every known
 * operator must accept its operand, or else its support function might raise an error.
 */
static ProbeKind
probe_make(const ProbeMaker *maker, GgBox *probe, const void **memos)
{
	const Clauses *clauses = &maker->clauses;
	bool any_null = false, accepted = true;
	GgShape shape;

	if (maker->guard != NULL && !ExecQual(maker->guard, maker->context))
		return PROBE_STOCK;
	probe_begin(clauses, probe);
	for (int i = 0, count = clause_count(clauses); i < count; i++)
	{
		const Clause *clause = &clauses->all[i];
		bool null;
		Datum operand;

		if (accepted && window_shape(maker, &maker->operands[i], &shape))
		{
			probe_add(clauses, clause, &shape, probe);
			continue;
		}
		operand = ExecEvalExpr(maker->operands[i].value, maker->context, &null);
		any_null |= null && clause != clauses->order;
		accepted &= !null;
		if (!accepted || clause->op == NULL)
			continue;
		shape_clear(&shape, clause->column->opclass->family);
		accepted = clause->op->probe(&clause->column->info, operand, &shape) &&
				   (i == 0 || !(shape.flags & GG_SHAPE_NEEDS_MEMO));
		if (accepted)
			probe_add(clauses, clause, &shape, probe);
		if (accepted && memos != NULL && shape.memo != NULL && (i == 0 || clause == clauses->order))
			memos[clause == clauses->order] =
				memcpy(MemoryContextAlloc(maker->memo_memory, shape.memo_size), shape.memo,
					   shape.memo_size);
	}
	return any_null ? PROBE_NULL : accepted ? PROBE_BATCHED : PROBE_STOCK;
}

ProbeKind
probe_make_one(ProbeMaker *maker, GgBox *probe)
{
	Assert(maker->clauses.layout->plane != NULL && maker->clauses.order == NULL);
	return probe_make(maker, probe, NULL);
}

/* A probe of one or two boxes is counted with its outer row, and a larger one has a budget. */
static ProbeBatch
batch_reserve(ProbeMaker *maker, OuterRows outer, uint32 count, const ProbeOptions *options)
{
	bool counts_pairs = options->has_pair_counts || (maker->clauses.query.flags & GG_REGIONS);
	Size stride = clauses_probe_boxes(&maker->clauses);
	Size bytes =
		stride * sizeof(GgBox) + options->bytes_beside + (counts_pairs ? sizeof(GgPairCounts) : 0);
	ProbeBatch batch = {outer, count, (uint32) stride};

	if (bytes > sizeof(GgBox[2]))
		batch.count = count = (uint32) Min(count, options->bytes / bytes + 1);
	batch.boxes = scratch_reserve(&maker->boxes, count * stride * sizeof(GgBox));
	batch.kinds = scratch_reserve(&maker->kinds, count);
	if (options->has_bounds)
		batch.bounds = scratch_reserve(&maker->bounds, count * sizeof(float));
	if (counts_pairs)
		batch.pair_counts = scratch_reserve(&maker->pair_counts, count * sizeof(GgPairCounts));
	if (maker->clauses.has_memos)
	{
		batch.memos = scratch_reserve(&maker->memos, count * sizeof(void *[2]));
		MemoryContextReset(maker->memo_memory);
	}
	return batch;
}

/* Nothing is computed for a row that fails the guard. */
static void
values_compute(const ProbeMaker *maker, ProbeBatch *batch, const ProbeOptions *options)
{
	for (uint32 i = 0; maker->guard != NULL && i < batch->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(maker->context);
		outer_row_bind(&batch->outer, i);
		if (batch->kinds[i] == PROBE_BATCHED && !ExecQual(maker->guard, maker->context))
			batch->kinds[i] = PROBE_STOCK;
	}
	StaticAssertStmt(PROBE_BATCHED == 0, "computer_run() passes over the rows with other marks");
	batch->count = computer_run(maker->computer, &batch->outer, batch->count, batch->kinds,
								PROBE_STOCK, (ComputeOptions){options->bytes, options->tries});
}

ProbeBatch
probes_make(ProbeMaker *maker, OuterRows outer, uint32 count, const ProbeOptions *options)
{
	ProbeBatch batch = batch_reserve(maker, outer, count, options);
	MemoryContext before;

	memset(batch.kinds, PROBE_BATCHED, batch.count);
	if (options->marks_repeats)
		outer_rows_mark_repeats(&outer, batch.count, batch.kinds, PROBE_REPEAT);
	if (maker->computer != NULL)
		values_compute(maker, &batch, options);
	before = MemoryContextSwitchTo(maker->context->ecxt_per_tuple_memory);
	for (Size i = 0; i < batch.count; i++)
	{
		if (batch.kinds[i] != PROBE_BATCHED)
			continue;
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(maker->context);
		outer_rows_prefetch(&batch.outer, (uint32) i, batch.count);
		outer_row_bind(&batch.outer, (uint32) i);
		batch.kinds[i] = probe_make(maker, &batch.boxes[i * batch.stride],
									batch.memos != NULL ? &batch.memos[2 * i] : NULL);
	}
	ResetExprContext(maker->context);
	MemoryContextSwitchTo(before);
	return batch;
}

ProbeBatch
probe_batch_part(const ProbeBatch *batch, uint32 first, uint32 count)
{
	ProbeBatch part = *batch;

	Assert(first + count <= batch->count);
	part.count = count;
	part.outer.rows += first;
	part.boxes += (Size) first * batch->stride;
	part.kinds += first;
	if (part.memos != NULL)
		part.memos += 2 * (Size) first;
	if (part.bounds != NULL)
		part.bounds += first;
	if (part.pair_counts != NULL)
		part.pair_counts += first;
	return part;
}
