#include "postgres.h"

#include "common/hashfn.h"

#include "dispatch/attachments.h"
#include "tree/cache.h"

#define MOST_ATTACHED_BYTES (64u << 20) /* in one request, unless its first probe needs more */

typedef struct Place
{
	const GgAttachment *attachment;
	uint32 at; /* among the private ones, or among the shared */
	bool written;
	char status;
} Place;

#define SH_PREFIX places
#define SH_ELEMENT_TYPE Place
#define SH_KEY_TYPE const GgAttachment *
#define SH_KEY attachment
#define SH_HASH_KEY(table, key) murmurhash32((uint32) ((uintptr_t) (key) / GG_ROW_BYTES))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Returns the place in probes[id] that points to its attachment number `which`. */
static uint64 *
attachment_link(const void *probes, uint32 id, uint32 which)
{
	return (uint64 *) ((char *) ((GgRegion *) probes + id) + offsetof(GgRegion, edges)) + which;
}

static void
attachment_place(Attachments *all, const GgAttachment *attachment)
{
	Size *end = attachment->id != 0 ? &all->shared_bytes : &all->private_bytes;
	bool found;
	Place *place = places_insert(all->places, attachment, &found);

	if (found)
		return;
	place->at = (uint32) *end;
	place->written = false;
	*end += attachment->bytes;
	if (attachment->id != 0)
		all->piece_count += (attachment->bytes + GG_PIECE_BYTES - 1) / GG_PIECE_BYTES;
}

Attachments
attachments_lay_out(const JobKindInfo *kind, const GgBox *probes, const uint32 *ids, uint32 *count)
{
	Attachments all = {kind->attachments, places_create(CurrentMemoryContext, 256, NULL)};

	for (uint32 i = 0; i < *count; i++)
	{
		Attachments before = all;

		for (uint32 which = 0; which < all.each; which++)
			if (*attachment_link(probes, ids[i], which) != 0)
				attachment_place(&all, (void *) *attachment_link(probes, ids[i], which));
		if (i > 0 && all.private_bytes + all.shared_bytes > MOST_ATTACHED_BYTES)
		{
			*count = i;
			return before;
		}
	}
	return all;
}

/* Lists the pieces of an attachment that is to lie `at` bytes after the probes' start. */
static NodeSource *
pieces_list(const GgAttachment *attachment, Size at, NodeSource *piece)
{
	for (uint32 done = 0; done < attachment->bytes; done += GG_PIECE_BYTES)
	{
		uint32 bytes = Min(attachment->bytes - done, GG_PIECE_BYTES);

		*piece++ = (NodeSource){.id = attachment->id + done / GG_PIECE_BYTES,
								.offset = cache_offset_of(attachment) + done,
								.first_child = (uint32) ((at + done) / GG_ROW_BYTES),
								.count = (uint16) (bytes / GG_ROW_BYTES),
								.flags = GG_NODE_READY | GG_NODE_LEAF,
								.bytes = bytes};
	}
	return piece;
}

void
attachments_write(const Attachments *attachments, char *probes, uint32 count, Size first,
				  NodeSource *pieces)
{
	for (uint32 i = 0; i < count; i++)
		for (uint32 which = 0; which < attachments->each; which++)
		{
			uint64 *link = attachment_link(probes, i, which);
			const GgAttachment *attachment = (void *) *link;
			Place *place;

			if (attachment == NULL)
				continue;
			place = places_lookup(attachments->places, attachment);
			*link = first + (attachment->id != 0 ? attachments->private_bytes : 0) + place->at;
			if (place->written)
				continue;
			place->written = true;
			if (attachment->id != 0)
				pieces = pieces_list(attachment, *link, pieces);
			else
				memcpy(probes + *link, attachment, attachment->bytes);
		}
	places_destroy(attachments->places);
}
