/* From a GiST page to shapes, and to a node image. */
#ifndef GG_PAGE_H
#define GG_PAGE_H

#include "access/itup.h"
#include "storage/bufpage.h"
#include "utils/relcache.h"

#include "opclass/opclass.h"

typedef struct PageImage
{
	const GgBlock *data;
	uint32 count, bytes;
} PageImage;

typedef enum KeyState
{
	KEY_SOUND,
	KEY_NULL,
	KEY_MALFORMED
} KeyState;

/* The columns before this one must not be malformed.  The key may be in the current memory context.
 */
extern KeyState tuple_key(Relation index, IndexTuple tuple, int column, bool leaf, GgKey *key);

/* The same, decoded. */
extern KeyState tuple_shape(Relation index, const Layout *layout, IndexTuple tuple, int column,
							bool leaf, GgShape *shape);

/* In the first column of any of its first `lines` entries. */
extern bool page_has_null_key(Page page, uint32 lines);

/*
 * Takes a copy of a page that is not deleted.  In the plane, NULL keys are left out.  The image
 * lasts until the next call.  False if a key cannot be decoded, or the image would be larger than a
 * cache can hold.
 */
extern bool page_image(Relation index, const Layout *layout, Page page, PageImage *image);

/* A wide leaf's image ends with its tuples, after the offset of each. */
static inline IndexTuple
node_entry_tuple(const GgNode *node, uint32 entry, uint32 rows)
{
	const char *tuples = (const char *) node_image(node) + image_device_bytes(node->count, rows);

	return (IndexTuple) (tuples + ((const uint16 *) tuples)[entry]);
}

#endif
