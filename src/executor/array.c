#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"

#include "executor/array.h"
#include "executor/bitmap_sink.h"

/* Searches for the elements in the buffer, and adds those that it could not to `rest`. */
static void
batch_search(const Feed *feed, BatchJoin *join, Sink *sink, ArrayBuildState *rest)
{
	OuterBuffer *buffer = feed->buffer;
	const ProbeBatch *probes = &join->sub_batch.request.probes;

	for (uint32 first = 0, count; first < buffer->count; first += count)
	{
		bool searched;

		buffer->next = first + 1;
		searched = join_search(join, feed, sink);
		count = searched ? probes->count : buffer->count - first;
		for (uint32 i = 0; i < count; i++)
		{
			if (searched && !join_refuses_probe(join, probes->kinds[i]))
				continue;
			counters_add_stock_probes(&join->counts, join->refusal, 1);
			accumArrayResult(rest, buffer->rows[first + i]->values[0], false, rest->element_type,
							 rest->mcontext);
		}
	}
	join->counts.of[COUNT_PROBES] += buffer->count;
}

/* Returns the elements that are left, in `memory`.  NULL ones match nothing. */
static ArrayBuildState *
elements_search(const ArrayScan *scan, BatchJoin *join, Sink *sink, ArrayType *array,
				MemoryContext memory)
{
	OuterBuffer *buffer = scan->feed->buffer;
	TupleTableSlot *slot = scan->slot;
	ArrayBuildState *rest = initArrayResult(ARR_ELEMTYPE(array), memory, false);
	ArrayIterator elements = array_create_iterator(array, 0, NULL);

	buffer_rescan(buffer);
	buffer->rows_expected = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	while (!buffer->exhausted)
	{
		uint32 size = buffer_begin_batch(buffer);

		while (buffer->count < Max(size, 1))
		{
			CHECK_FOR_INTERRUPTS();
			buffer->exhausted = !array_iterate(elements, slot->tts_values, slot->tts_isnull);
			if (buffer->exhausted || (!slot->tts_isnull[0] && !buffer_add(buffer, slot)))
				break;
		}
		batch_search(scan->feed, join, sink, rest);
	}
	array_free_iterator(elements);
	return rest;
}

void
array_search(ArrayScan *scan, BatchJoin *join)
{
	EState *estate = join->scan->ps.state;
	ExprContext *context = join->scan->ps.ps_ExprContext;
	ParamExecData *param = &estate->es_param_exec_vals[join->spec->array.rest->paramid];
	MemoryContext memory = context->ecxt_per_tuple_memory, before;
	ArrayBuildState *rest;
	ArrayType *array;
	BitmapSink sink;

	ResetExprContext(context);
	param->value = ExecEvalExprSwitchContext(scan->value, context, &param->isnull);
	if (param->isnull || estate->es_epq_active != NULL)
	{
		stock_rescan(&join->stock, join->pipeline, 0, false);
		return;
	}
	before = MemoryContextSwitchTo(memory);
	array = DatumGetArrayTypeP(param->value);
	MemoryContextSwitchTo(before);

	/* A bitmap is made whole for its first row, so every element is wanted. */
	if (scan->feed == NULL)
		scan->feed =
			feed_create_private(estate, DEMAND_ALL, join->spec->array.element, &scan->slot);
	sink = bitmap_sink_make(&join->counts);
	rest = elements_search(scan, join, &sink.sink, array, memory);
	param->value =
		makeMdArrayResult(rest, rest->nelems > 0, &rest->nelems, (int[]){1}, memory, false);
	stock_rescan(&join->stock, join->pipeline, rest->nelems,
				 stock_has_current_row(&join->stock, scan->feed->buffer));
	/* The heap scan takes the bitmap for its first row, which comes next, and frees it. */
	castNode(BitmapIndexScanState, outerPlanState(join->stock.plan))->biss_result = sink.bitmap;
}
