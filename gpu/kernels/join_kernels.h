/*
 * The kernels of a fused join, with one thread for each probe.  `launch.first` and `launch.count`
 * are positions among the probe keys, and `launch.pair_room` is the room for pairs.
 */
#ifndef GG_JOIN_KERNELS_H
#define GG_JOIN_KERNELS_H

#ifndef __OPENCL_VERSION__
#include "kernels/join_nearest.h"
#include "kernels/launch.h"
#endif

/* A GPU's threads wait for the slowest.  The host takes over a test or a probe that needs more. */
#define GG_STEPS_A_TEST 1024
#define GG_STEPS_A_PROBE 32768

typedef struct GgJoinOutput
{
	GG_GLOBAL uint32_t *table;
	GG_GLOBAL uint8_t *marks; /* by the numbers of the marked side's rows */
	GG_GLOBAL GgJoinPair *pairs;
	GG_GLOBAL uint32_t *counters;
	uint32_t pair_room;
} GgJoinOutput;

/*
 * Reads a word that other threads change atomically.  An older value only costs an atomic operation
 * that was not needed, but a race checker cannot know that.
 */
GG_INLINE uint32_t
word_peek(GG_GLOBAL uint32_t *word)
{
#ifdef GG_CHECKING_RACES
	return gg_atomic_or(word, 0u);
#else
	return *(volatile GG_GLOBAL uint32_t *) word;
#endif
}

/* The counter stops a little above the room, so that it cannot wrap. */
GG_INLINE void
join_pair_push(const GgJoinOutput *output, uint32_t probe, uint32_t build)
{
	GgJoinPair pair = {probe, build};
	uint32_t place;

	if (word_peek(&output->counters[GG_JOIN_COUNT_PAIRS]) > output->pair_room)
		return;
	place = gg_atomic_add(&output->counters[GG_JOIN_COUNT_PAIRS], 1u);
	if (place < output->pair_room)
		output->pairs[place] = pair;
}

/*
 * Adds a signed number of 96 bits to one of `count` words.  Each carry is seen by the one thread
 * that caused it, so the words are right once all have ended.
 */
GG_INLINE void
words_add(GG_GLOBAL uint32_t *words, uint32_t count, uint64_t low, int32_t high)
{
	uint32_t carry = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t addend = (uint32_t) low + carry;

		if (addend != 0)
			carry = gg_atomic_add(&words[i], addend) > ~addend;
		low = low >> 32 | (uint64_t) (uint32_t) high << 32;
		high >>= 31;
		if ((low == 0 && carry == 0) || (low == ~(uint64_t) 0 && high < 0 && carry != 0))
			return;
	}
}

/* See input_of_float(). */
GG_INLINE void
float_add(GG_GLOBAL uint32_t *words, int64_t input)
{
	uint64_t bits = (uint64_t) (input < 0 ? -input : input);
	int64_t mantissa = (int64_t) ((bits & 0xffffffffffffful) | 0x10000000000000ul);
	uint32_t shift = (uint32_t) (bits >> 52) - 1075u + GG_FLOAT_SUM_SHIFT;

	if (input == 0)
		return;
	mantissa = input < 0 ? -mantissa : mantissa;
	words_add(words + shift / 32, GG_FLOAT_SUM_WORDS - shift / 32,
			  (uint64_t) mantissa << shift % 32, (int32_t) (mantissa >> 32 >> (32 - shift % 32)));
}

GG_INLINE void
extreme_offer(GgJoinView view, GgFold fold, GG_GLOBAL uint32_t *word, uint32_t place, int64_t value)
{
	for (uint32_t held = word_peek(word);;)
	{
		uint32_t seen;

		if (held != 0)
		{
			int64_t best = input_at(view, fold.input, held - 1);

			if (fold.kind == GG_FOLD_MIN ? best <= value : best >= value)
				return;
		}
		seen = gg_atomic_swap_if(word, held, place + 1);
		if (seen == held)
			return;
		held = seen;
	}
}

GG_INLINE void
pair_fold(GgJoinView view, GG_GLOBAL uint32_t *table, GgJoinPair pair)
{
	GG_GLOBAL const GgJoin *join = view.join;
	uint32_t copy = gg_thread() & (join->copies - 1);
	GG_GLOBAL uint32_t *slot =
		table + (copy * join->slot_count + (uint32_t) pair_slot(view, pair)) * join->slot_words;

	for (uint32_t i = 0; i < join->fold_count; i++)
	{
		GgFold fold = join->folds[i];
		GG_GLOBAL uint32_t *words = slot + fold.word;
		int64_t value = fold_read(view, fold, pair);

		if (value == GG_NULL || filter_run(view, fold.filter, pair) != GG_CERTAIN)
			continue;
		if (fold.kind == GG_FOLD_COUNT)
			words_add(words, GG_COUNT_WORDS, 1, 0);
		else if (fold.kind == GG_FOLD_SUM)
			words_add(words, GG_SUM_WORDS, (uint64_t) (value >> fold.shift), value < 0 ? -1 : 0);
		else if (fold.kind == GG_FOLD_FLOAT_SUM)
			float_add(words, value);
		else if (fold.kind != GG_FOLD_SCALES)
			extreme_offer(view, fold, words, pair_place(pair, fold.input), value);
		else if (!(word_peek(words) >> (value & 31) & 1u))
			gg_atomic_or(words, 1u << (value & 31));
	}
}

/* Takes a certain match.  One with an odd value is listed, as the host must fold it. */
GG_INLINE void
match_take(GgJoinView view, const GgJoinOutput *output, GgJoinPair pair)
{
	uint32_t flags = view.join->flags;
	bool may_be_odd = (flags & GG_JOIN_HAS_ODD) || view.join->formula_count > 0;

	if (flags & GG_JOIN_MARKS(GG_PROBE_SIDE))
		output->marks[place_number(view.join, GG_PROBE_SIDE, pair.probe)] = 1;
	if (flags & GG_JOIN_MARKS(GG_BUILD_SIDE))
		output->marks[place_number(view.join, GG_BUILD_SIDE, pair.build)] = 1;
	if (flags & GG_JOIN_ONLY_MARKS)
		return;
	if (!(flags & GG_JOIN_FOLDS) || (may_be_odd && pair_is_odd(view, pair)))
		join_pair_push(output, pair.probe, pair.build);
	else
		pair_fold(view, output->table, pair);
}

/* What one thread did. */
typedef struct GgJoinWork
{
	int32_t steps;
	uint32_t decided;
} GgJoinWork;

GG_INLINE void
window_search(GgJoinView view, bool with_shapes, const GgJoinOutput *output, uint32_t position,
			  const GgKeyRow *key, GgJoinWork *work)
{
	GG_GLOBAL const GgJoin *join = view.join;
	GG_GLOBAL const GgPackedTree *tree = join_link(GgPackedTree, view, join->tree);
	bool is_foreign = segment_keys(view, place_segment(position))->srid != tree->srid;
	bool wants_one =
		(join->flags & GG_JOIN_ONLY_MARKS) && (join->flags & GG_JOIN_MARKS(GG_PROBE_SIDE));
	GgBox window = probe_window(join, key, tree->origin);
	GgWalk walk = walk_begin(tree, window);
	uint32_t number;

	while (walk_next(&walk, tree, window, &number, &work->steps))
	{
		GgKeyRow entry = packed_entries(tree)[number];
		GgJoinPair pair = {key->place & GG_PLACE, entry.place & GG_PLACE};
		int32_t steps = GG_STEPS_A_TEST;
		uint32_t outcome;

		if (work->steps < 0)
		{
			join_pair_push(output, position | GG_SEARCH_OPEN, number);
			return;
		}
		outcome = pair_judge(view, with_shapes, key, &entry, is_foreign, &steps);
		work->steps -= 1 + GG_STEPS_A_TEST - steps;
		work->decided += outcome != GG_PAIR_FILTERED && !(outcome & GG_TEST_OPEN);
		if (outcome & GG_PAIR_OPEN)
			join_pair_push(output, outcome | ((outcome & GG_TEST_OPEN) ? position : pair.probe),
						   (outcome & GG_TEST_OPEN) ? number : pair.build);
		else if (outcome == GG_PAIR_MATCHES)
			match_take(view, output, pair);
		if (outcome == GG_PAIR_MATCHES && wants_one)
			return;
	}
}

GG_INLINE void
nearest_search(GgJoinView view, bool with_shapes, const GgJoinOutput *output, uint32_t position,
			   const GgKeyRow *key, GgJoinWork *work)
{
	GG_GLOBAL const GgPackedTree *tree = join_link(GgPackedTree, view, view.join->tree);
	uint32_t keep = view.join->keep;
	GgNearest nearest;

	if (key_kind(key) != GG_KEY_POINT ||
		segment_keys(view, place_segment(position))->srid != tree->srid ||
		!(with_shapes ? nearest_shapes_find(view, key_vertex(key), keep, &nearest, &work->steps)
					  : nearest_find(tree, key_vertex(key), keep, GG_LARGEST_FLOAT, &nearest,
									 &work->steps)))
	{
		join_pair_push(output, position | GG_SEARCH_OPEN, 0);
		return;
	}
	work->decided = keep;
	for (uint32_t i = 0; i < keep; i++)
	{
		GgJoinPair pair = {key->place & GG_PLACE,
						   packed_entries(tree)[nearest.entries[i]].place & GG_PLACE};
		uint32_t outcome = pair_screen(view, pair);

		if (outcome == GG_FILTER_OPEN)
			join_pair_push(output, pair.probe | outcome, pair.build);
		else if (outcome == GG_PAIR_MATCHES)
			match_take(view, output, pair);
	}
}

GG_INLINE void
work_report(GG_GLOBAL uint32_t *counters, GgJoinWork work)
{
	GG_GLOBAL uint32_t *totals =
		counters + GG_JOIN_COUNT_TOTALS + gg_thread() % GG_JOIN_TOTAL_COPIES * 2 * GG_COUNT_WORDS;

	words_add(totals, GG_COUNT_WORDS, (uint64_t) (GG_STEPS_A_PROBE - work.steps), 0);
	words_add(totals + GG_COUNT_WORDS, GG_COUNT_WORDS, work.decided, 0);
}

#define JOIN_KERNEL(name, is_nearest, with_shapes)                                                 \
	GG_KERNEL void name(GgLaunch launch, GG_GLOBAL const char *images,                             \
						GG_GLOBAL const GgJoin *join, GG_GLOBAL uint32_t *table,                   \
						GG_GLOBAL uint8_t *marks, GG_GLOBAL GgJoinPair *pairs,                     \
						GG_GLOBAL uint32_t *counters)                                              \
	{                                                                                              \
		GgJoinView view = {join, images};                                                          \
		GgJoinOutput output = {table, marks, pairs, counters, launch.pair_room};                   \
                                                                                                   \
		if (gg_thread() < launch.count)                                                            \
			probe_join(view, is_nearest, with_shapes, &output, launch.first + gg_thread());        \
	}

GG_INLINE void
probe_join(GgJoinView view, bool is_nearest, bool with_shapes, const GgJoinOutput *output,
		   uint32_t number)
{
	uint32_t segment = segment_at(view.join, number);
	uint32_t position =
		segment << GG_ROW_BITS | (number - join_segments(view.join, GG_PROBE_SIDE)[segment].first);
	GgKeyRow key = probe_key(segment_keys(view, segment), position);
	GgJoinWork work = {GG_STEPS_A_PROBE, 0};

	if (!(is_nearest || key_may_match(view.join, key_kind(&key))) ||
		!probe_is_scanned(view, key.place & GG_PLACE))
		return;
	if (is_nearest)
		nearest_search(view, with_shapes, output, position, &key, &work);
	else
		window_search(view, with_shapes, output, position, &key, &work);
	work_report(output->counters, work);
}

JOIN_KERNEL(gg_join_points, false, false)
JOIN_KERNEL(gg_join_shapes, false, true)
JOIN_KERNEL(gg_join_nearest, true, false)
JOIN_KERNEL(gg_join_nearest_shapes, true, true)

#endif
