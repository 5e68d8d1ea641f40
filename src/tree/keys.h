/*
 * Checking that the keys of a PostGIS point column enclose their rows' points.
 *
 * A key is the box that is stored with the geometry, and ST_QuantizeCoordinates and ST_WrapX move a
 * point but keep its box.  So a leaf's keys stand in for their rows only once they were compared
 * with them.  The result holds for as long as the leaf's image does: a heap row's value never
 * changes, a HOT update keeps the indexed value, and a row's place is given to another only after
 * VACUUM has changed the leaf.
 */
#ifndef GG_KEYS_H
#define GG_KEYS_H

#include "tree/view.h"

/* Gives a leaf that is ready GG_NODE_KEYS_CHECKED, if any session has found its keys to fit. */
extern void leaf_recall_check(View *view, uint32 node);

/*
 * Notes that so many rows of a ready leaf must be fetched for want of its check.  Returns true once
 * those, of all sessions, have cost about as much as the check would.
 */
extern bool leaf_check_pays(View *view, uint32 node, uint32 rows);

/* Checks these leaves, which are ready, against the indexed column of `heap`. */
extern void leaves_check(View *view, Relation heap, const uint32 *nodes, uint32 count);

#endif
