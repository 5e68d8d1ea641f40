/* A fused join's scan filter on the CPU, where it goes a test at a time over a whole segment. */
#ifndef GG_JOIN_FILTER_H
#define GG_JOIN_FILTER_H

#include "kernels/join.h"

/* Writes the GgVerdict of filter_run() for each of a segment's rows. */
extern void segment_filter(const GgJoin *join, const GgSegment *segment, uint32_t filter,
						   uint8_t *verdicts);

#endif
