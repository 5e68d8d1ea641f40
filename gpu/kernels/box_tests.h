/*
 * The tests of boxes in the plane.
 *
 * Traversal needs one test only: does a key *reach* four limits, lying at or below the two upper
 * ones with its low corner and at or above the two lower ones with its high corner?  Overlap and
 * containment differ just in the limits.  A leaf entry that reaches is then judged on its own.
 */
#ifndef GG_BOX_TESTS_H
#define GG_BOX_TESTS_H

#ifndef __OPENCL_VERSION__
#include "kernels/query.h"
#endif

/* What an approximate test says of an entry.  A doubtful one needs a recheck. */
typedef enum GgVerdict
{
	GG_MISS,
	GG_DOUBTFUL,
	GG_CERTAIN
} GgVerdict;

/* Maps the middle of a probe to a cell of a square grid, 2^GG_CURVE_BITS cells in all. */
typedef struct GgFrame
{
	float x, y, xscale, yscale;
} GgFrame;

#define GG_CURVE_BITS 18u

/*
 * Returns how far in from a probe's edge at `at` the true edge surely lies, with the tolerance to
 * spare.  2^-21 is four float steps: one for the probe's rounding, and the rest for that of this
 * sum.  The last term stands in for them near zero.
 */
GG_INLINE float
box_margin(const GgQuery *query, float at)
{
	return 2.0f * query->widening + gg_abs(at) * 0x1p-21f + 0x1p-126f;
}

/*
 * Returns the probe's *core*: a box that lies inside the true probe by more than the tolerance.  It
 * may be inside out.
 */
GG_INLINE GgBox
box_core(const GgQuery *query, GgBox probe)
{
	if (!(query->flags & GG_EXACT))
	{
		probe.xlo += box_margin(query, probe.xlo);
		probe.ylo += box_margin(query, probe.ylo);
		probe.xhi -= box_margin(query, probe.xhi);
		probe.yhi -= box_margin(query, probe.yhi);
	}
	return probe;
}

GG_INLINE GgBox
box_flip(GgBox box)
{
	GgBox flipped = {box.xhi, box.yhi, box.xlo, box.ylo};

	return flipped;
}

/*
 * Returns the limits: a box that every matching key, and every key above one in the tree, encloses.
 */
GG_INLINE GgBox
box_limits(const GgQuery *query, GgBox probe)
{
	if (query->relation == GG_CONTAINS || query->relation == GG_SAME)
		return box_core(query, probe);
	return box_flip(probe);
}

GG_INLINE bool
box_encloses(GgBox a, GgBox b)
{
	return (a.xlo <= b.xlo) & (a.ylo <= b.ylo) & (a.xhi >= b.xhi) & (a.yhi >= b.yhi);
}

/* A rounded key that encloses strictly still encloses before its rounding. */
GG_INLINE bool
box_encloses_strictly(GgBox a, GgBox b)
{
	return (a.xlo < b.xlo) & (a.ylo < b.ylo) & (a.xhi > b.xhi) & (a.yhi > b.yhi);
}

GG_INLINE GgBox
block_lane(GG_GLOBAL const GgBlock *block, uint32_t lane)
{
	GgBox key = {block->xlo[lane], block->ylo[lane], block->xhi[lane], block->yhi[lane]};

	return key;
}

/*
 * Returns whether a NaN key, which is the plane's special key, passes in a node with these flags.
 */
GG_INLINE bool
box_nan_passes(const GgQuery *query, uint32_t node_flags)
{
	return (query->flags &
			((node_flags & GG_NODE_LEAF) ? GG_SPECIALS_PASS_LEAF : GG_SPECIALS_PASS_INNER)) != 0;
}

/* Returns one bit for each lane of the block that reaches the limits. */
GG_INLINE uint32_t
block_test(GG_GLOBAL const GgBlock *block, GgBox limits, bool nan_passes)
{
	uint32_t mask = 0;

	GG_UNROLL
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
		mask |= (uint32_t) box_encloses(block_lane(block, lane), limits) << lane;
	if (nan_passes)
		for (uint32_t lane = 0; lane < GG_LANES; lane++)
			mask |= (uint32_t) (block->xlo[lane] != block->xlo[lane]) << lane;
	return mask;
}

/* Judges a leaf key that passed block_test(). */
GG_INLINE GgVerdict
box_judge(const GgQuery *query, GgBox probe, GgBox key)
{
	bool certain;

	if (key.xlo != key.xlo)
		return GG_DOUBTFUL;
	if ((query->relation == GG_WITHIN || query->relation == GG_SAME) && !box_encloses(probe, key))
		return GG_MISS;

	if (query->flags & (GG_NEVER_CERTAIN | GG_EXACT))
		certain = !(query->flags & GG_NEVER_CERTAIN);
	else if (query->relation == GG_OVERLAPS)
		certain = box_encloses_strictly(key, box_flip(box_core(query, probe)));
	else if (query->relation == GG_CONTAINS)
		certain = box_encloses_strictly(key, probe);
	else
		certain = query->relation == GG_WITHIN && box_encloses(box_core(query, probe), key);
	return certain ? GG_CERTAIN : GG_DOUBTFUL;
}

GG_INLINE GgHit
hit_make(GgPair pair, uint32_t entry, GgTarget target, GgVerdict verdict)
{
	GgHit hit = {pair.probe, pair.node, target.block, (uint16_t) target.offset,
				 (uint16_t) (verdict == GG_DOUBTFUL ? entry | GG_HIT_DOUBTFUL : entry)};

	return hit;
}

GG_INLINE uint64_t
curve_cell(float at)
{
	const float last = (float) ((1u << GG_CURVE_BITS / 2) - 1);

	at = at > 0.0f ? at : 0.0f;
	return (uint32_t) (int) (at < last ? at : last);
}

/*
 * Returns the probe's place along the Z curve.  The bits of both coordinates are spread out at
 * once.
 */
GG_INLINE uint32_t
box_curve_key(GgFrame frame, GgBox probe)
{
	uint64_t bits = curve_cell((probe.xlo + probe.xhi - frame.x) * frame.xscale) |
					curve_cell((probe.ylo + probe.yhi - frame.y) * frame.yscale) << 32;

	bits = (bits | bits << 8) & 0x00ff00ff00ff00fful;
	bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0ful;
	bits = (bits | bits << 2) & 0x3333333333333333ul;
	bits = (bits | bits << 1) & 0x5555555555555555ul;
	return (uint32_t) (bits | bits >> 31);
}

#endif
