/* A replay node's scan tuple: loading a match into it, and testing that as PostgreSQL would. */
#ifndef GG_SCAN_TUPLE_H
#define GG_SCAN_TUPLE_H

#include "executor/executor.h"

#include "common/stage_clock.h"
#include "executor/spec.h"
#include "refine/primer.h"
#include "table/fetch.h"
#include "tree/source.h"

/* Flags of a match, beside HIT_RECHECK, GG_HIT_DECIDED and the PRIME_ flags. */
#define MATCH_PASSED 0x0001u      /* it has passed the recheck and the filter already */
#define MATCH_HIDDEN 0x0002u      /* its row is not visible */
#define MATCH_NO_DISTANCE 0x0004u /* its distance is NULL, which counts as infinite */
#define MATCH_BOUNDED 0x0100u     /* its exact distance is still to be found */

/* An inner row that a probe has found, and that no test so far has rejected. */
typedef struct Match
{
	const Row *row;    /* NULL if it is still to be read, and may prove invisible */
	BlockNumber block; /* these two are set if it is unread, or was found depth first */
	OffsetNumber offset;
	uint16 flags;
} Match;

typedef struct ScanTuple
{
	ScanState *scan;
	StageClock *clock;
	TupleTableSlot *slot;
	ExprContext *context;
	Oid table;
	RowStore layout; /* of the matches' rows; it holds none itself */
	ExprState *recheck;
	ExprState *rest; /* the filter for a match that is GG_HIT_DECIDED */
	const Primer *primer;

	/* For matches whose rows are unread. */
	Relation index;
	HeapReader *reader;
	bool is_key; /* the scan is index-only, and reads its column */
	EState *key_state;
	IndexInfo *index_info;
} ScanTuple;

extern void scan_tuple_init(ScanTuple *tuple, ScanState *scan, const JoinSpec *spec,
							StageClock *clock);

/* Makes it ready for matches.  `rest` is the filter, less any exact test that kernels decide. */
extern void scan_tuple_attach(ScanTuple *tuple, Relation index, HeapReader *reader, ExprState *rest,
							  const Primer *primer);

extern void scan_tuple_end(ScanTuple *tuple);

/* The part of scan_tuple_load() that reads a row from the heap. */
extern bool scan_tuple_read(ScanTuple *tuple, const Match *match);

/* Loads a match, and resets the expression context.  Returns false if its row proves invisible. */
static inline bool
scan_tuple_load(ScanTuple *tuple, const Match *match)
{
	ResetExprContext(tuple->context);
	tuple->context->ecxt_scantuple = tuple->slot;
	/* A parent that stores the slot's row in another table changes this. */
	tuple->slot->tts_tableOid = tuple->table;
	if (match->row == NULL)
		return scan_tuple_read(tuple, match);
	row_load(&tuple->layout, match->row, tuple->slot);
	return true;
}

static inline bool
scan_tuple_passes(ScanTuple *tuple, ExprState *conditions)
{
	bool passes = true;

	if (conditions != NULL)
		TIMED(tuple->clock, TIME_EXACT, passes = ExecQual(conditions, tuple->context));
	return passes;
}

/* Does the row pass the index conditions, if the match's flags ask for them to be rechecked? */
static inline bool
scan_tuple_passes_recheck(ScanTuple *tuple, uint16 flags)
{
	if (!(flags & HIT_RECHECK) || scan_tuple_passes(tuple, tuple->recheck))
		return true;
	InstrCountFiltered2(tuple->scan, 1);
	return false;
}

/* Does the row pass what the match's flags leave of the filter?  This comes after the recheck. */
static inline bool
scan_tuple_passes_filter(ScanTuple *tuple, uint16 flags)
{
	if (unlikely(flags & (PRIME_INNER | PRIME_OUTER | PRIME_FRESH_INNER)))
		TIMED(tuple->clock, TIME_EXACT, primer_run(tuple->primer, flags, tuple->context));
	if (scan_tuple_passes(tuple, (flags & GG_HIT_DECIDED) ? tuple->rest : tuple->scan->ps.qual))
		return true;
	InstrCountFiltered1(tuple->scan, 1);
	return false;
}

#endif
