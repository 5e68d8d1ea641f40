#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/opclass.h"

#define IN_BOX_STRATEGY 28
#define IN_POLYGON_STRATEGY 48
#define IN_CIRCLE_STRATEGY 68

/* This test alone has no tolerance. */
static bool
box_probe(Datum operand, GgBox *probe)
{
	return geometric_widen(DatumGetBoxP(operand), 0, probe);
}

static bool
same_probe(Datum operand, GgBox *probe)
{
	const Point *point = DatumGetPointP(operand);

	return geometric_same_probe(&(BOX){*point, *point}, probe);
}

static const GgOperator operators[] = {
	{IN_BOX_STRATEGY, {GG_OVERLAPS, 0, 0}, .probe = box_probe},
	{RTSameStrategyNumber, FUZZY(GG_SAME, 0), .probe = same_probe},
	{IN_CIRCLE_STRATEGY, FUZZY(GG_OVERLAPS, GG_NEVER_CERTAIN), .probe = geometric_circle_probe},
	/* The winding test can underflow. */
	{IN_POLYGON_STRATEGY, FUZZY(GG_OVERLAPS, GG_NEVER_CERTAIN), .may_fail = true,
	 .probe = geometric_polygon_probe},
	{0},
};

const GgOpclass point_ops = {
	.name = "point_ops",
	.consistent_symbol = "gist_point_consistent",
	.key_size = sizeof(BOX),
	.key_box = geometric_key_box,
	.operators = operators,
};
