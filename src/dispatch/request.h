/* Laying out a job's request in a link's exchange, the memory that a service shares with us. */
#ifndef GG_REQUEST_H
#define GG_REQUEST_H

#include "dispatch/job.h"
#include "service/protocol.h"

/* gpugist.inject_fault, a Fault */
extern int injected_fault;

/* Starts a request of any kind, and sends it once its exchange is filled; see link_send(). */
extern Request request_make(GgQuery query, uint32 count);
extern bool request_post(int device, Request *request);

/* Returns the offset of an array that is added to an exchange of *end bytes. */
static inline uint64
space_take(Size *end, Size bytes)
{
	Size at = *end;

	*end = CACHELINEALIGN(at + bytes);
	return at;
}

/*
 * Asks a device for the hits of these probes, or of as many as fit, in the tree as it stands.
 * Returns the exchange, which the request's offsets point into, or NULL if the device cannot be
 * reached.
 */
extern const char *request_send(const ActiveJob *active, int device, const uint32 *ids,
								uint32 count, Request *request);

/* Returns the size of the exchange that a request for `count` probes would need. */
extern Size request_bytes(const Job *job, uint32 count);

#endif
