/* The devices of every OpenCL platform, numbered in one row. */
#ifndef GG_OPENCL_DEVICES_H
#define GG_OPENCL_DEVICES_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "backend.h"

extern int opencl_device_ids(cl_device_id ids[BACKEND_MOST_DEVICES]);

/* Why the kernels cannot run rightly on the device, or NULL. */
extern const char *opencl_refusal(cl_device_id id);

extern int opencl_list(DeviceInfo infos[BACKEND_MOST_DEVICES], char message[BACKEND_MESSAGE]);

#endif
