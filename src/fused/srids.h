/*
 * Without an index, PostgreSQL gives the join's function every pair of rows, and that raises an
 * error for two SRIDs that differ.  A search meets only the pairs whose boxes meet, so the others
 * are looked for afterwards.
 */
#ifndef GG_SRIDS_H
#define GG_SRIDS_H

#include "fused/verdicts.h"

/*
 * Gives the join's conditions each pair of the two chunks' rows whose SRIDs differ, unless `marks`
 * is given and has marked its row of the side `marked`.  It returns if no pair got as far as the
 * function.
 */
extern void srids_check(const Judge *judge, const ValueReader *reader, const uint8 *marks,
						uint32 marked, const GgJoin *join);

#endif
