/* The families of intervals, boxes and sets, and the table of all families. */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "opclass/byte_strings.h"
#include "opclass/families.h"
#include "opclass/triangles.h"

#define SPECIALS_PASS (GG_SPECIALS_PASS_INNER | GG_SPECIALS_PASS_LEAF)

static GgPart
part_place(GgQuery *query, const GgPart *column, uint32 flags)
{
	return part_reserve(query, column, flags,
						column->family == GG_INTERVALS ? sizeof(GgSpanLimits) / sizeof(GgBox)
						: column->family == GG_SETS    ? column->hashes * set_boxes(*column)
						: column->family == GG_STRINGS ? 1 + (column->width + 1) / 2
													   : column->width);
}

/*
 * All conditions on one column share a part, because their limits can be intersected.  Sets cannot
 * be combined in that way, so the engine tests only the first condition on a set.  Conditions on
 * the prefixes of strings share a part of their own, and may so leave none for a later condition.
 */
static int
condition_place(GgQuery *query, const GgPart *column, const GgOperator *op, const GgPart *ordered)
{
	uint32 place = 0, by_prefix = op->flags & GG_BY_PREFIX;

	while (place < query->part_count && (query->parts[place].column != column->column ||
										 (query->parts[place].flags & GG_BY_PREFIX) != by_prefix))
		place++;
	if (place == GG_MOST_PARTS)
		return NO_PART;
	if (place == query->part_count)
		query->parts[query->part_count++] = part_place(query, column, SPECIALS_PASS | by_prefix);
	else if (column->family == GG_SETS)
		return NO_PART;
	query->parts[place].flags &= op->flags;
	query->flags |= op->flags & GG_NEVER_CERTAIN;
	return (int) place;
}

static void
order_place(GgQuery *query, const GgPart *column, const GgOperator *op)
{
	query->order = part_place(query, column, op->metric);
}

/* A probe's locator, by which probes are sorted, is the first two coordinates that it is given. */
static void
locator_add(GgBox *probe, float first, float second)
{
	GgBox *locator = &((GgProbeHead *) probe)->locator;

	if (locator->xlo == 0)
		*locator = (GgBox){first, second};
	else if (locator->ylo == 0)
		locator->ylo = first;
}

static uint32
interval_key_write(const GgShape *key, GgPart column, uint32 *words)
{
	memcpy(words, (int64[]){key->low, key->high}, sizeof(int64[2]));
	return key->flags;
}

static void
interval_part_reset(GgPart part, GgBox *probe)
{
	*(GgSpanLimits *) (probe + part.at) =
		(GgSpanLimits){PG_INT64_MIN, PG_INT64_MAX, PG_INT64_MIN, PG_INT64_MAX};
}

static void
interval_locate(const GgShape *operand, GgBox *probe)
{
	locator_add(probe, (float) (operand->low == PG_INT64_MIN ? operand->high : operand->low), 0);
}

static void
interval_condition_write(GgPart part, const GgOperator *op, const GgShape *operand, GgBox *probe)
{
	GgSpanLimits *limits = (GgSpanLimits *) (probe + part.at);
	bool key_contains = op->relation == GG_CONTAINS || op->relation == GG_SAME;

	interval_locate(operand, probe);
	limits->b = Min(limits->b, key_contains ? operand->low : operand->high);
	limits->c = Max(limits->c, key_contains ? operand->high : operand->low);
	if (op->relation == GG_WITHIN || op->relation == GG_SAME)
	{
		limits->a = Max(limits->a, operand->low);
		limits->d = Min(limits->d, operand->high);
	}
}

static void
interval_order_write(GgPart part, const GgShape *operand, GgBox *probe)
{
	interval_locate(operand, probe);
	*(GgSpanLimits *) (probe + part.at) = (GgSpanLimits){.a = operand->low, .d = operand->high};
}

static uint32
plane_key_write(const GgShape *key, GgPart column, uint32 *words)
{
	const GgBox *box = &key->box;

	memcpy(words, (float[]){box->xlo, box->xhi, box->ylo, box->yhi}, sizeof(GgBox));
	return isunordered(box->xlo, box->ylo) || isunordered(box->xhi, box->yhi)
			   ? GG_SHAPE_NONE | GG_SHAPE_SPECIAL
			   : 0;
}

static uint32
box_key_write(const GgShape *key, GgPart column, uint32 *words)
{
	for (Size axis = 0; axis < (Size) Min(key->dimensions, column.width); axis++)
		memcpy(&words[2 * axis], (float[]){key->lows[axis], key->highs[axis]}, sizeof(float[2]));
	return key->flags | (key->dimensions != column.width ? GG_SHAPE_SPECIAL : 0);
}

static void
axes_reset(GgPart part, GgBox *probe)
{
	for (uint32 axis = 0; axis < part.width; axis++)
		((GgAxisLimits *) (probe + part.at))[axis] =
			(GgAxisLimits){-INFINITY, INFINITY, -INFINITY, INFINITY};
}

/*
 * Narrows one axis's limits.  A key must start at or below `reach_low` and end at or above
 * `reach_high`.  Under GG_WITHIN and GG_SAME it must also lie between `outer_low` and `outer_high`.
 * A NaN argument leaves its limit unchanged.
 */
static void
axis_narrow(GgAxisLimits *limits, GgRelation relation, float reach_low, float reach_high,
			float outer_low, float outer_high)
{
	limits->b = reach_low < limits->b ? reach_low : limits->b;
	limits->c = reach_high > limits->c ? reach_high : limits->c;
	if (relation == GG_WITHIN || relation == GG_SAME)
	{
		limits->a = outer_low > limits->a ? outer_low : limits->a;
		limits->d = outer_high < limits->d ? outer_high : limits->d;
	}
}

/* Returns the shape's low end on one axis in `a`, and its high end in `d`. */
static GgAxisLimits
shape_axis(const GgShape *shape, GgPart part, int axis)
{
	if (part.family == GG_PLANE)
		return axis == 0 ? (GgAxisLimits){.a = shape->box.xlo, .d = shape->box.xhi}
						 : (GgAxisLimits){.a = shape->box.ylo, .d = shape->box.yhi};
	return axis < shape->dimensions
			   ? (GgAxisLimits){.a = shape->lows[axis], .d = shape->highs[axis]}
			   : (GgAxisLimits){0};
}

static void
axes_locate(GgPart part, const GgShape *operand, GgBox *probe)
{
	locator_add(probe, shape_axis(operand, part, 0).a,
				part.width > 1 ? shape_axis(operand, part, 1).a : 0);
}

static void
plane_condition_write(GgPart part, const GgOperator *op, const GgShape *operand, GgBox *probe)
{
	GgAxisLimits *limits = (GgAxisLimits *) (probe + part.at);
	GgBox box = operand->box;
	GgBox reach = box_limits(&(GgQuery){op->relation, op->flags, op->widening}, box);

	axes_locate(part, operand, probe);
	axis_narrow(&limits[0], op->relation, reach.xlo, reach.xhi, box.xlo, box.xhi);
	axis_narrow(&limits[1], op->relation, reach.ylo, reach.yhi, box.ylo, box.yhi);
}

static void
box_condition_write(GgPart part, const GgOperator *op, const GgShape *operand, GgBox *probe)
{
	GgAxisLimits *limits = (GgAxisLimits *) (probe + part.at);
	bool key_contains = op->relation == GG_CONTAINS || op->relation == GG_SAME;

	axes_locate(part, operand, probe);
	for (int axis = 0; axis < part.width; axis++)
	{
		GgAxisLimits own = shape_axis(operand, part, axis);

		axis_narrow(&limits[axis], op->relation, key_contains ? own.a : own.d,
					key_contains ? own.d : own.a, own.a, own.d);
	}
}

static void
axes_order_write(GgPart part, const GgShape *operand, GgBox *probe)
{
	axes_locate(part, operand, probe);
	for (int axis = 0; axis < part.width; axis++)
		((GgAxisLimits *) (probe + part.at))[axis] = shape_axis(operand, part, axis);
}

static uint32
set_key_write(const GgShape *key, GgPart column, uint32 *words)
{
	words[0] = gg_float_bits((float) key->size);
	for (Size hash = 0; hash < column.hashes; hash++)
		memcpy(&words[1 + hash * column.width], key->bits[hash], column.width * sizeof(uint32));
	return key->flags;
}

/*
 * The engine counts shared signature bits, not shared elements.  Several of the probe's elements
 * may hash to one bit, so the count that a key needs is lowered by that `slack`.  A key that must
 * share any element still shares at least one bit.
 */
static void
set_write(GgPart part, const GgShape *operand, GgBox *probe)
{
	GgBox *to = probe + part.at;

	for (uint32 hash = 0; hash < part.hashes; hash++, to += set_boxes(part))
	{
		float slack =
			(float) operand->size - (float) pg_popcount((const char *) operand->bits[hash],
														(int) (part.width * sizeof(uint32)));
		float least = operand->least * GG_SET_MARGIN - slack;

		if (operand->least_per_size == 0 && operand->least > 0)
			least = Max(least, 1);
		*(GgSetNeed *) to = (GgSetNeed){least, operand->least_per_size * GG_SET_MARGIN,
										(float) operand->size, slack};
		memcpy(to + 1, operand->bits[hash], (set_boxes(part) - 1) * sizeof(GgBox));
	}
}

static void
set_condition_write(GgPart part, const GgOperator *op, const GgShape *operand, GgBox *probe)
{
	set_write(part, operand, probe);
}

static const FamilyMethods plane_methods = {
	.most_width = GG_MOST_DIMENSIONS,
	.key_write = plane_key_write,
	.condition_place = condition_place,
	.order_place = order_place,
	.part_reset = axes_reset,
	.condition_write = plane_condition_write,
	.order_write = axes_order_write,
};

static const FamilyMethods interval_methods = {
	.key_write = interval_key_write,
	.condition_place = condition_place,
	.order_place = order_place,
	.part_reset = interval_part_reset,
	.condition_write = interval_condition_write,
	.order_write = interval_order_write,
};

static const FamilyMethods box_methods = {
	.most_width = GG_MOST_DIMENSIONS,
	.key_write = box_key_write,
	.condition_place = condition_place,
	.order_place = order_place,
	.part_reset = axes_reset,
	.condition_write = box_condition_write,
	.order_write = axes_order_write,
};

static const FamilyMethods set_methods = {
	.most_width = GG_MOST_SET_WORDS,
	.key_write = set_key_write,
	.condition_place = condition_place,
	.order_place = order_place,
	.condition_write = set_condition_write,
	.order_write = set_write,
};

static const FamilyMethods string_methods = {
	.most_width = MOST_STRING_WORDS,
	.key_write = string_key_write,
	.condition_place = condition_place,
	.part_reset = string_part_reset,
	.condition_write = string_condition_write,
};

const FamilyMethods *const family_methods[] = {
	[GG_PLANE] = &plane_methods, [GG_INTERVALS] = &interval_methods, [GG_BOXES] = &box_methods,
	[GG_SETS] = &set_methods,    [GG_TRIANGLES] = &triangle_methods, [GG_STRINGS] = &string_methods,
};
