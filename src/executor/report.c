/* A replay node's counts: from workers to their leader, into the totals, and out through EXPLAIN.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "commands/explain.h"
#include "storage/spin.h"

#include "compat.h"
#include EXPLAIN_HEADER
#include EXPLAIN_STATE_HEADER
#include "executor/replay.h"

struct SharedCounts
{
	slock_t lock;
	ScanCounters counts;
	int event_room;
	int64 event_count; /* those beyond the room were dropped */
	Event events[FLEXIBLE_ARRAY_MEMBER];
};

#define WORKERS_EVENTS 4096

void
counts_publish(Replay *node)
{
	for (int i = 0; i < COUNT_KINDS; i++)
	{
		totals_add(i, node->counts.of[i] - node->published[i]);
		node->published[i] = node->counts.of[i];
	}
}

static void
counts_move(ScanCounters *to, ScanCounters *from)
{
	for (int i = 0; i < COUNT_KINDS; i++)
		to->of[i] += from->of[i];
	to->polygons_indexed += from->polygons_indexed;
	for (int i = 0; i < ROUTES; i++)
	{
		to->routes[i].pairs += from->routes[i].pairs;
		to->routes[i].batches += from->routes[i].batches;
		to->routes[i].probes += from->routes[i].probes;
		to->routes[i].seconds += from->routes[i].seconds;
		to->routes[i].resident_bytes =
			Max(to->routes[i].resident_bytes, from->routes[i].resident_bytes);
	}
	memset(from, 0, sizeof(*from));
}

Size
replay_shared_size(CustomScanState *state, ParallelContext *context)
{
	return sizeof(SharedCounts) + (tracing ? WORKERS_EVENTS * sizeof(Event) : 0);
}

void
replay_shared_init(CustomScanState *state, ParallelContext *context, void *shared)
{
	Replay *node = (Replay *) state;

	node->shared = memset(shared, 0, state->pscan_len);
	node->shared->event_room = tracing ? WORKERS_EVENTS : 0;
	SpinLockInit(&node->shared->lock);
}

void
replay_shared_attach(CustomScanState *state, shm_toc *toc, void *shared)
{
	((Replay *) state)->shared = shared;
}

/* A worker hands over all its events at its first replay node.  The lock is not held for that long.
 */
static void
events_hand_over(SharedCounts *shared)
{
	const Trace *trace = trace_last();
	int64 first;

	SpinLockAcquire(&shared->lock);
	first = shared->event_count;
	shared->event_count += trace->count + trace->dropped;
	SpinLockRelease(&shared->lock);
	for (int i = 0; i < trace->count && first + i < shared->event_room; i++)
		shared->events[first + i] = trace->events[i];
	trace_restart();
}

/* A worker that is still writing, as under a LIMIT, leaves events with no pid. */
static void
events_collect(SharedCounts *shared)
{
	int64 count = shared->event_count;

	for (int i = 0; i < Min(count, shared->event_room); i++)
		if (shared->events[i].pid != 0)
			trace_add(shared->events[i]);
	trace_count_dropped(Max(count - shared->event_room, 0));
}

/* The shared memory goes away after this.  Each process adds only its own work to the totals. */
void
replay_shutdown(CustomScanState *state)
{
	Replay *node = (Replay *) state;
	SharedCounts *shared = node->shared;

	if (shared == NULL)
		return;
	stock_slice_end(node);
	counts_publish(node);
	if (shared->event_room > 0)
		(IsParallelWorker() ? events_hand_over : events_collect)(shared);
	SpinLockAcquire(&shared->lock);
	if (IsParallelWorker())
		counts_move(&shared->counts, &node->counts);
	else
		counts_move(&node->counts, &shared->counts);
	SpinLockRelease(&shared->lock);
	memcpy(node->published, node->counts.of, sizeof(node->published));
	node->shared = NULL;
}

static void
route_explain(int route, const RouteCounters *counts, ExplainState *es)
{

	ExplainOpenGroup("Device", NULL, true, es);
	ExplainPropertyText("Device", route_name(route), es);
	es->indent += es->format == EXPLAIN_FORMAT_TEXT;
	ExplainPropertyUInteger("Batches Run", NULL, counts->batches, es);
	ExplainPropertyUInteger("Probes Run", NULL, counts->probes, es);
	if (counts->pairs > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyUInteger("Pairs Run", NULL, counts->pairs, es);
	if (es->timing)
		ExplainPropertyFloat("Search Time", "ms", counts->seconds * 1000, 3, es);
	if (route != CPU_ROUTE)
		ExplainPropertyUInteger("Resident Bytes", NULL, counts->resident_bytes, es);
	es->indent -= es->format == EXPLAIN_FORMAT_TEXT;
	ExplainCloseGroup("Device", NULL, true, es);
}

#define COUNT_LABEL(name, label) label,

void
replay_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	static const char *const labels[] = {COUNTS(COUNT_LABEL)};
	const Replay *node = (Replay *) state;
	const Instrumentation *instrument = state->ss.ps.instrument;
	bool terse = es->format == EXPLAIN_FORMAT_TEXT;

	if (node->counting || !terse)
		ExplainPropertyBool("Counts Only", node->counting, es);
	if (!es->analyze)
		return;
	if (instrument != NULL && instrument->nloops > 0 && (instrument->nfiltered2 > 0 || !terse))
		ExplainPropertyFloat("Rows Removed by Index Recheck", NULL,
							 instrument->nfiltered2 / instrument->nloops, 0, es);
	for (int i = 0; i < COUNT_KINDS; i++)
		if (!terse || i <= COUNT_EXACT_PAIRS || node->counts.of[i] > 0)
			ExplainPropertyUInteger(labels[i], NULL, node->counts.of[i], es);
	if (!terse || node->counts.polygons_indexed > 0)
		ExplainPropertyUInteger("Polygons Indexed", NULL, node->counts.polygons_indexed, es);

	ExplainOpenGroup("Devices", "Devices", false, es);
	for (int route = 0; route < ROUTES; route++)
		if (node->counts.routes[route].batches > 0 || node->counts.routes[route].pairs > 0)
			route_explain(route, &node->counts.routes[route], es);
	ExplainCloseGroup("Devices", "Devices", false, es);
}
