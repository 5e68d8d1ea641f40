#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "compat.h"
#include "device/registry.h"
#include "engine/clock.h"

#define LONGEST_WAIT_SECONDS 90
#define POLL_MS 5

typedef struct Shared
{
	slock_t lock;
	Registry registry;
} Shared;

static Shared *shared;

DeviceList allowed_devices;
int device_memory_kb = 1024 * 1024;
int device_timeout_ms = 10000;

Size
registry_shmem_size(void)
{
	return sizeof(Shared);
}

void
registry_shmem_init(void)
{
	bool found;

	shared = ShmemInitStruct("gpugist devices", sizeof(Shared), &found);
	if (!found)
	{
		memset(shared, 0, sizeof(Shared));
		SpinLockInit(&shared->lock);
	}
}

bool
registry_exists(void)
{
	return shared != NULL;
}

Registry *
registry_lock(void)
{
	SpinLockAcquire(&shared->lock);
	return &shared->registry;
}

void
registry_unlock(void)
{
	SpinLockRelease(&shared->lock);
}

DeviceStatus
device_status(int device)
{
	DeviceStatus status = {DEVICE_ABSENT};

	if (registry_exists())
	{
		status = registry_lock()->devices[device];
		registry_unlock();
	}
	return status;
}

bool
device_bars_role(const DeviceStatus *status, Oid role)
{
	int count = 0;

	for (int i = 0; i < Min(status->failures, FAILURES_TO_BAR); i++)
		count += status->suspects[i] == role;
	return OidIsValid(role) && count >= FAILURES_TO_BAR_A_ROLE;
}

/* Part of a small card is left free, for work buffers and for other programs. */
uint64
device_capacity(int device)
{
	DeviceInfo info = device_status(device).info;

	return Min((uint64) device_memory_kb * 1024, Min(info.largest_buffer, info.memory / 2));
}

const char *
device_state_name(DeviceState state)
{
	static const char *const names[] = {"absent",   "not allowed", "refused",    "duplicate",
										"starting", "ready",       "restarting", "barred"};

	return names[state];
}

const char *
device_socket_path(int device)
{
	static char path[64];

	snprintf(path, sizeof(path), PG_STAT_TMP_DIR "/gpugist.%s", device_name(device));
	return path;
}

DeviceSet
devices_in_states(DeviceState first, DeviceState last)
{
	DeviceSet set = 0;
	const Registry *registry;

	if (!registry_exists())
		return 0;
	registry = registry_lock();
	for (int device = 0; device < MOST_DEVICES; device++)
		if (registry->devices[device].state >= first && registry->devices[device].state <= last)
			set |= DEVICE_BIT(device);
	registry_unlock();
	return set;
}

void
sockets_await(const int *sockets, int count, long timeout_ms)
{
	WaitEventSet *set = CreateWaitEventSet(WAIT_SET_OWNER, count + 2);
	WaitEvent event;

	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	for (int i = 0; i < count; i++)
		AddWaitEventToSet(set, WL_SOCKET_READABLE, sockets[i], NULL, NULL);
	(void) WaitEventSetWait(set, timeout_ms, &event, 1, PG_WAIT_EXTENSION);
	FreeWaitEventSet(set);
	ResetLatch(MyLatch);
}

void
devices_await(DeviceSet devices)
{
	double deadline = clock_seconds() + LONGEST_WAIT_SECONDS;

	while (registry_exists() && IsUnderPostmaster && clock_seconds() < deadline)
	{
		bool listed = registry_lock()->listed;

		registry_unlock();
		if (listed && !(devices & devices_in_states(DEVICE_STARTING, DEVICE_STARTING)))
			break;
		sockets_await(NULL, 0, POLL_MS);
		CHECK_FOR_INTERRUPTS();
	}
}
