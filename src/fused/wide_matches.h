/* A round of a wide join (wide_round.h) that finds all matches. */
#ifndef GG_WIDE_MATCHES_H
#define GG_WIDE_MATCHES_H

#include "fused/wide_round.h"

/* Allocates in the current memory context, which must last as long as the round. */
extern WideRound *wide_matches_begin(const WideRequest *request);

#endif
