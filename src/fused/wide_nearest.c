/*
 * A depth-first search gives each probe a few more candidates than it wants, and a distance bound.
 * They are measured, nearest first.  If the last row that is wanted lies beyond the bound, the
 * probe is searched again alone for more, and in the end it meets every row.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/join_search.h"
#include "fused/wide_nearest.h"

/* PostgreSQL's order ends with infinity, NaN and NULL.  These stand for them. */
#define INFINITE_DISTANCE (DBL_MAX / 2)
#define NAN_DISTANCE DBL_MAX
#define NULL_DISTANCE ((double) INFINITY)

#define SPARE_CANDIDATES 2
#define SPARE_SET_CANDIDATES 8
#define WIDENING 4

/* While more than one probe in so many is searched again, later batches keep twice as much. */
#define PROBES_A_RESUMED 8
#define MOST_KEPT_AT_FIRST 128

/* The results of one depth-first search. */
typedef struct Candidates
{
	HitList found;
	double *distances;
} Candidates;

typedef struct Nearest
{
	WideRound round;
	uint32 wanted;
	uint32 keep, resumed; /* of the batch */
	bool is_exact;        /* see JobKindInfo.exact_candidates */

	Candidates batch, further;
	uint32 *firsts; /* for each probe, where its candidates start */
	float *bounds;
	uint32 probe;
} Nearest;

/* The nearest rows of one probe so far, in order. */
typedef struct Best
{
	Datum operand;
	uint32 count;
	uint32 places[GG_MOST_NEAREST];
	double distances[GG_MOST_NEAREST];
} Best;

/* Is no row that is at least so far off wanted? */
static inline bool
best_is_within(const Nearest *nearest, const Best *best, double distance)
{
	return best->count > 0 && best->count == nearest->wanted &&
		   best->distances[best->count - 1] <= distance;
}

static void
best_add(const Nearest *nearest, Best *best, uint32 place, double distance)
{
	uint32 at = Min(best->count, nearest->wanted - 1);

	if (best_is_within(nearest, best, distance))
		return;
	for (best->count = at + 1; at > 0 && best->distances[at - 1] > distance; at--)
	{
		best->distances[at] = best->distances[at - 1];
		best->places[at] = best->places[at - 1];
	}
	best->distances[at] = distance;
	best->places[at] = place;
}

static void
row_measure(Nearest *nearest, Best *best, uint32 place)
{
	WideRound *round = &nearest->round;
	MemoryContext before;
	double distance;

	for (uint32 i = 0; i < best->count; i++)
		if (best->places[i] == place)
			return;
	CHECK_FOR_INTERRUPTS();
	before = MemoryContextSwitchTo(round->pair_memory);
	if (!wide_distance(round->request.wide, wide_value(round, place), best->operand, &distance))
		distance = NULL_DISTANCE;
	else
		distance = isnan(distance) ? NAN_DISTANCE : Min(distance, INFINITE_DISTANCE);
	MemoryContextSwitchTo(before);
	MemoryContextReset(round->pair_memory);
	round->request.counts->of[COUNT_EXACT_PAIRS]++;
	best_add(nearest, best, place, distance);
}

/* Measures the present probe's candidates from `first` on, while they could be among the nearest.
 */
static void
candidates_measure(Nearest *nearest, Best *best, const Candidates *candidates, uint32 first)
{
	const HitList *found = &candidates->found;

	for (uint32 i = first; i < found->count && found->hits[i].probe == nearest->probe &&
						   !best_is_within(nearest, best, candidates->distances[i]);
		 i++)
		row_measure(nearest, best, found->hits[i].block);
}

static bool
candidates_search(Nearest *nearest, uint32 first, uint32 end, uint32 keep, Candidates *candidates)
{
	for (uint32 i = first; i < end; i++)
		nearest->bounds[i] = INFINITY;
	return wide_batch_search(&nearest->round, first, end,
							 (Job){clauses_query(&nearest->round.request.wide->clauses, keep),
								   .routing = candidates == &nearest->batch ? ROUTE_ANY : ROUTE_CPU,
								   .hits = &candidates->found, candidates->distances,
								   nearest->bounds});
}

/*
 * Returns the least distance of a key that the present probe's last search left out.  A ray misses
 * all the triangles that no search finds, and a difference that has no scale is a whole number.
 */
static double
bound_of_rest(const Nearest *nearest)
{
	const Clause *order = &nearest->round.request.wide->clause;
	double bound = nearest->bounds[nearest->probe];

	if (isinf(bound) || (bound == FLT_MAX && order->op->metric == GG_ALONG_RAY))
		return isinf(bound) ? NAN_DISTANCE : INFINITE_DISTANCE;
	return order->column->opclass->family == GG_INTERVALS && order->op->scale == 0 ? ceil(bound)
																				   : bound;
}

/* Searches until the nearest keys are certain, or a search cannot tell.  Returns its last bound. */
static double
tree_search(Nearest *nearest, Best *best)
{
	uint32 probe = nearest->probe, keep = nearest->keep;
	double bound = bound_of_rest(nearest);

	candidates_measure(nearest, best, &nearest->batch, nearest->firsts[probe]);
	while (!best_is_within(nearest, best, bound) && bound < FLT_MAX && keep < MOST_KEPT)
	{
		nearest->resumed += keep == nearest->keep;
		nearest->round.request.counts->of[COUNT_RESUMED] += keep == nearest->keep;
		keep = Min(keep * WIDENING, MOST_KEPT);
		if (!candidates_search(nearest, probe, probe + 1, keep, &nearest->further))
			break;
		candidates_measure(nearest, best, &nearest->further, 0);
		bound = bound_of_rest(nearest);
	}
	return bound;
}

/* Takes the rows of one kind, which are equally far off, while they are wanted. */
static void
rows_add(const Nearest *nearest, Best *best, WideKind kind, double distance)
{
	const WideBuild *build = &nearest->round.build;

	for (uint32 i = kind > 0 ? build->ends[kind - 1] : 0;
		 i < build->ends[kind] && !best_is_within(nearest, best, distance); i++)
		best_add(nearest, best, build->places[i], distance);
}

/* A batch's exact candidates need no measuring, if they are just the rows that are wanted. */
static bool
exact_candidates_take(const Nearest *nearest, Best *best)
{
	const Candidates *batch = &nearest->batch;
	uint32 first = nearest->firsts[nearest->probe], last = first + nearest->wanted - 1;

	if (!nearest->is_exact || nearest->round.build.ends[WIDE_WILD] > 0 ||
		last >= batch->found.count || batch->found.hits[last].probe != nearest->probe ||
		batch->distances[last] >= nearest->bounds[nearest->probe] ||
		(last + 1 < batch->found.count && batch->found.hits[last + 1].probe == nearest->probe &&
		 batch->distances[last + 1] == batch->distances[last]))
		return false;
	for (uint32 i = first; i <= last; i++)
		best->places[best->count++] = batch->found.hits[i].block;
	nearest->round.request.counts->of[COUNT_KERNEL_PAIRS] += best->count;
	return true;
}

static void
best_find(Nearest *nearest, Best *best)
{
	WideRound *round = &nearest->round;
	const WideBuild *build = &round->build;
	WideProbeKind kind = round->kinds[nearest->probe];
	double bound = -INFINITY;

	best->count = 0;
	if (kind == WIDE_PROBE_NULL)
	{
		for (WideKind rows = 0; rows < WIDE_KINDS; rows++)
			rows_add(nearest, best, rows, NULL_DISTANCE);
		return;
	}
	if (kind == WIDE_PROBE_SEARCHED && exact_candidates_take(nearest, best))
		return;
	best->operand = wide_operand(round, nearest->probe);
	for (uint32 i = 0; i < build->ends[WIDE_WILD]; i++)
		row_measure(nearest, best, build->places[i]);
	if (kind == WIDE_PROBE_SEARCHED)
		bound = tree_search(nearest, best);
	for (uint32 i = build->ends[WIDE_WILD];
		 i < build->ends[WIDE_KEYED] && !best_is_within(nearest, best, bound); i++)
		row_measure(nearest, best, build->places[i]);
	rows_add(nearest, best, WIDE_EMPTY, NAN_DISTANCE);
	rows_add(nearest, best, WIDE_NULL, NULL_DISTANCE);
}

/* A batch that a device cannot finish leaves its probes to their further searches. */
static void
batch_next(Nearest *nearest)
{
	WideRound *round = &nearest->round;
	const HitList *found = &nearest->batch.found;

	if (nearest->resumed * PROBES_A_RESUMED > round->count)
		nearest->keep = Min(2 * nearest->keep, MOST_KEPT_AT_FIRST);
	round->room = Min(round->room, found->room / nearest->keep);
	wide_batch_make(round);
	nearest->probe = nearest->resumed = 0;
	if (!candidates_search(nearest, 0, round->count, nearest->keep, &nearest->batch))
	{
		nearest->batch.found.count = 0;
		memset(nearest->bounds, 0, round->count * sizeof(float));
	}
	for (uint32 i = 0; i < round->count; i++)
		nearest->firsts[i] = found->count;
	for (uint32 i = found->count; i-- > 0;)
		nearest->firsts[found->hits[i].probe] = i;
}

static uint32
nearest_next(WideRound *round, GgJoinPair *pairs)
{
	Nearest *nearest = (Nearest *) round;
	uint32 count = 0;
	Best best;

	if (nearest->probe == round->count)
		batch_next(nearest);
	for (; nearest->probe < round->count && count + nearest->wanted <= JOIN_BATCH; nearest->probe++)
	{
		best_find(nearest, &best);
		for (uint32 i = 0; i < best.count; i++)
		{
			pairs[count] = (GgJoinPair){round->places[nearest->probe], best.places[i]};
			count += wide_pair_offer(round, &pairs[count], 0);
		}
	}
	return count;
}

static Candidates
candidates_make(uint32 room)
{
	return (Candidates){{batch_array(room * sizeof(GgHit)), .room = room},
						palloc(room * sizeof(double))};
}

WideRound *
wide_nearest_begin(const WideRequest *request)
{
	GgQuery query = clauses_query(&request->wide->clauses, 1);
	const JobKindInfo *kind = job_info(&query);
	uint32 room = (uint32) Min(Max(request->job->pair_bytes / sizeof(GgHit), MOST_KEPT),
							   MaxAllocSize / 2 / sizeof(GgHit));
	Nearest *nearest = palloc0(sizeof(Nearest));

	nearest->wanted = (uint32) request->sides->spec->keep;
	nearest->is_exact = kind->exact_candidates;
	nearest->keep = nearest->wanted + 1 +
					(kind->exact_candidates   ? 0
					 : kind->reads_every_leaf ? SPARE_SET_CANDIDATES
											  : SPARE_CANDIDATES);
	wide_round_begin(&nearest->round, request, room / nearest->keep);
	nearest->round.next = nearest_next;
	nearest->batch = candidates_make(room);
	nearest->further = candidates_make(MOST_KEPT);
	nearest->firsts = palloc(nearest->round.room * sizeof(uint32));
	nearest->bounds = palloc(nearest->round.room * sizeof(float));
	return &nearest->round;
}
