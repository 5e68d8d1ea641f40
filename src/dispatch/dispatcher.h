/* Runs a batch on several routes at once.  What a device cannot do, the CPU finishes. */
#ifndef GG_OFFLOAD_H
#define GG_OFFLOAD_H

#include "search/search.h"

/* Each of these devices gets its share, whatever that costs. */
extern void search_on_devices(Search *search, DeviceSet devices, uint32 *ids, uint32 count);

/* The scheduler shares the batch among the CPU and these devices. */
extern void search_as_scheduled(Search *search, DeviceSet devices, uint32 *ids, uint32 count);

/* Waits for every open request, after which no service reads the view's images. */
extern void offload_drain(Search *search);

#endif
