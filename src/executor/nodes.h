/*
 * The plan nodes.
 *
 * PostgreSQL's nested loops and sub-plans stay.  A look-ahead node buffers the rows that set their
 * parameters, and *feeds* them to the replay nodes beneath.  A replay node stands for a GiST scan:
 * it searches for all the buffered rows at once and returns the current row's matches.  One with no
 * feed searches for a lone probe, or for the elements of an array.  Each node has the one that it
 * replaced as its left tree, and its spec (spec.h) as its only custom_private.
 *
 * A tree scan is fed like a replay node, but searches a tree of its own; see tree_spec.h.
 *
 * A join node is a path of its own, and owns both its sides; see fused/spec.h.
 */
#ifndef GG_NODES_H
#define GG_NODES_H

#include "executor/spec.h"

extern const CustomScanMethods lookahead_methods;
extern const CustomScanMethods replay_methods;
extern const CustomScanMethods fused_join_methods;
extern const CustomScanMethods tree_scan_methods;

/* Registers the nodes and their specs, and sets the executor's hook.  Call it from _PG_init(). */
extern void executor_install(void);

#endif
