/* Candidate pairs: what the heap fetch makes of hits, refinement judges, and a sink takes. */
#ifndef GG_PAIRS_H
#define GG_PAIRS_H

#include "table/rows.h"

/* What a doubtful pair's function may be primed with; see refine/primer.h. */
#define PRIME_INNER 0x08u
#define PRIME_OUTER 0x10u
#define PRIME_INNER_FIRST 0x20u /* where the function would keep either */

/* Both shapes are valid, and PostgreSQL's own plan would not have had that one prepared. */
#define PRIME_FRESH_INNER 0x40u
#define PRIME_FRESH_OUTER 0x80u

/* A probe, and an inner row that its search found. */
typedef struct CandidatePair
{
	const Row *row; /* visible to the snapshot; or NULL if it was not read, and may not be */
	uint32 hit;     /* its place among the search's hits */
	uint32 probe;
	uint16 flags; /* the hit's */
	OffsetNumber line;
	uint8 verdict; /* a GgVerdict on the scan's exact test; GG_DOUBTFUL until it is refined */
	uint8 priming; /* the flags above */
} CandidatePair;

/* Pairs with one inner row share its Row. */
typedef struct PairBatch
{
	CandidatePair *pairs;
	uint32 count;
} PairBatch;

#endif
