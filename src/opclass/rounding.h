/* From float8 to float4, outward. */
#ifndef GG_ROUNDING_H
#define GG_ROUNDING_H

#include <math.h>

#include "gpugist/box.h"

/* The greatest float at or below `value`.  It has no branch, as that would be a coin toss. */
static inline float
round_down(double value)
{
	float nearest = (float) value;
	int32 bits;

	memcpy(&bits, &nearest, sizeof(bits));
	bits -= (nearest > value) * (bits >> 31 | 1);
	memcpy(&nearest, &bits, sizeof(bits));
	return nearest;
}

static inline GgBox
round_outward(double xlo, double ylo, double xhi, double yhi)
{
	return (GgBox){round_down(xlo), round_down(ylo), -round_down(-xhi), -round_down(-yhi)};
}

/* False for NaN too. */
static inline bool
probe_in_range(GgBox probe)
{
	const float limit = (float) GG_PROBE_LIMIT;

	return fabsf(probe.xlo) < limit && fabsf(probe.ylo) < limit && fabsf(probe.xhi) < limit &&
		   fabsf(probe.yhi) < limit;
}

#endif
