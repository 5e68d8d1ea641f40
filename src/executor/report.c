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
	SearchCounts counts;
};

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
counts_move(SearchCounts *to, SearchCounts *from)
{
	for (int i = 0; i < COUNT_KINDS; i++)
		to->of[i] += from->of[i];
	for (int i = 0; i < ROUTES; i++)
	{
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
	return sizeof(SharedCounts);
}

void
replay_shared_init(CustomScanState *state, ParallelContext *context, void *shared)
{
	Replay *node = (Replay *) state;

	node->shared = memset(shared, 0, sizeof(SharedCounts));
	SpinLockInit(&node->shared->lock);
}

void
replay_shared_attach(CustomScanState *state, shm_toc *toc, void *shared)
{
	((Replay *) state)->shared = shared;
}

/* The shared memory goes away after this.  Each process adds only its own work to the totals. */
void
replay_shutdown(CustomScanState *state)
{
	Replay *node = (Replay *) state;
	SharedCounts *shared = node->shared;

	if (shared == NULL)
		return;
	counts_publish(node);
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
route_explain(int route, const RouteCounts *counts, ExplainState *es)
{
	const char *name = route == CPU_ROUTE ? "cpu" : device_name(route);

	ExplainOpenGroup("Device", NULL, true, es);
	ExplainPropertyText("Device", name, es);
	es->indent += es->format == EXPLAIN_FORMAT_TEXT;
	ExplainPropertyUInteger("Batches Run", NULL, counts->batches, es);
	ExplainPropertyUInteger("Probes Run", NULL, counts->probes, es);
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

	if (!es->analyze)
		return;
	if (instrument != NULL && instrument->nloops > 0 && (instrument->nfiltered2 > 0 || !terse))
		ExplainPropertyFloat("Rows Removed by Index Recheck", NULL,
							 instrument->nfiltered2 / instrument->nloops, 0, es);
	for (int i = 0; i < COUNT_KINDS; i++)
		if (!terse || i <= COUNT_EXACT_PAIRS || node->counts.of[i] > 0)
			ExplainPropertyUInteger(labels[i], NULL, node->counts.of[i], es);

	ExplainOpenGroup("Devices", "Devices", false, es);
	for (int route = 0; route < ROUTES; route++)
		if (node->counts.routes[route].batches > 0)
			route_explain(route, &node->counts.routes[route], es);
	ExplainCloseGroup("Devices", "Devices", false, es);
}
