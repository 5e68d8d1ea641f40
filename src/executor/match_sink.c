#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"

#include "compat.h"
#include "engine/order.h"
#include "kernels/prefetch.h"
#include "executor/budget.h"
#include "executor/match_sink.h"
#include "refine/sides.h"

StaticAssertDecl(sizeof(Match) <= SINK_BYTES_PER_HIT, "a match is within its budget");

#define PREFETCH_PAIRS 12

/* The first sub-batch's rows are of unknown size, and may take this many times their budget. */
#define OVERDRAFT 2

/* Rows that may be rejected are tested while they are still in the processor's cache. */
#define MOST_PASSING_BYTES (1 << 20)

/* In MatchRange.next, until a probe's hits have come. */
#define UNPLACED PG_UINT32_MAX

static void
matches_begin(Sink *base, const SinkInput *input)
{
	MatchSink *sink = (MatchSink *) base;
	const ProbeBatch *probes = input->probes;

	sink->input = *input;
	if (sink->matches == NULL)
		sink->matches = batch_array(input->most_hits * sizeof(Match));
	sink->ranges = scratch_reserve(&sink->range_space, probes->count * sizeof(MatchRange));
	rows_reset(&sink->rows);
	sink->match_count = sink->hits_counted = 0;
	sink->rows_wanted = sink->rows_unread = 0;
	for (uint32 probe = 0; probe < probes->count; probe++)
		sink->ranges[probe] = (MatchRange){UNPLACED, 0};
}

/* Gives the probes of these hits ranges with room for them, and no match in them yet. */
static void
ranges_open(MatchSink *sink, const HitBatch *hits)
{
	MatchRange *ranges = sink->ranges;
	uint32 total = sink->match_count;

	for (const GgHit *hit = hits->hits + hits->first; hit < hits->hits + hits->end; hit++)
	{
		Assert(hit->probe < sink->input.probes->count && ranges[hit->probe].next == UNPLACED);
		ranges[hit->probe].end++;
	}
	for (MatchRange *range = ranges, *end = ranges + sink->input.probes->count; range < end;
		 range++)
	{
		uint32 count = range->next == UNPLACED ? range->end : 0;
		MatchRange placed = {total, total};

		*range = count > 0 ? placed : *range;
		total += count;
	}
	Assert(total <= sink->input.most_hits);
	sink->match_count = total;
}

/* Depth-first matches keep the order of their hits.  Each is hidden until its row is found. */
static void
ranges_open_in_place(MatchSink *sink, const HitBatch *hits)
{
	for (uint32 i = hits->first, end = hits->end; i < end; i++)
	{
		const GgHit *hit = &hits->hits[i];
		MatchRange *range = &sink->ranges[hit->probe];

		*range = (MatchRange){Min(range->next, i), i + 1};
		sink->matches[i] = (Match){NULL, hit->block, hit->offset, MATCH_HIDDEN};
	}
	sink->match_count = hits->end;
	sink->distances = hits->distances;
}

static inline void
match_count(MatchSink *sink, uint32 probe)
{
	sink->input.probes->pair_counts[probe].matches++;
	sink->hits_counted++;
}

static inline bool
rows_pass(const MatchSink *sink)
{
	return sink->input.refines_rows && !sink->spec->index_only;
}

/* Keeps a match's passing row, or leaves it to be read again if there is no room. */
static inline void
match_keep_row(MatchSink *sink, Match *match)
{
	const Row *row = match->row;
	bool whole = !(match->flags & MATCH_PASSED) &&
				 (match->flags & (GG_HIT_DECIDED | HIT_RECHECK)) != GG_HIT_DECIDED;

	if (row != sink->last_row || (whole && !sink->last_was_whole))
	{
		sink->last_row = row;
		sink->last_was_whole = whole;
		sink->last_copy =
			sink->rows.bytes < OVERDRAFT * sink->input.row_bytes
				? rows_add_copy(&sink->rows, row, whole ? NO_COLUMN : sink->test_place)
				: NULL;
	}
	match->row = sink->last_copy;
	sink->rows_unread += match->row == NULL;
}

/* Keeps or counts a pair whose row is visible. */
static inline void
match_add(MatchSink *sink, const HitBatch *hits, const CandidatePair *pair, const Row *row,
		  uint16 flags)
{
	uint16 decisive = sink->input.decisive_flags;
	Match *match;

	flags |= pair->flags & (HIT_RECHECK | GG_HIT_DECIDED);
	if (sink->spec->counts_only &&
		((flags & MATCH_PASSED) || (flags & (HIT_RECHECK | decisive)) == decisive))
	{
		match_count(sink, pair->probe);
		return;
	}
	match = &sink->matches[sink->input.depth_first ? pair->hit : sink->ranges[pair->probe].end++];
	match->row = row;
	match->flags = flags;
	if (!rows_pass(sink))
		return;
	match_keep_row(sink, match);
	if (match->row != NULL)
		return;
	match->block = hits->hits[pair->hit].block;
	match->offset = pair->line;
}

/* The row of an index-only scan is its key; a point's key starts with the point. */
static const Row *
key_row(MatchSink *sink, const HitBatch *hits, uint32 place)
{
	TupleTableSlot *slot = sink->tuple->slot;
	Row *row;

	ExecClearTuple(slot);
	slot->tts_isnull[0] = hits->keys == NULL;
	slot->tts_values[0] =
		hits->keys == NULL ? 0 : PointerGetDatum(hits->keys + place * hits->key_size);
	row = rows_add(&sink->rows, ExecStoreVirtualTuple(slot));
	ItemPointerSet(&row->tid, hits->hits[place].block, hits->hits[place].offset);
	return row;
}

/* Pairs that refinement decides later are moved from Exact Pairs to Kernel Pairs then. */
static void
hits_count(MatchSink *sink, uint32 total, uint32 doubtful, uint32 decided, uint32 fetched)
{
	bool tests_all = sink->tuple->scan->ps.qual != NULL || sink->spec->order != NULL;
	uint32 exact = sink->input.refines ? total - decided : tests_all ? total : doubtful;

	sink->counts->of[COUNT_EXACT_PAIRS] += exact;
	sink->counts->of[COUNT_KERNEL_PAIRS] += total - exact;
	sink->counts->of[COUNT_HEAP_SKIPS] += total - fetched;
}

static void
matches_take_hits(Sink *base, const HitBatch *hits, uint64 *items, FetchRequest *fetch)
{
	MatchSink *sink = (MatchSink *) base;
	uint32 count = 0, doubtful = 0, decided = 0;

	(sink->input.depth_first ? ranges_open_in_place : ranges_open)(sink, hits);
	for (uint32 i = hits->first, end = hits->end; i < end; i++)
	{
		const GgHit *hit = &hits->hits[i];

		doubtful += (hit->entry & (GG_HIT_DOUBTFUL | HIT_RECHECK)) != 0;
		decided += (hit->entry & GG_HIT_DECIDED) != 0;
		if (!(hit->entry & HIT_ALL_VISIBLE))
			items[count++] = keyed_item(hit->block, i);
		else if (sink->spec->counts_only && !(hit->entry & HIT_RECHECK))
			match_count(sink, hit->probe);
		else
			match_add(sink, hits, &(CandidatePair){NULL, i, hit->probe, hit->entry},
					  key_row(sink, hits, i), 0);
	}
	hits_count(sink, hits->end - hits->first, doubtful, decided, count);
	sink->rows_wanted += count;
	fetch->count = count;
	fetch->store = sink->spec->index_only ? &sink->no_columns : &sink->rows;
	fetch->store_limit = sink->spec->index_only ? SIZE_MAX : OVERDRAFT * sink->input.row_bytes;
	if (rows_pass(sink))
	{
		rows_reset(&sink->passing);
		fetch->store = &sink->passing;
		fetch->store_limit = Min(sink->input.row_bytes + 1, MOST_PASSING_BYTES);
	}
	fetch->grouping = sink->input.may_filter_early ? GROUP_LARGE_ROWS : GROUP_NO_ROWS;
}

/*
 * An SQL function may keep one large argument in a prepared form, so its calls should come grouped
 * by the larger of their two.  Replay groups them by outer row.  Where the inner row is the larger,
 * the filter runs here instead, where pairs come grouped by that.
 */
static inline bool
is_filtered_early(const MatchSink *sink, const CandidatePair *pair)
{
	return pair->row->size_class > 0 && sink->input.may_filter_early &&
		   !(pair->flags & GG_HIT_DECIDED) &&
		   pair->row->size_class > sink->input.probes->outer.rows[pair->probe]->size_class;
}

/* Priming with the outer row would undo that grouping, in a function that can keep either. */
static pg_noinline void
pair_filter(MatchSink *sink, const HitBatch *hits, const CandidatePair *pair)
{
	CHECK_FOR_INTERRUPTS();
	outer_row_bind(&sink->input.probes->outer, pair->probe);
	scan_tuple_load(sink->tuple, &(Match){pair->row});
	if (scan_tuple_passes_recheck(sink->tuple, pair->flags) &&
		scan_tuple_passes_filter(sink->tuple, pair->priming | PRIME_INNER_FIRST))
		match_add(sink, hits, pair, pair->row, MATCH_PASSED);
}

static void
unread_pairs_take(MatchSink *sink, const HitBatch *hits, const PairBatch *batch)
{
	for (const CandidatePair *pair = batch->pairs; pair < batch->pairs + batch->count; pair++)
		sink->matches[sink->input.depth_first ? pair->hit : sink->ranges[pair->probe].end++] =
			(Match){NULL, hits->hits[pair->hit].block, pair->line,
					pair->flags & (HIT_RECHECK | GG_HIT_DECIDED)};
	sink->rows_unread += batch->count;
}

static void
matches_take_pairs(Sink *base, const HitBatch *hits, const PairBatch *batch)
{
	MatchSink *sink = (MatchSink *) base;
	const CandidatePair *end = batch->pairs + batch->count;
	const CandidatePair *prefetch_end =
		sink->input.depth_first ? batch->pairs : end - Min(batch->count, 2 * PREFETCH_PAIRS);
	uint32 certain = 0, misses = 0;

	if (batch->pairs[0].row == NULL)
	{
		unread_pairs_take(sink, hits, batch);
		return;
	}
	for (const CandidatePair *pair = batch->pairs; pair < end; pair++)
	{
		/* Pairs come in the order of the heap, and their probes lie anywhere in the batch. */
		if (pair < prefetch_end)
		{
			PREFETCH(pair[PREFETCH_PAIRS].row);
			PREFETCH(&sink->ranges[pair[2 * PREFETCH_PAIRS].probe]);
			PREFETCH(&sink->matches[sink->ranges[pair[PREFETCH_PAIRS].probe].end], 1);
		}
		if (pair->verdict == GG_MISS)
			misses++;
		else if (pair->verdict == GG_CERTAIN)
		{
			certain++;
			match_add(sink, hits, pair, pair->row, GG_HIT_DECIDED);
		}
		else if (sink->spec->index_only)
			match_add(sink, hits, pair, key_row(sink, hits, pair->hit), 0);
		else if (is_filtered_early(sink, pair))
			pair_filter(sink, hits, pair);
		else
			match_add(sink, hits, pair, pair->row, pair->priming);
	}
	rows_reset(&sink->no_columns);
	rows_reset(&sink->passing);
	sink->last_row = NULL;
	sink->counts->of[COUNT_EXACT_PAIRS] -= certain + misses;
	sink->counts->of[COUNT_KERNEL_PAIRS] += certain + misses;
	InstrCountFiltered1(sink->tuple->scan, misses);
}

/* Adds the pairs that a fused search only counted to the scan's counters. */
static void
fused_pairs_count(const MatchSink *sink)
{
	const ProbeBatch *probes = sink->input.probes;
	uint64 matches = 0, misses = 0;

	for (uint32 probe = 0; probe < probes->count; probe++)
	{
		matches += probes->pair_counts[probe].matches;
		misses += probes->pair_counts[probe].misses;
	}
	Assert(matches >= sink->hits_counted);
	matches -= sink->hits_counted;
	sink->counts->of[COUNT_KERNEL_PAIRS] += matches + misses;
	sink->counts->of[COUNT_HEAP_SKIPS] += matches;
	if (pgstat_should_count_relation(sink->tuple->index))
		INDEX_COUNTS(sink->tuple->index, tuples_returned) += (int64) (matches + misses);
}

static double
matches_finish(Sink *base)
{
	const MatchSink *sink = (MatchSink *) base;
	uint32 read = sink->rows_wanted - sink->rows_unread;

	if (sink->input.probes->pair_counts != NULL)
		fused_pairs_count(sink);
	if (sink->spec->index_only || read == 0)
		return 0;
	return (double) sink->rows.bytes / (double) sink->input.row_bytes * sink->rows_wanted / read;
}

MatchSink *
match_sink_create(const JoinSpec *spec, ScanTuple *tuple, ScanCounters *counts)
{
	static const SinkMethods methods = {matches_begin, matches_take_hits, matches_take_pairs,
										matches_finish};
	MatchSink *sink = palloc(sizeof(MatchSink));

	*sink = (MatchSink){
		{&methods}, .spec = spec, .tuple = tuple, .counts = counts, .range_space = scratch_make()};
	rows_init(&sink->rows, tuple->slot->tts_tupleDescriptor, spec->columns);
	rows_init(&sink->passing, tuple->slot->tts_tupleDescriptor, spec->columns);
	sink->test_place =
		spec->test_column > 0 ? rows_column(&sink->rows, spec->test_column) : NO_COLUMN;
	rows_init(&sink->no_columns, NULL, NIL);
	return sink;
}
