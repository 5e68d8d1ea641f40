/* One scan's dealings with the scheduler: it asks where to run, and reports how that went. */
#ifndef GG_ADVISOR_H
#define GG_ADVISOR_H

#include "scheduler/schedule.h"
#include "dispatch/cost_model.h"
#include "dispatch/trace.h"

typedef struct CostClient
{
	NameData index;
	IndexKey key;
	Batch batch; /* its work is this scan's own, once there is any */
	Work work;
	double regret;
	double probes_done; /* since its view started */
} CostClient;

extern void client_init(CostClient *client, Relation index, const Layout *layout);
extern void client_set_query(CostClient *client, GgQuery query);

/* Says what share of the index's entries the next probe will find. */
extern void client_foresee(CostClient *client, double share, double entries);

/* Describes the next batch.  Of the scan's view, `checked` pages of `known` are checked. */
extern void client_expect(CostClient *client, uint32 probes, double probes_to_come, uint32 known,
						  uint64 checked);

extern void client_batch_done(CostClient *client, uint64 checked);

/*
 * How many of that batch's probes should go to the stock scan before this is asked again; 0 to
 * search them all.  The scan has sent it `stock_probes` so far.
 */
extern uint32 client_stock_probes(CostClient *client, uint64 stock_probes);

/* That batch took so long because its images did not fit in the cache; or it failed for that. */
extern void client_cache_overflowed(CostClient *client, double seconds, bool failed);

/* So much time went on requests that a device could not be given all the images for. */
extern void client_device_unfit(CostClient *client, double seconds);

extern void client_dispatch(CostClient *client, DeviceSet devices, Size exchange_bytes,
							Schedule *schedule);

extern uint32 client_take(Schedule *schedule, Leg *leg, double now);

/* Returns the predicted seconds of a slice that starts now, and enters them in a device's queue. */
extern double client_slice_starts(CostClient *client, int route, uint32 probes);

/*
 * Learns from an EVENT_SLICE, EVENT_UNFINISHED or EVENT_LOADING, and traces it.  A stock slice's
 * pairs and hits, and a CPU slice's pages, are not counted, and are filled in here.
 */
extern void client_learn(CostClient *client, Event event);

#endif
