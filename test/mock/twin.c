/*
 * A back end that passes PoCL's devices off as GPUs with UUIDs.  Installed as both cuda.so and
 * opencl.so, it is a machine whose two GPUs are each seen twice.
 *
 * With GPUGIST_MOCK_CUDA=refuses, cuda:0 is refused when it is listed.  With any other value, it
 * fails to open while a file of that name exists.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend.h"

Backend gpugist_backend;

static const Backend *real;
static const char *fault = "";

static int
twin_list(DeviceInfo *infos, char *message)
{
	int count = real->list(infos, message);

	for (int i = 0; i < count; i++)
	{
		infos[i].is_gpu = true;
		infos[i].uuid[0] = (uint8_t) (1 + i);
	}
	if (strcmp(fault, "refuses") == 0)
		snprintf(infos[0].refusal, sizeof(infos[0].refusal), "the mock has no code for it");
	return count;
}

static Device *
twin_open(int ordinal)
{
	return real->open(ordinal == 0 && access(fault, F_OK) == 0 ? BACKEND_MOST_DEVICES : ordinal);
}

__attribute__((constructor)) static void
twin_load(void)
{
	const char *cuda_fault = getenv("GPUGIST_MOCK_CUDA");
	Dl_info self;

	if (cuda_fault != NULL && dladdr(&real, &self) && strstr(self.dli_fname, "/cuda.so") != NULL)
		fault = cuda_fault;
	real = dlsym(dlopen(getenv("GPUGIST_REAL_BACKEND"), RTLD_NOW), "gpugist_backend");
	gpugist_backend = *real;
	gpugist_backend.list = twin_list;
	gpugist_backend.open = twin_open;
}
