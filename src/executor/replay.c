/* The replay node: returns the matches of the row that the join is at. */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "engine/clock.h"
#include "executor/replay.h"

#define PREFETCH_MATCHES 8

/* A rescan costs more than the search did, and an inner join needs none for these rows. */
static uint32
rows_skip(void *replay, uint32 from)
{
	Replay *node = replay;
	uint32 row = from;

	if (node->batch != node->lookahead->batch)
		return from;
	while (row < node->run_end && node->ranges[row].next >= node->ranges[row].end &&
		   node->kinds[row] != PROBE_STOCK)
		row++;
	node->counts.of[COUNT_PROBES] += row - from;
	return row;
}

static void
replay_begin(CustomScanState *state, EState *estate, int flags)
{
	Replay *node = (Replay *) state;
	List *private = ((CustomScan *) state->ss.ps.plan)->custom_private;
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;

	/* Not as the outer child, to which every rescan would pass on the changed parameters. */
	node->stock = ExecInitNode(outerPlan(state->ss.ps.plan), estate, flags);
	state->custom_ps = list_make1(node->stock);

	node->lookahead = (LookAhead *) DatumGetPointer(
		estate->es_param_exec_vals[intVal(list_nth(private, REPLAY_LINK))].value);
	if (boolVal(list_nth(private, REPLAY_IS_INNER)))
	{
		node->lookahead->skip = rows_skip;
		node->lookahead->replay = node;
	}
	node->recheck = ExecInitQual(list_nth(private, REPLAY_RECHECK), &state->ss.ps);
	node->reads_all = boolVal(list_nth(private, REPLAY_READS_ALL));
	rows_init(&node->store, slot->tts_tupleDescriptor, list_nth(private, REPLAY_COLUMNS));
	slot_blank(slot);
	slot->tts_tableOid = RelationGetRelid(state->ss.ss_currentRelation);
}

static bool
batch_is_stock(const Replay *node)
{
	return node->stock_batch == node->lookahead->batch;
}

static void
replay_position(Replay *node)
{
	uint32 probe = node->lookahead->next - 1;
	bool searched = (node->batch == node->lookahead->batch && probe < node->run_end) ||
					(node->lookahead->batched && !batch_is_stock(node) && probes_search(node));

	node->counts.of[COUNT_PROBES]++;
	if (searched && node->kinds[probe] != PROBE_STOCK)
	{
		node->position = AT_MATCHES;
		node->left = node->ranges[probe];
	}
	else
	{
		node->position = AT_STOCK;
		node->counts.of[COUNT_STOCK_PROBES]++;
		node->stock_slice.load.of[TERM_PROBES] += batch_is_stock(node);
		ExecReScan(node->stock);
	}
}

/* The join expects a virtual slot. */
static pg_noinline TupleTableSlot *
stock_next(Replay *node)
{
	double began = batch_is_stock(node) ? clock_seconds() : 0;
	TupleTableSlot *from = ExecProcNode(node->stock);
	TupleTableSlot *to = ExecClearTuple(node->css.ss.ps.ps_ResultTupleSlot);

	if (batch_is_stock(node))
		node->stock_slice.seconds += clock_seconds() - began;
	if (TupIsNull(from))
		return NULL;
	slot_getallattrs(from);
	memcpy(to->tts_values, from->tts_values, from->tts_nvalid * sizeof(Datum));
	memcpy(to->tts_isnull, from->tts_isnull, from->tts_nvalid * sizeof(bool));
	return ExecStoreVirtualTuple(to);
}

static pg_noinline bool
unread_match_load(Replay *node, const Match *match)
{
	TupleTableSlot *from = heap_read_row(node->reader, match->block, match->offset);
	TupleTableSlot *to = node->css.ss.ss_ScanTupleSlot;

	if (from == NULL)
		return false;
	pgstat_count_heap_fetch(node->spec.index);
	ExecClearTuple(to);
	slot_blank(to);
	slot_getsomeattrs(from, node->store.deformed);
	for (int i = 0; i < node->store.column_count; i++)
	{
		int index = node->store.columns[i].index;

		to->tts_values[index] = from->tts_values[index];
		to->tts_isnull[index] = from->tts_isnull[index];
	}
	to->tts_tid = from->tts_tid;
	ExecStoreVirtualTuple(to);
	return true;
}

bool
replay_accepts(Replay *node, uint16 flags)
{
	PlanState *state = &node->css.ss.ps;
	ExprContext *context = state->ps_ExprContext;

	ResetExprContext(context);
	context->ecxt_scantuple = node->css.ss.ss_ScanTupleSlot;
	if (flags & MATCH_PASSED)
		return true;
	if ((flags & HIT_RECHECK) && !ExecQual(node->recheck, context))
	{
		InstrCountFiltered2(node, 1);
		return false;
	}
	if (!ExecQual(state->qual, context))
	{
		InstrCountFiltered1(node, 1);
		return false;
	}
	return true;
}

static TupleTableSlot *
replay_next(CustomScanState *state)
{
	Replay *node = (Replay *) state;
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;

	if (node->position == AT_START)
		replay_position(node);
	if (node->position == AT_STOCK)
		return stock_next(node);

	while (node->left.next < node->left.end)
	{
		const Match *match = &node->matches[node->left.next++];

		CHECK_FOR_INTERRUPTS();
		if (node->left.next + PREFETCH_MATCHES < node->match_count)
			__builtin_prefetch(match[PREFETCH_MATCHES].row);
		if (match->row != NULL)
			row_load(&node->store, match->row, slot);
		else if (!unread_match_load(node, match))
			continue;
		if (replay_accepts(node, match->flags))
			return state->ss.ps.ps_ProjInfo != NULL ? ExecProject(state->ss.ps.ps_ProjInfo) : slot;
	}
	return NULL;
}

static void
replay_rescan(CustomScanState *state)
{
	((Replay *) state)->position = AT_START;
}

static void
replay_end(CustomScanState *state)
{
	Replay *node = (Replay *) state;

	stock_slice_end(node);
	counts_publish(node);
	if (node->search != NULL)
	{
		search_end(node->search);
		heap_reader_end(node->reader);
	}
	if (node->spec.index != NULL)
		index_close(node->spec.index, NoLock);
	ExecEndNode(node->stock);
}

static Node *
replay_create(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "GpuGistReplay",
		.BeginCustomScan = replay_begin,
		.ExecCustomScan = replay_next,
		.EndCustomScan = replay_end,
		.ReScanCustomScan = replay_rescan,
		.EstimateDSMCustomScan = replay_shared_size,
		.InitializeDSMCustomScan = replay_shared_init,
		.InitializeWorkerCustomScan = replay_shared_attach,
		.ShutdownCustomScan = replay_shutdown,
		.ExplainCustomScan = replay_explain,
	};
	Replay *node = (Replay *) newNode(sizeof(Replay), T_CustomScanState);

	node->css.methods = &methods;
	return (Node *) node;
}

const CustomScanMethods replay_methods = {"GpuGistReplay", replay_create};
