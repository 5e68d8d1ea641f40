#include "engine/grid.h"

#include <string.h>

/* Placing one cell may take so many nodes and blocks.  Beyond that it counts as crossed. */
#define STEPS_A_CELL 256

/* A cell must be so wide for its distance from the origin, that it has many floats. */
#define LEAST_CELL 0x1p-19f

/* In projected coordinates, that may leave a small geometry only so many cells along a side. */
#define COARSEST_SIDE 16

static void
cells_set(GgGeometry *packed, CellRange range, Cell cell)
{
	uint8_t *cells = (uint8_t *) packed + packed->attachment.bytes;

	for (uint32_t row = range.bottom; row <= range.top; row++)
	{
		uint8_t *line = cells + (size_t) row * packed->grid_side / CELLS_A_BYTE;

		for (uint32_t column = range.left; column <= range.right; column++)
			line[column / CELLS_A_BYTE] |= (uint8_t) (cell << column % CELLS_A_BYTE * 2);
	}
}

/* Places a run of unseen cells in one row: like a cell below it, or else by a point of its own. */
static Cell
run_place(const GgGeometry *packed, CellRange run)
{
	uint64_t meet = cases_with(GG_MEET);
	PackedPoint point;
	GgRelateProbe probe = {meet,
						   ~meet,
						   {NO_DISTANCE, NO_DISTANCE},
						   STEPS_A_CELL,
						   .geometries = {(uintptr_t) &point, (uintptr_t) packed}};
	GgVerdict verdict;

	for (uint32_t column = run.left; run.bottom > 0 && column <= run.right; column++)
		if (cell_get(packed, column, run.bottom - 1) != CELL_CROSSED)
			return cell_get(packed, column, run.bottom - 1);
	if (!geometry_pack_point(&point, packed->box.xlo + (run.left + 0.5) / packed->grid_scale_x,
							 packed->box.ylo + (run.bottom + 0.5) / packed->grid_scale_y))
		return CELL_CROSSED;
	verdict = geometries_relate(&probe);
	return verdict == GG_DOUBTFUL ? CELL_CROSSED : verdict == GG_MISS ? CELL_OUTSIDE : CELL_INSIDE;
}

static bool
is_wide_enough(float least, float most, uint32_t side)
{
	return most - least > gg_max(-least, most) * LEAST_CELL * (float) side;
}

/* Returns false if the blocks' boxes are so large that a grid would cost more than it told. */
static bool
crossed_mark(GgGeometry *packed)
{
	int64_t cells_left =
		16 * ((int64_t) packed->grid_side * packed->grid_side + packed->block_count);

	for (uint32_t i = 0; i < packed->block_count && cells_left >= 0; i++)
	{
		CellRange range = cells_of(packed, geometry_block(packed, i)->box);

		cells_set(packed, range, CELL_CROSSED);
		cells_left -= (int64_t) (range.right - range.left + 1) * (range.top - range.bottom + 1);
	}
	return cells_left >= 0;
}

void
grid_build(GgGeometry *packed)
{
	uint32_t side = grid_side_for(packed->block_count);
	GgBox box = packed->box;

	while (side >= COARSEST_SIDE &&
		   !(is_wide_enough(box.xlo, box.xhi, side) && is_wide_enough(box.ylo, box.yhi, side)))
		side /= 2;
	if (side < COARSEST_SIDE || packed->dimension != GG_AREAS)
		return;
	packed->grid_side = side;
	packed->grid_scale_x = (float) side / (box.xhi - box.xlo);
	packed->grid_scale_y = (float) side / (box.yhi - box.ylo);
	memset((char *) packed + packed->attachment.bytes, 0, grid_bytes(packed->block_count));
	if (!crossed_mark(packed))
		packed->grid_side = 0;
	for (uint32_t row = 0; row < packed->grid_side; row++)
		for (uint32_t column = 0; column < side; column++)
		{
			CellRange run = {column, row, column, row};

			if (cell_get(packed, column, row) != CELL_UNSEEN)
				continue;
			while (run.right + 1 < side && cell_get(packed, run.right + 1, row) == CELL_UNSEEN)
				run.right++;
			cells_set(packed, run, run_place(packed, run));
			column = run.right;
		}
}
