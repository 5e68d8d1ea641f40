#ifndef GG_CLOCK_H
#define GG_CLOCK_H

#include <time.h>

/* A clock that never steps, and is the same in every process of the machine. */
static inline double
clock_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

#endif
