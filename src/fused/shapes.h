/* Images of prepared shapes (kernels/join.h), of a column whose keys are plane_keys_form()'s. */
#ifndef GG_FUSED_SHAPES_H
#define GG_FUSED_SHAPES_H

#include "columns/segment.h"
#include "opclass/predicates.h"

/*
 * Returns a form in the current memory context.  `with_maps` gives the larger polygons, and those
 * that are not valid, a cell map and an edge index.  Those tell only whether a point is in or near.
 */
extern const ColumnForm *shapes_form(const ValueReader *reader, bool with_maps);

#endif
