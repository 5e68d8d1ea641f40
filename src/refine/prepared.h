/*
 * The prepared geometries that one query uses, from batch to batch and in all of a join's
 * partitions.  It knows a value by its stored bytes, which may be a TOAST pointer.  The record is
 * in the image cache if it can be (see shared.h), where it is pinned only while a scan holds it.
 */
#ifndef GG_PREPARED_H
#define GG_PREPARED_H

#include "nodes/pg_list.h"

#include "refine/record.h"

typedef struct PreparedCache PreparedCache;

/* One scan's use of a cache.  What it holds is not dropped. */
typedef struct PreparedHolder
{
	PreparedCache *cache;
	const ValueReader *reader;
	uint64 *built; /* counts the values that are prepared for it */
	bool shares;   /* its values come from rows or parameters, and so may be met again */
	List *held;
} PreparedHolder;

/* Allocates in the current memory context.  It may exceed `limit` bytes by one value. */
extern PreparedCache *prepared_cache_create(Size limit);

/* Finds or prepares a value, and holds it until prepared_release(). */
extern PreparedGeometry prepared_hold(PreparedHolder *holder, Datum value, PreparedForm form);
extern void prepared_release(PreparedHolder *holder);

/* A way back to a value's entry that reads none of its bytes.  Zeroes lead nowhere. */
typedef struct PreparedHint
{
	void *entry;
	uint64 drops; /* the cache's, when it was taken */
} PreparedHint;

/* Returns one for the value that was held last, if any still is. */
extern PreparedHint prepared_hint(const PreparedHolder *holder);

/* Holds that value as prepared_hold() does.  Returns false if it may have left the cache. */
extern bool prepared_hold_again(PreparedHolder *holder, PreparedHint hint,
								PreparedGeometry *prepared);

/* Would prepared_hold() have to add to a cache that is full? */
extern bool prepared_lacks_room(const PreparedHolder *holder, Datum value, PreparedForm form);

/* Does it hold more than its limit? */
extern bool prepared_cache_is_full(const PreparedCache *cache);

/* Drops values that no scan holds; first those that were not used in this round or the last. */
extern void prepared_cache_trim(PreparedCache *cache);

/* Starts a new round, unless the last call had the same `stamp`. */
extern void prepared_cache_age(PreparedCache *cache, uint64 stamp);

#endif
