/* What a look at an index's root tells before a search. */
#ifndef GG_ROOT_H
#define GG_ROOT_H

#include "opclass/opclass.h"

/* Has it a key that is NaN, infinite or beyond GG_PROBE_LIMIT? */
extern bool root_has_wild_key(Relation index, const GgOpclass *opclass);

/* Roughly the share of the index's entries that lie in the window. */
extern double root_share(Relation index, const GgOpclass *opclass, GgBox window);

#endif
