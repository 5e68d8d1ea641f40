/* A *round* joins one chunk of the probe side with one of the build side. */
#ifndef GG_ROUND_H
#define GG_ROUND_H

#include "dispatch/join_job.h"
#include "fused/side.h"

/*
 * Gives the two chunks what they still lack: shapes, ranks, masks and the tree.  Returns the job in
 * the current memory context, with a GgJoin that has the program and the chunks' segments.
 */
extern JoinJob round_prepare(Side *sides, const Program *program, const Condition *condition);

/*
 * A tree follows from its key images, from their masks, and from the kinds of key that it takes.
 * The name has no bytes if an image is private.
 */
extern ImageName tree_name(const Chunk *chunk, uint32 kinds);

/* The `pause` of the functions that build trees. */
extern void interrupts_check(void);

#endif
