#include "engine/cell_map.h"

#include <math.h>
#include <string.h>

#include "engine/cell_raster.h"

#define MOST_SIDE 256u
#define VERTICES_OF_ONE_TILE 16u
#define LEAST_CELL 0x1p-36

/* With more than so many cut tiles for each along a side, a map costs more than it tells. */
#define CUT_TILES_A_SIDE 64u
#define CELLS_A_CUT_TILE 128

/* Each placing of a cell tests the edge index.  Beyond so many bytes of that, cells stay crossed.
 */
#define MOST_PLACING_BYTES 0x1p36

typedef struct Tile
{
	uint32_t lines[GG_LANES];
} Tile;

typedef struct Mapper
{
	GgCellMap *map;
	const GgEdgeIndex *index;
	uint16_t *tiles;
	Tile *cut;
	uint32_t cut_count, cut_room;
	int64_t cells_left; /* to mark */
	double placings_left;
} Mapper;

typedef struct Point2
{
	double x, y;
} Point2;

static Point2
vertex_at(const Polygon *polygon, const Ring *ring, uint32_t number)
{
	Point2 point;

	memcpy(&point, ring->vertices + (size_t) number * polygon->stride, sizeof(point));
	return point;
}

static uint32_t
side_of(const Polygon *polygon)
{
	size_t vertices = 0;
	uint32_t side = 1;

	for (uint32_t i = 0; i < polygon->ring_count; i++)
		vertices += polygon->rings[i].count;
	while (side < MOST_SIDE &&
		   (size_t) side * (side > VERTICES_OF_ONE_TILE ? side : VERTICES_OF_ONE_TILE) < vertices)
		side *= 2;
	return side;
}

static uint32_t
head_rows(uint32_t side)
{
	return (sizeof(GgCellMap) + sizeof(uint16_t) * side * side + GG_ROW_BYTES - 1) / GG_ROW_BYTES;
}

static uint32_t
most_cut_tiles(uint32_t side)
{
	return side * (side < CUT_TILES_A_SIDE ? side : CUT_TILES_A_SIDE);
}

size_t
cell_map_bytes(const Polygon *polygon)
{
	uint32_t side = side_of(polygon);

	return (size_t) (head_rows(side) + most_cut_tiles(side)) * GG_ROW_BYTES;
}

/* Lays the cells along an axis, with a little room at either end.  Fails if they are too fine. */
static bool
axis_frame(double least, double most, uint32_t side, float *start, float *scale)
{
	double size = fmax(-least, most), room = (most - least) * 0x1p-16 + size * 0x1p-22;
	double cell = (most - least + 4 * room) / (side * GG_LANES);

	*start = (float) (least - 2 * room);
	*scale = (float) (1 / cell);
	return cell >= size * LEAST_CELL && cell > 0x1p-60;
}

static bool
frame_choose(GgCellMap *map, const Polygon *polygon)
{
	Point2 least = {INFINITY, INFINITY}, most = {-INFINITY, -INFINITY};

	for (const Ring *ring = polygon->rings; ring < polygon->rings + polygon->ring_count; ring++)
		for (uint32_t i = 0; i < ring->count; i++)
		{
			Point2 point = vertex_at(polygon, ring, i);

			least = (Point2){point.x < least.x ? point.x : least.x,
							 point.y < least.y ? point.y : least.y};
			most =
				(Point2){point.x > most.x ? point.x : most.x, point.y > most.y ? point.y : most.y};
		}
	return axis_frame(least.x, most.x, map->side, &map->x, &map->scale_x) &&
		   axis_frame(least.y, most.y, map->side, &map->y, &map->scale_y);
}

static uint32_t
cell_at(const GgCellMap *map, double at)
{
	double last = map->side * GG_LANES - 1;

	return (uint32_t) (at < 0 ? 0 : at < last ? at : last);
}

static void
cell_cross(Mapper *mapper, uint32_t column, uint32_t line)
{
	uint16_t *tile = &mapper->tiles[line / GG_LANES * mapper->map->side + column / GG_LANES];

	if (*tile == CELL_UNSEEN && mapper->cut_count == mapper->cut_room)
		*tile = CELL_CROSSED;
	else if (*tile == CELL_UNSEEN)
	{
		mapper->cut[mapper->cut_count] = (Tile){0};
		*tile = (uint16_t) (GG_FIRST_CUT_TILE + mapper->cut_count++);
	}
	if (*tile >= GG_FIRST_CUT_TILE)
		mapper->cut[*tile - GG_FIRST_CUT_TILE].lines[line % GG_LANES] |= (uint32_t) CELL_CROSSED
																		 << column % GG_LANES * 2;
}

/* Marks the cells near an edge, given in cells.  It goes in pieces no longer than one. */
static void
edge_mark(Mapper *mapper, Point2 from, Point2 to)
{
	const GgCellMap *map = mapper->map;
	uint32_t pieces = 1 + (uint32_t) (fabs(to.x - from.x) + fabs(to.y - from.y));
	Point2 step = {(to.x - from.x) / pieces, (to.y - from.y) / pieces};
	Point2 reach = {fabs(step.x) / 2 + CELL_MARGIN, fabs(step.y) / 2 + CELL_MARGIN};

	mapper->cells_left -= pieces - 1;
	for (uint32_t i = 0; i < pieces; i++)
	{
		Point2 middle = {from.x + step.x * (i + 0.5), from.y + step.y * (i + 0.5)};

		for (uint32_t line = cell_at(map, middle.y - reach.y);
			 line <= cell_at(map, middle.y + reach.y); line++)
			for (uint32_t column = cell_at(map, middle.x - reach.x);
				 column <= cell_at(map, middle.x + reach.x); column++)
				cell_cross(mapper, column, line);
	}
}

static Point2
point_in_cells(const GgCellMap *map, Point2 point)
{
	return (Point2){(point.x - map->x) * map->scale_x, (point.y - map->y) * map->scale_y};
}

static bool
edges_mark(Mapper *mapper, const Polygon *polygon)
{
	for (const Ring *ring = polygon->rings; ring < polygon->rings + polygon->ring_count; ring++)
	{
		Point2 from = point_in_cells(mapper->map, vertex_at(polygon, ring, ring->count - 1));

		for (uint32_t i = 0; i < ring->count && mapper->cells_left >= 0; i++)
		{
			Point2 to = point_in_cells(mapper->map, vertex_at(polygon, ring, i));

			edge_mark(mapper, from, to);
			from = to;
		}
	}
	return mapper->cells_left >= 0;
}

static Cell
cell_state(const Mapper *mapper, uint32_t column, uint32_t line)
{
	uint16_t tile = mapper->tiles[line / GG_LANES * mapper->map->side + column / GG_LANES];

	if (tile < GG_FIRST_CUT_TILE)
		return tile;
	return mapper->cut[tile - GG_FIRST_CUT_TILE].lines[line % GG_LANES] >> column % GG_LANES * 2 &
		   CELL_CROSSED;
}

/* Places a run of unseen cells in one line: like a cell before or below it, or by its own point. */
static Cell
run_place(Mapper *mapper, uint32_t column, uint32_t line, uint32_t length)
{
	const GgCellMap *map = mapper->map;
	GgVerdict verdict;

	if (column > 0 && cell_state(mapper, column - 1, line) != CELL_CROSSED)
		return cell_state(mapper, column - 1, line);
	for (uint32_t i = 0; line > 0 && i < length; i++)
		if (cell_state(mapper, column + i, line - 1) != CELL_CROSSED)
			return cell_state(mapper, column + i, line - 1);
	if (--mapper->placings_left < 0)
		return CELL_CROSSED;
	verdict = edge_index_judge_float64(mapper->index, map->x + (column + 0.5) / map->scale_x,
									   map->y + (line + 0.5) / map->scale_y, NO_DISTANCE);
	return verdict == GG_DOUBTFUL ? CELL_CROSSED : verdict == GG_MISS ? CELL_OUTSIDE : CELL_INSIDE;
}

static void
cut_tile_place(Mapper *mapper, Tile *tile, uint32_t column, uint32_t line)
{
	for (uint32_t i = 0; i < GG_LANES; i++)
		for (uint32_t unseen = ~tile->lines[i]; unseen != 0;)
		{
			uint32_t run = unseen & ~(unseen + (unseen & -unseen));
			Cell cell =
				run_place(mapper, column + gg_lowest_bit(run) / 2, line + i, gg_bit_count(run) / 2);

			tile->lines[i] |= run & 0x55555555u * cell;
			unseen &= ~run;
		}
}

static void
tiles_place(Mapper *mapper)
{
	uint32_t side = mapper->map->side;

	for (uint32_t i = 0; i < side * side; i++)
	{
		uint32_t column = i % side * GG_LANES, line = i / side * GG_LANES;
		uint16_t *tile = &mapper->tiles[i];

		if (*tile == CELL_UNSEEN)
			*tile = run_place(mapper, column, line, GG_LANES);
		else if (*tile >= GG_FIRST_CUT_TILE)
			cut_tile_place(mapper, &mapper->cut[*tile - GG_FIRST_CUT_TILE], column, line);
	}
}

size_t
cell_map_build(GgCellMap *map, const Polygon *polygon, const GgEdgeIndex *index)
{
	uint32_t side = side_of(polygon);
	Mapper mapper = {map,
					 index,
					 (uint16_t *) (map + 1),
					 (Tile *) map + head_rows(side),
					 .cut_room = most_cut_tiles(side),
					 .cells_left = (int64_t) most_cut_tiles(side) * CELLS_A_CUT_TILE,
					 .placings_left = MOST_PLACING_BYTES / index->attachment.bytes};
	bool has_frame;

	memset(map, 0, (size_t) head_rows(side) * GG_ROW_BYTES);
	*map = (GgCellMap){.side = side, .cells_at = head_rows(side)};
	has_frame = polygon->tolerance == 0 && frame_choose(map, polygon);
	if (has_frame && polygon->ring_count == 1 && side <= MOST_RASTER_SIDE)
		map->index_at = map->cells_at + cell_raster_fill(map, polygon);
	else if (has_frame && edges_mark(&mapper, polygon))
	{
		tiles_place(&mapper);
		map->index_at = map->cells_at + mapper.cut_count;
	}
	else
		*map = (GgCellMap){.index_at = 1};
	return (size_t) map->index_at * GG_ROW_BYTES;
}
