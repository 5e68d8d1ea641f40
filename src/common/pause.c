#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/guc.h"

#include "common/pause.h"

int injected_pause = PAUSE_NONE;

static int64 passes;

static void
passes_reset(int point, void *unused)
{
	passes = 0;
}

void
pause_define(void)
{
	static const struct config_enum_entry points[] = {
		{"none", PAUSE_NONE},     {"page", PAUSE_PAGE},
		{"image", PAUSE_IMAGE},   {"map", PAUSE_MAP},
		{"heap", PAUSE_HEAP},     {"dead", PAUSE_DEAD},
		{"run", PAUSE_RUN},       {"stamp", PAUSE_STAMP},
		{"column", PAUSE_COLUMN}, {NULL}};

	DefineCustomEnumVariable("gpugist.inject_pause",
							 "Makes this session's searches wait for advisory locks, for tests.",
							 NULL, &injected_pause, PAUSE_NONE, points, PGC_SUSET,
							 GUC_NOT_IN_SAMPLE, NULL, passes_reset, NULL);
}

void
pause_wait(void)
{
	Datum lock = Int64GetDatum(++passes);

	DirectFunctionCall1(pg_advisory_lock_shared_int8, lock);
	DirectFunctionCall1(pg_advisory_unlock_shared_int8, lock);
}
