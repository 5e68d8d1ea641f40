#include "postgres.h"

#include "executor/execExpr.h"
#include "executor/executor.h"

#include "refine/primer.h"

FmgrInfo *
filter_find_call(ExprState *filter, Oid function)
{
	FmgrInfo *call = NULL;
	int count = 0;

	for (int i = 0; filter != NULL && i < filter->steps_len; i++)
	{
		ExprEvalStep *step = &filter->steps[i];
		ExprEvalOp op = ExecEvalStepOp(filter, step);

		if (op >= EEOP_FUNCEXPR && op <= EEOP_FUNCEXPR_STRICT_FUSAGE &&
			step->d.func.finfo->fn_oid == function)
		{
			call = step->d.func.finfo;
			count++;
		}
	}
	return count == 1 ? call : NULL;
}

void
primer_run(const Primer *primer, bool inner, ExprContext *context)
{
	MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	int argument = inner ? primer->inner : 1 - primer->inner;
	bool null = false;
	Datum shape = inner ? context->ecxt_scantuple->tts_values[primer->column - 1]
						: ExecEvalExpr(primer->outer, context, &null);
	Datum dummy;

	Assert(!null && predicate_prepares(primer->function->predicate, argument));
	dummy = primer->function->readers[argument]->dummy(shape, primer->function->predicate !=
																  PREDICATE_INTERSECTS);
	++*primer->calls;
	FunctionCall2(primer->call, argument == 0 ? shape : dummy, argument == 0 ? dummy : shape);
	MemoryContextSwitchTo(before);
}
