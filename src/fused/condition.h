/* A join's condition, as the kernels test it: its part of the GgJoin, and the forms of its images.
 */
#ifndef GG_CONDITION_H
#define GG_CONDITION_H

#include "nodes/execnodes.h"

#include "fused/keys.h"
#include "fused/spec.h"
#include "fused/wide_class.h"

typedef struct Condition
{
	const FusedSpec *spec;
	Relation index;                 /* or NULL */
	const ValueReader *reader;      /* NULL for an operator */
	const ValueReader *srid_reader; /* if the join must look for SRIDs that differ */
	WideClass *wide;                /* or NULL; its probe side has no keys */
	const ColumnForm *keys[GG_SIDES];

	/* Each side's GG_LINK_POINT_TARGETS and GG_LINK_SHAPES.  They are NULL if it has no shapes. */
	const ColumnForm *point_targets[GG_SIDES], *shapes;

	double distance;
	bool is_null; /* an argument is, so nothing matches */
} Condition;

/* The values of a test's third and fourth arguments.  One that it lacks is not NULL. */
typedef struct ConditionArguments
{
	NullableDatum distance, on_spheroid;
	bool has_distance;
	NullableDatum first_key; /* of the build side, if a wide join has no index */
} ConditionArguments;

/*
 * Fills in the condition's part of `join`, in the current memory context.  `columns` describes the
 * scan tuple.
 */
extern void condition_open(Condition *condition, const FusedSpec *spec, TupleDesc columns,
						   ConditionArguments arguments, GgJoin *join);
extern void condition_close(Condition *condition);

/* Returns the reader of a distance function's points, if a join can find the nearest by it. */
extern const ValueReader *nearest_reader(Oid function);

#endif
