/* A gpugist-service process, as its parent the worker sees it. */
#ifndef GG_CHILD_H
#define GG_CHILD_H

#include "service/protocol.h"

typedef struct Child
{
	pid_t pid;                   /* 0 once it is reaped */
	int control;                 /* -1 once it is stopped */
	int status_file;             /* see protocol.h; open until it is reaped */
	Oid suspect;                 /* what was on the slate then */
	char cause[BACKEND_MESSAGE]; /* the first reason known for its end */
} Child;

/* A NULL ends `arguments`, which follow the folder.  On failure `pid` is 0 and `cause` is set. */
extern void child_start(Child *child, const char *const *arguments);

/* Does not wait.  Stops the child if it failed or went away. */
extern bool child_read(Child *child, Report *report);

extern void child_stop(Child *child, const char *cause);

/* Returns whether a stopped child is gone, and then `cause` and `suspect` are set. */
extern bool child_reap(Child *child, bool wait);

#endif
