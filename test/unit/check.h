/* cmocka, and what the unit tests share. */
#ifndef GG_TEST_CHECK_H
#define GG_TEST_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "support/random.h"
#include "support/rig.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define RUN_TESTS(...)                                                                             \
	int main(void)                                                                                 \
	{                                                                                              \
		const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
		random_seed();                                                                             \
		return cmocka_run_group_tests(tests, NULL, NULL);                                          \
	}

/* The device that GPUGIST_DEVICE names, or opencl:0.  A test fails rather than go without. */
static inline Gpu
test_gpu(void)
{
	static Gpu gpu;

	if (gpu.backend == NULL)
		gpu = gpu_open(getenv("GPUGIST_DEVICE") != NULL ? getenv("GPUGIST_DEVICE") : "opencl:0");
	return gpu;
}

/* Checkers of kernels run them a thousand times slower. */
static inline bool
small_sizes_only(void)
{
	return getenv("GPUGIST_SMALL") != NULL;
}

#endif
