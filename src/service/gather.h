/*
 * Shared attachments on a device.  Their pieces are residents like any image, within the same cap.
 * Before a request's kernels run, the pieces are *gathered*: copied within the device to their
 * places after the probes.  So a traversal may evict them, and kernels see each attachment whole.
 */
#ifndef GG_GATHER_H
#define GG_GATHER_H

#include "service/pager.h"

/* The buffers that gathering keeps from one request to the next.  It starts as zeroes. */
typedef struct Gatherer
{
	PinnedArray table, absent;
	DeviceArray device_table;
} Gatherer;

/* Pages in the pieces that are absent, copies all into `probes`, and waits for the device. */
extern void pieces_gather(Gatherer *gatherer, Pager *pager, const NodeSource *pieces,
						  uint32_t count, GpuBuffer probes);

extern void gatherer_free(Gatherer *gatherer, Gpu gpu);

#endif
