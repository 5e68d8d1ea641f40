/*
 * The refinement stage of a scan by distance, where a side has lines or polygons.
 *
 * A key's box says little about the distance to a long line, and the operator takes long over one.
 * So kernels first bound each candidate's distance (kernels/measure.h), and the operator is needed
 * only for a row that may be the next.  From a point, it is then given just the nearest edges.
 */
#ifndef GG_GAUGE_H
#define GG_GAUGE_H

#include "refine/sides.h"
#include "search/search.h"

#define UNMEASURED ((GgBracket){-1, -1})
#define UNBOUNDED ((GgBracket){0, GG_NO_BOUND})

static inline GgRelateProbe
measure_probe(const GgGeometry *first, const GgGeometry *second)
{
	return relate_probe(first, second, (Cases){cases_with(GG_MEET), ~cases_with(GG_MEET)},
						UNMEASURED);
}

typedef struct Gauge Gauge;

/* Allocates in the current memory context.  `function` is the operator's. */
extern Gauge *gauge_create(const SidesOptions *options, Oid function);

/* Returns how many pairs gauge_pairs() may be given. */
extern uint32 gauge_job_room(const Gauge *gauge);

/* As refiner_read_outer().  The operands last until the next call. */
extern Operand *gauge_read_outer(Gauge *gauge, ProbeBatch *probes, uint64 batch, uint64 stamp);

/*
 * Sets the bounds of pairs that have rows, at the places of their hits.  If each probe is likely to
 * be asked for just `wanted` rows, it leaves a pair UNMEASURED once so many are surely nearer. With
 * 0 it measures all.
 */
extern void gauge_pairs(Gauge *gauge, Operand *outer, const HitBatch *hits, const PairBatch *batch,
						uint32 wanted, GgBracket *bounds);

/* Returns the bounds for one inner value, at once. */
extern GgBracket gauge_bound(Gauge *gauge, Operand *outer, Datum inner);

/*
 * Finds the operator's result for a pair with these bounds, without giving it the whole of a shape.
 * Returns false if it cannot.  It allocates in the current memory context.  `row` is where the scan
 * found `inner`.
 */
extern bool gauge_distance(Gauge *gauge, Operand *outer, Datum inner, ItemPointerData row,
						   GgBracket bounds, double *distance);

#endif
