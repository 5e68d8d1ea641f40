/* A backend's connection to a device service; see service/protocol.h. */
#ifndef GG_LINK_H
#define GG_LINK_H

#include "device/registry.h"

typedef enum LinkNews
{
	LINK_SILENT,
	LINK_REPLY,
	LINK_LOST
} LinkNews;

/*
 * Connects to the device's service if need be, and returns an exchange of at least `bytes`.
 * Returns NULL if the service is out of reach or bars this session's role, or if a request is still
 * open on the link.
 */
extern char *link_prepare(int device, Size bytes);

/*
 * Sends a request whose data is in the exchange.  If the service is gone, it closes the link and
 * returns false.
 */
extern bool link_send(int device, const Request *request);

/*
 * Looks for the reply without waiting, and fills in *reply with LINK_REPLY.  The link is lost when
 * the service is dead, or has been silent for too long.
 */
extern LinkNews link_poll(int device, Reply *reply);

/* Waits until link_poll() has news for one of these devices, or a short time has passed. */
extern void links_await(DeviceSet devices);

/*
 * Returns those of `devices` whose service has not yet been given an exchange of this size to pin.
 */
extern DeviceSet links_unpinned(DeviceSet devices, Size bytes);

/* Gives up on every request that is still open.  Error paths call this. */
extern void links_abandon(void);

/* Does the same, as the callback of PG_ENSURE_ERROR_CLEANUP(). */
extern void links_abort(int code, Datum unused);

#endif
