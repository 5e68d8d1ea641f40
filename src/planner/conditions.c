#include "postgres.h"

#include "planner/planner.h"

int
conditions_choose(const GgOpclass *opclass, Oid family, List *conditions, const GgOperator **op)
{
	int chosen = -1;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const GgOperator *known;
		bool fixed;

		if (!IsA(lfirst(cell), OpExpr))
			return -1;
		known = opclass_operator(opclass, family, lfirst_node(OpExpr, cell)->opno);
		fixed = IsA(lsecond(lfirst_node(OpExpr, cell)->args), Const);
		/* Whether the stock scan reaches a NaN key depends on every condition's inner test. */
		if (known == NULL ||
			(list_length(conditions) > 1 && (known->query.flags & GG_NAN_PASSES_LEAF)))
			continue;
		/* A fixed window beside the join's condition would give each probe all that it holds. */
		if (chosen < 0 && !fixed)
		{
			chosen = foreach_current_index(cell);
			*op = known;
		}
	}
	return chosen;
}
