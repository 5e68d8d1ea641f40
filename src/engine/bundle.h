/*
 * Neighbouring rays go down the tree together on the CPU, as a *bundle*.
 *
 * Boxes are tested once for all of them, against the ranges that their numbers lie in.  Those tests
 * are ray_shear() and ray_enters() worked out at the ends of the ranges, and rounding keeps order,
 * so they lose nothing.  A triangle that passes then meets all the rays at once, one in each lane.
 */
#ifndef GG_BUNDLE_H
#define GG_BUNDLE_H

#include "engine/dives.h"
#include "engine/image.h"
#include "engine/prefetch.h"

#define BUNDLE_RAYS 32u
#define FEWEST_BUNDLED 3u

/* In tests of a block or a triangle: beyond this, the rays would be quicker on their own. */
#define BUNDLE_WORK_A_RAY 14

typedef enum RayNumber
{
	ORIGIN_X,
	ORIGIN_Y,
	ORIGIN_Z,
	SLOPE_X,
	SLOPE_Y,
	PACE_Z,
	RAY_NUMBERS
} RayNumber;

typedef struct Range
{
	float low, high;
} Range;

typedef struct Bundle
{
	float numbers[RAY_NUMBERS][BUNDLE_RAYS]; /* spare lanes repeat the first ray */
	uint32_t reaches[BUNDLE_RAYS];           /* and have no reach */
	Range ranges[RAY_NUMBERS];
	GgRay first;
	uint32_t count, reach;
	int work_left;
} Bundle;

static inline const GgBox *
dives_probe(const Dives *dives, uint32_t member)
{
	return &dives->probes[(size_t) dives->ids[member] * dives->query.probe_boxes];
}

GG_INLINE void
bundle_set(Bundle *bundle, uint32_t lane, const GgRay *ray, uint32_t reach)
{
	bundle->numbers[ORIGIN_X][lane] = ray->origin.x;
	bundle->numbers[ORIGIN_Y][lane] = ray->origin.y;
	bundle->numbers[ORIGIN_Z][lane] = ray->origin.z;
	bundle->numbers[SLOPE_X][lane] = ray->x_slope;
	bundle->numbers[SLOPE_Y][lane] = ray->y_slope;
	bundle->numbers[PACE_Z][lane] = ray->pace.z;
	bundle->reaches[lane] = reach;
}

GG_INLINE Range
lanes_range(const float *numbers)
{
	Range ranges[4];

	for (uint32_t i = 0; i < 4; i++)
		ranges[i] = (Range){numbers[i], numbers[i]};
	for (uint32_t lane = 4; lane < BUNDLE_RAYS; lane += 4)
		for (uint32_t i = 0; i < 4; i++)
			ranges[i] = (Range){lesser(numbers[lane + i], ranges[i].low),
								gg_max(numbers[lane + i], ranges[i].high)};
	return (Range){
		lesser(lesser(ranges[0].low, ranges[1].low), lesser(ranges[2].low, ranges[3].low)),
		gg_max(gg_max(ranges[0].high, ranges[1].high), gg_max(ranges[2].high, ranges[3].high))};
}

GG_INLINE void
bundle_update_reach(Bundle *bundle)
{
	uint32_t reach = 0;

	for (uint32_t lane = 0; lane < BUNDLE_RAYS; lane++)
		reach = bundle->reaches[lane] > reach ? bundle->reaches[lane] : reach;
	bundle->reach = reach;
}

/* Takes up to `most` of the next rays, as long as they have the first one's axes. */
GG_INLINE void
bundle_fill(Bundle *bundle, Dives *dives, uint32_t most)
{
	const GgQuery *query = &dives->query;
	uint32_t count = 0;

	bundle->first = *PROBE_PART(GgRay, dives_probe(dives, 0), query->order.at);
	for (; count < most; count++)
	{
		const GgRay *ray = PROBE_PART(GgRay, dives_probe(dives, count), query->order.at);

		if (ray->z_axis != bundle->first.z_axis)
			break;
		bundle_set(bundle, count, ray, (gg_float_bits(ray->length) | GG_RANK_LANE) + 1);
		if (count + BUNDLE_RAYS < dives->id_count)
		{
			PREFETCH(dives_probe(dives, count + BUNDLE_RAYS));
			PREFETCH(dives_probe(dives, count + BUNDLE_RAYS) + query->probe_boxes - 1);
		}
	}
	for (uint32_t lane = count; lane < BUNDLE_RAYS; lane++)
		bundle_set(bundle, lane, &bundle->first, 0);
	for (uint32_t i = 0; i < RAY_NUMBERS; i++)
		bundle->ranges[i] = lanes_range(bundle->numbers[i]);
	for (uint32_t i = 0; i < count * query->keep; i++)
		dives->finds[i] = GG_NO_FIND;
	bundle->count = count;
	bundle->work_left = (int) count * BUNDLE_WORK_A_RAY;
	bundle_update_reach(bundle);
}

GG_INLINE Range
range_minus(Range a, Range b)
{
	return (Range){a.low - b.high, a.high - b.low};
}

GG_INLINE Range
range_times(Range a, Range b)
{
	float ends[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};

	return (Range){lesser(lesser(ends[0], ends[1]), lesser(ends[2], ends[3])),
				   gg_max(gg_max(ends[0], ends[1]), gg_max(ends[2], ends[3]))};
}

/* A box's third corner lies within it, so this serves it as well as a triangle. */
GG_INLINE Range
lane_range(const float *rows, size_t axis, size_t lane)
{
	const float *at = rows + axis * GG_LANES + lane;

	return (Range){extreme(false, at[0], at[3 * GG_LANES], at[6 * GG_LANES]),
				   extreme(true, at[0], at[3 * GG_LANES], at[6 * GG_LANES])};
}

/* As mesh_rank(), for whichever ray comes nearest. */
GG_INLINE void
bundle_rank(Bundle *bundle, GgPart part, const GgBlock *block, uint32_t used, uint32_t *ranks)
{
	const float *rows = ROW(float, block, part.row);
	const Range *own = bundle->ranges;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		Range z = range_minus(lane_range(rows, bundle->first.z_axis, lane), own[ORIGIN_Z]);
		Range x =
			range_minus(range_minus(lane_range(rows, bundle->first.x_axis, lane), own[ORIGIN_X]),
						range_times(own[SLOPE_X], z));
		Range y =
			range_minus(range_minus(lane_range(rows, bundle->first.y_axis, lane), own[ORIGIN_Y]),
						range_times(own[SLOPE_Y], z));
		Range along = range_times(own[PACE_Z], z);
		float margin = ray_margin(along.low, along.high);
		uint32_t kept =
			(uint32_t) (gg_max(x.low, y.low) <= 0) &
			(uint32_t) (extreme(false, x.high, y.high, along.high + margin) >= 0) &
			(uint32_t) (lane < used) &
			(uint32_t) ((ROW(uint32_t, block, 0)[lane] & GG_ENTRY_NONE(part.column)) == 0);

		ranks[lane] = (gg_float_bits(gg_max(along.low - margin, 0.0f)) & ~GG_RANK_LANE) | lane |
					  ((kept - 1u) & GG_NO_RANK);
	}
	bundle->work_left--;
}

/* The find is that of the triangle, with the rank that bundle_rank() gave it. */
GG_INLINE void
bundle_meet(Bundle *bundle, Dives *dives, const GgBlock *block, uint64_t find)
{
	const GgQuery *query = &dives->query;
	const float *corners = ROW(float, block, query->order.row) + find_entry(find) % GG_LANES;
	uint32_t rank = find_rank(find), members = 0;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < BUNDLE_RAYS; lane++)
	{
		GgRay ray = {{bundle->numbers[ORIGIN_X][lane], bundle->numbers[ORIGIN_Y][lane],
					  bundle->numbers[ORIGIN_Z][lane]},
					 .x_slope = bundle->numbers[SLOPE_X][lane],
					 .y_slope = bundle->numbers[SLOPE_Y][lane],
					 .x_axis = bundle->first.x_axis,
					 .y_axis = bundle->first.y_axis,
					 .z_axis = bundle->first.z_axis};

		members |= ((uint32_t) ray_may_hit(ray, corners, GG_LANES) &
					(uint32_t) ((int32_t) rank < (int32_t) bundle->reaches[lane]))
				   << lane;
	}
	for (; members != 0; members &= members - 1)
	{
		uint32_t member = gg_lowest_bit(members);
		GgDive dive;

		dive.probe = dives_probe(dives, member);
		dive.finds = &dives->finds[(size_t) member * query->keep];
		dive.next = find;
		dive.reach = bundle->reaches[member];
		mesh_keep(&dive, query, block, find_entry(find));
		bundle->reaches[member] =
			dive.reach < bundle->reaches[member] ? dive.reach : bundle->reaches[member];
	}
	bundle->work_left--;
}

/* Keeps the stack from `base` on in order, with the nearest on top.  Returns its new depth. */
static inline uint32_t
stack_insert(uint64_t *stack, uint32_t base, uint32_t depth, uint64_t find)
{
	uint32_t place = depth;

	for (; place > base && stack[place - 1] < find; place--)
		stack[place] = stack[place - 1];
	stack[place] = find;
	return depth + 1;
}

/* Meets a leaf's triangles, or stacks an inner node's children.  Returns the new depth. */
GG_INLINE uint32_t
bundle_visit(Bundle *bundle, Dives *dives, uint32_t number, const GgNode *node, uint32_t depth)
{
	const GgQuery *query = &dives->query;
	uint32_t base = depth;
	uint32_t blocks[GG_LANES], entries[GG_LANES];

	for (uint32_t group = 0; group < image_bound_blocks(node->count); group++)
	{
		bundle_rank(bundle, query->order, image_block(node_image(node), query->rows, group),
					image_entry_blocks(node->count) - group * GG_LANES, blocks);
		for (uint32_t near = ranks_next(blocks, 0); near < bundle->reach && bundle->work_left > 0;
			 near = ranks_next(blocks, near + 1))
		{
			uint32_t place = group * GG_LANES + (near & GG_RANK_LANE);
			const GgBlock *block =
				image_entry_block(node_image(node), node->count, query->rows, place);

			bundle_rank(bundle, query->order, block, node->count - place * GG_LANES, entries);
			for (uint32_t rank = ranks_next(entries, 0); rank < bundle->reach;
				 rank = ranks_next(entries, rank + 1))
			{
				uint64_t find = find_make(rank, number, place * GG_LANES + (rank & GG_RANK_LANE));

				if (node->flags & GG_NODE_LEAF)
					bundle_meet(bundle, dives, block, find);
				else
					depth = stack_insert(dives->stack, base, depth, find_child(find, *node));
			}
			bundle_update_reach(bundle);
		}
	}
	return depth;
}

/* WALK_FULL means that it is not worth going on.  After WALK_MISSING it must start again. */
GG_INLINE WalkStatus
bundle_run(Bundle *bundle, Dives *dives, const GgNode *nodes, uint32_t *visits)
{
	uint32_t depth = 1;

	dives->stack[0] = find_make(0, 0, GG_WHOLE_NODE);
	while (depth > 0)
	{
		uint64_t next = dives->stack[--depth];
		const GgNode *node = &nodes[dives->missing = find_node(next)];

		if (find_rank(next) >= bundle->reach)
			continue;
		if (!(node->flags & GG_NODE_READY))
			return WALK_MISSING;
		if (DIVE_STACK - depth <= node->count)
			return WALK_FULL;
		if (node->right != 0)
			dives->stack[depth++] = find_make(find_rank(next), node->right, GG_WHOLE_NODE);
		depth = bundle_visit(bundle, dives, find_node(next), node, depth);
		++*visits;
		if (bundle->work_left <= 0)
			return WALK_FULL;
	}
	return WALK_DONE;
}

#endif
