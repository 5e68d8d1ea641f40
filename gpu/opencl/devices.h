/* The devices of all OpenCL platforms, numbered in one sequence. */
#ifndef GG_OPENCL_DEVICES_H
#define GG_OPENCL_DEVICES_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "backend.h"

/* Fills in the id of each device, by its ordinal, and returns their number. */
extern int opencl_device_ids(cl_device_id ids[BACKEND_MOST_DEVICES]);

/* Returns why the kernels cannot give right answers on the device, or NULL if they can. */
extern const char *opencl_refusal(cl_device_id id);

/* The back end's list(); see backend.h. */
extern int opencl_list(DeviceInfo infos[BACKEND_MOST_DEVICES], char message[BACKEND_MESSAGE]);

#endif
