/*
 * An *attempt* runs work that PostgreSQL's own plan might never have reached, in a subtransaction,
 * so that an error in it does not show.  The work may evaluate expressions, but must run no plan
 * node, not even an InitPlan: a pin that it took would belong to the subtransaction.
 */
#ifndef GG_ATTEMPT_H
#define GG_ATTEMPT_H

/* Before PostgreSQL 17, a parallel query can start no subtransaction. */
#define WORKERS_MAKE_ATTEMPTS (PG_VERSION_NUM >= 170000)

/* It is not on a standby, nor in the leader of a parallel query. */
extern bool attempt_is_possible(void);

/*
 * Returns false if the work raised an error.  One that is not the work's own, such as a cancel or a
 * timeout, is raised again.  The work runs in the current memory context.
 */
extern bool attempt(void (*work)(void *), void *argument);

#endif
