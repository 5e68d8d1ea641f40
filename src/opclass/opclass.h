/* Finding the adapters for an index's columns, and for their operators. */
#ifndef GG_OPCLASS_H
#define GG_OPCLASS_H

#include "engine/wide_image.h"
#include "gpugist/opclass.h"

/* Each file has an array of its classes, which ends with one that has no name. */
/* clang-format off */
#define OPCLASS_FILES(X) \
	X(box_ops) X(point_ops) X(poly_ops) X(circle_ops) X(postgis_2d) \
	X(range_ops) X(inet_ops) X(btree_gist) \
	X(cube_ops) X(postgis_nd) \
	X(trigram_ops) X(intarray_ops) X(tsvector_ops)
/* clang-format on */

#define OPCLASS_DECLARE(name) extern const GgOpclass name[];
OPCLASS_FILES(OPCLASS_DECLARE)

typedef struct Column
{
	const GgOpclass *opclass; /* NULL if only its consistent function can test it */
	Oid family;
	GgColumn info;
	GgPart *part; /* in a wide layout, once it is open */
} Column;

/* How an index's keys become images. */
typedef struct Layout
{
	const GgOpclass *plane; /* of the only column, unless the layout is wide */

	/* These are set by layout_open(). */
	uint32 id; /* differs wherever images would */
	uint32 rows;
	uint32 part_count;
	GgPart parts[GG_MOST_PARTS];

	int column_count;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
} Layout;

extern void opclasses_register(void);

/* By the catalogs alone.  Where it returns NULL, *why_not says why, if that is given. */
extern Layout *layout_of_index(Oid index, const char **why_not);

/* NULL if the operator is not one that is batched. */
extern const GgOperator *column_operator(const Column *column, Oid op);
extern const GgOperator *column_distance(const Column *column, Oid op);

static inline void
shape_clear(GgShape *shape, GgFamily family)
{
	shape->flags = 0;
	shape->memo = NULL;
	if (family == GG_SETS)
		memset(&shape->size, 0, offsetof(GgShape, dimensions) - offsetof(GgShape, size));
}

/* The bytes of exact key that an image in the plane keeps for each entry. */
static inline uint32
opclass_kept_key_size(const GgOpclass *opclass)
{
	return opclass->key_restore != NULL ? 0 : (uint32) opclass->key_size;
}

#endif
