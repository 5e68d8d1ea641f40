#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/rounding.h"

GgBox
geometric_key_box(const void *key)
{
	const BOX *box = key;

	return round_outward(box->low.x, box->low.y, box->high.x, box->high.y);
}

bool
geometric_widen(const BOX *box, double widening, GgBox *probe)
{
	*probe = round_outward(box->low.x - widening, box->low.y - widening, box->high.x + widening,
						   box->high.y + widening);
	return probe_in_range(*probe);
}

static bool
near_zero(double value)
{
	return value != 0 && fabs(value) < 4 * EPSILON;
}

/*
 * Leaves test sameness by a difference, and inner pages by a sum.  Near zero these round apart, and
 * the stock answer depends on which keys share a page.
 */
bool
geometric_same_probe(const BOX *box, GgBox *probe)
{
	return !near_zero(box->low.x) && !near_zero(box->low.y) && !near_zero(box->high.x) &&
		   !near_zero(box->high.y) && geometric_widen(box, FUZZ, probe);
}

bool
geometric_polygon_probe(Datum operand, GgBox *probe)
{
	return geometric_widen(&DatumGetPolygonP(operand)->boundbox, FUZZ, probe);
}

bool
geometric_circle_probe(Datum operand, GgBox *probe)
{
	const CIRCLE *circle = DatumGetCircleP(operand);
	Point center = circle->center;
	BOX box = {.high = {center.x + circle->radius, center.y + circle->radius},
			   .low = {center.x - circle->radius, center.y - circle->radius}};

	return geometric_widen(&box, FUZZ, probe);
}

bool
geometric_point_probe(Datum operand, GgBox *probe)
{
	const Point *point = DatumGetPointP(operand);

	return geometric_widen(&(BOX){*point, *point}, 0, probe);
}

const GgOperator geometric_rechecked_distances[] = {
	{RTKNNSearchStrategyNumber, .recheck = true, .probe = geometric_point_probe}, {0}};
