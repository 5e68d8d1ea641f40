/* The OpenCL back end, for OpenCL 1.2 and later. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "opencl/devices.h"
#include "opencl/primitives.h"

enum
{
	KERNEL_LAST_SHARED = KERNEL_COUNT,
	CL_KERNELS(GG_KERNEL_ID) ALL_KERNELS
};

/* The empty name stands at KERNEL_COUNT, which is no kernel. */
#define KERNEL_NAME(name) #name,
static const char *const kernel_names[ALL_KERNELS] = {GG_KERNELS(KERNEL_NAME) "",
													  CL_KERNELS(KERNEL_NAME)};

__asm__(".pushsection .rodata\n"
		"kernel_source:\n"
		".incbin \"include/gpugist/box.h\"\n"
		".incbin \"gpu/kernels/portable.h\"\n"
		".incbin \"gpu/kernels/tree.h\"\n"
		".incbin \"gpu/kernels/query.h\"\n"
		".incbin \"gpu/kernels/box_tests.h\"\n"
		".incbin \"gpu/kernels/triangles.h\"\n"
		".incbin \"gpu/kernels/mesh.h\"\n"
		".incbin \"gpu/kernels/parts.h\"\n"
		".incbin \"gpu/kernels/candidates.h\"\n"
		".incbin \"gpu/kernels/mesh_dfs.h\"\n"
		".incbin \"gpu/kernels/dfs.h\"\n"
		".incbin \"gpu/kernels/edge_index.h\"\n"
		".incbin \"gpu/kernels/region.h\"\n"
		".incbin \"gpu/kernels/geometry.h\"\n"
		".incbin \"gpu/kernels/segments.h\"\n"
		".incbin \"gpu/kernels/relate.h\"\n"
		".incbin \"gpu/kernels/measure.h\"\n"
		".incbin \"gpu/kernels/grid.h\"\n"
		".incbin \"gpu/kernels/cell_map.h\"\n"
		".incbin \"gpu/kernels/inputs.h\"\n"
		".incbin \"gpu/kernels/join.h\"\n"
		".incbin \"gpu/kernels/join_pairs.h\"\n"
		".incbin \"gpu/kernels/join_search.h\"\n"
		".incbin \"gpu/kernels/join_nearest.h\"\n"
		".incbin \"gpu/kernels/launch.h\"\n"
		".incbin \"gpu/kernels/level.h\"\n"
		".incbin \"gpu/kernels/plane.h\"\n"
		".incbin \"gpu/kernels/traverse.h\"\n"
		".incbin \"gpu/kernels/refine.h\"\n"
		".incbin \"gpu/kernels/join_kernels.h\"\n"
		".incbin \"gpu/opencl/primitives.h\"\n"
		".byte 0\n"
		".popsection");
extern const char kernel_source[] __attribute__((visibility("hidden")));

typedef struct Scratch
{
	GpuBuffer buffer;
	size_t bytes;
} Scratch;

enum
{
	SCRATCH_SPANS,
	SCRATCH_MARKS,
	SCRATCH_COUNTS,
	SCRATCH_RANKS,
	SCRATCHES
};

typedef struct Pin
{
	const void *host;
	GpuBuffer buffer;
	struct Pin *next;
	sem_t gone;
} Pin;

struct Device
{
	cl_context context;
	cl_command_queue queues[QUEUE_COUNT];
	cl_program program;
	cl_kernel kernels[ALL_KERNELS];
	Scratch scratches[SCRATCHES];
	Pin *pins;
	cl_uint compute_units;
	char error[BACKEND_MESSAGE];
};

static bool
sound(const Device *device)
{
	return device->error[0] == '\0';
}

static void
check(Device *device, const char *what, cl_int code)
{
	if (code != CL_SUCCESS)
		snprintf(device->error, sizeof(device->error), "%s failed (OpenCL error %d)", what, code);
}

#define CALL(what, call) (sound(device) ? check(device, what, call) : (void) 0)

/* Checks a call that returns an object, and gives its status through `code`. */
#define CREATE(what, object, call)                                                                 \
	do                                                                                             \
	{                                                                                              \
		cl_int code = CL_SUCCESS;                                                                  \
		if (sound(device))                                                                         \
			(object) = (call);                                                                     \
		check(device, what, code);                                                                 \
	} while (0)

static void
program_build(Device *device, cl_device_id id)
{
	const char *source = kernel_source;

	CREATE("loading the kernels", device->program,
		   clCreateProgramWithSource(device->context, 1, &source, NULL, &code));
	if (sound(device) &&
		clBuildProgram(device->program, 1, &id, "-cl-std=CL1.2", NULL, NULL) != CL_SUCCESS)
	{
		static char log[65536];

		clGetProgramBuildInfo(device->program, id, CL_PROGRAM_BUILD_LOG, sizeof(log) - 1, log,
							  NULL);
		snprintf(device->error, sizeof(device->error), "building the kernels failed: %.220s", log);
	}
	for (int i = 0; i < ALL_KERNELS; i++)
		if (i != KERNEL_COUNT)
			CREATE("finding a kernel", device->kernels[i],
				   clCreateKernel(device->program, kernel_names[i], &code));
}

static Device *
opencl_open(int ordinal)
{
	Device *device = calloc(1, sizeof(Device));
	cl_device_id ids[BACKEND_MOST_DEVICES];
	const char *refusal;

	if (device == NULL)
		return NULL;
	refusal = ordinal < opencl_device_ids(ids) ? opencl_refusal(ids[ordinal])
											   : "no OpenCL driver offers the device";
	if (refusal != NULL)
	{
		snprintf(device->error, sizeof(device->error), "%s", refusal);
		return device;
	}
	CREATE("creating a context", device->context,
		   clCreateContext(NULL, 1, &ids[ordinal], NULL, NULL, &code));
	for (int i = 0; i < QUEUE_COUNT; i++)
		CREATE("creating a queue", device->queues[i],
			   clCreateCommandQueue(device->context, ids[ordinal], 0, &code));
	CALL("querying the device", clGetDeviceInfo(ids[ordinal], CL_DEVICE_MAX_COMPUTE_UNITS,
												sizeof(cl_uint), &device->compute_units, NULL));
	program_build(device, ids[ordinal]);
	return device;
}

static const char *
opencl_error(Device *device)
{
	return sound(device) ? NULL : device->error;
}

static DeviceTraits
opencl_traits(Device *device)
{
	return (DeviceTraits){device->compute_units > 0 ? device->compute_units : 1, false};
}

static GpuBuffer
buffer_create(Device *device, cl_mem_flags flags, size_t bytes)
{
	cl_mem memory = NULL;

	CREATE("allocating device memory", memory,
		   clCreateBuffer(device->context, CL_MEM_READ_WRITE | flags, bytes, NULL, &code));
	return (GpuBuffer) memory;
}

static GpuBuffer
opencl_alloc(Device *device, size_t bytes)
{
	return buffer_create(device, 0, bytes);
}

static void
opencl_release(Device *device, GpuBuffer buffer)
{
	if (buffer != NULL)
		CALL("freeing device memory", clReleaseMemObject((cl_mem) buffer));
}

static void
opencl_close(Device *device)
{
	for (int i = 0; i < SCRATCHES; i++)
		opencl_release(device, device->scratches[i].buffer);
	for (int i = 0; i < ALL_KERNELS; i++)
		if (i != KERNEL_COUNT)
			CALL("freeing a kernel", clReleaseKernel(device->kernels[i]));
	CALL("freeing the kernels", clReleaseProgram(device->program));
	for (int i = 0; i < QUEUE_COUNT; i++)
		CALL("freeing a queue", clReleaseCommandQueue(device->queues[i]));
	CALL("freeing the context", clReleaseContext(device->context));
	free(device);
}

static void *
opencl_host_alloc(Device *device, size_t bytes, GpuBuffer *handle)
{
	void *host = NULL;

	*handle = buffer_create(device, CL_MEM_ALLOC_HOST_PTR, bytes);
	CREATE("mapping pinned memory", host,
		   clEnqueueMapBuffer(device->queues[QUEUE_WORK], (cl_mem) *handle, CL_TRUE,
							  CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &code));
	return host;
}

static void
opencl_host_release(Device *device, void *host, GpuBuffer handle)
{
	if (host != NULL)
		CALL("unmapping pinned memory",
			 clEnqueueUnmapMemObject(device->queues[QUEUE_WORK], (cl_mem) handle, host, 0, NULL,
									 NULL));
	opencl_release(device, handle);
}

/*
 * OpenCL has no call to pin memory, but NVIDIA's driver pins the memory that a buffer is made over.
 * The buffer is never used, so that no driver has a copy of it to write back.  NVIDIA's pins only
 * what it could write to, so read-only memory is writable for the time of that one call.
 */
static bool
opencl_pin(Device *device, const void *host, size_t bytes, bool read_only)
{
	Pin *pin = sound(device) ? malloc(sizeof(Pin)) : NULL;
	cl_mem memory = NULL;

	if (pin != NULL && (!read_only || mprotect((void *) host, bytes, PROT_READ | PROT_WRITE) == 0))
		memory = clCreateBuffer(device->context, CL_MEM_USE_HOST_PTR, bytes, (void *) host, NULL);
	if (read_only)
		mprotect((void *) host, bytes, PROT_READ);
	if (memory == NULL)
	{
		free(pin);
		return false;
	}
	*pin = (Pin){host, (GpuBuffer) memory, device->pins};
	device->pins = pin;
	return true;
}

static void CL_CALLBACK
pin_gone(cl_mem memory, void *gone)
{
	sem_post(gone);
}

/*
 * Waits for the buffer to go.  A driver may otherwise free it later, when the caller has put other
 * memory at its address.
 */
static void
opencl_unpin(Device *device, const void *host)
{
	Pin **link = &device->pins, *pin;

	while ((*link)->host != host)
		link = &(*link)->next;
	pin = *link;
	*link = pin->next;
	sem_init(&pin->gone, 0, 0);
	CALL("unpinning memory",
		 clSetMemObjectDestructorCallback((cl_mem) pin->buffer, pin_gone, &pin->gone));
	opencl_release(device, pin->buffer);
	while (sound(device) && sem_wait(&pin->gone) != 0)
		continue;
	free(pin);
}

static void
opencl_upload(Device *device, Queue queue, GpuBuffer to, size_t offset, const void *from,
			  size_t bytes)
{
	if (bytes > 0)
		CALL("an upload", clEnqueueWriteBuffer(device->queues[queue], (cl_mem) to, CL_FALSE, offset,
											   bytes, from, 0, NULL, NULL));
}

static void
opencl_download(Device *device, void *to, GpuBuffer from, size_t offset, size_t bytes)
{
	if (bytes > 0)
		CALL("a download", clEnqueueReadBuffer(device->queues[QUEUE_WORK], (cl_mem) from, CL_FALSE,
											   offset, bytes, to, 0, NULL, NULL));
}

static void
opencl_copy(Device *device, GpuBuffer to, GpuBuffer from, size_t bytes)
{
	if (bytes > 0)
		CALL("a copy", clEnqueueCopyBuffer(device->queues[QUEUE_WORK], (cl_mem) from, (cl_mem) to,
										   0, 0, bytes, 0, NULL, NULL));
}

static void
opencl_zero(Device *device, GpuBuffer buffer, size_t offset, size_t bytes)
{
	static const cl_uint zero = 0;

	if (bytes > 0)
		CALL("clearing a buffer",
			 clEnqueueFillBuffer(device->queues[QUEUE_WORK], (cl_mem) buffer, &zero, sizeof(zero),
								 offset, bytes, 0, NULL, NULL));
}

static void
opencl_launch(Device *device, Queue queue, KernelId id, uint32_t threads, const GgLaunch *launch,
			  const GpuBuffer *buffers)
{
	cl_kernel kernel = device->kernels[id];
	size_t group = GG_GROUP;
	size_t all = (threads + group - 1) / group * group;

	if (threads == 0)
		return;
	CALL("a kernel launch", clSetKernelArg(kernel, 0, sizeof(*launch), launch));
	for (cl_uint i = 0; buffers[i] != NULL; i++)
		CALL("a kernel launch", clSetKernelArg(kernel, 1 + i, sizeof(cl_mem), &buffers[i]));
	CALL("a kernel launch", clEnqueueNDRangeKernel(device->queues[queue], kernel, 1, NULL, &all,
												   &group, 0, NULL, NULL));
}

static void
items_run(Device *device, int kernel, uint32_t count, const GpuBuffer *buffers)
{
	opencl_launch(device, QUEUE_WORK, (KernelId) kernel, count, &(GgLaunch){.count = count},
				  buffers);
}

static uint32_t
parts_of(uint32_t whole, uint32_t part)
{
	return (whole + part - 1) / part;
}

static void
spans_run(Device *device, int kernel, uint32_t count, const GpuBuffer *buffers)
{
	uint32_t span = parts_of(parts_of(count, TILE_ITEMS), MOST_SPANS) * TILE_ITEMS;

	if (count > 0)
		opencl_launch(device, QUEUE_WORK, (KernelId) kernel, parts_of(count, span) * GG_GROUP,
					  &(GgLaunch){.first = span, .count = count}, buffers);
}

static GpuBuffer
scratch_reserve(Device *device, int which, uint32_t words)
{
	Scratch *scratch = &device->scratches[which];

	if (words * sizeof(cl_uint) > scratch->bytes)
	{
		opencl_release(device, scratch->buffer);
		scratch->bytes = 2 * sizeof(cl_uint) * words;
		scratch->buffer = opencl_alloc(device, scratch->bytes);
	}
	return scratch->buffer;
}

static void
opencl_scan(Device *device, GpuBuffer in, GpuBuffer out, uint32_t count)
{
	GpuBuffer spans = scratch_reserve(device, SCRATCH_SPANS, MOST_SPANS);

	spans_run(device, KERNEL_cl_span_sums, count, (GpuBuffer[]){in, spans, NULL});
	spans_run(device, KERNEL_cl_span_scan, count, (GpuBuffer[]){in, spans, out, NULL});
}

static void
opencl_compact(Device *device, GpuBuffer flags, GpuBuffer list, GpuBuffer counters, uint32_t count)
{
	GpuBuffer spans = scratch_reserve(device, SCRATCH_SPANS, MOST_SPANS);
	GpuBuffer marks =
		scratch_reserve(device, SCRATCH_MARKS, parts_of(count, TILE_ITEMS) * GG_GROUP / 2);

	spans_run(device, KERNEL_cl_span_marks, count, (GpuBuffer[]){flags, spans, marks, NULL});
	spans_run(device, KERNEL_cl_span_list, count,
			  (GpuBuffer[]){marks, spans, list, counters, NULL});
}

static void
opencl_sort(Device *device, GpuBuffer keys, GpuBuffer values, GpuBuffer sorted_values,
			uint32_t count)
{
	const uint32_t key_count = 1u << GG_CURVE_BITS;
	GpuBuffer counts = scratch_reserve(device, SCRATCH_COUNTS, key_count);
	GpuBuffer ranks = scratch_reserve(device, SCRATCH_RANKS, count);

	opencl_zero(device, counts, 0, key_count * sizeof(cl_uint));
	items_run(device, KERNEL_cl_key_ranks, count, (GpuBuffer[]){keys, counts, ranks, NULL});
	opencl_scan(device, counts, counts, key_count);
	items_run(device, KERNEL_cl_key_scatter, count,
			  (GpuBuffer[]){keys, counts, ranks, values, sorted_values, NULL});
}

static void
opencl_fence(Device *device, Queue queue)
{
	cl_event event = NULL;

	CALL("placing a marker",
		 clEnqueueMarkerWithWaitList(device->queues[1 - queue], 0, NULL, &event));
	CALL("flushing a queue", clFlush(device->queues[1 - queue]));
	CALL("placing a barrier", clEnqueueBarrierWithWaitList(device->queues[queue], 1, &event, NULL));
	CALL("freeing an event", clReleaseEvent(event));
}

/* A driver may hold back the other queue's work until that is flushed. */
static void
opencl_finish(Device *device, Queue queue)
{
	CALL("flushing a queue", clFlush(device->queues[1 - queue]));
	CALL("queued work", clFinish(device->queues[queue]));
}

__attribute__((visibility("default"))) const Backend gpugist_backend = {
	.version = BACKEND_VERSION,
	.list = opencl_list,
	.open = opencl_open,
	.close = opencl_close,
	.error = opencl_error,
	.traits = opencl_traits,
	.alloc = opencl_alloc,
	.release = opencl_release,
	.host_alloc = opencl_host_alloc,
	.host_release = opencl_host_release,
	.pin = opencl_pin,
	.unpin = opencl_unpin,
	.upload = opencl_upload,
	.download = opencl_download,
	.copy = opencl_copy,
	.zero = opencl_zero,
	.launch = opencl_launch,
	.sort = opencl_sort,
	.scan = opencl_scan,
	.compact = opencl_compact,
	.fence = opencl_fence,
	.finish = opencl_finish,
};
