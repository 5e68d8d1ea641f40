/* Sharing out a batch among devices. */
#ifndef GG_REGIONS_H
#define GG_REGIONS_H

#include "search/search.h"

/* On each of them. */
extern bool index_fits(const Search *search, DeviceSet devices);

/*
 * Arranges `ids` into one run for each device, and writes where each run ends.
 *
 * An index that fits on every device ends up on all of them, and the runs are of equal length.  A
 * larger one in the plane is cut into strips that hold equal parts of it, and each device gets the
 * probes of its strip.  The cuts come from the tree alone, so every session sends a region to the
 * same device.
 */
extern void probes_share_out(Search *search, DeviceSet devices, uint32 *ids, uint32 count,
							 uint32 *ends);

#endif
