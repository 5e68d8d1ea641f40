#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "dispatch/trace.h"

bool tracing;

static Trace trace;
static TimestampTz traced_statement;

void
trace_restart(void)
{
	if (trace.events == NULL)
		trace.events = MemoryContextAlloc(TopMemoryContext, TRACE_MOST_EVENTS * sizeof(Event));
	trace.count = 0;
	trace.dropped = 0;
	trace.user = GetUserId();
	traced_statement = GetCurrentStatementStartTimestamp();
}

void
trace_add(Event event)
{
	if (!tracing)
		return;
	if (traced_statement != GetCurrentStatementStartTimestamp())
		trace_restart();
	if (trace.user != GetUserId())
		trace.user = InvalidOid;
	if (event.pid == 0)
		event.pid = MyProcPid;
	if (trace.count < TRACE_MOST_EVENTS)
		trace.events[trace.count++] = event;
	else
		trace.dropped++;
}

void
trace_count_dropped(int64 events)
{
	trace.dropped += events;
}

const Trace *
trace_last(void)
{
	return &trace;
}
