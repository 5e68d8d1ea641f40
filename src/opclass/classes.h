/* Operator classes on their own, for values that no index has. */
#ifndef GG_CLASSES_H
#define GG_CLASSES_H

#include "opclass/opclass.h"

/*
 * Returns a GiST operator class whose adapter knows `operator` with values of `type` on its left,
 * as a condition or as a distance; or InvalidOid.  Its compress function takes every value that the
 * operator does.
 */
extern Oid class_of_operator(Oid operator, Oid type, Oid collation, bool orders);

/* Returns what layout_of_index() would for an index of one such column, or NULL. */
extern Layout *layout_of_class(Oid opclass, Oid type, Oid collation);

/*
 * Does for that column what column_open() does, with the class's default options.  Where a class's
 * boxes may have any dimensions, the column gets those of `sample`, or one if that is NULL.
 */
extern bool class_open(Column *column, NullableDatum sample);

/* Gives an open column wide images that have no other column, even if it is in the plane. */
extern void layout_narrow(Layout *layout, Column *column);

/* Looks up a support function of an open column.  Returns false if its class has none. */
extern bool column_support(const Column *column, int16 number, FmgrInfo *function);

#endif
