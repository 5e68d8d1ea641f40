/* What only a running query shows of how many of a node's rows are wanted. */
#ifndef GG_DEMAND_H
#define GG_DEMAND_H

#include "nodes/execnodes.h"

#include "executor/spec.h"

/* Sets the ExecutorRun hook on which the rest depends. */
extern void demand_hook_install(void);

/* Has the executor been asked for all of this query's rows, and not only for so many? */
extern bool query_runs_to_end(const EState *estate);

/* Does that demand come to every row, in this run of the query? */
extern bool demand_is_whole(Demand demand, const EState *estate);

/*
 * Have the hash joins with these plan_node_ids built their tables?  One that then asks its outer
 * side for a row wants all of them.  *states, at first NIL, keeps the joins' states.
 */
extern bool hash_joins_are_built(List *ids, const EState *estate, List **states);

#endif
