#include "engine/geometry.h"

#include <math.h>
#include <string.h>

#include "engine/asserts.h"
#include "engine/bfs.h"
#include "engine/cpu.h"
#include "engine/grid.h"
#include "engine/image.h"

/* Lines with so many ends in one place that marking them takes more are refused. */
#define MOST_BOUNDARY_STEPS (1 << 21)

_Static_assert(sizeof(GgRelateProbe) == sizeof(GgRegion) &&
				   offsetof(GgRelateProbe, geometries) == offsetof(GgRegion, edges),
			   "a request treats the two alike");
_Static_assert(sizeof(GgGeometry) == GG_ROW_BYTES, "the header is one row");

typedef struct Packer
{
	GgGeometry *packed;
	GgVertexBlock *blocks;
	const Polygon *paths;
	uint32_t shell;
	int32_t *steps; /* that are left for marking boundary points */
	bool sound;

	/* The vertices of the block in the making. */
	uint32_t filled;
	double x[2 * GG_LANES], y[2 * GG_LANES];
} Packer;

static uint32_t
nodes_over(uint32_t count)
{
	return count <= 1 ? 0 : (count + GG_LANES - 1) / GG_LANES;
}

static size_t
packed_bytes(size_t blocks)
{
	size_t bytes = sizeof(GgGeometry) + blocks * sizeof(GgVertexBlock);

	for (uint32_t nodes = nodes_over((uint32_t) blocks); nodes > 0; nodes = nodes_over(nodes))
		bytes += nodes * sizeof(GgBoundsNode);
	return bytes;
}

size_t
geometry_bytes(const Geometry *geometry)
{
	const Polygon *paths = &geometry->paths;
	size_t blocks = 0, bytes;

	if (geometry->dimension == GG_POINTS)
		blocks = ((size_t) paths->ring_count + GG_VERTEX_BLOCK_EDGES - 1) / GG_VERTEX_BLOCK_EDGES;
	else
		for (uint32_t i = 0; i < paths->ring_count; i++)
			blocks += ((size_t) paths->rings[i].count + GG_VERTEX_BLOCK_EDGES - 1) /
					  GG_VERTEX_BLOCK_EDGES;
	bytes = packed_bytes(blocks) + (geometry->dimension == GG_AREAS ? grid_bytes(blocks) : 0);
	return blocks > 0 && bytes <= MOST_GEOMETRY_BYTES ? bytes : 0;
}

typedef struct Point2
{
	double x, y;
} Point2;

static inline Point2
point_read(const Packer *packer, const Ring *path, uint32_t number)
{
	Point2 point;

	memcpy(&point, path->vertices + (size_t) number * packer->paths->stride, sizeof(point));
	return point;
}

static inline bool
points_equal(Point2 a, Point2 b)
{
	return (a.x == b.x) & (a.y == b.y);
}

/* Adding zero makes -0 into 0. */
static inline void
vertex_add(Packer *packer, Point2 point)
{
	uint32_t lane = packer->filled;

	packer->x[lane] = point.x + 0.0;
	packer->y[lane] = point.y + 0.0;
	packer->filled = lane + 1;
}

/* Makes a block of the vertices so far, which give it `count` edges or points. */
static GgVertexBlock *
block_close(Packer *packer, uint32_t count)
{
	GgVertexBlock *block = &packer->blocks[packer->packed->block_count++];
	double *x = packer->x, *y = packer->y;
	Point2 last = {x[packer->filled - 1], y[packer->filled - 1]};

	/* The arrays have room to spare, so that this takes a few vector stores. */
	for (size_t i = 0, filled = packer->filled; i < GG_LANES; i++)
		x[filled + i] = last.x;
	for (size_t i = 0, filled = packer->filled; i < GG_LANES; i++)
		y[filled + i] = last.y;
	packer->sound &= cpu_variants()->vertices_pack(block, x, y);
	block_begin(block, count);
	return block;
}

static void
points_pack(Packer *packer)
{
	const Polygon *paths = packer->paths;

	for (uint32_t i = 0; i < paths->ring_count; i++)
	{
		Point2 point = point_read(packer, &paths->rings[i], 0);

		if (i % GG_VERTEX_BLOCK_EDGES == 0)
		{
			packer->filled = 0;
			vertex_add(packer, point);
		}
		vertex_add(packer, point);
		if (packer->filled == GG_LANES - 1 || i + 1 == paths->ring_count)
			block_close(packer, packer->filled - 1);
	}
}

/* Adds the end of the next edge.  A new block starts with the last two vertices of a full one. */
static inline void
edge_add(Packer *packer, Point2 to)
{
	if (packer->filled == GG_LANES)
	{
		block_close(packer, GG_VERTEX_BLOCK_EDGES);
		memcpy(packer->x, &packer->x[GG_LANES - 2], sizeof(double[2]));
		memcpy(packer->y, &packer->y[GG_LANES - 2], sizeof(double[2]));
		packer->filled = 2;
	}
	vertex_add(packer, to);
}

static inline bool
edge_is_tiny(Point2 from, Point2 to)
{
	return fabs(to.x - from.x) + fabs(to.y - from.y) <= SHORTEST_EDGE;
}

/*
 * Packs a line or a ring of `count` vertices, whose last is not its first again if it is a ring.
 * Returns 1 if it certainly goes round anticlockwise, -1 if clockwise, and else 0.
 */
static int
edges_pack(Packer *packer, const Ring *path, uint32_t count, bool closed)
{
	Point2 start = point_read(packer, path, 0), last = start;
	double area = 0, size = 0;
	bool has_tiny = false;

	packer->filled = 0;
	vertex_add(packer, closed ? point_read(packer, path, count - 1) : start);
	vertex_add(packer, start);
	for (uint32_t i = 1; i < count; i++)
	{
		Point2 point = point_read(packer, path, i);
		double first = (last.x - start.x) * (point.y - start.y);
		double second = (last.y - start.y) * (point.x - start.x);

		if (points_equal(point, last))
			continue;
		has_tiny |= edge_is_tiny(last, point);
		edge_add(packer, point);
		area += first - second;
		size += fabs(first) + fabs(second);
		last = point;
	}
	packer->sound &= packer->filled > 2 && !(closed && (has_tiny || edge_is_tiny(last, start)));
	if (closed)
		edge_add(packer, start);
	block_close(packer, packer->filled - 2);
	/* Millions of terms cannot add up to a rounding error as large as this. */
	return (area > size * 0x1p-28) - (area < -size * 0x1p-28);
}

static void
ring_pack(Packer *packer, const Ring *ring)
{
	uint32_t first = packer->packed->block_count, count = ring->count;
	int way;

	while (count > 1 &&
		   points_equal(point_read(packer, ring, count - 1), point_read(packer, ring, 0)))
		count--;
	way = edges_pack(packer, ring, count, true);
	packer->sound &= way != 0;
	packer->shell = ring->hole ? packer->shell : first;
	for (uint32_t i = first; i < packer->packed->block_count; i++)
	{
		GgVertexBlock *block = &packer->blocks[i];

		block->flags =
			(i == first ? GG_STARTS_PATH : 0) | ((way > 0) != ring->hole ? GG_INTERIOR_LEFT : 0);
		block->ring_y = packer->blocks[first].at[GG_LANES + 1];
		block->ring = first;
		block->shell = packer->shell;
	}
}

static void
line_pack(Packer *packer, const Ring *line)
{
	uint32_t first = packer->packed->block_count;

	edges_pack(packer, line, line->count, false);
	packer->blocks[first].flags = GG_STARTS_PATH;
}

/* Returns the y at which a block's edges start, or end. */
static float
block_y(const GgVertexBlock *block, bool end)
{
	return block->at[GG_LANES + (end ? GG_LANES - 1 : 1)];
}

/* Fills in a node over `count` children from `first` on, each of which has up to `span` blocks. */
static GgBox
node_fill(const Packer *packer, GgBoundsNode *node, uint32_t first, uint32_t count,
		  uint32_t first_block, uint32_t span)
{
	const GgGeometry *packed = packer->packed;
	GgBox whole = UNREACHABLE_BOX;

	*node =
		(GgBoundsNode){.lanes = (1u << count) - 1, .first_child = first, .has_blocks = span == 1};
	for (uint32_t lane = 0; lane < count; lane++)
	{
		uint32_t from = first_block + lane * span;
		const GgVertexBlock *start = &packer->blocks[from];
		const GgVertexBlock *end =
			&packer
				 ->blocks[(from + span < packed->block_count ? from + span : packed->block_count) -
						  1];
		GgBox box = start->box;

		for (const GgVertexBlock *block = start + 1; block <= end; block++)
			box = box_union(box, block->box);
		blocks_set(&node->bounds, lane, box);
		whole = box_union(whole, box);
		node->ends[0][lane] = block_y(start, false);
		node->ends[1][lane] = start->ring_y;
		node->ends[2][lane] = end->ring_y;
		node->ends[3][lane] = block_y(end, true);
	}
	return whole;
}

/* Builds the tree level by level, and completes the header. */
static void
tree_build(const Packer *packer)
{
	GgGeometry *packed = packer->packed;
	uint32_t children = packed->block_count, first_child = 0;
	GgBox box = packer->blocks[0].box;

	for (uint32_t span = 1; children > 1; span *= GG_LANES)
	{
		uint32_t first_node = packed->node_count;

		for (uint32_t done = 0; done < children; done += GG_LANES)
			box = node_fill(packer, (GgBoundsNode *) geometry_node(packed, packed->node_count++),
							first_child + done,
							children - done < GG_LANES ? children - done : GG_LANES, done * span,
							span);
		first_child = first_node;
		children = packed->node_count - first_node;
	}
	packed->box = box;
	packed->slack = box_slack(box);
	packed->attachment.bytes = (uint32_t) packed_bytes(packed->block_count);
}

/*
 * A boundary point of lines is one at which an odd number of them end.  Marks every vertex that
 * lies there, also in the middle of a line.
 */
static void
boundary_mark(const Packer *packer)
{
	const GgGeometry *packed = packer->packed;

	for (uint32_t i = 0; i < 2 * packed->block_count; i++)
	{
		uint32_t number = i / 2, after = number + i % 2;
		GgVertex end = block_vertex(&packer->blocks[number], i % 2 ? GG_LANES - 1 : 1);
		GgReach reach = reach_of_box(edge_box(end, end));
		const GgVertexBlock *block;
		GgDescent descent = descent_make();

		if (after < packed->block_count && !(packer->blocks[after].flags & GG_STARTS_PATH))
			continue;
		while ((block = descent_next(packed, &descent, &reach, packer->steps)) != NULL)
			((GgVertexBlock *) block)->marks ^= vertex_lanes(block, end);
	}
}

bool
geometry_pack(GgGeometry *packed, const Geometry *geometry)
{
	const Polygon *paths = &geometry->paths;
	int32_t steps = MOST_BOUNDARY_STEPS;
	Packer packer; /* whose arrays take long to clear */

	GG_ASSERT(geometry_bytes(geometry) > 0);
	packer.packed = packed;
	packer.blocks = (GgVertexBlock *) (packed + 1);
	packer.paths = paths;
	packer.shell = 0;
	packer.steps = &steps;
	packer.sound = true;
	*packed = (GgGeometry){.dimension = geometry->dimension};
	if (geometry->dimension == GG_POINTS)
		points_pack(&packer);
	else
		for (uint32_t i = 0; i < paths->ring_count; i++)
			(geometry->dimension == GG_LINES ? line_pack : ring_pack)(&packer, &paths->rings[i]);
	if (!packer.sound)
		return false;
	tree_build(&packer);
	GG_ASSERT(packed->attachment.bytes <= geometry_bytes(geometry));
	if (geometry->dimension == GG_LINES)
		boundary_mark(&packer);
	return steps >= 0;
}

bool
geometry_pack_point(PackedPoint *point, double x, double y)
{
	return cpu_variants()->point_pack(point, x + 0.0, y + 0.0);
}

bool
geometry_check(GgGeometry *packed, uint32_t first)
{
	GG_ASSERT(packed->dimension == GG_AREAS && first < packed->block_count);
	return cpu_variants()->rings_check(packed, first);
}

/* A descent passes by the blocks whose boxes it misses, so those are widened too. */
void
geometry_blur(GgGeometry *packed, float tolerance)
{
	Packer packer = {packed, (GgVertexBlock *) (packed + 1)};

	for (uint32_t i = 0; i < packed->block_count; i++)
		packer.blocks[i].box = box_padded(packer.blocks[i].box, tolerance, 0);
	packed->node_count = 0;
	tree_build(&packer);
	packed->slack += tolerance;
}

uint32_t
geometry_near_edges(const GgGeometry *packed, double x, double y, float distance, Edge *edges)
{
	GG_ASSERT(packed->dimension != GG_POINTS);
	return cpu_variants()->near_edges(packed, x, y, distance, edges);
}

/* Returns whether the probe has a hit. */
static bool
probe_run(CpuLoop loop, const GgRelateProbe *probe, GgHit *hit)
{
	const uint32_t id = 0;
	HitList hits = {hit, 0, 1};
	Bfs bfs; /* most of which is for traversals, and takes long to clear */

	bfs.probes = (const GgBox *) probe;
	bfs.ids = &id;
	bfs.id_count = 1;
	bfs.pair_count = bfs.hit_count = 0;
	cpu_variants()->bfs[loop](&bfs, NULL, &hits);
	return hits.count > 0;
}

GgVerdict
geometries_relate(const GgRelateProbe *probe)
{
	GgHit hit;

	if (!probe_run(LOOP_RELATE, probe, &hit))
		return GG_MISS;
	return (hit.entry & GG_HIT_DECIDED) ? GG_CERTAIN : GG_DOUBTFUL;
}

GgBracket
geometries_measure(const GgRelateProbe *probe)
{
	GgHit hit;

	probe_run(LOOP_MEASURE, probe, &hit);
	return hit_bounds(hit);
}
