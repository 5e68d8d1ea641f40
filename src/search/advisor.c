#include "postgres.h"

#include "utils/rel.h"

#include "device/link.h"
#include "engine/clock.h"
#include "search/advisor.h"

static double session_batches;

/*
 * A process's first search takes so long for the page faults of its code, the image cache and its
 * own arrays.  The time that the stock scan takes instead counts towards that.
 */
static double start_up_seconds = 5e-4;

void
advisor_init(Advisor *advisor, Relation index, const Layout *layout)
{
	*advisor = (Advisor){index->rd_rel->relname, index_key(index, layout)};
	knowledge_prepare(0);
}

void
advisor_set_query(Advisor *advisor, GgQuery query)
{
	int kind = query.keep == 0              ? (int) query.relation
			   : (query.flags & GG_ORDERED) ? KIND_NEAREST
											: KIND_FIRST_MATCHES;

	if (query.rows != 0)
		kind = ((query.flags & GG_FLAT) ? KIND_FLAT : KIND_WIDE) + (query.keep > 0);
	if (query.flags & (GG_REGIONS | GG_PAIRS))
		kind = (query.flags & GG_PAIRS)     ? KIND_PAIRS
			   : (query.flags & GG_FIGURES) ? KIND_FIGURES
											: KIND_CIRCLES;
	if (kind != advisor->batch.kind)
		advisor->work = (Work){0};
	advisor->batch.kind = kind;
}

void
advisor_foresee(Advisor *advisor, double share, double entries)
{
	advisor->work =
		(Work){index_work(&(IndexModel){advisor->key.pages}, 0).pairs + share * advisor->key.pages,
			   share * entries};
}

void
advisor_expect(Advisor *advisor, uint32 probes, double probes_to_come, uint32 known, uint64 checked)
{
	Batch *batch = &advisor->batch;
	const IndexModel *index;

	if (checked == 0)
		advisor->probes_done = 0;
	batch->probes = probes;
	batch->probes_to_come = probes_to_come;
	batch->known_pages = known;
	batch->work = advisor->work;
	batch->start_up = start_up_seconds;

	knowledge_lock();
	index = knowledge_index(&advisor->key);
	batch->unchecked = Max(1 - (double) checked / pages_in_use(index), 0);
	if (batch->work.pairs == 0)
		batch->work = index_work(index, batch->kind);
	knowledge_unlock();
}

void
advisor_batch_done(Advisor *advisor, uint64 checked)
{
	advisor->probes_done += advisor->batch.probes;
	start_up_seconds = 0;
	knowledge_lock();
	spread_report(knowledge_index(&advisor->key), advisor->work, advisor->probes_done,
				  (double) checked);
	knowledge_unlock();
}

static void
decision_trace(const Advisor *advisor, int route, double now, double predicted, double probes)
{
	trace_add((Event){EVENT_DECISION, route, .index = advisor->index, .began = now,
					  .predicted = predicted, .load.of[TERM_PROBES] = probes});
}

static double
slice_predict(Advisor *advisor, RouteModel *routes, int route, uint32 probes)
{
	IndexModel *index = knowledge_index(&advisor->key);
	Load load;

	if (route == STOCK_ROUTE)
		return stock_predict(routes, index, &advisor->batch, probes);
	load = batch_load(&advisor->batch, index, route, probes, index->resident[route]);
	return fit_predict(&routes[route].prices[advisor->batch.kind].run, &load);
}

/* Among sets the choice rests on a few measured probes, so it is made again as those double. */
uint32
advisor_stock_probes(Advisor *advisor, uint64 stock_probes)
{
	const Batch *batch = &advisor->batch;
	double now = clock_seconds();
	RouteModel *routes = knowledge_lock();
	IndexModel *index = knowledge_index(&advisor->key);
	double stock = stock_predict(routes, index, batch, batch->probes);
	uint32 probes = 0;

	if (stock_trial_is_due(routes, index, batch))
		probes = 1;
	else if (!batching_pays(routes, index, batch, &advisor->regret, now))
		probes = batch->kind >= KIND_FLAT ? (uint32) Min(stock_probes + 1, batch->probes)
										  : batch->probes;
	knowledge_unlock();
	start_up_seconds = Max(start_up_seconds - stock * probes / batch->probes, 0);
	decision_trace(advisor, STOCK_ROUTE, now, stock, probes);
	return probes;
}

void
advisor_cache_overflowed(Advisor *advisor, double seconds, bool failed)
{
	double now = clock_seconds();
	RouteModel *routes = knowledge_lock();
	IndexModel *index = knowledge_index(&advisor->key);
	double saved =
		failed ? 0 : stock_predict(routes, index, &advisor->batch, advisor->batch.probes);

	setback_report(&index->cpu_setback, failed ? INFINITY : seconds, seconds - saved, now);
	knowledge_unlock();
}

void
advisor_device_unfit(Advisor *advisor, double seconds)
{
	double now = clock_seconds();

	knowledge_lock();
	setback_report(&knowledge_index(&advisor->key)->device_setback, seconds, seconds, now);
	knowledge_unlock();
}

void
advisor_dispatch(Advisor *advisor, DeviceSet devices, Size exchange_bytes, Dispatch *dispatch)
{
	Batch *batch = &advisor->batch;
	double now = clock_seconds();
	RouteModel *routes;

	batch->devices = devices;
	batch->unpinned =
		batch->probes >= FEWEST_PROBES_WORTH_PINNING ? links_unpinned(devices, exchange_bytes) : 0;
	batch->pinned_bytes = (double) exchange_bytes;
	batch->batches_before = session_batches;
	session_batches += batch->probes >= FEWEST_PROBES_WORTH_PINNING;

	routes = knowledge_lock();
	dispatch_begin(dispatch, routes, knowledge_index(&advisor->key), batch, now);
	knowledge_unlock();
	for (int i = 0; tracing && i < dispatch->lane_count; i++)
	{
		const Lane *lane = &dispatch->lanes[i];

		decision_trace(advisor, lane->route, now, lane->start + batch->probes / lane->rate,
					   lane->share + lane->trial);
	}
}

uint32
advisor_take(Dispatch *dispatch, Lane *lane, double now)
{
	uint32 probes = dispatch_take(dispatch, knowledge_lock(), lane, now);

	knowledge_unlock();
	return probes;
}

double
advisor_slice_starts(Advisor *advisor, int route, uint32 probes)
{
	double now = clock_seconds();
	RouteModel *routes = knowledge_lock();
	double predicted = slice_predict(advisor, routes, route, probes);

	if (route < DEVICE_ROUTES)
	{
		route_enqueue(&routes[route], predicted, now);
		/* A cancelled request is never answered, and must not keep others away for long. */
		routes[route].busy_until = Min(routes[route].busy_until, now + device_timeout_ms / 1000.0);
	}
	knowledge_unlock();
	return predicted;
}

static void
slice_learn(Advisor *advisor, RouteModel *route, IndexModel *index, Event *event)
{
	Sample run = {event->load, event->seconds};

	if (event->route == STOCK_ROUTE)
		stock_report(route, index, &advisor->batch, &run);
	else
		slice_report(route, index, event->route, advisor->batch.kind, &advisor->work, &run,
					 event->host_seconds);

	event->load = run.load;
}

void
advisor_learn(Advisor *advisor, Event event)
{
	RouteModel *route = &knowledge_lock()[event.route];
	IndexModel *index = knowledge_index(&advisor->key);

	if (event.route < DEVICE_ROUTES)
		route_answered(route, event.predicted, event.seconds);
	if (event.kind == EVENT_SLICE)
		slice_learn(advisor, route, index, &event);
	else if (event.kind == EVENT_LOADING)
	{
		Fit *fit = &route->prices[advisor->batch.kind].host;

		event.predicted = fit_predict(fit, &event.load);
		fit_learn(fit, &(Sample){event.load, event.seconds});
		residency_learn(index, CPU_ROUTE, route->capacity,
						event.load.of[TERM_PAGES] * index->page_bytes,
						event.load.of[TERM_PAGED_BYTES]);
	}
	knowledge_unlock();
	event.index = advisor->index;
	trace_add(event);
}
