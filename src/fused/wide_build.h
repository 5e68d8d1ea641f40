/* What a wide join (wide_class.h) makes of its build chunk: a list of its rows, and a tree. */
#ifndef GG_WIDE_BUILD_H
#define GG_WIDE_BUILD_H

#include "fused/side.h"
#include "fused/wide_class.h"
#include "tree/source.h"

typedef struct WideBuild
{
	/* The rows that pass the scan filter.  Those of each kind end where the next kind's begin. */
	const uint32 *places;
	uint32 ends[WIDE_KINDS];

	TreeSource *tree; /* of the WIDE_KEYED ones; a hit's `block` is its row's place */
	Size tree_bytes;
} WideBuild;

/*
 * Finds or makes the chunk's `tree`, unless it has one.  The chunk must have its masks.  The result
 * is in the current memory context, and lasts no longer than the chunk.
 */
extern WideBuild wide_build_open(const WideClass *wide, Chunk *chunk);

#endif
