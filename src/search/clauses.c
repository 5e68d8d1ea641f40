#include "postgres.h"

#include "access/genam.h"
#include "access/gist.h"
#include "port/pg_bitutils.h"

#include "search/clauses.h"

#define SPECIALS_PASS (GG_SPECIALS_PASS_INNER | GG_SPECIALS_PASS_LEAF)
#define HEAD_BOXES (sizeof(GgProbeHead) / sizeof(GgBox))

static GgPart
part_place(GgQuery *query, const Column *column, uint32 flags)
{
	GgPart part = *column->part;

	part.at = query->probe_boxes;
	part.flags = flags;
	query->probe_boxes += part.family == GG_TRIANGLES   ? mesh_boxes(flags)
						  : part.family == GG_INTERVALS ? sizeof(GgSpanLimits) / sizeof(GgBox)
						  : part.family == GG_SETS      ? part.hashes * set_boxes(part)
														: part.width;
	return part;
}

/* The conditions on one column share its part, as limits can be intersected.  Sets cannot. */
static void
wide_condition_place(GgQuery *query, Clause *clause)
{
	uint32 place = 0;

	while (place < query->part_count && query->parts[place].column != clause->column->part->column)
		place++;
	if (place == query->part_count)
		query->parts[query->part_count++] = part_place(query, clause->column, SPECIALS_PASS);
	else if (query->parts[place].family == GG_SETS)
		return;
	query->parts[place].flags &= clause->op->flags;
	query->flags |= clause->op->flags & GG_NEVER_CERTAIN;
	clause->part = (int) place;
}

static bool
clause_has_triangles(const Clause *clause)
{
	return clause != NULL && clause->op != NULL && clause->column->opclass->family == GG_TRIANGLES;
}

/*
 * The engine puts triangles to one test.  That is the first condition's, unless there is an order:
 * then it is that of the order's ray, which a condition on a ray is likely to share.
 */
static void
mesh_condition_place(Clauses *clauses, Clause *clause)
{
	GgQuery *query = &clauses->query;

	if ((query->flags & GG_MESH) ||
		(clauses->order != NULL &&
		 (clauses->order->column != clause->column || clause->op->relation != GG_HIT_BY)))
		return;
	query->order = part_place(query, clause->column, clause->op->relation);
	query->flags |= GG_MESH | (clause->op->flags & GG_NEVER_CERTAIN);
	clause->part = MESH_PART;
}

static void
wide_order_place(Clauses *clauses)
{
	GgQuery *query = &clauses->query;
	const Clause *order = clauses->order;

	if (!clause_has_triangles(order))
		query->order = part_place(query, order->column, order->op->metric);
	else if (!(query->flags & GG_MESH))
	{
		query->order = part_place(query, order->column, GG_HIT_BY);
		query->flags |= GG_MESH;
	}
}

static bool
query_is_flat(const Clauses *clauses)
{
	for (uint32 i = 0; i < clauses->query.part_count; i++)
		if (clauses->query.parts[i].family != GG_SETS)
			return false;
	return clauses->order == NULL ? !(clauses->query.flags & GG_MESH)
								  : clauses->query.order.family == GG_SETS;
}

static void
clause_prepare(Clauses *clauses, Relation index, int place)
{
	Clause *clause = &clauses->all[place];
	AttrNumber column = clauses->keys[place].sk_attno;

	clause->column = &clauses->layout->columns[column - 1];
	clause->part = NO_PART;
	fmgr_info_copy(
		&clause->support,
		index_getprocinfo(index, column,
						  clause == clauses->order ? GIST_DISTANCE_PROC : GIST_CONSISTENT_PROC),
		CurrentMemoryContext);
	if (clauses->layout->plane == NULL &&
		OidIsValid(index_getprocid(index, column, GIST_DECOMPRESS_PROC)))
		fmgr_info_copy(&clause->decompress, index_getprocinfo(index, column, GIST_DECOMPRESS_PROC),
					   CurrentMemoryContext);
	clauses->has_memos |=
		clause->op != NULL && (clause->op->test != NULL || clause->op->measure != NULL);
}

void
clauses_prepare(Clauses *clauses, Relation index, bool windowed)
{
	GgQuery *query = &clauses->query;
	bool wide = clauses->layout->plane == NULL;

	*query =
		(GgQuery){.rows = (uint16) clauses->layout->rows, .probe_boxes = wide ? HEAD_BOXES : 0};
	for (int i = 0; i < clauses->condition_count + (clauses->order != NULL); i++)
		clause_prepare(clauses, index, i);
	clauses->all_tested = true;
	clauses->orders_special_keys = clauses->order != NULL;
	for (Clause *clause = clauses->all; clause < clauses->all + clauses->condition_count; clause++)
	{
		if (clause_has_triangles(clause))
			mesh_condition_place(clauses, clause);
		else if (wide && clause->op != NULL)
			wide_condition_place(query, clause);
		else if (!wide && windowed && clause == clauses->all && clause->op != NULL)
		{
			*query = (GgQuery){clause->op->relation, clause->op->flags, clause->op->widening};
			clause->part = 0;
		}
		clauses->all_tested &= clause->part != NO_PART;
		if (clause->op == NULL || clause->part == NO_PART)
			continue;
		clauses->recheck |= clause->op->recheck;
		if (clauses->order != NULL && clause->column == clauses->order->column &&
			!(clause->op->flags & GG_SPECIALS_PASS_LEAF))
			clauses->orders_special_keys = false;
	}
	if (clauses->order != NULL)
		query->scale = gpugist_round_down(clauses->order->op->scale);
	if (wide && clauses->order != NULL)
		wide_order_place(clauses);
	query->flags |= wide && query_is_flat(clauses) ? GG_FLAT : 0;
}

static bool
clauses_have_window(const Clauses *clauses)
{
	return clauses->layout->plane == NULL
			   ? clauses->query.part_count > 0
			   : clauses->condition_count > 0 && clauses->all[0].part != NO_PART;
}

GgQuery
clauses_query(const Clauses *clauses, uint32 keep)
{
	GgQuery query = clauses->query;

	query.keep = keep;
	if (keep > 0)
		query.flags |= (clauses_have_window(clauses) ? GG_WINDOWED : 0) |
					   (clauses->order != NULL ? GG_ORDERED : 0);
	return query;
}

Size
clauses_probe_boxes(const Clauses *clauses)
{
	GgQuery query = clauses_query(clauses, 1);

	return query_boxes(&query);
}

void
probe_begin(const Clauses *clauses, GgBox *probe)
{
	if (clauses->layout->plane != NULL)
		return;
	*(GgProbeHead *) probe =
		(GgProbeHead){.inexact = clause_has_triangles(clauses->order) ? GG_MESH_MISSES_COUNT : 0};
	for (uint32 i = 0; i < clauses->query.part_count; i++)
	{
		GgPart part = clauses->query.parts[i];

		if (part.family == GG_INTERVALS)
			*(GgSpanLimits *) (probe + part.at) =
				(GgSpanLimits){PG_INT64_MIN, PG_INT64_MAX, PG_INT64_MIN, PG_INT64_MAX};
		else if (part.family != GG_SETS)
			for (uint32 axis = 0; axis < part.width; axis++)
				((GgAxisLimits *) (probe + part.at))[axis] =
					(GgAxisLimits){-INFINITY, INFINITY, -INFINITY, INFINITY};
	}
}

static void
span_narrow(GgSpanLimits *limits, GgRelation relation, const GgShape *shape)
{
	bool holds = relation == GG_CONTAINS || relation == GG_SAME;

	limits->b = Min(limits->b, holds ? shape->low : shape->high);
	limits->c = Max(limits->c, holds ? shape->high : shape->low);
	if (relation == GG_WITHIN || relation == GG_SAME)
	{
		limits->a = Max(limits->a, shape->low);
		limits->d = Min(limits->d, shape->high);
	}
}

/* `reach` is what a key must reach, and `outer` what it must lie in if the relation asks.  NaN
 * changes nothing. */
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
axes_narrow(GgAxisLimits *limits, GgPart part, const GgOperator *op, const GgShape *shape)
{
	bool holds = op->relation == GG_CONTAINS || op->relation == GG_SAME;

	if (part.family == GG_PLANE)
	{
		GgBox reach = box_limits(&(GgQuery){op->relation, op->flags, op->widening}, shape->box);

		axis_narrow(&limits[0], op->relation, reach.xlo, reach.xhi, shape->box.xlo, shape->box.xhi);
		axis_narrow(&limits[1], op->relation, reach.ylo, reach.yhi, shape->box.ylo, shape->box.yhi);
		return;
	}
	for (int axis = 0; axis < part.width; axis++)
	{
		GgAxisLimits own = shape_axis(shape, part, axis);

		axis_narrow(&limits[axis], op->relation, holds ? own.a : own.d, holds ? own.d : own.a,
					own.a, own.d);
	}
}

/* Two of the probe's elements may share a bit, but one that is shared sets at least one. */
static void
set_write(GgBox *to, GgPart part, const GgShape *shape)
{
	for (uint32 hash = 0; hash < part.hashes; hash++, to += set_boxes(part))
	{
		float slack =
			(float) shape->size - (float) pg_popcount((const char *) shape->bits[hash],
													  (int) (part.width * sizeof(uint32)));
		float least = shape->least * GG_SET_MARGIN - slack;

		if (shape->least_per_size == 0 && shape->least > 0)
			least = Max(least, 1);
		*(GgSetNeed *) to =
			(GgSetNeed){least, shape->least_per_size * GG_SET_MARGIN, (float) shape->size, slack};
		memcpy(to + 1, shape->bits[hash], (set_boxes(part) - 1) * sizeof(GgBox));
	}
}

/* The first two axes that a probe has stand for it. */
static void
locator_add(GgBox *locator, GgPart part, const GgShape *shape)
{
	float axes[2] = {(float) (shape->low == PG_INT64_MIN ? shape->high : shape->low), 0};

	for (int axis = 0; part.family != GG_INTERVALS && axis < Min(part.width, 2); axis++)
		axes[axis] = shape_axis(shape, part, axis).a;
	if (locator->xlo == 0)
		*locator = (GgBox){axes[0], axes[1]};
	else if (locator->ylo == 0)
		locator->ylo = axes[0];
}

static bool
ray_is(const GgProbeHead *head, const GgRay *ray, const GgShape *shape)
{
	const float *origin = shape->origin, *direction = shape->direction;

	return origin[ray->x_axis] == ray->origin.x && origin[ray->y_axis] == ray->origin.y &&
		   origin[ray->z_axis] == ray->origin.z && direction[0] == head->direction[0] &&
		   direction[1] == head->direction[1] && direction[2] == head->direction[2] &&
		   shape->length == ray->length;
}

/* The order's ray comes last, and replaces a condition's that proves to be another. */
static void
ray_write(GgProbeHead *head, GgRay *to, const GgShape *shape, bool orders)
{
	if (!orders)
		head->inexact &= ~GG_MESH_MISSES_COUNT;
	else if (!(head->inexact & GG_MESH_MISSES_COUNT))
	{
		if (ray_is(head, to, shape))
			return;
		head->inexact |= GG_MESH_MISSES_COUNT | GG_MESH_INEXACT;
	}
	*to = ray_prepare(shape->origin, shape->direction, shape->length);
	memcpy(head->direction, shape->direction, sizeof(head->direction));
	head->locator = ray_locator(shape->origin, shape->direction, to);
}

static void
mesh_probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape, GgBox *probe)
{
	GgProbeHead *head = (GgProbeHead *) probe;
	GgPart part = clauses->query.order;

	if (part.flags == GG_HIT_BY)
		ray_write(head, (GgRay *) (probe + part.at), shape, clause == clauses->order);
	else if (part.flags == GG_IN_VIEW)
		memcpy(probe + part.at, shape->planes, sizeof(shape->planes));
	else
	{
		for (int axis = 0; axis < 3; axis++)
			((GgAxisLimits *) (probe + part.at))[axis] =
				(GgAxisLimits){.b = shape->highs[axis], .c = shape->lows[axis]};
		head->locator = (GgBox){shape->lows[0], shape->lows[1] + shape->lows[2]};
	}
	if (clause != clauses->order &&
		(!(clause->op->flags & GG_EXACT) || (shape->flags & GG_SHAPE_INEXACT)))
		head->inexact |= GG_MESH_INEXACT;
}

void
wide_probe_add(const Clauses *clauses, const Clause *clause, const GgShape *shape, GgBox *probe)
{
	GgProbeHead *head = (GgProbeHead *) probe;
	bool orders = clause == clauses->order;
	GgPart part;

	if (!orders && clause->part == NO_PART)
		return;
	if (clause_has_triangles(clause))
	{
		mesh_probe_add(clauses, clause, shape, probe);
		return;
	}
	part = orders ? clauses->query.order : clauses->query.parts[clause->part];
	if (part.family == GG_SETS)
	{
		set_write(probe + part.at, part, shape);
		return;
	}
	locator_add(&head->locator, part, shape);
	if (orders && part.family == GG_INTERVALS)
		*(GgSpanLimits *) (probe + part.at) = (GgSpanLimits){.a = shape->low, .d = shape->high};
	else if (orders)
		for (int axis = 0; axis < part.width; axis++)
			((GgAxisLimits *) (probe + part.at))[axis] = shape_axis(shape, part, axis);
	else if (part.family == GG_INTERVALS)
		span_narrow((GgSpanLimits *) (probe + part.at), clause->op->relation, shape);
	else
		axes_narrow((GgAxisLimits *) (probe + part.at), part, clause->op, shape);
	if (!orders && (!(clause->op->flags & GG_EXACT) || (shape->flags & GG_SHAPE_INEXACT)))
		head->inexact |= 1u << clause->part;
}
