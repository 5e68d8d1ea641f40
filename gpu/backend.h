/*
 * The interface between a device service and a GPU API.  A back end is a shared library that
 * exports one Backend as `gpugist_backend`.
 *
 * Calls that take a queue are asynchronous, and run in order; finish() waits for them.  Those that
 * take none use QUEUE_WORK.  Errors are sticky: after the first one every call does nothing, and
 * error() returns its message.
 */
#ifndef GG_BACKEND_H
#define GG_BACKEND_H

#include <stddef.h>

#include "kernels/launch.h"

#define BACKEND_VERSION 3
#define BACKEND_MOST_DEVICES 16
#define BACKEND_TEXT 64
#define BACKEND_MESSAGE 256

typedef struct DeviceInfo
{
	char model[BACKEND_TEXT];
	char vendor[BACKEND_TEXT];
	char driver[BACKEND_TEXT];
	uint64_t memory;
	uint64_t largest_buffer;
	uint8_t uuid[16];     /* zeroes where the driver has none */
	uint64_t pci_address; /* from pci_address(); 0 where the driver gives none */
	uint32_t platform;    /* which of the back end's drivers offers it */
	bool is_gpu;
	char refusal[BACKEND_MESSAGE]; /* why it cannot be used; empty if it can */
} DeviceInfo;

/*
 * Packs a PCI address into a number that is never 0.  It leaves out the PCI function, which CUDA
 * does not give.
 */
static inline uint64_t
pci_address(uint32_t domain, uint8_t bus, uint8_t device)
{
	return UINT64_C(1) << 48 | (uint64_t) domain << 16 | (uint64_t) bus << 8 | device;
}

#define GG_KERNEL_ID(name) KERNEL_##name,
typedef enum KernelId
{
	GG_KERNELS(GG_KERNEL_ID) KERNEL_COUNT
} KernelId;

typedef enum Queue
{
	QUEUE_WORK,
	QUEUE_PAGING,
	QUEUE_COUNT
} Queue;

/* What the service must know of an open device. */
typedef struct DeviceTraits
{
	uint32_t compute_units; /* at least 1 */

	/* Kernels can read pinned memory, and host_alloc()'s, as a GpuBuffer at the same address. */
	bool kernels_read_pinned;
} DeviceTraits;

typedef struct Device Device;
typedef struct GpuMemory *GpuBuffer;

typedef struct Backend
{
	uint32_t version;

	/*
	 * Returns how many devices there are, refused ones included; where there are none, `message`
	 * says why.  It opens none of them, as some may not be ours to use.
	 */
	int (*list)(DeviceInfo infos[BACKEND_MOST_DEVICES], char message[BACKEND_MESSAGE]);
	/* Returns a device even when it failed to open; NULL only for want of host memory. */
	Device *(*open)(int ordinal);
	void (*close)(Device *device);
	const char *(*error)(Device *device);
	DeviceTraits (*traits)(Device *device);

	GpuBuffer (*alloc)(Device *device, size_t bytes);
	void (*release)(Device *device, GpuBuffer buffer);

	/* Allocates pinned host memory, and sets the handle that host_release() needs with it. */
	void *(*host_alloc)(Device *device, size_t bytes, GpuBuffer *handle);
	void (*host_release)(Device *device, void *host, GpuBuffer handle);

	/*
	 * Pins the caller's memory, so that transfers need no staging copy.  `read_only` says that it
	 * is mapped without the right to write.  No transfer may reach across the end of a pinned
	 * range.  Returns false if the driver cannot do that, which is no error.
	 */
	bool (*pin)(Device *device, const void *host, size_t bytes, bool read_only);
	void (*unpin)(Device *device, const void *host);

	void (*upload)(Device *device, Queue queue, GpuBuffer to, size_t offset, const void *from,
				   size_t bytes);
	void (*download)(Device *device, void *to, GpuBuffer from, size_t offset, size_t bytes);
	void (*copy)(Device *device, GpuBuffer to, GpuBuffer from, size_t bytes);
	void (*zero)(Device *device, GpuBuffer buffer, size_t offset, size_t bytes);

	/* Runs at least `threads` threads, in groups of GG_GROUP.  A NULL ends `buffers`. */
	void (*launch)(Device *device, Queue queue, KernelId kernel, uint32_t threads,
				   const GgLaunch *launch, const GpuBuffer *buffers);
	/*
	 * Sorts values by their keys, which are below 2^GG_CURVE_BITS.  The sort is not stable, and may
	 * overwrite the keys.
	 */
	void (*sort)(Device *device, GpuBuffer keys, GpuBuffer values, GpuBuffer sorted_values,
				 uint32_t count);
	/* Writes the exclusive prefix sum of `count` 32-bit words. */
	void (*scan)(Device *device, GpuBuffer in, GpuBuffer out, uint32_t count);
	/*
	 * Lists the indexes of the nonzero flags, in order, and writes their number to
	 * counters[GG_COUNT_WANTED].
	 */
	void (*compact)(Device *device, GpuBuffer flags, GpuBuffer list, GpuBuffer counters,
					uint32_t count);

	/* Makes later work on `queue` wait for all that is now on the other queue. */
	void (*fence)(Device *device, Queue queue);
	void (*finish)(Device *device, Queue queue);
} Backend;

#endif
