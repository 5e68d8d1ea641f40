/*
 * The condition or the distance of a *wide* join, whose keys are searched in node images and not in
 * a packed tree.  The build side has the keys, and they are made and tested as an index's are.
 */
#ifndef GG_WIDE_CLASS_H
#define GG_WIDE_CLASS_H

#include "columns/segment.h"
#include "fused/spec.h"
#include "opclass/predicates.h"
#include "search/clauses.h"

typedef enum WideKind
{
	WIDE_WILD,  /* the adapter cannot place it, so it meets every probe on the host */
	WIDE_KEYED, /* it goes into the tree */
	WIDE_EMPTY, /* it has no extent, and is farther than all that have one */
	WIDE_NULL,
	WIDE_KINDS
} WideKind;

typedef enum WideProbeKind
{
	WIDE_PROBE_SEARCHED,
	WIDE_PROBE_REFUSED, /* it meets every build row on the host */
	WIDE_PROBE_NULL     /* it matches nothing, and has no distance from anything */
} WideProbeKind;

typedef struct WideClass
{
	ColumnForm keys;                /* see wide_key_words() */
	Relation index;                 /* or NULL */
	const ValueReader *srid_reader; /* as in the Condition */
	Clauses clauses;                /* of `clause` alone, in a layout that has just its column */
	Clause clause;
	ScanKeyData scan_key; /* with the operator's function */
	bool operand_is_toastable, distance_is_narrow;
} WideClass;

/* Allocates in the current memory context.  The join's column of `layout` is open.  Returns NULL if
 * its adapter does not know the operator. */
extern WideClass *wide_class_open(const FusedSpec *spec, Layout *layout, Relation index,
								  const ValueReader *srid_reader);

/* A key image has a GgKeyImage without kinds, the entry of each row, and then each row's kind. */
static inline const uint32 *
wide_key_words(const WideClass *wide, const char *image, uint32 row)
{
	return (const uint32 *) (image + sizeof(GgKeyImage)) + (Size) row * wide->clauses.layout->rows;
}

static inline const uint8 *
wide_key_kinds(const WideClass *wide, const char *image, uint32 count)
{
	return (const uint8 *) wide_key_words(wide, image, count);
}

/* The functions below may allocate in the current memory context.  No argument is NULL. */

/* Writes a probe of clauses_probe_boxes().  It is left alone unless it can be searched. */
extern WideProbeKind wide_probe_make(WideClass *wide, Datum operand, GgBox *probe);

/* Would a scan of the index for the operand find a value's key, on its leaf? */
extern bool wide_is_consistent(WideClass *wide, Datum value, Datum operand);

/* Sets the distance by which the index would order a value.  Returns false if that is NULL. */
extern bool wide_distance(WideClass *wide, Datum value, Datum operand, double *distance);

#endif
