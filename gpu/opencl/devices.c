#include "opencl/devices.h"

#include <stdio.h>
#include <string.h>

#define MOST_PLATFORMS 16

/* Queries of extensions, which older headers lack.  A driver without one returns an error. */
#define DEVICE_UUID 0x106A
#define DEVICE_PCI_BUS_INFO 0x410F
#define DEVICE_PCI_BUS_NVIDIA 0x4008
#define DEVICE_PCI_SLOT_NVIDIA 0x4009
#define DEVICE_PCI_DOMAIN_NVIDIA 0x400A
#define DEVICE_TOPOLOGY_AMD 0x4037
#define TOPOLOGY_IS_PCI 1

#define QUERY(id, what, value)                                                                     \
	(clGetDeviceInfo(id, what, sizeof(value), &(value), NULL) == CL_SUCCESS)

/* Sets each device's id, and the number of its platform. */
static int
devices_find(cl_device_id ids[BACKEND_MOST_DEVICES], uint32_t owners[BACKEND_MOST_DEVICES])
{
	cl_platform_id platforms[MOST_PLATFORMS];
	cl_uint platform_count = 0;
	cl_uint count = 0;

	if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
		return 0;
	for (cl_uint i = 0; i < platform_count && i < MOST_PLATFORMS && count < BACKEND_MOST_DEVICES;
		 i++)
	{
		cl_uint more;

		if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, BACKEND_MOST_DEVICES - count,
						   ids + count, &more) != CL_SUCCESS)
			continue;
		for (; more > 0 && count < BACKEND_MOST_DEVICES; more--)
			owners[count++] = i;
	}
	return (int) count;
}

int
opencl_device_ids(cl_device_id ids[BACKEND_MOST_DEVICES])
{
	uint32_t owners[BACKEND_MOST_DEVICES];

	return devices_find(ids, owners);
}

static void
device_text(cl_device_id id, cl_device_info what, char text[BACKEND_TEXT])
{
	char whole[1024] = "";

	clGetDeviceInfo(id, what, sizeof(whole) - 1, whole, NULL);
	snprintf(text, BACKEND_TEXT, "%.*s", BACKEND_TEXT - 1, whole);
}

const char *
opencl_refusal(cl_device_id id)
{
	char language[BACKEND_TEXT];
	cl_bool available = CL_FALSE, compiles = CL_FALSE;
	cl_device_fp_config floats = 0;
	size_t group = 0;

	device_text(id, CL_DEVICE_OPENCL_C_VERSION, language);
	if (!QUERY(id, CL_DEVICE_AVAILABLE, available) || !available)
		return "the driver says that the device is not available";
	if (!QUERY(id, CL_DEVICE_COMPILER_AVAILABLE, compiles) || !compiles)
		return "the driver has no compiler";
	if (strstr(language, "OpenCL C 1.0") != NULL || strstr(language, "OpenCL C 1.1") != NULL)
		return "the driver lacks OpenCL C 1.2";
	if (!QUERY(id, CL_DEVICE_SINGLE_FP_CONFIG, floats) || !(floats & CL_FP_DENORM))
		return "the device flushes tiny floats to zero, which would change results";
	if (!QUERY(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group) || group < GG_GROUP)
		return "the device's work groups are too small for the kernels";
	return NULL;
}

/*
 * Returns the device's PCI address, or 0.  Two drivers need not agree on a GPU's UUID, or have one,
 * but they agree on its address.
 */
static uint64_t
device_pci_address(cl_device_id id)
{
	struct
	{
		cl_uint domain, bus, device, function;
	} pci = {0};
	struct
	{
		cl_uint type;
		cl_uchar unused[17], bus, device, function;
	} amd = {0};
	cl_uint slot;

	if (QUERY(id, DEVICE_PCI_BUS_INFO, pci))
		return pci_address(pci.domain, pci.bus, pci.device);
	if (QUERY(id, DEVICE_PCI_BUS_NVIDIA, pci.bus) && QUERY(id, DEVICE_PCI_SLOT_NVIDIA, slot) &&
		QUERY(id, DEVICE_PCI_DOMAIN_NVIDIA, pci.domain))
		return pci_address(pci.domain, pci.bus, slot >> 3);
	if (QUERY(id, DEVICE_TOPOLOGY_AMD, amd) && amd.type == TOPOLOGY_IS_PCI)
		return pci_address(0, amd.bus, amd.device);
	return 0;
}

int
opencl_list(DeviceInfo infos[BACKEND_MOST_DEVICES], char message[BACKEND_MESSAGE])
{
	cl_device_id ids[BACKEND_MOST_DEVICES];
	uint32_t owners[BACKEND_MOST_DEVICES];
	int count = devices_find(ids, owners);

	for (int i = 0; i < count; i++)
	{
		DeviceInfo *info = &infos[i];
		cl_device_type type = 0;
		const char *refusal = opencl_refusal(ids[i]);

		*info = (DeviceInfo){.platform = owners[i], .pci_address = device_pci_address(ids[i])};
		snprintf(info->refusal, sizeof(info->refusal), "%s", refusal != NULL ? refusal : "");
		device_text(ids[i], CL_DEVICE_NAME, info->model);
		device_text(ids[i], CL_DEVICE_VENDOR, info->vendor);
		device_text(ids[i], CL_DRIVER_VERSION, info->driver);
		clGetDeviceInfo(ids[i], CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(info->memory), &info->memory,
						NULL);
		clGetDeviceInfo(ids[i], CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(info->largest_buffer),
						&info->largest_buffer, NULL);
		clGetDeviceInfo(ids[i], DEVICE_UUID, sizeof(info->uuid), info->uuid, NULL);
		clGetDeviceInfo(ids[i], CL_DEVICE_TYPE, sizeof(type), &type, NULL);
		info->is_gpu = (type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU);
	}
	snprintf(message, BACKEND_MESSAGE, "no OpenCL driver offers a device");
	return count;
}
