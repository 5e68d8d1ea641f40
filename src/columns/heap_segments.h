/*
 * A scan of a heap, in segments.  The table is cut into *runs* of pages at fixed places.  The
 * all-visible pages of a run make one segment, which all sessions share.  Its other pages are read
 * under the scan's snapshot, and make private ones, which come after it.  shared_run.h says why
 * this is right under writes.
 */
#ifndef GG_HEAP_SEGMENTS_H
#define GG_HEAP_SEGMENTS_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "columns/heap_pages.h"
#include "columns/segment.h"

typedef struct HeapSegments HeapSegments;

/* Can the table be read in this way?  It must have the heap access method. */
extern bool table_has_segments(Relation table);

/* Can any of its segments be shared? */
extern bool table_shares_segments(Relation table);

/*
 * Begins a scan with an MVCC snapshot, in the current memory context.  It takes the predicate lock
 * of a sequential scan, and counts in pg_stat as one, with the rows that it returns.
 */
extern HeapSegments *heap_segments_begin(Relation table, Snapshot snapshot, ScanCounters *counts);

/* Returns the number of runs that the table had when the scan began. */
extern uint32 heap_run_count(const HeapSegments *scan);

/* Moves to the start of a run, which may lie beyond those. */
extern void heap_run_start(HeapSegments *scan, uint32 run);

/*
 * Returns the run's next segment, which is not empty, in the current memory context; or NULL at its
 * end.  A private one ends with the page on which its rows reach `most_rows`.
 */
extern Segment *heap_run_next(HeapSegments *scan, uint32 most_rows);

/* Starts a run, and returns only the segment of its all-visible pages, or NULL. */
extern Segment *heap_run_shared(HeapSegments *scan, uint32 run);

/* Ends the scan.  Its segments last, as long as the table is open and the snapshot registered. */
extern void heap_segments_end(HeapSegments *scan);

#endif
