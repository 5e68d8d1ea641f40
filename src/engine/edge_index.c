#include "engine/edge_index.h"

#include <math.h>
#include <string.h>

#include "engine/image.h"

#include "engine/asserts.h"

#define SMALLEST_LENGTH 1e-15

/* A lesser rise could underflow a cross product. */
#define LEAST_RISE 1e-100

/* Adding this and taking it away again rounds a local coordinate to a multiple of GRID. */
#define GRID 0x1p-23f
#define GRID_ROUNDER 0x1.8p29

_Static_assert(sizeof(GgRegion) == GG_REGION_BOXES * sizeof(GgBox), "a region is whole boxes");

#define ROWS(type) (sizeof(type) / GG_ROW_BYTES)

/* A subtree, as its parent sees it. */
typedef struct Piece
{
	GgBox box;
	double from_y, to_y;
	GgLink link;
} Piece;

typedef struct Builder
{
	GgEdgeIndex *index;
	const Polygon *polygon;
	uint32_t rows; /* taken */
	uint32_t ring, part;
} Builder;

typedef Piece (*PieceMake)(Builder *builder, uint32_t number);

static inline void
vertex_read(const Polygon *polygon, const Ring *ring, uint32_t number, double *xy)
{
	memcpy(xy, ring->vertices + (size_t) (number < ring->count ? number : 0) * polygon->stride,
		   sizeof(double[2]));
}

static uint32_t
ring_edge_blocks(const Ring *ring)
{
	return (ring->count + GG_BLOCK_EDGES - 1) / GG_BLOCK_EDGES;
}

/* Returns how many leaves lie under each child but the last, in a tree over `count` leaves. */
static uint32_t
tree_span(uint32_t count)
{
	uint32_t span = 1;

	while (span * GG_LANES < count)
		span *= GG_LANES;
	return span;
}

static size_t
tree_rows(uint32_t count)
{
	uint32_t span = tree_span(count);

	return count <= 1 ? 0
					  : ROWS(GgChains) + count / span * tree_rows(span) + tree_rows(count % span);
}

size_t
edge_index_bytes(const Polygon *polygon)
{
	size_t rows = ROWS(GgEdgeIndex) + tree_rows(polygon->ring_count) + 1;

	for (uint32_t i = 0; i < polygon->ring_count; i++)
		rows += ring_edge_blocks(&polygon->rings[i]) * ROWS(GgEdgeBlock) +
				tree_rows(ring_edge_blocks(&polygon->rings[i]));
	return rows * GG_ROW_BYTES < MOST_EDGE_INDEX_BYTES ? 2 * rows * GG_ROW_BYTES : 0;
}

/* Stores a local coordinate as a multiple of GRID, which it returns, and a remainder. */
static inline float
value_store(const GgEdgeIndex *index, float *to, double local)
{
	double coarse = local + GRID_ROUNDER - GRID_ROUNDER;

	to[index->attachment.bytes / sizeof(float)] = (float) (local - coarse);
	return *to = (float) coarse;
}

static Piece
edge_block_make(Builder *builder, uint32_t number)
{
	GgEdgeIndex *index = builder->index;
	float *at = ((GgEdgeBlock *) (index + builder->rows))->at;
	Piece piece = {UNREACHABLE_BOX, .link = {2 * builder->rows + 1, GG_IN_RING}};

	builder->rows += ROWS(GgEdgeBlock);
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		double xy[2];
		float x, y;

		vertex_read(builder->polygon, &builder->polygon->rings[builder->ring],
					number * GG_BLOCK_EDGES + lane, xy);
		piece.to_y = (xy[1] - index->y) * index->scale;
		piece.from_y = lane == 0 ? piece.to_y : piece.from_y;
		x = value_store(index, &at[lane], (xy[0] - index->x) * index->scale);
		y = value_store(index, &at[GG_LANES + lane], piece.to_y);
		piece.box = box_union(piece.box, (GgBox){x - GRID, y - GRID, x + GRID, y + GRID});
	}
	return piece;
}

/*
 * Builds the tree over `count` pieces from `first` on.  The links to its inner nodes are given
 * `ring`.
 */
static Piece
tree_make(Builder *builder, PieceMake make, uint32_t first, uint32_t count, uint32_t ring)
{
	GgChains *chains = (GgChains *) (builder->index + builder->rows);
	Piece whole = {UNREACHABLE_BOX, .link = {2 * builder->rows, ring}};
	uint32_t span = tree_span(count);

	if (count == 1)
		return make(builder, first);
	builder->rows += ROWS(GgChains);
	for (uint32_t lane = 0, done = 0; lane < GG_LANES; lane++, done += span)
	{
		Piece piece = {UNREACHABLE_BOX};

		if (done < count)
		{
			piece = tree_make(builder, make, first + done,
							  count - done < span ? count - done : span, ring);
			whole.box = box_union(whole.box, piece.box);
			whole.from_y = lane == 0 ? piece.from_y : whole.from_y;
			whole.to_y = piece.to_y;
		}
		blocks_set(&chains->bounds, lane, piece.box);
		value_store(builder->index, &chains->from_y[lane], piece.from_y);
		value_store(builder->index, &chains->to_y[lane], piece.to_y);
		chains->links[lane] = piece.link;
	}
	return whole;
}

/*
 * Builds the tree of one ring.  A closed ring winds round no point outside its box, so it is given
 * equal ends.
 */
static Piece
ring_make(Builder *builder, uint32_t number)
{
	const Ring *ring = &builder->polygon->rings[number];
	Piece piece;

	builder->ring = number;
	builder->part += !ring->hole;
	piece = tree_make(builder, edge_block_make, 0, ring_edge_blocks(ring), GG_IN_RING);
	piece.from_y = piece.to_y = 0;
	piece.link.ring = 2 * builder->part + (ring->hole ? GG_HOLE : 0);
	return piece;
}

/*
 * Widens `extent` to take in the ring; it holds the greatest x, y, -x and -y.  Returns false if the
 * ring is refused.
 */
static bool
ring_survey(const Polygon *polygon, const Ring *ring, double *extent)
{
	bool sound = ring->count > 0;
	double before[2] = {0}, xy[2];

	if (sound)
		vertex_read(polygon, ring, ring->count - 1, before);
	for (uint32_t i = 0; i < ring->count; i++)
	{
		double width, rise;

		vertex_read(polygon, ring, i, xy);
		width = fabs(xy[0] - before[0]);
		rise = fabs(xy[1] - before[1]);
		sound &= (fabs(xy[0]) < LARGEST_LENGTH) & (fabs(xy[1]) < LARGEST_LENGTH) &
				 ((rise == 0) | ((rise > LEAST_RISE) & (width + rise > SHORTEST_EDGE)));
		for (int axis = 0; axis < 2; axis++)
		{
			extent[axis] = xy[axis] > extent[axis] ? xy[axis] : extent[axis];
			extent[2 + axis] = -xy[axis] > extent[2 + axis] ? -xy[axis] : extent[2 + axis];
			before[axis] = xy[axis];
		}
	}
	return sound;
}

bool
edge_index_build(GgEdgeIndex *index, const Polygon *polygon)
{
	double extent[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
	Builder builder = {index, polygon, ROWS(GgEdgeIndex)};
	size_t bytes = edge_index_bytes(polygon) / 2;
	double reach, scale;
	float x, y;
	int exponent;

	for (uint32_t i = 0; i < polygon->ring_count; i++)
		if (!ring_survey(polygon, &polygon->rings[i], extent))
			return false;
	x = (float) ((extent[0] - extent[2]) / 2);
	y = (float) ((extent[1] - extent[3]) / 2);
	reach = fmax(fmax(extent[0] - x, extent[2] + x), fmax(extent[1] - y, extent[3] + y));
	if (!(reach > SMALLEST_LENGTH))
		return false;
	frexp(reach, &exponent);
	scale = ldexp(1, -exponent);

	memset(index, 0, 2 * bytes);
	/* Twice what is needed, so that their own rounding does not matter. */
	*index = (GgEdgeIndex){
		{.bytes = (uint32_t) bytes},
		x,
		y,
		(float) scale,
		.slack =
			(float) ((2 * polygon->tolerance + (fabsf(x) + fabsf(y) + reach) * 0x1p-48) * scale),
		.area_slack = (float) (2 * polygon->tolerance * scale * scale),
	};
	index->root = tree_make(&builder, ring_make, 0, polygon->ring_count, GG_RINGS).link;
	GG_ASSERT((size_t) builder.rows * GG_ROW_BYTES < bytes);
	return true;
}

/*
 * The middle moves by `off` when it is rounded.  Each square is then right to 4 float steps, and
 * the radii are given 16 each; the last term stands in for that where squares underflow.
 */
void
circle_region(GgRegion *region, double x, double y, double radius)
{
	double off = fabs(x - (float) x) + fabs(y - (float) y);
	double inner = fmax(radius - off, 0) * (1 - 0x1p-20), outer = (radius + off) * (1 + 0x1p-20);

	region->x = (float) x;
	region->y = (float) y;
	region->inner = (float) (inner * inner - 0x1p-120);
	region->outer = (float) (outer * outer + 0x1p-120);
	region->edges = 0;
	region->kind = radius >= 0 && radius + off < LARGEST_LENGTH ? GG_CIRCLE : GG_ANY_SHAPE;
}

void
polygon_region(GgRegion *region, const GgEdgeIndex *index, double distance)
{
	region->edges = (uintptr_t) index;
	region->distance = distance < 0 ? -1 : (float) (distance * index->scale);
	region->kind = GG_POLYGON;
}

void
refine_probe_make(GgRegion *region, const GgEdgeIndex *index, double x, double y, double distance)
{
	float local_x = (float) ((x - index->x) * index->scale);
	float local_y = (float) ((y - index->y) * index->scale);

	*region = (GgRegion){{local_x, local_y, local_x, local_y}};
	polygon_region(region, index, distance);
}

/* Both squares are right to a few float64 steps, as is any way to work out the distance. */
GgVerdict
circle_judge_float64(double dx, double dy, double radius)
{
	double square = dx * dx + dy * dy;

	if (!(radius > SMALLEST_LENGTH && radius < LARGEST_LENGTH &&
		  square < LARGEST_LENGTH * LARGEST_LENGTH))
		return GG_DOUBTFUL;
	return square < radius * radius * (1 - 0x1p-47)   ? GG_CERTAIN
		   : square > radius * radius * (1 + 0x1p-47) ? GG_MISS
													  : GG_DOUBTFUL;
}
