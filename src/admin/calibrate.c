/*
 * gpugist.calibrate() runs real joins on each route, over tables that it creates, and fits the cost
 * model's prices to the timings in their trace.  Then it does the same with fused joins of made-up
 * images.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "port/pg_bitutils.h"
#include "utils/guc.h"
#include "utils/numeric.h"

#include "admin/result.h"
#include "admin/sample_joins.h"
#include "device/registry.h"
#include "dispatch/cost_model.h"
#include "dispatch/trace.h"
#include "engine/clock.h"
#include "executor/nodes.h"
#include "scheduler/schedule.h"
#include "scheduler/sweep.h"

PG_FUNCTION_INFO_V1(gpugist_calibrate);

#define SECONDS_FOR_ROUTES 18.0
#define SECONDS_FOR_JOINS 0.5 /* on each route */
#define MOST_PROBES (1 << 18)
#define BATCH_GROWTH 4
#define BATCHES_A_QUERY 4
#define STOCK_PROBES 2000
#define REPEATS 3

/*
 * Two table sizes separate the price of a page from that of a probe, and two window sizes separate
 * the price of a hit.
 */
typedef struct Workload
{
	const char *table;
	int rows;
	double hits;
} Workload;

static const Workload workloads[] = {
	{"large", 1000000, 1}, {"small", 20000, 0.1}, {"small", 20000, 8}};

#define TABLES 2

static void
sql_run(const char *sql)
{
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not run: %s", sql);
}

static void
setting_set(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

static void
settings_set(void)
{
	static const char *const settings[][2] = {{"work_mem", "128MB"},
											  {"jit", "off"},
											  {"max_parallel_workers_per_gather", "0"},
											  {"enable_nestloop", "on"},
											  {"enable_indexscan", "on"},
											  {"enable_indexonlyscan", "off"},
											  {"enable_bitmapscan", "off"},
											  {"enable_seqscan", "off"},
											  {"gpugist.mode", "force"},
											  {"gpugist.enable_join", "off"},
											  {"gpugist.trace", "on"}};

	for (size_t i = 0; i < lengthof(settings); i++)
		setting_set(settings[i][0], settings[i][1]);
}

static void
tables_create(void)
{
	for (int i = 0; i < TABLES; i++)
		sql_run(
			psprintf("CREATE UNLOGGED TABLE gpugist.calibration_%1$s AS SELECT point(random(), "
					 "random()) AS p FROM generate_series(1, %2$d);"
					 "CREATE INDEX calibration_%1$s_p ON gpugist.calibration_%1$s USING gist (p)",
					 workloads[i].table, workloads[i].rows));
}

/*
 * Runs one join, and returns its seconds.  The probes come from a low-discrepancy sequence, because
 * random() is volatile and would prevent batching.
 */
static double
join_run(const Workload *workload, int batch, int probes)
{
	double side = sqrt(workload->hits / workload->rows);
	double began = clock_seconds();

	setting_set("gpugist.batch_size", psprintf("%d", batch));
	sql_run(psprintf("SELECT count(*) FROM (SELECT point(x - floor(x), y - floor(y)) AS p"
					 " FROM (SELECT i * 0.7548776662::float8 AS x, i * 0.5698402910::float8 AS y "
					 "FROM generate_series(1, %d) i) s) q"
					 " JOIN gpugist.calibration_%s t ON t.p <@ box(q.p, q.p + point(%.9f, %.9f))",
					 probes, workload->table, side, side));
	return clock_seconds() - began;
}

/*
 * Runs joins of growing batch size on one route, for about `seconds`.  Small batches run
 * twice, so that they are also timed with their images resident.
 */
static void
route_exercise(int route, double seconds)
{
	Sweep sweep = {seconds, BATCH_GROWTH};

	setting_set("gpugist.device", route_name(route));
	for (int batch = 1; batch <= MOST_PROBES; batch *= BATCH_GROWTH)
	{
		double began = clock_seconds();

		for (size_t i = 0; i < lengthof(workloads); i++)
			if (batch * workloads[i].hits <= MOST_PROBES)
				for (int again = 0; again <= (batch < MOST_PROBES / 16); again++)
					join_run(&workloads[i], batch, batch * BATCHES_A_QUERY);
		if (!sweep_continues(&sweep, clock_seconds() - began))
			break;
	}
}

/*
 * Fits prices to the traced events of one kind and route, from number `first` on: to their host
 * time if `host`, and else to their duration.  Returns false if there are none, as when a device
 * failed.
 */
static bool
fit_to_trace(Fit *fit, int first, EventKind kind, int route, bool host)
{
	const Trace *trace = trace_last();
	Sample *samples = palloc(trace->count * sizeof(Sample));
	size_t count = 0;

	for (int i = first; i < trace->count; i++)
	{
		const Event *event = &trace->events[i];

		if (event->kind == kind && event->route == route)
			samples[count++] = (Sample){event->load, host ? event->host_seconds : event->seconds};
	}
	fit_calibrate(fit, samples, count);
	pfree(samples);
	return count > 0;
}

/*
 * The result's figures are for this workload: probes with one hit each, on a warm index of a
 * million entries.
 */
typedef struct Reference
{
	IndexModel index;
	Batch batch;
} Reference;

static Reference
reference_read(void)
{
	Relation index = index_open(
		RangeVarGetRelid(makeRangeVar("gpugist", "calibration_large_p", -1), NoLock, false),
		AccessShareLock);
	IndexKey key = index_key(index, layout_of_index(RelationGetRelid(index), NULL));
	Reference reference = {0};

	index_close(index, NoLock);
	cost_model_lock();
	reference.index = *cost_model_index(&key);
	cost_model_unlock();
	reference.batch.work = index_work(&reference.index, GG_OVERLAPS);
	return reference;
}

static void
stock_measure(const Reference *reference, Fit *fit)
{
	Sample samples[REPEATS];

	setting_set("gpugist.mode", "off");
	for (int i = 0; i < REPEATS; i++)
	{
		samples[i] =
			(Sample){batch_load(&reference->batch, &reference->index, STOCK_ROUTE, STOCK_PROBES, 1),
					 join_run(&workloads[0], 1, STOCK_PROBES)};
		trace_add((Event){EVENT_SLICE, STOCK_ROUTE, .index = {"calibration_large_p"},
						  .began = clock_seconds() - samples[i].seconds,
						  .seconds = samples[i].seconds, .load = samples[i].load});
	}
	fit_calibrate(fit, samples, REPEATS);
}

/*
 * Predicts a batch's seconds on a route.  Page checks are left out, because they cost the same for
 * the CPU and for a device.
 */
static double
reference_seconds(const Reference *reference, const Calibration *routes, int route, double probes)
{
	Load load = batch_load(&reference->batch, &reference->index, route, probes, 1);

	return fit_predict(&routes[route].prices.search, &load) +
		   (route < DEVICE_ROUTES ? fit_predict(&routes[route].prices.host, &load) : 0);
}

/*
 * Returns the smallest batch at which the CPU beats the stock scan, or a device beats the CPU; or 0
 * if there is none.
 */
static int
break_even(const Reference *reference, const Calibration *routes, int route)
{
	for (int probes = 1; probes <= MOST_BATCH_SIZE; probes += probes / 20 + 1)
	{
		Load checks = batch_load(&reference->batch, &reference->index, CPU_ROUTE, probes, 1);
		double extra =
			route == CPU_ROUTE ? fit_predict(&routes[CPU_ROUTE].prices.host, &checks) : 0;

		if (reference_seconds(reference, routes, route, probes) + extra <
			reference_seconds(reference, routes, route == CPU_ROUTE ? STOCK_ROUTE : CPU_ROUTE,
							  probes))
			return probes;
	}
	return 0;
}

static void
put_rounded(ResultRow *row, double value)
{
	put(row, value > 0, NumericGetDatum(int64_div_fast_to_numeric((int64) rint(value * 100), 2)));
}

static void
route_return(FunctionCallInfo fcinfo, const Reference *reference, const Calibration *routes,
			 int route)
{
	const Prices *prices = &routes[route].prices;
	double byte_price =
		(route == CPU_ROUTE ? prices->host : prices->search).seconds_per[TERM_PAGED_BYTES];
	int probes = route == STOCK_ROUTE ? 0 : break_even(reference, routes, route);
	ResultRow row = {0};

	put_text(&row, route_name(route));
	put_rounded(&row, reference_seconds(reference, routes, route, 1) * 1e6);
	put_rounded(&row, reference_seconds(reference, routes, route, MOST_PROBES) * 1e9 / MOST_PROBES);
	put_rounded(&row, byte_price > 0 ? 1e-9 / byte_price : 0);
	put(&row, probes > 0, Int32GetDatum(probes));
	put_text(&row, routes[route].hardware);
	row_return(fcinfo, &row);
}

static Calibration
calibration_start(int route)
{
	Calibration calibration = route_defaults(route);

	calibration.known = true;
	strlcpy(calibration.hardware, route_hardware(route), HARDWARE_TEXT);
	ereport(NOTICE, errmsg("calibrating %s", route_name(route)));
	return calibration;
}

/*
 * Measures every ready route, and returns a bit mask of those that succeeded.  The other entries of
 * `routes` are left as they were.
 */
static uint64
routes_measure(Calibration *routes, Reference *reference)
{
	DeviceSet devices = devices_in_states(DEVICE_READY, DEVICE_READY);
	double seconds = SECONDS_FOR_ROUTES / (pg_popcount32(devices) + 1);
	uint64 measured = UINT64CONST(1) << CPU_ROUTE | UINT64CONST(1) << STOCK_ROUTE;

	routes[CPU_ROUTE] = calibration_start(CPU_ROUTE);
	route_exercise(CPU_ROUTE, seconds);
	fit_to_trace(&routes[CPU_ROUTE].prices.search, 0, EVENT_SLICE, CPU_ROUTE, false);
	*reference = reference_read();

	for (int device = 0; device < MOST_DEVICES; device++)
		if (devices & DEVICE_BIT(device))
		{
			Calibration fresh = calibration_start(device);

			route_exercise(device, seconds);
			if (fit_to_trace(&fresh.prices.search, 0, EVENT_SLICE, device, false) &&
				fit_to_trace(&fresh.prices.host, 0, EVENT_SLICE, device, true))
			{
				routes[device] = fresh;
				measured |= DEVICE_BIT(device);
			}
			else
				ereport(WARNING, errmsg("gpugist device %s failed, and was not calibrated",
										device_name(device)));
		}
	fit_to_trace(&routes[CPU_ROUTE].prices.host, 0, EVENT_LOADING, CPU_ROUTE, false);

	routes[STOCK_ROUTE] = calibration_start(STOCK_ROUTE);
	stock_measure(reference, &routes[STOCK_ROUTE].prices.search);
	return measured;
}

/* Measures fused joins on those of the routes that run them. */
static void
joins_measure(Calibration *routes, uint64 measured)
{
	SampleJoins *joins;

	ereport(NOTICE, errmsg("calibrating fused joins"));
	joins = sample_joins_create();
	for (int route = 0; route <= CPU_ROUTE; route++)
		if (measured >> route & 1)
		{
			Prices *prices = &routes[route].join_prices;
			int first = trace_last()->count;

			setting_set("gpugist.device", route_name(route));
			sample_joins_run(joins, SECONDS_FOR_JOINS);
			routes[route].knows_joins =
				fit_to_trace(&prices->search, first, EVENT_SLICE, route, false) &&
				(route == CPU_ROUTE ||
				 fit_to_trace(&prices->host, first, EVENT_SLICE, route, true));
			if (!routes[route].knows_joins)
				ereport(WARNING, errmsg("gpugist route %s was not calibrated for fused joins",
										route_name(route)));
		}
}

Datum
gpugist_calibrate(PG_FUNCTION_ARGS)
{
	Calibration routes[ROUTES];
	Reference reference;
	uint64 measured;
	int settings_level;

	if (RecoveryInProgress())
		ereport(
			ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			errmsg("cannot calibrate during recovery"),
			errdetail("Calibration makes tables of its own.  A standby corrects its prices as it "
					  "runs queries."),
			errhint("To start it from measured prices, calibrate another cluster on this "
					"machine, and copy its file \"%s\".",
					CALIBRATION_FILE));
	if (XactReadOnly)
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot calibrate in a read-only transaction"),
				errdetail("Calibration makes tables of its own, and drops them again."));
	InitMaterializedSRF(fcinfo, 0);
	devices_await(~(DeviceSet) 0);
	calibration_read(routes);

	SPI_connect();
	settings_level = NewGUCNestLevel();
	settings_set();
	ereport(NOTICE, errmsg("making tables to calibrate on"));
	tables_create();
	trace_restart();
	measured = routes_measure(routes, &reference);
	joins_measure(routes, measured);
	sql_run("DROP TABLE gpugist.calibration_large, gpugist.calibration_small");
	AtEOXact_GUC(true, settings_level);
	SPI_finish();

	calibration_write(routes);
	for (int i = 0; i < ROUTES; i++)
	{
		int route = i == 0 ? STOCK_ROUTE : i == 1 ? CPU_ROUTE : i - 2;

		if (measured >> route & 1)
		{
			cost_model_adopt(route, &routes[route]);
			route_return(fcinfo, &reference, routes, route);
		}
	}
	PG_RETURN_VOID();
}
