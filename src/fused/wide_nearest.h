/* A round of a wide join (wide_round.h) that finds each probe's nearest rows. */
#ifndef GG_WIDE_NEAREST_H
#define GG_WIDE_NEAREST_H

#include "fused/wide_round.h"

/* Allocates in the current memory context, which must last as long as the round. */
extern WideRound *wide_nearest_begin(const WideRequest *request);

#endif
