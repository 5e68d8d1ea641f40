/*
 * Packs the keys of one wide column into a whole tree of node images, for a query.
 *
 * The tree is one block of memory without pointers, so it can be cached.  The target of an inner
 * entry has its child's place in that block, in rows, and the child's count of entries.
 */
#ifndef GG_WIDE_TREE_H
#define GG_WIDE_TREE_H

#include "engine/wide_image.h"

/* The header of a tree.  Its images follow it. */
typedef struct __attribute__((aligned(64))) WideTree
{
	uint32_t rows, levels, node_count;
	GgTarget root;
} WideTree;

/* An entry of a leaf.  Its words are as in WideEntries, and it must have an extent. */
typedef struct WideKey
{
	const uint32_t *words;
	GgTarget target;
} WideKey;

/* Returns the size of a tree of `count` keys, and of the scratch memory that building it needs. */
extern size_t wide_tree_bytes(GgPart column, uint32_t count);
extern size_t wide_tree_scratch_bytes(GgPart column, uint32_t count);

/*
 * Builds a tree.  The column must be the only one, and both blocks of memory are aligned to 64.
 * `pause` is called for each node, and need not return.
 */
extern void wide_tree_build(WideTree *tree, GgPart column, const WideKey *keys, uint32_t count,
							void *scratch, void (*pause)(void));

/* Writes the tree's node table, in which every node is ready. */
extern void wide_tree_nodes(const WideTree *tree, GgNode *nodes);

#endif
