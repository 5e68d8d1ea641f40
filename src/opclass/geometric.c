#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/shapes.h"

/*
 * A non-finite key is flagged, because its distance can disturb the order of other keys or raise an
 * error.
 */
bool
geometric_decode(const GgColumn *column, GgKey key, GgShape *shape)
{
	BOX box;

	if (!key_take(&key, &box, sizeof(box)))
		return false;
	shape->box = round_outward(box.low.x, box.low.y, box.high.x, box.high.y);
	shape->flags = box_in_range(shape->box) ? 0 : GG_SHAPE_NON_FINITE;
	return true;
}

bool
geometric_widen(const BOX *box, double widening, GgShape *probe)
{
	probe->box = round_outward(box->low.x - widening, box->low.y - widening, box->high.x + widening,
							   box->high.y + widening);
	return box_in_range(probe->box);
}

static bool
near_zero(double value)
{
	return value != 0 && fabs(value) < 4 * EPSILON;
}

/*
 * PostgreSQL tests ~= by a subtraction on leaves, and by an addition on inner pages.  Near zero the
 * two round differently, so the stock scan's answer depends on which keys share a page.
 */
bool
geometric_same_probe(const BOX *box, GgShape *probe)
{
	return !near_zero(box->low.x) && !near_zero(box->low.y) && !near_zero(box->high.x) &&
		   !near_zero(box->high.y) && geometric_widen(box, FUZZ, probe);
}

bool
geometric_polygon_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return geometric_widen(&DatumGetPolygonP(operand)->boundbox, FUZZ, probe);
}

bool
geometric_circle_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const CIRCLE *circle = DatumGetCircleP(operand);
	Point center = circle->center;
	BOX box = {.high = {center.x + circle->radius, center.y + circle->radius},
			   .low = {center.x - circle->radius, center.y - circle->radius}};

	return geometric_widen(&box, FUZZ, probe);
}

bool
geometric_point_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const Point *point = DatumGetPointP(operand);

	return geometric_widen(&(BOX){*point, *point}, 0, probe);
}

const GgOperator geometric_rechecked_distances[] = {
	{RTKNNSearchStrategyNumber, .recheck = true, .probe = geometric_point_probe}, {0}};
