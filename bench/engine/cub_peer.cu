#include <err.h>

#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

#include "cub_peer.h"

static void
check(cudaError_t code)
{
	if (code != cudaSuccess)
		errx(EXIT_FAILURE, "CUB failed: %s", cudaGetErrorString(code));
}

void
cub_compact(const uint32_t *flags, uint32_t *list, uint32_t *listed, uint32_t count)
{
	static void *scratch;
	static size_t room;
	thrust::counting_iterator<uint32_t> places(0);
	size_t bytes = 0;

	check(cub::DeviceSelect::Flagged(nullptr, bytes, places, flags, list, listed, count));
	if (bytes > room)
	{
		check(cudaFree(scratch));
		check(cudaMalloc(&scratch, room = bytes));
	}
	check(cub::DeviceSelect::Flagged(scratch, bytes, places, flags, list, listed, count));
	check(cudaStreamSynchronize(nullptr));
}
