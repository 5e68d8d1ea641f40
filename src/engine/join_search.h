/* The search and the exact tests of a fused join (kernels/join.h), on the CPU. */
#ifndef GG_ENGINE_JOIN_SEARCH_H
#define GG_ENGINE_JOIN_SEARCH_H

#include "kernels/join_search.h"

/* The most pairs that one call returns. */
#define JOIN_BATCH 1024u

/* A block that some probes of the packet have yet to visit. */
typedef struct PacketVisit
{
	uint32_t block;
	uint16_t level, probes;
} PacketVisit;

/* Many probes of one packet whose boxes meet one entry. */
typedef struct CandidateRun
{
	uint32_t position, entry, probes;
} CandidateRun;

#define FEWEST_IN_A_RUN 5u

/* Probes go down the tree in *packets* of 16 neighbours. */
typedef struct JoinSearch
{
	GgBlock windows;   /* of the packet */
	GgBox bounds;      /* of those */
	uint32_t position; /* of its first key */
	uint32_t visit_count;
	PacketVisit visits[GG_TREE_LEVELS * GG_LANES];

	/* Probes' positions, and entries whose boxes they meet.  All are of one probe segment. */
	uint32_t positions[JOIN_BATCH + GG_LANES], entries[JOIN_BATCH + GG_LANES];
	uint32_t candidate_count, candidates_done;

	/* Where points meet cell maps, most candidates come in runs.  They count towards JOIN_BATCH. */
	bool judges_quickly, makes_runs;
	CandidateRun runs[JOIN_BATCH / FEWEST_IN_A_RUN];
	uint32_t run_count, run_candidates;

	const GgJoin *join;
	uint8_t *marks;
	uint32_t next, end, segment; /* the probes that are in no packet yet */
	uint32_t first_entry;
	uint64_t steps, decided;

	/* Not 0 for each row of the current segment that the scan passes; or NULL for all. */
	const uint8_t *scanned;
	uint8_t verdicts[1u << GG_ROW_BITS];
} JoinSearch;

/*
 * Starts on `count` positions among all the probe keys.  They meet only the entries from
 * `first_entry` on, and if that is not 0 are known to pass the scan filter.  Rows of the marked
 * side that have a match are noted in `marks`.
 */
extern void join_search_start(JoinSearch *search, const GgJoin *join, uint8_t *marks,
							  uint32_t first, uint32_t count, uint32_t first_entry);

/* Works for a short while, and returns how many matches and open pairs it has written. */
extern uint32_t join_search_next(JoinSearch *search, GgJoinPair *pairs);

static inline bool
join_search_is_over(const JoinSearch *search)
{
	return search->next == search->end && search->visit_count == 0 &&
		   search->candidates_done == search->candidate_count;
}

/*
 * Tries the test of a GG_TEST_OPEN pair again, with more steps and in float64.  `distance` is the
 * join's, before it was rounded.  The pair gets its rows' places, and keeps its flags.
 * `kinds` is set to the GgKeyKind of each side.
 */
extern GgVerdict join_pair_retry(const GgJoin *join, double distance, GgJoinPair *pair,
								 uint8_t *kinds);

#endif
