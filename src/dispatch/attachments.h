/* Placing the attachments of one request's probes, each once, after those probes. */
#ifndef GG_ATTACHMENTS_H
#define GG_ATTACHMENTS_H

#include "service/protocol.h"

typedef struct Attachments
{
	uint32 each; /* links in a probe */
	struct places_hash *places;

	Size private_bytes, shared_bytes;
	uint32 piece_count;
} Attachments;

/*
 * Gives the attachments of these probes their places, in the current memory context.  Lowers *count
 * if they are too large for one request, but never to 0.
 */
extern Attachments attachments_lay_out(const JobKindInfo *kind, const GgBox *probes,
									   const uint32 *ids, uint32 *count);

/*
 * Points the request's copies of the probes at those places, which start `first` bytes after them.
 * It writes the private attachments there, and lists the pieces of the shared ones.  This frees
 * the layout.
 */
extern void attachments_write(const Attachments *attachments, char *probes, uint32 count,
							  Size first, NodeSource *pieces);

#endif
