#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "fmgr.h"

#include "refine/gauge.h"
#include "refine/near_edges.h"

#define PREFETCH_PAIRS 8
#define MOST_HITS_COMPARED 32

#define ROWS_HINTED 2048

/* Under one snapshot a row has one value, and its place is quicker to compare than its bytes. */
typedef struct RowHint
{
	ItemPointerData row;
	PreparedHint hint;
} RowHint;

struct Gauge
{
	Sides sides;
	FmgrInfo operator;
	RowHint hints[ROWS_HINTED];
};

Gauge *
gauge_create(const SidesOptions *options, Oid function)
{
	Gauge *gauge = palloc0(sizeof(Gauge));

	sides_init(&gauge->sides, options);
	fmgr_info(function, &gauge->operator);
	return gauge;
}

uint32
gauge_job_room(const Gauge *gauge)
{
	return pair_job_room(gauge->sides.options.job_bytes);
}

Operand *
gauge_read_outer(Gauge *gauge, ProbeBatch *probes, uint64 batch, uint64 stamp)
{
	prepared_cache_age(gauge->sides.inner.cache, batch);
	return outer_operands_read(&gauge->sides.outer, probes, (InnerForecast){.shapes = true}, stamp);
}

/*
 * Returns false for two points, whose keys bound their distance well, and for what is not packed.
 */
static pg_attribute_always_inline bool
probe_make(Gauge *gauge, Operand *outer, Operand *inner, GgRelateProbe *probe)
{
	const GgGeometry *first, *second;

	if (outer->kind == VALUE_POINT && inner->kind == VALUE_POINT)
		return false;
	sides_begin_pair(&gauge->sides, inner);
	first = sides_pack_inner(&gauge->sides, inner);
	second = first != NULL ? sides_pack_outer(&gauge->sides, outer) : NULL;
	if (second == NULL || outer->srid != inner->srid)
		return false;
	*probe = measure_probe(first, second);
	gauge->sides.options.counts->distances_bounded++;
	return true;
}

/* Which of a batch's pairs are measured in one pass. */
typedef struct Pass
{
	const HitBatch *hits;
	uint32 wanted;
	bool leads; /* those among their probes' first `wanted` hits; else the others that may beat them
				 */
} Pass;

static inline bool
pass_takes(const Pass *pass, const CandidatePair *pair, const GgBracket *bounds)
{
	const HitBatch *hits = pass->hits;
	uint32 nearer = 0;
	bool leads = pass->wanted == 0 || pair->hit < hits->first + pass->wanted ||
				 hits->hits[pair->hit - pass->wanted].probe != pair->probe;

	if (pass->leads || leads)
		return pass->leads == leads;
	for (uint32 hit = pair->hit; hit > hits->first && hits->hits[hit - 1].probe == pair->probe &&
								 pair->hit - hit < MOST_HITS_COMPARED;
		 hit--)
		nearer += bounds[hit - 1].most >= 0 && bounds[hit - 1].most < hits->distances[pair->hit];
	return nearer < pass->wanted;
}

static void
pairs_measure(Gauge *gauge, Operand *outer, const PairBatch *batch, Pass pass, GgBracket *bounds)
{
	const Row *row = NULL;
	Operand inner = {.kind = VALUE_OTHER};

	for (const CandidatePair *pair = batch->pairs; pair < batch->pairs + batch->count; pair++)
	{
		GgRelateProbe probe;

		if (pair + PREFETCH_PAIRS < batch->pairs + batch->count)
		{
			PREFETCH(&outer[pair[PREFETCH_PAIRS].probe]);
			PREFETCH(&pass.hits->hits[pair[PREFETCH_PAIRS].hit]);
			PREFETCH(&pass.hits->distances[pair[PREFETCH_PAIRS].hit]);
			PREFETCH(&bounds[pair[PREFETCH_PAIRS].hit]);
		}
		if (pair->row == NULL || pair->verdict == GG_MISS || !pass_takes(&pass, pair, bounds))
			continue;
		if (pair->row != row)
			sides_read_inner(&gauge->sides, row = pair->row, &inner);
		if (probe_make(gauge, &outer[pair->probe], &inner, &probe))
			job_probe_write(
				pair_job_add_measure(sides_job(&gauge->sides, JOB_MEASURE), &bounds[pair->hit]),
				&probe);
		else
			bounds[pair->hit] = UNBOUNDED;
	}
	sides_flush(&gauge->sides);
}

void
gauge_pairs(Gauge *gauge, Operand *outer, const HitBatch *hits, const PairBatch *batch,
			uint32 wanted, GgBracket *bounds)
{
	if (wanted >= MOST_HITS_COMPARED)
		wanted = 0;
	pairs_measure(gauge, outer, batch, (Pass){hits, wanted, true}, bounds);
	if (wanted > 0)
		pairs_measure(gauge, outer, batch, (Pass){hits, wanted, false}, bounds);
}

GgBracket
gauge_bound(Gauge *gauge, Operand *outer, Datum value)
{
	GgRelateProbe probe;
	GgBracket bounds;
	Operand inner;

	sides_set_inner(&gauge->sides, value, &inner);
	bounds = probe_make(gauge, outer, &inner, &probe) ? geometries_measure(&probe) : UNBOUNDED;
	sides_flush(&gauge->sides);
	return bounds;
}

/* Packs a large inner shape, while no other is held. */
static const GgGeometry *
inner_pack(Gauge *gauge, Operand *inner, ItemPointerData row)
{
	RowHint *known =
		&gauge->hints[murmurhash32(ItemPointerGetBlockNumber(&row) * MaxHeapTuplesPerPage +
								   ItemPointerGetOffsetNumber(&row)) %
					  ROWS_HINTED];
	PreparedGeometry prepared;

	if (known->hint.entry != NULL && ItemPointerEquals(&known->row, &row) &&
		prepared_hold_again(&gauge->sides.inner, known->hint, &prepared))
		return prepared.data;
	sides_pack_inner(&gauge->sides, inner);
	*known = (RowHint){row, prepared_hint(&gauge->sides.inner)};
	return inner->packed;
}

/* A small shape is not worth packing again. */
bool
gauge_distance(Gauge *gauge, Operand *outer, Datum value, ItemPointerData row, GgBracket bounds,
			   double *distance)
{
	Sides *sides = &gauge->sides;
	Operand inner;
	const Operand *point = outer->kind == VALUE_POINT ? outer : &inner;
	bool is_found = true;

	sides_set_inner(sides, value, &inner);
	*distance = 0;
	if (bounds.most > 0)
	{
		if (bounds.least <= 0 || point->kind != VALUE_POINT ||
			(point == outer && value_is_small(value)))
			return false;
		is_found = near_edges_distance(
			sides->inner.reader, &gauge->operator,
			point == outer ? inner_pack(gauge, &inner, row) : sides_pack_outer(sides, outer),
			(ValueSummary){VALUE_POINT, point->srid, point->x, point->y}, bounds.most, distance);
		sides_flush(sides);
	}
	sides->options.counts->distances_shortened += is_found;
	return is_found;
}
