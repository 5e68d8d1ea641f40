/* The loop of join_search_next(), with a variant for each vector unit. */
#ifdef __x86_64__
#include <immintrin.h>
#endif
#include <string.h>

#include "engine/cpu_loops.h"
#include "engine/image.h"
#include "engine/join_search.h"

#define STEPS_A_TEST 1024
#define STEPS_A_NEAREST (1 << 16)
#define STEPS_BETWEEN_PAUSES (1 << 17)
#define PREFETCH_PAIRS 8u

/* Returns a bit for each lane whose box meets another. */
typedef uint32_t LanesMeet(const GgBlock *block, GgBox box);

static inline uint32_t
portable_meet(const GgBlock *block, GgBox box)
{
	return block_test(block, box_flip(box), false);
}

#ifdef __x86_64__

AVX2 static inline uint32_t
avx2_meet(const GgBlock *block, GgBox box)
{
	uint32_t lanes = 0;

	for (unsigned half = 0; half < GG_LANES; half += 8)
	{
		__m256 low = _mm256_and_ps(
			_mm256_cmp_ps(_mm256_load_ps(block->xlo + half), _mm256_set1_ps(box.xhi), _CMP_LE_OQ),
			_mm256_cmp_ps(_mm256_load_ps(block->ylo + half), _mm256_set1_ps(box.yhi), _CMP_LE_OQ));
		__m256 high = _mm256_and_ps(
			_mm256_cmp_ps(_mm256_load_ps(block->xhi + half), _mm256_set1_ps(box.xlo), _CMP_GE_OQ),
			_mm256_cmp_ps(_mm256_load_ps(block->yhi + half), _mm256_set1_ps(box.ylo), _CMP_GE_OQ));

		lanes |= (uint32_t) _mm256_movemask_ps(_mm256_and_ps(low, high)) << half;
	}
	return lanes;
}

AVX512 static inline uint32_t
avx512_meet(const GgBlock *block, GgBox box)
{
	return _mm512_cmp_ps_mask(_mm512_load_ps(block->xlo), _mm512_set1_ps(box.xhi), _CMP_LE_OQ) &
		   _mm512_cmp_ps_mask(_mm512_load_ps(block->ylo), _mm512_set1_ps(box.yhi), _CMP_LE_OQ) &
		   _mm512_cmp_ps_mask(_mm512_load_ps(block->xhi), _mm512_set1_ps(box.xlo), _CMP_GE_OQ) &
		   _mm512_cmp_ps_mask(_mm512_load_ps(block->yhi), _mm512_set1_ps(box.ylo), _CMP_GE_OQ);
}

#endif

GG_INLINE const GgPackedTree *
search_tree(const JoinSearch *search)
{
	return join_link(GgPackedTree, , search->join->tree);
}

GG_INLINE const GgSegment *
search_segment(const JoinSearch *search)
{
	return &join_segments(search->join, GG_PROBE_SIDE)[search->segment];
}

/* Returns the number at which the probes of the current segment end. */
GG_INLINE uint32_t
segment_end(const JoinSearch *search)
{
	uint32_t end = search_segment(search)->first + search_segment(search)->count;

	return end < search->end ? end : search->end;
}

GG_INLINE uint32_t
next_position(const JoinSearch *search)
{
	return search->segment << GG_ROW_BITS | (search->next - search_segment(search)->first);
}

GG_INLINE void
packet_begin(JoinSearch *search)
{
	GgJoinView view = {search->join};
	const GgKeyImage *keys = segment_keys(view, search->segment);
	uint32_t left = segment_end(search) - search->next, count = left < GG_LANES ? left : GG_LANES;
	bool filters =
		view.join->scan_filter != GG_PASSES || search_segment(search)->links[GG_LINK_MASK];
	int64_t origin = search_tree(search)->origin;
	uint32_t position = next_position(search), probes = 0;
	GgBox bounds = UNREACHABLE_BOX;

	for (uint32_t lane = 0; lane < count; lane++)
	{
		GgKeyRow key = probe_key(keys, position + lane);
		GgBox window;

		if (!key_may_match(view.join, key_kind(&key)) ||
			(filters && !probe_is_scanned(view, key.place & GG_PLACE)))
			continue;
		window = probe_window(view.join, &key, origin);
		blocks_set(&search->windows, lane, window);
		bounds = box_union(bounds, window);
		probes |= 1u << lane;
	}
	search->position = position;
	search->bounds = bounds;
	search->next += count;
	search->visits[0] = (PacketVisit){.probes = (uint16_t) probes};
	search->visit_count = probes != 0;
}

/* Tests a block's lanes against the probes, or the probes against its lanes: whichever are fewer.
 */
GG_INLINE void
leaf_visit(LanesMeet meet, JoinSearch *search, const GgBlock *block, PacketVisit visit,
		   uint32_t lanes)
{
	GgJoinPair *to = search->candidates + search->candidate_count;
	uint32_t position = search->position, entry = visit.block * GG_LANES;

	if (gg_bit_count(lanes) <= gg_bit_count(visit.probes))
		for (; lanes != 0; lanes &= lanes - 1)
			for (uint32_t met =
					 visit.probes & meet(&search->windows, block_lane(block, gg_lowest_bit(lanes)));
				 met != 0; met &= met - 1)
				*to++ = (GgJoinPair){position + gg_lowest_bit(met), entry + gg_lowest_bit(lanes)};
	else
		for (uint32_t probes = visit.probes; probes != 0; probes &= probes - 1)
			for (uint32_t met = meet(block, block_lane(&search->windows, gg_lowest_bit(probes)));
				 met != 0; met &= met - 1)
				*to++ = (GgJoinPair){position + gg_lowest_bit(probes), entry + gg_lowest_bit(met)};
	search->candidate_count = (uint32_t) (to - search->candidates);
}

GG_INLINE void
inner_visit(LanesMeet meet, JoinSearch *search, const GgBlock *block, PacketVisit visit,
			uint32_t lanes)
{
	uint32_t count = search->visit_count;

	for (; lanes != 0; lanes &= lanes - 1)
	{
		uint32_t lane = gg_lowest_bit(lanes);
		uint32_t met = visit.probes & meet(&search->windows, block_lane(block, lane));

		search->visits[count] =
			(PacketVisit){visit.block * GG_LANES + lane, visit.level + 1, (uint16_t) met};
		count += met != 0;
	}
	search->visit_count = count;
}

/* Finds candidates, until there is no room for those of one more leaf, or the segment ends. */
GG_INLINE void
candidates_find(LanesMeet meet, JoinSearch *search)
{
	const GgPackedTree *tree = search_tree(search);
	uint32_t steps = 0;

	search->candidate_count = search->candidates_done = 0;
	for (; search->candidate_count <= JOIN_BATCH - GG_LANES * GG_LANES &&
		   steps < STEPS_BETWEEN_PAUSES;
		 steps++)
	{
		PacketVisit visit;
		const GgBlock *block;
		uint32_t lanes;

		if (search->visit_count == 0)
		{
			if (search->next == segment_end(search))
				break;
			packet_begin(search);
			continue;
		}
		visit = search->visits[--search->visit_count];
		block = packed_block(tree, visit.level, visit.block);
		lanes = meet(block, (visit.probes & (visit.probes - 1)) == 0
								? block_lane(&search->windows, gg_lowest_bit(visit.probes))
								: search->bounds);
		if (visit.level + 1u == tree->levels)
			leaf_visit(meet, search, block, visit, lanes);
		else
			inner_visit(meet, search, block, visit, lanes);
	}
	search->steps += steps;
}

/* Returns the mark that a match of this pair would set, or NULL. */
GG_INLINE uint8_t *
pair_mark(const JoinSearch *search, GgJoinPair pair)
{
	const GgJoin *join = search->join;

	if (search->marks == NULL)
		return NULL;
	return search->marks + ((join->flags & GG_JOIN_MARKS(GG_PROBE_SIDE))
								? place_number(join, GG_PROBE_SIDE, pair.probe)
								: place_number(join, GG_BUILD_SIDE, pair.build));
}

GG_INLINE void
shape_prefetch(GgJoinView view, uint32_t side, uint32_t place, uint32_t which)
{
	bool is_map;
	const char *shape = shape_find(view, side, place, which, &is_map);

	for (size_t at = 0; shape != NULL && at < (is_map ? 2 : 7) * GG_ROW_BYTES; at += GG_ROW_BYTES)
		PREFETCH(shape + at);
}

GG_INLINE void
candidates_prefetch(const JoinSearch *search, const GgKeyImage *keys, uint32_t place)
{
	GgJoinView view = {search->join};
	const GgKeyRow *entries = packed_entries(search_tree(search));
	const GgJoinPair *near = &search->candidates[place + PREFETCH_PAIRS];
	GgKeyRow key;

	PREFETCH(&entries[near[PREFETCH_PAIRS].build]);
	if (view.join->test != GG_TEST_GEOMETRY || key_kind(&entries[near->build]) != GG_KEY_BOX)
		return;
	key = probe_key(keys, near->probe);
	if (near->build != near[-1].build)
		shape_prefetch(view, GG_BUILD_SIDE, entries[near->build].place,
					   key_kind(&key) == GG_KEY_POINT ? GG_LINK_POINT_TARGETS : GG_LINK_SHAPES);
	if (key_kind(&key) == GG_KEY_BOX && near->probe != near[-1].probe)
		shape_prefetch(view, GG_PROBE_SIDE, key.place, GG_LINK_SHAPES);
}

GG_INLINE uint32_t
candidates_judge(JoinSearch *search, GgJoinPair *pairs)
{
	GgJoinView view = {search->join};
	const GgKeyImage *keys = segment_keys(view, search->segment);
	const GgKeyRow *entries = packed_entries(search_tree(search));
	bool is_foreign = keys->srid != search_tree(search)->srid;
	bool only_marks = view.join->flags & GG_JOIN_ONLY_MARKS;
	uint32_t place = search->candidates_done, count = 0, decided = 0;
	int64_t steps = 0;

	for (; place < search->candidate_count && steps < STEPS_BETWEEN_PAUSES; place++)
	{
		GgJoinPair candidate = search->candidates[place];
		GgKeyRow key = probe_key(keys, candidate.probe);
		const GgKeyRow *entry = &entries[candidate.build];
		GgJoinPair pair = {key.place & GG_PLACE, entry->place & GG_PLACE};
		uint8_t *mark = pair_mark(search, pair);
		int32_t steps_left = STEPS_A_TEST;
		uint32_t outcome;

		if (place + 2 * PREFETCH_PAIRS < search->candidate_count)
			candidates_prefetch(search, keys, place);
		if (candidate.build < search->first_entry || (only_marks && mark != NULL && *mark))
			continue;
		outcome = pair_judge(view, true, &key, entry, is_foreign, &steps_left);
		steps += 1 + STEPS_A_TEST - steps_left;
		decided += outcome != GG_PAIR_FILTERED && !(outcome & GG_TEST_OPEN);
		if (mark != NULL)
			*mark |= outcome == GG_PAIR_MATCHES;
		pairs[count] = (outcome & GG_TEST_OPEN) ? candidate : pair;
		pairs[count].probe |= outcome & GG_PAIR_OPEN;
		count += (outcome & GG_PAIR_OPEN) || (outcome == GG_PAIR_MATCHES && !only_marks);
	}
	search->candidates_done = place;
	search->steps += steps;
	search->decided += decided;
	return count;
}

GG_INLINE uint32_t
nearest_pairs(JoinSearch *search, uint32_t keep, GgJoinPair *pairs)
{
	GgJoinView view = {search->join};
	const GgPackedTree *tree = search_tree(search);
	const GgKeyImage *keys = segment_keys(view, search->segment);
	uint32_t count = 0, end = segment_end(search);
	int64_t steps = 0;

	for (; search->next < end && count + keep <= JOIN_BATCH && steps < STEPS_BETWEEN_PAUSES;
		 search->next++)
	{
		uint32_t position = next_position(search);
		GgKeyRow key = probe_key(keys, position);
		int32_t steps_left = STEPS_A_NEAREST;
		GgNearest nearest;
		bool found;

		if (!probe_is_scanned(view, key.place & GG_PLACE))
			continue;
		found = key_kind(&key) == GG_KEY_POINT && keys->srid == tree->srid &&
				nearest_find(tree, key_vertex(&key), keep, &nearest, &steps_left);
		steps += 1 + STEPS_A_NEAREST - steps_left;
		if (!found)
			pairs[count++] = (GgJoinPair){position | GG_SEARCH_OPEN};
		for (uint32_t i = 0; found && i < keep; i++)
		{
			GgJoinPair pair = {key.place & GG_PLACE,
							   packed_entries(tree)[nearest.entries[i]].place & GG_PLACE};
			uint32_t outcome = pair_screen(view, pair);

			if (outcome == GG_PAIR_MATCHES && search->marks != NULL)
				*pair_mark(search, pair) = 1;
			pairs[count] = (GgJoinPair){pair.probe | (outcome & GG_PAIR_OPEN), pair.build};
			count += outcome != GG_PAIR_FILTERED;
			search->decided++;
		}
	}
	search->steps += steps;
	return count;
}

GG_INLINE uint32_t
search_next(LanesMeet meet, JoinSearch *search, GgJoinPair *pairs)
{
	uint32_t keep = search->join->keep;
	bool has_candidates = search->candidates_done < search->candidate_count;

	if (!has_candidates && search->visit_count == 0 && search->next < search->end)
		search->segment = segment_at(search->join, search->next);
	if (search->join->test == GG_TEST_NEAREST)
		return keep == 1 ? nearest_pairs(search, 1, pairs) : nearest_pairs(search, keep, pairs);
	if (!has_candidates)
		candidates_find(meet, search);
	return candidates_judge(search, pairs);
}

#define JOIN_LOOP(target, unit)                                                                    \
	target uint32_t unit##_join(JoinSearch *search, GgJoinPair *pairs)                             \
	{                                                                                              \
		return search_next(unit##_meet, search, pairs);                                            \
	}

VECTOR_UNITS(JOIN_LOOP)
