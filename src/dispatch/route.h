/* Where a batch runs. */
#ifndef GG_ROUTE_H
#define GG_ROUTE_H

#include "device/names.h"

/* gpugist.device */
extern DeviceList chosen_devices;

/* Is gpugist.device auto or cpu?  A named device gets all that it can run, whatever that costs. */
static inline bool
no_device_is_named(void)
{
	return (chosen_devices.words & (WORD_AUTO | WORD_CPU)) != 0;
}

/*
 * The devices that share a batch, or under `auto` that may.  Waits for a chosen device to start,
 * and raises an error if one is not there.  Chosen devices may be down; their share falls back.
 */
extern DeviceSet route_choose(void);

/* NULL if everything in the list can be used, and else the message of an error. */
extern const char *route_complaint(DeviceList list);

/* Sentences for that error's detail and hint. */
extern const char *route_offer(void);
extern const char *route_hint(void);

#endif
