#include "service/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#define SMALLEST_ARRAY 4096

const Backend *
backend_load(const char *folder, const char *name, char message[BACKEND_MESSAGE])
{
	char path[PATH_MAX];
	void *library;
	const Backend *backend = NULL;

	snprintf(path, sizeof(path), "%s/%s.so", folder, name);
	library = dlopen(path, RTLD_NOW);
	if (library != NULL)
		backend = dlsym(library, "gpugist_backend");
	if (backend != NULL && backend->version == BACKEND_VERSION)
		return backend;
	snprintf(message, BACKEND_MESSAGE, "could not load the back end: %s",
			 backend == NULL ? dlerror() : "it is from another build");
	return NULL;
}

static size_t
grown(size_t have, size_t need)
{
	size_t bytes = need > 2 * have ? need : 2 * have;

	return bytes > SMALLEST_ARRAY ? bytes : SMALLEST_ARRAY;
}

GpuBuffer
device_array_reserve(Gpu gpu, DeviceArray *array, size_t bytes)
{
	if (array->bytes == 0 || bytes > array->bytes)
	{
		bytes = grown(array->bytes, bytes);
		device_array_free(gpu, array);
		*array = (DeviceArray){gpu.backend->alloc(gpu.device, bytes), bytes};
	}
	return array->buffer;
}

void *
pinned_array_reserve(Gpu gpu, PinnedArray *array, size_t bytes)
{
	if (array->bytes == 0 || bytes > array->bytes)
	{
		bytes = grown(array->bytes, bytes);
		pinned_array_free(gpu, array);
		array->host = gpu.backend->host_alloc(gpu.device, bytes, &array->handle);
		array->bytes = bytes;
	}
	return array->host;
}

void
device_array_free(Gpu gpu, DeviceArray *array)
{
	if (array->bytes > 0)
		gpu.backend->release(gpu.device, array->buffer);
	*array = (DeviceArray){0};
}

void
pinned_array_free(Gpu gpu, PinnedArray *array)
{
	if (array->bytes > 0)
		gpu.backend->host_release(gpu.device, array->host, array->handle);
	*array = (PinnedArray){0};
}
