/*
 * A *cell map* over a polygon places most points without a look at its edges.
 *
 * The polygon's box is cut into square numbers of *tiles*, and a tile that an edge comes near into
 * 16 by 16 cells.  A cell is crossed if an edge comes within 1/64 of a cell of it.  Any other lies
 * wholly inside or outside.  There are at most 4,096 cells along a side, and each is at least 2^-36
 * of the largest coordinate wide.  So a point's place is found to within 1/500 of a cell.
 */
#ifndef GG_CELL_MAP_H
#define GG_CELL_MAP_H

#ifndef __OPENCL_VERSION__
#include "kernels/edge_index.h"
#include "kernels/grid.h"
#endif

/* A tile below this is a Cell.  Any other is that much more than the number of its row of cells. */
#define GG_FIRST_CUT_TILE 4u

/*
 * The header.  The tiles follow it, as 16-bit numbers.  The rest lies so many rows of 64 bytes on:
 * a row for each tile that is cut, with a word for each line of cells; and the edge index.
 */
typedef struct GgCellMap
{
	float x, y, scale_x, scale_y; /* cell = (true - this) * scale */
	uint32_t side;                /* in tiles; 0 if there is only the edge index */
	uint32_t cells_at, index_at;
	uint32_t unused;
} GgCellMap;

GG_INLINE GG_GLOBAL const GgEdgeIndex *
cell_map_index(GG_GLOBAL const GgCellMap *map)
{
	return ROW(GgEdgeIndex, map, map->index_at);
}

/* Where a point lies.  `on_map` is all ones; or for a point beyond the map, all three are 0. */
typedef struct GgCellPlace
{
	uint32_t column, line, on_map;
} GgCellPlace;

GG_INLINE GgCellPlace
cell_find(GgCellMap map, GgVertex point)
{
	float x = ((point.x - map.x) + point.x_low) * map.scale_x;
	float y = ((point.y - map.y) + point.y_low) * map.scale_y;
	float end = (float) (int32_t) (map.side * GG_LANES);
	uint32_t on_map = 0u - ((x >= 0.0f) & (y >= 0.0f) & (x < end) & (y < end));
	GgCellPlace place = {(uint32_t) (int32_t) gg_bits_float(gg_float_bits(x) & on_map),
						 (uint32_t) (int32_t) gg_bits_float(gg_float_bits(y) & on_map), on_map};

	return place;
}

GG_INLINE uint32_t
cell_tile(GgCellMap map, GgCellPlace place)
{
	return place.line / GG_LANES * map.side + place.column / GG_LANES;
}

/* Which word of the map has a cell.  For a tile that is not cut, it is one that is read in vain. */
typedef struct GgCellWord
{
	uint32_t at, tile;
} GgCellWord;

/* These have no branch, as none could be predicted. */
GG_INLINE GgCellWord
cell_word(GG_GLOBAL const GgCellMap *map, GgCellPlace place)
{
	uint32_t tile = ((GG_GLOBAL const uint16_t *) (map + 1))[cell_tile(*map, place)];
	uint32_t row = (map->cells_at + tile - GG_FIRST_CUT_TILE) & (0u - (tile >= GG_FIRST_CUT_TILE));
	GgCellWord word = {row * GG_LANES + place.line % GG_LANES, tile};

	return word;
}

GG_INLINE Cell
cell_read(GG_GLOBAL const GgCellMap *map, GgCellPlace place, GgCellWord word)
{
	uint32_t is_cut = 0u - (word.tile >= GG_FIRST_CUT_TILE);
	uint32_t cell = ((GG_GLOBAL const uint32_t *) map)[word.at] >> place.column % GG_LANES * 2;

	return (Cell) (((cell & is_cut) | (word.tile & ~is_cut) | ~place.on_map) & CELL_CROSSED);
}

GG_INLINE Cell
cell_map_place(GG_GLOBAL const GgCellMap *map, GgVertex point)
{
	GgCellPlace place = cell_find(*map, point);

	return cell_read(map, place, cell_word(map, place));
}

/*
 * Judges a point as edge_index_locate() does.  Its two floats are within 2^-47 of its coordinates,
 * and the box that is tested is that much wider.
 */
GG_INLINE GgVerdict
edge_index_judge_vertex(GG_GLOBAL const GgEdgeIndex *index, GgVertex point, float distance)
{
	float x = ((point.x - index->x) + point.x_low) * index->scale;
	float y = ((point.y - index->y) + point.y_low) * index->scale;
	float off = (gg_abs(point.x) + gg_abs(point.y)) * 0x1p-46f * index->scale;
	GgLocalBox local_box;

	return local_box_make(&local_box, index, x - off, y - off, x + off, y + off,
						  distance < 0.0f ? -1.0f : distance * index->scale)
			   ? edge_index_locate(index, &local_box)
			   : GG_DOUBTFUL;
}

#endif
