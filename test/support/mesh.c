#include "support/mesh.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/arena.h"
#include "engine/wide_image.h"
#include "support/random.h"

#define ROWS (1 + GG_TRIANGLE_ROWS)
#define MOST_LEVELS 32
#define PAGES_SPLIT_TOGETHER 4 /* as in PostgreSQL's sorted build */
#define CURVE_BITS 20

/* A triangle, or the box of a page on the level below. */
typedef struct Piece
{
	Triangle key;
	uint32_t number;
	double place; /* what it is being sorted by */
} Piece;

typedef struct Tiers
{
	Piece *pieces[MOST_LEVELS];
	uint32_t counts[MOST_LEVELS];
	uint32_t fanout;
} Tiers;

static const GgPart column = {GG_TRIANGLES, .row = 1, .at = sizeof(GgProbeHead) / sizeof(GgBox),
							  .flags = GG_HIT_BY};

static Triangle
pieces_box(const Piece *pieces, uint32_t count)
{
	Triangle box = {{INFINITY, INFINITY, INFINITY, -INFINITY, -INFINITY, -INFINITY}};

	for (uint32_t i = 0; i < count; i++)
		for (uint32_t at = 0; at < GG_TRIANGLE_ROWS; at++)
		{
			box.numbers[at % 3] = lesser(pieces[i].key.numbers[at], box.numbers[at % 3]);
			box.numbers[at % 3 + 3] = gg_max(pieces[i].key.numbers[at], box.numbers[at % 3 + 3]);
			box.numbers[at % 3 + 6] = box.numbers[at % 3 + 3];
		}
	return box;
}

static double
box_extent(Triangle box, int axis)
{
	return (double) box.numbers[axis + 3] - box.numbers[axis];
}

static int
box_widest(Triangle box)
{
	int axis = box_extent(box, 1) > box_extent(box, 0);

	return box_extent(box, 2) > box_extent(box, axis) ? 2 : axis;
}

static double
piece_middle(const Piece *piece, int axis)
{
	Triangle box = pieces_box(piece, 1);

	return box.numbers[axis] + box_extent(box, axis) / 2;
}

static int
place_compare(const void *a, const void *b)
{
	double first = ((const Piece *) a)->place, second = ((const Piece *) b)->place;

	return (first > second) - (first < second);
}

static void
curve_sort(Piece *pieces, uint32_t count)
{
	Triangle all = pieces_box(pieces, count);
	double cell = fmax(box_extent(all, box_widest(all)), 1e-30) / ((1 << CURVE_BITS) - 1);

	for (uint32_t i = 0; i < count; i++)
		for (int axis = 0; axis < 3; axis++)
		{
			uint32_t at = (uint32_t) ((piece_middle(&pieces[i], axis) - all.numbers[axis]) / cell);

			for (int bit = 0; bit < CURVE_BITS; bit++)
				pieces[i].place += ldexp(at >> bit & 1, 3 * bit + axis);
		}
	qsort(pieces, count, sizeof(Piece), place_compare);
}

static void
pages_split(Piece *pieces, uint32_t count, uint32_t fanout)
{
	uint32_t front = (count + fanout - 1) / fanout / 2 * fanout;
	int axis = box_widest(pieces_box(pieces, count));

	if (front == 0)
		return;
	for (uint32_t i = 0; i < count; i++)
		pieces[i].place = piece_middle(&pieces[i], axis);
	qsort(pieces, count, sizeof(Piece), place_compare);
	pages_split(pieces, front, fanout);
	pages_split(pieces + front, count - front, fanout);
}

/* Returns the length of a span of at most `most` items that starts at `first`. */
static uint32_t
span_length(uint32_t count, uint32_t first, uint32_t most)
{
	return count - first < most ? count - first : most;
}

static void
level_add(Tiers *tiers, uint32_t below)
{
	uint32_t count = tiers->counts[below], fanout = tiers->fanout;
	Piece *pieces = tiers->pieces[below];

	for (uint32_t at = 0; at < count; at += PAGES_SPLIT_TOGETHER * fanout)
		pages_split(pieces + at, span_length(count, at, PAGES_SPLIT_TOGETHER * fanout), fanout);
	tiers->pieces[below + 1] = must_alloc(count / fanout + 1, sizeof(Piece));
	for (uint32_t at = 0; at < count; at += fanout)
		tiers->pieces[below + 1][tiers->counts[below + 1]++] =
			(Piece){pieces_box(pieces + at, span_length(count, at, fanout)), at};
}

static void
page_fill(Tree *tree, const Tiers *tiers, uint32_t node, uint32_t level, uint32_t first)
{
	static uint32_t words[GG_MOST_ENTRIES][ROWS];
	static GgTarget targets[GG_MOST_ENTRIES];
	static uint16_t order[GG_MOST_ENTRIES];
	uint32_t count = span_length(tiers->counts[level], first, tiers->fanout);
	uint32_t flags = GG_NODE_READY | (level == 0 ? GG_NODE_LEAF : 0);
	uint32_t children = tree->node_count, bytes = image_device_bytes(count, ROWS);
	GgBlock *image = (GgBlock *) (tree->images + tree->bytes);

	for (uint32_t i = 0; i < count; i++)
	{
		memcpy(words[i] + column.row, &tiers->pieces[level][first + i].key, sizeof(Triangle));
		targets[i] = (GgTarget){tiers->pieces[level][first + i].number, 1};
	}
	wide_image_build(image, &(WideEntries){count, ROWS, 1, &column, words[0], targets}, order);
	tree->nodes[node] = (GgNode){(uintptr_t) image, children, 0, count, flags};
	tree->sources[node] = (NodeSource){node + 1, 0, tree->bytes, children, 0, count, flags, bytes};
	tree->bytes += arena_rounded(bytes);
	tree->node_count += level > 0 ? count : 0;
	for (uint32_t i = 0; level > 0 && i < count; i++)
		page_fill(tree, tiers, children + i, level - 1, image_targets(image, count, ROWS)[i].block);
}

Tree
mesh_tree_build(const Triangle *triangles, uint32_t count, uint32_t fanout)
{
	Tiers tiers = {{must_alloc(count, sizeof(Piece))}, {count}, fanout};
	uint32_t top = 0, pages = 1;
	Tree tree;

	if (fanout < 2)
		abort();
	for (uint32_t i = 0; i < count; i++)
		tiers.pieces[0][i] = (Piece){triangles[i], i};
	curve_sort(tiers.pieces[0], count);
	for (; tiers.counts[top] > fanout; pages += tiers.counts[++top])
		level_add(&tiers, top);
	tree = (Tree){must_alloc(pages, arena_rounded(image_device_bytes(fanout, ROWS))),
				  0,
				  1,
				  top + 1,
				  must_alloc(pages, sizeof(GgNode)),
				  must_alloc(pages, sizeof(NodeSource))};
	page_fill(&tree, &tiers, 0, top, 0);
	for (uint32_t level = 0; level <= top; level++)
		free(tiers.pieces[level]);
	return tree;
}

GgQuery
ray_query(uint32_t nearest)
{
	return (GgQuery){.flags = GG_MESH | (nearest > 0 ? GG_ORDERED : 0),
					 .keep = nearest > 0 ? nearest + 1 : 0,
					 .rows = ROWS,
					 .probe_boxes = RAY_PROBE_BOXES,
					 .order = column};
}

RayProbe
ray_probe(const float origin[3], const float direction[3], float length)
{
	GgRay ray = ray_prepare(origin, direction, length);

	return (RayProbe){{ray_locator(origin, direction, &ray)}, ray};
}
