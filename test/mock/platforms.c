/*
 * Preloaded, this shows PoCL's two devices as GPUs, each under two OpenCL platforms.
 *
 * GPUGIST_MOCK_IDENTITY says how the driver tells them apart: uuid, khronos, nvidia or amd.
 * GPUGIST_MOCK_LACKS is the number of a query that the second GPU answers with zeroes.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name))) dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

cl_int
clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
	cl_int code = REAL(clGetPlatformIDs)(1, platforms, NULL);

	platforms[1] = platforms[0];
	*count = 2;
	return code;
}

static bool
is_second(cl_device_id device)
{
	cl_platform_id platform;
	cl_device_id first;

	REAL(clGetPlatformIDs)(1, &platform, NULL);
	REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &first, NULL);
	return device != first;
}

static cl_int
answer(const char *identity, void *value, size_t room, const void *given, size_t bytes)
{
	const char *chosen = getenv("GPUGIST_MOCK_IDENTITY");

	if (chosen == NULL || strcmp(chosen, identity) != 0 || room < bytes)
		return CL_INVALID_VALUE;
	memcpy(value, given, bytes);
	return CL_SUCCESS;
}

cl_int
clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value, size_t *bytes)
{
	const char *lacks = getenv("GPUGIST_MOCK_LACKS");
	cl_uchar bus = is_second(device) ? 0x82 : 0x03;

	if (lacks != NULL && what == strtoul(lacks, NULL, 0) && is_second(device))
	{
		memset(value, 0, room);
		return CL_SUCCESS;
	}
	switch (what)
	{
		case CL_DEVICE_TYPE:
			*(cl_device_type *) value = CL_DEVICE_TYPE_GPU;
			return CL_SUCCESS;
		case CL_DEVICE_UUID_KHR:
			return answer("uuid", value, room, (cl_uchar[16]){bus}, 16);
		case CL_DEVICE_PCI_BUS_INFO_KHR:
			return answer("khronos", value, room, &(cl_device_pci_bus_info_khr){.pci_bus = bus},
						  sizeof(cl_device_pci_bus_info_khr));
		case 0x4008: /* NVIDIA's bus, slot and domain */
		case 0x4009:
		case 0x400A:
			return answer("nvidia", value, room, &(cl_uint){what == 0x4008 ? bus : 0}, 4);
		case 0x4037: /* AMD's topology */
			return answer("amd", value, room, (cl_uchar[24]){1, [21] = bus}, 24);
		default:
			return REAL(clGetDeviceInfo)(device, what, room, value, bytes);
	}
}
