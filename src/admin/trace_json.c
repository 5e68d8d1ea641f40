/* gpugist.trace(): the last trace in Chrome's JSON format. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "dispatch/cost_model.h"
#include "dispatch/trace.h"

PG_FUNCTION_INFO_V1(gpugist_trace);

/* In the trace viewer, each process has a track for each route, and these two besides. */
#define BATCH_TRACK ROUTES
#define LOADING_TRACK (ROUTES + 1)

static const char *const event_names[] = {
	"batch",      "decision", "slice",   "load pages", "unfinished request",
	"fetch rows", "upload",   "kernels", "page in",    "download"};

static const char *const term_names[TERMS] = {NULL,    "probes",      "pairs",       "hits",
											  "pages", "paged_bytes", "pinned_bytes"};

static int
event_track(const Event *event)
{
	if (event->kind == EVENT_BATCH || event->kind == EVENT_FETCH || event->kind == EVENT_DECISION)
		return BATCH_TRACK;
	return event->kind == EVENT_LOADING ? LOADING_TRACK : event->route;
}

static void
number_write(StringInfo json, const char *name, double value, int decimals)
{
	if (value > 0 && isfinite(value))
		appendStringInfo(json, ",\"%s\":%.*f", name, decimals, value);
}

static void
event_write(StringInfo json, const Event *event, double origin)
{
	appendStringInfo(json, "{\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,",
					 event_names[event->kind], event->pid, event_track(event),
					 (event->began - origin) * 1e6);
	if (event->kind == EVENT_DECISION)
		appendStringInfoString(json, "\"ph\":\"i\",\"s\":\"t\"");
	else
		appendStringInfo(json, "\"ph\":\"X\",\"dur\":%.3f", event->seconds * 1e6);

	appendStringInfoString(json, ",\"args\":{\"index\":");
	escape_json(json, NameStr(event->index));
	if (event->kind != EVENT_BATCH)
		appendStringInfo(json, ",\"route\":\"%s\"", route_name(event->route));
	number_write(json, "predicted_us", event->predicted * 1e6, 3);
	number_write(json, "host_us", event->host_seconds * 1e6, 3);
	number_write(json, "bytes", event->bytes, 0);
	for (int term = TERM_PROBES; term < TERMS; term++)
		number_write(json, term_names[term], event->load.of[term], 0);
	appendStringInfoString(json, "}}");
}

static void
track_name_write(StringInfo json, const Event *event)
{
	int track = event_track(event);
	const char *name = track == BATCH_TRACK     ? "batches"
					   : track == LOADING_TRACK ? "page loading, summed"
												: route_name(track);

	appendStringInfo(json,
					 "{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"args\":{"
					 "\"name\":\"%s\"}},\n",
					 event->pid, track, name);
}

Datum
gpugist_trace(PG_FUNCTION_ARGS)
{
	const Trace *trace = trace_last();
	double origin = INFINITY;
	uint64 named = 0;
	StringInfoData json;

	if (trace->count == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this session has traced no batched query"),
				errhint("Set gpugist.trace to on, and run the query."));
	/* The trace is guarded as pg_stat_activity guards other roles' queries. */
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) &&
		!(OidIsValid(trace->user) && has_privs_of_role(GetUserId(), trace->user)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for this session's last trace"),
				errdetail("It has a query that ran with another role's rights."));
	for (int i = 0; i < trace->count; i++)
		origin = Min(origin, trace->events[i].began);

	initStringInfo(&json);
	appendStringInfo(&json,
					 "{\"otherData\":{\"dropped_events\":" INT64_FORMAT "},\"traceEvents\":[\n",
					 trace->dropped);
	for (int i = 0; i < trace->count; i++)
	{
		const Event *event = &trace->events[i];

		if (i > 0 && event->pid != event[-1].pid)
			named = 0;
		if (!(named >> event_track(event) & 1))
			track_name_write(&json, event);
		named |= UINT64CONST(1) << event_track(event);
		event_write(&json, event, origin);
		appendStringInfoString(&json, i + 1 < trace->count ? ",\n" : "]}");
	}
	PG_RETURN_TEXT_P(cstring_to_text_with_len(json.data, json.len));
}
