/*
 * What the adapters of PostgreSQL's four geometric operator classes share.  Their keys are BOXes,
 * and their operators compare with a tolerance.
 */
#ifndef GG_GEOMETRIC_H
#define GG_GEOMETRIC_H

#include "utils/geo_decls.h"

#include "gpugist/opclass.h"

/*
 * Probes are widened by this much.  It covers EPSILON twice, because box_intersect() can return a
 * box whose low corner exceeds its high one by EPSILON.
 */
#define FUZZ 2.5e-6f

#define FUZZY(relation, flags) relation, flags, FUZZ

/* This is GgOpclass.decode for a BOX key. */
extern bool geometric_decode(const GgColumn *column, GgKey key, GgShape *shape);

/* Makes a probe of a box, widened on each side.  Returns false if it is out of range. */
extern bool geometric_widen(const BOX *box, double widening, GgShape *probe);

/* Makes the probe for ~=.  Returns false if it must be left to the stock scan. */
extern bool geometric_same_probe(const BOX *box, GgShape *probe);

/* These are GgOperator.probe functions.  Only the point's probe is not widened. */
extern bool geometric_polygon_probe(const GgColumn *column, Datum operand, GgShape *probe);
extern bool geometric_circle_probe(const GgColumn *column, Datum operand, GgShape *probe);
extern bool geometric_point_probe(const GgColumn *column, Datum operand, GgShape *probe);

/* Polygons and circles are ordered by the distance of their bounding boxes, and then rechecked. */
extern const GgOperator geometric_rechecked_distances[];

/*
 * Polygons and circles are indexed by their bounding boxes, and their consistent functions test a
 * leaf key in the same way as an inner key.
 */
#define BOUNDING_BOX_OPERATORS(probe_function)                                                     \
	{RTOverlapStrategyNumber, FUZZY(GG_OVERLAPS, 0), .recheck = true, .probe = (probe_function)},  \
		{RTContainedByStrategyNumber, FUZZY(GG_OVERLAPS, 0), .recheck = true,                      \
		 .probe = (probe_function)},                                                               \
		{RTContainsStrategyNumber, FUZZY(GG_CONTAINS, 0), .recheck = true,                         \
		 .probe = (probe_function)},                                                               \
	{                                                                                              \
		RTSameStrategyNumber, FUZZY(GG_CONTAINS, 0), .recheck = true, .probe = (probe_function)    \
	}

#endif
