/* A gpugist-service process, as its parent the worker sees it. */
#ifndef GG_CHILD_H
#define GG_CHILD_H

#include "service/protocol.h"

typedef struct Child
{
	pid_t pid;                   /* 0 once it is reaped */
	int control;                 /* -1 once it is stopped */
	int status_file;             /* see protocol.h; open until it is reaped */
	Oid suspect;                 /* the role that the status file named then */
	char cause[BACKEND_MESSAGE]; /* the first reason known for its end */
} Child;

/*
 * Starts the service program, with the back ends' folder and then `arguments`, which a NULL ends.
 * On failure `pid` is 0 and `cause` is set.
 */
extern void child_start(Child *child, const char *const *arguments);

/*
 * Reads a report without waiting, and returns whether there was one.  Stops the child if it has
 * failed or gone away.
 */
extern bool child_read(Child *child, Report *report);

/*
 * Kills the child without waiting for it, and records `cause`.  Does nothing if it is stopped
 * already.
 */
extern void child_stop(Child *child, const char *cause);

/*
 * Collects a stopped child, and waits for that if `wait`.  Returns whether it is gone, and then
 * `cause` and `suspect` are set.
 */
extern bool child_reap(Child *child, bool wait);

#endif
