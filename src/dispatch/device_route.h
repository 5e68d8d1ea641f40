/*
 * A device route: one device's part in a job.  A device that meets nodes which are not ready lists
 * them, the backend loads them, and asks again.  Hits count only from a complete answer.
 */
#ifndef GG_DEVICE_ROUTE_H
#define GG_DEVICE_ROUTE_H

#include "dispatch/job.h"
#include "service/protocol.h"

typedef struct Share
{
	int device;
	Leg *leg;    /* where the scheduler hands out the probes; else NULL */
	uint32 *ids; /* those still to do */
	uint32 count;
	uint32 request_limit; /* the most probes to ask for at once */
	uint32 done;
	bool ordered;   /* its probes are sorted along the curve */
	bool advanced;  /* it has finished a request since images were last dropped */
	bool down;      /* its service has failed, or is out of reach */
	bool unfit;     /* its probes need more images at once than there is room for */
	uint32 misfits; /* lone probes in a row that did */
	double first_asked_at;

	/* The request that is open, or was answered last. */
	bool asking;
	const char *exchange;
	Request request;
	double asked_at, host_seconds, predicted;
	const uint32 *missing;
	uint32 missing_count;
} Share;

/* What the dispatcher must do for a share whose nodes did not all fit. */
typedef struct Shortage
{
	uint32 *cpu_probe; /* if not NULL, this probe has left the share, and is for the CPU */
	bool needs_room;   /* images must be dropped, after that probe */
} Shortage;

/* Sends the share's next request, if it has probes and none is open. */
extern void share_ask(ActiveJob *active, Share *share);

/* Takes the reply if it is there.  `waited` says that the backend did nothing but wait for it. */
extern void share_collect(ActiveJob *active, Share *share, bool waited);

/* Loads the nodes that the share's last reply listed, as far as there is room. */
extern Shortage share_load_missing(ActiveJob *active, Share *share);

/* The rest serve a fused join's requests too. */

/* Adds a reply's paging to the counters, and its spans to the trace. */
extern void reply_count(ScanCounters *counts, const CostClient *client, int device,
						const Request *request, const Reply *reply);

/*
 * Returns what the scheduler is to learn from a reply.  The time of other sessions' requests is
 * left out, and so is any after `heard_at`.
 */
extern Event reply_event(int device, const Request *request, const Reply *reply, double heard_at);

/* Adds the probes or pairs that a device did for a job to the scan's counters, and to its own. */
extern void device_count(ScanCounters *counts, int device, uint64 done, bool was_down,
						 bool are_probes);

#endif
