/* The scheduler's decisions, one at a time, on made-up prices. */
#include "check.h"
#include "scheduler/schedule.h"
#include "scheduler/sweep.h"

#define GPU 0
#define PAGE_BYTES 4000

static RouteModel routes[ROUTES];
static IndexModel the_index;
static Schedule schedule;

/* A CPU at 100 ns a probe, and a warm GPU at 100 µs and 10 ns. */
static Batch
reset(uint32_t probes)
{
	memset(routes, 0, sizeof(routes));
	routes[STOCK_ROUTE].prices[0].search.seconds_per[TERM_PROBES] = 1e-5;
	routes[CPU_ROUTE].prices[0] =
		(Prices){{{0, 1e-7}}, {{2e-5, [TERM_PAGES] = 1e-6, [TERM_PAGED_BYTES] = 4e-9}}};
	routes[GPU] = (RouteModel){{{{{1e-4, 1e-8, [TERM_PAGED_BYTES] = 1e-9}}}}, 1e9};
	the_index = (IndexModel){10000, PAGE_BYTES, .resident = {1}};
	return (Batch){probes, .work = {3, 1}, .devices = 1 << GPU};
}

static double
gpu_share(Batch batch, double now)
{
	schedule_begin(&schedule, routes, &the_index, &batch, now);
	return schedule.legs[1].share / batch.probes;
}

static void
shares_end_together_once_the_latency_is_repaid(void **state)
{
	assert_float_equal(gpu_share(reset(900), 1), 0, 0);
	assert_float_equal(gpu_share(reset(2100), 1), 1000.0 / 2100, 0.001);
	assert_float_equal(gpu_share(reset(1000000), 1), 10.0 / 11, 0.001);
}

static void
a_queue_ahead_counts_until_it_is_gone(void **state)
{
	Batch batch = reset(100000);

	route_enqueue(&routes[GPU], 0.02, 1);
	assert_float_equal(gpu_share(batch, 1), 0, 0);
	assert_true(gpu_share(batch, 1.02) > 0.8);
}

static void
a_device_that_costs_the_backend_more_than_it_saves_is_left_out(void **state)
{
	Batch batch = reset(1000000);

	routes[GPU].prices[0].host.seconds_per[TERM_PROBES] = 1.1e-7;
	assert_float_equal(gpu_share(batch, 1), 0, 0);
}

static void
a_device_on_the_backend_s_cores_runs_instead_of_the_cpu_or_not_at_all(void **state)
{
	Batch batch = reset(1000000);

	routes[GPU].uses_cores = true;
	assert_float_equal(gpu_share(batch, 1), 1, 0);
	routes[GPU].prices[0].search.seconds_per[TERM_PROBES] = 1.1e-7;
	assert_float_equal(gpu_share(batch, 1), 0, 0);
}

static void
a_cold_device_is_warmed_by_the_rest_of_the_query_or_by_history(void **state)
{
	Batch batch = reset(20000);
	int batches = 1;

	the_index.resident[GPU] = 0;
	batch.probes_to_come = 1e6;
	assert_true(gpu_share(batch, 1) > 0.8);

	/* A batch would gain 1.7 ms, and the images take about 30 ms. */
	batch.probes_to_come = 0;
	while (gpu_share(batch, 1) == 0)
		batches++;
	assert_in_range(batches, 12, 24);
	for (int hour = 1; hour < 100; hour++)
		assert_float_equal(gpu_share(batch, 3600.0 * hour), 0, 0);
}

static void
a_quick_route_takes_over_from_one_that_is_overdue(void **state)
{
	Leg *cpu = &schedule.legs[0], *gpu = &schedule.legs[1];
	Batch batch = reset(1000000);
	uint32_t taken, own = 0;
	double now = 1;

	gpu_share(batch, now);
	taken = schedule_take(&schedule, routes, gpu, now);
	while (schedule.left > 0)
	{
		uint32_t slice = schedule_take(&schedule, routes, cpu, now);

		own += slice;
		now += 0.001 + slice * 1e-7;
		leg_done(cpu);
	}
	assert_int_equal(taken + own, batch.probes);
	assert_true(own > 2 * batch.probes / 11);
}

static void
trials_are_small_and_waste_a_hundredth(void **state)
{
	Batch batch = reset(500);
	double wasted = 0;
	int batches = 100000;

	for (int i = 0; i < batches; i++)
	{
		gpu_share(batch, i);
		assert_true(schedule.legs[1].trial <= batch.probes / 2);
		wasted +=
			schedule.legs[1].trial > 0 ? leg_seconds(&schedule.legs[1], schedule.legs[1].trial) : 0;
	}
	assert_float_equal(wasted / (batches * 500 * 1e-7), 0.01, 0.001);
}

static void
the_stock_scan_keeps_what_would_not_repay_its_pages(void **state)
{
	Batch batch = reset(2);
	double regret = 0;

	batch.unchecked = 1;
	the_index.resident[CPU_ROUTE] = 1;
	assert_false(batching_pays(routes, &the_index, &batch, &regret, 1));
	batch.probes = 100;
	assert_true(batching_pays(routes, &the_index, &batch, &regret, 1));
	the_index.resident[CPU_ROUTE] = 0;
	assert_false(batching_pays(routes, &the_index, &batch, &regret, 1));
	batch.probes = 100000;
	assert_true(batching_pays(routes, &the_index, &batch, &regret, 1));
}

static void
one_stall_moves_a_price_little_and_a_lasting_change_fully(void **state)
{
	Fit fit = {{1e-4, 1e-8}};
	Load load = {{1, 10000}};

	fit_learn(&fit, &(Sample){load, 2e-3});
	assert_true(fit_predict(&fit, &load) < 1.25 * 2e-4);
	for (int i = 0; i < 15; i++)
		fit_learn(&fit, &(Sample){load, 2e-3});
	assert_float_equal(fit_predict(&fit, &load) / 2e-3, 1, 0.1);
}

static void
calibration_finds_the_prices_through_noise_and_stalls(void **state)
{
	const Fit truth = {{7e-5, 3e-9, [TERM_PAGED_BYTES] = 2e-11}};
	Fit fit = {{1e-3, 1e-10, [TERM_PAGED_BYTES] = 1e-9}};
	Sample samples[200];

	for (size_t i = 0; i < LENGTH(samples); i++)
	{
		Load load = {{1, 1 << i % 20, [TERM_PAGED_BYTES] = i % 3 == 0 ? 1e8 * random_unit() : 0}};

		samples[i] = (Sample){load, fit_predict(&truth, &load) *
										(i % 23 == 0 ? 50 : 0.9 + 0.2 * random_unit())};
	}
	fit_calibrate(&fit, samples, LENGTH(samples));
	for (int term = 0; term < TERMS; term++)
		assert_true(fabs(fit.seconds_per[term] - truth.seconds_per[term]) <=
					0.1 * truth.seconds_per[term]);
}

/* Step 0 takes 1 ms, and each doubles it; those from `first` to `last` stall for a second. */
static int
sweep_steps(int first, int last)
{
	Sweep sweep = {0.5, 2};
	int step = 0;

	while (sweep_continues(&sweep, ldexp(1e-3, step) + (step >= first && step <= last)))
		step++;
	return step + 1;
}

static void
a_sweep_outlasts_one_stall_but_not_a_route_that_stays_slow(void **state)
{
	assert_int_equal(sweep_steps(-1, -1), 8);
	for (int step = 0; step < 8; step++)
	{
		assert_int_equal(sweep_steps(step, step), 8);
		assert_true(sweep_steps(step, 100) <= step + 2);
	}
}

RUN_TESTS(cmocka_unit_test(shares_end_together_once_the_latency_is_repaid),
		  cmocka_unit_test(a_queue_ahead_counts_until_it_is_gone),
		  cmocka_unit_test(a_device_that_costs_the_backend_more_than_it_saves_is_left_out),
		  cmocka_unit_test(a_device_on_the_backend_s_cores_runs_instead_of_the_cpu_or_not_at_all),
		  cmocka_unit_test(a_cold_device_is_warmed_by_the_rest_of_the_query_or_by_history),
		  cmocka_unit_test(a_quick_route_takes_over_from_one_that_is_overdue),
		  cmocka_unit_test(trials_are_small_and_waste_a_hundredth),
		  cmocka_unit_test(the_stock_scan_keeps_what_would_not_repay_its_pages),
		  cmocka_unit_test(one_stall_moves_a_price_little_and_a_lasting_change_fully),
		  cmocka_unit_test(calibration_finds_the_prices_through_noise_and_stalls),
		  cmocka_unit_test(a_sweep_outlasts_one_stall_but_not_a_route_that_stays_slow))
