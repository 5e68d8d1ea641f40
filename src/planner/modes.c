/*
 * Makes cached plans follow gpugist.mode.  Only plans that considered a GiST path depend on it.
 * Each records the mode that it was made under as a dependency on an imaginary type.  When the mode
 * changes, a local invalidation of that type makes the plan cache drop just those plans.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "planner/planner.h"

/* If a real type has the same hash, the only harm is some needless replanning. */
#define MODE_HASH(mode) (0x67676d00u + (mode))

void
plan_depend_on_mode(PlannedStmt *statement)
{
	PlanInvalItem *item = makeNode(PlanInvalItem);

	item->cacheId = TYPEOID;
	item->hashValue = MODE_HASH(batching_mode);
	statement->invalItems = lappend(statement->invalItems, item);
}

void
plans_follow_mode(BatchingMode mode)
{
	for (BatchingMode other = MODE_OFF; other <= MODE_FORCE; other++)
		if (other != mode)
			CallSyscacheCallbacks(TYPEOID, MODE_HASH(other));
}
