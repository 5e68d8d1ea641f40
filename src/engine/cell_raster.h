/*
 * The cell map of one ring with few cells, made with a bit for each cell and a line at a time.
 * cell_map.c goes cell by cell and asks the edge index where each enclosed patch lies, which for a
 * small polygon takes five times as long.
 */
#ifndef GG_CELL_RASTER_H
#define GG_CELL_RASTER_H

#include "engine/edge_index.h"
#include "kernels/cell_map.h"

#define MOST_RASTER_SIDE 16u

/* An edge crosses each cell that it comes so near to. */
#define CELL_MARGIN (1.0 / 64)

/*
 * Writes the tiles of a map that has its frame, and the rows of those that are cut.  Returns how
 * many those are.
 */
extern uint32_t cell_raster_fill(GgCellMap *map, const Polygon *polygon);

#endif
