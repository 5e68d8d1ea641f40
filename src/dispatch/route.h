/* Resolves gpugist.device to the devices that a batch may use. */
#ifndef GG_ROUTE_H
#define GG_ROUTE_H

#include "device/names.h"

/* gpugist.device */
extern DeviceList chosen_devices;

/*
 * Is gpugist.device auto or cpu?  If not, its devices get all the work that they can run, whatever
 * that costs.
 */
static inline bool
no_device_is_named(void)
{
	return (chosen_devices.words & (WORD_AUTO | WORD_CPU)) != 0;
}

/*
 * Returns the devices that are to share a batch or, under `auto`, those that may.  It waits for a
 * named device to start, and raises an error if one is absent or not allowed.  A device in the
 * result may still be down; its slices then fall back to the CPU.
 */
extern DeviceSet route_choose(void);

/*
 * Returns NULL if every device in the list can be used, and otherwise an error message, which may
 * be palloc'd.  It may wait for the devices to be listed.
 */
extern const char *route_complaint(DeviceList list);

/* These return that error's detail, which lists the devices and is palloc'd, and its hint. */
extern const char *route_offer(void);
extern const char *route_hint(void);

#endif
