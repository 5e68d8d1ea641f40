/*
 * How a scan sizes its searches from what the last ones found: how many outer rows make a
 * sub-batch, how many hits it may have, and how many candidates a depth-first search keeps for each
 * probe.
 */
#ifndef GG_PACING_H
#define GG_PACING_H

#include "executor/pipeline.h"

/* How the probes that were searched depth first were used, since `keep` was last chosen. */
typedef struct CursorUse
{
	uint32 opened;      /* probes whose ranked cursor was opened */
	uint32 resumed;     /* of those, the ones that wanted more than was kept */
	uint32 outrun;      /* and the ones that went on to PostgreSQL's own scan */
	uint32 passed_over; /* probes that went to the stock scan at once */
	uint64 taken;       /* candidates that the cursors took */
} CursorUse;

typedef struct Pacing
{
	uint32 fewest_kept;    /* 0 if the scan is never searched depth first */
	bool must_keep;        /* finding all matches instead would not do, or would not pay */
	uint32 keep;           /* for the next search; 0 for all matches */
	uint32 row_limit;      /* for the next sub-batch */
	bool has_searched;     /* a sub-batch has shown how many hits to expect */
	uint64 hits_taken;     /* from earlier searches, and from the stock scan */
	uint32 searched, hits; /* since `keep` was last chosen */
	uint32 cut_short;      /* of those probes, the ones that had more than was kept */
	CursorUse use;
} Pacing;

/* `starts_short` says that the scan may prove to be run for few of its outer rows. */
extern void pacing_init(Pacing *pacing, const Pipeline *pipeline, bool starts_short);

/* Chooses `keep` anew, if enough probes have been searched to judge the last choice. */
extern void pacing_choose_keep(Pacing *pacing);

/* Returns how many of the `ready` outer rows make the next sub-batch, which has `hit_room`. */
extern uint32 pacing_rows(const Pacing *pacing, uint32 ready, uint32 hit_room);

/*
 * Returns how many hits, up to `most`, a search may find where not every row may be wanted.  A
 * cursor's next row then never waits for much more work than it has had the use of.
 */
extern uint32 pacing_hit_room(const Pacing *pacing, uint64 probes_so_far, uint32 most);

/* Learns from a sub-batch that overflowed.  Returns false if no smaller search could be tried. */
extern bool pacing_shrink(Pacing *pacing, const SubBatch *batch);

/* Learns from one that did not, and aims the next at filling the memory for hits or for rows. */
extern void pacing_learn(Pacing *pacing, const SubBatch *batch);

/* Notes hits that came from elsewhere: from a piece, or from the stock scan. */
static inline void
pacing_note_hits(Pacing *pacing, uint32 hits)
{
	pacing->hits_taken += hits;
}

/*
 * Do so many probes outrun their candidates that the stock scan had better have them at once, as
 * when a filter passes next to nothing?  A small share of the probes still tries a search.
 */
static inline bool
pacing_prefers_stock(const Pacing *pacing)
{
	const CursorUse *use = &pacing->use;

	return use->outrun >= 2 && batching_mode == MODE_AUTO &&
		   use->outrun > (use->opened + use->passed_over / 16) / 4;
}

/* The share of a search's hit room that it is planned to fill is the inverse of this. */
#define HITS_MARGIN 1.125

#endif
