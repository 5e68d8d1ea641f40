/* The test of kernels/edge_index.h, compiled for float64. */
#define GG_FLOAT64
#include "engine/edge_index.h"

GgVerdict
edge_index_judge_float64(const GgEdgeIndex *index, double x, double y, double distance)
{
	GgLocalBox local_box;

	x = (x - index->x) * index->scale;
	y = (y - index->y) * index->scale;
	return local_box_make(&local_box, index, x, y, x, y,
						  distance < 0 ? -1 : distance * index->scale)
			   ? edge_index_locate(index, &local_box)
			   : GG_DOUBTFUL;
}
