#include "postgres.h"

#include <limits.h>

#include "access/parallel.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "admin/settings.h"
#include "common/pause.h"
#include "compat.h"
#include "device/registry.h"
#include "dispatch/request.h"
#include "dispatch/route.h"
#include "planner/planner.h"

#define MEGABYTE_KB 1024
#define GIGABYTE_KB (1024 * MEGABYTE_KB)
#define MOST_KB (512 * GIGABYTE_KB)

static const struct config_enum_entry modes[] = {
	{"auto", MODE_AUTO}, {"off", MODE_OFF}, {"force", MODE_FORCE}, {NULL}};

static const struct config_enum_entry faults[] = {{"none", FAULT_NONE},
												  {"kill", FAULT_KILL},
												  {"late_kill", FAULT_LATE_KILL},
												  {"hang", FAULT_HANG},
												  {"allocation", FAULT_ALLOCATION},
												  {"kernel", FAULT_KERNEL},
												  {NULL}};

static const struct config_generic *mode_record;
static char *device_text;
static char *allowed_text;

/*
 * Invalidates the plans of other modes, unless the change comes from a function's SET clause.  That
 * function's plans are always made under the clause, and its callers' plans outside it.
 */
static void
mode_assign(int mode, void *unused)
{
	const GucStack *change = mode_record != NULL ? mode_record->stack : NULL;

	if (mode != batching_mode && (change == NULL || change->state != GUC_SAVE))
		plans_follow_mode(mode);
}

/* Passes a parsed device list from a check hook to its assign hook. */
static bool
list_keep(DeviceList list, void **extra)
{
	*extra = GUC_ALLOC(sizeof(list));
	return *extra != NULL && memcpy(*extra, &list, sizeof(list)) != NULL;
}

static bool
device_check(char **text, void **extra, GucSource source)
{
	/*
	 * Only SET checks that the devices exist.  A value from a file or from ALTER ROLE may be meant
	 * for later, so it is checked when a query uses it.
	 */
	bool for_now = source == PGC_S_SESSION && !InitializingParallelWorker;
	DeviceList list;
	const char *complaint;

	if (device_list_parse(*text, &list) != NULL || list.barred != 0 ||
		(list.words != 0 &&
		 (list.named != 0 ||
		  (list.words != WORD_AUTO && list.words != WORD_CPU && list.words != WORD_GPU))))
	{
		if (for_now)
			devices_await(0);
		GUC_check_errdetail("%s", route_offer());
		GUC_check_errhint("Use auto, cpu, gpu, or a list such as cuda:0,opencl:1.");
		return false;
	}
	complaint = for_now ? route_complaint(list) : NULL;
	if (complaint != NULL)
	{
		GUC_check_errcode(ERRCODE_UNDEFINED_OBJECT);
		GUC_check_errmsg("%s", complaint);
		GUC_check_errdetail("%s", route_offer());
		GUC_check_errhint("%s", route_hint());
		return false;
	}
	return list_keep(list, extra);
}

static void
device_assign(const char *text, void *list)
{
	chosen_devices = *(DeviceList *) list;
}

static bool
allowed_check(char **text, void **extra, GucSource source)
{
	DeviceList list;

	if (device_list_parse(*text, &list) != NULL || (list.words & (WORD_AUTO | WORD_CPU)) ||
		((list.words & WORD_NONE) && (list.words != WORD_NONE || list.named != 0)))
	{
		GUC_check_errhint(
			"Use gpu, none, or a list such as cuda:0,opencl:1, in which -cuda:1 bars a device.");
		return false;
	}
	return list_keep(list, extra);
}

static void
allowed_assign(const char *text, void *list)
{
	allowed_devices = *(DeviceList *) list;
}

void
settings_define(void)
{
	/* Defining a PGC_POSTMASTER setting is fatal unless the library is being preloaded. */
	GucContext at_start =
		process_shared_preload_libraries_in_progress ? PGC_POSTMASTER : PGC_SIGHUP;

	DefineCustomEnumVariable("gpugist.mode", "Chooses when GiST searches run in batches.", NULL,
							 &batching_mode, MODE_AUTO, modes, PGC_USERSET, GUC_EXPLAIN, NULL,
							 mode_assign, NULL);
	mode_record = setting_find("gpugist.mode");
	DefineCustomBoolVariable("gpugist.enable_join",
							 "Enables the planner's use of gpugist's own join node.", NULL,
							 &enable_fused_join, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomStringVariable("gpugist.device", "Chooses where batches run.",
							   "One of auto, cpu and gpu, or a list such as cuda:0,opencl:1.",
							   &device_text, "auto", PGC_USERSET, GUC_LIST_INPUT | GUC_EXPLAIN,
							   device_check, device_assign, NULL);
	DefineCustomIntVariable("gpugist.batch_size", "Sets the most probes in a batch.",
							"work_mem limits a batch too.", &batch_size, DEFAULT_BATCH_SIZE, 1,
							INT_MAX, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomStringVariable(
		"gpugist.allowed_devices", "Chooses the devices that get a service.",
		"Either gpu or none, or a list such as opencl:0, in which -cuda:1 bars a device.",
		&allowed_text, "gpu", PGC_SIGHUP, GUC_LIST_INPUT, allowed_check, allowed_assign, NULL);
	DefineCustomIntVariable("gpugist.cache_size", "Sets the most host memory for node images.",
							NULL, &cache_size_kb, GIGABYTE_KB, MEGABYTE_KB, MOST_KB, at_start,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("gpugist.device_memory",
							"Sets the most memory for node images on each device.", NULL,
							&device_memory_kb, GIGABYTE_KB, MEGABYTE_KB, MOST_KB, at_start,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("gpugist.device_timeout",
							"Sets how long a device service may be silent before it is restarted.",
							NULL, &device_timeout_ms, 10000, 100, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("gpugist.trace",
							 "Records what batched queries do, for gpugist.trace().", NULL,
							 &tracing, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable(
		"gpugist.inject_fault", "Makes device services fail on this session's requests, for tests.",
		NULL, &injected_fault, FAULT_NONE, faults, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	pause_define();
	MarkGUCPrefixReserved("gpugist");
}
