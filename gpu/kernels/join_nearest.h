/* A point's way through a packed tree, to its nearest entries. */
#ifndef GG_JOIN_NEAREST_H
#define GG_JOIN_NEAREST_H

#ifndef __OPENCL_VERSION__
#include "kernels/join_search.h"
#include "kernels/measure.h"
#endif
#ifndef GG_ON_DEVICE
#include "kernels/prefetch.h"
#endif

/*
 * Returns the lane of the nearest box among `lanes`, and keeps in *lanes only the others whose
 * squared distance is within the bound.  Returns GG_LANES if there is none.
 */
GG_INLINE uint32_t
nearest_lane(GG_GLOBAL const GgBlock *block, GgVertex p, float bound, uint32_t *lanes)
{
	uint32_t best = 0xffffffffu, within = 0, given = *lanes;

	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		float x = gg_max(block->xlo[lane] - p.x, p.x - block->xhi[lane]);
		float y = gg_max(block->ylo[lane] - p.y, p.y - block->yhi[lane]);
		float gap_x = x + gg_abs(x), gap_y = y + gg_abs(y); /* doubled, or 0, without a branch */
		float square = (gap_x * gap_x + gap_y * gap_y) * 0.25f;
		uint32_t counts = (0u - (square <= bound)) & (0u - (given >> lane & 1u));
		uint32_t rank = (gg_float_bits(square) & ~15u) | (uint32_t) lane | ~counts;

		within |= counts & 1u << lane;
		best = rank < best ? rank : best;
	}
	*lanes = within & ~(1u << (best & 15u));
	return within == 0 ? GG_LANES : best & 15u;
}

/* The entries that are nearest so far, in order, with the squares of their distances. */
typedef struct GgNearest
{
	float squares[GG_MOST_NEAREST];
	uint32_t entries[GG_MOST_NEAREST];
} GgNearest;

/* Equal distances go by their entries, so that every route finds the same whatever its way. */
GG_INLINE bool
is_nearer(const GgNearest *nearest, uint32_t place, float square, uint32_t entry)
{
	return (square < nearest->squares[place]) |
		   ((square == nearest->squares[place]) & (entry < nearest->entries[place]));
}

GG_INLINE void
nearest_insert(GgNearest *nearest, uint32_t keep, float square, uint32_t entry)
{
	uint32_t place = keep - 1;

	for (; place > 0 && is_nearer(nearest, place - 1, square, entry); place--)
	{
		nearest->squares[place] = nearest->squares[place - 1];
		nearest->entries[place] = nearest->entries[place - 1];
	}
	nearest->squares[place] = square;
	nearest->entries[place] = entry;
}

GG_INLINE float
entry_square(GG_GLOBAL const GgPackedTree *tree, GgVertex p, uint32_t number)
{
	GgKeyRow entry = packed_entries(tree)[number];
	GgVector between = vector_between(p, key_vertex(&entry));

	return between.x * between.x + between.y * between.y;
}

GG_INLINE bool
entries_coincide(GG_GLOBAL const GgPackedTree *tree, uint32_t first, uint32_t second)
{
	GgKeyRow a = packed_entries(tree)[first], b = packed_entries(tree)[second];

	return vertices_equal(key_vertex(&a), key_vertex(&b));
}

/* Returns a square beyond which a distance is certainly more than the one whose square is given. */
GG_INLINE float
square_beyond(float square, float error)
{
	float distance = gg_sqrt(square) * (1.0f + 0x1p-19f) + error;

	return distance * distance;
}

/* Boxes have only the points' high parts, which are off by 2^-24 of the coordinates. */
GG_INLINE float
nearest_bound(GgVertex p, float square, float bound)
{
	float own = square_beyond(square, (gg_abs(p.x) + gg_abs(p.y)) * 0x1p-22f + 0x1p-30f);

	return own < bound ? own : bound;
}

/* A CPU then waits once for a leaf's boxes and its entries, and not for one after the other. */
GG_INLINE void
leaf_prefetch(GG_GLOBAL const GgPackedTree *tree, uint32_t block)
{
#ifndef GG_ON_DEVICE
	for (uint32_t at = 0; at < GG_LANES * sizeof(GgKeyRow); at += GG_ROW_BYTES)
		PREFETCH((const char *) (packed_entries(tree) + (size_t) block * GG_LANES) + at);
#endif
}

GG_INLINE GgWalk
nearest_begin(GgNearest *nearest, uint32_t keep)
{
	GgWalk walk = {0, 0, 0xffffu, 0, 0};

	for (uint32_t i = 0; i < keep; i++)
	{
		nearest->squares[i] = GG_LARGEST_FLOAT;
		nearest->entries[i] = 0;
	}
	return walk;
}

/* Finds the next entry whose box is within the bound, nearer blocks first, while steps last. */
GG_INLINE bool
walk_next_near(GgWalk *walk, GG_GLOBAL const GgPackedTree *tree, GgVertex p, float bound,
			   uint32_t *entry, int32_t *steps)
{
	while (walk_up(walk) && --*steps >= 0)
	{
		uint32_t lane =
			nearest_lane(packed_block(tree, walk->level, walk->block), p, bound, &walk->lanes);

		if (lane == GG_LANES)
			continue;
		*entry = walk->block * GG_LANES + lane;
		if (walk->level + 1 == tree->levels)
			return true;
		walk_down(walk, *entry);
		walk->lanes = 0xffffu;
		if (walk->level + 1 == tree->levels)
			leaf_prefetch(tree, *entry);
	}
	return false;
}

/*
 * Finds the `keep` points nearest to p, of which so many are known to lie within the square
 * `known`. Returns false if it is not certain of them: the next is almost as near without being the
 * same point, a key that is no point is near, or steps ran out.
 */
GG_INLINE bool
nearest_find(GG_GLOBAL const GgPackedTree *tree, GgVertex p, uint32_t keep, float known,
			 GgNearest *nearest, int32_t *steps)
{
	float bound = nearest_bound(p, known, GG_LARGEST_FLOAT), runner_up = GG_LARGEST_FLOAT;
	GgWalk walk = nearest_begin(nearest, keep);
	uint32_t child;

	while (walk_next_near(&walk, tree, p, bound, &child, steps))
	{
		uint32_t loser = child;
		float square, lost;

		if (packed_entries(tree)[child].place >> GG_PLACE_BITS != GG_KEY_POINT)
			return false;
		lost = square = entry_square(tree, p, child);
		if (is_nearer(nearest, keep - 1, square, child))
		{
			lost = nearest->squares[keep - 1];
			loser = nearest->entries[keep - 1];
			nearest_insert(nearest, keep, square, child);
			bound = nearest_bound(p, nearest->squares[keep - 1], bound);
		}
		if (lost < runner_up && (lost != nearest->squares[keep - 1] ||
								 !entries_coincide(tree, loser, nearest->entries[keep - 1])))
			runner_up = lost;
	}
	return *steps >= 0 &&
		   runner_up > square_beyond(nearest->squares[keep - 1], 4.0f * vertex_slack(p));
}

/* Does what measure_hit() does, from a lone point.  It leaves out what lies beyond `cutoff`. */
GG_INLINE GgBracket
point_shape_bound(GgVertex p, GG_GLOBAL const GgGeometry *shape, float cutoff, int32_t *steps)
{
	GgRelating test = relating_begin(shape, shape, *steps);
	GgBracket bounds = {GG_NO_BOUND, GG_NO_BOUND};
	GG_GLOBAL const GgVertexBlock *block;
	GgDescent descent = descent_make();
	GgReach reach;

	test.slack = gg_max(test.slack, vertex_slack(p));
	reach = reach_of_edge(p, p, 0.0f, false, test.slack);
	if (shape->dimension == GG_AREAS && boxes_meet(reach.box, shape->box))
		vertex_place(&test, p);
	if (test.doubt || (test.facts & GG_MEET))
		bounds.least = 0.0f;
	if (test.facts & GG_INTERIORS_MEET)
		bounds.most = 0.0f;
	while (bounds.most > 0.0f &&
		   (block = descent_next_nearest(shape, &descent, reach,
										 bounds.most < cutoff ? bounds.most : cutoff,
										 &test.steps)) != NULL)
		block_measure(&test, block, p, p, false, false, &bounds);
	*steps = test.steps - 1;
	return bounds;
}

/* Bounds the distance to an entry.  Returns false if only the SQL function takes its value. */
GG_INLINE bool
entry_bound(GgJoinView view, GgVertex p, GgKeyRow entry, float cutoff, GgBracket *bounds,
			int32_t *steps)
{
	bool is_map;
	GG_GLOBAL const char *shape =
		key_kind(&entry) == GG_KEY_BOX
			? shape_find(view, GG_BUILD_SIDE, entry.place, GG_LINK_POINT_TARGETS, &is_map)
			: NULL;

	if (key_kind(&entry) == GG_KEY_POINT)
	{
		GgVector between = vector_between(p, key_vertex(&entry));
		float distance = gg_sqrt(between.x * between.x + between.y * between.y);
		float margin = distance_margin(vector_size(between), vertex_slack(p));

		bounds->least = gg_max(distance - margin, 0.0f);
		bounds->most = distance + margin;
		return true;
	}
	if (shape != NULL)
		*bounds = point_shape_bound(p, (GG_GLOBAL const GgGeometry *) shape, cutoff, steps);
	return shape != NULL && *steps >= 0;
}

/*
 * Does what nearest_find() does, where entries may be lines and polygons.  They are ranked by their
 * upper bounds.  That is certain if no other entry's lower bound is less than the last of those.
 */
GG_INLINE bool
nearest_shapes_find(GgJoinView view, GgVertex p, uint32_t keep, GgNearest *nearest, int32_t *steps)
{
	GG_GLOBAL const GgPackedTree *tree = join_link(GgPackedTree, view, view.join->tree);
	float bound = GG_NO_BOUND * GG_NO_BOUND, runner_up = GG_NO_BOUND, last;
	float widest = 0.0f; /* of the bounds of any entry that has been kept */
	GgWalk walk = nearest_begin(nearest, keep);
	uint32_t child;

	while (walk_next_near(&walk, tree, p, bound, &child, steps))
	{
		GgBracket bounds = {0.0f, GG_NO_BOUND};

		if (!entry_bound(view, p, packed_entries(tree)[child], gg_sqrt(bound), &bounds, steps))
			return false;
		if (bounds.most < GG_NO_BOUND &&
			is_nearer(nearest, keep - 1, bounds.most * bounds.most, child))
		{
			float lost = gg_sqrt(nearest->squares[keep - 1]) * (1.0f - 0x1p-20f) - widest;

			widest = gg_max(widest, bounds.most - bounds.least);
			nearest_insert(nearest, keep, bounds.most * bounds.most, child);
			bound = nearest_bound(p, nearest->squares[keep - 1], bound);
			bounds.least = lost;
		}
		runner_up = bounds.least < runner_up ? bounds.least : runner_up;
	}
	last = gg_sqrt(nearest->squares[keep - 1]) * (1.0f + 0x1p-20f);
	return *steps >= 0 && (last == 0.0f || last < runner_up);
}

#endif
