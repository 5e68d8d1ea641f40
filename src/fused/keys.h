/* Key images (kernels/join.h): the forms of the columns that a join's condition reads. */
#ifndef GG_FUSED_KEYS_H
#define GG_FUSED_KEYS_H

#include "columns/segment.h"
#include "opclass/opclass.h"
#include "opclass/predicates.h"

/* The SRID of an image without a point or a box. */
#define NO_SRID (-1)

/* An image's common_srid is that of all its values, whatever their kinds; or else this. */
#define MIXED_SRIDS (-2)

/* Makes the key of a row, and sets *srid if that has one.  It may allocate. */
typedef GgKeyRow KeyMake(const ColumnForm *form, const ColumnValues *columns, uint32 row,
						 int32 *srid);

/* Does a ColumnForm.encode's work for a form of keys. */
extern const void *key_image_make(const ColumnForm *form, KeyMake *key_make,
								  const ColumnValues *columns, Size *bytes);

/* These return a form in the current memory context, which keeps its pointers. */

/* Points and boxes, for GG_TEST_GEOMETRY and GG_TEST_NEAREST. */
extern const ColumnForm *plane_keys_form(const ValueReader *reader);

/* Points on a spheroid, for GG_TEST_SPHERE.  It is NULL if the kernels take none. */
extern const ColumnForm *sphere_keys_form(const ValueReader *reader, const Spheroid *spheroid,
										  int32 srid);

/*
 * The left side of an operator, as its class would index it; or its right side.  The column
 * must be open.  `is_alike` says that the right side has the type of the left.
 */
extern const ColumnForm *class_keys_form(const Column *column, const GgOperator *op);
extern const ColumnForm *class_operands_form(const Column *column, const GgOperator *op,
											 bool is_alike);

/* Decodes the leaf key that an open column would have for a value.  Fails as its adapter does. */
extern bool value_decode_as_key(const Column *column, Datum value, GgShape *shape);

/* Returns the id of a form that depends on the column's class, and on `detail`. */
extern uint64 class_form_id(const Column *column, uint64 detail);

#endif
