#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "device/link.h"
#include "dispatch/cost_client.h"
#include "engine/clock.h"

/* The scheduler takes a fused join's images for an index with pages of this size. */
#define JOIN_PAGE_BYTES (1 << 20)

/* The large batches that this session has had, which tell whether pinning its memory will pay. */
static double session_batches;

/*
 * A process's first search takes so long for the page faults of its code, the image cache and its
 * own arrays.  The time that the stock scan takes instead counts towards that.
 */
static double start_up_seconds = 5e-4;

void
client_init(CostClient *client, Relation index, const Layout *layout)
{
	*client = (CostClient){index->rd_rel->relname, index_key(index, layout)};
	cost_model_prepare(0);
}

/* All such jobs share the model of an index with one page. */
void
client_init_treeless(CostClient *client, const NameData *index)
{
	*client = (CostClient){*index, {.pages = 1, .page_bytes = 1}};
}

/* No file is in an invalid tablespace, and the complement keeps it from the index's own model. */
void
client_init_join(CostClient *client, Oid index, const char *name)
{
	*client =
		(CostClient){.key = {InvalidOid, ~MyDatabaseId, index, .page_bytes = JOIN_PAGE_BYTES}};
	namestrcpy(&client->index, name != NULL ? name : "");
}

void
client_expect_join(CostClient *client, uint32 probes, Size bytes)
{
	client->key.pages = Max((double) bytes / JOIN_PAGE_BYTES, 1);
	client_expect(client, probes, 0, NULL);
	client->batch.unchecked = 0;
}

void
client_set_query(CostClient *client, GgQuery query)
{
	JobKind kind = job_kind(&query);

	if (kind != client->batch.kind)
		client->work = (Work){0};
	client->batch.kind = kind;
}

void
client_expect_share(CostClient *client, double share, double entries)
{
	client->work =
		(Work){index_work(&(IndexModel){client->key.pages}, 0).pairs + share * client->key.pages,
			   share * entries};
}

/* A job without a tree has its one imaginary page checked. */
static uint32
pages_checked(const CostClient *client, const TreeSource *tree)
{
	return tree != NULL ? tree->checked_count : !job_kinds[client->batch.kind].uses_tree;
}

void
client_expect(CostClient *client, uint32 probes, double probes_to_come, const TreeSource *tree)
{
	uint32 checked = pages_checked(client, tree);
	Batch *batch = &client->batch;
	const IndexModel *index;

	if (checked == 0)
		client->probes_done = 0;
	batch->probes = probes;
	batch->probes_to_come = probes_to_come;
	batch->known_pages = tree != NULL ? tree->node_count : 0;
	batch->work = client->work;
	batch->start_up = start_up_seconds;

	cost_model_lock();
	index = cost_model_index(&client->key);
	batch->unchecked = Max(1 - (double) checked / pages_in_use(index), 0);
	if (batch->work.pairs == 0)
		batch->work = index_work(index, batch->kind);
	cost_model_unlock();
}

void
client_batch_done(CostClient *client, const TreeSource *tree)
{
	client->probes_done += client->batch.probes;
	start_up_seconds = 0;
	cost_model_lock();
	spread_report(cost_model_index(&client->key), client->work, client->probes_done,
				  pages_checked(client, tree));
	cost_model_unlock();
}

static void
decision_trace(const CostClient *client, int route, double now, double predicted, double probes)
{
	trace_add((Event){EVENT_DECISION, route, .index = client->index, .began = now,
					  .predicted = predicted, .load.of[TERM_PROBES] = probes});
}

static double
slice_predict(CostClient *client, RouteModel *routes, int route, uint32 probes)
{
	IndexModel *index = cost_model_index(&client->key);
	Load load;

	if (route == STOCK_ROUTE)
		return stock_predict(routes, index, &client->batch, probes);
	load = batch_load(&client->batch, index, route, probes, index->resident[route]);
	return fit_predict(&routes[route].prices[client->batch.kind].search, &load);
}

/* Among sets the choice rests on a few measured probes, so it is made again as those double. */
uint32
client_stock_probes(CostClient *client, uint64 stock_probes)
{
	const Batch *batch = &client->batch;
	double now = clock_seconds();
	RouteModel *routes = cost_model_lock();
	IndexModel *index = cost_model_index(&client->key);
	double stock = stock_predict(routes, index, batch, batch->probes);
	uint32 probes = 0;

	if (stock_trial_is_due(routes, index, batch))
		probes = 1;
	else if (!batching_pays(routes, index, batch, &client->regret, now))
		probes = job_kinds[batch->kind].reads_every_leaf
					 ? (uint32) Min(stock_probes + 1, batch->probes)
					 : batch->probes;
	cost_model_unlock();
	start_up_seconds = Max(start_up_seconds - stock * probes / batch->probes, 0);
	decision_trace(client, STOCK_ROUTE, now, stock, probes);
	return probes;
}

void
client_cache_overflowed(CostClient *client, double seconds, bool failed)
{
	double now = clock_seconds();
	RouteModel *routes = cost_model_lock();
	IndexModel *index = cost_model_index(&client->key);
	double saved = failed ? 0 : stock_predict(routes, index, &client->batch, client->batch.probes);

	setback_report(&index->cpu_setback, failed ? INFINITY : seconds, seconds - saved, now);
	cost_model_unlock();
}

void
client_device_unfit(CostClient *client, double seconds)
{
	double now = clock_seconds();

	cost_model_lock();
	setback_report(&cost_model_index(&client->key)->device_setback, seconds, seconds, now);
	cost_model_unlock();
}

void
client_schedule(CostClient *client, DeviceSet devices, Size exchange_bytes, Schedule *schedule)
{
	Batch *batch = &client->batch;
	double now = clock_seconds();
	RouteModel *routes;

	batch->devices = devices;
	batch->unpinned =
		batch->probes >= FEWEST_PROBES_WORTH_PINNING ? links_unpinned(devices, exchange_bytes) : 0;
	batch->pinned_bytes = (double) exchange_bytes;
	batch->batches_before = session_batches;
	session_batches += batch->probes >= FEWEST_PROBES_WORTH_PINNING;

	routes = cost_model_lock();
	schedule_begin(schedule, routes, cost_model_index(&client->key), batch, now);
	cost_model_unlock();
	for (int i = 0; tracing && i < schedule->leg_count; i++)
	{
		const Leg *leg = &schedule->legs[i];

		decision_trace(client, leg->route, now, leg->start + batch->probes / leg->rate,
					   leg->share + leg->trial);
	}
}

uint32
client_take(Schedule *schedule, Leg *leg, double now)
{
	uint32 probes = schedule_take(schedule, cost_model_lock(), leg, now);

	cost_model_unlock();
	return probes;
}

double
client_slice_starts(CostClient *client, int route, uint32 probes)
{
	double now = clock_seconds();
	RouteModel *routes = cost_model_lock();
	double predicted = slice_predict(client, routes, route, probes);

	if (route < DEVICE_ROUTES)
	{
		route_enqueue(&routes[route], predicted, now);
		/* A cancelled request is never answered, and must not keep others away for long. */
		routes[route].busy_until = Min(routes[route].busy_until, now + device_timeout_ms / 1000.0);
	}
	cost_model_unlock();
	return predicted;
}

static void
slice_learn(CostClient *client, RouteModel *route, IndexModel *index, Event *event)
{
	Sample sample = {event->load, event->seconds};

	if (event->route == STOCK_ROUTE)
		stock_report(route, index, &client->batch, &sample);
	else
		slice_report(route, index, event->route, client->batch.kind, &client->work, &sample,
					 event->host_seconds);

	event->load = sample.load;
}

void
client_learn(CostClient *client, Event event)
{
	RouteModel *route = &cost_model_lock()[event.route];
	IndexModel *index = cost_model_index(&client->key);

	if (event.route < DEVICE_ROUTES)
		route_answered(route, event.predicted, event.seconds);
	if (event.kind == EVENT_SLICE)
		slice_learn(client, route, index, &event);
	else if (event.kind == EVENT_LOADING)
	{
		Fit *fit = &route->prices[client->batch.kind].host;

		event.predicted = fit_predict(fit, &event.load);
		fit_learn(fit, &(Sample){event.load, event.seconds});
		residency_learn(index, CPU_ROUTE, route->capacity,
						event.load.of[TERM_PAGES] * index->page_bytes,
						event.load.of[TERM_PAGED_BYTES]);
	}
	cost_model_unlock();
	event.index = client->index;
	trace_add(event);
}
