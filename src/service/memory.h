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

/* Returns whether any call on the device has failed.  The error is sticky. */
static inline bool
gpu_failed(Gpu gpu)
{
	return gpu.backend->error(gpu.device) != NULL;
}

/*
 * These make an array at least `bytes` long, and return it.  Growing loses the contents, so no
 * queued work may use the array.  Check gpu_failed() afterwards.
 */
extern GpuBuffer device_array_reserve(Gpu gpu, DeviceArray *array, size_t bytes);
extern void *pinned_array_reserve(Gpu gpu, PinnedArray *array, size_t bytes);

/* These free an array's memory, if it has any, and leave it empty. */
extern void device_array_free(Gpu gpu, DeviceArray *array);
extern void pinned_array_free(Gpu gpu, PinnedArray *array);

#endif
