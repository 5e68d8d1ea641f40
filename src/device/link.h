/* A backend's connection to a device service; see service/protocol.h. */
#ifndef GG_LINK_H
#define GG_LINK_H

#include "device/registry.h"

/* Returns an exchange of at least `bytes`, or NULL if the service cannot be reached. */
extern char *link_prepare(int device, Size bytes);

/* These return false, and close the link, when the service is dead or silent for too long. */
extern bool link_send(int device, const Request *request);
extern bool link_receive(int device, Reply *reply);

/* Gives up on every request that is still open.  For error paths. */
extern void links_abandon(void);

#endif
