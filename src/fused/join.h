/*
 * The loop of a fused join.
 *
 * One side is the *outer*: the build side if its rows are kept without a match, and else the probe
 * side.  Each of its chunks meets every chunk of the other, in one round each, and then gives up
 * its rows without a match.  Nearly always the build side is one chunk, and is read once.
 */
#ifndef GG_FUSED_JOIN_H
#define GG_FUSED_JOIN_H

#include "nodes/execnodes.h"

#include "fused/side.h"

typedef struct FusedJoin FusedJoin;

/* Allocates in the current memory context.  The node has its children, and its scan tuple. */
extern FusedJoin *fused_join_create(CustomScanState *node, const FusedSpec *spec,
									ScanCounters *counts);

/* Puts the next row or group into the scan tuple.  Returns false at the end. */
extern bool fused_join_next(FusedJoin *join);

/* Has that row a part from the build side, or just NULLs in its place? */
extern bool fused_join_has_build_row(const FusedJoin *join);

/* Finds the distance of the nearest row that is there, if there is a quicker way than the operator.
 */
extern bool fused_join_distance(FusedJoin *join, double *distance);

/* Lets go of all that it holds, and starts again with the parameters as they will then be. */
extern void fused_join_rewind(FusedJoin *join);

/* Has a join that has not started read each probe row only when its matches are asked for. */
extern void fused_join_pace(FusedJoin *join);

extern Side *fused_join_side(FusedJoin *join, uint32 side);

/* Does a filter run on the host, for each pair that kernels pass? */
extern bool fused_join_filters_on_host(const FusedJoin *join);

#endif
