#include "postgres.h"

#include "lib/stringinfo.h"

#include "device/registry.h"
#include "dispatch/route.h"

DeviceList chosen_devices = {.words = WORD_AUTO};

static DeviceSet
devices_allowed(void)
{
	return devices_in_states(DEVICE_STARTING, DEVICE_BARRED);
}

/* Keeps one name for each GPU that is visible through several back ends. */
static DeviceSet
without_twins(DeviceSet devices)
{
	for (int device = 0; device < MOST_DEVICES; device++)
		if (devices & DEVICE_BIT(device))
			devices &= ~device_status(device).twins;
	return devices;
}

const char *
route_complaint(DeviceList list)
{
	DeviceSet allowed;

	if (list.named == 0 && !(list.words & WORD_GPU))
		return NULL;
	devices_await(0);
	allowed = devices_allowed();
	for (int device = 0; device < MOST_DEVICES; device++)
		if (list.named & ~allowed & DEVICE_BIT(device))
			return psprintf("gpugist device \"%s\" is %s", device_name(device),
							device_status(device).state == DEVICE_ABSENT    ? "not present"
							: device_status(device).state == DEVICE_REFUSED ? "refused"
																			: "not allowed");
	return allowed == 0 ? "gpugist has no device other than the CPU" : NULL;
}

const char *
route_offer(void)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "The devices are: cpu");
	for (int device = 0; device < MOST_DEVICES; device++)
	{
		DeviceStatus status = device_status(device);

		if (status.state != DEVICE_ABSENT)
			appendStringInfo(&text, ", %s (%s)", device_name(device),
							 device_state_name(status.state));
	}
	appendStringInfoChar(&text, '.');
	return text.data;
}

const char *
route_hint(void)
{
	return registry_exists()
			   ? "See the view gpugist.devices and the setting gpugist.allowed_devices."
			   : "Devices need gpugist in shared_preload_libraries.";
}

DeviceSet
route_choose(void)
{
	const char *complaint = route_complaint(chosen_devices);
	DeviceSet devices = chosen_devices.named;

	if (complaint != NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("%s", complaint),
				errdetail("%s", route_offer()), errhint("%s", route_hint()));
	if (chosen_devices.words & WORD_AUTO)
		return without_twins(devices_in_states(DEVICE_READY, DEVICE_READY));
	if (chosen_devices.words & WORD_GPU)
		devices = without_twins(devices_allowed());
	if (devices != 0)
		devices_await(devices);
	return devices;
}
