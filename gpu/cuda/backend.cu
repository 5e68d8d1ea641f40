/* The CUDA back end. */
#include <cstdio>
#include <cstring>
#include <new>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

#include "backend.h"
#include "cuda/capability.h"
#include "kernels/join_kernels.h"
#include "kernels/plane.h"
#include "kernels/refine.h"
#include "kernels/traverse.h"

struct Device
{
	cudaStream_t queues[QUEUE_COUNT];
	cudaEvent_t fence;
	void *scratch;
	size_t scratch_bytes;
	DeviceTraits traits;
	char error[BACKEND_MESSAGE];
};

#define KERNEL_ADDRESS(name) (const void *) name,
static const void *const kernels[] = {GG_KERNELS(KERNEL_ADDRESS) nullptr};

static void
check(Device *device, const char *what, cudaError_t code)
{
	if (code != cudaSuccess)
		snprintf(device->error, sizeof(device->error), "%s failed: %s (CUDA error %d)", what,
				 cudaGetErrorString(code), (int) code);
}

#define CALL(what, call) (device->error[0] != '\0' ? (void) 0 : check(device, what, call))

/*
 * Says why the device cannot run this build, if it cannot.  Any other problem shows when the
 * service starts.
 */
static void
device_judge(int ordinal, const cudaDeviceProp &properties, int driver, char *refusal)
{
	int mode = cudaComputeModeDefault;

#ifdef __CUDA_ARCH_LIST__ /* from nvcc 11.5 on */
	static const int built[] = {__CUDA_ARCH_LIST__};

	capability_check({built, sizeof(built) / sizeof(built[0]), CUDART_VERSION},
					 properties.major * 100 + properties.minor * 10, driver, refusal);
#endif
	cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, ordinal);
	if (mode == cudaComputeModeProhibited)
		snprintf(refusal, BACKEND_MESSAGE, "the device's compute mode is \"prohibited\"");
}

static int
cuda_list(DeviceInfo *infos, char *message)
{
	int count = 0, driver = 0;
	cudaError_t code = cudaGetDeviceCount(&count);

	count = count < BACKEND_MOST_DEVICES ? count : BACKEND_MOST_DEVICES;
	cudaDriverGetVersion(&driver);
	for (int i = 0; code == cudaSuccess && i < count; i++)
	{
		cudaDeviceProp properties = {};
		DeviceInfo *info = &infos[i];

		code = cudaGetDeviceProperties(&properties, i);
		snprintf(info->model, sizeof(info->model), "%.63s", properties.name);
		snprintf(info->vendor, sizeof(info->vendor), "NVIDIA Corporation");
		snprintf(info->driver, sizeof(info->driver), "CUDA %d.%d", driver / 1000,
				 driver % 1000 / 10);
		info->memory = info->largest_buffer = properties.totalGlobalMem;
		memcpy(info->uuid, &properties.uuid, sizeof(info->uuid));
		info->pci_address =
			pci_address(properties.pciDomainID, properties.pciBusID, properties.pciDeviceID);
		info->is_gpu = true;
		device_judge(i, properties, driver, info->refusal);
	}
	snprintf(message, BACKEND_MESSAGE, "%s",
			 driver == 0 ? "no CUDA driver is installed" : cudaGetErrorString(code));
	return code == cudaSuccess ? count : 0;
}

static Device *
cuda_open(int ordinal)
{
	Device *device = new (std::nothrow) Device();
	int same_address = 0, units = 1;

	if (device == nullptr)
		return nullptr;
	CALL("opening the device", cudaSetDevice(ordinal));
	for (cudaStream_t &queue : device->queues)
		CALL("creating a stream", cudaStreamCreateWithFlags(&queue, cudaStreamNonBlocking));
	CALL("creating an event", cudaEventCreateWithFlags(&device->fence, cudaEventDisableTiming));
	CALL("querying the device",
		 cudaDeviceGetAttribute(&same_address, cudaDevAttrCanUseHostPointerForRegisteredMem,
								ordinal));
	CALL("querying the device",
		 cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, ordinal));
	device->traits = {(uint32_t) units, same_address != 0};
	return device;
}

static void
cuda_close(Device *device)
{
	CALL("freeing device memory", cudaFree(device->scratch));
	CALL("destroying an event", cudaEventDestroy(device->fence));
	for (cudaStream_t queue : device->queues)
		CALL("destroying a stream", cudaStreamDestroy(queue));
	delete device;
}

static const char *
cuda_error(Device *device)
{
	return device->error[0] != '\0' ? device->error : nullptr;
}

static DeviceTraits
cuda_traits(Device *device)
{
	return device->traits;
}

static GpuBuffer
cuda_alloc(Device *device, size_t bytes)
{
	void *memory = nullptr;

	CALL("allocating device memory", cudaMalloc(&memory, bytes));
	return (GpuBuffer) memory;
}

static void
cuda_release(Device *device, GpuBuffer buffer)
{
	CALL("freeing device memory", cudaFree(buffer));
}

static void *
cuda_host_alloc(Device *device, size_t bytes, GpuBuffer *handle)
{
	void *memory = nullptr;

	CALL("allocating pinned memory", cudaMallocHost(&memory, bytes));
	*handle = nullptr;
	return memory;
}

static void
cuda_host_release(Device *device, void *host, GpuBuffer)
{
	CALL("freeing pinned memory", cudaFreeHost(host));
}

static bool
cuda_pin(Device *device, const void *host, size_t bytes, bool read_only)
{
	unsigned flags = cudaHostRegisterMapped | (read_only ? cudaHostRegisterReadOnly : 0);

	if (cudaHostRegister(const_cast<void *>(host), bytes, flags) == cudaSuccess)
		return true;
	cudaGetLastError(); /* clears the error, which CUB would take for its own */
	return false;
}

static void
cuda_unpin(Device *device, const void *host)
{
	CALL("unpinning memory", cudaHostUnregister(const_cast<void *>(host)));
}

static void
cuda_upload(Device *device, Queue queue, GpuBuffer to, size_t offset, const void *from,
			size_t bytes)
{
	CALL("an upload", cudaMemcpyAsync((char *) to + offset, from, bytes, cudaMemcpyHostToDevice,
									  device->queues[queue]));
}

static void
cuda_download(Device *device, void *to, GpuBuffer from, size_t offset, size_t bytes)
{
	CALL("a download", cudaMemcpyAsync(to, (char *) from + offset, bytes, cudaMemcpyDeviceToHost,
									   device->queues[QUEUE_WORK]));
}

static void
cuda_copy(Device *device, GpuBuffer to, GpuBuffer from, size_t bytes)
{
	CALL("a copy",
		 cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, device->queues[QUEUE_WORK]));
}

static void
cuda_zero(Device *device, GpuBuffer buffer, size_t offset, size_t bytes)
{
	CALL("clearing a buffer",
		 cudaMemsetAsync((char *) buffer + offset, 0, bytes, device->queues[QUEUE_WORK]));
}

static void
cuda_launch(Device *device, Queue queue, KernelId kernel, uint32_t threads, const GgLaunch *launch,
			const GpuBuffer *buffers)
{
	const void *arguments[1 + GG_MOST_BUFFERS] = {launch};

	for (int i = 0; buffers[i] != nullptr; i++)
		arguments[1 + i] = &buffers[i];
	if (threads > 0)
		CALL("a kernel launch",
			 cudaLaunchKernel(kernels[kernel], (threads + GG_GROUP - 1) / GG_GROUP, GG_GROUP,
							  const_cast<void **>(arguments), 0, device->queues[queue]));
}

static char *
scratch_reserve(Device *device, size_t bytes)
{
	if (bytes > device->scratch_bytes)
	{
		cuda_release(device, (GpuBuffer) device->scratch);
		device->scratch_bytes = 2 * bytes;
		device->scratch = cuda_alloc(device, device->scratch_bytes);
	}
	return (char *) device->scratch;
}

static void
cuda_sort(Device *device, GpuBuffer keys, GpuBuffer values, GpuBuffer sorted_values, uint32_t count)
{
	size_t key_bytes = (count * sizeof(uint32_t) + 255) / 256 * 256;
	size_t bytes = 0;
	auto run = [&](char *work, char *sorted_keys)
	{
		return cub::DeviceRadixSort::SortPairs(work, bytes, (const uint32_t *) keys,
											   (uint32_t *) sorted_keys, (const uint32_t *) values,
											   (uint32_t *) sorted_values, count, 0, GG_CURVE_BITS,
											   device->queues[QUEUE_WORK]);
	};

	CALL("sizing a sort", run(nullptr, nullptr));
	char *scratch = scratch_reserve(device, key_bytes + bytes);
	CALL("a sort", run(scratch + key_bytes, scratch));
}

static void
cuda_scan(Device *device, GpuBuffer in, GpuBuffer out, uint32_t count)
{
	size_t bytes = 0;
	auto run = [&](char *work)
	{
		return cub::DeviceScan::ExclusiveSum(work, bytes, (const uint32_t *) in, (uint32_t *) out,
											 count, device->queues[QUEUE_WORK]);
	};

	CALL("sizing a scan", run(nullptr));
	char *scratch = scratch_reserve(device, bytes);
	CALL("a scan", run(scratch));
}

static void
cuda_compact(Device *device, GpuBuffer flags, GpuBuffer list, GpuBuffer counters, uint32_t count)
{
	size_t bytes = 0;
	auto run = [&](char *work)
	{
		return cub::DeviceSelect::Flagged(work, bytes, thrust::counting_iterator<uint32_t>(0),
										  (const uint32_t *) flags, (uint32_t *) list,
										  (uint32_t *) counters + GG_COUNT_WANTED, count,
										  device->queues[QUEUE_WORK]);
	};

	CALL("sizing a compaction", run(nullptr));
	char *scratch = scratch_reserve(device, bytes);
	CALL("a compaction", run(scratch));
}

static void
cuda_fence(Device *device, Queue queue)
{
	CALL("recording an event", cudaEventRecord(device->fence, device->queues[1 - queue]));
	CALL("waiting for an event", cudaStreamWaitEvent(device->queues[queue], device->fence));
}

static void
cuda_finish(Device *device, Queue queue)
{
	CALL("queued work", cudaStreamSynchronize(device->queues[queue]));
}

extern "C" __attribute__((visibility("default"))) const Backend gpugist_backend = {
	BACKEND_VERSION, cuda_list,     cuda_open,       cuda_close,        cuda_error,  cuda_traits,
	cuda_alloc,      cuda_release,  cuda_host_alloc, cuda_host_release, cuda_pin,    cuda_unpin,
	cuda_upload,     cuda_download, cuda_copy,       cuda_zero,         cuda_launch, cuda_sort,
	cuda_scan,       cuda_compact,  cuda_fence,      cuda_finish};
