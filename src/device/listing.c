#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"

#include "device/child.h"
#include "device/listing.h"
#include "engine/clock.h"

#define LONGEST_LISTING_SECONDS 30
#define POLL_MS 100

static DeviceSet present, refused;

static void
device_enter(int device, const DeviceInfo *info)
{
	DeviceSet self = DEVICE_BIT(device);
	bool is_refused = info->refusal[0] != '\0';
	DeviceStatus *status = &registry_lock()->devices[device];

	status->info = *info;
	if (status->state == DEVICE_ABSENT || is_refused || (refused & self))
		memcpy(status->last_error, info->refusal, sizeof(status->last_error));
	if (status->state == DEVICE_ABSENT)
		status->state = DEVICE_NOT_ALLOWED;
	registry_unlock();
	present |= self;
	refused = is_refused ? refused | self : refused & ~self;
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

/*
 * Returns the other names of the same GPU.  Two devices of one driver are never the same, though
 * the parts of a divided GPU share its address.
 */
static DeviceSet
twins_find(int device, const DeviceInfo *info)
{
	static const uint8 no_uuid[sizeof(info->uuid)];
	bool has_uuid = memcmp(info->uuid, no_uuid, sizeof(no_uuid)) != 0;
	DeviceSet twins = 0;

	for (int other = 0; other < MOST_DEVICES; other++)
	{
		DeviceInfo theirs = device_status(other).info;

		if (other / BACKEND_MOST_DEVICES == device / BACKEND_MOST_DEVICES &&
			theirs.platform == info->platform)
			continue;
		if ((has_uuid && memcmp(info->uuid, theirs.uuid, sizeof(no_uuid)) == 0) ||
			(info->pci_address != 0 && info->pci_address == theirs.pci_address))
			twins |= DEVICE_BIT(other);
	}
	return twins;
}

static DeviceState
state_allowed(int device, bool is_gpu, DeviceSet twins, DeviceSet failed)
{
	DeviceSet self = DEVICE_BIT(device);
	bool named = (allowed_devices.named & ~allowed_devices.barred & self) != 0;
	bool every_gpu = (allowed_devices.words & WORD_GPU) ||
					 (allowed_devices.words == 0 && allowed_devices.named == 0);
	/* CUDA's numbers come first. */
	DeviceSet preferred = ((self - 1) | allowed_devices.named) & ~refused & ~failed;

	if (!(present & self))
		return DEVICE_ABSENT;
	if (!named && (!every_gpu || !is_gpu || (allowed_devices.barred & (self | twins))))
		return DEVICE_NOT_ALLOWED;
	if (refused & self)
		return DEVICE_REFUSED;
	return !named && (twins & preferred) ? DEVICE_DUPLICATE : DEVICE_STARTING;
}

DeviceSet
devices_allow(DeviceSet failed)
{
	DeviceSet served = 0;

	for (int device = 0; device < MOST_DEVICES; device++)
	{
		DeviceInfo info = device_status(device).info;
		DeviceSet twins = twins_find(device, &info);
		DeviceState state = state_allowed(device, info.is_gpu, twins, failed);
		DeviceStatus *status = &registry_lock()->devices[device];

		status->twins = (failed & DEVICE_BIT(device)) ? 0 : twins;
		if (state != DEVICE_STARTING || status->state < DEVICE_STARTING)
			status->state = state;
		registry_unlock();
		if (state == DEVICE_STARTING)
			served |= DEVICE_BIT(device);
	}
	return served;
}

void
devices_log_unusable(void)
{
	for (int device = 0; device < MOST_DEVICES; device++)
	{
		DeviceStatus status = device_status(device);

		if (status.state == DEVICE_REFUSED ||
			(status.state == DEVICE_ABSENT && (allowed_devices.named & DEVICE_BIT(device))))
			ereport(LOG, errmsg("gpugist device %s is allowed but %s: %s", device_name(device),
								device_state_name(status.state), status.last_error));
	}
}
