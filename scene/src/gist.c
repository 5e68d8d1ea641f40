/* The GiST class.  A leaf key is the triangle itself, so no hit needs a recheck. */
#include "postgres.h"

#include <math.h>

#include "access/gist.h"
#include "utils/sortsupport.h"

#include "operators.h"

PG_MODULE_MAGIC;

#define LEAST_SPLIT_SHARE 0.35

/* Takes twice the largest coordinate to just below 2^62. */
#define CURVE_SCALE 0x1p27f

SQL_FUNCTION(scene_gist_consistent)
{
	const GISTENTRY *entry = (GISTENTRY *) PG_GETARG_POINTER(0);
	const Triangle *key = value_of(entry->key);

	*(bool *) PG_GETARG_POINTER(4) = false;
	PG_RETURN_BOOL(GIST_LEAF(entry)
					   ? triangle_passes(key, PG_GETARG_UINT16(2), PG_GETARG_VALUE(1))
					   : box_passes(key->numbers, PG_GETARG_UINT16(2), PG_GETARG_VALUE(1)));
}

SQL_FUNCTION(scene_gist_distance)
{
	const GISTENTRY *entry = (GISTENTRY *) PG_GETARG_POINTER(0);
	const Triangle *key = value_of(entry->key);
	const GgRay *ray = ray_prepared(PG_GETARG_VALUE(1));

	PG_RETURN_FLOAT8(GIST_LEAF(entry) ? triangle_rank(key, ray)
									  : ray_box_distance(*ray, key->numbers, 1));
}

static Box3
entry_box(const GISTENTRY *entry)
{
	return triangle_box(value_of(entry->key));
}

static Box3
box_join(Box3 a, Box3 b)
{
	for (int axis = 0; axis < 3; axis++)
	{
		a.numbers[axis] = lesser(a.numbers[axis], b.numbers[axis]);
		a.numbers[axis + 3] = gg_max(a.numbers[axis + 3], b.numbers[axis + 3]);
	}
	return a;
}

static Datum
box_key(Box3 box)
{
	Triangle *key = palloc(sizeof(Triangle));

	key->version = STORED_VERSION;
	memcpy(key->numbers, box.numbers, sizeof(box.numbers));
	memcpy(key->numbers + 6, box.numbers + 3, sizeof(float[3]));
	return PointerGetDatum(key);
}

/*
 * Returns the cost of a box.  Rays hit a box in proportion to its surface; the second term gives a
 * cost to one that has none.
 */
static double
box_cost(Box3 box)
{
	double x = (double) box.numbers[3] - box.numbers[0],
		   y = (double) box.numbers[4] - box.numbers[1],
		   z = (double) box.numbers[5] - box.numbers[2];

	return x * y + y * z + z * x + (x * x + y * y + z * z) / 64;
}

SQL_FUNCTION(scene_gist_union)
{
	const GistEntryVector *entries = (GistEntryVector *) PG_GETARG_POINTER(0);
	Box3 box = entry_box(&entries->vector[0]);

	for (int i = 1; i < entries->n; i++)
		box = box_join(box, entry_box(&entries->vector[i]));
	*(int *) PG_GETARG_POINTER(1) = sizeof(Triangle);
	return box_key(box);
}

SQL_FUNCTION(scene_gist_penalty)
{
	Box3 box = entry_box((GISTENTRY *) PG_GETARG_POINTER(0));
	Box3 grown = box_join(box, entry_box((GISTENTRY *) PG_GETARG_POINTER(1)));

	*(float *) PG_GETARG_POINTER(2) = (float) (box_cost(grown) - box_cost(box));
	return PG_GETARG_DATUM(2);
}

SQL_FUNCTION(scene_gist_same)
{
	*(bool *) PG_GETARG_POINTER(2) =
		memcmp(PG_GETARG_VALUE(0), PG_GETARG_VALUE(1), sizeof(Triangle)) == 0;
	return PG_GETARG_DATUM(2);
}

typedef struct Piece
{
	Box3 box;
	OffsetNumber offset;
} Piece;

/* Returns twice the middle of the box along an axis. */
static float
box_middle(const Box3 *box, int axis)
{
	return box->numbers[axis] + box->numbers[axis + 3];
}

static int
piece_compare(const void *a, const void *b, void *axis)
{
	const Piece *first = a, *second = b;
	float from = box_middle(&first->box, *(int *) axis),
		  to = box_middle(&second->box, *(int *) axis);

	return from != to ? (from > to) - (from < to) : first->offset - second->offset;
}

/* A split of the pieces in their order along an axis. */
typedef struct Cut
{
	double cost;
	int axis, left_count;
	Box3 left, right;
} Cut;

static void
cut_improve(Cut *best, Piece *pieces, int count, int axis)
{
	Box3 *rests = palloc(count * sizeof(Box3));
	int fewest = Max((int) (count * LEAST_SPLIT_SHARE), 1);
	Box3 left;

	qsort_arg(pieces, count, sizeof(Piece), piece_compare, &axis);
	rests[count - 1] = pieces[count - 1].box;
	for (int i = count - 2; i >= 0; i--)
		rests[i] = box_join(rests[i + 1], pieces[i].box);
	left = pieces[0].box;
	for (int i = 1; i <= count - fewest; left = box_join(left, pieces[i++].box))
	{
		double cost = box_cost(left) * i + box_cost(rests[i]) * (count - i);

		if (i >= fewest && (cost < best->cost || (cost == best->cost && i <= count / 2)))
			*best = (Cut){cost, axis, i, left, rests[i]};
	}
	pfree(rests);
}

SQL_FUNCTION(scene_gist_picksplit)
{
	const GistEntryVector *entries = (GistEntryVector *) PG_GETARG_POINTER(0);
	GIST_SPLITVEC *split = (GIST_SPLITVEC *) PG_GETARG_POINTER(1);
	int count = entries->n - FirstOffsetNumber;
	Piece *pieces = palloc(count * sizeof(Piece));
	Cut best = {INFINITY};

	for (int i = 0; i < count; i++)
		pieces[i] =
			(Piece){entry_box(&entries->vector[i + FirstOffsetNumber]), i + FirstOffsetNumber};
	for (int axis = 0; axis < 3; axis++)
		cut_improve(&best, pieces, count, axis);
	qsort_arg(pieces, count, sizeof(Piece), piece_compare, &best.axis);

	split->spl_left = palloc(entries->n * sizeof(OffsetNumber));
	split->spl_right = palloc(entries->n * sizeof(OffsetNumber));
	split->spl_nleft = split->spl_nright = 0;
	for (int i = 0; i < count; i++)
		if (i < best.left_count)
			split->spl_left[split->spl_nleft++] = pieces[i].offset;
		else
			split->spl_right[split->spl_nright++] = pieces[i].offset;
	split->spl_ldatum = box_key(best.left);
	split->spl_rdatum = box_key(best.right);
	PG_RETURN_POINTER(split);
}

static uint64
curve_coordinate(const Box3 *box, int axis)
{
	return (uint64) ((int64) (box_middle(box, axis) * CURVE_SCALE) + (INT64CONST(1) << 62));
}

/*
 * Compares along the Z curve through cubic cells, whatever the scene's place and size.  The axis
 * that differs in the highest bit decides.
 */
static int
curve_compare(Datum a, Datum b, SortSupport support)
{
	Box3 first = triangle_box(value_of(a)), second = triangle_box(value_of(b));
	uint64 highest = 0;
	int order = 0;

	for (int axis = 0; axis < 3; axis++)
	{
		uint64 from = curve_coordinate(&first, axis), to = curve_coordinate(&second, axis);

		if (highest < (from ^ to) && highest < (highest ^ from ^ to))
		{
			highest = from ^ to;
			order = from < to ? -1 : 1;
		}
	}
	return order;
}

SQL_FUNCTION(scene_gist_sortsupport)
{
	((SortSupport) PG_GETARG_POINTER(0))->comparator = curve_compare;
	PG_RETURN_VOID();
}
