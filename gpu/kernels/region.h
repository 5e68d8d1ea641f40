/*
 * Searches in the plane that make the exact test as they go, where every key stands for a point.
 *
 * The probe is a *region*: a window, and within it a circle or a figure.  A subtree that is wholly
 * out is left, and one that is wholly in is not tested again.  An entry that is in, and whose row
 * is known to be visible, is only counted; any other that may be in becomes a hit.
 *
 * A PostGIS key is the box stored with a geometry, and that can be stale: it need not enclose the
 * point.  Under GG_KEYS_MAY_BE_STALE the shape therefore decides nothing on a leaf whose keys have
 * not been compared with their rows, and a subtree that is wholly out is still followed to its
 * leaves, though without any more tests of the shape.
 */
#ifndef GG_REGION_H
#define GG_REGION_H

#ifndef __OPENCL_VERSION__
#include "kernels/edge_index.h"
#endif

typedef enum GgRegionKind
{
	GG_ANY_SHAPE, /* nothing is decided */
	GG_CIRCLE,
	GG_POLYGON,
	GG_POLYGON_NOT_AT_ZERO /* nor is a box that meets x = 0, where PostgreSQL's test can underflow
							*/
} GgRegionKind;

/* With GG_PAIRS there is no search: the window is the one box to test, and is already local. */
typedef struct GgRegion
{
	GgBox window;
	float x, y, inner, outer; /* a circle's middle, and squares of radii; see circle_region() */
	uint64_t edges;           /* an address on the host, an offset from the probes on a device */
	float distance;           /* from the figure, as for spot_make() */
	uint32_t kind;
} GgRegion;

/* Entries that the kernels decided for one probe, and that are not among its hits. */
typedef struct GgPairCounts
{
	uint32_t matches, misses;
} GgPairCounts;

/* In a pair's probe: its node is wholly in, or wholly out of, the shape. */
#define GG_PAIR_INSIDE 0x80000000u
#define GG_PAIR_OUTSIDE 0x40000000u
#define GG_PAIR_PROBE 0x3fffffffu

/* In a hit's entry: it passes the exact test. */
#define GG_HIT_DECIDED 0x0800u

/*
 * Flags of a leaf whose rows are to be counted: all of them are visible; or those are that have a
 * bit in the masks, of which it has one for each block from number `first_child` on.
 */
#define GG_NODE_ALL_VISIBLE 8u
#define GG_NODE_PARTLY_VISIBLE 16u

/* Of a leaf: each key is known to enclose its row's point. */
#define GG_NODE_KEYS_CHECKED 64u

/* The lanes of one block.  Those that met the window and are in neither set are `misses`. */
typedef struct GgLanes
{
	uint32_t inside, doubtful, misses;
} GgLanes;

/* A region at a node, and how far it has got. */
typedef struct GgFusedVisit
{
	GG_GLOBAL const GgBlock *image;
	GG_GLOBAL const GgEdgeIndex *edges;
	GgBox limits;
	GgBox core;     /* see window_core() */
	uint32_t group; /* the next block of bounds */
	GgLanes blocks; /* still to do, of the last one */
	uint32_t place; /* of the entry block that was returned last */
	bool inside, outside, nan_passes;
	bool tests_shape, follows_misses;
} GgFusedVisit;

/* A device's probes are followed by the masks, and then by the figures. */
GG_INLINE size_t
regions_bytes(uint32_t count)
{
	return (count * sizeof(GgRegion) + GG_ROW_BYTES - 1) / GG_ROW_BYTES * GG_ROW_BYTES;
}

/* Its hits come after the tallies. */
GG_INLINE size_t
pair_counts_bytes(const GgQuery *query, uint32_t count)
{
	return (query->flags & GG_REGIONS) ? (count + count % 2) * sizeof(GgPairCounts) : 0;
}

/* The box is in the figure's own coordinates. */
GG_INLINE GgVerdict
edge_index_judge(GG_GLOBAL const GgEdgeIndex *edges, GgBox box, float distance)
{
	GgLocalBox query_box;

	return local_box_make(&query_box, edges, box.xlo, box.ylo, box.xhi, box.yhi, distance)
			   ? edge_index_locate(edges, &query_box)
			   : GG_DOUBTFUL;
}

/* Returns `bit` if the box is wholly in the circle, or that many lanes higher if it is wholly out.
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

/* One bit for each lane that is wholly in the circle, and above those one for each wholly out. */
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

/* Likewise, for some of the lanes. */
GG_INLINE uint32_t
polygon_lanes(const GgRegion *region, GG_GLOBAL const GgEdgeIndex *edges,
			  GG_GLOBAL const GgBlock *block, uint32_t lanes)
{
	uint32_t sum = 0;

	for (; lanes != 0; lanes &= lanes - 1)
	{
		uint32_t lane = gg_lowest_bit(lanes);
		GgBox box = block_lane(block, lane);
		GgBox moved = {(box.xlo - edges->x) * edges->scale, (box.ylo - edges->y) * edges->scale,
					   (box.xhi - edges->x) * edges->scale, (box.yhi - edges->y) * edges->scale};
		GgVerdict verdict =
			region->kind == GG_POLYGON_NOT_AT_ZERO && box.xlo <= 0.0f && box.xhi >= 0.0f
				? GG_DOUBTFUL
				: edge_index_judge(edges, moved, region->distance);

		sum |= (verdict == GG_CERTAIN ? 1u : verdict == GG_MISS ? 1u << GG_LANES : 0u) << lane;
	}
	return sum;
}

/*
 * A box within which every key certainly passes the index condition.  The window itself will not
 * do: it was rounded outward, and under `~` or `~=` lying within it says nothing.  Where no hit is
 * certain by its box, the condition is the shape's own test, and the window is that shape's box.
 */
GG_INLINE GgBox
window_core(const GgQuery *query, GgBox window)
{
	GgBox nothing = {1.0f, 1.0f, -1.0f, -1.0f};

	if (query->relation != GG_OVERLAPS && query->relation != GG_WITHIN)
		return nothing;
	return (query->flags & GG_NEVER_CERTAIN) ? window : box_core(query, window);
}

/* May the keys of a node stand in for their rows' points? */
GG_INLINE bool
node_keys_stand_in(const GgQuery *query, uint32_t node_flags)
{
	return !(query->flags & GG_KEYS_MAY_BE_STALE) ||
		   (node_flags & (GG_NODE_LEAF | GG_NODE_KEYS_CHECKED)) != GG_NODE_LEAF;
}

/* One bit for each lane that reaches the limits, and above those one for each within the core. */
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

/* The window has the last word on what is in, as it has in PostgreSQL's own scan. */
GG_INLINE GgLanes
region_test(const GgRegion *region, const GgFusedVisit *fused, GG_GLOBAL const GgBlock *block,
			bool inside, bool outside, bool nan_passes)
{
	uint32_t window = window_lanes(fused->core, fused->limits, block, nan_passes);
	uint32_t met = window & 0xffffu, shape = 0;
	GgLanes lanes;

	if (inside | outside)
		shape = inside ? 0xffffu : 0xffffu << GG_LANES;
	else if (fused->tests_shape)
		shape = region->kind == GG_CIRCLE ? circle_lanes(region, block)
										  : polygon_lanes(region, fused->edges, block, met);
	lanes.inside = met & shape & window >> GG_LANES;
	lanes.misses = met & shape >> GG_LANES;
	lanes.doubtful = met & ~lanes.inside & ~lanes.misses;
	return lanes;
}

GG_INLINE GgFusedVisit
fused_begin(const GgQuery *query, const GgRegion *region, GG_GLOBAL const GgEdgeIndex *edges,
			GgNode node, GG_GLOBAL const GgBlock *image, uint32_t probe)
{
	bool decides = region->kind != GG_ANY_SHAPE && node_keys_stand_in(query, node.flags);
	GgFusedVisit fused = {image,
						  edges,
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

	return fused;
}

/* The probe of the pair for an inner entry that sweep_next() returned. */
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

/* Adds what can be counted of an entry block's lanes to the tally, and returns the rest. */
GG_INLINE uint32_t
lanes_count(GgNode node, GG_GLOBAL const uint16_t *masks, uint32_t place, uint32_t lanes,
			GgPairCounts *counted)
{
	uint32_t visible = (node.flags & GG_NODE_ALL_VISIBLE)      ? lanes
					   : (node.flags & GG_NODE_PARTLY_VISIBLE) ? masks[node.first_child + place]
															   : 0u;

	counted->matches += gg_bit_count(lanes & visible);
	return lanes & ~visible;
}

/* Finds the next entry block with entries that must be followed or become hits. */
GG_INLINE bool
fused_next(GgFusedVisit *fused, const GgRegion *region, GgNode node,
		   GG_GLOBAL const uint16_t *masks, GgLanes *entries, GgPairCounts *counted)
{
	uint32_t bound_blocks = image_bound_blocks(node.count);

	if (fused->inside && (node.flags & GG_NODE_ALL_VISIBLE))
	{
		counted->matches += node.count;
		return false;
	}
	if (fused->outside && !fused->follows_misses)
		return false;
	for (;;)
	{
		uint32_t left = lanes_all(fused->blocks);
		uint32_t bit = left & (0u - left);
		bool inside = fused->inside | ((fused->blocks.inside & bit) != 0);
		bool outside = fused->outside | ((fused->blocks.misses & bit) != 0);
		GgLanes lanes;

		if (left == 0 && fused->group == bound_blocks)
			return false;
		fused->blocks.inside &= ~bit;
		fused->blocks.doubtful &= ~bit;
		fused->blocks.misses &= ~bit;
		if (left != 0)
			fused->place = (fused->group - 1) * GG_LANES + gg_lowest_bit(bit);
		if (inside && left != 0 && (node.flags & GG_NODE_ALL_VISIBLE))
		{
			uint32_t rest = node.count - fused->place * GG_LANES;

			counted->matches += rest < GG_LANES ? rest : GG_LANES;
			continue;
		}
		/* One call for both tiers, as it is inlined and large. */
		lanes = region_test(region, fused,
							&fused->image[left == 0 ? fused->group : bound_blocks + fused->place],
							inside, outside, left != 0 && fused->nan_passes);
		if (left != 0 && (node.flags & GG_NODE_LEAF))
		{
			counted->misses += gg_bit_count(lanes.misses);
			lanes.inside = lanes_count(node, masks, fused->place, lanes.inside, counted);
		}
		lanes.misses = fused->follows_misses ? lanes.misses : 0u;
		if (left == 0)
		{
			fused->blocks = lanes;
			fused->group++;
			continue;
		}
		*entries = lanes;
		if (lanes_all(lanes) != 0)
			return true;
	}
}

/* Makes the hit of a lane that sweep_next() returned.  False if the window rules it out. */
GG_INLINE bool
fused_hit(const GgFusedVisit *fused, const GgQuery *query, const GgRegion *region, GgNode node,
		  GgPair pair, uint32_t lane, bool inside, GgHit *hit)
{
	uint32_t entry = fused->place * GG_LANES + lane;
	GG_GLOBAL const GgBlock *block =
		image_entry_block(fused->image, node.count, GG_PLANE_ROWS, fused->place);
	GgVerdict verdict =
		inside ? GG_CERTAIN : box_judge(query, region->window, block_lane(block, lane));

	*hit = hit_make(pair, inside ? entry | GG_HIT_DECIDED : entry,
					image_targets(fused->image, node.count, GG_PLANE_ROWS)[entry], verdict);
	return verdict != GG_MISS;
}

/* The hit of a lone pair, unless it is a miss. */
GG_INLINE bool
pair_hit(GG_GLOBAL const GgEdgeIndex *edges, const GgRegion *region, uint32_t probe, GgHit *hit)
{
	GgVerdict verdict = edge_index_judge(edges, region->window, region->distance);
	GgHit made = {probe, 0, 0, 0, (uint16_t) (verdict == GG_CERTAIN ? GG_HIT_DECIDED : 0u)};

	*hit = made;
	return verdict != GG_MISS;
}

#endif
