/* Tells whether a build has code for a GPU, without making a context on it. */
#ifndef GG_CUDA_CAPABILITY_H
#define GG_CUDA_CAPABILITY_H

#include <stdio.h>

#include "backend.h"

/* Capabilities are as in __CUDA_ARCH__ (860 is 8.6), versions as in CUDART_VERSION (12040). */
typedef struct CudaBuild
{
	const int *capabilities; /* with machine code, in rising order; the first has PTX too */
	size_t count;
	int toolkit;
} CudaBuild;

/*
 * Sets `refusal` if the GPU cannot run the build.  Machine code runs on later minors of its major.
 * PTX runs on any later GPU, but only a driver as new as the toolkit can compile it.
 */
static inline void
capability_check(CudaBuild build, int capability, int driver, char refusal[BACKEND_MESSAGE])
{
	bool has_ptx = build.capabilities[0] <= capability;

	for (size_t i = 0; i < build.count; i++)
		if (build.capabilities[i] / 100 == capability / 100 && build.capabilities[i] <= capability)
			return;
	if (!has_ptx || driver < build.toolkit)
		snprintf(refusal, BACKEND_MESSAGE,
				 "this build has no machine code for compute capability %d.%d%s; see CUDA_ARCHS",
				 capability / 100, capability % 100 / 10,
				 has_ptx ? ", and the driver is too old to compile its PTX" : "");
}

#endif
