/*
 * The two arguments of a function that kernels stand in for, and the jobs that test them.  The
 * refiner (refine.h) and the gauge (gauge.h) each have their own.
 */
#ifndef GG_SIDES_H
#define GG_SIDES_H

#include "refine/operands.h"
#include "refine/pair_job.h"

#define NO_COLUMN (-1)

/* Where a pair's row has the inner argument. */
typedef struct InnerArgument
{
	const RowStore *rows; /* the layout of the pairs' rows */
	int column;           /* its place in them; or NO_COLUMN */
	ExprState *computed;  /* then the index's expression; or NULL if only keys are tested */
	ExprContext *context; /* for that alone, with a scan tuple that may be overwritten */
} InnerArgument;

typedef struct SidesOptions
{
	const ValueReader *inner_reader, *outer_reader;
	InnerArgument inner;
	OuterArguments outer;
	bool outer_is_computed; /* so its values are unlikely to be met by another query */
	int32 key_srid;         /* of the points that the keys stand in for; or NOT_ON_KEYS */
	ExprContext *context;   /* to evaluate the outer arguments in; it is reset at will */
	PreparedCache *outer_cache, *inner_cache;
	Size job_bytes;    /* the budget for the pairs of one job */
	Size packed_bytes; /* and for the packed geometries of either side */
	const NameData *index;
	ScanCounters *counts;
} SidesOptions;

typedef struct Sides
{
	SidesOptions options;
	MemoryContext memory;
	OuterReader outer;
	PreparedHolder inner;
	PackArena inner_arena; /* also for outer points, which are quickly packed for each pair */
	Size arena_limit;
	PairJob *jobs[JOB_KINDS]; /* each is made when it is first needed */
} Sides;

/* Allocates in the current memory context. */
extern void sides_init(Sides *sides, const SidesOptions *options);

/* Runs the tests that wait, after which nothing that was prepared of the inner side is needed. */
extern void sides_flush(Sides *sides);

/* Does that to make way for more of the inner side, and so takes from `inner` what it had. */
extern void sides_clear_inner(Sides *sides, Operand *inner);

/* Makes room in the cache for a form of the inner operand, if need be in that way. */
extern void sides_reserve_inner(Sides *sides, Operand *inner, PreparedForm form);

/* These three are for the inline functions below. */
extern const GgGeometry *sides_pack_outer_shape(Sides *sides, Operand *outer);
extern PairJob *sides_job_create(Sides *sides, JobKind kind);
extern Datum sides_compute_inner(const Sides *sides, const Row *row, bool *null);

static inline bool
sides_read_rows(const Sides *sides)
{
	return sides->options.inner.column != NO_COLUMN || sides->options.inner.computed != NULL;
}

/* Returns the job of a kind, which has room for pair_job_room(options.job_bytes) tests. */
static inline PairJob *
sides_job(Sides *sides, JobKind kind)
{
	return likely(sides->jobs[kind] != NULL) ? sides->jobs[kind] : sides_job_create(sides, kind);
}

static inline void
sides_set_inner(const Sides *sides, Datum value, Operand *inner)
{
	operand_set(inner, sides->inner.reader, value, NO_DISTANCE);
	if (inner->kind >= VALUE_POLYGON)
		inner->value = value;
}

/* Reads a row's operand, which lasts until the next is read. */
static inline void
sides_read_inner(const Sides *sides, const Row *row, Operand *inner)
{
	const InnerArgument *argument = &sides->options.inner;
	bool null = argument->column != NO_COLUMN && row_nulls(argument->rows, row)[argument->column];
	Datum value = argument->column != NO_COLUMN ? row->values[argument->column]
												: sides_compute_inner(sides, row, &null);

	if (null)
		*inner = (Operand){.kind = VALUE_OTHER};
	else
		sides_set_inner(sides, value, inner);
}

static inline bool
may_be_packed(const Operand *operand)
{
	return operand->kind == VALUE_POINT || (operand->kind >= VALUE_POLYGON && operand->value != 0);
}

/* Keeps the arena within its limit.  It must come before a pair's operands are packed. */
static inline void
sides_begin_pair(Sides *sides, Operand *inner)
{
	if (sides->inner_arena.bytes > sides->arena_limit)
		sides_clear_inner(sides, inner);
}

/* These return an operand packed, or NULL.  The inner one must come first. */
static inline const GgGeometry *
sides_pack_inner(Sides *sides, Operand *inner)
{
	if (inner->packed != NULL || !may_be_packed(inner))
		return inner->packed;
	if (inner->kind != VALUE_POINT && !value_is_small(inner->value))
		sides_reserve_inner(sides, inner, FORM_PACKED);
	operand_pack(inner, &sides->inner_arena, &sides->inner);
	return inner->packed;
}

static inline const GgGeometry *
sides_pack_outer(Sides *sides, Operand *outer)
{
	if (outer->kind == VALUE_POINT)
		return point_pack(&sides->inner_arena, outer->x, outer->y);
	return outer->packed != NULL || !may_be_packed(outer) ? outer->packed
														  : sides_pack_outer_shape(sides, outer);
}

#endif
