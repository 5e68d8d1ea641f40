/*
 * Prepared geometries: polygons with their edge indexes, kept from batch to batch and shared by a
 * join's partitions.  A polygon is known by its stored bytes, which for a large one are its TOAST
 * pointer.
 */
#ifndef GG_PREPARED_H
#define GG_PREPARED_H

#include "nodes/pg_list.h"

#include "opclass/predicates.h"

typedef struct PreparedCache PreparedCache;

typedef struct PreparedGeometry
{
	const GgEdgeIndex *edges; /* NULL if the value is no polygon that the kernels take */
	int32 srid;
} PreparedGeometry;

/* One scan's use of a cache.  What it holds is not dropped. */
typedef struct PreparedHolder
{
	PreparedCache *cache;
	const ValueReader *reader;
	uint64 *built; /* counts the edge indexes that are built for it */
	List *held;
} PreparedHolder;

/* Allocates in the current memory context.  `limit` is in bytes, and may be exceeded by one value.
 */
extern PreparedCache *prepared_cache_create(Size limit);

/* Finds or prepares a value, and holds it until prepared_release(). */
extern PreparedGeometry prepared_hold(PreparedHolder *holder, Datum value);
extern void prepared_release(PreparedHolder *holder);

/* Would prepared_hold() have to add to a cache that is full? */
extern bool prepared_lacks_room(const PreparedHolder *holder, Datum value);

/* Drops values that no scan holds; first those that were not used in this round or the last. */
extern void prepared_cache_trim(PreparedCache *cache);

/* Starts a new round, unless the last call had the same `stamp`. */
extern void prepared_cache_age(PreparedCache *cache, uint64 stamp);

#endif
