/*
 * `key op ANY (array)`: the elements are the batch.
 *
 * PostgreSQL's bitmap scan stays, and does all of the heap's part.  Its index scan is handed a
 * bitmap that already holds our hits, and an array of just the elements that we could not search
 * for.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "executor/replay.h"

void
array_gather(void *replay, uint32 first)
{
	Replay *node = replay;
	const HitList *found = &node->search->found;

	for (uint32 i = first; i < found->count; i++)
	{
		const GgHit *hit = &found->hits[i];
		bool exact = hit->entry & (GG_HIT_DOUBTFUL | HIT_RECHECK);
		ItemPointerData tid;

		CHECK_FOR_INTERRUPTS();
		ItemPointerSet(&tid, hit->block, hit->offset);
		tbm_add_tuples(node->bitmap, &tid, 1, hit->entry & HIT_RECHECK);
		node->counts.of[exact ? COUNT_EXACT_PAIRS : COUNT_KERNEL_PAIRS]++;
	}
}

static void
batch_search(Replay *node, ArrayBuildState *rest)
{
	LookAhead *from = node->feed->from;
	uint32 done = 0;

	for (from->next = 1; done < from->count; from->next = done + 1)
	{
		bool searched = from->batched && replay_may_search(node) && probes_search(node);

		for (uint32 end = searched ? node->run_end : from->count; done < end; done++)
			if (!searched || node->kinds[done] == PROBE_STOCK)
				accumArrayResult(rest, from->rows[done]->values[0], false, rest->element_type,
								 rest->mcontext);
	}
	node->counts.of[COUNT_PROBES] += from->count;
}

/* Returns the elements that are left, in `memory`.  NULL ones match nothing. */
static Datum
elements_search(Replay *node, ArrayType *array, MemoryContext memory)
{
	LookAhead *from = node->feed->from;
	TupleTableSlot *slot = from->css.ss.ss_ScanTupleSlot;
	ArrayBuildState *rest = initArrayResult(ARR_ELEMTYPE(array), memory, false);
	ArrayIterator elements = array_create_iterator(array, 0, NULL);

	from->rows_expected = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	from->rows_read = 0;
	for (from->exhausted = false; !from->exhausted;)
	{
		uint32 size = batch_begin(from);

		slot_filled(slot, slot->tts_tid);
		while (from->count < Max(size, 1))
		{
			CHECK_FOR_INTERRUPTS();
			from->exhausted = !array_iterate(elements, slot->tts_values, slot->tts_isnull);
			if (from->exhausted || (!slot->tts_isnull[0] && !batch_add(from, slot)))
				break;
		}
		batch_search(node, rest);
	}
	array_free_iterator(elements);
	node->counts.of[COUNT_STOCK_PROBES] += rest->nelems;
	if (node->stock_slice.began > 0)
		node->stock_slice.load.of[TERM_PROBES] = rest->nelems;
	return makeMdArrayResult(rest, rest->nelems > 0, &rest->nelems, (int[]){1}, memory, false);
}

void
array_search(Replay *node)
{
	EState *estate = node->css.ss.ps.state;
	ExprContext *context = node->css.ss.ps.ps_ExprContext;
	List *parts = replay_private(node, REPLAY_ARRAY);
	ParamExecData *rest =
		&estate->es_param_exec_vals[list_nth_node(Param, parts, ARRAY_REST)->paramid];

	/* A bitmap is made whole for its first row. */
	if (node->feed == NULL)
		node->feed = feed_create_private(estate, DEMAND_ALL, list_nth(parts, ARRAY_ELEMENT));
	ResetExprContext(context);
	rest->value = ExecEvalExprSwitchContext(node->array, context, &rest->isnull);
	if (!rest->isnull && estate->es_epq_active == NULL)
	{
		MemoryContext before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		ArrayType *array = DatumGetArrayTypeP(rest->value);

		MemoryContextSwitchTo(before);
		node->bitmap = tbm_create(work_mem * (Size) 1024, NULL);
		rest->value = elements_search(node, array, context->ecxt_per_tuple_memory);
	}
	ExecReScan(node->stock);
	/* The heap scan takes it for its first row, which comes next, and frees it. */
	castNode(BitmapIndexScanState, outerPlanState(node->stock))->biss_result = node->bitmap;
	node->bitmap = NULL;
}
