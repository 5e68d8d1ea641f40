#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/gist.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fused/verdicts.h"
#include "kernels/join_pairs.h"
#include "refine/packing.h"
#include "search/recheck.h"
#include "table/pairs.h"

static ExprState *
key_state(CustomScanState *node, const FusedSpec *spec, uint32 side)
{
	List *columns = ((CustomScan *) node->ss.ps.plan)->custom_scan_tlist;

	return ExecInitExpr(
		(Expr *) makeVarFromTargetEntry(INDEX_VAR, list_nth(columns, spec->sides[side].key - 1)),
		&node->ss.ps);
}

/* The primer's inner side is the build side.  It finds a call among steps that JIT has not
 * compiled. */
void
judge_open(Judge *judge, CustomScanState *node, const FusedSpec *spec, const Side *sides,
		   ScanCounters *counts)
{
	List *expressions = ((CustomScan *) node->ss.ps.plan)->custom_exprs;
	ListCell *call, *side;

	*judge =
		(Judge){sides,
				node->ss.ps.ps_ExprContext,
				ExecInitQual(list_nth(expressions, FUSED_CONDITIONS), NULL),
				ExecInitQual(list_nth(expressions, FUSED_FILTER), &node->ss.ps),
				ExecInitExpr(list_nth(expressions, FUSED_DISTANCE), &node->ss.ps),
				ExecInitQual(list_nth(expressions, FUSED_INDEX_CONDITIONS), NULL),
				{NIL, key_state(node, spec, GG_BUILD_SIDE), key_state(node, spec, GG_PROBE_SIDE),
				 .count = &counts->priming_calls, .has_own_order = true},
				counts};
	if (spec->test == GG_TEST_NEAREST)
		fmgr_info(spec->function, &judge->operator);
	judge->context->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
	forboth(call, spec->calls, side, spec->call_sides)
		if (spec->test == GG_TEST_GEOMETRY)
			primer_add(&judge->primer, judge->conditions, lfirst_oid(call),
					   lfirst_int(side) == GG_PROBE_SIDE);
}

void
judge_load(const Judge *judge, GgJoinPair pair, bool whole)
{
	TupleTableSlot *scan_tuple = judge->context->ecxt_scantuple;

	ResetExprContext(judge->context);
	ExecStoreVirtualTuple(ExecClearTuple(scan_tuple));
	side_row(&judge->sides[GG_PROBE_SIDE], pair.probe & GG_PLACE, whole, scan_tuple);
	side_row(&judge->sides[GG_BUILD_SIDE], pair.build, whole, scan_tuple);
}

/*
 * For an invalid shape it can matter which is prepared, and PostgreSQL's nested loop has its outer
 * one so.  But a large shape goes before that, as it then stays prepared for its next pair.
 */
static uint32
prepared_side(const Judge *judge)
{
	int searched = judge->sides->spec->searched_side;
	uint32 larger = toast_raw_datum_size(judge_key(judge, GG_BUILD_SIDE)) >
							toast_raw_datum_size(judge_key(judge, GG_PROBE_SIDE))
						? GG_BUILD_SIDE
						: GG_PROBE_SIDE;

	return searched != NO_SIDE && value_is_small(judge_key(judge, larger)) ? (uint32) (1 - searched)
																		   : larger;
}

/*
 * A shape that kernels do not take may be malformed.  Priming may then raise only an error that the
 * call itself would: the LATELY_PREPARED read both shapes of every pair that an index lets through.
 */
static bool
may_prime(const FusedSpec *spec, uint8 kind)
{
	return kind == GG_KEY_BOX || (kind == GG_KEY_OTHER && spec->searched_side != NO_SIDE &&
								  !((spec->required | spec->forbidden) & ~LATELY_PREPARED));
}

/* Two shapes take the code path for a prepared one, as nearly all do in a nested loop. */
static void
pair_prime(const Judge *judge, const uint8 *kinds)
{
	if (judge->primer.calls != NIL && may_prime(judge->sides->spec, kinds[GG_PROBE_SIDE]) &&
		may_prime(judge->sides->spec, kinds[GG_BUILD_SIDE]))
		primer_run(&judge->primer,
				   PRIME_INNER | PRIME_OUTER |
					   (prepared_side(judge) == GG_BUILD_SIDE ? PRIME_INNER_FIRST : 0),
				   judge->context);
}

static GISTENTRY *
entry_convert(Relation index, AttrNumber column, uint16 support, GISTENTRY *entry)
{
	return OidIsValid(index_getprocid(index, column, support))
			   ? (GISTENTRY *) DatumGetPointer(FunctionCall1(
					 index_getprocinfo(index, column, support), PointerGetDatum(entry)))
			   : entry;
}

/* Two empty geometries are equal, but only some versions of PostGIS's index find one by the other.
 */
static bool
empties_meet_in_index(const Judge *judge)
{
	const FusedSpec *spec = judge->sides->spec;
	const Datum *values = judge->context->ecxt_scantuple->tts_values - 1;
	MemoryContext before = MemoryContextSwitchTo(judge->context->ecxt_per_tuple_memory);
	Relation index = index_open(spec->index, AccessShareLock);
	AttrNumber column = (AttrNumber) (spec->index_column + 1);
	Oid subtype = index->rd_opcintype[spec->index_column], own_type;
	int strategy = RTSameStrategyNumber;
	GISTENTRY value, key;
	bool recheck, meet;

	if (OidIsValid(spec->operator))
		get_op_opfamily_properties(spec->operator, index->rd_opfamily[spec->index_column], false,
								   &strategy, &own_type, &subtype);
	gistentryinit(value, values[spec->sides[spec->first_side].key], index, NULL, 0, true);
	gistentryinit(key, entry_convert(index, column, GIST_COMPRESS_PROC, &value)->key, index,
				  any_leaf_page(), FirstOffsetNumber, false);
	meet = DatumGetBool(
		FunctionCall5(index_getprocinfo(index, column, GIST_CONSISTENT_PROC),
					  PointerGetDatum(entry_convert(index, column, GIST_DECOMPRESS_PROC, &key)),
					  values[spec->sides[1 - spec->first_side].key], UInt16GetDatum(strategy),
					  ObjectIdGetDatum(subtype), PointerGetDatum(&recheck)));
	index_close(index, NoLock);
	MemoryContextSwitchTo(before);
	return meet;
}

bool
judge_pair(const Judge *judge, GgJoinPair pair, const uint8 *kinds)
{
	judge_load(judge, pair, pair.probe & GG_TEST_OPEN);
	if (!(pair.probe & GG_TEST_OPEN))
		return ExecQual(judge->filter, judge->context);
	judge->counts->of[COUNT_EXACT_PAIRS]++;
	if (kinds[GG_PROBE_SIDE] == GG_KEY_EMPTY && kinds[GG_BUILD_SIDE] == GG_KEY_EMPTY &&
		judge->sides->spec->test != GG_TEST_SPANS && OidIsValid(judge->sides->spec->index) &&
		!judge->sides->spec->is_unindexed && !empties_meet_in_index(judge))
		return false;
	/* An index goes by a geometry's stored box, which may be stale, where the function need not. */
	if ((kinds[GG_PROBE_SIDE] == GG_KEY_OTHER || kinds[GG_BUILD_SIDE] == GG_KEY_OTHER) &&
		!ExecQual(judge->index_conditions, judge->context))
		return false;
	pair_prime(judge, kinds);
	return ExecQual(judge->conditions, judge->context);
}
