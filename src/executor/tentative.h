/*
 * A *tentative* scan is expected to have too few probes or rows to repay a search, but has an exact
 * test whose cost shows only in the shapes that it is given.  To weigh one takes about as long as a
 * small lookup, so a session whose scans of an index keep proving light weighs only some of them.
 */
#ifndef GG_TENTATIVE_H
#define GG_TENTATIVE_H

#include "executor/feed.h"

/* With so many hits for each probe, the stock scan's exact tests take longer than a search. */
#define FEWEST_HEAVY_HITS 200

/* So they do with a shape of this many bytes, however few hits it has. */
#define FEWEST_HEAVY_BYTES 16384

/*
 * Should the feed's batch, or with NULL the lone probe, be weighed rather than go to the stock scan
 * at once?  It leaves the parameters bound to any row.  *inputs, at first NIL, keeps the states of
 * JoinSpec.inputs.
 */
extern bool tentative_is_weighed(const JoinSpec *spec, PlanState *node, const Feed *feed,
								 List **inputs);

/* Learns from the scan's probes so far, which have had `hits` on any route. */
extern void tentative_learn(const JoinSpec *spec, uint64 probes, uint64 hits);

#endif
