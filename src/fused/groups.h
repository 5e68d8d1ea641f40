/*
 * The groups of a fused join, on the host.
 *
 * A group's *slot* is made of the codes of its columns; see GgGroupKey.  Where there are few enough
 * slots the table has them all, and a device can fold into its own copy.  Otherwise it is hashed.
 */
#ifndef GG_GROUPS_H
#define GG_GROUPS_H

#include "fused/aggregates.h"
#include "fused/side.h"

typedef struct Groups Groups;

/*
 * Adds the aggregates, and the columns of `spec->group_columns`, to the program.  `columns` is the
 * scan tuple's target list.  Returns NULL if they cannot be fused.
 */
extern Groups *groups_compile(Program *program, List *columns, List *arguments, List *filters);

/* Says how much memory the groups may take.  It must come before any of the functions below. */
extern void groups_start(Groups *groups, Size most_bytes);

/* Must the groups be returned before this side's chunk is freed? */
extern bool groups_outlast_no_chunk(const Groups *groups, uint32 side);

/* Gives the values of a side's new chunk their codes. */
extern void groups_meet_chunk(Groups *groups, Side *side);

/* Does the table suit the codes that there are now?  If not, the groups must be returned. */
extern bool groups_fit(const Groups *groups);

/* Lays the table out, unless it fits, and describes it in the round's GgJoin. */
extern void groups_prepare(Groups *groups, const Side *sides, GgJoin *join);

/* Is there room for JOIN_BATCH more pairs?  If not, the groups must be returned. */
extern bool groups_have_room(const Groups *groups);

/*
 * Adds up to JOIN_BATCH matches.  Returns how many it has refused, and moved to the front; those
 * must be returned by groups_single().
 */
extern uint32 groups_fold(Groups *groups, const GgJoin *join, GgJoinPair *pairs, uint32 count);

/* Adds all copies of a device's table. */
extern void groups_merge(Groups *groups, const GgJoin *join, const uint32 *table);

/*
 * Takes a group out of the table, and puts its columns and states into the scan tuple, in the
 * current memory context.  Returns false once the table is empty.
 */
extern bool groups_next(Groups *groups, const Side *build, TupleTableSlot *scan_tuple);

/* Adds to the row in the context's scan tuple the states that it has as a group of its own. */
extern void groups_single(Groups *groups, PlanState *parent, ExprContext *context);

/* Forgets all groups and codes. */
extern void groups_reset(Groups *groups);

#endif
