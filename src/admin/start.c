/* Loading the library. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "admin/settings.h"
#include "common/counters.h"
#include "device/registry.h"
#include "device/worker.h"
#include "dispatch/cost_model.h"
#include "planner/planner.h"
#include "tree/cache.h"

PG_MODULE_MAGIC;

void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
shmem_request(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(CACHELINEALIGN(totals_shmem_size()) +
						   CACHELINEALIGN(registry_shmem_size()) +
						   CACHELINEALIGN(cost_model_shmem_size()));
	RequestNamedLWLockTranche(CACHE_LOCK_NAME, 1);
	RequestNamedLWLockTranche(COST_MODEL_LOCK_NAME, 1);
}

static void
shmem_startup(void)
{
	if (next_startup_hook != NULL)
		next_startup_hook();
	totals_shmem_init();
	registry_shmem_init();
	cost_model_shmem_init();
	cache_shmem_init();
}

void
_PG_init(void)
{ /* NOLINT(bugprone-reserved-identifier) */
	settings_define();
	opclasses_register();
	planner_install();
	executor_install();
	if (!process_shared_preload_libraries_in_progress)
		return;

	next_request_hook = shmem_request_hook;
	shmem_request_hook = shmem_request;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
	worker_register();
}
