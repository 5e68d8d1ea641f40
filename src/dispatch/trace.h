/*
 * Records the events of the session's last traced statement, for gpugist.trace() and calibration.
 */
#ifndef GG_TRACE_H
#define GG_TRACE_H

#include "scheduler/model.h"

#define TRACE_MOST_EVENTS 20000

/* The last four kinds must stay in the order of a service's Phase. */
typedef enum EventKind
{
	EVENT_BATCH,
	EVENT_DECISION, /* one for each route considered */
	EVENT_SLICE,
	EVENT_LOADING,    /* all the page checks and image building of one batch */
	EVENT_UNFINISHED, /* a request that lacked pages, or had too many hits */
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
	NameData index; /* a name, as the index may be dropped before the trace is read */
	double began, seconds;
	double host_seconds; /* the backend's own time; see Prices.host */
	double predicted;    /* in seconds, by the cost model */
	double bytes;
	Load load;
} Event;

typedef struct Trace
{
	Event *events;
	int count;
	int64 dropped;
	Oid user; /* the role that its queries ran as; InvalidOid if there were several */
} Trace;

/* gpugist.trace */
extern bool tracing;

/*
 * Records an event, if gpugist.trace is on.  A statement's first event starts a new trace, and
 * events beyond TRACE_MOST_EVENTS are only counted.  A `pid` of 0 means this process.
 */
extern void trace_add(Event event);

/* Empties the trace.  The first call allocates its events in TopMemoryContext. */
extern void trace_restart(void);

/* Counts events that parallel workers had no room to pass on. */
extern void trace_count_dropped(int64 events);

/* Returns the session's trace, which later events change in place. */
extern const Trace *trace_last(void);

#endif
