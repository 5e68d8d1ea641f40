#include "postgres.h"

#include <math.h>

#include "refine/near_edges.h"

/* A float64 distance is off by far less than this share of the largest coordinate. */
#define DISTANCE_ROUNDING 0x1p-46

/*
 * The operator takes the least of its distances to each edge, and to some of the vertices: the
 * first of a line, and any that is repeated.  Those differ between a shape and its nearest edges.
 * But the distance to an end of an edge is either that edge's own, or more by more than rounding;
 * unless the point lies nearly abreast of that end, which this finds.
 */
static bool
is_abreast_of_an_end(const Edge *edge, double x, double y, double distance)
{
	double dx = edge->to[0] - edge->from[0], dy = edge->to[1] - edge->from[1];
	double past_from = (x - edge->from[0]) * dx + (y - edge->from[1]) * dy;
	double past_to = (x - edge->to[0]) * dx + (y - edge->to[1]) * dy;
	double error = (fabs(x) + fabs(y) + fabs(dx) + fabs(dy) + distance) * DISTANCE_ROUNDING;

	return Min(past_from * past_from, past_to * past_to) <=
		   (dx * dx + dy * dy) * error * (2 * distance + error);
}

bool
near_edges_distance(const ValueReader *reader, FmgrInfo *operator, const GgGeometry * shape,
					ValueSummary point, float most, double *distance)
{
	Edge edges[MOST_NEAR_EDGES];
	uint32 count = shape != NULL && shape->dimension != GG_POINTS
					   ? geometry_near_edges(shape, point.x, point.y, most, edges)
					   : 0;

	for (uint32 i = 0; i < count; i++)
		if (is_abreast_of_an_end(&edges[i], point.x, point.y, most))
			return false;
	if (count > 0)
		*distance =
			DatumGetFloat8(FunctionCall2(operator, reader->lines_make(edges, count, point.srid),
										 reader->point_make(point.x, point.y, point.srid)));
	return count > 0;
}
