/* The adapter for the built-in box_ops. */
#include "postgres.h"

#include "opclass/geometric.h"
#include "opclass/opclass.h"

static bool
box_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	return geometric_widen(DatumGetBoxP(operand), FUZZ, probe);
}

static bool
same_probe(const GgColumn *column, Datum operand, GgShape *probe)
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

/* The point is widened, because a key's low corner may slightly exceed its high one; see FUZZ. */
static bool
point_probe(const GgColumn *column, Datum operand, GgShape *probe)
{
	const Point *point = DatumGetPointP(operand);

	return geometric_widen(&(BOX){*point, *point}, FUZZ, probe);
}

static const GgOperator distances[] = {{RTKNNSearchStrategyNumber, .probe = point_probe}, {0}};

const GgOpclass box_ops[] = {{
								 .name = "box_ops",
								 .consistent_symbol = "gist_box_consistent",
								 .key_size = sizeof(BOX),
								 .decode = geometric_decode,
								 .operators = operators,
								 .distances = distances,
							 },
							 {NULL}};
