/* Building the grid of kernels/grid.h. */
#ifndef GG_ENGINE_GRID_H
#define GG_ENGINE_GRID_H

#include "engine/geometry.h"
#include "kernels/grid.h"

#define FEWEST_BLOCKS_FOR_A_GRID 16
#define FEWEST_CELLS_A_SIDE 32
#define MOST_CELLS_A_SIDE 256

/* There are 16 to 64 cells for each block, up to the most. */
static inline uint32_t
grid_side_for(size_t blocks)
{
	uint32_t side = FEWEST_CELLS_A_SIDE;

	while (side < MOST_CELLS_A_SIDE && (size_t) side * side <= 16 * blocks)
		side *= 2;
	return blocks < FEWEST_BLOCKS_FOR_A_GRID ? 0 : side;
}

/* Returns the most bytes that the grid of polygons with so many blocks takes. */
static inline size_t
grid_bytes(size_t blocks)
{
	return (size_t) grid_side_for(blocks) * grid_side_for(blocks) / CELLS_A_BYTE;
}

/* Gives polygons that have passed their check a grid, if they are large enough to gain by one. */
extern void grid_build(GgGeometry *packed);

#endif
