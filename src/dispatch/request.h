/* Laying out a request in a link's exchange. */
#ifndef GG_REQUEST_H
#define GG_REQUEST_H

#include "search/search.h"
#include "service/protocol.h"

/* gpugist.inject_fault, a Fault */
extern int injected_fault;

/*
 * Asks a device for the hits of these probes, or of as many as fit, in the view as it stands.
 * Returns the exchange, which the request's offsets point into, or NULL if the device cannot be
 * reached.
 */
extern const char *request_send(Search *search, int device, const uint32 *ids, uint32 count,
								Request *request);

/* The size of the exchange that it would need. */
extern Size request_bytes(const Search *search, uint32 count);

#endif
