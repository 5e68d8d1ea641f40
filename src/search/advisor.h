/* One scan's dealings with the scheduler: it asks where to run, and reports how that went. */
#ifndef GG_ADVISOR_H
#define GG_ADVISOR_H

#include "scheduler/dispatch.h"
#include "search/knowledge.h"
#include "search/trace.h"

typedef struct Advisor
{
	NameData index;
	IndexKey key;
	Batch batch; /* its work is this scan's own, once there is any */
	Work work;
	double regret;
	double probes_done; /* since its view started */
} Advisor;

extern void advisor_init(Advisor *advisor, Relation index, const Layout *layout);
extern void advisor_set_query(Advisor *advisor, GgQuery query);

/* Says what share of the index's entries the next probe will find. */
extern void advisor_foresee(Advisor *advisor, double share, double entries);

/* Describes the next batch.  Of the scan's view, `checked` pages of `known` are checked. */
extern void advisor_expect(Advisor *advisor, uint32 probes, double probes_to_come, uint32 known,
						   uint64 checked);

extern void advisor_batch_done(Advisor *advisor, uint64 checked);

/*
 * How many of that batch's probes should go to the stock scan before this is asked again; 0 to
 * search them all.  The scan has sent it `stock_probes` so far.
 */
extern uint32 advisor_stock_probes(Advisor *advisor, uint64 stock_probes);

/* That batch took so long because its images did not fit in the cache; or it failed for that. */
extern void advisor_cache_overflowed(Advisor *advisor, double seconds, bool failed);

/* So much time went on requests that a device could not be given all the images for. */
extern void advisor_device_unfit(Advisor *advisor, double seconds);

extern void advisor_dispatch(Advisor *advisor, DeviceSet devices, Size exchange_bytes,
							 Dispatch *dispatch);

extern uint32 advisor_take(Dispatch *dispatch, Lane *lane, double now);

/* Returns the predicted seconds of a slice that starts now, and enters them in a device's queue. */
extern double advisor_slice_starts(Advisor *advisor, int route, uint32 probes);

/*
 * Learns from an EVENT_SLICE, EVENT_UNFINISHED or EVENT_LOADING, and traces it.  A stock slice's
 * pairs and hits, and a CPU slice's pages, are not counted, and are filled in here.
 */
extern void advisor_learn(Advisor *advisor, Event event);

#endif
