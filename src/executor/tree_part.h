/* A *part* of a tree scan's source: as many of its rows as fit in memory, and their tree. */
#ifndef GG_TREE_PART_H
#define GG_TREE_PART_H

#include "common/counters.h"
#include "engine/wide_tree.h"
#include "executor/tree_keys.h"
#include "tree/source.h"

typedef enum PartStatus
{
	PART_READY,
	PART_LATE,    /* its deadline has passed */
	PART_UNUSABLE /* making a key has raised an error, or no tree can stand for the stock scan */
} PartStatus;

typedef struct TreePart
{
	TreeKeys *keys;
	PlanState *source;
	TupleTableSlot *slot; /* a virtual one for the source's rows */
	ScanCounters *counts;
	Size limit;
	RowStore store, staged;
	MemoryContext memory; /* for all that follows */

	uint64 first; /* how many rows the parts before it had */
	Row **rows;   /* in the source's order; a hit's target is its place here */
	uint32 count, room;
	List *wild; /* the places of those that are ROW_WILD */
	WideKey *keyed;
	uint32 keyed_count;
	TreeSource *tree; /* NULL if no row is keyed */
	Size tree_bytes;

	bool is_last;
	bool is_whole; /* it is also the first, and so serves for the rest of the query */
	uint64 trees_built;
} TreePart;

/* Allocates in the current memory context. */
extern void tree_part_init(TreePart *part, TreeKeys *keys, ScanState *node, ScanCounters *counts);

/*
 * Reads the source's first part, or its next.  If `attempts`, keys are made in attempts
 * (common/attempt.h).  The deadline is by clock_seconds().
 */
extern PartStatus tree_part_read(TreePart *part, bool first, bool attempts, double deadline);

#endif
