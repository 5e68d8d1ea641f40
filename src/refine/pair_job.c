#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "device/link.h"
#include "dispatch/dispatcher.h"
#include "refine/pair_job.h"

#define MOST_PAIRS (1 << 16)
#define FEWEST_PAIRS 256

/* What the test in float64 needs, beside the edges. */
typedef struct PairTest
{
	CandidatePair *pair;
	double x, y, distance;
} PairTest;

struct PairJob
{
	CostClient client;
	Scratch scratch;
	Dispatcher dispatcher;

	PairTest *tests;
	GgRegion *probes; /* for each test */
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
pair_job_create(uint32 room, const NameData *index, ScanCounters *counts)
{
	PairJob *job = palloc(sizeof(PairJob));

	*job = (PairJob){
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

void
pair_job_add(PairJob *job, CandidatePair *pair, const GgEdgeIndex *edges, double x, double y,
			 double distance)
{
	uint32 place = job->count++;

	Assert(place < job->room);
	refine_probe_make(&job->probes[place], edges, x, y, distance);
	job->ids[place] = place;
	job->tests[place] = (PairTest){pair, x, y, distance};
	pair->verdict = GG_MISS;
}

static void
job_abort(int code, Datum unused)
{
	links_abandon();
}

void
pair_job_run(PairJob *job)
{
	volatile JobStatus status;

	if (job->count == 0)
		return;
	job->hits.count = 0;
	PG_ENSURE_ERROR_CLEANUP(job_abort, 0);
	{
		Dispatch *dispatch = dispatch_start(&job->dispatcher, &(Job){
																  .query.flags = GG_REFINE,
																  .probes = (GgBox *) job->probes,
																  .ids = job->ids,
																  .count = job->count,
																  .hits = &job->hits,
															  });

		status = dispatch_advance(dispatch);
		dispatch_end(dispatch);
	}
	PG_END_ENSURE_ERROR_CLEANUP(job_abort, 0);
	if (status != JOB_DONE)
		elog(ERROR, "gpugist refinement gave more hits than it had pairs");

	for (const GgHit *hit = job->hits.hits; hit < job->hits.hits + job->hits.count; hit++)
	{
		const PairTest *test = &job->tests[hit->probe];

		CHECK_FOR_INTERRUPTS();
		test->pair->verdict = (hit->entry & GG_HIT_DECIDED)
								  ? GG_CERTAIN
								  : edge_index_judge_float64(region_edges(&job->probes[hit->probe]),
															 test->x, test->y, test->distance);
	}
	job->count = 0;
}
