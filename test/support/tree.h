/* A tree of images like that of a GiST index, made without PostgreSQL. */
#ifndef GG_TEST_TREE_H
#define GG_TEST_TREE_H

#include "engine/dfs.h"
#include "service/protocol.h"

typedef struct Tree
{
	char *images;
	size_t bytes;
	uint32_t node_count, levels;
	GgNode *nodes;
	NodeSource *sources; /* the same, as a service is told of them */
} Tree;

/*
 * Packs boxes into pages of `fanout`, tile by tile.  A hit's block is its box's number.  With
 * `splits`, some pages are split in two and joined by a right link.
 */
extern Tree tree_build(const GgBox *boxes, uint32_t count, uint32_t fanout, bool splits);
extern void tree_free(Tree *tree);

/*
 * Orders the probes and finds all their matches, breadth first on the CPU.  `scratch` holds three
 * items for each probe.
 */
extern TraversalStatus tree_search(const Tree *tree, const CpuVariant *variant, GgQuery query,
								   const GgBox *probes, uint32_t count, uint64_t *scratch,
								   HitList *found);

/* As tree_search(), for a depth-first query. */
extern TraversalStatus tree_dfs(const Tree *tree, const CpuVariant *variant, GgQuery query,
								const GgBox *probes, uint32_t count, uint64_t *scratch,
								DfsResults results);

#endif
