/*
 * Checking that the keys of a point column enclose their rows' points.
 *
 * Some types store a box with each value and index that, and have functions that move a point but
 * keep its box.  So a leaf's keys stand in for their rows only once they were compared
 * with them.  The result holds for as long as the leaf's image does: a heap row's value never
 * changes, a HOT update keeps the indexed value, and a row's place is given to another only after
 * VACUUM has changed the leaf.
 */
#ifndef GG_KEYS_H
#define GG_KEYS_H

#include "opclass/predicates.h"
#include "tree/view.h"

/* Gives a leaf that is ready GG_NODE_KEYS_CHECKED, if any session has found its keys to fit. */
extern void leaf_recall_check(View *view, uint32 node);

/*
 * Notes that so many rows of a ready leaf must be fetched for want of its check.  Returns true once
 * those, of all sessions, have cost about as much as the check would.
 */
extern bool leaf_check_pays(View *view, uint32 node, uint32 rows);

/* Checks these leaves, which are ready, against the indexed column of `heap`. */
extern void leaves_check(View *view, Relation heap, KeyFits fits, const uint32 *nodes,
						 uint32 count);

/*
 * Notes the fetches that the undecided hits will need, and checks the leaves for which that pays.
 */
extern void hits_check_keys(View *view, Relation heap, KeyFits fits, HitSpan span,
							Scratch *scratch);

#endif
