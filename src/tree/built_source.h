/* The source for a tree that was built for a query (engine/wide_tree.h). */
#ifndef GG_BUILT_SOURCE_H
#define GG_BUILT_SOURCE_H

#include "engine/wide_tree.h"
#include "tree/source.h"

/* A tree, which its user keeps in place for as long as the source lasts. */
typedef struct BuiltTree
{
	const WideTree *tree;
	Size bytes;
	uint64 first_id; /* from cache_new_ids(), with one for each node */
	bool is_shared;  /* it lies within one pinned image of the cache */
} BuiltTree;

/* Allocates in the current memory context.  A hit has the target of its WideKey. */
extern TreeSource *built_source_create(BuiltTree built);

#endif
