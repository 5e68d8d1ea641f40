#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "dispatch/dispatcher.h"
#include "fused/wide_round.h"

#define MOST_PROBES (1u << 20)

void
wide_round_begin(WideRound *round, const WideRequest *request, uint32 most_probes)
{
	const JoinJob *job = request->job;
	uint32 stride = (uint32) clauses_probe_boxes(&request->wide->clauses);
	uint32 room =
		(uint32) Min(job->pair_bytes / (stride * sizeof(GgBox)), Min(most_probes, MOST_PROBES));

	room = Max(Min(room, job->row_counts[GG_PROBE_SIDE]), 1);
	*round = (WideRound){
		.request = *request,
		.build = wide_build_open(request->wide, &request->sides[GG_BUILD_SIDE].chunk),
		.operand = ExecInitExpr(request->operand, NULL),
		.pair_memory =
			AllocSetContextCreate(CurrentMemoryContext, "gpugist pair", ALLOCSET_DEFAULT_SIZES),
		.scratch = scratch_make(),
		.dispatcher = {CurrentMemoryContext, request->client, request->counts, &round->scratch},
		.room = room,
		.stride = stride,
		.places = palloc(room * sizeof(uint32)),
		.ids = palloc(room * sizeof(uint32)),
		.kinds = palloc(room),
		.probes = batch_array((Size) room * stride * sizeof(GgBox)),
	};
	round->is_over = round->build.ends[WIDE_NULL] == 0;
	request->client->key.pages = round->build.tree->node_count;
	request->client->key.page_bytes =
		(double) round->build.tree_bytes / round->build.tree->node_count;
}

/* The caller is in the context's memory for one row. */
static Datum
operand_evaluate(const WideRound *round, uint32 place, bool *is_null)
{
	ExprContext *context = round->request.context;

	ResetExprContext(context);
	ExecStoreVirtualTuple(ExecClearTuple(context->ecxt_scantuple));
	side_row(&round->request.sides[GG_PROBE_SIDE], place, true, context->ecxt_scantuple);
	return ExecEvalExpr(round->operand, context, is_null);
}

/* In a semi or anti join, a row that has matched in an earlier round needs no search. */
static bool
row_probes(const WideRound *round, uint32 place)
{
	const JoinJob *job = round->request.job;
	uint32 flags = GG_JOIN_ONLY_MARKS | GG_JOIN_MARKS(GG_PROBE_SIDE);

	return !((job->join->flags & flags) == flags &&
			 job->marks[place_number(job->join, GG_PROBE_SIDE, place)]) &&
		   probe_is_scanned((GgJoinView){job->join}, place);
}

static void
probe_append(WideRound *round, uint32 place)
{
	bool is_null;
	Datum operand = operand_evaluate(round, place, &is_null);
	GgBox *probe = round->probes + (Size) round->count * round->stride;

	round->places[round->count] = place;
	round->kinds[round->count++] =
		is_null ? WIDE_PROBE_NULL : wide_probe_make(round->request.wide, operand, probe);
}

void
wide_batch_make(WideRound *round)
{
	const Chunk *chunk = &round->request.sides[GG_PROBE_SIDE].chunk;
	MemoryContext before = MemoryContextSwitchTo(round->request.context->ecxt_per_tuple_memory);
	uint32 segment = place_segment(round->next_place), row = place_row(round->next_place);

	round->count = 0;
	round->is_over = segment == chunk->part_count;
	while (segment < chunk->part_count && round->count < round->room)
	{
		uint32 rows = chunk->parts[segment].segment->count;

		CHECK_FOR_INTERRUPTS();
		if (row < rows && row_probes(round, segment << GG_ROW_BITS | row))
			probe_append(round, segment << GG_ROW_BITS | row);
		if (++row >= rows)
		{
			segment++;
			row = 0;
		}
	}
	round->next_place = segment << GG_ROW_BITS | row;
	round->request.counts->of[COUNT_PROBES] += round->count;
	MemoryContextSwitchTo(before);
}

bool
wide_batch_search(WideRound *round, uint32 first, uint32 end, Job job)
{
	const JoinJob *join = round->request.job;
	const Chunk *chunk = &round->request.sides[GG_PROBE_SIDE].chunk;
	Dispatch *dispatch;
	JobStatus status;

	job.tree = round->build.tree;
	job.probes = round->probes;
	job.ids = round->ids;
	job.hits->count = 0;
	for (uint32 i = first; i < end; i++)
		if (round->kinds[i] == WIDE_PROBE_SEARCHED)
			job.ids[job.count++] = i;
	if (job.count == 0 || round->build.ends[WIDE_KEYED] == round->build.ends[WIDE_WILD])
		return true;
	job.probes_to_come =
		chunk->row_count - place_number(join->join, GG_PROBE_SIDE, round->places[end - 1]) - 1;
	dispatch = dispatch_start(&round->dispatcher, &job);
	status = dispatch_advance(dispatch);
	dispatch_end(dispatch);
	Assert(status == JOB_DONE || status == JOB_OVERFLOWED);
	return status == JOB_DONE;
}

Datum
wide_operand(WideRound *round, uint32 probe)
{
	MemoryContext before = MemoryContextSwitchTo(round->request.context->ecxt_per_tuple_memory);
	bool is_null;
	Datum operand = operand_evaluate(round, round->places[probe], &is_null);

	Assert(!is_null);
	if (round->request.wide->operand_is_toastable)
		operand = PointerGetDatum(PG_DETOAST_DATUM(operand));
	MemoryContextSwitchTo(before);
	return operand;
}

Datum
wide_value(const WideRound *round, uint32 place)
{
	const Side *side = &round->request.sides[GG_BUILD_SIDE];
	const Part *part = &side->chunk.parts[place_segment(place)];
	bool is_null;

	segment_row(part->segment, place_row(place), part->leaf->slot);
	return slot_getattr(part->leaf->slot,
						part->leaf->attributes[side->spec->sides[GG_BUILD_SIDE].key], &is_null);
}
