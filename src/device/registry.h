/* What the cluster knows of its devices.  The worker writes most of it, and backends read it. */
#ifndef GG_REGISTRY_H
#define GG_REGISTRY_H

#include "storage/latch.h"

#include "device/names.h"
#include "service/protocol.h"

#define FAILURES_TO_BAR 5
#define FAILURES_TO_BAR_A_ROLE 2

typedef enum DeviceState
{
	DEVICE_ABSENT,
	DEVICE_NOT_ALLOWED,
	DEVICE_REFUSED,   /* its back end cannot use it, and info.refusal says why */
	DEVICE_DUPLICATE, /* the same GPU is used under another name */
	DEVICE_STARTING,  /* this and the later states are those of an allowed device */
	DEVICE_READY,
	DEVICE_RESTARTING,
	DEVICE_BARRED
} DeviceState;

typedef struct DeviceStatus
{
	DeviceState state;
	DeviceInfo info;
	DeviceSet twins; /* the same GPU under other names, which give way to it; none if barred */
	pid_t pid;
	uint64 starts;
	double heard_at;               /* clock_seconds() of the service's last sign of life */
	int failures;                  /* since it last ran well for a while */
	Oid suspects[FAILURES_TO_BAR]; /* for each, the role whose request it ran, if any */
	char last_error[BACKEND_MESSAGE];
	uint64 probes, fallbacks;
	PagingCounts paging; /* since the service started */
} DeviceStatus;

typedef struct Registry
{
	Latch *worker;
	bool listed; /* the devices reflect gpugist.allowed_devices */
	DeviceStatus devices[MOST_DEVICES];
} Registry;

extern DeviceList allowed_devices;
extern int device_memory_kb;
extern int device_timeout_ms;

/* These size and set up the registry in shared memory, at server start. */
extern Size registry_shmem_size(void);
extern void registry_shmem_init(void);

/* Returns whether there is a registry, which needs the library to be preloaded. */
extern bool registry_exists(void);

/* These take and release the registry's spinlock.  In between, only read and write its fields. */
extern Registry *registry_lock(void);
extern void registry_unlock(void);

/* Returns a copy of the device's status, taken under the lock. */
extern DeviceStatus device_status(int device);

/*
 * Returns whether the device has failed on so many of this role's requests that it takes no more of
 * them.
 */
extern bool device_bars_role(const DeviceStatus *status, Oid role);

/* Returns the most bytes of images that the device may hold. */
extern uint64 device_capacity(int device);

/* Returns the name under which a state is shown to users. */
extern const char *device_state_name(DeviceState state);

/*
 * Returns the path of the service's socket.  It is relative to the data directory, whose
 * permissions keep other users out.
 */
extern const char *device_socket_path(int device);

/* Returns the devices that are in any of the states from `first` to `last`. */
extern DeviceSet devices_in_states(DeviceState first, DeviceState last);

/* Waits until a socket can be read, the latch is set or the time is up, and resets the latch. */
extern void sockets_await(const int *sockets, int count, long timeout_ms);

/* Waits, for a limited time, until the devices are listed and none of `devices` is starting. */
extern void devices_await(DeviceSet devices);

#endif
