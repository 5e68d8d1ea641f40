/*
 * A batch is searched in *slices* whose hits fit in memory.  Each probe of a slice then gives up
 * its hits, and meets the build rows that no search could show it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/join_search.h"
#include "engine/order.h"
#include "fused/wide_matches.h"

#define FIRST_SLICE 1024
#define SLICE_GROWTH 8
#define MOST_HITS (1u << 24)

typedef struct Matches
{
	WideRound round;
	bool is_never_certain; /* as the operator is lossy, or only stands for the join's function */

	/* A lone probe may have more room than a slice: as much as the tree has keys. */
	HitList found;
	uint32 slice_room, lone_room;
	uint32 slice_probes;

	/* The slice under way, whose hits are in the order of their probes. */
	const uint64 *items;
	uint32 next_item, probe, end;
	uint32 next_row; /* in WideBuild.places, for that probe */
} Matches;

static bool
slice_search(Matches *matches, JobRouting routing)
{
	WideRound *round = &matches->round;

	matches->found.room =
		matches->end - matches->probe > 1 ? matches->slice_room : matches->lone_room;
	return wide_batch_search(round, matches->probe, matches->end,
							 (Job){clauses_query(&round->request.wide->clauses, 0),
								   .routing = routing, .hits = &matches->found});
}

static void
hits_order(Matches *matches)
{
	const HitList *found = &matches->found;
	uint64 *items = scratch_items(&matches->round.scratch, found->count);

	for (uint32 i = 0; i < found->count; i++)
		items[i] = keyed_item(found->hits[i].probe - matches->probe, i);
	matches->items = items_group(items, found->count, key_bits(matches->end - matches->probe));
	matches->next_item = 0;
}

/* Searches the next slice.  If its hits do not fit, that is left empty and the next is shorter. */
static void
slice_next(Matches *matches)
{
	WideRound *round = &matches->round;
	uint32 count = Min(matches->slice_probes, round->count - matches->probe);

	matches->end = matches->probe + count;
	if (slice_search(matches, ROUTE_ANY) || (count == 1 && slice_search(matches, ROUTE_CPU)))
	{
		uint64 fitting = (uint64) count * matches->slice_room / 2 / (matches->found.count + 1);

		matches->slice_probes =
			(uint32) Min(Max(fitting, 1), Min(matches->slice_probes * SLICE_GROWTH, round->room));
		hits_order(matches);
		return;
	}
	matches->found.count = matches->next_item = 0;
	matches->slice_probes = count / SLICE_GROWTH + 1;
	if (count == 1)
		round->kinds[matches->probe] = WIDE_PROBE_REFUSED;
	else
		matches->end = matches->probe;
}

/* Takes some of the present probe's hits.  Returns the new count of pairs. */
static uint32
hits_take(Matches *matches, GgJoinPair *pairs, uint32 count)
{
	WideRound *round = &matches->round;
	uint64 decided = 0;

	for (; matches->next_item < matches->found.count && count < JOIN_BATCH; matches->next_item++)
	{
		const GgHit *hit = &matches->found.hits[item_value(matches->items[matches->next_item])];
		bool is_certain = !matches->is_never_certain && !(hit->entry & GG_HIT_DOUBTFUL);

		if (hit->probe != matches->probe)
			break;
		decided += is_certain;
		pairs[count] = (GgJoinPair){round->places[hit->probe], hit->block};
		count += wide_pair_offer(round, &pairs[count], is_certain ? 0 : GG_TEST_OPEN);
	}
	round->request.counts->of[COUNT_KERNEL_PAIRS] += decided;
	return count;
}

/* Returns how many of WideBuild.places the present probe meets on the host. */
static uint32
rows_to_meet(const Matches *matches)
{
	WideProbeKind kind = matches->round.kinds[matches->probe];

	return kind == WIDE_PROBE_NULL
			   ? 0
			   : matches->round.build.ends[kind == WIDE_PROBE_REFUSED ? WIDE_EMPTY : WIDE_WILD];
}

/*
 * Has the present probe meet some of those.  Where PostgreSQL would search an index, the join's
 * condition gets only the pairs that this would find, as it may raise an error for others.
 */
static uint32
rows_meet(Matches *matches, GgJoinPair *pairs, uint32 count)
{
	WideRound *round = &matches->round;
	uint32 end = Min(rows_to_meet(matches), matches->next_row + JOIN_BATCH - count);
	Datum operand = wide_operand(round, matches->probe);
	MemoryContext before = MemoryContextSwitchTo(round->pair_memory);

	for (; matches->next_row < end; matches->next_row++)
	{
		uint32 place = round->build.places[matches->next_row];

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(round->pair_memory);
		if (!round->request.sides->spec->is_unindexed &&
			!wide_is_consistent(round->request.wide, wide_value(round, place), operand))
			continue;
		pairs[count] = (GgJoinPair){round->places[matches->probe], place};
		count += wide_pair_offer(round, &pairs[count], GG_TEST_OPEN);
	}
	MemoryContextSwitchTo(before);
	return count;
}

static uint32
matches_next(WideRound *round, GgJoinPair *pairs)
{
	Matches *matches = (Matches *) round;
	uint32 count = 0;

	if (matches->probe == round->count)
	{
		wide_batch_make(round);
		matches->probe = matches->end = 0;
		return 0;
	}
	if (matches->probe == matches->end)
		slice_next(matches);
	while (matches->probe < matches->end && (count = hits_take(matches, pairs, count)) < JOIN_BATCH)
	{
		if (matches->next_row < rows_to_meet(matches))
			count = rows_meet(matches, pairs, count);
		else
		{
			matches->probe++;
			matches->next_row = 0;
		}
	}
	return count;
}

WideRound *
wide_matches_begin(const WideRequest *request)
{
	Matches *matches = palloc0(sizeof(Matches));

	wide_round_begin(&matches->round, request, PG_UINT32_MAX);
	matches->round.next = matches_next;
	matches->is_never_certain = request->sides->spec->is_lossy || request->wide->clauses.recheck;
	matches->slice_room = (uint32) Min(request->job->pair_bytes / sizeof(GgHit), MOST_HITS);
	matches->lone_room =
		Max(Min(matches->round.build.ends[WIDE_KEYED], MOST_HITS), matches->slice_room);
	matches->slice_probes = FIRST_SLICE;
	matches->found.hits = batch_array(matches->lone_room * sizeof(GgHit));
	return &matches->round;
}
