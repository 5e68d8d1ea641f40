/* A fused join with each probe's nearest rows, on the CPU. */
#include "engine/join_loops.h"
#include "kernels/join_nearest.h"

#define STEPS_A_NEAREST (1 << 16)

/* Probes lie along a curve, so the last one's nearest points give a good bound to start with. */
GG_INLINE uint32_t
nearest_pairs(JoinSearch *search, bool with_shapes, uint32_t keep, GgJoinPair *pairs)
{
	GgJoinView view = {search->join};
	const GgPackedTree *tree = search_tree(search);
	const GgKeyImage *keys = segment_keys(view, search->segment);
	uint32_t count = 0, end = segment_end(search);
	int64_t steps = 0;
	GgNearest nearest = {{0}};
	bool found = false;

	for (; search->next < end && count + keep <= JOIN_BATCH && steps < STEPS_BETWEEN_PAUSES;
		 search->next++)
	{
		uint32_t position = next_position(search);
		GgKeyRow key = probe_key(keys, position);
		int32_t steps_left = STEPS_A_NEAREST;
		float known = found ? 0 : GG_LARGEST_FLOAT;

		if (search->scanned != NULL && search->scanned[place_row(key.place)] == 0)
			continue;
		for (uint32_t i = 0; found && !with_shapes && i < keep; i++)
			known = gg_max(known, entry_square(tree, key_vertex(&key), nearest.entries[i]));
		found = key_kind(&key) == GG_KEY_POINT && keys->srid == tree->srid &&
				(with_shapes
					 ? nearest_shapes_find(view, key_vertex(&key), keep, &nearest, &steps_left)
					 : nearest_find(tree, key_vertex(&key), keep, known, &nearest, &steps_left));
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

#define NEAREST_LOOP(target, unit)                                                                 \
	target uint32_t unit##_nearest_pairs(JoinSearch *search, GgJoinPair *pairs)                    \
	{                                                                                              \
		uint32_t keep = search->join->keep;                                                        \
                                                                                                   \
		return (search_tree(search)->kinds & 1u << GG_KEY_BOX)                                     \
				   ? nearest_pairs(search, true, keep, pairs)                                      \
			   : keep == 1 ? nearest_pairs(search, false, 1, pairs)                                \
						   : nearest_pairs(search, false, keep, pairs);                            \
	}

VECTOR_UNITS(NEAREST_LOOP)
