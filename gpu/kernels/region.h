/*
 * Traversal with fused refinement: a search in the plane, among keys that each stand for a point,
 * that makes the exact test as it goes.
 *
 * The probe is a *region*: a window, and within it a circle or a prepared polygon (see
 * edge_index.h).  A subtree that is wholly outside the shape is skipped, and one that is wholly
 * inside is not tested again.  An entry that is inside, and whose row is known to be visible, is
 * only counted.  Any other entry that may be inside becomes a hit.
 *
 * Some types store a box with each value, and index that box.  It can be stale, and so need not
 * enclose the point.  Under GG_KEYS_MAY_BE_STALE the shape therefore decides nothing on a leaf
 * whose keys have not been compared with their rows.  A subtree that is wholly outside is then
 * still followed to its leaves, though without any more tests of the shape.
 */
#ifndef GG_REGION_H
#define GG_REGION_H

#ifndef __OPENCL_VERSION__
#include "kernels/edge_index.h"
#endif

typedef enum GgRegionKind
{
	GG_ANY_SHAPE, /* the shape is unknown, so it decides nothing */
	GG_CIRCLE,
	GG_POLYGON,

	/* A polygon that decides no box that meets x = 0, where PostgreSQL's own test can underflow. */
	GG_POLYGON_NOT_AT_ZERO,

	/*
	 * Only with GG_REFINE: a ball round the origin.  The window's first three numbers are a point.
	 */
	GG_BALL
} GgRegionKind;

/*
 * A probe of a query with GG_REGIONS or GG_REFINE.  With GG_REFINE there is no traversal: the
 * window is the one box to test, and is already in the polygon's local coordinates.
 */
typedef struct GgRegion
{
	GgBox window;
	float x, y, inner, outer; /* a circle's middle, and squares of radii; see circle_region() */

	/*
	 * The polygon's edge index: an address on the host, and an offset from the probes on a device.
	 */
	uint64_t edges;
	float distance; /* from the polygon, as for local_box_make() */
	uint32_t kind;
} GgRegion;

/* Counts the entries that were decided for one probe, and that are not among its hits. */
typedef struct GgPairCounts
{
	uint32_t matches, misses;
} GgPairCounts;

/*
 * These flags in GgPair.probe say that the node lies wholly inside, or wholly outside, the shape.
 */
#define GG_PAIR_INSIDE 0x80000000u
#define GG_PAIR_OUTSIDE 0x40000000u
#define GG_PAIR_PROBE 0x3fffffffu

/*
 * These flags mark a leaf whose matches are to be counted.  With the first, all of its rows are
 * visible.  With the second, a row is visible if its bit is set in the job's masks, where the leaf
 * has one mask for each block of entries, from number `first_child` on.
 */
#define GG_NODE_ALL_VISIBLE 8u
#define GG_NODE_PARTLY_VISIBLE 16u

/* This flag of a leaf says that each key is known to enclose its row's point. */
#define GG_NODE_KEYS_CHECKED 64u

/* The lanes of one block that met the window, by where they lie to the shape. */
typedef struct GgLanes
{
	uint32_t inside, doubtful, misses;
} GgLanes;

/* One region's visit to one node, and how far it has got. */
typedef struct GgFusedVisit
{
	GG_GLOBAL const GgBlock *image;
	GG_GLOBAL const GgEdgeIndex *index;
	GgBox limits;
	GgBox core;     /* see window_core() */
	uint32_t group; /* the next block of bounds */
	GgLanes blocks; /* the lanes of the last block of bounds that are still to do */
	uint32_t place; /* of the entry block that was returned last */
	bool inside, outside, nan_passes;
	bool tests_shape, follows_misses;
} GgFusedVisit;

/*
 * Returns the bytes that `count` regions take in a request.  The masks follow them, and then the
 * edge indexes.
 */
GG_INLINE size_t
regions_bytes(uint32_t count)
{
	return (count * sizeof(GgRegion) + GG_ROW_BYTES - 1) / GG_ROW_BYTES * GG_ROW_BYTES;
}

/* Returns the bytes of pair counts that come before the hits in a device's results. */
GG_INLINE size_t
pair_counts_bytes(const GgQuery *query, uint32_t count)
{
	return (query->flags & GG_REGIONS) ? (count + count % 2) * sizeof(GgPairCounts) : 0;
}

/* Judges a box, given in the polygon's local coordinates, as edge_index_locate() does. */
GG_INLINE GgVerdict
edge_index_judge(GG_GLOBAL const GgEdgeIndex *index, GgBox box, float distance)
{
	GgLocalBox local_box;

	return local_box_make(&local_box, index, box.xlo, box.ylo, box.xhi, box.yhi, distance)
			   ? edge_index_locate(index, &local_box)
			   : GG_DOUBTFUL;
}

/*
 * Returns `bit` if the box is wholly inside the circle, `bit` << GG_LANES if it is wholly outside,
 * and else 0.
 */
GG_INLINE uint32_t
circle_bits(const GgRegion *region, GgBox box, uint32_t bit)
{
	float right = box.xlo - region->x, left = region->x - box.xhi;
	float above = box.ylo - region->y, below = region->y - box.yhi;
	float near_x = gg_max(gg_max(right, left), 0.0f), far_x = gg_max(-right, -left);
	float near_y = gg_max(gg_max(above, below), 0.0f), far_y = gg_max(-above, -below);

	return (far_x * far_x + far_y * far_y <= region->inner ? bit : 0u) |
		   (near_x * near_x + near_y * near_y > region->outer ? bit << GG_LANES : 0u);
}

/*
 * Returns a bit for each lane that is wholly inside the circle, and in the upper 16 bits one for
 * each that is wholly outside.
 */
GG_INLINE uint32_t
circle_lanes(const GgRegion *region, GG_GLOBAL const GgBlock *block)
{
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgBox box = {block->xlo[lane], block->ylo[lane], block->xhi[lane], block->yhi[lane]};

		sum |= circle_bits(region, box, 1u << lane);
	}
	return sum;
}

/* As circle_lanes(), for a polygon.  It tests only the given lanes. */
GG_INLINE uint32_t
polygon_lanes(const GgRegion *region, GG_GLOBAL const GgEdgeIndex *index,
			  GG_GLOBAL const GgBlock *block, uint32_t lanes)
{
	uint32_t sum = 0;

	for (; lanes != 0; lanes &= lanes - 1)
	{
		uint32_t lane = gg_lowest_bit(lanes);
		GgBox box = block_lane(block, lane);
		GgBox moved = {(box.xlo - index->x) * index->scale, (box.ylo - index->y) * index->scale,
					   (box.xhi - index->x) * index->scale, (box.yhi - index->y) * index->scale};
		GgVerdict verdict =
			region->kind == GG_POLYGON_NOT_AT_ZERO && box.xlo <= 0.0f && box.xhi >= 0.0f
				? GG_DOUBTFUL
				: edge_index_judge(index, moved, region->distance);

		sum |= (verdict == GG_CERTAIN ? 1u : verdict == GG_MISS ? 1u << GG_LANES : 0u) << lane;
	}
	return sum;
}

/*
 * Returns a box within which every key certainly passes the index condition.  The window itself
 * will not do: it was rounded outward, and under `~` or `~=` lying within it says nothing.  Where
 * no hit is certain by its box, the condition is the shape's own test, and the window is that
 * shape's box.
 */
GG_INLINE GgBox
window_core(const GgQuery *query, GgBox window)
{
	GgBox nothing = {1.0f, 1.0f, -1.0f, -1.0f};

	if (query->relation != GG_OVERLAPS && query->relation != GG_WITHIN)
		return nothing;
	return (query->flags & GG_NEVER_CERTAIN) ? window : box_core(query, window);
}

/* Returns whether the keys of a node may stand in for their rows' points. */
GG_INLINE bool
node_keys_stand_in(const GgQuery *query, uint32_t node_flags)
{
	return !(query->flags & GG_KEYS_MAY_BE_STALE) ||
		   (node_flags & (GG_NODE_LEAF | GG_NODE_KEYS_CHECKED)) != GG_NODE_LEAF;
}

/*
 * Returns a bit for each lane that reaches the limits, and in the upper 16 bits one for each that
 * lies within the core.
 */
GG_INLINE uint32_t
window_lanes(GgBox core, GgBox limits, GG_GLOBAL const GgBlock *block, bool nan_passes)
{
	uint32_t sum = 0;

	GG_VECTORIZE_LONG
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgBox box = {block->xlo[lane], block->ylo[lane], block->xhi[lane], block->yhi[lane]};

		sum |= (box_encloses(box, limits) | (nan_passes & (box.xlo != box.xlo)) ? 1u << lane : 0u) |
			   (box_encloses(core, box) ? 1u << GG_LANES << lane : 0u);
	}
	return sum;
}

/*
 * Sorts the lanes of one block.  `inside` or `outside` says that the whole block is known to be so.
 * A lane counts as inside only if it certainly passes the window too, as PostgreSQL's own scan
 * would test that.
 */
GG_INLINE GgLanes
region_test(const GgRegion *region, const GgFusedVisit *visit, GG_GLOBAL const GgBlock *block,
			bool inside, bool outside, bool nan_passes)
{
	uint32_t window = window_lanes(visit->core, visit->limits, block, nan_passes);
	uint32_t met = window & 0xffffu, shape = 0;
	GgLanes lanes;

	if (inside | outside)
		shape = inside ? 0xffffu : 0xffffu << GG_LANES;
	else if (visit->tests_shape)
		shape = region->kind == GG_CIRCLE ? circle_lanes(region, block)
										  : polygon_lanes(region, visit->index, block, met);
	lanes.inside = met & shape & window >> GG_LANES;
	lanes.misses = met & shape >> GG_LANES;
	lanes.doubtful = met & ~lanes.inside & ~lanes.misses;
	return lanes;
}

/* Starts a visit to a ready node.  `probe` is the pair's, with its flags. */
GG_INLINE GgFusedVisit
fused_begin(const GgQuery *query, const GgRegion *region, GG_GLOBAL const GgEdgeIndex *index,
			GgNode node, GG_GLOBAL const GgBlock *image, uint32_t probe)
{
	bool decides = region->kind != GG_ANY_SHAPE && node_keys_stand_in(query, node.flags);
	GgFusedVisit visit = {image,
						  index,
						  box_limits(query, region->window),
						  window_core(query, region->window),
						  0,
						  {0, 0, 0},
						  0,
						  decides && (probe & GG_PAIR_INSIDE),
						  decides && (probe & GG_PAIR_OUTSIDE),
						  box_nan_passes(query, node.flags),
						  decides,
						  (query->flags & GG_KEYS_MAY_BE_STALE) && !(node.flags & GG_NODE_LEAF)};

	return visit;
}

/* Returns the GgPair.probe, with its flags, for an inner entry that fused_next() returned. */
GG_INLINE uint32_t
child_probe(uint32_t probe, GgLanes entries, uint32_t lane)
{
	return probe | ((entries.inside >> lane & 1u) ? GG_PAIR_INSIDE : 0u) |
		   ((entries.misses >> lane & 1u) ? GG_PAIR_OUTSIDE : 0u);
}

GG_INLINE uint32_t
lanes_all(GgLanes lanes)
{
	return lanes.inside | lanes.doubtful | lanes.misses;
}

/*
 * Counts those of the matching `lanes` whose rows are known to be visible, and returns the others.
 */
GG_INLINE uint32_t
lanes_count(GgNode node, GG_GLOBAL const uint16_t *masks, uint32_t place, uint32_t lanes,
			GgPairCounts *counts)
{
	uint32_t visible = (node.flags & GG_NODE_ALL_VISIBLE)      ? lanes
					   : (node.flags & GG_NODE_PARTLY_VISIBLE) ? masks[node.first_child + place]
															   : 0u;

	counts->matches += gg_bit_count(lanes & visible);
	return lanes & ~visible;
}

/*
 * Moves to the next block that has entries to be followed or to become hits, and sets *entries to
 * them.  Returns false at the end of the node.  Entries that are decided on the way are added to
 * *counts.
 */
GG_INLINE bool
fused_next(GgFusedVisit *visit, const GgRegion *region, GgNode node,
		   GG_GLOBAL const uint16_t *masks, GgLanes *entries, GgPairCounts *counts)
{
	uint32_t bound_blocks = image_bound_blocks(node.count);

	if (visit->inside && (node.flags & GG_NODE_ALL_VISIBLE))
	{
		counts->matches += node.count;
		return false;
	}
	if (visit->outside && !visit->follows_misses)
		return false;
	for (;;)
	{
		uint32_t left = lanes_all(visit->blocks);
		uint32_t bit = left & (0u - left);
		bool inside = visit->inside | ((visit->blocks.inside & bit) != 0);
		bool outside = visit->outside | ((visit->blocks.misses & bit) != 0);
		GgLanes lanes;

		if (left == 0 && visit->group == bound_blocks)
			return false;
		visit->blocks.inside &= ~bit;
		visit->blocks.doubtful &= ~bit;
		visit->blocks.misses &= ~bit;
		if (left != 0)
			visit->place = (visit->group - 1) * GG_LANES + gg_lowest_bit(bit);
		if (inside && left != 0 && (node.flags & GG_NODE_ALL_VISIBLE))
		{
			uint32_t rest = node.count - visit->place * GG_LANES;

			counts->matches += rest < GG_LANES ? rest : GG_LANES;
			continue;
		}
		/* One call serves both bounds and entries, as it is inlined and large. */
		lanes = region_test(region, visit,
							&visit->image[left == 0 ? visit->group : bound_blocks + visit->place],
							inside, outside, left != 0 && visit->nan_passes);
		if (left != 0 && (node.flags & GG_NODE_LEAF))
		{
			counts->misses += gg_bit_count(lanes.misses);
			lanes.inside = lanes_count(node, masks, visit->place, lanes.inside, counts);
		}
		lanes.misses = visit->follows_misses ? lanes.misses : 0u;
		if (left == 0)
		{
			visit->blocks = lanes;
			visit->group++;
			continue;
		}
		*entries = lanes;
		if (lanes_all(lanes) != 0)
			return true;
	}
}

/* Makes the hit of a lane that fused_next() returned.  Returns false if the window rules it out. */
GG_INLINE bool
fused_hit(const GgFusedVisit *visit, const GgQuery *query, const GgRegion *region, GgNode node,
		  GgPair pair, uint32_t lane, bool inside, GgHit *hit)
{
	uint32_t entry = visit->place * GG_LANES + lane;
	GG_GLOBAL const GgBlock *block =
		image_entry_block(visit->image, node.count, GG_PLANE_ROWS, visit->place);
	GgVerdict verdict =
		inside ? GG_CERTAIN : box_judge(query, region->window, block_lane(block, lane));

	*hit = hit_make(pair, inside ? entry | GG_HIT_DECIDED : entry,
					image_targets(visit->image, node.count, GG_PLANE_ROWS)[entry], verdict);
	return verdict != GG_MISS;
}

/* The square is right to 5 float steps, which the radii allow for; see ball_probe_make(). */
GG_INLINE GgVerdict
ball_judge(const GgRegion *region)
{
	GgBox point = region->window;
	float square = point.xlo * point.xlo + point.ylo * point.ylo + point.xhi * point.xhi;

	return square < region->inner ? GG_CERTAIN : square > region->outer ? GG_MISS : GG_DOUBTFUL;
}

/* Tests one pair of a JOB_REFINE, and writes its hit.  Returns false if it is a certain miss. */
GG_INLINE bool
pair_hit(GG_GLOBAL const GgEdgeIndex *index, const GgRegion *region, uint32_t probe, GgHit *hit)
{
	GgVerdict verdict = region->kind == GG_BALL
							? ball_judge(region)
							: edge_index_judge(index, region->window, region->distance);
	GgHit made = {probe, 0, 0, 0, (uint16_t) (verdict == GG_CERTAIN ? GG_HIT_DECIDED : 0u)};

	*hit = made;
	return verdict != GG_MISS;
}

#endif
