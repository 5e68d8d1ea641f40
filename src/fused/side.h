/*
 * One side of a fused join, which is read a *chunk* at a time: as many segments as fit in memory
 * and in the cache, each with the images that the join reads.
 */
#ifndef GG_SIDE_H
#define GG_SIDE_H

#include "port/atomics.h"

#include "columns/heap_segments.h"
#include "fused/child_rows.h"
#include "fused/condition.h"
#include "fused/program.h"

/* A table that the side reads; or the rows of its child. */
typedef struct Leaf
{
	ScanState *scan; /* which never runs, but has the table and its filter; or NULL */
	TupleTableSlot *slot;
	AttrNumber *attributes; /* by column */
	bool fuses_filter;      /* its filter is the program's */
	HeapSegments *heap;
	uint32 run_count;
} Leaf;

/* A segment, and all that the join has for it. */
typedef struct Part
{
	Segment *segment;
	const Leaf *leaf;
	uint32 first;               /* the number of its first row, in the chunk */
	HeldImage images[GG_LINKS]; /* with the bytes that a device needs */
	HeldImage *outputs;         /* for each of Side.outputs, if those have images */
	bool has_odd;
	int stripe; /* the one that this process has of it */
} Part;

typedef struct Chunk
{
	MemoryContext memory;
	Part *parts;
	uint32 part_count, row_count;
	uint32 kinds; /* as in a GgKeyImage */
	bool is_first, is_last;

	ImageHolder *holder;
	HeldImage tree; /* of the build side, once that is made */
} Chunk;

/* A column that is read of matching rows.  Without a coding, its image is a dictionary. */
typedef struct Output
{
	int column;
	ValueForm form;
	uint32 row_bytes; /* in its image */
} Output;

/* Parallel workers take the runs of the probe side's tables from this. */
typedef struct SharedRuns
{
	pg_atomic_uint32 next;
	pg_atomic_uint32 next_to_image; /* among the runs of the build side */
	uint32 processes;
	uint32 run_counts[FLEXIBLE_ARRAY_MEMBER];
} SharedRuns;

typedef struct Side
{
	uint32 number;
	const FusedSpec *spec;
	PlanState *child;
	ChildRows *rows;
	bool reads_heap, has_points; /* as in its SideSpec, until the rows tell otherwise */
	ScanCounters *counts;
	Leaf *leaves;
	int leaf_count;

	int *columns, column_count;
	Output *outputs;
	int output_count;
	bool images_outputs;

	/* A *unit* is one stripe of one run. */
	SharedRuns *shared;
	bool has_begun;
	uint32 next_unit;
	Leaf *leaf; /* whose run is under way */
	int stripe;

	Chunk chunk;
} Side;

/* What a chunk is read for. */
typedef struct ChunkRequest
{
	const Program *program;
	const Condition *condition;
	ExprContext *context; /* for lookups */
	HolderBytes most;
	bool meets_points; /* the other side is likely to have them */
	bool takes_one_row;
	pg_atomic_uint32 *next_to_image; /* as in SharedRuns, or NULL */
} ChunkRequest;

/*
 * Allocates in the current memory context.  `outputs` has the columns that anything but the exact
 * test reads, and `returns_many` says that this will be for most matches.
 */
extern void side_open(Side *side, uint32 number, const FusedSpec *spec, PlanState *child,
					  List *keys, const Bitmapset *outputs, TupleDesc columns, bool returns_many,
					  ScanCounters *counts);

/* Adds the side's scan filter to the program. */
extern void side_compile(Side *side, Program *program);

/* Has a probe side that has not begun take its rows from its child, which also filters them. */
extern void side_take_child_rows(Side *side, Program *program);

/* Returns the image of a part's key column in some form. */
extern HeldImage part_keys(const Side *side, const Part *part, const ColumnForm *form);

/* Frees the chunk, and reads the next.  After the last, that is the first again. */
extern void side_advance(Side *side, const ChunkRequest *request);

/* Frees the chunk, and goes back to the start. */
extern void side_rewind(Side *side);

/* Returns what the chunk holds. */
extern HolderBytes side_bytes(const Side *side);

/* Gives the parts that have shapes their image of this link, unless they have it. */
extern void side_load_shapes(Side *side, uint32 link, const ColumnForm *form);

/* Allocates an image that lasts as long as the part. */
extern HeldImage part_allocate(const Part *part, Size bytes);

/*
 * Puts the outputs of the row at `place` into the scan tuple, or NULLs for GG_NO_ROW.  With
 * `whole`, it is all the side's columns.  They last until the next call.
 */
extern void side_row(const Side *side, uint32 place, bool whole, TupleTableSlot *scan_tuple);

/* Asks the processor for what side_row() will read of that row's images. */
extern void side_row_prefetch(const Side *side, uint32 place);

static inline uint32
side_stripes(const Side *side)
{
	return side->shared != NULL ? side->spec->stripes : 1;
}

/* The memory that a parallel query needs, and its set-up by the leader. */
extern Size side_shared_size(const Side *side);
extern void side_shared_init(const Side *side, SharedRuns *shared, int processes);

#endif
