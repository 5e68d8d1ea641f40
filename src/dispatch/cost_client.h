/*
 * One scan's client of the cost model: it asks where a job should run, and reports how that went.
 */
#ifndef GG_COST_CLIENT_H
#define GG_COST_CLIENT_H

#include "dispatch/cost_model.h"
#include "dispatch/trace.h"
#include "scheduler/schedule.h"
#include "tree/source.h"

typedef struct CostClient
{
	NameData index; /* for traces */
	IndexKey key;
	Batch batch;        /* the next one, or the one under way */
	Work work;          /* of one of this scan's probes; zero until that is known */
	double regret;      /* the seconds that it has lost by not loading the index's pages */
	double probes_done; /* since its tree last started afresh */
} CostClient;

extern void client_init(CostClient *client, Relation index, const Layout *layout);

/* Sets up a client for the jobs without a tree that a scan of the named index has. */
extern void client_init_treeless(CostClient *client, const NameData *index);

/* Sets up a client for a fused join, which goes by the index that its condition could use. */
extern void client_init_join(CostClient *client, Oid index, const char *name);

/* Describes that join's next job, which has `bytes` of images. */
extern void client_expect_join(CostClient *client, uint32 probes, Size bytes);

/* Says what kind of job the next batch is. */
extern void client_set_query(CostClient *client, GgQuery query);

/* Says which operator it has, as the stock scan's price among sets depends on that. */
static inline void
client_set_strategy(CostClient *client, uint32 strategy)
{
	client->batch.strategy = strategy;
}

/* Says what share of the index's `entries` the next probe will find. */
extern void client_expect_share(CostClient *client, double share, double entries);

/* Describes the next batch.  `tree` is NULL if there is none, or none yet. */
extern void client_expect(CostClient *client, uint32 probes, double probes_to_come,
						  const TreeSource *tree);

/* Says that the batch has been searched. */
extern void client_batch_done(CostClient *client, const TreeSource *tree);

/*
 * Returns how many of the batch's probes should go to the stock scan before this is asked again; 0
 * to search them all.  The scan has sent it `stock_probes` so far.
 */
extern uint32 client_stock_probes(CostClient *client, uint64 stock_probes);

/* Says that the batch took `seconds`, or failed, because its images did not fit in the cache. */
extern void client_cache_overflowed(CostClient *client, double seconds, bool failed);

/* Says that `seconds` went on requests that a device could not be given all the images for. */
extern void client_device_unfit(CostClient *client, double seconds);

/*
 * Plans how the CPU and these devices share the batch, whose request would take `exchange_bytes`.
 */
extern void client_schedule(CostClient *client, DeviceSet devices, Size exchange_bytes,
							Schedule *schedule);

/* As schedule_take(), under the cost model's lock. */
extern uint32 client_take(Schedule *schedule, Leg *leg, double now);

/* Returns the predicted seconds of a slice that starts now, and enters them in a device's queue. */
extern double client_slice_starts(CostClient *client, int route, uint32 probes);

/*
 * Learns from an EVENT_SLICE, EVENT_UNFINISHED or EVENT_LOADING, and traces it.  A stock slice's
 * pairs and hits, and a CPU slice's pages, are not counted, and are filled in here.
 */
extern void client_learn(CostClient *client, Event event);

#endif
