/* The test of kernels/figure.h, compiled for float64. */
#define GG_FINE
#include "engine/edge_index.h"

GgVerdict
edge_index_judge_float64(const GgEdgeIndex *edges, double x, double y, double distance)
{
	GgLocalBox query_box;

	x = (x - edges->x) * edges->scale;
	y = (y - edges->y) * edges->scale;
	return local_box_make(&query_box, edges, x, y, x, y,
						  distance < 0 ? -1 : distance * edges->scale)
			   ? edge_index_locate(edges, &query_box)
			   : GG_DOUBTFUL;
}
