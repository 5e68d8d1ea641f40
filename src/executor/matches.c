/* From a run's hits to each probe's matches, by way of the heap in page order. */
#include "postgres.h"

#include "executor/executor.h"
#include "pgstat.h"

#include "compat.h"
#include "engine/order.h"
#include "engine/prefetch.h"
#include "executor/budget.h"
#include "refine/refine.h"
#include "common/pause.h"

#define PREFETCH_HITS 12

/* The first run's rows are of unknown size, and may take this many times their share. */
#define OVERDRAFT 2

#define UNPLACED PG_UINT32_MAX

void
matches_reset(Replay *node, uint32 first)
{
	rows_reset(&node->store);
	node->run_first = first;
	node->match_count = node->hits_tallied = 0;
	node->read_count = node->unread_count = 0;
	for (uint32 probe = first; probe < node->run_end; probe++)
		node->ranges[probe] = (MatchRange){UNPLACED, 0};
	if (node->pair_counts != NULL)
		memset(&node->pair_counts[first], 0, (node->run_end - first) * sizeof(GgPairCounts));
}

void
tallies_count(Replay *node)
{
	uint64 matches = 0, misses = 0;

	for (uint32 probe = node->run_first; node->pair_counts != NULL && probe < node->run_end;
		 probe++)
	{
		matches += node->pair_counts[probe].matches;
		misses += node->pair_counts[probe].misses;
	}
	matches -= node->hits_tallied;
	node->counts.of[COUNT_KERNEL_PAIRS] += matches + misses;
	node->counts.of[COUNT_HEAP_SKIPS] += matches;
	if (pgstat_should_count_relation(node->spec.index))
		INDEX_COUNTS(node->spec.index, tuples_returned) += (int64) (matches + misses);
}

/* Gives the probes of the hits from `first` on room for them, with none in it yet. */
static void
ranges_open(Replay *node, uint32 first)
{
	const HitList *found = &node->search->found;
	uint32 total = node->match_count;

	for (uint32 i = first; i < found->count; i++)
		node->ranges[found->hits[i].probe].end++;
	for (uint32 probe = node->run_first; probe < node->run_end; probe++)
	{
		MatchRange *range = &node->ranges[probe];
		uint32 hits = range->next == UNPLACED ? range->end : 0;
		MatchRange placed = {total, total};

		*range = hits > 0 ? placed : *range;
		total += hits;
	}
	node->match_count = total;
}

/* The matches of dives keep the order of their hits, so they lie beside them. */
static void
ranges_open_in_place(Replay *node, uint32 first)
{
	const HitList *found = &node->search->found;

	for (uint32 i = first; i < found->count; i++)
	{
		const GgHit *hit = &found->hits[i];
		MatchRange *range = &node->ranges[hit->probe];

		*range = (MatchRange){Min(range->next, i), i + 1};
		node->matches[i] = (Match){NULL, hit->block, hit->offset, MATCH_HIDDEN};
	}
	node->match_count = found->count;
}

static inline void
hit_tally(Replay *node, const GgHit *hit)
{
	node->pair_counts[hit->probe].matches++;
	node->hits_tallied++;
}

static inline void
match_add(Replay *node, const GgHit *hit, const Row *row, uint16 flags)
{
	const Search *search = node->search;

	flags |= hit->entry & (HIT_RECHECK | GG_HIT_DECIDED);
	if (node->counting && row != NULL &&
		((flags & MATCH_PASSED) ||
		 (flags & (HIT_RECHECK | node->spec.count_needs)) == node->spec.count_needs))
	{
		hit_tally(node, hit);
		return;
	}
	node->matches[search->query.keep > 0 ? hit - search->found.hits
										 : node->ranges[hit->probe].end++] =
		(Match){row, hit->block, hit->offset, flags};
}

/* The row of an index-only scan is its key; a point's key starts with the point. */
static const Row *
key_row(Replay *node, uint32 hit)
{
	TupleTableSlot *slot = node->css.ss.ss_ScanTupleSlot;
	const GgHit *found = &node->search->found.hits[hit];
	Row *row;

	ExecClearTuple(slot);
	slot->tts_values[0] = PointerGetDatum(node->search->keys + hit * spec_key_size(&node->spec));
	slot->tts_isnull[0] = spec_key_size(&node->spec) == 0;
	row = rows_add(&node->store, ExecStoreVirtualTuple(slot));
	ItemPointerSet(&row->tid, found->block, found->offset);
	return row;
}

static inline bool
rows_are_tested(const Replay *node)
{
	return node->exact != NULL && node->exact->column != NO_COLUMN;
}

/* Adds the matches that the visibility map vouches for, and groups the others by heap page. */
static const uint64 *
hits_by_page(Replay *node, uint32 first, uint32 *count)
{
	const HitList *found = &node->search->found;
	uint32 total = found->count - first;
	uint64 *items = search_scratch(node->search, total);
	uint32 blocks = 0, doubtful = 0, decided = 0, exact;

	*count = 0;
	for (uint32 i = first; i < found->count; i++)
	{
		const GgHit *hit = &found->hits[i];

		doubtful += (hit->entry & (GG_HIT_DOUBTFUL | HIT_RECHECK)) != 0;
		decided += (hit->entry & GG_HIT_DECIDED) != 0;
		if (!(hit->entry & HIT_ALL_VISIBLE))
		{
			items[(*count)++] = keyed_item(hit->block, i);
			blocks |= hit->block;
		}
		else if (node->counting && !(hit->entry & HIT_RECHECK))
			hit_tally(node, hit);
		else
			match_add(node, hit, key_row(node, i), 0);
	}
	/* Those that are decided on their rows are moved over then. */
	exact = node->exact != NULL                                              ? total - decided
			: node->css.ss.ps.qual != NULL || node->spec.terms.order != NULL ? total
																			 : doubtful;
	node->counts.of[COUNT_EXACT_PAIRS] += exact;
	node->counts.of[COUNT_KERNEL_PAIRS] += total - exact;
	node->counts.of[COUNT_HEAP_SKIPS] += total - *count;
	return items_group(items, *count, blocks == 0 ? 0 : pg_leftmost_one_pos32(blocks) + 1);
}

/*
 * PostGIS keeps one prepared geometry, so tests should come grouped by the larger of their two.
 * Replay groups them by outer row.  Those whose inner row is the larger are run early instead,
 * grouped by that, if every pair is sure to be tested.
 */
static inline bool
is_tested_early(const Replay *node, const GgHit *hit, const Row *row)
{
	return row->weight > 0 && row->weight > node->feed->from->rows[hit->probe]->weight &&
		   replay_wants_every_pair(node) && (node->flags & REPLAY_OWN_FILTER) &&
		   node->spec.terms.order == NULL;
}

static void
verdict_take(Replay *node, const GgHit *hit, const Row *row, GgVerdict verdict)
{
	node->counts.of[COUNT_EXACT_PAIRS] -= verdict != GG_DOUBTFUL;
	node->counts.of[COUNT_KERNEL_PAIRS] += verdict != GG_DOUBTFUL;
	if (verdict == GG_MISS)
		InstrCountFiltered1(node, 1);
	else if (verdict == GG_CERTAIN)
		match_add(node, hit, row, GG_HIT_DECIDED);
	else if (!is_tested_early(node, hit, row))
		match_add(node, hit, row, 0);
	else
	{
		CHECK_FOR_INTERRUPTS();
		feed_bind(node->feed, hit->probe);
		match_load(node, &(Match){row});
		if (replay_rechecks(node, hit->entry) && replay_accepts(node, 0))
			match_add(node, hit, row, MATCH_PASSED);
	}
}

static void
pending_add(Replay *node)
{
	Exact *exact = node->exact;

	exact_judge_pending(node);
	for (const Pending *pair = exact->pending; pair < exact->pending + exact->count; pair++)
		verdict_take(node, &node->search->found.hits[pair->hit], pair->row, pair->verdict);
	exact->count = 0;
}

/* `inner` is the row's side of the exact test, if there is one. */
static inline void
hit_test(Replay *node, uint32 hit, const Row *row, const Operand *inner)
{
	GgVerdict verdict = GG_DOUBTFUL;

	if (inner->kind == VALUE_OTHER || exact_judge(node, hit, row, inner, &verdict))
		verdict_take(node, &node->search->found.hits[hit], row, verdict);
	else if (exact_is_full(node->exact))
		pending_add(node);
}

/* Goes row by row.  The heavy items are keyed by line, and their values are places in `page`. */
static void
heavy_matches_add(Replay *node, const PageRows *page, uint32 count)
{
	const uint64 *items = items_group(node->heavy_items, count, key_bits(MaxHeapTuplesPerPage + 1));
	Operand inner = {.kind = VALUE_OTHER};
	bool sought = false;

	for (uint32 i = 0; i < count; i++)
	{
		uint32 hit = item_value(page->items[item_value(items[i])]);
		const Row *row = page->rows[item_value(items[i])];

		if (rows_are_tested(node) && (i == 0 || item_key(items[i]) != item_key(items[i - 1])))
		{
			exact_row_read(node, row, &inner);
			sought = inner.kind != VALUE_POLYGON;
		}
		if (rows_are_tested(node) && !sought &&
			node->exact->operands[node->search->found.hits[hit].probe].kind == VALUE_POINT)
		{
			if (edge_index_lacks_room(&node->exact->inner_edge_indexes,
									  row->values[node->exact->column]))
			{
				pending_add(node);
				edge_indexes_release(&node->exact->inner_edge_indexes);
				edge_index_cache_trim(node->exact->inner_edge_indexes.cache);
			}
			CHECK_FOR_INTERRUPTS();
			exact_row_edge_index(node, row, &inner);
			sought = true;
		}
		hit_test(node, hit, row, &inner);
	}
}

static void
page_matches_add(Replay *node, const PageRows *page)
{
	const GgHit *hits = node->search->found.hits;
	const uint64 *items = page->items;
	uint32 heavy_count = 0, visible = 0;

	for (uint32 i = 0; i < page->count; i++)
	{
		const GgHit *hit = &hits[item_value(items[i])];
		const Row *row = page->rows[i];
		bool tested = rows_are_tested(node) && !(hit->entry & GG_HIT_DECIDED);
		Operand inner;

		if (row == NULL && hit->offset <= MaxHeapTuplesPerPage && page->dead_lines[hit->offset])
		{
			page->dead_lines[hit->offset] = false;
			node->dead_hits = lappend_int(node->dead_hits, (int) item_value(items[i]));
		}
		if (row == NULL)
			continue;
		visible++;
		if (tested)
			exact_row_read(node, row, &inner);
		if (node->spec.index_only)
			match_add(node, hit, key_row(node, item_value(items[i])), 0);
		else if (!(hit->entry & GG_HIT_DECIDED) &&
				 ((tested && inner.kind == VALUE_POLYGON) || is_tested_early(node, hit, row)))
			node->heavy_items[heavy_count++] = keyed_item(hit->offset, i);
		else if (tested)
			hit_test(node, item_value(items[i]), row, &inner);
		else
			match_add(node, hit, row, 0);
	}
	if (heavy_count > 0)
		heavy_matches_add(node, page, heavy_count);
	if (pgstat_should_count_relation(node->spec.index))
		INDEX_COUNTS(node->spec.index, tuples_fetched) += visible;
}

/* Probes lie anywhere in the batch.  Asks for the places of hits that are some way ahead. */
static void
matches_prefetch(const Replay *node, const uint64 *from, const uint64 *end, uint32 count)
{
	const GgHit *hits = node->search->found.hits;

	for (const uint64 *item = from; item < from + count && item + 2 * PREFETCH_HITS < end; item++)
	{
		PREFETCH(&node->ranges[hits[item_value(item[2 * PREFETCH_HITS])].probe]);
		PREFETCH(&node->matches[node->ranges[hits[item_value(item[PREFETCH_HITS])].probe].end], 1);
	}
}

void
matches_gather(void *replay, uint32 first)
{
	Replay *node = replay;
	RowStore *store = node->spec.index_only ? &node->no_columns : &node->store;
	Size room = replay_budget(node, SHARE_INNER_ROWS);
	uint32 count, done;
	const uint64 *items;
	PageRows page;

	(node->search->query.keep > 0 ? ranges_open_in_place : ranges_open)(node, first);
	items = hits_by_page(node, first, &count);

	pause_at(PAUSE_HEAP);
	node->heavy_items = palloc(Min(count, MOST_HITS_A_LOCK) * sizeof(uint64[2]));
	heap_reader_start(node->reader, node->search->found.hits, items, count);
	while (store->bytes < OVERDRAFT * room && heap_read_page(node->reader, store, &page))
	{
		CHECK_FOR_INTERRUPTS();
		if (node->search->query.keep == 0)
			matches_prefetch(node, page.items, items + count, page.count);
		page_matches_add(node, &page);
		if (node->spec.index_only)
			rows_reset(store);
	}
	done = heap_reader_stop(node->reader);
	pfree(node->heavy_items);
	if (rows_are_tested(node))
	{
		pending_add(node);
		edge_indexes_release(&node->exact->inner_edge_indexes);
	}
	node->read_count += done;
	node->unread_count += count - done;
	for (; done < count; done++)
		match_add(node, &node->search->found.hits[item_value(items[done])], NULL, 0);
	search_mark_dead(node->search, node->dead_hits);
	list_free(node->dead_hits);
	node->dead_hits = NIL;
}

double
matches_fullness(const Replay *node)
{
	if (node->spec.index_only || node->read_count == 0)
		return 0;
	return (double) node->store.bytes / (double) replay_budget(node, SHARE_INNER_ROWS) *
		   (node->read_count + node->unread_count) / node->read_count;
}
