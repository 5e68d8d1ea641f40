/*
 * Prepared geometries in the image cache, where all sessions find them, and devices page them from.
 *
 * A record is found only by a value that the caller has in hand, so only through a row that it may
 * see.  No later value can have an earlier one's name:
 *
 * - A value that lies within its row is named by its bytes, of which the record has a copy.
 * - A value in a TOAST table never changes.  It is named by its database, that table, its OID
 * there, its sizes, and the xmin of its first chunk.  The OID alone would not do: it can be given
 * out again once the value has been vacuumed away, or its table truncated or dropped.  But the new
 *   value's chunks are then those of another transaction.  As for an index (tree/cache.h), only
 * both of PostgreSQL's 32-bit counters coming round to the same pair could repeat a name.
 */
#ifndef GG_SHARED_H
#define GG_SHARED_H

#include "refine/record.h"
#include "tree/cache.h"

/* Names one form of one value. */
typedef struct RecordName
{
	PageKey key;
	PageVersion version;
} RecordName;

/* Returns a hash of a stored value, which reads only some of a long one. */
extern uint32 value_hash(Datum value);

/* Returns false for a value that is not shared: a small one, or a large one that is not stored. */
extern bool record_name(const ValueReader *reader, Datum value, PreparedForm form,
						RecordName *name);

/* These return a record that is pinned as *image, or NULL; see cache_find() and cache_reserve(). */
extern const Record *shared_find(const RecordName *name, Datum value, Image *image);
extern const Record *shared_build(const RecordName *name, Datum value, const Draft *draft,
								  Image *image);

/*
 * Notes that a record was looked for in vain.  Returns true the second time, the fourth, the eighth
 * and so on, so that a caller builds only what is asked for again, and seldom what does not stay.
 */
extern bool shared_is_missed(const RecordName *name);

#endif
