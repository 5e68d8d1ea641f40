/* An open device, and buffers on it that grow as they are needed. */
#ifndef GG_SERVICE_MEMORY_H
#define GG_SERVICE_MEMORY_H

#include "backend.h"

typedef struct Gpu
{
	const Backend *backend;
	Device *device;
} Gpu;

typedef struct DeviceArray
{
	GpuBuffer buffer;
	size_t bytes;
} DeviceArray;

typedef struct PinnedArray
{
	void *host;
	GpuBuffer handle;
	size_t bytes;
} PinnedArray;

/* Loads `name`.so from `folder`.  On failure returns NULL, and `message` says why. */
extern const Backend *backend_load(const char *folder, const char *name,
								   char message[BACKEND_MESSAGE]);

static inline bool
gpu_failed(Gpu gpu)
{
	return gpu.backend->error(gpu.device) != NULL;
}

/* Growing loses the contents, so no queued work may use the array.  Check gpu_failed() after. */
extern GpuBuffer device_array_reserve(Gpu gpu, DeviceArray *array, size_t bytes);
extern void *pinned_array_reserve(Gpu gpu, PinnedArray *array, size_t bytes);

extern void device_array_free(Gpu gpu, DeviceArray *array);
extern void pinned_array_free(Gpu gpu, PinnedArray *array);

#endif
