#include "postgres.h"

#include "access/tableam.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "columns/heap_segments.h"
#include "columns/segment_rows.h"
#include "compat.h"

struct HeapSegments
{
	HeapPages heap;
	Snapshot snapshot;
	ScanCounters *counts;
	BlockNumber page_count; /* later pages have no row that the snapshot sees */
	bool shares;

	/* These are of the current run. */
	RunName name;
	uint32 run_pages;
	bool shared_is_next;
	PageSet shared_pages;
	uint32 next_place; /* of the first page that may still be due in a private segment */
};

/* A snapshot that can expire does not keep its rows in their places. */
bool
table_has_segments(Relation table)
{
	return table->rd_tableam == GetHeapamTableAmRoutine() && !OLD_SNAPSHOTS_EXPIRE;
}

bool
table_shares_segments(Relation table)
{
	RunName name;

	return table_has_segments(table) && run_name_of(table, &name);
}

HeapSegments *
heap_segments_begin(Relation table, Snapshot snapshot, ScanCounters *counts)
{
	HeapSegments *scan = palloc0(sizeof(HeapSegments));

	Assert(table_has_segments(table) && snapshot->snapshot_type == SNAPSHOT_MVCC);
	PredicateLockRelation(table, snapshot);
	pgstat_count_heap_scan(table);
	scan->page_count = RelationGetNumberOfBlocks(table);
	scan->heap = heap_pages_of(table, scan->page_count);
	scan->snapshot = snapshot;
	scan->counts = counts;
	scan->shares = run_name_of(table, &scan->name);
	return scan;
}

uint32
heap_run_count(const HeapSegments *scan)
{
	return runs_of_pages(scan->page_count);
}

void
heap_run_start(HeapSegments *scan, uint32 run)
{
	scan->name.run = run;
	scan->run_pages =
		run < heap_run_count(scan) ? Min(scan->page_count - run * RUN_PAGES, RUN_PAGES) : 0;
	scan->shared_is_next = scan->shares && scan->run_pages > 0;
	scan->shared_pages = (PageSet){0};
	scan->next_place = 0;
}

/* Returns the segment of the run's all-visible pages, or NULL if they have no rows. */
static Segment *
shared_segment(HeapSegments *scan)
{
	ImageHolder *holder = holder_create();
	SharedRun run;

	scan->shared_is_next = false;
	if (shared_run_get(&scan->heap, &scan->name, scan->run_pages, holder, scan->counts, &run))
	{
		scan->shared_pages = *run.pages;
		if (run.directory->page_count == scan->run_pages)
			scan->next_place = scan->run_pages;
		if (run.directory->row_count > 0)
			return segment_of_pages(holder, &scan->heap, run.directory, &scan->name, run.id,
									scan->counts);
	}
	holder_free(holder);
	return NULL;
}

/* Returns a segment of the run's next other pages, or NULL if they have no rows. */
static Segment *
private_segment(HeapSegments *scan, uint32 most_rows)
{
	DirectoryDraft draft = draft_start(scan->run_pages - scan->next_place);
	Segment *segment = NULL;
	Directory *directory;

	for (; scan->next_place < scan->run_pages && draft.directory->row_count < Max(most_rows, 1);
		 scan->next_place++)
		if (!page_set_has(&scan->shared_pages, scan->next_place))
			heap_page_list_seen(&scan->heap, scan->name.run * RUN_PAGES + scan->next_place,
								scan->snapshot, &draft);
	directory = draft_finish(&draft);
	scan->counts->of[COUNT_HEAP_PAGES_READ] += directory->page_count;
	if (directory->row_count > 0)
	{
		ImageHolder *holder = holder_create();
		Size bytes = directory_bytes(directory);
		void *copy = memcpy(MemoryContextAlloc(holder_memory(holder), bytes), directory, bytes);

		segment = segment_of_pages(holder, &scan->heap, copy, &scan->name, 0, scan->counts);
	}
	pfree(directory);
	return segment;
}

static Segment *
rows_count(const HeapSegments *scan, Segment *segment)
{
	Relation table = scan->heap.table;

	if (segment != NULL && pgstat_should_count_relation(table))
		INDEX_COUNTS(table, tuples_returned) += segment->count;
	return segment;
}

Segment *
heap_run_next(HeapSegments *scan, uint32 most_rows)
{
	Segment *segment = scan->shared_is_next ? shared_segment(scan) : NULL;

	if (segment == NULL && scan->next_place < scan->run_pages)
		segment = private_segment(scan, most_rows);
	return rows_count(scan, segment);
}

Segment *
heap_run_shared(HeapSegments *scan, uint32 run)
{
	heap_run_start(scan, run);
	return rows_count(scan, scan->shared_is_next ? shared_segment(scan) : NULL);
}

void
heap_segments_end(HeapSegments *scan)
{
	pfree(scan);
}
