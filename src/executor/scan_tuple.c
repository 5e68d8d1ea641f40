#include "postgres.h"

#include "catalog/index.h"
#include "pgstat.h"
#include "utils/rel.h"

#include "executor/scan_tuple.h"

void
scan_tuple_init(ScanTuple *tuple, ScanState *scan, const JoinSpec *spec, StageClock *clock)
{
	*tuple = (ScanTuple){
		.scan = scan,
		.clock = clock,
		.slot = scan->ss_ScanTupleSlot,
		.context = scan->ps.ps_ExprContext,
		.table = RelationGetRelid(scan->ss_currentRelation),
		.recheck = ExecInitQual(spec->recheck, &scan->ps),
		.is_key = spec->index_only && spec->columns != NIL,
	};
	rows_init(&tuple->layout, tuple->slot->tts_tupleDescriptor, spec->columns);
	slot_blank(tuple->slot);
	tuple->slot->tts_tableOid = tuple->table;
}

void
scan_tuple_attach(ScanTuple *tuple, Relation index, HeapReader *reader, ExprState *rest,
				  const Primer *primer)
{
	tuple->index = index;
	tuple->reader = reader;
	tuple->rest = rest;
	tuple->primer = primer;
}

void
scan_tuple_end(ScanTuple *tuple)
{
	if (tuple->key_state != NULL)
		FreeExecutorState(tuple->key_state);
}

/* The row of an index-only scan is its key, which must be made again from the heap row. */
static void
key_load(ScanTuple *tuple, TupleTableSlot *from)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	if (tuple->key_state == NULL)
	{
		tuple->key_state = CreateExecutorState();
		tuple->index_info = BuildIndexInfo(tuple->index);
	}
	ResetPerTupleExprContext(tuple->key_state);
	GetPerTupleExprContext(tuple->key_state)->ecxt_scantuple = from;
	FormIndexDatum(tuple->index_info, from, tuple->key_state, values, nulls);
	slot_reclaim(tuple->slot);
	tuple->slot->tts_values[0] = values[0];
	tuple->slot->tts_isnull[0] = nulls[0];
	slot_filled(tuple->slot, from->tts_tid);
}

bool
scan_tuple_read(ScanTuple *tuple, const Match *match)
{
	TupleTableSlot *from;

	TIMED(tuple->clock, TIME_FETCH,
		  from = heap_read_row(tuple->reader, match->block, match->offset));
	if (from == NULL)
		return false;
	pgstat_count_heap_fetch(tuple->index);
	if (tuple->is_key)
		key_load(tuple, from);
	else
		columns_pass(&tuple->layout, from, tuple->slot);
	return true;
}
