/*
 * Neighbouring rays go down the tree together on the CPU, as a *ray packet*.
 *
 * Boxes are tested once for all of them, against the ranges that their numbers lie in.  Those tests
 * are ray_shear() and ray_enters() worked out at the ends of the ranges, and rounding keeps order,
 * so they lose nothing.  A triangle that passes then meets all the rays at once, one in each lane.
 */
#ifndef GG_RAY_PACKET_H
#define GG_RAY_PACKET_H

#include "engine/dfs.h"
#include "engine/image.h"
#include "kernels/prefetch.h"

#define PACKET_RAYS 32u
#define FEWEST_IN_PACKET 3u

/*
 * A packet's budget for each ray, in tests of a block or a triangle.  Beyond it, the rays would be
 * quicker on their own.
 */
#define PACKET_WORK_A_RAY 14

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

typedef struct RayPacket
{
	float numbers[RAY_NUMBERS][PACKET_RAYS]; /* spare lanes repeat the first ray */
	uint32_t reaches[PACKET_RAYS];           /* spare lanes have a reach of 0 */
	Range ranges[RAY_NUMBERS];
	GgRay first;
	uint32_t count, reach;
	int work_left;
} RayPacket;

static inline const GgBox *
dfs_batch_probe(const DfsBatch *dfs_batch, uint32_t member)
{
	return &dfs_batch->probes[(size_t) dfs_batch->ids[member] * dfs_batch->query.probe_boxes];
}

GG_INLINE void
packet_set(RayPacket *packet, uint32_t lane, const GgRay *ray, uint32_t reach)
{
	packet->numbers[ORIGIN_X][lane] = ray->origin.x;
	packet->numbers[ORIGIN_Y][lane] = ray->origin.y;
	packet->numbers[ORIGIN_Z][lane] = ray->origin.z;
	packet->numbers[SLOPE_X][lane] = ray->x_slope;
	packet->numbers[SLOPE_Y][lane] = ray->y_slope;
	packet->numbers[PACE_Z][lane] = ray->pace.z;
	packet->reaches[lane] = reach;
}

GG_INLINE Range
lanes_range(const float *numbers)
{
	Range ranges[4];

	for (uint32_t i = 0; i < 4; i++)
		ranges[i] = (Range){numbers[i], numbers[i]};
	for (uint32_t lane = 4; lane < PACKET_RAYS; lane += 4)
		for (uint32_t i = 0; i < 4; i++)
			ranges[i] = (Range){lesser(numbers[lane + i], ranges[i].low),
								gg_max(numbers[lane + i], ranges[i].high)};
	return (Range){
		lesser(lesser(ranges[0].low, ranges[1].low), lesser(ranges[2].low, ranges[3].low)),
		gg_max(gg_max(ranges[0].high, ranges[1].high), gg_max(ranges[2].high, ranges[3].high))};
}

GG_INLINE void
packet_update_reach(RayPacket *packet)
{
	uint32_t reach = 0;

	for (uint32_t lane = 0; lane < PACKET_RAYS; lane++)
		reach = packet->reaches[lane] > reach ? packet->reaches[lane] : reach;
	packet->reach = reach;
}

/* Takes up to `most` of the next rays, as long as they have the first one's axes. */
GG_INLINE void
packet_fill(RayPacket *packet, DfsBatch *dfs_batch, uint32_t most)
{
	const GgQuery *query = &dfs_batch->query;
	uint32_t count = 0;

	packet->first = *PROBE_PART(GgRay, dfs_batch_probe(dfs_batch, 0), query->order.at);
	for (; count < most; count++)
	{
		const GgRay *ray = PROBE_PART(GgRay, dfs_batch_probe(dfs_batch, count), query->order.at);

		if (ray->z_axis != packet->first.z_axis)
			break;
		packet_set(packet, count, ray, (gg_float_bits(ray->length) | GG_RANK_LANE) + 1);
		if (count + PACKET_RAYS < dfs_batch->id_count)
		{
			PREFETCH(dfs_batch_probe(dfs_batch, count + PACKET_RAYS));
			PREFETCH(dfs_batch_probe(dfs_batch, count + PACKET_RAYS) + query->probe_boxes - 1);
		}
	}
	for (uint32_t lane = count; lane < PACKET_RAYS; lane++)
		packet_set(packet, lane, &packet->first, 0);
	for (uint32_t i = 0; i < RAY_NUMBERS; i++)
		packet->ranges[i] = lanes_range(packet->numbers[i]);
	for (uint32_t i = 0; i < count * query->keep; i++)
		dfs_batch->candidates[i] = GG_NO_CANDIDATE;
	packet->count = count;
	packet->work_left = (int) count * PACKET_WORK_A_RAY;
	packet_update_reach(packet);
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

/*
 * Returns one lane's extent along an axis.  A box's third corner lies within it, so this serves
 * boxes and triangles alike.
 */
GG_INLINE Range
lane_range(const float *rows, size_t axis, size_t lane)
{
	const float *at = rows + axis * GG_LANES + lane;

	return (Range){extreme(false, at[0], at[3 * GG_LANES], at[6 * GG_LANES]),
				   extreme(true, at[0], at[3 * GG_LANES], at[6 * GG_LANES])};
}

/* As mesh_rank(), with each lane ranked for whichever ray could come nearest. */
GG_INLINE void
packet_rank(RayPacket *packet, GgPart part, const GgBlock *block, uint32_t used, uint32_t *ranks)
{
	const float *rows = ROW(float, block, part.row);
	const Range *own = packet->ranges;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < GG_LANES; lane++)
	{
		Range z = range_minus(lane_range(rows, packet->first.z_axis, lane), own[ORIGIN_Z]);
		Range x =
			range_minus(range_minus(lane_range(rows, packet->first.x_axis, lane), own[ORIGIN_X]),
						range_times(own[SLOPE_X], z));
		Range y =
			range_minus(range_minus(lane_range(rows, packet->first.y_axis, lane), own[ORIGIN_Y]),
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
	packet->work_left--;
}

/*
 * Tests one triangle against all rays, and keeps it for those that hit it.  `candidate` is the
 * triangle's, with the rank that packet_rank() gave it.
 */
GG_INLINE void
packet_test_triangle(RayPacket *packet, DfsBatch *dfs_batch, const GgBlock *block,
					 uint64_t candidate)
{
	const GgQuery *query = &dfs_batch->query;
	const float *corners =
		ROW(float, block, query->order.row) + candidate_entry(candidate) % GG_LANES;
	uint32_t rank = candidate_rank(candidate), members = 0;

	GG_VECTORIZE
	for (uint32_t lane = 0; lane < PACKET_RAYS; lane++)
	{
		GgRay ray = {{packet->numbers[ORIGIN_X][lane], packet->numbers[ORIGIN_Y][lane],
					  packet->numbers[ORIGIN_Z][lane]},
					 .x_slope = packet->numbers[SLOPE_X][lane],
					 .y_slope = packet->numbers[SLOPE_Y][lane],
					 .x_axis = packet->first.x_axis,
					 .y_axis = packet->first.y_axis,
					 .z_axis = packet->first.z_axis};

		members |= ((uint32_t) ray_may_hit(ray, corners, GG_LANES) &
					(uint32_t) ((int32_t) rank < (int32_t) packet->reaches[lane]))
				   << lane;
	}
	for (; members != 0; members &= members - 1)
	{
		uint32_t member = gg_lowest_bit(members);
		GgDfs dfs;

		dfs.probe = dfs_batch_probe(dfs_batch, member);
		dfs.candidates = &dfs_batch->candidates[(size_t) member * query->keep];
		dfs.next = candidate;
		dfs.reach = packet->reaches[member];
		mesh_keep(&dfs, query, block, candidate_entry(candidate));
		packet->reaches[member] =
			dfs.reach < packet->reaches[member] ? dfs.reach : packet->reaches[member];
	}
	packet->work_left--;
}

/*
 * Pushes an item, and keeps the stack sorted from `base` on, with the nearest on top.  Returns its
 * new depth.
 */
static inline uint32_t
stack_insert(uint64_t *stack, uint32_t base, uint32_t depth, uint64_t candidate)
{
	uint32_t place = depth;

	for (; place > base && stack[place - 1] < candidate; place--)
		stack[place] = stack[place - 1];
	stack[place] = candidate;
	return depth + 1;
}

/* Tests a leaf's triangles, or pushes an inner node's children.  Returns the new depth. */
GG_INLINE uint32_t
packet_visit(RayPacket *packet, DfsBatch *dfs_batch, uint32_t number, const GgNode *node,
			 uint32_t depth)
{
	const GgQuery *query = &dfs_batch->query;
	uint32_t base = depth;
	uint32_t blocks[GG_LANES], entries[GG_LANES];

	for (uint32_t group = 0; group < image_bound_blocks(node->count); group++)
	{
		packet_rank(packet, query->order, image_block(node_image(node), query->rows, group),
					image_entry_blocks(node->count) - group * GG_LANES, blocks);
		for (uint32_t near = ranks_next(blocks, 0); near < packet->reach && packet->work_left > 0;
			 near = ranks_next(blocks, near + 1))
		{
			uint32_t place = group * GG_LANES + (near & GG_RANK_LANE);
			const GgBlock *block =
				image_entry_block(node_image(node), node->count, query->rows, place);

			packet_rank(packet, query->order, block, node->count - place * GG_LANES, entries);
			for (uint32_t rank = ranks_next(entries, 0); rank < packet->reach;
				 rank = ranks_next(entries, rank + 1))
			{
				uint64_t candidate =
					candidate_make(rank, number, place * GG_LANES + (rank & GG_RANK_LANE));

				if (node->flags & GG_NODE_LEAF)
					packet_test_triangle(packet, dfs_batch, block, candidate);
				else
					depth = stack_insert(dfs_batch->stack, base, depth,
										 candidate_child(candidate, *node));
			}
			packet_update_reach(packet);
		}
	}
	return depth;
}

/*
 * Takes the packet down the tree.  TRAVERSAL_FULL means that it is not worth going on with.  After
 * TRAVERSAL_MISSING it must be filled and started again.
 */
GG_INLINE TraversalStatus
packet_traverse(RayPacket *packet, DfsBatch *dfs_batch, const GgNode *nodes, uint32_t *visits)
{
	uint32_t depth = 1;

	dfs_batch->stack[0] = candidate_make(0, 0, GG_WHOLE_NODE);
	while (depth > 0)
	{
		uint64_t next = dfs_batch->stack[--depth];
		const GgNode *node = &nodes[dfs_batch->missing = candidate_node(next)];

		if (candidate_rank(next) >= packet->reach)
			continue;
		if (!(node->flags & GG_NODE_READY))
			return TRAVERSAL_MISSING;
		if (DFS_STACK - depth <= node->count)
			return TRAVERSAL_FULL;
		if (node->right != 0)
			dfs_batch->stack[depth++] =
				candidate_make(candidate_rank(next), node->right, GG_WHOLE_NODE);
		depth = packet_visit(packet, dfs_batch, candidate_node(next), node, depth);
		GG_ASSERT(depth <= DFS_STACK);
		++*visits;
		if (packet->work_left <= 0)
			return TRAVERSAL_FULL;
	}
	return TRAVERSAL_DONE;
}

#endif
