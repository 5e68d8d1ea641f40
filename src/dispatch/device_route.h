/*
 * One device's part in a batch.  A device that meets nodes which the view lacks lists them, the
 * backend loads them, and asks again.  Hits count only from a complete answer.
 */
#ifndef GG_SHARE_H
#define GG_SHARE_H

#include "search/search.h"
#include "service/protocol.h"

typedef struct Share
{
	int device;
	Leg *leg;    /* where the scheduler hands out the probes */
	uint32 *ids; /* those still to do */
	uint32 count;
	uint32 run; /* how many to ask for at once */
	uint32 done;
	bool ordered;
	bool advanced; /* since images were last dropped */
	bool down;
	bool unfit;     /* its probes need more images at once than there is room for */
	uint32 misfits; /* lone probes in a row that did */
	double first_asked_at;
	bool asking;

	const char *exchange;
	Request request;
	double asked_at, host_seconds, predicted;
	const uint32 *missing;
	uint32 missing_count;
} Share;

/* Sends its next request, if it has probes and none is open. */
extern void share_ask(Search *search, Share *share);

/* Takes the reply if it is there.  `waited` says that the backend did nothing but wait for it. */
extern void share_hear(Search *search, Share *share, bool waited);

/* Loads the nodes that its last reply listed. */
extern void share_supply(Search *search, Share *share);

/* Adds to the scan's counts, and the device's. */
extern void share_count(Search *search, const Share *share);

#endif
