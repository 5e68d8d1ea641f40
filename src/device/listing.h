/* The worker's part in finding devices, and in deciding which of them get a service. */
#ifndef GG_LISTING_H
#define GG_LISTING_H

#include "device/registry.h"

/* Asks each back end for its devices, in a child process, and enters new ones as not allowed. */
extern void devices_list(void);

/*
 * Applies gpugist.allowed_devices: returns the devices to serve, and sets the others' states.  A
 * GPU is served under its next name where the first is refused, or has `failed` and is barred.
 */
extern DeviceSet devices_allow(DeviceSet failed);

/* Logs each allowed device that is absent or refused, with the cause. */
extern void devices_log_unusable(void);

#endif
