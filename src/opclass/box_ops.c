#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/opclass.h"

static bool
box_probe(Datum operand, GgBox *probe)
{
	return geometric_widen(DatumGetBoxP(operand), FUZZ, probe);
}

static bool
same_probe(Datum operand, GgBox *probe)
{
	return geometric_same_probe(DatumGetBoxP(operand), probe);
}

static const GgOperator operators[] = {
	{RTOverlapStrategyNumber, FUZZY(GG_OVERLAPS, 0), .probe = box_probe},
	{RTContainsStrategyNumber, FUZZY(GG_CONTAINS, 0), .probe = box_probe},
	{RTContainedByStrategyNumber, FUZZY(GG_WITHIN, 0), .probe = box_probe},
	{RTSameStrategyNumber, FUZZY(GG_SAME, 0), .probe = same_probe},
	{0},
};

/* Widened, for a key that is inside out. */
static bool
point_probe(Datum operand, GgBox *probe)
{
	const Point *point = DatumGetPointP(operand);

	return geometric_widen(&(BOX){*point, *point}, FUZZ, probe);
}

static const GgOperator distances[] = {{RTKNNSearchStrategyNumber, .probe = point_probe}, {0}};

const GgOpclass box_ops = {
	.name = "box_ops",
	.consistent_symbol = "gist_box_consistent",
	.key_size = sizeof(BOX),
	.key_box = geometric_key_box,
	.operators = operators,
	.distances = distances,
	.distances_need_finite_keys = true,
};
