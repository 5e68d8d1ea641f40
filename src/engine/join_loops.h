/* The stages of join_search_next(), each with a variant for every vector unit. */
#ifndef GG_JOIN_LOOPS_H
#define GG_JOIN_LOOPS_H

#include "engine/cpu_loops.h"
#include "engine/join_search.h"

/* A stage returns, to let interrupts in, after so many steps. */
#define STEPS_BETWEEN_PAUSES (1 << 17)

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

/* For each mask of eight lanes, the numbers of its lanes. */
extern uint8_t lanes_of_mask[256][8];

/* Adds a candidate for each lane: `first` plus its number in one list, and `same` in the other. */
GG_INLINE uint32_t
lanes_list(uint32_t lanes, uint32_t *restrict numbers, uint32_t first, uint32_t *restrict others,
		   uint32_t same)
{
	uint32_t low = gg_bit_count(lanes & 0xffu);

	GG_VECTORIZE
	for (int i = 0; i < (int) GG_LANES; i++)
		others[i] = same;
	GG_VECTORIZE
	for (int i = 0; i < 8; i++)
		numbers[i] = first + lanes_of_mask[lanes & 0xffu][i];
	numbers += low;
	GG_VECTORIZE
	for (int i = 0; i < 8; i++)
		numbers[i] = first + 8 + lanes_of_mask[lanes >> 8][i];
	return gg_bit_count(lanes);
}

#endif
