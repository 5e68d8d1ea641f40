#include "opencl/devices.h"

#include <stdio.h>

#define MOST_PLATFORMS 16
#define DEVICE_UUID 0x106A /* of cl_khr_device_uuid, which older headers lack */

int
opencl_device_ids(cl_device_id ids[BACKEND_MOST_DEVICES])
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
						   ids + count, &more) == CL_SUCCESS)
			count += more;
	}
	return count < BACKEND_MOST_DEVICES ? (int) count : BACKEND_MOST_DEVICES;
}

static void
device_text(cl_device_id id, cl_device_info what, char text[BACKEND_TEXT])
{
	char whole[1024] = "";

	clGetDeviceInfo(id, what, sizeof(whole) - 1, whole, NULL);
	snprintf(text, BACKEND_TEXT, "%.*s", BACKEND_TEXT - 1, whole);
}

int
opencl_list(DeviceInfo infos[BACKEND_MOST_DEVICES], char message[BACKEND_MESSAGE])
{
	cl_device_id ids[BACKEND_MOST_DEVICES];
	int count = opencl_device_ids(ids);

	for (int i = 0; i < count; i++)
	{
		DeviceInfo *info = &infos[i];
		cl_device_type type = 0;

		*info = (DeviceInfo){0};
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
