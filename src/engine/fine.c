/* The test of kernels/figure.h, compiled for float64. */
#define GG_FINE
#include "engine/figures.h"

GgVerdict
figure_judge_finely(const GgFigure *figure, double x, double y, double distance)
{
	GgSpot spot;

	x = (x - figure->x) * figure->scale;
	y = (y - figure->y) * figure->scale;
	return spot_make(&spot, figure, x, y, x, y, distance < 0 ? -1 : distance * figure->scale)
			   ? figure_locate(figure, &spot)
			   : GG_DOUBTFUL;
}
