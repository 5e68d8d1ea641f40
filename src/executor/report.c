#include "postgres.h"

#include "access/parallel.h"
#include "commands/explain.h"
#include "storage/spin.h"

#include "compat.h"
#include EXPLAIN_HEADER
#include EXPLAIN_STATE_HEADER
#include "dispatch/cost_model.h"
#include "dispatch/trace.h"
#include "executor/report.h"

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
report_begin(ScanCounters *counts, const EState *estate)
{
	counts->clock.is_on = estate->es_instrument & INSTRUMENT_TIMER;
}

void
report_publish(Report *report, const ScanCounters *counts)
{
	for (int i = 0; i < COUNT_KINDS; i++)
	{
		totals_add(i, counts->of[i] - report->published[i]);
		report->published[i] = counts->of[i];
	}
}

static void
counts_move(ScanCounters *to, ScanCounters *from)
{
	for (int i = 0; i < COUNT_KINDS; i++)
		to->of[i] += from->of[i];
	to->priming_calls += from->priming_calls;
	to->distances_bounded += from->distances_bounded;
	to->distances_shortened += from->distances_shortened;
	to->polygons_indexed += from->polygons_indexed;
	for (int i = 0; i < STOCK_REASON_KINDS; i++)
		to->stock_probes[i] += from->stock_probes[i];
	for (int i = 0; i < TIMED_STAGES; i++)
		to->clock.seconds[i] += from->clock.seconds[i];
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
report_shared_size(void)
{
	return sizeof(SharedCounts) + (tracing ? WORKERS_EVENTS * sizeof(Event) : 0);
}

SharedCounts *
report_shared_init(void *memory, Size bytes)
{
	SharedCounts *shared = memset(memory, 0, bytes);

	shared->event_room = tracing ? WORKERS_EVENTS : 0;
	SpinLockInit(&shared->lock);
	return shared;
}

/* A worker hands over all its events at its first replay node.  The lock only claims their room. */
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

/* Each process adds only its own work to the totals. */
void
report_exchange(Report *report, ScanCounters *counts)
{
	SharedCounts *shared = report->shared;

	report_publish(report, counts);
	if (shared->event_room > 0)
		(IsParallelWorker() ? events_hand_over : events_collect)(shared);
	SpinLockAcquire(&shared->lock);
	if (IsParallelWorker())
		counts_move(&shared->counts, counts);
	else
		counts_move(counts, &shared->counts);
	SpinLockRelease(&shared->lock);
	memcpy(report->published, counts->of, sizeof(report->published));
	report->shared = NULL;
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

static void
extra_explain(const char *label, uint64 count, ExplainState *es)
{
	if (count > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyUInteger(label, NULL, count, es);
}

#define COUNT_LABEL(name, label) label,

static void
stock_reasons_explain(const ScanCounters *counts, ExplainState *es)
{
	static const char *const labels[] = {STOCK_REASONS(COUNT_LABEL)};
	bool terse = es->format == EXPLAIN_FORMAT_TEXT;

	ExplainOpenGroup("Stock Reasons", "Stock Reasons", true, es);
	es->indent += terse;
	for (int i = 0; i < STOCK_REASON_KINDS; i++)
		extra_explain(labels[i], counts->stock_probes[i], es);
	es->indent -= terse;
	ExplainCloseGroup("Stock Reasons", "Stock Reasons", true, es);
}

/* Returns the time in a node and beneath it, over all loops and workers. */
static double
node_seconds(const PlanState *node)
{
	if (node->instrument == NULL)
		return 0;
	InstrEndLoop(node->instrument);
	return node->instrument->total;
}

static void
time_explain(const char *label, double seconds, ExplainState *es)
{
	if (seconds > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyFloat(label, "ms", seconds * 1000, 3, es);
}

/* Rows are returned one at a time, so their time is what the stages leave of the node's. */
static void
times_explain(const StageClock *clock, const PlanState *node, ExplainState *es)
{
	static const char *const labels[TIMED_STAGES] = {
		[TIME_READ] = "Read Time",    [TIME_BUILD] = "Build Time",
		[TIME_PROBES] = "Probe Time", [TIME_TRAVERSAL] = "Traversal Time",
		[TIME_FETCH] = "Fetch Time",  [TIME_KERNELS] = "Kernel Time",
		[TIME_EXACT] = "Exact Time",  [TIME_STOCK] = "Stock Time",
	};
	double left = node_seconds(node);

	for (int i = TIME_ELSEWHERE + 1; i < TIMED_STAGES; i++)
	{
		time_explain(labels[i], clock->seconds[i], es);
		left -= clock->seconds[i];
	}
	time_explain("Output Time", Max(left, 0), es);
}

void
report_explain(const ScanCounters *counts, const PlanState *node, bool has_stock_scan,
			   ExplainState *es)
{
	static const char *const labels[] = {COUNTS(COUNT_LABEL)};
	bool terse = es->format == EXPLAIN_FORMAT_TEXT;

	for (int i = 0; i < COUNT_KINDS; i++)
	{
		if (!terse || i <= COUNT_EXACT_PAIRS || counts->of[i] > 0)
			ExplainPropertyUInteger(labels[i], NULL, counts->of[i], es);
		if (i == COUNT_STOCK_PROBES && has_stock_scan)
			stock_reasons_explain(counts, es);
	}
	extra_explain("Polygons Indexed", counts->polygons_indexed, es);
	extra_explain("Priming Calls", counts->priming_calls, es);
	extra_explain("Distances Bounded", counts->distances_bounded, es);
	extra_explain("Distances Shortened", counts->distances_shortened, es);
	if (es->timing)
		times_explain(&counts->clock, node, es);

	ExplainOpenGroup("Devices", "Devices", false, es);
	for (int route = 0; route < ROUTES; route++)
		if (counts->routes[route].batches > 0 || counts->routes[route].pairs > 0)
			route_explain(route, &counts->routes[route], es);
	ExplainCloseGroup("Devices", "Devices", false, es);
}
