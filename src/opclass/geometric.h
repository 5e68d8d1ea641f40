/* What PostgreSQL's four geometric classes share: keys that are a BOX, and a tolerance. */
#ifndef GG_GEOMETRIC_H
#define GG_GEOMETRIC_H

#include "utils/geo_decls.h"

#include "gpugist/opclass.h"

/* EPSILON, and as much again for a box that box_intersect() left inside out by that much. */
#define FUZZ 2.5e-6f

#define FUZZY(relation, flags) relation, flags, FUZZ

extern bool geometric_decode(const GgColumn *column, GgKey key, GgShape *shape);

extern bool geometric_widen(const BOX *box, double widening, GgShape *probe);
extern bool geometric_same_probe(const BOX *box, GgShape *probe);

extern bool geometric_polygon_probe(const GgColumn *column, Datum operand, GgShape *probe);
extern bool geometric_circle_probe(const GgColumn *column, Datum operand, GgShape *probe);

extern bool geometric_point_probe(const GgColumn *column, Datum operand, GgShape *probe);

/* Polygons and circles are ordered by their bounding boxes first. */
extern const GgOperator geometric_rechecked_distances[];

/* Polygons and circles are indexed by their bounding boxes, and leaves get the inner test. */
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
