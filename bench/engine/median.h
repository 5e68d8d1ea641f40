#ifndef GG_MEDIAN_H
#define GG_MEDIAN_H

#include <stdlib.h>

static inline int
seconds_compare(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

/* Returns the median, and leaves the times sorted. */
static inline double
median(double *seconds, int count)
{
	qsort(seconds, count, sizeof(double), seconds_compare);
	return seconds[count / 2];
}

#endif
