/* A GiST index as a TreeSource: a scan's view of it, with the checks of keys and of visibility. */
#ifndef GG_GIST_SOURCE_H
#define GG_GIST_SOURCE_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "common/counters.h"
#include "opclass/opclass.h"
#include "opclass/predicates.h"
#include "tree/source.h"

typedef struct GistSourceOptions
{
	Relation index, heap;
	const Layout *layout;
	Snapshot snapshot;
	Size image_bytes, table_bytes; /* the budgets for private images and for the node table */
	uint32 watched_flags;          /* of entries that count as special keys */
	KeyFits key_fits;              /* NULL unless keys must be checked before they decide a pair */
	bool marks_leaves;             /* see TreeSource */
	ScanCounters *counts;
} GistSourceOptions;

/* Allocates in the current memory context.  The relations must stay open until its end(). */
extern TreeSource *gist_source_create(const GistSourceOptions *options);

#endif
