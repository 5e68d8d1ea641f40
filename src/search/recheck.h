/* Rechecking hits against their exact keys, which the images of their leaves hold. */
#ifndef GG_RECHECK_H
#define GG_RECHECK_H

#include "engine/jobs.h"
#include "search/probes.h"
#include "tree/source.h"

/* The new hits of a search, and what they belong to. */
typedef struct Recheck
{
	Relation index;
	const TreeSource *tree;
	ProbeMaker *maker;
	const ProbeBatch *probes;
	const JobKindInfo *kind;
	HitSpan span;
	double *distances; /* depth first: for each hit of the span */
	Scratch *scratch;
} Recheck;

/*
 * Puts doubtful hits to the operator class's consistent function, which may run any query, and sets
 * HIT_RECHECK where it asks for that.  Makes exact each distance that needs no recheck on the row.
 * Moves the hits that pass to the front of the span, and returns their number.  A probe that meets
 * a key which its operator declines becomes PROBE_STOCK.
 */
extern uint32 hits_recheck(const Recheck *recheck);

/* In the plane: copies each hit's exact key, of the class's key_size, to `keys`. */
extern void hits_copy_keys(const TreeSource *tree, const GgOpclass *opclass, HitSpan span,
						   char *keys);

/* Returns a page for a GISTENTRY, at which support functions look to see whether it is a leaf. */
extern Page any_leaf_page(void);

#endif
