/* Runs one request on a device. */
#ifndef GG_RUNNER_H
#define GG_RUNNER_H

#include "service/pager.h"

typedef struct Runner Runner;

/* The memory that a request's offsets point into. */
typedef struct Exchange
{
	char *base;
	size_t bytes;
	bool pinned;
} Exchange;

/* Images take at most `capacity` bytes on the device.  NULL for want of host memory. */
extern Runner *runner_create(Gpu gpu, uint64_t capacity, ImageSpace cache);
extern void runner_free(Runner *runner);

/*
 * Returns whether runner_run() may be given this request: its arrays lie within the exchange, and
 * it has a node table if its kind of job uses a tree.
 */
extern bool request_is_valid(const Request *request, Exchange exchange);

/* The reply is worthless if gpu_failed() afterwards, and so is the runner. */
extern Reply runner_run(Runner *runner, const Request *request, Exchange exchange);

/* Runs the kernels of the plane once, as drivers compile on first use.  False if the answer was
 * wrong. */
extern bool runner_self_test(Gpu gpu);

#endif
