/*
 * The functions that a tree of boxes can search for, though no operator of a class stands for them.
 *
 * An index goes by a value's stored box, and never compares SRIDs.  A scan without one calls the
 * function on every row.  So an *extent* encloses the vertices too, and comes with its SRID.
 */
#ifndef GG_EXTENTS_H
#define GG_EXTENTS_H

#include "opclass/opclass.h"

typedef enum Extent
{
	EXTENT_UNKNOWN, /* only the function knows what to do with the value */
	EXTENT_EMPTY,   /* its distance from anything is NULL, and it meets nothing that has a box */
	EXTENT_BOX
} Extent;

typedef struct ExtentRules
{
	/*
	 * Reads a value, widened by `radius`, as a shape of the column's family.  `op` is that of
	 * extent_operator().  It may detoast into the current memory context, and raises no error.
	 */
	Extent (*read)(const GgColumn *column, const GgOperator *op, Datum value, double radius,
				   GgShape *shape, int32 *srid);

	double scale; /* as GgOperator.scale, in whose place it is used */
} ExtentRules;

/*
 * Returns the rules for the first two arguments of an exact test, or of a distance if `orders`; or
 * NULL.  A test that has a third argument holds within that radius.
 */
extern const ExtentRules *extent_rules(Oid function, bool orders);

/* Returns the operator, && or <->, whose class keeps the extents of such a function's arguments. */
extern Oid extent_operator(Oid function, bool orders);

#endif
