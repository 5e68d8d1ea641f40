/* Which GPUs a CUDA build refuses. */
#include "check.h"
#include "cuda/capability.h"

#define OLD_DRIVER 12020
#define TOOLKIT 12080

static const char *
refusal_of(int capability, int driver)
{
	static const int built[] = {750, 860, 900};
	static char refusal[BACKEND_MESSAGE];

	refusal[0] = '\0';
	capability_check((CudaBuild){built, LENGTH(built), TOOLKIT}, capability, driver, refusal);
	return refusal;
}

static void
machine_code_serves_later_minors_under_any_driver(void **state)
{
	assert_string_equal(refusal_of(750, OLD_DRIVER), "");
	assert_string_equal(refusal_of(890, OLD_DRIVER), "");
}

static void
ptx_needs_a_driver_as_new_as_the_toolkit(void **state)
{
	assert_string_equal(refusal_of(800, TOOLKIT), "");
	assert_string_equal(refusal_of(1200, TOOLKIT), "");
	assert_non_null(strstr(refusal_of(800, OLD_DRIVER), "8.0, and the driver is too old"));
	assert_non_null(strstr(refusal_of(1200, OLD_DRIVER), "12.0, and the driver is too old"));
}

static void
an_earlier_gpu_has_no_code(void **state)
{
	assert_non_null(strstr(refusal_of(700, TOOLKIT), "capability 7.0; see CUDA_ARCHS"));
}

RUN_TESTS(cmocka_unit_test(machine_code_serves_later_minors_under_any_driver),
		  cmocka_unit_test(ptx_needs_a_driver_as_new_as_the_toolkit),
		  cmocka_unit_test(an_earlier_gpu_has_no_code))
