/* A cell map places a point as the polygon's edge index does, or not at all. */
#include <math.h>

#include "check.h"
#include "engine/cell_map.h"
#include "engine/vertices.h"

#define MOST_VERTICES 400
#define POINTS 1500

typedef enum Outline
{
	WAVY,
	SCRIBBLED, /* it crosses itself all over */
	COILED,    /* it goes several times round its middle */
	STEPPED,   /* its edges are level or upright */
	OUTLINES
} Outline;

static void
ring_draw(Outline outline, double (*vertices)[2], uint32_t count, double origin)
{
	double turns = (outline == COILED ? 2.0 + random_below(17) : 1) * (random_below(2) ? 1 : -1);

	for (uint32_t i = 0; i < count; i++)
	{
		double angle = 2 * M_PI * turns * i / count, out = 8 + random_unit();

		vertices[i][0] =
			origin + (outline == SCRIBBLED ? 18 * random_unit() - 9 : out * cos(angle));
		vertices[i][1] =
			origin + (outline == SCRIBBLED ? 18 * random_unit() - 9 : out * sin(angle));
		if (outline == STEPPED && i > 0)
			vertices[i][i % 2] = vertices[i - 1][i % 2];
	}
}

/* Returns how many points the map has placed. */
static uint32_t
map_check(const Polygon *polygon, double origin)
{
	GgEdgeIndex *index = must_alloc(edge_index_bytes(polygon), 1);
	GgCellMap *map = must_alloc(cell_map_bytes(polygon), 1);
	uint32_t placed = 0;

	assert_true(edge_index_build(index, polygon));
	assert_true(cell_map_build(map, polygon, index) <= cell_map_bytes(polygon));
	for (uint32_t i = 0; i < POINTS; i++)
	{
		double x = origin + 16 * random_unit() - 8, y = origin + 16 * random_unit() - 8;
		Cell cell = cell_map_place(map, vertex_of(x, y));

		if (cell != CELL_CROSSED)
			assert_int_equal(edge_index_judge_float64(index, x, y, NO_DISTANCE),
							 cell == CELL_INSIDE ? GG_CERTAIN : GG_MISS);
		placed += cell != CELL_CROSSED;
	}
	free(index);
	free(map);
	return placed;
}

static void
maps_agree_with_their_edges(void **state)
{
	double vertices[MOST_VERTICES][2];

	for (uint32_t trial = 0; trial < (small_sizes_only() ? 8 : 400); trial++)
	{
		Outline outline = trial % OUTLINES;
		Ring ring = {(const char *) vertices,
					 20 + random_below(trial % 3 ? 80 : MOST_VERTICES - 20)};
		double origin = trial % 5 == 0 ? 4e6 : 0;
		uint32_t placed;

		ring_draw(outline, vertices, ring.count, origin);
		placed = map_check(&(Polygon){&ring, 1, sizeof(vertices[0])}, origin);
		assert_true(outline != WAVY || placed > POINTS / 2);
	}
}

RUN_TESTS(cmocka_unit_test(maps_agree_with_their_edges))
