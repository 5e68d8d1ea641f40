#ifndef GG_OFFLOAD_H
#define GG_OFFLOAD_H

#include "search/search.h"

/* Like search_on_cpu(), on several devices at once.  What they cannot do, the CPU finishes. */
extern bool search_on_devices(Search *search, DeviceSet devices, uint32 *ids, uint32 count);

#endif
