/*
 * The rows of a probe that was searched depth first, in order: its nearest, or its first matches.
 *
 * Candidates come from the sub-batch; then, as long as more rows are asked for, from ever wider
 * searches for this probe alone; and at last from PostgreSQL's own index scan, which also has the
 * NULL and NaN keys.  Each source repeats what the one before had, so those rows are remembered and
 * skipped.
 *
 * A candidate's distance may be only a lower bound.  Its row then waits, under its exact distance,
 * until no candidate still to come can be nearer.
 */
#ifndef GG_RANKED_CURSOR_H
#define GG_RANKED_CURSOR_H

#include "executor/join.h"
#include "executor/match_sink.h"

typedef struct RankedCursor RankedCursor;

/* Allocates in the current memory context.  The join's searches go to `sink`. */
extern RankedCursor *ranked_cursor_create(BatchJoin *join, const MatchSink *sink);

/* Starts on a probe of the join's sub-batch, whose row must be bound. */
extern void ranked_cursor_open(RankedCursor *cursor, uint32 probe);

/* Returns the next row that passes the filter, projected; or NULL. */
extern TupleTableSlot *ranked_cursor_next(RankedCursor *cursor);

extern void ranked_cursor_end(RankedCursor *cursor);

#endif
