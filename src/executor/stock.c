#include "postgres.h"

#include "access/heaptoast.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "dispatch/route.h"
#include "engine/clock.h"
#include "executor/pacing.h"
#include "executor/stock.h"
#include "executor/tentative.h"
#include "tree/root.h"

/* Timing a row reads the clock twice, so long slices are sampled. */
#define CALLS_ALL_TIMED 256
#define CALLS_A_SAMPLE 32

/* The share of a filtered scan's time that is taken to be the index's. */
#define SHARE_BESIDE_A_FILTER 0.25

#define PROBES_SAMPLED 4

/* No index probe takes this long, so such a one spends its time on exact tests. */
#define HEAVY_PROBE_SECONDS 100e-6

static double
index_entries(const Pipeline *pipeline)
{
	return Max(pipeline->index->rd_rel->reltuples, 1);
}

/* In the plane: estimates the share of the index's entries that the bound row's probe finds. */
static double
probe_share(Pipeline *pipeline)
{
	GgBox window;

	return probe_make_one(&pipeline->maker, &window) == PROBE_BATCHED
			   ? root_share(pipeline->index, pipeline->maker.clauses.layout, &window, 1)
			   : 0;
}

/*
 * A lone probe repays a search if it would meet most pages, or has many hits that are all wanted.
 * If it has an exact test, exact_tests_are_heavy() has bound its computed values.
 */
static bool
lone_probe_is_heavy(const StockScan *stock, Pipeline *pipeline, const OuterBuffer *buffer)
{
	double entries = index_entries(pipeline);
	double share = Min(stock->plan->plan->plan_rows / entries, 1);

	if (pipeline->depth_first->reads_every_leaf && (pipeline->spec->order != NULL || buffer->eager))
		return true;
	if (pipeline->spec->expected_limit > 0 || !buffer->eager)
		return false;
	if (pipeline->maker.clauses.layout->plane != NULL)
	{
		if (pipeline->maker.computer != NULL && pipeline->refiner == NULL)
			computer_bind(pipeline->maker.computer);
		share = probe_share(pipeline);
	}
	client_expect_share(&pipeline->client, share, entries);
	return share * entries >= FEWEST_LONE_ROWS &&
		   (pipeline->refiner != NULL ||
			share * entries * HITS_MARGIN < pipeline->search_options.hit_room);
}

/* The stock scan computes a probe's values again for each hit. */
static bool
has_proved_heavy(const StockScan *stock, const Pipeline *pipeline)
{
	return pipeline->refiner != NULL &&
		   (pipeline->spec->expected_limit == 0 || pipeline->maker.computer != NULL) &&
		   stock->probes >= PROBES_SAMPLED && stock->seconds >= stock->probes * HEAVY_PROBE_SECONDS;
}

/* Binds a row of the batch, with its computed values. */
static void
sample_bind(const Pipeline *pipeline, const Feed *feed, uint32 row)
{
	OuterRows rows = feed_rows(feed, 0);

	outer_row_bind(&rows, row);
	if (pipeline->maker.computer != NULL)
		computer_bind(pipeline->maker.computer);
}

/*
 * The cost model does not know the stock scan's price for an exact test.  That is high where a
 * probe is large, as it is detoasted for each key that it meets, and where a probe has many hits.
 */
static bool
exact_tests_are_heavy(Pipeline *pipeline, const Feed *feed)
{
	const OuterBuffer *buffer = feed->buffer;
	ExprContext *context = pipeline->maker.context;
	uint32 first = buffer->next - 1, sampled = 0;
	uint32 end = probes_may_fail_early(pipeline->spec, feed) ? first + 1 : buffer->count;
	uint32 step = (end - first) / PROBES_SAMPLED + 1;
	bool read_whole = buffer->hopeful;
	bool in_plane = pipeline->maker.clauses.layout->plane != NULL;
	Size large_bytes = read_whole ? TOAST_TUPLE_THRESHOLD : FEWEST_HEAVY_BYTES;
	double share = 0;
	MemoryContext before;

	if (pipeline->refiner == NULL || pipeline->spec->expected_limit > 0 ||
		!(read_whole || (pipeline->spec->link == NO_FEED && in_plane)))
		return false;
	before = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (uint32 row = first; row < end && !isinf(share); row += step, sampled++)
	{
		sample_bind(pipeline, feed, row);
		if (refiner_operand_bytes(pipeline->refiner) > large_bytes)
			share = INFINITY;
		else if (in_plane && read_whole)
			share += probe_share(pipeline);
	}
	MemoryContextSwitchTo(before);
	ResetExprContext(context);
	return share / sampled * index_entries(pipeline) >= FEWEST_HEAVY_HITS;
}

static bool
orders_non_finite_keys(const Pipeline *pipeline)
{
	const Clauses *clauses = &pipeline->maker.clauses;

	return pipeline->spec->order != NULL &&
		   root_has_non_finite_key(pipeline->index, clauses->layout,
								   clauses->keys[clauses->condition_count].sk_attno - 1);
}

/*
 * Returns how many of the `left` rows go to the stock scan before that is considered again.  The
 * cost model chooses it only in auto mode, and unless a device is named.
 */
static uint32
slice_rows(StockScan *stock, Pipeline *pipeline, const Feed *feed, GgQuery query, uint32 left)
{
	const JoinSpec *spec = pipeline->spec;
	const Clauses *clauses = &pipeline->maker.clauses;
	const ScanKeyData *key = &clauses->keys[spec->order != NULL ? clauses->condition_count : 0];
	CostClient *client = &pipeline->client;
	uint32 rows;

	if (batching_mode != MODE_AUTO || !no_device_is_named() || has_proved_heavy(stock, pipeline) ||
		exact_tests_are_heavy(pipeline, feed))
		return 0;
	client_set_query(client, query);
	client_set_strategy(client, key->sk_strategy);
	if (spec->link == NO_FEED && spec->array.value == NULL &&
		!lone_probe_is_heavy(stock, pipeline, feed->buffer))
		return left;
	client_expect(client, left, buffer_rows_to_come(feed->buffer, feed->buffer->count),
				  pipeline->tree);
	rows = client_stock_probes(client, pipeline->counts->of[COUNT_STOCK_PROBES]);
	/* An array's elements cannot be timed one by one. */
	rows = rows > 0 && spec->array.value != NULL ? left : rows;
	if (rows > 0)
	{
		stock->slice.began = clock_seconds();
		stock->slice.predicted = client_slice_starts(client, STOCK_ROUTE, rows);
	}
	return rows;
}

bool
stock_slice_begin(StockScan *stock, Pipeline *pipeline, const Feed *feed, GgQuery query)
{
	uint32 first = feed->buffer->next - 1, left = feed->buffer->count - first, rows;

	stock_slice_end(stock, pipeline);
	if (orders_non_finite_keys(pipeline))
	{
		stock_take_batch(stock, feed->buffer, STOCK_INDEX);
		return true;
	}
	rows = slice_rows(stock, pipeline, feed, query, left);
	if (rows > 0)
		stock_take_batch(stock, feed->buffer, STOCK_CHEAPER);
	if (rows > 0 && rows < left)
		stock->end = first + rows;
	return rows > 0;
}

/*
 * A filter's time would be the same on any route, and so would that of rechecks, so such slices
 * teach nothing.  Among sets only measuring tells how well the stock scan prunes, so there they are
 * used even so.
 */
void
stock_slice_end(StockScan *stock, Pipeline *pipeline)
{
	if (pipeline != NULL && stock->slice.load.of[TERM_PROBES] > 0)
	{
		bool filters = pipeline->scan->ps.qual != NULL;

		stock->seconds += stock->slice.seconds;
		stock->probes += stock->slice.load.of[TERM_PROBES];
		stock->slice.seconds *= filters ? SHARE_BESIDE_A_FILTER : 1;
		if (pipeline->depth_first->reads_every_leaf ||
			(!filters && !pipeline->maker.clauses.recheck))
			client_learn(&pipeline->client, stock->slice);
	}
	stock->slice = (Event){EVENT_SLICE, STOCK_ROUTE};
	stock->calls = 0;
}

/* A lone probe says little about those of a join, unless every probe reads most of the index. */
void
stock_rescan(StockScan *stock, const Pipeline *pipeline, uint32 probes, bool in_slice)
{
	stock->timed = in_slice && pipeline != NULL &&
				   (pipeline->spec->link != NO_FEED ||
					(pipeline->depth_first->reads_every_leaf && stock->slice.began > 0));
	if (stock->timed)
		stock->slice.load.of[TERM_PROBES] += probes;
	ExecReScan(stock->plan);
}

/* Returns how many calls the next one's time stands for, or 0.  Hashing breaks any rhythm. */
static inline uint32
call_weight(StockScan *stock)
{
	if (!stock->timed)
		return 0;
	if (++stock->calls <= CALLS_ALL_TIMED)
		return 1;
	return murmurhash32(stock->calls) % CALLS_A_SAMPLE == 0 ? CALLS_A_SAMPLE : 0;
}

TupleTableSlot *
stock_next(StockScan *stock)
{
	uint32 weight = call_weight(stock);
	double began;
	TupleTableSlot *slot;

	if (weight == 0)
		return ExecProcNode(stock->plan);
	began = clock_seconds();
	slot = ExecProcNode(stock->plan);
	stock->slice.seconds += weight * (clock_seconds() - began);
	return slot;
}
