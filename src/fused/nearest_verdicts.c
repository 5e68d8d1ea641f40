/* The host's part in a join of the nearest rows: the probes that kernels left open, and distances.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "fused/verdicts.h"
#include "kernels/join_nearest.h"
#include "refine/gauge.h"
#include "refine/near_edges.h"
#include "refine/operands.h"
#include "refine/packing.h"

#define STEPS_A_BOUND (1 << 16)

/* A block of the tree, or on the level after the last an entry, that a search has yet to visit. */
typedef struct Waiting
{
	pairingheap_node node;
	double least; /* distance */
	uint32 level, number;
	bool is_bounded; /* by its shape, and not just by its box */
} Waiting;

static int
waiting_compare(const pairingheap_node *first, const pairingheap_node *second, void *unused)
{
	const Waiting *a = (const Waiting *) first, *b = (const Waiting *) second;

	return a->least != b->least ? (a->least < b->least ? 1 : -1) : (int) a->level - (int) b->level;
}

/* A point's box is of its high parts, so each side is moved out by more than a float's step. */
static double
axis_gap(double low, double high, double other_low, double other_high)
{
	double from = Max(low, other_low), to = Min(high, other_high);

	return Max(from - to - (fabs(from) + fabs(to)) * 0x1p-22 - 0x1p-120, 0);
}

static void
children_add(pairingheap *queue, const GgPackedTree *tree, const Waiting *parent, GgBox origin)
{
	for (uint32 lane = 0; lane < GG_LANES; lane++)
	{
		GgBox box = block_lane(packed_block(tree, parent->level, parent->number), lane);
		Waiting *child;

		if (isnan(box.xlo))
			continue;
		child = palloc(sizeof(Waiting));
		*child = (Waiting){.least = hypot(axis_gap(box.xlo, box.xhi, origin.xlo, origin.xhi),
										  axis_gap(box.ylo, box.yhi, origin.ylo, origin.yhi)),
						   parent->level + 1,
						   parent->number * GG_LANES + lane};
		pairingheap_add(queue, &child->node);
	}
}

/* A long line's box says little, and the operator takes long over it. */
static void
shape_bound(const GgJoin *join, const GgKeyRow *key, Waiting *entry)
{
	const GgPackedTree *tree = join_link(GgPackedTree, , join->tree);
	int32 steps = STEPS_A_BOUND;
	GgBracket bounds;

	entry->is_bounded = true;
	if (entry_bound((GgJoinView){join}, key_vertex(key), packed_entries(tree)[entry->number],
					GG_NO_BOUND, &bounds, &steps))
		entry->least = Max(entry->least, bounds.least);
}

bool
judge_distance(Judge *judge, const ValueReader *reader, const GgJoin *join, GgJoinPair pair,
			   double *distance)
{
	GgJoinView view = {join};
	const GgSegment *segment = &join_segments(join, GG_BUILD_SIDE)[place_segment(pair.build)];
	bool is_map, is_found;
	const GgGeometry *shape = (const GgGeometry *) shape_find(view, GG_BUILD_SIDE, pair.build,
															  GG_LINK_POINT_TARGETS, &is_map);
	GgRelateProbe probe;
	MemoryContext before;
	ValueSummary point;
	PackedPoint packed;
	GgBracket bounds;

	if (shape == NULL || value_is_small(judge_key(judge, GG_BUILD_SIDE)) ||
		judge->context->ecxt_scantuple
			->tts_isnull[judge->sides->spec->sides[GG_PROBE_SIDE].key - 1])
		return false;
	point = value_summary(reader, judge_key(judge, GG_PROBE_SIDE));
	if (point.kind != VALUE_POINT ||
		point.srid != join_link(GgKeyImage, view, segment->links[GG_LINK_KEYS])->common_srid ||
		!geometry_pack_point(&packed, point.x, point.y))
		return false;
	probe = measure_probe(shape, (const GgGeometry *) &packed);
	bounds = geometries_measure(&probe);
	*distance = 0;
	before = MemoryContextSwitchTo(judge->context->ecxt_per_tuple_memory);
	is_found = bounds.most == 0 ||
			   (bounds.least > 0 &&
				near_edges_distance(reader, &judge->operator, shape, point, bounds.most, distance));
	MemoryContextSwitchTo(before);
	judge->counts->distances_shortened += is_found;
	return is_found;
}

/* NULL comes after all else, as does NaN but for that. */
static double
pair_distance(const Judge *judge, GgJoinPair pair)
{
	bool is_null;
	double distance;

	judge_load(judge, pair, true);
	judge->counts->of[COUNT_EXACT_PAIRS]++;
	distance = DatumGetFloat8(ExecEvalExprSwitchContext(judge->distance, judge->context, &is_null));
	return is_null ? INFINITY : isnan(distance) ? DBL_MAX : Min(distance, DBL_MAX / 2);
}

/* From a key with no extent all rows are equally far, and those with none themselves come last. */
void
judge_nearest(const Judge *judge, const GgJoin *join, uint32 position, GgJoinPair *pairs)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "gpugist nearest", ALLOCSET_DEFAULT_SIZES);
	MemoryContext before = MemoryContextSwitchTo(memory);
	const GgPackedTree *tree = join_link(GgPackedTree, , join->tree);
	const GgKeyImage *keys = segment_keys((GgJoinView){join}, place_segment(position));
	GgKeyRow key = probe_key(keys, position);
	bool may_bound = key_kind(&key) == GG_KEY_POINT && keys->srid == tree->srid &&
					 (tree->kinds & 1u << GG_KEY_BOX);
	bool has_extent = key_kind(&key) > GG_KEY_EMPTY;
	pairingheap *queue = pairingheap_allocate(waiting_compare, NULL);
	double distances[GG_MOST_NEAREST] = {0};
	uint32 count = 0;

	pairingheap_add(queue, palloc0(sizeof(Waiting)));
	while (!pairingheap_is_empty(queue))
	{
		Waiting *next = (Waiting *) pairingheap_remove_first(queue);
		uint32 place = Min(count, join->keep - 1);
		GgJoinPair pair;
		double distance;

		CHECK_FOR_INTERRUPTS();
		if (count == join->keep && next->least >= distances[place])
			break;
		if (next->level < tree->levels)
		{
			children_add(queue, tree, next, has_extent ? key_box(&key, 0) : (GgBox){0});
			continue;
		}
		if (may_bound && !next->is_bounded)
		{
			shape_bound(join, &key, next);
			pairingheap_add(queue, &next->node);
			continue;
		}
		pair =
			(GgJoinPair){key.place & GG_PLACE, packed_entries(tree)[next->number].place & GG_PLACE};
		distance = has_extent ? pair_distance(judge, pair) : next->least;
		if (count == join->keep && distance >= distances[place])
			continue;
		for (count = place + 1; place > 0 && distances[place - 1] > distance; place--)
		{
			distances[place] = distances[place - 1];
			pairs[place] = pairs[place - 1];
		}
		distances[place] = distance;
		pairs[place] = pair;
	}
	MemoryContextSwitchTo(before);
	MemoryContextDelete(memory);
}
