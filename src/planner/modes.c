/*
 * Cached plans follow gpugist.mode.  Only those with a GiST path depend on it, and each names the
 * mode that it was made under as if that were a type that it uses.  A plan cache that is told of a
 * change to that type then drops just those plans.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "planner/planner.h"

/* If a real type has the same hash, some plans are made again for nothing. */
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
