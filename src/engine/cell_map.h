/* Building the cell map of kernels/cell_map.h. */
#ifndef GG_ENGINE_CELL_MAP_H
#define GG_ENGINE_CELL_MAP_H

#include "engine/edge_index.h"
#include "kernels/cell_map.h"

/* Returns the most bytes that the map of a polygon takes, without its edge index. */
extern size_t cell_map_bytes(const Polygon *polygon);

/*
 * Builds the map in that many bytes, which are aligned to 64, and returns how many it has used. The
 * caller must put the edge index right after those.  A polygon that a map would not hold for gets
 * one with no tiles.
 */
extern size_t cell_map_build(GgCellMap *map, const Polygon *polygon, const GgEdgeIndex *index);

#endif
