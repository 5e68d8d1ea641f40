/* Finds the adapters (see gpugist/opclass.h) for an index's columns and for their operators. */
#ifndef GG_OPCLASS_H
#define GG_OPCLASS_H

#include "engine/wide_image.h"
#include "gpugist/opclass.h"

/* Each of these files defines an array of adapters, which ends with one whose name is NULL. */
/* clang-format off */
#define OPCLASS_FILES(X) \
	X(box_ops) X(point_ops) X(poly_ops) X(circle_ops) X(postgis_2d) \
	X(range_ops) X(inet_ops) X(btree_gist) X(seg_ops) \
	X(cube_ops) X(postgis_nd) X(ltree_ops) \
	X(trigram_ops) X(intarray_ops) X(tsvector_ops) X(hstore_ops) X(ltree_array_ops)
/* clang-format on */

#define OPCLASS_DECLARE(name) extern const GgOpclass name[];
OPCLASS_FILES(OPCLASS_DECLARE)

typedef struct Column
{
	const GgOpclass *opclass; /* the adapter; NULL if the column has none */
	Oid family;               /* in pg_opfamily */
	GgColumn info;
	GgPart *part; /* its rows in a wide image; set by layout_open() */
	GgPart
		*signature_part; /* likewise, if it has strings (byte_strings.h) and a part was left over */
} Column;

/*
 * A layout says how an index's keys become images.  An index on one GG_PLANE column is "in the
 * plane", and has images and kernels of its own.  Any other index is "wide".
 */
typedef struct Layout
{
	const GgOpclass *plane; /* the only column's adapter, or NULL if the index is wide */

	/* These are set by layout_open(). */
	uint32 id;   /* a hash of everything here that affects an image */
	uint32 rows; /* in each block of a wide image; 0 in the plane */
	uint32 part_count;
	GgPart parts[GG_MOST_PARTS];

	int column_count;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
} Layout;

/* Registers the built-in adapters.  Call it once, when the library is loaded. */
extern void opclasses_register(void);

/*
 * Returns the layout of an index, palloc'd in the current memory context.  It reads only the
 * catalogs; layout_open() completes the result.  If no column has an adapter it returns NULL, and
 * sets *why_not to the reason unless `why_not` is NULL.
 */
extern Layout *layout_of_index(Oid index, const char **why_not);

/*
 * These return the adapter's entry for a search or an ordering operator of the column's operator
 * family, or NULL if it has none.
 */
extern const GgOperator *column_operator(const Column *column, Oid op);
extern const GgOperator *column_distance(const Column *column, Oid op);

/* Resets the fields that an adapter expects to be zero. */
static inline void
shape_clear(GgShape *shape, GgFamily family)
{
	shape->flags = 0;
	shape->memo = NULL;
	if (family == GG_SETS)
		memset(&shape->size, 0, offsetof(GgShape, dimensions) - offsetof(GgShape, size));
}

/* Returns the bytes of exact key that a leaf's image in the plane keeps for each entry. */
static inline uint32
opclass_kept_key_size(const GgOpclass *opclass)
{
	return opclass->key_restore != NULL ? 0 : (uint32) opclass->key_size;
}

#endif
