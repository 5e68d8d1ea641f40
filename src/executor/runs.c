/* Cuts a batch into runs whose hits fit in memory, and chooses how each is searched. */
#include "postgres.h"

#include "executor/executor.h"
#include "pgstat.h"

#include "compat.h"
#include "engine/clock.h"
#include "refine/refine.h"
#include "tree/root.h"
#include "common/memory.h"

#include "dispatch/route.h"

#define SHRINK_FACTOR 4
#define HITS_MARGIN 1.125

/* Where runs must show how many entries to keep, or that the scan is used, they start short. */
#define FIRST_SHORT_RUN 64
#define SHORT_RUN_GROWTH 8
#define PROBES_TO_JUDGE 32

/* Where not every row may be wanted, a run finds at most so many times the hits taken so far. */
#define HITS_AHEAD 8

#define SHARE_BESIDE_A_FILTER 0.25

#define PROBES_SAMPLED 4
#define FEWEST_HEAVY_HITS 200

/* So many first matches beyond the appetite are kept, which also tells if there are many. */
#define SPARE_MATCHES 3

/* A signature lets false matches pass and only bounds a distance, and resuming means another pass
 * over the whole index. */
#define SPARE_SETS 10

static uint32
fewest_kept(const Replay *node)
{
	const Clauses *terms = &node->spec.terms;
	uint32 spare = (terms->query.flags & GG_FLAT)   ? SPARE_SETS + node->expected_limit
				   : terms->order != NULL           ? 1
				   : (terms->query.flags & GG_MESH) ? 0
													: SPARE_MATCHES;

	return Min(node->expected_limit + spare, MOST_KEPT);
}

static GgQuery
query_of(const Replay *node)
{
	return clauses_query(&node->spec.terms, node->search != NULL       ? node->keeping.keep
											: node->expected_limit > 0 ? fewest_kept(node)
																	   : 0);
}

/* Put off until now, so that a join of a few rows pays for none of it. */
static void
search_prepare(Replay *node)
{
	bool starts_short =
		node->expected_limit > 0 ||
		(batching_mode == MODE_AUTO && !replay_is_certain(node) && node->guard == NULL);

	node->keeping.keep = query_of(node).keep;
	node->reader = heap_reader_create(node->spec.heap, node->css.ss.ps.state);
	node->search = search_create(&node->spec, &node->client);
	node->hit_room = node->search->found.room;
	node->matches = batch_array(node->hit_room * sizeof(Match));
	rows_init(&node->no_columns, NULL, NIL);
	node->run_limit = starts_short ? FIRST_SHORT_RUN : MOST_BATCH_SIZE;
}

/*
 * A probe that must be resumed costs as much as some dozens of entries kept for nothing.  And where
 * few probes have more matches than are kept, finding them all is the quicker search; but not among
 * triangles, where a second match lies far from the first.
 */
static void
keep_adapt(Replay *node)
{
	Keeping *keeping = &node->keeping;
	uint32 keep = keeping->keep;

	if (node->expected_limit == 0 || keeping->searched < PROBES_TO_JUDGE)
		return;
	if (keep == 0)
		keep = keeping->hits > 2 * (uint64) keeping->searched * fewest_kept(node)
				   ? fewest_kept(node)
				   : 0;
	else if (node->spec.terms.order == NULL && keeping->cut_short < keeping->searched / 4 &&
			 !(node->spec.terms.query.flags & GG_MESH))
		keep = 0;
	else if (keeping->resumed > keeping->streamed / 16)
		keep = (uint32) Min(Max(keep + keep / 2 + 1, 2 * keeping->taken / keeping->streamed),
							MOST_KEPT);
	else if (keeping->resumed == 0 && 4 * keeping->taken < (uint64) keep * keeping->streamed)
		keep = Max(keep / 2, fewest_kept(node));
	*keeping = (Keeping){keep};
}

/* So a cursor's next row never waits for much more work than it has had the use of. */
static uint32
hit_room_choose(Replay *node)
{
	uint64 ahead = Max(HITS_AHEAD * (node->hits_taken + node->counts.of[COUNT_PROBES]), MOST_KEPT);
	bool all_wanted = node->feed->from->eager || batching_mode != MODE_AUTO;

	return node->search->found.room =
			   all_wanted ? node->hit_room : (uint32) Min(ahead, node->hit_room);
}

static uint32
run_list(Replay *node, uint32 first)
{
	uint32 keep = node->keeping.keep, room = hit_room_choose(node);
	uint32 most = keep > 0 ? room / keep : PG_UINT32_MAX;
	uint32 end = first + Min(node->run_limit, node->made_end - first);
	uint32 count = 0, row = first;

	for (; row < end && count < most; row++)
	{
		/* That one is a run by itself. */
		if (row > first && (node->kinds[row] == PROBE_PIECES || node->kinds[first] == PROBE_PIECES))
			break;
		node->ids[count] = row;
		count += node->kinds[row] == PROBE_BATCHED;
	}
	node->run_end = row;
	node->search->query = query_of(node);
	node->search->probes = node->probes;
	node->search->memos = node->memos;
	node->search->bounds = node->bounds;
	node->search->pair_counts = node->pair_counts;
	matches_reset(node, first);
	return count;
}

/* The rows after row `end` of the batch.  The planner's guess counts only if all will be wanted. */
static double
rows_to_come(const Replay *node, uint32 end)
{
	const LookAhead *from = node->feed->from;
	double guessed = from->rows_expected - (double) from->rows_read;

	return from->count - end + (from->eager && !from->exhausted ? Max(guessed, from->count) : 0);
}

static void
run_count(Replay *node, uint32 count)
{
	const Search *search = node->search;

	tallies_count(node);
	node->keeping.searched += count;
	node->keeping.hits += search->found.count;
	node->hits_taken += search->found.count;
	for (uint32 i = 0; search->query.keep > 0 && i < count; i++)
		node->keeping.cut_short += !isinf(node->bounds[node->ids[i]]);
	if (pgstat_should_count_relation(node->spec.index))
	{
		INDEX_COUNTS(node->spec.index, numscans) += count;
		INDEX_COUNTS(node->spec.index, tuples_returned) += search->found.count;
	}
}

static bool
may_go_in_pieces(const Replay *node)
{
	const Clauses *terms = &node->spec.terms;

	for (int i = 0; i < terms->condition_count; i++)
		if (terms->all[i].op != NULL && terms->all[i].op->declines != NULL)
			return false;
	return node->exact != NULL && node->expected_limit == 0 && terms->layout->plane != NULL &&
		   node->search->found.room >= MaxIndexTuplesPerPage;
}

void
piece_search(Replay *node, bool first)
{
	uint32 probe = node->ids[0] = node->run_first;

	matches_reset(node, probe);
	hit_room_choose(node);
	node->more_pieces = search_piece(node->search, first ? node->ids : NULL);
	run_count(node, first);
	feed_bind(node->feed, probe);
}

/*
 * Rows are replayed in order, so a run's hits must all fit.  One that overflows is tried again
 * shorter.  A single probe that overflows goes in pieces, or to the stock scan, which streams.
 * False if the index proves to have a flaw.
 */
static bool
run_search(Replay *node, uint32 first)
{
	uint32 count;

	for (;;)
	{
		count = run_list(node, first);
		if (search_run(node->search, node->ids, count, rows_to_come(node, node->run_end)))
			break;
		if (node->search->view->flawed)
			return false;
		/* Each of these meets every page, so fewer of them would need just as much room. */
		if (batching_mode == MODE_AUTO && node->search->dropped_images &&
			(node->search->query.flags & GG_FLAT) && node->keeping.keep > 0)
		{
			memset(&node->kinds[first], PROBE_STOCK, node->made_end - first);
			continue;
		}
		if (count == 1 && (node->expected_limit == 0 || node->keeping.keep > 0))
			node->kinds[node->ids[0]] = may_go_in_pieces(node) ? PROBE_PIECES : PROBE_STOCK;
		else
			node->run_limit = Max((node->run_end - first) / SHRINK_FACTOR, 1);
		if (count == 1 && node->expected_limit > 0)
			node->keeping = (Keeping){fewest_kept(node)};
	}
	run_count(node, count);
	return true;
}

/* Aims the next run at the size that fills the scarcer of the hits' and the rows' memory. */
static void
run_limit_adapt(Replay *node, uint32 first)
{
	const HitList *found = &node->search->found;
	double fullness = Max(matches_fullness(node), HITS_MARGIN * (found->count + 1.0) / found->room);
	double growth = node->expected_limit > 0 ? SHORT_RUN_GROWTH : 2;
	double limit = Min((node->run_end - first) / fullness, growth * node->run_limit);

	node->run_limit = (uint32) Max(Min(limit, MOST_BATCH_SIZE), 1);
}

void
stock_slice_end(Replay *node)
{
	const Clauses *terms = &node->spec.terms;
	bool filters = node->css.ss.ps.qual != NULL;

	/*
	 * A filter's time would be the same on any route, and so would that of rechecks.  Among sets
	 * only measuring tells how well the stock scan prunes, so there a filter is taken to be most of
	 * it.
	 */
	node->stock_slice.seconds *= filters ? SHARE_BESIDE_A_FILTER : 1;
	if (node->stock_slice.load.of[TERM_PROBES] > 0 &&
		((terms->query.flags & GG_FLAT) || (!filters && !terms->recheck)))
		client_learn(&node->client, node->stock_slice);
	node->stock_slice = (Event){EVENT_SLICE, STOCK_ROUTE};
	node->stock_calls = 0;
}

/* A lone probe repays a search if it would meet most pages, or has many hits that are all wanted
 * and fit. */
static bool
lone_probe_is_heavy(Replay *node)
{
	const Clauses *terms = &node->spec.terms;
	double entries = Max(node->spec.index->rd_rel->reltuples, 1);
	double share = Min(node->stock->plan->plan_rows / entries, 1);
	GgBox window;

	if ((terms->query.flags & GG_FLAT) && (terms->order != NULL || node->feed->from->eager))
		return true;
	if (node->expected_limit > 0 || !node->feed->from->eager)
		return false;
	if (terms->layout->plane != NULL)
		share = probe_make(node, &window, NULL) == PROBE_BATCHED
					? root_share(node->spec.index, terms->layout, window)
					: 0;
	client_foresee(&node->client, share, entries);
	return share * entries >= FEWEST_LONE_ROWS &&
		   (node->exact != NULL || share * entries * HITS_MARGIN < search_hit_room(&node->spec));
}

/*
 * The scheduler does not know the stock scan's price for an exact test.  It is high where a probe
 * is large, as that is unpacked for each key that it meets; and where a probe has many hits.
 */
static bool
exact_probes_are_heavy(Replay *node)
{
	const LookAhead *from = node->feed->from;
	const Layout *layout = node->spec.terms.layout;
	uint32 step = from->count / PROBES_SAMPLED + 1, sampled = 0;
	double share = 0;
	MemoryContext before;
	GgBox window;

	if (!from->eager || node->expected_limit > 0 || layout->plane == NULL)
		return false;
	before = MemoryContextSwitchTo(node->operand_context->ecxt_per_tuple_memory);
	for (uint32 row = 0; row < from->count; row += step, sampled++)
	{
		feed_bind(node->feed, row);
		if (exact_operand_is_large(node))
			share = INFINITY;
		else if (!isinf(share) && probe_make(node, &window, NULL) == PROBE_BATCHED)
			share += root_share(node->spec.index, layout, window);
	}
	MemoryContextSwitchTo(before);
	ResetExprContext(node->operand_context);
	feed_bind(node->feed, from->next - 1);
	return share / sampled * Max(node->spec.index->rd_rel->reltuples, 1) >= FEWEST_HEAVY_HITS;
}

/*
 * How many of the batch's rows, from the feed's on, go to the stock scan before it is considered
 * again.  The scheduler chooses the stock scan only in auto mode, and unless a device is named.
 */
static uint32
rows_for_stock(Replay *node)
{
	const LookAhead *from = node->feed->from;
	const Clauses *terms = &node->spec.terms;
	const View *view = node->search != NULL ? node->search->view : NULL;
	uint32 left = from->count - (from->next - 1), rows;

	stock_slice_end(node);
	if (terms->order != NULL &&
		root_has_non_finite_key(node->spec.index, terms->layout,
								terms->keys[terms->condition_count].sk_attno - 1))
		return left;
	if (batching_mode != MODE_AUTO || !no_device_is_named())
		return 0;
	if (node->exact != NULL && exact_probes_are_heavy(node))
		return 0;
	client_set_query(&node->client, query_of(node));
	node->client.batch.strategy =
		terms->keys[terms->order != NULL ? terms->condition_count : 0].sk_strategy;
	if (node->lone && node->array == NULL && !lone_probe_is_heavy(node))
		return left;
	client_expect(&node->client, left, rows_to_come(node, from->count),
				  view != NULL ? view->node_count : 0, view != NULL ? view->checked_count : 0);
	rows = client_stock_probes(&node->client, node->counts.of[COUNT_STOCK_PROBES]);
	/* An array's elements cannot be timed one by one. */
	rows = rows > 0 && node->array != NULL ? left : rows;
	if (rows > 0)
	{
		node->stock_slice.began = clock_seconds();
		node->stock_slice.predicted = client_slice_starts(&node->client, STOCK_ROUTE, rows);
	}
	return rows;
}

void
batch_give_up(Replay *node)
{
	node->stock_batch = node->feed->from->batch;
	node->stock_end = PG_UINT32_MAX;
	node->batch = PG_UINT64_MAX;
}

bool
probes_search(Replay *node)
{
	const LookAhead *from = node->feed->from;
	uint32 first = from->next - 1, stock_rows;

	if (dfs_are_wasted(node))
		return false;
	if (node->batch != from->batch && !probes_prepare(node))
	{
		batch_give_up(node);
		return false;
	}
	if (node->batch != from->batch && (stock_rows = rows_for_stock(node)) > 0)
	{
		batch_give_up(node);
		node->stock_end = first + stock_rows < from->count ? first + stock_rows : PG_UINT32_MAX;
		return false;
	}
	if (node->search == NULL)
		search_prepare(node);
	if (node->batch != from->batch || first >= node->made_end)
		probes_make(node);
	node->batch = from->batch;
	keep_adapt(node);
	if (!run_search(node, first))
	{
		index_set_flawed(&node->client.key, true);
		node->searchable = false;
		batch_give_up(node);
		feed_bind(node->feed, first);
		return false;
	}
	run_limit_adapt(node, first);
	counts_publish(node);
	/* Other partitions need the memory of what was detoasted, and of the figures. */
	ResetExprContext(node->operand_context);
	if (node->exact != NULL && node->run_end >= node->made_end &&
		node->kinds[first] != PROBE_PIECES)
		edge_indexes_release(&node->exact->outer_edge_indexes);
	feed_bind(node->feed, first);
	return true;
}
