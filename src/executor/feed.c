/*
 * Reading ahead must not show.  Where every row will be wanted, it cannot.  Elsewhere rows are
 * batched only if taking them early can neither fail nor take a lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "executor/budget.h"
#include "executor/demand.h"
#include "executor/feed.h"

#define FIRST_ROW_ROOM 64

static Feed *
feed_create(OuterBuffer *buffer, const FeedSpec *spec)
{
	ParamExecData *params = buffer->estate->es_param_exec_vals;
	int count = list_length(spec->params);
	Feed *feed = palloc(sizeof(Feed) + count * sizeof(OuterParam));

	*feed = (Feed){buffer, spec->link != NO_FEED ? &params[spec->link] : NULL, spec->certain,
				   spec->of_join, count};
	for (int i = 0; i < count; i++)
		feed->params[i] = (OuterParam){&params[list_nth_int(spec->params, i)],
									   rows_column(&buffer->store, list_nth_int(spec->columns, i))};
	return feed;
}

void
buffer_init(OuterBuffer *buffer, const LookAheadSpec *spec, EState *estate, TupleDesc descriptor)
{
	ListCell *cell;

	*buffer = (OuterBuffer){spec, estate, .rows = palloc(FIRST_ROW_ROOM * sizeof(Row *)),
							.room = FIRST_ROW_ROOM};
	rows_init(&buffer->store, descriptor, spec->columns);
	foreach(cell, spec->feeds)
		buffer->feeds = lappend(buffer->feeds, feed_create(buffer, lfirst(cell)));
}

Feed *
feed_create_private(EState *estate, Demand demand, const Param *element, TupleTableSlot **slot)
{
	OuterBuffer *buffer = palloc(sizeof(OuterBuffer));
	LookAheadSpec *spec = lookahead_spec_make();
	FeedSpec feed = {.link = NO_FEED, .certain = true, .of_join = true};
	List *entries = NIL;

	spec->demand = demand;
	spec->generous = demand == DEMAND_SOME; /* the planner leaves a lone scan with a low limit */
	spec->quiet = true;
	spec->replay_count = 1;
	if (element != NULL)
	{
		entries = list_make1(makeTargetEntry((Expr *) element, 1, NULL, false));
		spec->columns = feed.columns = list_make1_int(1);
		feed.params = list_make1_int(element->paramid);
	}
	*slot = ExecInitExtraTupleSlot(estate, ExecTypeFromTL(entries), &TTSOpsVirtual);
	slot_blank(*slot);
	slot_filled(*slot, (*slot)->tts_tid);
	buffer_init(buffer, spec, estate, (*slot)->tts_tupleDescriptor);
	return feed_create(buffer, &feed);
}

bool
feed_is_current(const Feed *feed)
{
	const OuterBuffer *buffer = feed->buffer;
	const Row *row = buffer->rows[buffer->next - 1];

	for (int i = 0; i < feed->param_count; i++)
	{
		const ParamExecData *param = feed->params[i].param;
		int place = feed->params[i].column;
		RowColumn column = buffer->store.columns[place];

		if (param->isnull != row_nulls(&buffer->store, row)[place] ||
			(!param->isnull && param->value != row->values[place] &&
			 !datum_image_eq(param->value, row->values[place], column.by_value, column.length)))
			return false;
	}
	return true;
}

/* A batch of one row reads nothing ahead, and still lets a large shape be searched for. */
static bool
takes_single_rows(const OuterBuffer *buffer)
{
	return !buffer->eager && buffer->hopeful && buffer->rows_returned < FEWEST_PROBES;
}

static void
demand_read(OuterBuffer *buffer)
{
	const LookAheadSpec *spec = buffer->spec;
	bool awaits_joins =
		spec->hash_joins != NIL && demand_is_whole(spec->later_demand, buffer->estate);

	buffer->eager = demand_is_whole(spec->demand, buffer->estate) ||
					(awaits_joins &&
					 hash_joins_are_built(spec->hash_joins, buffer->estate, &buffer->hash_joins));
	buffer->hopeful = buffer->eager || awaits_joins || spec->generous;
}

/* A cached plan can outlive the mode that it was made in. */
static bool
may_batch(const OuterBuffer *buffer)
{
	const EState *estate = buffer->estate;

	if (batching_mode == MODE_AUTO && buffer->spec->idles && !buffer->asked)
		return false;
	return batching_mode != MODE_OFF && estate->es_epq_active == NULL &&
		   IsMVCCSnapshot(estate->es_snapshot) && !OLD_SNAPSHOTS_EXPIRE &&
		   (buffer->eager ||
			((buffer->spec->quiet || takes_single_rows(buffer)) && !IsolationIsSerializable()));
}

uint32
buffer_begin_batch(OuterBuffer *buffer)
{
	static uint64 last_batch;
	ListCell *cell;

	demand_read(buffer);
	buffer->batched = may_batch(buffer);
	buffer->asked = false;
	buffer->count = buffer->next = 0;
	buffer->batch = ++last_batch;
	buffer->empty_rows.end = 0;
	rows_reset(&buffer->store);
	/* The partitions of a table take turns at feeding one sub-plan. */
	foreach(cell, buffer->feeds)
		((Feed *) lfirst(cell))->link->value = PointerGetDatum(lfirst(cell));
	if (!buffer->batched)
		return 0;
	return takes_single_rows(buffer) ? 1 : Min(batch_size, MOST_BATCH_SIZE);
}

bool
buffer_add(OuterBuffer *buffer, TupleTableSlot *slot)
{
	Size beside = sizeof(Row *) + (Size) BYTES_PER_PROBE * buffer->spec->replay_count;

	Assert(buffer->next == 0);
	if (buffer->count == buffer->room)
	{
		buffer->room *= 2;
		buffer->rows = repalloc(buffer->rows, buffer->room * sizeof(Row *));
	}
	buffer->rows[buffer->count++] = rows_add(&buffer->store, slot);
	buffer->rows_read++;
	return buffer->store.bytes + buffer->count * beside <
		   outer_rows_budget(buffer->spec->index_pages);
}

void
buffer_rescan(OuterBuffer *buffer)
{
	buffer->count = buffer->next = 0;
	buffer->batch = 0;
	buffer->batched = false;
	buffer->empty_rows.end = 0;
	buffer->rows_read = 0;
	buffer->exhausted = false;
}

/* The planner's estimate counts only if every row will be wanted. */
double
buffer_rows_to_come(const OuterBuffer *buffer, uint32 end)
{
	double estimated = buffer->rows_expected - (double) buffer->rows_read;

	return buffer->count - end +
		   (buffer->eager && !buffer->exhausted ? Max(estimated, buffer->count) : 0);
}

PreparedCache *
buffer_prepared_cache(OuterBuffer *buffer, bool inner)
{
	if (buffer->prepared[inner] == NULL)
		buffer->prepared[inner] = prepared_cache_create(get_hash_memory_limit());
	return buffer->prepared[inner];
}
