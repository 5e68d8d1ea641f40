/*
 * Prefix sum, compaction and sort for OpenCL, where CUDA has CUB.  The host includes this for the
 * tile size.
 */
#ifndef GG_OPENCL_PRIMITIVES_H
#define GG_OPENCL_PRIMITIVES_H

#define CL_KERNELS(X)                                                                              \
	X(cl_span_sums)                                                                                \
	X(cl_span_scan) X(cl_span_marks) X(cl_span_list) X(cl_key_ranks) X(cl_key_scatter)

/*
 * A tile is four stripes, in each of which a thread has four neighbouring items.  A work group
 * takes a span of tiles: one launch sums the spans, and a second starts each from the sums before
 * it. So no group waits for another, which OpenCL would not allow.
 */
#define STRIPE_ITEMS (4 * GG_GROUP)
#define TILE_ITEMS (4 * STRIPE_ITEMS)
#define MOST_SPANS 4096u

#ifdef __OPENCL_VERSION__

/* Loops over the tiles of a span.  `launch.first` is the number of items in a span. */
#define EACH_TILE(at, span)                                                                        \
	for (uint at = (span) *launch.first; at < min(launch.count, ((span) + 1) * launch.first);      \
		 at += TILE_ITEMS)

static uint
quad_place(uint tile, uint stripe)
{
	return tile + stripe * STRIPE_ITEMS + 4 * get_local_id(0);
}

static uint4
quad_load(__global const uint *in, uint at, uint count)
{
	if (at + 3 < count)
		return *(__global const uint4 *) (in + at);
	return (uint4) (at < count ? in[at] : 0, at + 1 < count ? in[at + 1] : 0,
					at + 2 < count ? in[at + 2] : 0, 0);
}

/* A whole tile takes no branch between its loads, so that they overlap. */
static void
tile_load(__global const uint *in, uint tile, uint count, uint4 *quads)
{
	if (tile + TILE_ITEMS <= count)
	{
		GG_UNROLL
		for (uint stripe = 0; stripe < 4; stripe++)
			quads[stripe] = *(__global const uint4 *) (in + quad_place(tile, stripe));
		return;
	}
	GG_UNROLL
	for (uint stripe = 0; stripe < 4; stripe++)
		quads[stripe] = quad_load(in, quad_place(tile, stripe), count);
}

static void
quad_store(__global uint *out, uint at, uint count, uint4 quad)
{
	if (at + 3 < count)
	{
		*(__global uint4 *) (out + at) = quad;
		return;
	}
	if (at < count)
		out[at] = quad.x;
	if (at + 1 < count)
		out[at + 1] = quad.y;
	if (at + 2 < count)
		out[at + 2] = quad.z;
}

static uint
quad_sum(uint4 quad)
{
	return quad.x + quad.y + quad.z + quad.w;
}

static uint4
quad_before(uint4 quad)
{
	return (uint4) (0, quad.x, quad.x + quad.y, quad.x + quad.y + quad.z);
}

/*
 * Takes a thread's sum in each stripe, and returns the sum of what comes before it in the tile, for
 * each stripe.  Sets *total to the sum of the whole tile.
 */
static uint4
tile_before(__local uint4 *sums, uint4 own, uint *total)
{
	uint lane = get_local_id(0);
	uint4 sum = own, stripes;

	for (uint step = 1; step < GG_GROUP; step *= 2)
	{
		sums[lane] = sum;
		barrier(CLK_LOCAL_MEM_FENCE);
		if (lane >= step)
			sum += sums[lane - step];
		barrier(CLK_LOCAL_MEM_FENCE);
	}
	sums[lane] = sum;
	barrier(CLK_LOCAL_MEM_FENCE);
	stripes = sums[GG_GROUP - 1];
	barrier(CLK_LOCAL_MEM_FENCE);
	*total = quad_sum(stripes);
	return sum - own + quad_before(stripes);
}

static uint
group_sum(__local uint4 *sums, uint4 own)
{
	uint total;

	tile_before(sums, own, &total);
	return total;
}

static uint
spans_before(__local uint4 *sums, __global const uint *spans, uint span)
{
	uint4 own = 0;

	for (uint at = quad_place(0, 0); at < span; at += STRIPE_ITEMS)
		own += quad_load(spans, at, span);
	return group_sum(sums, own);
}

__kernel void
cl_span_sums(GgLaunch launch, __global const uint *in, __global uint *spans)
{
	__local uint4 sums[GG_GROUP];
	uint span = get_group_id(0), total;
	uint4 own = 0;

	EACH_TILE(tile, span)
	{
		uint4 quads[4];

		tile_load(in, tile, launch.count, quads);
		own += quads[0] + quads[1] + quads[2] + quads[3];
	}
	total = group_sum(sums, own);
	if (get_local_id(0) == 0)
		spans[span] = total;
}

/*
 * Writes the prefix sums; `in` may be `out`.  The last spans go first, as they are still in the
 * cache.
 */
__kernel void
cl_span_scan(GgLaunch launch, __global const uint *in, __global const uint *spans,
			 __global uint *out)
{
	__local uint4 sums[GG_GROUP];
	uint span = get_num_groups(0) - 1 - get_group_id(0);
	uint sum = spans_before(sums, spans, span), total;

	EACH_TILE(tile, span)
	{
		uint4 quads[4], own;

		tile_load(in, tile, launch.count, quads);
		own = (uint4) (quad_sum(quads[0]), quad_sum(quads[1]), quad_sum(quads[2]),
					   quad_sum(quads[3]));

		uint4 before = sum + tile_before(sums, own, &total);
		uint starts[] = {before.x, before.y, before.z, before.w};

		GG_UNROLL
		for (uint stripe = 0; stripe < 4; stripe++)
			quad_store(out, quad_place(tile, stripe), launch.count,
					   starts[stripe] + quad_before(quads[stripe]));
		sum += total;
	}
}

/* A thread's flags in a tile become the bits of one mark, so that they are read only once. */
__kernel void
cl_span_marks(GgLaunch launch, __global const uint *flags, __global uint *spans,
			  __global ushort *marks)
{
	__local uint4 sums[GG_GROUP];
	uint span = get_group_id(0), own = 0, total;

	EACH_TILE(tile, span)
	{
		uint4 quads[4];
		uint mark = 0;

		tile_load(flags, tile, launch.count, quads);
		GG_UNROLL
		for (uint stripe = 0; stripe < 4; stripe++)
			mark |= quad_sum(min(quads[stripe], (uint4) 1) * (uint4) (1, 2, 4, 8)) << 4 * stripe;
		marks[tile / TILE_ITEMS * GG_GROUP + get_local_id(0)] = mark;
		own += popcount(mark);
	}
	total = group_sum(sums, (uint4) (own, 0, 0, 0));
	if (get_local_id(0) == 0)
		spans[span] = total;
}

__kernel void
cl_span_list(GgLaunch launch, __global const ushort *marks, __global const uint *spans,
			 __global uint *list, __global uint *counters)
{
	__local uint4 sums[GG_GROUP];
	__local ushort listed[TILE_ITEMS]; /* so that neighbouring threads write neighbouring places */
	uint span = get_group_id(0);
	uint sum = spans_before(sums, spans, span), total;

	EACH_TILE(tile, span)
	{
		uint mark = marks[tile / TILE_ITEMS * GG_GROUP + get_local_id(0)];
		uint4 own = popcount(mark & (uint4) (0xf, 0xf0, 0xf00, 0xf000));
		uint4 before = tile_before(sums, own, &total);
		uint places[] = {before.x, before.y, before.z, before.w};

		GG_UNROLL
		for (uint bit = 0; bit < 16; bit++)
			if (mark >> bit & 1)
				listed[places[bit / 4]++] = quad_place(0, bit / 4) + bit % 4;
		barrier(CLK_LOCAL_MEM_FENCE);
		for (uint i = get_local_id(0); i < total; i += GG_GROUP)
			list[sum + i] = tile + listed[i];
		sum += total;
	}
	if (gg_thread() + 1 == gg_threads())
		counters[GG_COUNT_WANTED] = sum;
}

/* The first step of a counting sort: each item draws its rank among those with its key. */
__kernel void
cl_key_ranks(GgLaunch launch, __global const uint *keys, __global uint *counts,
			 __global uint *ranks)
{
	uint i = gg_thread();

	if (i < launch.count)
		ranks[i] = atomic_inc(&counts[keys[i]]);
}

/* The last step: once the counts are summed, each item goes to its place. */
__kernel void
cl_key_scatter(GgLaunch launch, __global const uint *keys, __global const uint *starts,
			   __global const uint *ranks, __global const uint *values,
			   __global uint *sorted_values)
{
	uint i = gg_thread();

	if (i < launch.count)
		sorted_values[starts[keys[i]] + ranks[i]] = values[i];
}

#endif
#endif
