/*
 * Decides in auto mode whether a tree scan's next pass will pay, by the time that its stock probes
 * have taken.  It keeps a balance of seconds.  A stock probe adds a sixth of its time, a probe that
 * a tree answers adds half of a stock probe's, and a pass takes its own.  Probes that are sure to
 * be asked for lend their sixth in advance, and a pass that overdraws is broken off.  So a lone
 * lookup builds nothing, and useless trees add about that sixth at most, which each of them halves.
 */
#ifndef GG_TREE_PACING_H
#define GG_TREE_PACING_H

#include "executor/tree_spec.h"

typedef struct TreePacing
{
	double balance;
	double share; /* of a stock probe's time that goes to it */

	/* Of the stock probes.  The longest is left out of the mean, as it may have filled a cache. */
	uint64 stock_probes, timed_probes;
	double stock_seconds, longest, mean;

	/* What the next pass is expected to take. */
	double load_seconds, probe_seconds;
	double row_seconds; /* for each row of the source; 0 once a part has been read */
} TreePacing;

extern TreePacing tree_pacing_make(const TreeScanSpec *spec);

/* Counts a stock probe, and returns whether to time it for tree_pacing_learn_stock(). */
extern bool tree_pacing_times_stock(TreePacing *pacing);
extern void tree_pacing_learn_stock(TreePacing *pacing, double seconds);

/* Says that the source has at least so many rows. */
extern void tree_pacing_learn_rows(TreePacing *pacing, uint64 rows);

/* Would a search take much less time than a stock probe, if the tree were at hand? */
extern bool tree_pacing_favours_search(const TreePacing *pacing);

/*
 * Returns the seconds that a pass for `probes` may take, or 0 if it is expected to take more.  What
 * it reads will serve for `sure` probes that will be asked for.
 */
extern double tree_pacing_allowance(const TreePacing *pacing, uint32 probes, uint32 sure);

/* Learns from a pass that came to nothing. */
extern void tree_pacing_learn_failure(TreePacing *pacing, double seconds);

/* What a pass that was finished took and found. */
typedef struct PassCost
{
	double load_seconds, search_seconds;
	bool loads_again; /* the next must read the source too */
	uint32 probes, matches;
} PassCost;

extern void tree_pacing_learn_pass(TreePacing *pacing, PassCost cost);

/* Returns how many matches can be put in order in less time than a stock probe takes. */
extern uint32 tree_pacing_most_matches(const TreePacing *pacing);

/* Counts a probe that a tree has answered, with these matches or seconds of further searches. */
extern void tree_pacing_note_answer(TreePacing *pacing, uint32 matches, double seconds);

#endif
