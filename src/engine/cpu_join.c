/* The search of a fused join on the CPU: packets of probes go down the tree, and find candidates.
 */
#ifdef __x86_64__
#include <immintrin.h>
#endif
#include <string.h>

#include "engine/image.h"
#include "engine/join_loops.h"

/* Returns a bit for each lane whose box meets another. */
typedef uint32_t LanesMeet(const GgBlock *block, GgBox box);

uint8_t lanes_of_mask[256][8];

__attribute__((constructor)) static void
mask_lanes_fill(void)
{
	for (uint32_t mask = 0; mask < 256; mask++)
		for (uint32_t lanes = mask, count = 0; lanes != 0; lanes &= lanes - 1)
			lanes_of_mask[mask][count++] = (uint8_t) gg_lowest_bit(lanes);
}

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

/* Returns the lanes of those keys whose rows the scan passes. */
GG_INLINE uint32_t
probes_scanned(const JoinSearch *search, const GgKeyRow *keys, uint32_t count)
{
	uint32_t probes = 0;

	if (search->scanned == NULL)
		return 0xffffu;
	for (uint32_t lane = 0; lane < count; lane++)
		probes |= (uint32_t) (search->scanned[place_row(keys[lane].place)] != 0) << lane;
	return probes;
}

/* Sets the windows of keys that are all of one kind, or with GG_KEY_NULL of any.  Returns their
 * lanes. */
GG_INLINE uint32_t
windows_set(JoinSearch *search, const GgKeyRow *keys, uint32_t count, GgKeyKind kind)
{
	const GgJoin *join = search->join;
	int64_t origin = search_tree(search)->origin;
	GgBox bounds = UNREACHABLE_BOX;
	uint32_t probes = 0;

	for (uint32_t lane = 0; lane < count; lane++)
	{
		GgKeyRow key = keys[lane];
		GgBox window;

		if (kind != GG_KEY_NULL)
			key.place = (uint32_t) kind << GG_PLACE_BITS;
		else if (!key_may_match(join, key_kind(&key)))
			continue;
		window = probe_window(join, &key, origin);
		blocks_set(&search->windows, lane, window);
		bounds = box_union(bounds, window);
		probes |= 1u << lane;
	}
	search->bounds = bounds;
	return probes;
}

GG_INLINE void
packet_begin(JoinSearch *search)
{
	const GgKeyImage *image = segment_keys((GgJoinView){search->join}, search->segment);
	uint32_t left = segment_end(search) - search->next, count = left < GG_LANES ? left : GG_LANES;
	const GgKeyRow *keys = (const GgKeyRow *) (image + 1) + place_row(next_position(search));
	uint32_t probes =
		image->kinds == 1u << GG_KEY_POINT  ? windows_set(search, keys, count, GG_KEY_POINT)
		: image->kinds == 1u << GG_KEY_SPAN ? windows_set(search, keys, count, GG_KEY_SPAN)
											: windows_set(search, keys, count, GG_KEY_NULL);

	for (uint32_t row = 0; row < GG_LANES * sizeof(GgKeyRow); row += GG_ROW_BYTES)
		PREFETCH((const char *) (keys + 2 * GG_LANES) + row);
	search->position = next_position(search);
	search->next += count;
	search->visits[0] =
		(PacketVisit){.probes = (uint16_t) (probes & probes_scanned(search, keys, count))};
	search->visit_count = search->visits[0].probes != 0;
}

/* Tests a block's lanes against the probes, or the probes against its lanes: whichever are fewer.
 */
GG_INLINE void
leaf_visit(LanesMeet meet, JoinSearch *search, const GgBlock *block, PacketVisit visit,
		   uint32_t lanes)
{
	uint32_t position = search->position, entry = visit.block * GG_LANES,
			 count = search->candidate_count;

	if (gg_bit_count(lanes) <= gg_bit_count(visit.probes))
		for (; lanes != 0; lanes &= lanes - 1)
		{
			uint32_t met =
				visit.probes & meet(&search->windows, block_lane(block, gg_lowest_bit(lanes)));

			if (search->makes_runs && gg_bit_count(met) >= FEWEST_IN_A_RUN)
			{
				search->runs[search->run_count++] =
					(CandidateRun){position, entry + gg_lowest_bit(lanes), met};
				search->run_candidates += gg_bit_count(met);
			}
			else
				count += lanes_list(met, search->positions + count, position,
									search->entries + count, entry + gg_lowest_bit(lanes));
		}
	else
		for (uint32_t probes = visit.probes; probes != 0; probes &= probes - 1)
			count += lanes_list(meet(block, block_lane(&search->windows, gg_lowest_bit(probes))),
								search->entries + count, entry, search->positions + count,
								position + gg_lowest_bit(probes));
	search->candidate_count = count;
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

	search->candidate_count = search->candidates_done = search->run_count = search->run_candidates =
		0;
	for (; search->candidate_count + search->run_candidates <= JOIN_BATCH - GG_LANES * GG_LANES &&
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

#define FINDING_LOOP(target, unit)                                                                 \
	target void unit##_candidates_find(JoinSearch *search)                                         \
	{                                                                                              \
		candidates_find(unit##_meet, search);                                                      \
	}

VECTOR_UNITS(FINDING_LOOP)
