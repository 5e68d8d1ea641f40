/* Recognizes the conditions and distances of spatial and range searches, in resolved expressions.
 */
#ifndef GG_SPATIAL_H
#define GG_SPATIAL_H

#include "nodes/primnodes.h"

/* A call of a function or an operator on two shapes, ranges or the like, from different rows. */
typedef struct SpatialCall
{
	Node *node; /* NULL if none was found */
	Oid function;
	Oid opno;       /* InvalidOid for a function */
	Node *sides[2]; /* those two arguments */
} SpatialCall;

/* Is it a type of shapes or ranges, or another that an extension brings with its GiST class? */
extern bool type_is_spatial(Oid type);

/* Finds the outermost such call in an expression. */
extern SpatialCall spatial_call_find(Node *resolved);

/* Could a GiST index answer the call, as a condition or as an order? */
extern bool spatial_call_is_indexable(const SpatialCall *call);

/* Does it measure a distance? */
extern bool spatial_call_is_distance(const SpatialCall *call);

/* Returns how many inequalities between two tables a clause stands for.  A range join has two. */
extern int join_inequalities(Node *resolved);

#endif
