/*
 * Prepared geometries: large values in a form that kernels can test, kept from batch to batch and
 * shared by a join's partitions.  A value is known by its stored bytes, which may be a TOAST
 * pointer.
 */
#ifndef GG_PREPARED_H
#define GG_PREPARED_H

#include "nodes/pg_list.h"

#include "opclass/predicates.h"

typedef struct PreparedCache PreparedCache;

typedef enum PreparedForm
{
	FORM_EDGE_INDEX, /* a GgEdgeIndex, to test points against */
	FORM_PACKED      /* a GgGeometry, to test any other against */
} PreparedForm;

typedef struct PreparedGeometry
{
	const void *data; /* NULL if the kernels do not take the value in that form */
	int32 srid;
} PreparedGeometry;

/* One scan's use of a cache.  What it holds is not dropped. */
typedef struct PreparedHolder
{
	PreparedCache *cache;
	const ValueReader *reader;
	uint64 *built; /* counts the values that are prepared for it */
	List *held;
} PreparedHolder;

/* Allocates in the current memory context.  `limit` is in bytes, and may be exceeded by one value.
 */
extern PreparedCache *prepared_cache_create(Size limit);

/* Finds or prepares a value, and holds it until prepared_release(). */
extern PreparedGeometry prepared_hold(PreparedHolder *holder, Datum value, PreparedForm form);
extern void prepared_release(PreparedHolder *holder);

/* Would prepared_hold() have to add to a cache that is full? */
extern bool prepared_lacks_room(const PreparedHolder *holder, Datum value, PreparedForm form);

/* Does it hold more than its limit? */
extern bool prepared_cache_is_full(const PreparedCache *cache);

/* Drops values that no scan holds; first those that were not used in this round or the last. */
extern void prepared_cache_trim(PreparedCache *cache);

/* Starts a new round, unless the last call had the same `stamp`. */
extern void prepared_cache_age(PreparedCache *cache, uint64 stamp);

#endif
