#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "device/link.h"
#include "dispatch/dispatcher.h"
#include "refine/pair_job.h"

#define MOST_PAIRS (1 << 16)
#define FEWEST_PAIRS 256

/* A test's pair, and for a point what the test in float64 needs. */
typedef struct PairTest
{
	union
	{
		CandidatePair *pair;
		GgBracket *bounds; /* in a JOB_MEASURE */
	};
	double x, y, distance;
} PairTest;

struct PairJob
{
	JobKind kind;
	CostClient client;
	Scratch scratch;
	Dispatcher dispatcher;

	PairTest *tests;
	GgRegion *probes; /* for each test; but in a JOB_REFINE, they are GgRelateProbes */
	uint32 *ids;
	uint32 count, room;
	HitList hits; /* the tests that are not certain to fail */
};

uint32
pair_job_room(Size bytes)
{
	Size each = sizeof(CandidatePair) + sizeof(PairTest) + sizeof(GgRegion) + sizeof(uint32) +
				sizeof(GgHit);

	return (uint32) Max(Min(bytes / each, MOST_PAIRS), FEWEST_PAIRS);
}

PairJob *
pair_job_create(JobKind kind, uint32 room, const NameData *index, ScanCounters *counts)
{
	PairJob *job = palloc(sizeof(PairJob));

	*job = (PairJob){
		.kind = kind,
		.scratch = scratch_make(),
		.dispatcher = {CurrentMemoryContext, &job->client, counts, &job->scratch},
		.tests = palloc(room * sizeof(PairTest)),
		.probes = batch_array(room * sizeof(GgRegion)),
		.ids = palloc(room * sizeof(uint32)),
		.room = room,
		.hits = {batch_array((room + 1) * sizeof(GgHit)), 0, room + 1},
	};
	client_init_treeless(&job->client, index);
	return job;
}

static inline GgRegion *
probe_add(PairJob *job)
{
	Assert(job->count < job->room);
	job->ids[job->count] = job->count;
	return &job->probes[job->count++];
}

/* A pair that gets no hit is a miss. */
static inline GgRegion *
test_add(PairJob *job, CandidatePair *pair)
{
	job->tests[job->count].pair = pair;
	pair->verdict = GG_MISS;
	return probe_add(job);
}

void
pair_job_add_point(PairJob *job, CandidatePair *pair, const GgEdgeIndex *edges, double x, double y,
				   double distance)
{
	Assert(job->kind == JOB_REFINE);
	job->tests[job->count] = (PairTest){.x = x, y, distance};
	refine_probe_make(test_add(job, pair), edges, x, y, distance);
}

void
pair_job_add_chord(PairJob *job, CandidatePair *pair, const Spheroid *spheroid, Vector3 first,
				   Vector3 second, double distance)
{
	Assert(job->kind == JOB_REFINE);
	ball_probe_make(test_add(job, pair), spheroid, first, second, distance);
}

GgRelateProbe *
pair_job_add_shapes(PairJob *job, CandidatePair *pair)
{
	Assert(job->kind == JOB_RELATE);
	return (GgRelateProbe *) test_add(job, pair);
}

GgRelateProbe *
pair_job_add_measure(PairJob *job, GgBracket *bounds)
{
	Assert(job->kind == JOB_MEASURE);
	job->tests[job->count].bounds = bounds;
	return (GgRelateProbe *) probe_add(job);
}

/* Runs the first `count` tests of job->ids, and leaves their hits in job->hits. */
static void
tests_dispatch(PairJob *job, uint32 count, JobRouting routing)
{
	Job tests = {
		.query.flags = GG_REFINE | (job->kind == JOB_RELATE    ? GG_RELATE
									: job->kind == JOB_MEASURE ? GG_MEASURE
															   : 0),
		.probes = (GgBox *) job->probes,
		.ids = job->ids,
		.count = count,
		.routing = routing,
		.hits = &job->hits,
	};
	volatile JobStatus status;

	job->hits.count = 0;
	PG_ENSURE_ERROR_CLEANUP(links_abort, 0);
	{
		Dispatch *dispatch = dispatch_start(&job->dispatcher, &tests);

		status = dispatch_advance(dispatch);
		dispatch_end(dispatch);
	}
	PG_END_ENSURE_ERROR_CLEANUP(links_abort, 0);
	if (status != JOB_DONE)
		elog(ERROR, "gpugist refinement gave more hits than it had pairs");
}

/* Takes the verdicts of a JOB_REFINE, and makes the test in float64 where it left one open. */
static void
point_verdicts_take(const PairJob *job)
{
	for (const GgHit *hit = job->hits.hits; hit < job->hits.hits + job->hits.count; hit++)
	{
		const PairTest *test = &job->tests[hit->probe];
		const GgRegion *probe = &job->probes[hit->probe];

		CHECK_FOR_INTERRUPTS();
		if (hit->entry & GG_HIT_DECIDED)
			test->pair->verdict = GG_CERTAIN;
		else if (probe->kind == GG_BALL)
			test->pair->verdict = GG_DOUBTFUL;
		else
			test->pair->verdict =
				edge_index_judge_float64(region_edges(probe), test->x, test->y, test->distance);
	}
}

/* Takes the results of another job.  Lists the tests that deserve more steps, and counts them. */
static uint32
shape_results_take(PairJob *job)
{
	uint32 unfinished = 0;

	for (const GgHit *hit = job->hits.hits; hit < job->hits.hits + job->hits.count; hit++)
	{
		GgRelateProbe *probe = (GgRelateProbe *) &job->probes[hit->probe];

		if ((hit->entry & GG_HIT_DOUBTFUL) && probe->steps < STEPS_ON_THE_HOST)
		{
			probe->steps = STEPS_ON_THE_HOST;
			job->ids[unfinished++] = hit->probe;
		}
		else if (job->kind == JOB_MEASURE)
			*job->tests[hit->probe].bounds = hit_bounds(*hit);
		else
			job->tests[hit->probe].pair->verdict =
				(hit->entry & GG_HIT_DECIDED) ? GG_CERTAIN : GG_DOUBTFUL;
	}
	return unfinished;
}

void
pair_job_run(PairJob *job)
{
	uint32 unfinished;

	if (job->count == 0)
		return;
	tests_dispatch(job, job->count, ROUTE_ANY);
	job->count = 0;
	if (job->kind == JOB_REFINE)
		point_verdicts_take(job);
	else
		while ((unfinished = shape_results_take(job)) > 0)
			tests_dispatch(job, unfinished, ROUTE_CPU);
}
