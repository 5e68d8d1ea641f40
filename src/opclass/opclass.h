/* Finding the adapter for an index, and for its operators. */
#ifndef GG_OPCLASS_H
#define GG_OPCLASS_H

#include "utils/relcache.h"

#include "gpugist/opclass.h"

#define OPCLASSES(X) X(box_ops) X(point_ops) X(poly_ops) X(circle_ops) X(postgis_2d)

#define OPCLASS_DECLARE(name) extern const GgOpclass name;
OPCLASSES(OPCLASS_DECLARE)

/* Takes a GiST index.  Where it returns NULL, *why_not says why, if that is given. */
extern const GgOpclass *opclass_of_index(Relation index, const char **why_not);

/* The same by catalog alone, from the number of key columns and the first of them. */
extern const GgOpclass *opclass_of_columns(int count, Oid family, Oid input_type, Oid key_type,
										   const char **why_not);

/* NULL if the operator is not one that is batched. */
extern const GgOperator *opclass_operator(const GgOpclass *opclass, Oid family, Oid op);

extern const GgOperator *opclass_distance(const GgOpclass *opclass, Oid family, Oid op);

/* The bytes of exact key that an image keeps for each entry. */
static inline uint32
opclass_kept_key_size(const GgOpclass *opclass)
{
	return opclass->key_restore != NULL ? 0 : (uint32) opclass->key_size;
}

#endif
