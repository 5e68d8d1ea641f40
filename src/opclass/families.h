/*
 * What differs between the families of shapes (GgFamily) in a wide index: how a key is written into
 * an image, where a clause goes in the query, and how its operand is written into a probe.  The
 * layouts themselves are described in kernels/query.h.
 */
#ifndef GG_FAMILIES_H
#define GG_FAMILIES_H

#include "engine/wide_image.h"
#include "gpugist/opclass.h"

/* A condition is tested in GgQuery.parts[n], in GgQuery.order, or not by the engine at all. */
#define ORDER_PART ((int) GG_MOST_PARTS)
#define NO_PART (-1)

/* None of these functions allocates memory or raises an error. */
typedef struct FamilyMethods
{
	int most_width;       /* the limit on GgColumn.width, or 0 if the family has no width */
	uint32 order_inexact; /* the initial GgProbeHead.inexact of a scan ordered by this family */

	/*
	 * Writes a key that has an extent into its column's words of an image entry, which start as
	 * zero.  Returns the GG_SHAPE_* flags to record for the entry.
	 */
	uint32 (*key_write)(const GgShape *key, GgPart column, uint32 *words);

	/*
	 * Adds a condition on `column` to the query, and returns the number of its part.  `ordered` is
	 * the column that the scan is ordered by, or NULL.
	 */
	int (*condition_place)(GgQuery *query, const GgPart *column, const GgOperator *op,
						   const GgPart *ordered);

	/* Adds the scan's distance to the query, after all of its conditions. */
	void (*order_place)(GgQuery *query, const GgPart *column, const GgOperator *op);

	/* Sets one of GgQuery.parts in a new probe so that every key passes.  It may be NULL. */
	void (*part_reset)(GgPart part, GgBox *probe);

	/* These write an operand into its part of a probe.  The distance's operand comes last. */
	void (*condition_write)(GgPart part, const GgOperator *op, const GgShape *operand,
							GgBox *probe);
	void (*order_write)(GgPart part, const GgShape *operand, GgBox *probe);
} FamilyMethods;

/* This is indexed by GgFamily. */
extern const FamilyMethods *const family_methods[];

/*
 * Reserves `boxes` GgBoxes at the end of the query's probes, and returns the part that they form.
 */
static inline GgPart
part_reserve(GgQuery *query, const GgPart *column, uint32 flags, uint32 boxes)
{
	GgPart part = *column;

	part.at = query->probe_boxes;
	part.flags = flags;
	query->probe_boxes += boxes;
	return part;
}

#endif
