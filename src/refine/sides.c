#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "refine/sides.h"

/* Small inner geometries are tested before they have left the processor's cache. */
#define MOST_INNER_ARENA_BYTES (1 << 20)

void
sides_init(Sides *sides, const SidesOptions *options)
{
	uint64 *built = &options->counts->polygons_indexed;
	const Expr *outer = options->outer.value->expr;

	*sides = (Sides){
		.options = *options,
		.memory = CurrentMemoryContext,
		.outer = {options->outer,
				  options->context,
				  options->key_srid,
				  {options->outer_cache, options->outer_reader, built,
				   !options->outer_is_computed && (IsA(outer, Param) || IsA(outer, Const))},
				  pack_arena_make(),
				  options->packed_bytes,
				  scratch_make()},
		.inner = {options->inner_cache, options->inner_reader, built, true},
		.inner_arena = pack_arena_make(),
		.arena_limit = Min(options->packed_bytes, MOST_INNER_ARENA_BYTES),
	};
}

PairJob *
sides_job_create(Sides *sides, JobKind kind)
{
	const SidesOptions *options = &sides->options;
	MemoryContext before = MemoryContextSwitchTo(sides->memory);

	sides->jobs[kind] =
		pair_job_create(kind, pair_job_room(options->job_bytes), options->index, options->counts);
	MemoryContextSwitchTo(before);
	return sides->jobs[kind];
}

/* Most small shapes have one pair, and fresh memory to keep them in costs as much as packing. */
const GgGeometry *
sides_pack_outer_shape(Sides *sides, Operand *outer)
{
	bool keeps = outer->is_large || outer->is_readable;
	const GgGeometry *packed;

	operand_pack(outer, keeps ? &sides->outer.arena : &sides->inner_arena, &sides->outer.holder);
	packed = outer->packed;
	outer->packed = keeps ? packed : NULL;
	return packed;
}

/* The expression was evaluated for this row when that was indexed, so it raises no error now. */
Datum
sides_compute_inner(const Sides *sides, const Row *row, bool *null)
{
	const InnerArgument *argument = &sides->options.inner;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(argument->context);
	row_load(argument->rows, row, argument->context->ecxt_scantuple);
	return ExecEvalExprSwitchContext(argument->computed, argument->context, null);
}

void
sides_flush(Sides *sides)
{
	for (JobKind kind = JOB_REFINE; kind < JOB_KINDS; kind++)
		if (sides->jobs[kind] != NULL)
			pair_job_run(sides->jobs[kind]);
	prepared_release(&sides->inner);
	pack_arena_reset(&sides->inner_arena);
}

void
sides_clear_inner(Sides *sides, Operand *inner)
{
	sides_flush(sides);
	inner->packed = NULL;
	if (inner->kind != VALUE_POINT)
		inner->edges = NULL;
}

void
sides_reserve_inner(Sides *sides, Operand *inner, PreparedForm form)
{
	CHECK_FOR_INTERRUPTS();
	if (!prepared_lacks_room(&sides->inner, inner->value, form))
		return;
	sides_clear_inner(sides, inner);
	prepared_cache_trim(sides->inner.cache);
}
