#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"

#include "device/child.h"
#include "device/listing.h"
#include "engine/clock.h"

#define LONGEST_LISTING_SECONDS 30
#define POLL_MS 100

static DeviceSet present;

static void
device_enter(int device, const DeviceInfo *info)
{
	static const uint8 no_uuid[sizeof(info->uuid)];
	Registry *registry = registry_lock();
	DeviceStatus *status = &registry->devices[device];

	status->info = *info;
	if (status->state == DEVICE_ABSENT)
	{
		status->state = DEVICE_NOT_ALLOWED;
		status->last_error[0] = '\0';
	}
	for (int other = 0; other < MOST_DEVICES; other++)
		if (other / BACKEND_MOST_DEVICES != device / BACKEND_MOST_DEVICES &&
			memcmp(info->uuid, no_uuid, sizeof(no_uuid)) != 0 &&
			memcmp(info->uuid, registry->devices[other].info.uuid, sizeof(no_uuid)) == 0)
		{
			status->twins |= DEVICE_BIT(other);
			registry->devices[other].twins |= DEVICE_BIT(device);
		}
	registry_unlock();
	present |= DEVICE_BIT(device);
}

static void
backend_list(int backend)
{
	double deadline = clock_seconds() + LONGEST_LISTING_SECONDS;
	int first = backend * BACKEND_MOST_DEVICES;
	int count = 0;
	Child child;
	Registry *registry;

	child_start(&child, (const char *[]){backend_names[backend], NULL});
	while (child.control >= 0)
	{
		Report report;

		(void) WaitLatchOrSocket(NULL, WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
								 child.control, POLL_MS, PG_WAIT_EXTENSION);
		while (child_read(&child, &report) && count < BACKEND_MOST_DEVICES)
			device_enter(first + count++, &report.info);
		if (ShutdownRequestPending || clock_seconds() > deadline)
			child_stop(&child, "the driver did not list its devices in time");
	}
	child_reap(&child, true);
	if (count > 0)
		snprintf(child.cause, sizeof(child.cause), "the last device of its kind is %s",
				 device_name(first + count - 1));

	registry = registry_lock();
	for (int device = first + count; device < first + BACKEND_MOST_DEVICES; device++)
		if (!(present & DEVICE_BIT(device)))
			memcpy(registry->devices[device].last_error, child.cause, sizeof(child.cause));
	registry_unlock();
}

void
devices_list(void)
{
	for (int backend = 0; backend < BACKENDS; backend++)
		backend_list(backend);
}

static DeviceState
state_allowed(int device, const DeviceStatus *status)
{
	DeviceSet self = DEVICE_BIT(device);
	bool every_gpu = (allowed_devices.words & WORD_GPU) ||
					 (allowed_devices.words == 0 && allowed_devices.named == 0);

	if (!(present & self))
		return DEVICE_ABSENT;
	if ((allowed_devices.named & ~allowed_devices.barred) & self)
		return DEVICE_STARTING;
	if (!every_gpu || !status->info.is_gpu || (allowed_devices.barred & (self | status->twins)))
		return DEVICE_NOT_ALLOWED;
	/* CUDA's numbers come first. */
	return (status->twins & ((self - 1) | allowed_devices.named)) ? DEVICE_DUPLICATE
																  : DEVICE_STARTING;
}

DeviceSet
devices_allow(void)
{
	DeviceSet served = 0;

	for (int device = 0; device < MOST_DEVICES; device++)
	{
		DeviceStatus status = device_status(device);
		DeviceState state = state_allowed(device, &status);

		if (state == DEVICE_STARTING)
			served |= DEVICE_BIT(device);
		if (state != DEVICE_STARTING || status.state < DEVICE_STARTING)
		{
			registry_lock()->devices[device].state = state;
			registry_unlock();
		}
		if (state == DEVICE_ABSENT && (allowed_devices.named & DEVICE_BIT(device)))
			ereport(LOG, errmsg("gpugist device %s is allowed but absent: %s", device_name(device),
								status.last_error));
	}
	return served;
}
