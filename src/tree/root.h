/* What a look at an index's root tells before a search. */
#ifndef GG_ROOT_H
#define GG_ROOT_H

#include "utils/relcache.h"

#include "opclass/opclass.h"

/* Makes a layout ready for images of the index, which must stay open.  False if its columns are too
 * wide. */
extern bool layout_open(Layout *layout, Relation index);

/* Has the column a key there that is GG_SHAPE_WILD, or malformed? */
extern bool root_has_non_finite_key(Relation index, const Layout *layout, int column);

/* In the plane: roughly the share of the index's entries that lie in the window. */
extern double root_share(Relation index, const Layout *layout, GgBox window);

#endif
