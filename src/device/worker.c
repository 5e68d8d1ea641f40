#include "postgres.h"

#include <sys/socket.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"

#include "device/child.h"
#include "device/listing.h"
#include "device/worker.h"
#include "engine/clock.h"

#define FIRST_BACK_OFF_SECONDS 0.1
#define SECONDS_TO_FORGIVE 600
#define LONGEST_START_SECONDS 60
#define PINGS_PER_TIMEOUT 4
#define REAP_POLL_SECONDS 0.01

typedef struct Service
{
	Child child;
	bool ready;
	bool failing; /* it has ended, and that is not logged yet */
	double started_at, heard_at, pinged_at, restart_at;
	double compiling_since; /* or 0 */
} Service;

static Service services[MOST_DEVICES];
static DeviceSet served;
static DeviceSet barred_when_chosen;

void
worker_register(void)
{
	BackgroundWorker worker = {
		.bgw_name = "gpugist device worker",
		.bgw_type = "gpugist device worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_PostmasterStart,
		.bgw_restart_time = 1,
		.bgw_library_name = "gpugist",
		.bgw_function_name = "gpugist_worker_main",
	};

	RegisterBackgroundWorker(&worker);
}

bool
worker_unbar(int device)
{
	Registry *registry = registry_lock();
	DeviceStatus *status = &registry->devices[device];
	bool barred = status->state == DEVICE_BARRED;
	Latch *worker = registry->worker;

	if (barred)
		status->state = DEVICE_STARTING;
	status->failures = 0;
	registry_unlock();
	if (worker != NULL)
		SetLatch(worker);
	return barred;
}

static void
service_start(int device, double now)
{
	Service *service = &services[device];
	char ordinal[16], bytes[32];
	DeviceStatus *status;

	snprintf(ordinal, sizeof(ordinal), "%d", device % BACKEND_MOST_DEVICES);
	snprintf(bytes, sizeof(bytes), UINT64_FORMAT, device_capacity(device));
	*service = (Service){.started_at = now};
	child_start(&service->child,
				(const char *[]){backend_names[device / BACKEND_MOST_DEVICES], ordinal, bytes,
								 device_socket_path(device), NULL});
	service->failing = service->child.pid == 0;

	status = &registry_lock()->devices[device];
	status->pid = service->child.pid;
	status->starts++;
	registry_unlock();
}

static void
service_hear(int device, double now)
{
	Service *service = &services[device];
	DeviceStatus *status = &registry_lock()->devices[device];

	service->ready = true;
	service->heard_at = status->heard_at = now;
	status->state = DEVICE_READY;
	if (now - service->started_at > SECONDS_TO_FORGIVE)
		status->failures = 0;
	registry_unlock();
}

/* Watches a running service for signs of life.  Returns the time at which to look again. */
static double
service_watch(int device, double now)
{
	Service *service = &services[device];
	double timeout = device_timeout_ms / 1000.0;
	Report report;

	while (child_read(&service->child, &report))
	{
		service_hear(device, now);
		service->compiling_since = report.kind == REPORT_COMPILING ? now : 0;
	}

	/* A service gets as long to compile a kernel as to start, and counts as heard meanwhile. */
	if (service->compiling_since > 0 && now - service->compiling_since < LONGEST_START_SECONDS)
		service_hear(device, now);

	/* Only an unanswered ping counts, as the worker itself may have been held up. */
	if (!service->ready && now - service->started_at > LONGEST_START_SECONDS)
		child_stop(&service->child, "the service did not start in time");
	else if (service->pinged_at > service->heard_at && now - service->pinged_at > timeout)
		child_stop(&service->child, "the service did not answer within gpugist.device_timeout");
	else if (service->ready && service->pinged_at <= service->heard_at &&
			 now - service->heard_at >= timeout / PINGS_PER_TIMEOUT)
	{
		service->pinged_at = now;
		(void) send(service->child.control, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	}
	service->failing = service->child.control < 0;
	return now + timeout / PINGS_PER_TIMEOUT;
}

static void
service_forget(int device)
{
	DeviceStatus *status = &registry_lock()->devices[device];

	status->pid = 0;
	status->paging = (PagingCounts){0};
	registry_unlock();
	unlink(device_socket_path(device));
}

/* Logs a failure, and decides what comes next. */
static void
service_record_failure(int device, double now)
{
	Service *service = &services[device];
	DeviceStatus *status;
	Oid suspect = service->child.suspect;
	bool bars_role;
	int failures;
	double back_off;

	status = &registry_lock()->devices[device];
	failures = ++status->failures;
	status->suspects[Min(failures, FAILURES_TO_BAR) - 1] = suspect;
	bars_role = device_bars_role(status, suspect);
	status->state = failures >= FAILURES_TO_BAR ? DEVICE_BARRED : DEVICE_RESTARTING;
	memcpy(status->last_error, service->child.cause, sizeof(status->last_error));
	registry_unlock();

	service_forget(device);

	back_off = FIRST_BACK_OFF_SECONDS * (1 << Min(failures - 1, FAILURES_TO_BAR));
	service->failing = false;
	service->restart_at = now + back_off;
	if (failures < FAILURES_TO_BAR)
		ereport(LOG, errmsg("gpugist device %s failed and restarts in %.1f s: %s",
							device_name(device), back_off, service->child.cause));
	else
		ereport(LOG,
				errmsg("gpugist device %s failed %d times and is barred: %s", device_name(device),
					   failures, service->child.cause),
				errhint("Let it back with gpugist.enable_device('%s').", device_name(device)));
	if (bars_role)
		ereport(
			LOG,
			errmsg(
				"gpugist device %s keeps failing on requests of role %u, and takes no more of them",
				device_name(device), suspect),
			errhint("Let the role back with gpugist.enable_device('%s').", device_name(device)));
}

/*
 * Starts, watches or stops one device's service, as its state calls for.  Returns the time at which
 * to look again.
 */
static double
service_tend(int device, double now, double latest)
{
	Service *service = &services[device];
	DeviceState state;

	if (service->child.pid != 0 && service->child.control >= 0)
	{
		double next = service_watch(device, now);

		if (!service->failing)
			return next;
	}
	if (!child_reap(&service->child, false))
		return now + REAP_POLL_SECONDS;
	if (!(served & DEVICE_BIT(device)))
		return latest;
	if (service->failing)
		service_record_failure(device, now);

	state = device_status(device).state;
	if (state == DEVICE_BARRED)
		return latest;
	if (state == DEVICE_RESTARTING && now < service->restart_at)
		return service->restart_at;
	service_start(device, now);
	return now;
}

static void
services_stop(DeviceSet which)
{
	for (int device = 0; device < MOST_DEVICES; device++)
		if ((which & DEVICE_BIT(device)) && services[device].child.pid != 0)
		{
			child_stop(&services[device].child, "");
			services[device].failing = false;
			service_forget(device);
		}
}

static void
services_choose(void)
{
	barred_when_chosen = devices_in_states(DEVICE_BARRED, DEVICE_BARRED);
	served = devices_allow(barred_when_chosen);
	services_stop(~served);
}

/*
 * Drivers are left alone while no device is allowed, and asked again while a named one is absent or
 * refused.
 */
static void
settings_apply(void)
{
	static bool listed;
	DeviceSet unusable = devices_in_states(DEVICE_ABSENT, DEVICE_ABSENT) |
						 devices_in_states(DEVICE_REFUSED, DEVICE_REFUSED);
	Registry *registry;

	if (!(allowed_devices.words & WORD_NONE) && (!listed || (allowed_devices.named & unusable)))
	{
		devices_list();
		listed = true;
	}
	services_choose();
	devices_log_unusable();

	registry = registry_lock();
	registry->worker = MyLatch;
	registry->listed = true;
	registry_unlock();
}

/* No service may outlive the worker: in a container, the postmaster would adopt it. */
static void
worker_exit(int code, Datum unused)
{
	Registry *registry = registry_lock();

	memset(registry, 0, sizeof(*registry));
	registry_unlock();
	services_stop(~(DeviceSet) 0);
	for (int device = 0; device < MOST_DEVICES; device++)
		child_reap(&services[device].child, true);
}

static void
worker_sleep(double seconds)
{
	int sockets[MOST_DEVICES];
	int count = 0;

	for (int device = 0; device < MOST_DEVICES; device++)
		if (services[device].child.pid != 0 && services[device].child.control >= 0)
			sockets[count++] = services[device].child.control;
	sockets_await(sockets, count, (long) (seconds * 1000) + 1);
}

void
gpugist_worker_main(Datum unused)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	before_shmem_exit(worker_exit, 0);
	settings_apply();

	while (!ShutdownRequestPending)
	{
		double now = clock_seconds();
		double wake_at = now + SECONDS_TO_FORGIVE;

		for (int device = 0; device < MOST_DEVICES; device++)
		{
			double next = service_tend(device, now, wake_at);

			wake_at = Min(wake_at, next);
		}
		/* A GPU's other name takes over from one that is barred, and gives way again. */
		if (devices_in_states(DEVICE_BARRED, DEVICE_BARRED) != barred_when_chosen)
			services_choose();
		else
			worker_sleep(wake_at - now);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			settings_apply();
		}
	}
	/* With status 0 the postmaster would not restart the worker after an accidental SIGTERM. */
	proc_exit(1);
}
