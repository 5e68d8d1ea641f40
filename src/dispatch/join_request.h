/* Laying out a fused join's request in a link's exchange. */
#ifndef GG_JOIN_REQUEST_H
#define GG_JOIN_REQUEST_H

#include "dispatch/join_job.h"
#include "service/protocol.h"

/*
 * Asks a device for `count` probes from position `first` on, or for as many as one request takes.
 * Returns the exchange, or NULL if the device cannot be reached.
 */
extern const char *join_request_send(const JoinJob *job, int device, uint32 first, uint32 count,
									 Request *request);

/* Returns how many pairs a reply may list. */
extern uint32 join_pair_room(const JoinJob *job);

/* Returns the bytes of all the job's images, and sets *private_bytes to those that are not shared.
 */
extern Size join_image_bytes(const JoinJob *job, Size *private_bytes);

#endif
