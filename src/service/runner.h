/* Runs one request on a device. */
#ifndef GG_RUNNER_H
#define GG_RUNNER_H

#include "service/exchange.h"
#include "service/pager.h"

typedef struct Runner Runner;

/*
 * Makes a runner whose images take at most `capacity` bytes on the device, and come from `cache`.
 * Returns NULL if host memory runs out.
 */
extern Runner *runner_create(Gpu gpu, uint64_t capacity, ImageSpace cache);

/* Frees the runner and its device memory.  The device stays open. */
extern void runner_free(Runner *runner);

/*
 * Returns whether runner_run() may be given this request: its arrays lie within the exchange, and
 * it has a node table if its kind of job uses a tree.
 */
extern bool request_is_valid(const Request *request, Exchange exchange);

/*
 * Runs a valid request, and writes its results into the exchange.  If gpu_failed() is true
 * afterwards, the reply means nothing, and the runner can only be freed.
 */
extern Reply runner_run(Runner *runner, const Request *request, Exchange exchange);

/*
 * A driver may take seconds to compile a kernel at its first launch.  Those of fused joins are the
 * slowest, and the self-test leaves them out.  The first of these returns whether the request has
 * such a launch ahead, and the second gets it over with.
 */
extern bool runner_must_compile(const Runner *runner, const Request *request);
extern void runner_compile(Runner *runner, const Request *request);

/*
 * Frees the large buffers that no request has needed for some time before `now`.  Returns whether
 * any are left, for a later call to free.
 */
extern bool runner_trim(Runner *runner, double now);

/*
 * Runs the kernels of the plane once, which also makes drivers compile them before the first
 * request.  Returns false if an answer was wrong.
 */
extern bool runner_self_test(Gpu gpu);

#endif
