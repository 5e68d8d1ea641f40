/* Runs the request of a fused join on a device. */
#ifndef GG_JOIN_RUNNER_H
#define GG_JOIN_RUNNER_H

#include "service/join_images.h"

typedef enum JoinArray
{
	JOIN_WORK,
	JOIN_TABLE,
	JOIN_MARKS,
	JOIN_PAIRS,
	JOIN_COUNTERS,
	JOIN_ARRAYS
} JoinArray;

/* The buffers that joins keep from one request to the next.  It starts as zeroes. */
typedef struct JoinRunner
{
	JoinImages images;
	PinnedArray join, counters;
	DeviceArray arrays[JOIN_ARRAYS];
	double needed_at[JOIN_ARRAYS]; /* when a request last needed the array to be large */
} JoinRunner;

/*
 * Returns whether the request's arrays lie within the exchange, its links name sources, its probes
 * exist, and its table and marks have room for all that the kernel may write.
 */
extern bool join_request_is_valid(const Request *request, Exchange exchange);

/* Runs a valid request with this kernel, and fills in the reply's status, counts and spans. */
extern void join_runner_run(JoinRunner *runner, Pager *pager, KernelId kernel,
							const Request *request, Exchange exchange, Reply *reply);

/* Launches a kernel on no probes, so that the driver compiles it, and waits for that. */
extern void join_kernel_compile(const Pager *pager, KernelId kernel);

/* Frees the large buffers that no recent request has needed.  Returns whether any are left. */
extern bool join_runner_trim(JoinRunner *runner, Gpu gpu, double now);

extern void join_runner_free(JoinRunner *runner, Gpu gpu);

#endif
