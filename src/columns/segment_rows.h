/* How a scan of a heap makes a segment.  Only this folder needs it. */
#ifndef GG_SEGMENT_ROWS_H
#define GG_SEGMENT_ROWS_H

#include "columns/segment.h"
#include "columns/shared_run.h"

/*
 * Makes a segment that takes over a holder, which has its directory.  With a directory id other
 * than 0, its images are shared under the run's name.
 */
extern Segment *segment_of_pages(ImageHolder *holder, const HeapPages *heap,
								 const Directory *directory, const RunName *run,
								 uint64 directory_id, ScanCounters *counts);

#endif
