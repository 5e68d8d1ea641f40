#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "common/attempt.h"
#include "device/link.h"
#include "dispatch/dispatcher.h"
#include "dispatch/route.h"
#include "executor/budget.h"
#include "executor/tree_pass.h"

#define NO_CANDIDATE PG_UINT32_MAX
#define MOST_HITS (1u << 21)
#define SHORTENING 4

/* Among sets, a search raises its distance bound by less than this, and so past rows that tie. */
#define SET_BOUND_EXCESS 0x1p-14f

#define BYTES_PER_HIT (sizeof(GgHit) + sizeof(double) + sizeof(Candidate))
#define BYTES_BESIDE_A_PROBE (sizeof(uint32[2]) + sizeof(float[2]) + sizeof(uint8))

#define ST_SORT candidates_sort
#define ST_ELEMENT_TYPE Candidate
#define ST_COMPARE(a, b) (((a)->number > (b)->number) - ((a)->number < (b)->number))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

TreePass *
tree_pass_create(TreeKeys *keys, ScanState *node, int sharers, ScanCounters *counts)
{
	TreePass *pass = palloc(sizeof(TreePass));
	uint32 room =
		(uint32) Min(Max(budget(SHARE_HITS, sharers) / BYTES_PER_HIT, MOST_KEPT), MOST_HITS);

	*pass = (TreePass){
		.dispatcher = {CurrentMemoryContext, &pass->client, counts, &pass->scratch},
		.probe_bytes = budget(SHARE_WIDE_PROBES, sharers),
		.row_bytes = budget(SHARE_INNER_ROWS + SHARE_NODE_TABLE, sharers),
		.hits = {batch_array(room * sizeof(GgHit)), .room = room},
		.distances = palloc(room * sizeof(double)),
		.candidates = palloc(room * sizeof(Candidate)),
		.memory = AllocSetContextCreate(CurrentMemoryContext, "gpugist pass", ALLOCSET_SMALL_SIZES),
	};
	pass->scratch = pass->arrays = pass->span = scratch_make();
	tree_part_init(&pass->part, keys, node, counts);
	rows_init(&pass->copies, node->ss_ScanTupleSlot->tts_tupleDescriptor, keys->spec->columns);
	client_init_join(&pass->client, keys->spec->opclass, "tree scan");
	return pass;
}

static Size
probe_stride(const TreePass *pass)
{
	return pass->part.keys->is_open ? clauses_probe_boxes(&pass->part.keys->clauses) : 0;
}

/* Lowers the request's count to what the budgets allow, and lays out the probes' arrays. */
static void
arrays_reserve(TreePass *pass)
{
	PassRequest *request = &pass->request;
	Size stride = probe_stride(pass), each = stride * sizeof(GgBox) + BYTES_BESIDE_A_PROBE;
	Size count = Min(pass->probe_bytes, MaxAllocSize / 2) / each + 1;

	if (request->keep > 0)
		count = Min(count, pass->hits.room / request->keep);
	pass->most_probes = (uint32) count;
	count = Min(Min(count, request->count), pass->part.is_whole ? request->most_if_whole : count);
	request->count = (uint32) count;
	pass->probes = scratch_reserve(&pass->arrays, count * each);
	pass->ids = (uint32 *) (pass->probes + count * stride);
	pass->lasts = pass->ids + count;
	pass->bounds = (float *) (pass->lasts + count);
	pass->part_bounds = pass->bounds + count;
	pass->kinds = (uint8 *) (pass->part_bounds + count);
}

static void
probes_write(void *argument)
{
	TreePass *pass = argument;
	Size stride = probe_stride(pass);

	for (uint32 i = 0; i < pass->request.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (pass->request.outer != NULL)
			outer_row_bind(pass->request.outer, i);
		pass->kinds[i] = tree_probe_make(pass->part.keys, pass->probes + i * stride);
	}
}

/*
 * Returns false if a probe raised an error.  That may leave a function's cache half made, so the
 * stock scan must take over; it raises the error again if the query gets there.
 */
static bool
probes_fill(TreePass *pass)
{
	if (!pass->part.keys->is_open)
		memset(pass->kinds, pass->part.is_whole ? PROBE_NULL : PROBE_STOCK, pass->request.count);
	else if (pass->request.attempts_probes)
		return attempt(probes_write, pass);
	else
		probes_write(pass);
	return true;
}

/* Searches the part for these probes.  Returns false if their hits do not fit. */
static bool
job_run(TreePass *pass, uint32 *ids, uint32 count, uint32 keep, JobRouting routing)
{
	const TreePart *part = &pass->part;
	Job job = {clauses_query(&part->keys->clauses, keep),
			   part->tree,
			   pass->probes,
			   ids,
			   count,
			   part->is_whole ? pass->request.probes_to_come : 0,
			   routing,
			   .hits = &pass->hits,
			   .distances = keep > 0 ? pass->distances : NULL,
			   .bounds = keep > 0 ? pass->part_bounds : NULL};
	volatile JobStatus status;
	TimedStage before = stage_clock_switch(&part->counts->clock, TIME_TRAVERSAL);

	pass->hits.count = 0;
	pass->client.key.pages = part->tree->node_count;
	pass->client.key.page_bytes = (double) part->tree_bytes / part->tree->node_count;
	PG_ENSURE_ERROR_CLEANUP(links_abort, 0);
	{
		Dispatch *dispatch = dispatch_start(&pass->dispatcher, &job);

		status = dispatch_advance(dispatch);
		dispatch_end(dispatch);
	}
	PG_END_ENSURE_ERROR_CLEANUP(links_abort, 0);
	stage_clock_switch(&part->counts->clock, before);
	for (uint32 i = 0; keep > 0 && job.query.order.family == GG_SETS && i < count; i++)
		pass->part_bounds[ids[i]] -= SET_BOUND_EXCESS;
	Assert(status == JOB_DONE || status == JOB_OVERFLOWED);
	return status == JOB_DONE;
}

/* `copies` has the copy of each of the part's rows that has one; it is NULL for a whole part. */
static Candidate
candidate_of(TreePass *pass, const Row **copies, uint32 place)
{
	const TreePart *part = &pass->part;

	if (copies != NULL && copies[place] == NULL)
		copies[place] = rows_add_copy(&pass->copies, part->rows[place], -1);
	return (Candidate){copies != NULL ? copies[place] : part->rows[place],
					   (uint32) (part->first + place)};
}

static bool
matches_take(TreePass *pass, const Row **copies)
{
	if (pass->hits.count > pass->hits.room - pass->candidate_count)
		return false;
	for (uint32 i = 0; i < pass->hits.count && pass->copies.bytes <= pass->row_bytes; i++)
	{
		const GgHit *hit = &pass->hits.hits[i];
		Candidate *candidate = &pass->candidates[pass->candidate_count];

		*candidate = candidate_of(pass, copies, hit->block);
		candidate->next = pass->lasts[hit->probe];
		pass->lasts[hit->probe] = pass->candidate_count++;
	}
	return true;
}

/* Merges the hits into each probe's nearest so far.  What is dropped lowers its distance bound. */
static void
nearest_take(TreePass *pass, const Row **copies)
{
	uint32 room = pass->request.keep - 1;

	for (uint32 i = 0; i < pass->hits.count && pass->copies.bytes <= pass->row_bytes; i++)
	{
		uint32 probe = pass->hits.hits[i].probe, at = pass->lasts[probe];
		Candidate *own = &pass->candidates[(Size) probe * room];
		float distance = (float) pass->distances[i];

		if (at < room)
			pass->lasts[probe]++;
		else
		{
			pass->bounds[probe] = Min(pass->bounds[probe], Max(distance, own[room - 1].distance));
			if (distance >= own[--at].distance)
				continue;
		}
		for (; at > 0 && own[at - 1].distance > distance; at--)
			own[at] = own[at - 1];
		own[at] = candidate_of(pass, copies, pass->hits.hits[i].block);
		own[at].distance = distance;
	}
	for (uint32 i = 0; i < pass->request.count; i++)
		pass->bounds[i] = Min(pass->bounds[i], pass->part_bounds[i]);
}

static void
wild_rows_take(TreePass *pass, const Row **copies)
{
	MemoryContext before = MemoryContextSwitchTo(pass->memory);
	ListCell *cell;

	foreach(cell, pass->part.wild)
	{
		Candidate *candidate = palloc(sizeof(Candidate));

		*candidate = candidate_of(pass, copies, lfirst_int(cell));
		pass->wild = lappend(pass->wild, candidate);
	}
	MemoryContextSwitchTo(before);
}

/* Returns false if what the pass has found does not fit. */
static bool
part_search(TreePass *pass)
{
	const PassRequest *request = &pass->request;
	const TreePart *part = &pass->part;
	const Row **copies =
		part->is_whole ? NULL : MemoryContextAllocZero(part->memory, part->count * sizeof(Row *));
	uint32 count = 0;

	if (!part->is_whole || pass->wild == NIL)
		wild_rows_take(pass, copies);
	for (uint32 i = 0; i < request->count; i++)
	{
		pass->ids[count] = i;
		count += pass->kinds[i] == PROBE_BATCHED;
		pass->part_bounds[i] = INFINITY;
	}
	if (count > 0 && part->tree != NULL)
	{
		if (!job_run(pass, pass->ids, count, request->keep,
					 count == 1 && no_device_is_named() ? ROUTE_CPU : ROUTE_ANY))
			return false;
		if (request->keep > 0)
			nearest_take(pass, copies);
		else if (!matches_take(pass, copies))
			return false;
	}
	return pass->copies.bytes <= pass->row_bytes && part->first + part->count < NO_CANDIDATE;
}

static PassStatus
part_load(TreePass *pass, bool first)
{
	double began = clock_seconds();
	PartStatus status =
		tree_part_read(&pass->part, first, pass->request.attempts_keys, pass->request.deadline);

	pass->load_seconds += clock_seconds() - began;
	if (first)
	{
		rows_reset(&pass->copies);
		MemoryContextReset(pass->memory);
		pass->wild = NIL;
	}
	return status == PART_READY ? PASS_DONE : status == PART_LATE ? PASS_LATE : PASS_UNUSABLE;
}

/* Searches every part, from the first, which has been read.  PASS_TOO_LARGE is for an overflow. */
static PassStatus
parts_search(TreePass *pass)
{
	PassStatus status = PASS_DONE;

	pass->candidate_count = 0;
	for (uint32 i = 0; i < pass->request.count; i++)
	{
		pass->lasts[i] = pass->request.keep > 0 ? 0 : NO_CANDIDATE;
		pass->bounds[i] = INFINITY;
	}
	while (status == PASS_DONE)
	{
		if (!part_search(pass))
			return PASS_TOO_LARGE;
		if (pass->part.is_last)
			break;
		status = part_load(pass, false);
	}
	return status;
}

PassStatus
tree_pass_run(TreePass *pass, PassRequest request)
{
	PassStatus status;
	bool has_probes;

	pass->request = request;
	pass->load_seconds = 0;
	if (!pass->part.is_whole && (status = part_load(pass, true)) != PASS_DONE)
		return status;
	if (!pass->part.is_whole && request.outer == NULL)
		return PASS_TOO_LARGE;
	arrays_reserve(pass);
	TIMED(&pass->part.counts->clock, TIME_PROBES, has_probes = probes_fill(pass));
	if (!has_probes)
		return PASS_UNUSABLE;
	while ((status = parts_search(pass)) == PASS_TOO_LARGE)
	{
		if (pass->request.count == 1 && !pass->part.is_whole)
			return PASS_TOO_LARGE;
		if (pass->request.count == 1)
			pass->kinds[0] = PROBE_PIECES;
		pass->request.count = Max(pass->request.count / SHORTENING, 1);
		if (!pass->part.is_whole && (status = part_load(pass, true)) != PASS_DONE)
			return status;
	}
	pass->fill = Max((double) pass->candidate_count / pass->hits.room,
					 (double) pass->copies.bytes / (double) pass->row_bytes);
	return status;
}

bool
tree_pass_matches(TreePass *pass, uint32 probe, uint32 most, CandidateSpan *matches)
{
	CandidateSpan span = {0};
	ListCell *cell;

	for (uint32 i = pass->lasts[probe]; i != NO_CANDIDATE; i = pass->candidates[i].next)
		span.count++;
	if (span.count + list_length(pass->wild) > most)
		return false;
	span.items =
		scratch_reserve(&pass->span, (span.count + list_length(pass->wild)) * sizeof(Candidate));
	for (uint32 i = pass->lasts[probe], at = span.count; at > 0; i = pass->candidates[i].next)
		span.items[--at] = pass->candidates[i];
	foreach(cell, pass->wild)
		span.items[span.count++] = *(Candidate *) lfirst(cell);
	candidates_sort(span.items, span.count);
	*matches = span;
	return true;
}

CandidateSpan
tree_pass_nearest(const TreePass *pass, uint32 probe, double *bound)
{
	*bound = pass->bounds[probe];
	return (CandidateSpan){&pass->candidates[(Size) probe * (pass->request.keep - 1)],
						   pass->lasts[probe]};
}

CandidateSpan
tree_pass_further(TreePass *pass, uint32 probe, uint32 keep, double *bound)
{
	CandidateSpan span = {scratch_reserve(&pass->span, keep * sizeof(Candidate))};

	Assert(pass->part.is_whole && keep <= MOST_KEPT);
	*bound = 0;
	if (!job_run(pass, &probe, 1, keep, ROUTE_CPU))
		return span;
	for (; span.count < pass->hits.count; span.count++)
	{
		span.items[span.count] = candidate_of(pass, NULL, pass->hits.hits[span.count].block);
		span.items[span.count].distance = (float) pass->distances[span.count];
	}
	*bound = pass->part_bounds[probe];
	return span;
}
