/* The parts of packing a geometry that are worth a variant for each vector unit. */
#include <math.h>
#include <string.h>

#include "engine/cpu_loops.h"
#include "engine/geometry.h"

/* Below this, two floats and a tail would not tell all coordinates apart. */
#define SMALLEST_COORDINATE 0x1p-60

/* Polygons whose edges have more blocks near them than this, on average, are not worth checking. */
#define STEPS_A_BLOCK 4096

/* Writes one axis of a block, and its bits of the tails.  Returns false if a number is refused. */
GG_INLINE bool
axis_pack(const double *restrict from, float *restrict high, uint32_t *restrict tails, float *least,
		  float *most)
{
	int refused = 0;
	int32_t low = INT32_MAX, top = INT32_MIN;

	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		double size = fabs(from[lane]);
		uint64_t bits;

		memcpy(&bits, &from[lane], sizeof(bits));
		refused |= (size >= LARGEST_PACKED_LENGTH) | (size != size) |
				   ((size < SMALLEST_COORDINATE) & (size != 0));
		high[lane] = (float) from[lane];
		high[2 * GG_LANES + lane] = (float) (from[lane] - (float) from[lane]);
		tails[lane] = (uint32_t) bits & 0xffffu;
	}
	/* These integers have the order of their floats, and their least and greatest vectorize. */
	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		int32_t bits = (int32_t) gg_float_bits(high[lane]), rank = bits ^ (bits >> 31 & INT32_MAX);

		low = rank < low ? rank : low;
		top = rank > top ? rank : top;
	}
	*least = gg_bits_float((uint32_t) (low ^ (low >> 31 & INT32_MAX)));
	*most = gg_bits_float((uint32_t) (top ^ (top >> 31 & INT32_MAX)));
	*least -= gg_abs(*least) * 0x1p-22f + 0x1p-34f;
	*most += gg_abs(*most) * 0x1p-22f + 0x1p-34f;
	return !refused;
}

GG_INLINE bool
vertices_pack(GgVertexBlock *block, const double *x, const double *y)
{
	uint32_t y_tails[GG_LANES];
	bool sound = axis_pack(x, block->at, block->tails, &block->box.xlo, &block->box.xhi);

	sound &= axis_pack(y, block->at + GG_LANES, y_tails, &block->box.ylo, &block->box.yhi);
	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
		block->tails[lane] |= y_tails[lane] << 16;
	return sound;
}

/*
 * Is each edge of the block certainly apart from all but itself and its two neighbours?  An edge
 * that folds back on its neighbour makes a third touch one of them, unless the ring has no area.
 */
GG_INLINE bool
block_is_simple(const GgGeometry *packed, const GgVertexBlock *block, int32_t *steps)
{
	GgReach reach = reach_of_box(block->box);
	GgDescent descent = descent_make();
	const GgVertexBlock *other;
	uint32_t met = 0;

	while ((other = descent_next(packed, &descent, &reach, steps)) != NULL)
		for (uint32_t lanes = edges_in_box(block, other->box); lanes != 0; lanes &= lanes - 1)
		{
			uint32_t lane = gg_lowest_bit(lanes);

			--*steps;
			met += gg_bit_count(edge_meets_lanes(other, block_vertex(block, lane),
												 block_vertex(block, lane + 1), packed->slack) &
								0xffffu);
		}
	return met == 3 * gg_bit_count(block->lanes);
}

/*
 * Does the ring that starts with this block lie where it should, given that no rings touch?  An
 * outer ring must be in no polygon's interior.  A hole must be in that of its own, but for itself.
 */
GG_INLINE bool
ring_is_in_place(const GgGeometry *packed, const GgVertexBlock *block, int32_t *steps)
{
	GgVertex p = block_vertex(block, 1);
	GgReach reach = reach_of_box((GgBox){p.x, p.y, INFINITY, p.y});
	GgDescent descent = descent_make();
	const GgVertexBlock *other;
	uint32_t all = 0, polygon = 0, shell = 0, near = 0;

	while ((other = descent_next(packed, &descent, &reach, steps)) != NULL)
	{
		uint32_t met = other->ring == block->ring ? 0 : ray_meets_lanes(other, p, packed->slack);
		uint32_t crossings = gg_bit_count(met >> GG_LANES);

		near |= met & 0xffffu;
		all += crossings;
		polygon += other->shell == block->shell ? crossings : 0;
		shell += other->ring == block->shell ? crossings : 0;
	}
	return near == 0 &&
		   (block->ring == block->shell ? all % 2 == 0 : (all & polygon & shell) % 2 != 0);
}

GG_INLINE bool
rings_check(const GgGeometry *packed, uint32_t first)
{
	uint32_t count = packed->block_count;
	uint32_t end = count - first < BLOCKS_A_CHECK ? count : first + BLOCKS_A_CHECK;
	bool has_one_ring = geometry_block(packed, count - 1)->ring == 0;
	int32_t steps = BLOCKS_A_CHECK * STEPS_A_BLOCK;

	for (uint32_t i = first; i < end; i++)
	{
		const GgVertexBlock *block = geometry_block(packed, i);

		if (!block_is_simple(packed, block, &steps) ||
			(!has_one_ring && block->ring == i && !ring_is_in_place(packed, block, &steps)))
			return false;
	}
	return steps >= 0;
}

#define GEOMETRY_LOOPS(target, unit)                                                               \
	target bool unit##_vertices_pack(GgVertexBlock *block, const double *x, const double *y)       \
	{                                                                                              \
		return vertices_pack(block, x, y);                                                         \
	}                                                                                              \
	target bool unit##_rings_check(const GgGeometry *packed, uint32_t first)                       \
	{                                                                                              \
		return rings_check(packed, first);                                                         \
	}

VECTOR_UNITS(GEOMETRY_LOOPS)
