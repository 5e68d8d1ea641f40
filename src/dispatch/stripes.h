/* Sharing out a job among named devices. */
#ifndef GG_STRIPES_H
#define GG_STRIPES_H

#include "dispatch/job.h"

/* Would all of the index's images fit on each of these devices? */
extern bool index_fits(const IndexKey *key, DeviceSet devices);

/*
 * Arranges the job's ids into one share for each device, and writes where each share ends.
 *
 * An index that fits on every device ends up on all of them, and the shares are of equal length.  A
 * larger one in the plane is cut into stripes that hold equal parts of it, and each device gets the
 * probes of its stripe.  The cuts come from the tree alone, so every session sends an area to the
 * same device.
 */
extern void probes_share_out(const ActiveJob *active, DeviceSet devices, uint32 *ends);

#endif
