#include "postgres.h"

#include "access/genam.h"
#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fused/bounds.h"
#include "fused/condition.h"
#include "fused/shapes.h"
#include "kernels/join_pairs.h"
#include "opclass/classes.h"
#include "refine/cases.h"
#include "refine/geodetic.h"
#include "tree/root.h"

#define ENCLOSING                                                                                  \
	(PREDICATE_BIT(PREDICATE_CONTAINS) | PREDICATE_BIT(PREDICATE_COVERS) |                         \
	 PREDICATE_BIT(PREDICATE_CONTAINS_PROPERLY) | PREDICATE_BIT(PREDICATE_EQUALS))
#define ENCLOSED                                                                                   \
	(PREDICATE_BIT(PREDICATE_WITHIN) | PREDICATE_BIT(PREDICATE_COVERED_BY) |                       \
	 PREDICATE_BIT(PREDICATE_WITHIN_PROPERLY) | PREDICATE_BIT(PREDICATE_EQUALS))

/* An extension can be upgraded under a cached plan, and a parallel worker can lack an adapter. */
static __attribute__((noreturn)) void
unknown_report(void)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("gpugist no longer knows the condition of a join that it planned"),
			errhint("Run DISCARD PLANS, or set gpugist.enable_join to off."));
	pg_unreachable();
}

const ValueReader *
nearest_reader(Oid function)
{
	const ExactFunction *known = function == F_POINT_DISTANCE ? exact_function(F_PT_CONTAINED_POLY)
															  : distance_function(function);

	return known != NULL ? known->readers[0] : NULL;
}

/* Does the test only ask whether a point of this side lies in or near the other side's shape? */
static bool
only_places_point(const FusedSpec *spec, uint32 side)
{
	return spec->forbidden == 0 && pg_popcount32(spec->required) == 1 &&
		   predicate_takes_point(pg_rightmost_one_pos32(spec->required), (int) side);
}

static void
geometry_open(Condition *condition, GgJoin *join)
{
	const FusedSpec *spec = condition->spec;

	condition->shapes = shapes_form(condition->reader, false);
	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		condition->keys[side] = plane_keys_form(condition->reader);
		condition->point_targets[side] = only_places_point(spec, 1 - side)
											 ? shapes_form(condition->reader, true)
											 : condition->shapes;
	}
	for (uint32 probe = 0; probe <= GG_AREAS; probe++)
		for (uint32 build = 0; build <= GG_AREAS; build++)
		{
			Cases cases = cases_of(spec->required, spec->forbidden, probe, build);

			join->passes[probe][build] = cases.passes;
			join->fails[probe][build] = cases.fails;
		}
	join->flags |= ((spec->required & ENCLOSING) ? GG_JOIN_ENCLOSES(GG_PROBE_SIDE) : 0) |
				   ((spec->required & ENCLOSED) ? GG_JOIN_ENCLOSES(GG_BUILD_SIDE) : 0) |
				   ((spec->required & PREDICATE_BIT(PREDICATE_EQUALS)) ? GG_JOIN_EMPTIES_MEET : 0);
	join->distance = (float) condition->distance;
}

static Form_pg_attribute
key_attribute(const FusedSpec *spec, TupleDesc columns, uint32 side)
{
	return TupleDescAttr(columns, spec->sides[side].key - 1);
}

static void
sphere_open(Condition *condition, int32 typmod, bool on_spheroid, GgJoin *join)
{
	Operand operand = {.distance = condition->distance, .is_round = !on_spheroid};
	const Spheroid *spheroid;

	condition->reader->holds_points(typmod, &operand.srid);
	spheroid = spheroid_look_up(condition->spec->function, condition->reader, &operand);
	for (uint32 side = 0; side < GG_SIDES; side++)
		condition->keys[side] =
			sphere_keys_form(condition->spec->sides[side].is_cast ? condition->reader->cast_source
																  : condition->reader,
							 spheroid, operand.srid);
	if (spheroid != NULL)
		join_set_on_sphere(join, spheroid, condition->distance);
	else
	{
		join->flags |= GG_JOIN_HOST_TEST;
		join->distance = 360;
		join->stretch = 1;
	}
}

/* Opens the column of the join's index, or else one of its class for the keys of `side`. */
static Layout *
class_find(Condition *condition, TupleDesc columns, uint32 side, NullableDatum sample)
{
	const FusedSpec *spec = condition->spec;
	Layout *layout;

	if (!OidIsValid(spec->index))
	{
		layout = layout_of_class(spec->opclass, key_attribute(spec, columns, side)->atttypid,
								 spec->collation);
		if (layout == NULL || !class_open(layout->columns, sample))
			unknown_report();
		return layout;
	}
	condition->index = index_open(spec->index, AccessShareLock);
	layout = layout_of_index(spec->index, NULL);
	if (layout == NULL || layout->columns[spec->index_column].opclass == NULL ||
		!column_open(layout, condition->index, spec->index_column))
		unknown_report();
	return layout;
}

static void
bounds_open(Condition *condition, TupleDesc columns, GgJoin *join)
{
	const FusedSpec *spec = condition->spec;
	Oid types[GG_SIDES][2];

	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		types[side][0] = key_attribute(spec, columns, side)->atttypid;
		types[side][1] = TupleDescAttr(columns, spec->sides[side].high - 1)->atttypid;
	}
	for (uint32 side = 0; side < GG_SIDES; side++)
		condition->keys[side] =
			bounds_form((Bounds){bound_scale(types[side][0], types[1 - side][1]),
								 {types[side][0], types[side][1]},
								 spec->sides[side].is_strict,
								 spec->sorts_ends});
	join->relation = GG_OVERLAPS;
	join->operator_flags = GG_EXACT;
}

static void
operator_open(Condition *condition, TupleDesc columns, GgJoin *join)
{
	const FusedSpec *spec = condition->spec;
	Oid operand_type = key_attribute(spec, columns, 1 - spec->first_side)->atttypid;
	const Column *column =
		&class_find(condition, columns, spec->first_side, (NullableDatum){0, true})
			 ->columns[spec->index_column];
	const GgOperator *op = column_operator(column, spec->operator);

	if (op == NULL)
		unknown_report();
	condition->keys[spec->first_side] = class_keys_form(column, op);
	condition->keys[1 - spec->first_side] =
		class_operands_form(column, op, getBaseType(operand_type) == column->info.type);
	join->key_side = spec->first_side;
	join->relation = op->relation;
	join->operator_flags = op->flags | (op->recheck ? GG_NEVER_CERTAIN : 0);
	join->widening = op->widening;
	join->flags |= GG_JOIN_EMPTIES_MEET;
}

/* The function has the last word on a distance that the kernels do not take.  It raises an
 * error for one below zero, which without an index any pair would show. */
static void
distance_take(Condition *condition, double distance, GgJoin *join)
{
	if (!(distance >= 0 && distance < LARGEST_PACKED_LENGTH))
		join->flags |= GG_JOIN_HOST_TEST;
	condition->distance = distance < 0 ? (condition->spec->is_unindexed ? GG_LARGEST_FLOAT : 0)
						  : distance < LARGEST_PACKED_LENGTH ? distance
															 : GG_LARGEST_FLOAT;
}

void
condition_open(Condition *condition, const FusedSpec *spec, TupleDesc columns,
			   ConditionArguments arguments, GgJoin *join)
{
	const ExactFunction *function;
	int32 typmod = key_attribute(spec, columns, GG_PROBE_SIDE)->atttypmod;

	*condition = (Condition){spec, .distance = NO_DISTANCE,
							 arguments.distance.isnull || arguments.on_spheroid.isnull};
	join->test = spec->test;
	join->distance = NO_DISTANCE;
	if (spec->is_wide)
	{
		Layout *layout = class_find(condition, columns, GG_BUILD_SIDE, arguments.first_key);

		if (spec->is_unindexed && spec->is_lossy)
			condition->srid_reader =
				reader_of_type(key_attribute(spec, columns, GG_BUILD_SIDE)->atttypid);
		if ((condition->wide =
				 wide_class_open(spec, layout, condition->index, condition->srid_reader)) == NULL)
			unknown_report();
		condition->keys[GG_BUILD_SIDE] = &condition->wide->keys;
		return;
	}
	if (spec->sides[GG_PROBE_SIDE].high != 0)
	{
		bounds_open(condition, columns, join);
		return;
	}
	if (spec->test == GG_TEST_BOXES || spec->test == GG_TEST_SPANS)
	{
		operator_open(condition, columns, join);
		return;
	}
	if (spec->test == GG_TEST_NEAREST)
	{
		if ((condition->reader = nearest_reader(spec->function)) == NULL)
			unknown_report();
		condition->keys[GG_PROBE_SIDE] = condition->keys[GG_BUILD_SIDE] =
			plane_keys_form(condition->reader);
		condition->point_targets[GG_BUILD_SIDE] = shapes_form(condition->reader, false);
		return;
	}
	if ((function = exact_function(spec->function)) == NULL)
		unknown_report();
	condition->reader = function->readers[0];
	if (spec->is_unindexed && spec->test == GG_TEST_GEOMETRY)
		condition->srid_reader = condition->reader;
	if (arguments.has_distance)
		distance_take(condition, condition->is_null ? 0 : DatumGetFloat8(arguments.distance.value),
					  join);
	if (spec->test == GG_TEST_GEOMETRY)
		geometry_open(condition, join);
	else
		sphere_open(condition, typmod, DatumGetBool(arguments.on_spheroid.value), join);
}

void
condition_close(Condition *condition)
{
	if (condition->index != NULL)
		index_close(condition->index, NoLock);
	condition->index = NULL;
}
