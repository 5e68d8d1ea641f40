/*
 * The family of triangles, whose probes are rays, frustums or boxes.
 *
 * The engine applies only one test to triangles, and keeps it in GgQuery.order (kernels/mesh.h).
 * In an unordered scan that is the first condition on triangles.  In an ordered scan it is the
 * distance's ray, and a condition on a ray shares the part, because it usually has the same ray.
 */
#include "postgres.h"

#include "opclass/triangles.h"

StaticAssertDecl(GG_MESH_INEXACT == 1u << ORDER_PART,
				 "wide_probe_add() marks an inexact condition by the number of its part");

static uint32
triangle_key_write(const GgShape *key, GgPart column, uint32 *words)
{
	memcpy(words, key->corners, sizeof(key->corners));
	return key->flags;
}

static void
triangle_test_place(GgQuery *query, const GgPart *column, GgRelation relation)
{
	query->order = part_reserve(query, column, relation, mesh_boxes(relation));
	query->flags |= GG_MESH;
}

static int
triangle_condition_place(GgQuery *query, const GgPart *column, const GgOperator *op,
						 const GgPart *ordered)
{
	if ((query->flags & GG_MESH) ||
		(ordered != NULL && (ordered != column || op->relation != GG_HIT_BY)))
		return NO_PART;
	triangle_test_place(query, column, op->relation);
	query->flags |= op->flags & GG_NEVER_CERTAIN;
	return ORDER_PART;
}

static void
triangle_order_place(GgQuery *query, const GgPart *column, const GgOperator *op)
{
	if (!(query->flags & GG_MESH))
		triangle_test_place(query, column, GG_HIT_BY);
}

static bool
ray_equal(const GgProbeHead *head, const GgRay *ray, const GgShape *shape)
{
	const float *origin = shape->origin, *direction = shape->direction;

	return origin[ray->x_axis] == ray->origin.x && origin[ray->y_axis] == ray->origin.y &&
		   origin[ray->z_axis] == ray->origin.z && direction[0] == head->direction[0] &&
		   direction[1] == head->direction[1] && direction[2] == head->direction[2] &&
		   shape->length == ray->length;
}

static void
ray_write(GgProbeHead *head, GgRay *ray, const GgShape *shape)
{
	*ray = ray_prepare(shape->origin, shape->direction, shape->length);
	memcpy(head->direction, shape->direction, sizeof(head->direction));
	head->locator = ray_locator(shape->origin, shape->direction, ray);
}

static void
triangle_condition_write(GgPart part, const GgOperator *op, const GgShape *operand, GgBox *probe)
{
	GgProbeHead *head = (GgProbeHead *) probe;

	if (part.flags == GG_HIT_BY)
	{
		head->inexact &= ~GG_MESH_MISSES_COUNT;
		ray_write(head, (GgRay *) (probe + part.at), operand);
	}
	else if (part.flags == GG_IN_VIEW)
		memcpy(probe + part.at, operand->planes, sizeof(operand->planes));
	else
	{
		for (int axis = 0; axis < 3; axis++)
			((GgAxisLimits *) (probe + part.at))[axis] =
				(GgAxisLimits){.b = operand->highs[axis], .c = operand->lows[axis]};
		head->locator = (GgBox){operand->lows[0], operand->lows[1] + operand->lows[2]};
	}
}

/*
 * An ordered scan also returns the triangles that its ray misses, unless a condition on the same
 * ray excludes them.  If a condition wrote a different ray, this one replaces it, and the condition
 * is left to the recheck.
 */
static void
triangle_order_write(GgPart part, const GgShape *operand, GgBox *probe)
{
	GgProbeHead *head = (GgProbeHead *) probe;
	GgRay *ray = (GgRay *) (probe + part.at);

	Assert(part.flags == GG_HIT_BY);
	if (!(head->inexact & GG_MESH_MISSES_COUNT))
	{
		if (ray_equal(head, ray, operand))
			return;
		head->inexact |= GG_MESH_MISSES_COUNT | GG_MESH_INEXACT;
	}
	ray_write(head, ray, operand);
}

const FamilyMethods triangle_methods = {
	.order_inexact = GG_MESH_MISSES_COUNT,
	.key_write = triangle_key_write,
	.condition_place = triangle_condition_place,
	.order_place = triangle_order_place,
	.condition_write = triangle_condition_write,
	.order_write = triangle_order_write,
};
