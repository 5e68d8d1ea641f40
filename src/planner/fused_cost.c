/*
 * What a join node costs, and whether `auto` mode may have it.
 *
 * It reads both tables whole, where a nested loop reads only what its probes meet.  PostgreSQL's
 * costs of spatial joins are too high by far to tell which is quicker.  So the node is offered only
 * if, by the times here, it beats PostgreSQL's own nested loop with the cache cold, and a batched
 * one with the cache warm.  Where no index fits, it must take half the time of testing every pair.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "columns/heap_segments.h"
#include "fused/budget.h"
#include "planner/fused.h"
#include "planner/fused_times.h"

/* A loop that stops at its first match, or at a B-tree's bound, is taken to test this share. */
#define LEAST_SHARE_TESTED 0.01
#define PAIRS_AN_EXACT_TEST 8

/* The rows of a filtered or joined outer side may be so many times fewer than estimated. */
#define OUTER_GUESS 30

/* A selectivity estimate may be too low by this factor. */
#define WORST_GUESS 1000

/* A join that PostgreSQL does in less is not worth another process's first use of the code. */
#define LEAST_STOCK_NS 1e7

/* PostgreSQL takes longer over so many probes than the planner over a sample of both tables. */
#define PROBES_TO_REPAY_A_SAMPLE 64

/* Where nothing shows how many rows a probe meets, a batched loop is taken to fetch so many. */
#define LIKELY_HITS 8

/* From PostgreSQL 16 on, a vacuumed table may end in empty pages that are not all-visible. */
#define NEARLY_ALL 0.95

#define BYTES_A_TREE_ENTRY 42

/* The nearest are found in one chunk, which has room for several times this. */
#define MOST_NEAREST_PAGES ((double) GG_MOST_SEGMENTS * RUN_PAGES / 8)

/* In force mode, so that the node beats a nested loop that is priced as forced. */
#define FORCED_SHARE 1e-6

Cost
offer_cost(double ns)
{
	return ns / NS_AN_OPERATOR * cpu_operator_cost *
		   (batching_mode == MODE_FORCE ? FORCED_SHARE : 1);
}

double
cost_ns(Cost cost)
{
	return cpu_operator_cost > 0 ? cost / cpu_operator_cost * NS_AN_OPERATOR : 0;
}

static double
side_image_bytes(const SidePlan *side, uint32 number)
{
	return side->scanned * side->spec.row_bytes +
		   (number == GG_BUILD_SIDE ? side->rows * BYTES_A_TREE_ENTRY : 0);
}

static double
match_ns(const FusedOffer *offer)
{
	bool has_points =
		offer->sides[GG_PROBE_SIDE].spec.has_points || offer->sides[GG_BUILD_SIDE].spec.has_points;

	return (has_points ? NS_A_POINT_TEST : NS_A_SHAPE_TEST) +
		   (offer->condition.is_never_certain || offer->filters_on_host ? NS_A_HOST_TEST : 0);
}

/* Returns how many lines or polygons a join of the nearest rows returns. */
static double
nearest_shapes(const FusedOffer *offer)
{
	return offer->sides[GG_BUILD_SIDE].spec.has_points
			   ? 0
			   : offer->sides[GG_PROBE_SIDE].rows * offer->condition.keep;
}

/* Do both sides have the same images of their keys and shapes? */
static bool
joins_itself(const FusedOffer *offer)
{
	Var *const *keys = offer->condition.arguments;

	return OidIsValid(offer->condition.function) && offer->sides[0].spec.reads_heap &&
		   offer->sides[1].spec.reads_heap && keys[0]->varattno == keys[1]->varattno &&
		   planner_rt_fetch(keys[0]->varno, offer->root)->relid ==
			   planner_rt_fetch(keys[1]->varno, offer->root)->relid;
}

/* The times of FusedOffer, but for its matches. */
typedef struct Times
{
	double repeated, divided;
	double build_chunks;
} Times;

/*
 * A cache that the images do not fit in has none of them at hand when the next scan comes round.  A
 * cached tree has a price too, so that the larger side probes: only probes are shared out among
 * threads and processes, and any change to the table means a new tree.
 */
static Times
offer_times(const FusedOffer *offer, bool is_warm)
{
	const SidePlan *probe = &offer->sides[GG_PROBE_SIDE], *build = &offer->sides[GG_BUILD_SIDE];
	double bytes[] = {side_image_bytes(probe, GG_PROBE_SIDE),
					  side_image_bytes(build, GG_BUILD_SIDE)},
		   chunks[GG_SIDES], reads[GG_SIDES];
	double all_bytes = joins_itself(offer) ? bytes[GG_BUILD_SIDE] : bytes[0] + bytes[1];
	bool fits = is_warm && all_bytes <= cache_size_kb * 1024.0 * 3 / 4;
	bool has_tree = fits && build->shared >= NEARLY_ALL &&
					build->rows * BYTES_A_TREE_ENTRY < (double) cache_largest_image();
	double level_ns = offer->condition.test == GG_TEST_NEAREST
						  ? NS_A_NEAREST_LEVEL * (1 + offer->condition.keep / 4.0)
						  : NS_A_PROBE_LEVEL;

	for (uint32 side = 0; side < GG_SIDES; side++)
	{
		HolderBytes most =
			chunk_budget(side, (Size) Min(bytes[GG_BUILD_SIDE] * build->shared, 1e15));
		double shared = offer->sides[side].shared;

		chunks[side] = ceil(Max(bytes[side] * shared / (double) most.shared,
								bytes[side] * (1 - shared) / (double) most.own));
		chunks[side] =
			Max(chunks[side], ceil(offer->sides[side].pages / (RUN_PAGES * GG_MOST_SEGMENTS)));
		chunks[side] = Max(chunks[side], 1);
		reads[side] = side_ns(&offer->sides[side], fits ? shared : 0);
	}
	reads[GG_BUILD_SIDE] +=
		build->rows * (has_tree ? NS_A_CACHED_ENTRY
								: NS_A_TREE_LEVEL * log2(build->rows + 16) + NS_A_CACHED_ENTRY);
	if (offer->type != FUSED_INNER && offer->kept_side == GG_BUILD_SIDE)
		reads[GG_PROBE_SIDE] *= chunks[GG_PROBE_SIDE] > 1 ? chunks[GG_BUILD_SIDE] : 1;
	else
		reads[GG_BUILD_SIDE] *= chunks[GG_BUILD_SIDE] > 1 ? chunks[GG_PROBE_SIDE] : 1;
	return (Times){NS_TO_START + reads[GG_BUILD_SIDE],
				   reads[GG_PROBE_SIDE] + nearest_shapes(offer) * NS_A_NEAREST_SHAPE +
					   probe->rows * chunks[GG_BUILD_SIDE] * level_ns * log2(build->rows + 16),
				   chunks[GG_BUILD_SIDE]};
}

static bool
rows_are_guessed(const SidePlan *side)
{
	return side->relation->baserestrictinfo != NIL || side->relation->rtekind != RTE_RELATION ||
		   !IS_SIMPLE_REL(side->relation);
}

/* Returns what every run of the node spends on a side that a nested loop would only search. */
static double
searched_side_ns(const FusedOffer *offer, const SidePlan *inner)
{
	bool is_build = inner == &offer->sides[GG_BUILD_SIDE];

	return side_ns(inner, inner->shared) +
		   (is_build && inner->shared < NEARLY_ALL
				? inner->rows * NS_A_TREE_LEVEL * log2(inner->rows + 16)
				: 0);
}

/* Would the node beat both nested loops that have this side as their outer one, and so many hits?
 */
static bool
beats_loops(const FusedOffer *offer, const SidePlan *outer, double hits, double cold_ns)
{
	const SidePlan *inner = &offer->sides[outer == offer->sides];
	bool is_nearest = offer->condition.test == GG_TEST_NEAREST;
	bool stops = offer->type == FUSED_SEMI || offer->type == FUSED_ANTI;
	double reading =
		cost_ns(outer->relation->cheapest_total_path->total_cost) + outer->rows * outer->keys_ns;
	double likely = Max(hits, is_nearest ? 0 : Min(inner->rows, LIKELY_HITS * outer->rows));
	double hit_ns =
		match_ns(offer) + (is_nearest || has_narrow_output(offer, inner) ? 0 : NS_A_BATCHED_HIT);
	double own_hits = hits * hit_ns, own_likely = likely * hit_ns, stock, batched;

	if (stops)
	{
		hits = Min(hits, outer->rows);
		likely = Min(likely, outer->rows);
	}
	if (hits == 0 && rows_are_guessed(outer) &&
		searched_side_ns(offer, inner) >
			outer->rows / OUTER_GUESS * (is_nearest ? NS_A_STOCK_NEAREST : NS_A_STOCK_PROBE))
		return false;
	if (inner->lookup == LOOKUP_RANGE)
		return Max(cold_ns, LEAST_STOCK_NS) <= reading + outer->rows * NS_A_BTREE_PROBE;
	stock = reading + outer->rows * (is_nearest ? NS_A_STOCK_NEAREST : NS_A_STOCK_PROBE) +
			hits * (OidIsValid(offer->condition.operator) ? NS_A_STOCK_HIT : NS_A_STOCK_TEST);
	for (const SidePlan *side = offer->sides; side < offer->sides + GG_SIDES; side++)
		stock += side->spec.has_points
					 ? 0
					 : Min(hits / 2, side->rows) * side->key_bytes * NS_A_STOCK_BYTE;
	if (!outer->spec.has_points && !inner->spec.has_points)
		stock += hits * Min(outer->key_bytes, inner->key_bytes) * NS_A_STOCK_BYTE / 2;
	batched =
		reading + nearest_shapes(offer) * NS_A_BATCHED_NEAREST_SHAPE +
		outer->rows *
			(is_nearest ? NS_A_BATCHED_NEAREST
						: NS_A_BATCHED_PROBE + (outer->spec.has_points ? 0 : NS_TO_PACK_A_SHAPE)) +
		likely * (NS_A_BATCHED_HIT + match_ns(offer) / (offer->condition.is_never_certain ? 8 : 1));
	return stock >= LEAST_STOCK_NS && cold_ns + own_hits <= stock &&
		   offer->repeated_ns + offer->divided_ns + own_likely <= batched;
}

/* The rows that a filter keeps may be unlike the sample. */
static double
hits_known(const FusedOffer *offer, const SidePlan *outer)
{
	const SidePlan *inner = &offer->sides[outer == offer->sides];

	return hits_sample(offer->root, &offer->condition, outer->argument,
					   outer->rows >= PROBES_TO_REPAY_A_SAMPLE) *
		   outer->rows * inner->rows * (rows_are_guessed(outer) ? 0.25 : 1);
}

static bool
beats_all_loops(const FusedOffer *offer, double cold_ns)
{
	for (int side = 0; side < (int) GG_SIDES; side++)
	{
		const SidePlan *outer = &offer->sides[side], *inner = &offer->sides[1 - side];

		if (inner->lookup < LOOKUP_SEARCH || beats_loops(offer, outer, 0, cold_ns))
			continue;
		if ((cold_ns < LEAST_STOCK_NS && outer->rows < PROBES_TO_REPAY_A_SAMPLE) ||
			offer->condition.test == GG_TEST_NEAREST ||
			!beats_loops(offer, outer, hits_known(offer, outer), cold_ns))
			return false;
	}
	return offer->sides[0].rows * offer->sides[1].rows * NS_A_STOCK_HIT >=
		   Max(LEAST_STOCK_NS, cold_ns);
}

/*
 * Would the node beat a join that tests every pair, or all that agree in its equalities?  A search
 * knows nothing of those, and stops at its first match only for a probe of a packed tree.
 */
static bool
beats_plain_loop(const FusedOffer *offer, double cold_ns)
{
	const JoinCondition *condition = &offer->condition;
	const SidePlan *probe = &offer->sides[GG_PROBE_SIDE], *build = &offer->sides[GG_BUILD_SIDE];
	bool stops = offer->type == FUSED_SEMI || offer->type == FUSED_ANTI;
	double pairs = probe->rows * build->rows, tested = pairs, own_ns = 2 * cold_ns;
	double pair_ns = condition->test == GG_TEST_SPHERE ? NS_A_PAIR_ON_SPHERE
					 : OidIsValid(condition->function) || condition->is_wide
						 ? NS_A_PAIR_BY_FUNCTION
						 : NS_A_PAIR_BY_OPERATOR;

	if ((stops && (offer->kept_side != GG_PROBE_SIDE || condition->is_wide)) ||
		(condition->equalities != NIL && offer->filters_on_host))
		return false;
	/* Each outer row then has a match, which takes an exact test, or meets every inner row. */
	if (stops && OidIsValid(condition->function) && condition->equalities == NIL)
		tested = Min(pairs, pairs * LEAST_SHARE_TESTED + probe->rows * PAIRS_AN_EXACT_TEST);
	else if (stops || probe->lookup == LOOKUP_HALF || build->lookup == LOOKUP_HALF)
		tested *= LEAST_SHARE_TESTED;
	if (condition->equalities != NIL)
	{
		tested *= clauselist_selectivity(offer->root, condition->equalities, 0, JOIN_INNER,
										 offer->join_info);
		own_ns += pairs * NS_A_FILTERED_PAIR *
				  Min(WORST_GUESS * clauselist_selectivity(offer->root, condition->clauses, 0,
														   JOIN_INNER, offer->join_info),
					  1);
	}
	return tested * (pair_ns + probe->keys_ns + build->keys_ns) +
			   cost_ns(probe->relation->cheapest_total_path->total_cost +
					   build->relation->cheapest_total_path->total_cost) >=
		   Max(own_ns, LEAST_STOCK_NS / 4);
}

/*
 * With more tables, the node competes with other orders of joining.  PostgreSQL prices the exact
 * test of those far above its time, so it is priced alike here.
 */
static double
other_orders_ns(const FusedOffer *offer)
{
	QualCost test;

	if (bms_is_subset(offer->root->all_baserels, offer->relation->relids))
		return 0;
	cost_qual_eval(&test, offer->condition.clauses, offer->root);
	return offer->relation->rows * cost_ns(test.per_tuple);
}

/* PostGIS declares costs far above the time of its functions on points, so a cost has a limit. */
static double
computed_ns(const FusedOffer *offer)
{
	double ns = 0;
	ListCell *cell;

	foreach(cell, offer->computed)
	{
		QualCost cost;

		cost_qual_eval_node(&cost, (Node *) column_expression(offer, lfirst(cell)), offer->root);
		ns += Min(cost_ns(cost.per_tuple), NS_A_HOST_TEST);
	}
	return ns;
}

/*
 * An expression of a nearest row's key is most likely its distance, which a batched loop has at
 * hand.  The node reads both keys again for it, which takes longer in a larger table.  Unless it is
 * the distance alone, its function reads the whole of a shape.
 */
static double
distances_ns(const FusedOffer *offer)
{
	const SidePlan *build = &offer->sides[GG_BUILD_SIDE];
	List *expressions = (List *) computed_inline(
		(Node *) list_concat_copy(offer->computed, offer->filter), (void *) offer);
	double ns = 0;
	ListCell *cell;

	foreach(cell, expressions)
	{
		if (column_find(pull_var_clause(lfirst(cell), 0), offer->condition.arguments[1]) == 0)
			continue;
		ns += NS_A_HOST_TEST + NS_A_DISTANCE_LEVEL * log2(build->rows + 16);
		if (!build->spec.has_points && !is_distance_to_shape(offer, lfirst(cell)))
			ns += NS_A_DISTANCE_BYTE * build->key_bytes;
	}
	return offer->sides[GG_PROBE_SIDE].rows * offer->condition.keep * ns;
}

/*
 * Where the planner expects too few hits, as of && beside a predicate, it prices a nested loop
 * below a node that was found to beat it.  The node's costs are then scaled to stay the lower.
 */
static double
offer_discount(const FusedOffer *offer)
{
	const RelOptInfo *probe = offer->sides[GG_PROBE_SIDE].relation,
					 *build = offer->sides[GG_BUILD_SIDE].relation;
	Cost loop = fmin(lookup_loop_cost(probe, build), lookup_loop_cost(build, probe));
	Cost own = offer_cost(offer->repeated_ns + offer->divided_ns);

	if (batching_mode == MODE_FORCE || offer->is_unindexed ||
		offer->condition.test == GG_TEST_NEAREST ||
		!bms_is_subset(offer->root->all_baserels, offer->relation->relids))
		return 1;
	/* This rises with `own`, so that the quicker of the two ways round still wins. */
	return own > loop / 2 ? loop * (1 - loop / (4 * own)) / own : 1;
}

bool
offer_price(FusedOffer *offer)
{
	const SidePlan *probe = &offer->sides[GG_PROBE_SIDE], *build = &offer->sides[GG_BUILD_SIDE];
	Times warm = offer_times(offer, true), cold = offer_times(offer, false);
	bool is_nearest = offer->condition.test == GG_TEST_NEAREST, is_safe;

	offer->repeated_ns = warm.repeated;
	offer->divided_ns = warm.divided + (is_nearest ? distances_ns(offer) : 0);
	if (is_nearest &&
		((SubqueryScanPath *) build->path)->subpath->parent->pages > MOST_NEAREST_PAGES)
		return false;
	is_safe =
		batching_mode == MODE_FORCE ? true
		: offer->is_unindexed
			? beats_plain_loop(offer, cold.repeated + cold.divided)
			: ((!offer->condition.is_wide || (cold.build_chunks == 1 && wide_offer_pays(offer))) &&
			   (!is_nearest || (warm.build_chunks == 1 && probe->spec.has_points)) &&
			   beats_all_loops(offer, cold.repeated + cold.divided));
	offer->matches = is_nearest
						 ? probe->rows * offer->condition.keep
						 : Min(offer->relation->rows, LIKELY_HITS * Max(probe->rows, build->rows));
	offer->divided_ns +=
		offer->matches * (match_ns(offer) + computed_ns(offer)) + other_orders_ns(offer);
	offer->discount = offer_discount(offer);
	return is_safe;
}
