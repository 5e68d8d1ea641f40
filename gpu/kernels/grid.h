/*
 * A *grid* over large packed polygons tells at a glance where most small shapes lie.
 *
 * A cell is *crossed* if the box of a block meets it.  Any other lies wholly inside or outside, as
 * do the cells beside it that are not crossed.  A coordinate's cell is found in float32, but by a
 * function that keeps order.  So two boxes that have no cell in common are certainly apart.
 *
 * The cells follow the geometry's last node, at two bits each.  They are no part of its
 * attachment, so a device has them only within a column image.
 */
#ifndef GG_GRID_H
#define GG_GRID_H

#ifndef __OPENCL_VERSION__
#include "kernels/relate.h"
#endif

typedef enum Cell
{
	CELL_UNSEEN, /* only while the grid is built */
	CELL_OUTSIDE,
	CELL_INSIDE,
	CELL_CROSSED
} Cell;

#define CELLS_A_BYTE 4

GG_INLINE uint32_t
cell_along(float from_start, float scale, uint32_t side)
{
	float cell = gg_max(from_start * scale, 0), last = (float) (side - 1);

	return (uint32_t) (int32_t) (cell < last ? cell : last);
}

typedef struct CellRange
{
	uint32_t left, bottom, right, top;
} CellRange;

GG_INLINE CellRange
cells_of(GG_GLOBAL const GgGeometry *packed, GgBox box)
{
	uint32_t side = packed->grid_side;
	CellRange range = {cell_along(box.xlo - packed->box.xlo, packed->grid_scale_x, side),
					   cell_along(box.ylo - packed->box.ylo, packed->grid_scale_y, side),
					   cell_along(box.xhi - packed->box.xlo, packed->grid_scale_x, side),
					   cell_along(box.yhi - packed->box.ylo, packed->grid_scale_y, side)};

	return range;
}

GG_INLINE Cell
cell_get(GG_GLOBAL const GgGeometry *packed, uint32_t column, uint32_t row)
{
	GG_GLOBAL const uint8_t *cells = (GG_GLOBAL const uint8_t *) packed + packed->attachment.bytes;
	uint32_t number = row * packed->grid_side + column;

	return (Cell) (cells[number / CELLS_A_BYTE] >> number % CELLS_A_BYTE * 2 & CELL_CROSSED);
}

/* Says where a box lies in a geometry.  CELL_CROSSED means that the grid, if any, cannot tell. */
GG_INLINE Cell
grid_place(GG_GLOBAL const GgGeometry *packed, GgBox box)
{
	CellRange range;

	if (packed->grid_side == 0)
		return CELL_CROSSED;
	range = cells_of(packed, box);
	if (range.right > range.left + 1 || range.top > range.bottom + 1)
		return CELL_CROSSED;
	return (Cell) (cell_get(packed, range.left, range.bottom) |
				   cell_get(packed, range.right, range.top) |
				   cell_get(packed, range.left, range.top) |
				   cell_get(packed, range.right, range.bottom));
}

/* Runs a probe of JOB_RELATE that has no distance by the grid of the larger geometry alone. */
GG_INLINE GgVerdict
grid_relate(const GgRelateProbe *probe, GG_GLOBAL const GgGeometry *first,
			GG_GLOBAL const GgGeometry *second)
{
	bool in_first = first->block_count > second->block_count;
	Cell place = in_first ? grid_place(first, second->box) : grid_place(second, first->box);
	uint32_t inside = GG_MEET | GG_INTERIORS_MEET | (in_first ? GG_FIRST_OUT : GG_SECOND_OUT);
	uint32_t facts = place == CELL_INSIDE ? inside : GG_FIRST_OUT | GG_SECOND_OUT;

	return place == CELL_CROSSED ? GG_DOUBTFUL : cases_judge(probe, (uint64_t) 1 << facts);
}

#endif
