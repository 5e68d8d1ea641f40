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
 * Returns an exchange of at least `bytes`; or NULL if the service is out of reach or bars this
 * session's role, or the link is busy.
 */
extern char *link_prepare(int device, Size bytes);

/* Closes the link, and returns false, if the service is gone. */
extern bool link_send(int device, const Request *request);

/* Does not wait.  The link is lost when the service is dead, or silent for too long. */
extern LinkNews link_poll(int device, Reply *reply);

/* Waits until one of these has news, but not for long. */
extern void links_await(DeviceSet devices);

/* Those whose service has not yet been given so large an exchange to pin. */
extern DeviceSet links_unpinned(DeviceSet devices, Size bytes);

/* Gives up on every request that is still open.  For error paths. */
extern void links_abandon(void);

#endif
