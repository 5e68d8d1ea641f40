/* What the session's last traced query did, event by event. */
#ifndef GG_TRACE_H
#define GG_TRACE_H

#include "scheduler/model.h"

#define TRACE_MOST_EVENTS 20000

/* The last four are in the order of a service's Phase. */
typedef enum EventKind
{
	EVENT_BATCH,
	EVENT_DECISION, /* one for each route considered */
	EVENT_SLICE,
	EVENT_LOADING,    /* a batch's page checks and imaging, all together */
	EVENT_UNFINISHED, /* a request that came back for pages, or with too many hits */
	EVENT_FETCH,
	EVENT_UPLOAD,
	EVENT_KERNELS,
	EVENT_PAGE_IN,
	EVENT_DOWNLOAD
} EventKind;

typedef struct Event
{
	EventKind kind;
	int route;
	int pid;
	NameData index; /* which may be dropped before the trace is read */
	double began, seconds;
	double host_seconds;
	double predicted;
	double bytes;
	Load load;
} Event;

typedef struct Trace
{
	Event *events;
	int count;
	int64 dropped;
	Oid user; /* whose rights its queries ran with; InvalidOid if those of several */
} Trace;

/* gpugist.trace */
extern bool tracing;

/* Does nothing unless tracing.  A statement's first event starts a new trace. */
extern void trace_add(Event event);
extern void trace_restart(void);
extern void trace_count_dropped(int64 events);

extern const Trace *trace_last(void);

#endif
