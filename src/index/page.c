#include "postgres.h"

#include <math.h>

#include "access/gist_private.h"
#include "access/itup.h"
#include "utils/rel.h"

#include "index/page.h"

#define MOST_ENTRIES MaxIndexTuplesPerPage
#define MOST_ENTRY_BYTES (sizeof(GgBox) + sizeof(GgTarget) + GG_MOST_KEY_BYTES)

const ImageEntries *
page_decode(Relation index, const GgOpclass *opclass, Page page)
{
	static GgBox boxes[MOST_ENTRIES];
	static GgTarget targets[MOST_ENTRIES];
	static double keys[MOST_ENTRIES * GG_MOST_KEY_BYTES / sizeof(double)];
	static ImageEntries entries = {.boxes = boxes, .targets = targets, .keys = (char *) keys};
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	uint32 key_size = opclass_kept_key_size(opclass);
	uint32 count = 0;

	if (last > Min(MOST_ENTRIES, GG_MOST_ENTRIES))
		ereport(
			ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" has a page with %d entries", RelationGetRelationName(index), last),
			errhint("Please REINDEX it."));

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		IndexTuple tuple = (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));
		const char *key = (char *) tuple + IndexInfoFindDataOffset(tuple->t_info);

		if (!GistPageIsLeaf(page) && GistTupleIsInvalid(tuple))
			boxes[count] = (GgBox){-INFINITY, -INFINITY, INFINITY, INFINITY};
		else if (IndexTupleHasNulls(tuple) &&
				 att_isnull(0, (bits8 *) tuple + sizeof(IndexTupleData)))
			continue;
		else
		{
			boxes[count] = opclass->key_box(key);
			memcpy((char *) keys + (size_t) count * key_size, key, key_size);
		}
		targets[count++] = (GgTarget){ItemPointerGetBlockNumberNoCheck(&tuple->t_tid),
									  ItemPointerGetOffsetNumberNoCheck(&tuple->t_tid)};
	}
	entries.count = count;
	/* Only leaf keys are ever tested exactly. */
	entries.key_size = GistPageIsLeaf(page) ? key_size : 0;
	return &entries;
}

const GgBlock *
page_image(const ImageEntries *entries)
{
	static GgBlock image[MOST_ENTRIES * MOST_ENTRY_BYTES / sizeof(GgBlock) + GG_LANES];

	image_build(image, entries);
	return image;
}
