/* The first stage: from outer rows to probes. */
#ifndef GG_PROBES_H
#define GG_PROBES_H

#include "nodes/execnodes.h"

#include "common/memory.h"
#include "kernels/region.h"
#include "opclass/predicates.h"
#include "search/clauses.h"
#include "search/computed.h"
#include "table/outer_rows.h"

/* How an outer row gets its matches. */
typedef enum ProbeKind
{
	PROBE_BATCHED,
	PROBE_NULL,     /* a condition's operand is NULL, so it has none */
	PROBE_STOCK,    /* from PostgreSQL's own scan */
	PROBE_TOO_MANY, /* the same, as its hits do not fit in memory */
	PROBE_REPEAT,   /* from the Memoize above; or from the stock scan, if that has forgotten them */
	PROBE_PIECES    /* from a search of its own that suspends, as they are too many to keep */
} ProbeKind;

/* The probes of consecutive outer rows.  Probe i is that of outer.rows[i]. */
typedef struct ProbeBatch
{
	OuterRows outer;
	uint32 count;
	uint32 stride; /* the boxes that one probe takes */
	GgBox *boxes;
	uint8 *kinds; /* each a ProbeKind, which a search may change to PROBE_STOCK */

	/* These are NULL where the scan has no use for them. */
	const void **memos;        /* two for each: its first condition's and its distance's */
	float *bounds;             /* a depth-first search writes each probe's distance bound */
	GgPairCounts *pair_counts; /* fused refinement adds to them */
} ProbeBatch;

/* What an index condition or a distance compares the key with. */
typedef struct ClauseOperand
{
	ExprState *value;
	bool toastable;

	/* If it is a call of a WindowFunction with cheap arguments, these stand in for it. */
	const WindowFunction *window;
	ExprState *window_value, *window_distance;
} ClauseOperand;

/* Makes the probes of one scan, and owns the arrays of its batch. */
typedef struct ProbeMaker
{
	Clauses clauses;
	ClauseOperand *operands; /* for each clause */
	ExprState *guard;        /* rows that fail it go to the stock scan; or NULL */
	Computer *computer;      /* or NULL */
	ExprContext *context;
	MemoryContext memo_memory;
	Scratch boxes, kinds, memos, bounds, pair_counts;
} ProbeMaker;

/* The index clauses of a scan, as planned. */
typedef struct ProbeSpec
{
	Relation index;
	const Layout *layout; /* open */
	List *conditions;     /* `key op operand` */
	bool windowed;        /* in the plane, the first of them gives the probes' windows */
	OpExpr *order;        /* `key <-> operand`, or NULL */
	ExprState **operands; /* of the conditions, and then of the order */
	ExprState *guard;
	Computer *computer;
} ProbeSpec;

/* What a caller wants of probes_make(). */
typedef struct ProbeOptions
{
	Size bytes;           /* the budget for the batch */
	Size bytes_beside;    /* that a later stage takes of it for each probe */
	bool has_bounds;      /* it may be searched depth first */
	bool has_pair_counts; /* which a query with GG_REGIONS gets in any case */
	bool marks_repeats;
	bool tries; /* see ComputeOptions */
} ProbeOptions;

/*
 * Sets up a maker in the current memory context.  Returns false if the engine knows neither the
 * distance nor the first condition, as may happen if an extension has changed since planning.
 */
extern bool probe_maker_init(ProbeMaker *maker, const ProbeSpec *spec, PlanState *parent);

/*
 * Makes the probes of the first `count` rows, or of as many as the budget allows.  The batch lasts
 * until the next call.  It leaves the parameters bound to some row.
 */
extern ProbeBatch probes_make(ProbeMaker *maker, OuterRows outer, uint32 count,
							  const ProbeOptions *options);

/* Makes the probe of the row that is bound, computed values and all, with no memo.  It may
 * allocate. */
extern ProbeKind probe_make_one(ProbeMaker *maker, GgBox *probe);

/* Binds a row, and sets the arguments of the clauses' scan keys to its operands, detoasted. */
extern void probe_bind(ProbeMaker *maker, const OuterRows *outer, uint32 probe);

/* Returns `count` probes from `first` on, numbered from 0.  They share the batch's arrays. */
extern ProbeBatch probe_batch_part(const ProbeBatch *batch, uint32 first, uint32 count);

#endif
