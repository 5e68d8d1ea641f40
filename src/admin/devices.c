/* gpugist.devices, gpugist.stats and gpugist.enable_device(). */
#include "postgres.h"

#include "admin/result.h"
#include "common/counters.h"
#include "device/registry.h"
#include "device/worker.h"
#include "dispatch/route.h"
#include "engine/cpu.h"
#include "tree/cache.h"

PG_FUNCTION_INFO_V1(gpugist_devices);
PG_FUNCTION_INFO_V1(gpugist_stats);
PG_FUNCTION_INFO_V1(gpugist_column_stats);
PG_FUNCTION_INFO_V1(gpugist_enable_device);

static void
device_return(FunctionCallInfo fcinfo, int device, const DeviceStatus *status)
{
	ResultRow row = {0};

	put_text(&row, device_name(device));
	put_text(&row, device_state_name(status->state));
	put_text(&row, status->info.model);
	put(&row, status->pid != 0, Int32GetDatum(status->pid));
	put_text(&row, status->info.vendor);
	put_text(&row, status->info.driver);
	put(&row, status->state != DEVICE_ABSENT, Int64GetDatum((int64) status->info.memory));
	put_count(&row, status->paging.resident_bytes);
	put_count(&row, status->paging.page_ins);
	put_count(&row, status->paging.paged_bytes);
	put_count(&row, status->paging.evictions);
	put_count(&row, status->probes);
	put_count(&row, status->fallbacks);
	put(&row, true, Int32GetDatum(status->failures));
	put_text(&row, status->last_error);
	row_return(fcinfo, &row);
}

Datum
gpugist_devices(PG_FUNCTION_ARGS)
{
	ResultRow cpu = {0};

	InitMaterializedSRF(fcinfo, 0);
	put_text(&cpu, "cpu");
	put_text(&cpu, device_state_name(DEVICE_READY));
	put_text(&cpu, cpu_variants()->name);
	row_return(fcinfo, &cpu);

	devices_await(0);
	for (int device = 0; device < MOST_DEVICES; device++)
	{
		DeviceStatus status = device_status(device);

		if (status.state != DEVICE_ABSENT || (allowed_devices.named & DEVICE_BIT(device)))
			device_return(fcinfo, device, &status);
	}
	PG_RETURN_VOID();
}

/* Returns the columns that gpugist.stats had in version 0.1. */
Datum
gpugist_stats(PG_FUNCTION_ARGS)
{
	CacheUsage usage = cache_usage();
	ResultRow row = {0};

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < COUNT_COLUMNS_FOUND; i++)
		put_count(&row, totals_read(i));
	put_count(&row, usage.images);
	put_count(&row, usage.bytes);
	put_count(&row, usage.evictions);
	row_return(fcinfo, &row);
	PG_RETURN_VOID();
}

/* Returns those that version 0.2 added. */
Datum
gpugist_column_stats(PG_FUNCTION_ARGS)
{
	ResultRow row = {0};

	InitMaterializedSRF(fcinfo, 0);
	for (int i = COUNT_COLUMNS_FOUND; i <= COUNT_HEAP_PAGES_READ; i++)
		put_count(&row, totals_read(i));
	row_return(fcinfo, &row);
	PG_RETURN_VOID();
}

Datum
gpugist_enable_device(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int device = device_number(name);
	const char *complaint = device < 0
								? psprintf("gpugist has no device \"%s\" with a service", name)
								: route_complaint((DeviceList){.named = DEVICE_BIT(device)});

	if (complaint != NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("%s", complaint),
				errdetail("%s", route_offer()), errhint("%s", route_hint()));
	PG_RETURN_BOOL(worker_unbar(device));
}
