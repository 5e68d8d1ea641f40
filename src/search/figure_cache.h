/*
 * The figures of one scan's polygons, kept from batch to batch.  A polygon is known by its bytes as
 * they are stored, which for a large one are only its TOAST pointer.
 */
#ifndef GG_FIGURE_CACHE_H
#define GG_FIGURE_CACHE_H

#include "opclass/exact.h"

typedef struct FigureCache FigureCache;

/* Allocates in the current memory context, and counts the figures that it builds in *built. */
extern FigureCache *figure_cache_create(const ValueReader *reader, Size limit, uint64 *built);

/* NULL if the value is no polygon that the kernels take.  It lasts until the next trim. */
extern const GgFigure *figure_find(FigureCache *cache, Datum value, int32 *srid);

/* It grows beyond its limit by one figure at most, if it is trimmed whenever it is full. */
extern bool figure_cache_is_full(const FigureCache *cache);
extern void figure_cache_trim(FigureCache *cache);

/* The figures that were not used in the batch before this one are the first to go. */
extern void figure_cache_age(FigureCache *cache);

#endif
