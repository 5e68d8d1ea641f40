/*
 * A back end that passes PoCL's devices off as GPUs with UUIDs.  Installed as both cuda.so and
 * opencl.so, it is a machine whose two GPUs are each seen twice.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "backend.h"

Backend gpugist_backend;

static const Backend *real;

static int
twin_list(DeviceInfo *infos, char *message)
{
	int count = real->list(infos, message);

	for (int i = 0; i < count; i++)
	{
		infos[i].is_gpu = true;
		infos[i].uuid[0] = (uint8_t) (1 + i);
	}
	return count;
}

__attribute__((constructor)) static void
twin_load(void)
{
	real = dlsym(dlopen(getenv("GPUGIST_REAL_BACKEND"), RTLD_NOW), "gpugist_backend");
	gpugist_backend = *real;
	gpugist_backend.list = twin_list;
}
