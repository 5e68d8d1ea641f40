#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "executor/demand.h"

typedef struct Running
{
	QueryDesc *query; /* the innermost that is in ExecutorRun(), or NULL */
	bool to_end;
} Running;

static ExecutorRun_hook_type next_run_hook;
static Running running;

static void
executor_run(EXECUTOR_RUN_PARAMETERS)
{
	Running outer = running;

	running = (Running){query, count == 0};
	PG_TRY();
	{
		(next_run_hook ? next_run_hook : standard_ExecutorRun)(EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
}

void
demand_hook_install(void)
{
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = executor_run;
}

static bool
is_running(const EState *estate)
{
	return running.query != NULL && running.query->estate == estate;
}

bool
query_runs_to_end(const EState *estate)
{
	return is_running(estate) && running.to_end;
}

bool
demand_is_whole(Demand demand, const EState *estate)
{
	return demand == DEMAND_ALL || (demand == DEMAND_AS_QUERY && query_runs_to_end(estate));
}

typedef struct JoinSearch
{
	List *ids, *states;
} JoinSearch;

static bool
joins_collect(PlanState *state, void *context)
{
	JoinSearch *search = context;

	if (IsA(state, HashJoinState) && list_member_int(search->ids, state->plan->plan_node_id))
		search->states = list_append_unique_ptr(search->states, state);
	return list_length(search->states) == list_length(search->ids) ||
		   planstate_tree_walker(state, joins_collect, search);
}

/*
 * A join may take one outer row before it builds its table, to see that there is any.  It ends as
 * soon as the table proves empty.  A look-ahead node cannot count on its own rows to tell when
 * that is past, as a nested loop lies in between.
 */
bool
hash_joins_are_built(List *ids, const EState *estate, List **states)
{
	JoinSearch search = {ids};
	ListCell *cell;

	if (*states == NIL && is_running(estate) && joins_collect(running.query->planstate, &search))
		*states = search.states;
	foreach(cell, *states)
		if (lfirst_node(HashJoinState, cell)->hj_HashTable == NULL)
			return false;
	return *states != NIL;
}
