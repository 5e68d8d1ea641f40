/* The kernels that stand in for CUB, and their tile size, which the host needs too. */
#ifndef GG_OPENCL_PRIMITIVES_H
#define GG_OPENCL_PRIMITIVES_H

#define CL_KERNELS(X) X(cl_tile_sums) X(cl_tile_scan) X(cl_key_ranks) X(cl_key_scatter)

#define SCAN_ITEMS 8u /* for each thread */
#define SCAN_TILE (SCAN_ITEMS * GG_GROUP)

#ifdef __OPENCL_VERSION__

/* The sum of `value` over the threads before this one in its group. */
static uint
group_exclusive_sum(__local uint *sums, uint value)
{
	uint lane = get_local_id(0);
	uint sum = value;

	for (uint step = 1; step < GG_GROUP; step *= 2)
	{
		sums[lane] = sum;
		barrier(CLK_LOCAL_MEM_FENCE);
		if (lane >= step)
			sum += sums[lane - step];
		barrier(CLK_LOCAL_MEM_FENCE);
	}
	return sum - value;
}

static uint
thread_sum(__global const uint *in, uint count)
{
	uint sum = 0;

	for (uint i = gg_thread() * SCAN_ITEMS; i < min(count, (gg_thread() + 1) * SCAN_ITEMS); i++)
		sum += in[i];
	return sum;
}

__kernel void
cl_tile_sums(GgLaunch launch, __global const uint *in, __global uint *tiles)
{
	__local uint sums[GG_GROUP];
	uint own = thread_sum(in, launch.count);
	uint before = group_exclusive_sum(sums, own);

	if (get_local_id(0) == GG_GROUP - 1)
		tiles[get_group_id(0)] = before + own;
}

/* `tiles` holds the sum before each tile, and is not read for the first.  `in` may be `out`. */
__kernel void
cl_tile_scan(GgLaunch launch, __global const uint *in, __global const uint *tiles,
			 __global uint *out)
{
	__local uint sums[GG_GROUP];
	uint sum = group_exclusive_sum(sums, thread_sum(in, launch.count));

	if (get_group_id(0) > 0)
		sum += tiles[get_group_id(0)];
	for (uint i = gg_thread() * SCAN_ITEMS; i < min(launch.count, (gg_thread() + 1) * SCAN_ITEMS);
		 i++)
	{
		uint value = in[i];

		out[i] = sum;
		sum += value;
	}
}

/* A counting sort: each item draws its rank among those with its key... */
__kernel void
cl_key_ranks(GgLaunch launch, __global const uint *keys, __global uint *counts,
			 __global uint *ranks)
{
	uint i = gg_thread();

	if (i < launch.count)
		ranks[i] = atomic_inc(&counts[keys[i]]);
}

/* ...and, once the counts are summed, goes to its place. */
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
