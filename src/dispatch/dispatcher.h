/*
 * Runs a job of any kind, on several routes at once.  What a device cannot do, the CPU finishes.
 *
 * It never calls its caller.  Where it needs something of it, dispatch_advance() returns, and is
 * called again afterwards.
 */
#ifndef GG_DISPATCHER_H
#define GG_DISPATCHER_H

#include "dispatch/job.h"

typedef struct Dispatch Dispatch;

/*
 * Begins a job of at least one probe.  Its arrays must last until dispatch_end().  Until then the
 * caller must call links_abandon() on an error, and unpin the tree.
 */
extern Dispatch *dispatch_start(Dispatcher *dispatcher, const Job *job);

/* Works until the job is over, or needs its caller.  It leaves the tree's images pinned. */
extern JobStatus dispatch_advance(Dispatch *dispatch);

/* Has the job had to drop the tree's images, for want of room? */
extern bool dispatch_dropped_images(const Dispatch *dispatch);

/* Frees a job that is over, or is suspended. */
extern void dispatch_end(Dispatch *dispatch);

#endif
