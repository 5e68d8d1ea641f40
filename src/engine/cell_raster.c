#include "engine/cell_raster.h"

#include <string.h>

#include "engine/order.h"

#define WORD_CELLS 64
#define MOST_LINES (MOST_RASTER_SIDE * GG_LANES)
#define WINDING_BITS 4

/* The ring winds round a cell at most half as often as it crosses its line, which those bits hold.
 */
#define MOST_CROSSINGS 14

/* So many cells of one line.  The bits of their winding numbers lie in a word each. */
typedef struct Cells
{
	uint64_t crossed, winding[WINDING_BITS];
} Cells;

typedef struct Raster
{
	int32_t lines, words;
	uint16_t crossings[MOST_LINES];
	Cells cells[MOST_LINES * MOST_LINES / WORD_CELLS];
} Raster;

static inline double
lesser(double a, double b)
{
	return a < b ? a : b;
}

static inline double
greater(double a, double b)
{
	return a > b ? a : b;
}

static inline int32_t
cell_at(const Raster *raster, double at)
{
	return (int32_t) lesser(greater(at, 0), raster->lines - 1);
}

/* Returns those of a word's cells that lie in this column or beyond it. */
static inline uint64_t
cells_from(int32_t column, int32_t word)
{
	int32_t bit = column - word * WORD_CELLS;

	return bit >= WORD_CELLS ? 0 : UINT64_MAX << (bit < 0 ? 0 : bit);
}

static inline void
winding_add(Cells *cells, uint64_t carry, bool rises)
{
	for (int bit = 0; bit < WINDING_BITS; bit++)
	{
		uint64_t before = cells->winding[bit];

		cells->winding[bit] ^= carry;
		carry &= rises ? before : ~before;
	}
}

/* Where an edge crosses the middle of a line, that cell is crossed; so rounding moves no other. */
static void
edge_draw(Raster *raster, const double *from, const double *to)
{
	bool rises = to[1] > from[1];
	const double *low = rises ? from : to, *high = rises ? to : from;
	bool is_level = high[1] - low[1] < CELL_MARGIN;
	double slope = is_level ? 0 : (high[0] - low[0]) / (high[1] - low[1]);
	int32_t last = cell_at(raster, high[1] + CELL_MARGIN);

	for (int32_t line = cell_at(raster, low[1] - CELL_MARGIN); line <= last; line++)
	{
		double a = low[0] + slope * (greater(line - CELL_MARGIN, low[1]) - low[1]);
		double b = high[0] - slope * (high[1] - lesser(line + 1 + CELL_MARGIN, high[1]));
		int32_t left = cell_at(raster, lesser(a, b) - CELL_MARGIN);
		int32_t end = cell_at(raster, greater(a, b) + CELL_MARGIN) + 1;
		bool crosses = (low[1] <= line + 0.5) & (high[1] > line + 0.5);
		Cells *cells = &raster->cells[line * raster->words];

		raster->crossings[line] += crosses;
		for (int32_t word = 0; word < raster->words; word++)
		{
			cells[word].crossed |= cells_from(left, word) & ~cells_from(end, word);
			winding_add(&cells[word], cells_from(end, word) & (0 - (uint64_t) crosses), rises);
		}
	}
}

/*
 * Puts the two bits of each Cell into the first two words of its winding number.  What an invalid
 * ring winds round twice counts as crossed.
 */
static void
cells_place(Raster *raster)
{
	for (int32_t line = 0; line < raster->lines; line++)
		for (int32_t word = 0; word < raster->words; word++)
		{
			Cells *cells = &raster->cells[line * raster->words + word];
			uint64_t *bits = cells->winding;
			uint64_t any = bits[1] | bits[2] | bits[3], all = bits[1] & bits[2] & bits[3];
			uint64_t unknown =
				raster->crossings[line] > MOST_CROSSINGS ? UINT64_MAX : cells->crossed;
			uint64_t outside = ~bits[0] & ~any, inside = bits[0] & (all | ~any);

			bits[0] = unknown | ~inside;
			bits[1] = unknown | ~outside;
		}
}

/* Returns the tile's Cell, or writes its lines and returns CELL_UNSEEN if they are not all alike.
 */
static Cell
tile_take(const Raster *raster, uint32_t column, uint32_t line, uint32_t *lines)
{
	uint32_t lows[GG_LANES], highs[GG_LANES], any_low = 0, any_high = 0;

	for (uint32_t i = 0; i < GG_LANES; i++)
	{
		const Cells *cells = &raster->cells[(line + i) * raster->words + column / WORD_CELLS];

		any_low |= lows[i] = (uint16_t) (cells->winding[0] >> column % WORD_CELLS);
		any_high |= highs[i] = (uint16_t) (cells->winding[1] >> column % WORD_CELLS);
	}
	if (any_low == 0 || any_high == 0)
		return any_low == 0 ? CELL_INSIDE : CELL_OUTSIDE;
	for (uint32_t i = 0; i < GG_LANES; i++)
		lines[i] = bits_spread(lows[i]) | bits_spread(highs[i]) << 1;
	return CELL_UNSEEN;
}

static void
vertex_in_cells(const GgCellMap *map, const Polygon *polygon, uint32_t number, double *xy)
{
	memcpy(xy, polygon->rings->vertices + (size_t) number * polygon->stride, sizeof(double[2]));
	xy[0] = (xy[0] - map->x) * map->scale_x;
	xy[1] = (xy[1] - map->y) * map->scale_y;
}

uint32_t
cell_raster_fill(GgCellMap *map, const Polygon *polygon)
{
	uint32_t *rows = (uint32_t *) map + (size_t) map->cells_at * GG_LANES, cut_count = 0;
	uint16_t *tiles = (uint16_t *) (map + 1);
	double ends[2][2];
	Raster raster;

	raster.lines = (int32_t) (map->side * GG_LANES);
	raster.words = (raster.lines + WORD_CELLS - 1) / WORD_CELLS;
	memset(raster.crossings, 0, raster.lines * sizeof(uint16_t));
	memset(raster.cells, 0, (size_t) raster.lines * raster.words * sizeof(Cells));
	vertex_in_cells(map, polygon, polygon->rings->count - 1, ends[1]);
	for (uint32_t i = 0; i < polygon->rings->count; i++)
	{
		vertex_in_cells(map, polygon, i, ends[i % 2]);
		edge_draw(&raster, ends[1 - i % 2], ends[i % 2]);
	}
	cells_place(&raster);
	for (uint32_t i = 0; i < map->side * map->side; i++)
	{
		Cell cell = tile_take(&raster, i % map->side * GG_LANES, i / map->side * GG_LANES,
							  rows + (size_t) cut_count * GG_LANES);

		tiles[i] = (uint16_t) (cell != CELL_UNSEEN ? cell : GG_FIRST_CUT_TILE + cut_count++);
	}
	return cut_count;
}
