/* From a GiST page to a node image. */
#ifndef GG_PAGE_H
#define GG_PAGE_H

#include "storage/bufpage.h"

#include "engine/image.h"
#include "opclass/opclass.h"

/*
 * Copies out the entries of a page that is locked and not deleted.  NULL keys match no operator and
 * are left out; LP_DEAD ones stay, as a standby may not trust that mark.  The result lasts until
 * the next call.
 */
extern const ImageEntries *page_decode(Relation index, const GgOpclass *opclass, Page page);

/* The image of such entries.  It too lasts until the next call. */
extern const GgBlock *page_image(const ImageEntries *entries);

#endif
