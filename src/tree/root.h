/*
 * What is read from an index's root page before a search.  Each function may take a share lock on
 * that page, and releases it before it returns.
 */
#ifndef GG_ROOT_H
#define GG_ROOT_H

#include "utils/relcache.h"

#include "opclass/opclass.h"

/*
 * Completes a layout from layout_of_index(), so that images can be built with it.  It allocates in
 * the current memory context, and the index must stay open while the layout is in use.  Returns
 * false if an adapter refuses its column, or the columns are too wide for an image.
 */
extern bool layout_open(Layout *layout, Relation index);

/*
 * Sets up one column, as layout_open() does those of a wide index.  Returns false if its adapter
 * refuses it, or exceeds the API's limits.
 */
extern bool column_open(Layout *layout, Relation index, int place);

/* Does the root have a key in this column that is GG_SHAPE_NON_FINITE, or malformed? */
extern bool root_has_non_finite_key(Relation index, const Layout *layout, int column);

/*
 * Estimates the fraction of an index's entries that lie in each window, and returns their sum.
 * The index must be in the plane.
 */
extern double root_share(Relation index, const Layout *layout, const GgBox *windows, int count);

#endif
