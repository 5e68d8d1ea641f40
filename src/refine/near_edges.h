/* The distance from a point to a large shape, by giving the operator only the nearest edges. */
#ifndef GG_NEAR_EDGES_H
#define GG_NEAR_EDGES_H

#include "fmgr.h"

#include "opclass/predicates.h"

/*
 * The point must lie off the shape, and within `most` of it.  Returns false if the shape is NULL,
 * or if the result might not have the operator's own bits.  It allocates in the current memory
 * context.
 */
extern bool near_edges_distance(const ValueReader *reader, FmgrInfo *operator,
								const GgGeometry * shape, ValueSummary point, float most,
								double *distance);

#endif
