/* Decodes the keys of a GiST page, and builds the page's image from them. */
#ifndef GG_PAGE_H
#define GG_PAGE_H

#include "access/itup.h"
#include "storage/bufpage.h"
#include "utils/relcache.h"

#include "opclass/opclass.h"

typedef struct PageImage
{
	const GgBlock *data;
	uint32 count; /* of entries */
	uint32 bytes;
} PageImage;

typedef enum KeyState
{
	KEY_SOUND,
	KEY_NULL,
	KEY_MALFORMED
} KeyState;

/*
 * Sets *key to the stored bytes of one column (counted from 0) of an index tuple, after checking
 * that they lie within the tuple.  The earlier columns must be known to be well formed.  The key
 * points into the tuple, or to a copy in the current memory context.
 */
extern KeyState tuple_key(Relation index, IndexTuple tuple, int column, bool leaf, GgKey *key);

/*
 * Like tuple_key(), but decodes the key with its adapter.  *shape is left alone if the column has
 * no adapter, and is empty for an inner key of a set.
 */
extern KeyState tuple_shape(Relation index, const Layout *layout, IndexTuple tuple, int column,
							bool leaf, GgShape *shape);

/* Is the first column NULL in any of the page's first `lines` tuples? */
extern bool page_has_null_key(Page page, uint32 lines);

/*
 * Builds the image of a page, which must be a private copy of one that is not deleted.  In the
 * plane, tuples with a NULL key are left out.  The image lies in a static buffer until the next
 * call.  Returns false if the page is malformed, a key cannot be decoded, or the image would be too
 * large for the cache.
 */
extern bool page_image(Relation index, const Layout *layout, Page page, PageImage *image);

/*
 * Returns the index tuple of an entry in a wide leaf.  Such an image ends with an array of offsets,
 * followed by the tuples.
 */
static inline IndexTuple
node_entry_tuple(const GgNode *node, uint32 entry, uint32 rows)
{
	const char *tuples = (const char *) node_image(node) + image_device_bytes(node->count, rows);

	return (IndexTuple) (tuples + ((const uint16 *) tuples)[entry]);
}

#endif
