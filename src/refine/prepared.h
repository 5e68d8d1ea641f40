/*
 * The figures of a join's polygons, kept from batch to batch and shared by its partitions.  A
 * polygon is known by its bytes as they are stored, which for a large one are its TOAST pointer.
 */
#ifndef GG_EDGE_INDEX_CACHE_H
#define GG_EDGE_INDEX_CACHE_H

#include "nodes/pg_list.h"

#include "opclass/predicates.h"

typedef struct FigureCache FigureCache;

/* A scan's use of a cache. */
typedef struct FigureUser
{
	FigureCache *cache;
	const ValueReader *reader;
	uint64 *built; /* counts the figures that are built for it */
	List *held;
} FigureUser;

/* Allocates in the current memory context. */
extern FigureCache *edge_index_cache_create(Size limit);

/* NULL if the value is no polygon that the kernels take.  It lasts until figures_release(). */
extern const GgEdgeIndex *edge_index_find(FigureUser *user, Datum value, int32 *srid);
extern void edge_indexes_release(FigureUser *user);

extern bool edge_index_cache_is_full(const FigureCache *cache);

/* Would figure_find() have to add to a cache that is full? */
extern bool edge_index_lacks_room(const FigureUser *user, Datum value);

/* Drops figures that no scan holds; first those that were not used in this round or the last. */
extern void edge_index_cache_trim(FigureCache *cache);

/* Starts a new round, unless the last one had this number too. */
extern void edge_index_cache_age(FigureCache *cache, uint64 round);

#endif
