/* The exact tests of a fused join, between a probe's key and an entry of the tree. */
#ifndef GG_JOIN_PAIRS_H
#define GG_JOIN_PAIRS_H

#ifndef __OPENCL_VERSION__
#include "kernels/join.h"
#endif

#define GG_LARGEST_FLOAT 0x1.fffffep127f

/* A test's cost is in steps of relate.h.  One against an edge index is taken at its worst. */
#define GG_EDGE_INDEX_BYTES_A_STEP 2048u

GG_INLINE uint32_t
key_kind(const GgKeyRow *key)
{
	return key->place >> GG_PLACE_BITS;
}

GG_INLINE GgVertex
key_vertex(const GgKeyRow *key)
{
	GgVertex vertex = {gg_bits_float(key->at[0]), gg_bits_float(key->at[1]),
					   gg_bits_float(key->at[2]), gg_bits_float(key->at[3]), key->at[4]};

	return vertex;
}

/* Returns a span's low end for 0, and its high end for 1. */
GG_INLINE int64_t
key_end(const GgKeyRow *key, uint32_t end)
{
	return (int64_t) ((uint64_t) key->at[2 * end + 1] << 32 | key->at[2 * end]);
}

/* It keeps order, and gives the same on every route: each step is exact or rounds to nearest. */
GG_INLINE float
span_coordinate(int64_t end, int64_t origin)
{
	return (float) ((end >> 1) - (origin >> 1));
}

/*
 * Returns the box by which a key is searched for.  That of a point is of its high parts: rounding
 * keeps order, so it meets every box that the point lies in.  Keys with no extent lie in a corner.
 */
GG_INLINE GgBox
key_box(const GgKeyRow *key, int64_t origin)
{
	uint32_t kind = key_kind(key);
	GgBox box = {gg_bits_float(key->at[0]), gg_bits_float(key->at[1]), gg_bits_float(key->at[2]),
				 gg_bits_float(key->at[3])};

	if (kind == GG_KEY_POINT)
	{
		box.xhi = box.xlo;
		box.yhi = box.ylo;
	}
	else if (kind == GG_KEY_ON_SPHERE)
	{
		box.xlo = box.xhi = gg_bits_float(key->at[3]);
		box.ylo = box.yhi = gg_bits_float(key->at[4]);
	}
	else if (kind >= GG_KEY_SPAN)
	{
		float low = span_coordinate(key_end(key, 0), origin);
		float high = span_coordinate(key_end(key, 1), origin);

		box.xlo = low < high ? low : high;
		box.xhi = low < high ? high : low;
		box.ylo = box.yhi = 0.0f;
	}
	else if (kind <= GG_KEY_WILD)
	{
		box.xlo = box.ylo = kind == GG_KEY_WILD ? -GG_LARGEST_FLOAT : GG_LARGEST_FLOAT;
		box.xhi = box.yhi = GG_LARGEST_FLOAT;
	}
	return box;
}

/*
 * An angle a from a point at latitude p spans asin(sin a / cos p) of longitude.  While that ratio
 * is under a half, `stretch` allows for the arcsine, and for the spheroid's own radius at p.
 */
GG_INLINE GgBox
sphere_window(GG_GLOBAL const GgJoin *join, const GgKeyRow *key, GgBox box)
{
	float x = (float) (int32_t) key->at[0], y = (float) (int32_t) key->at[1];
	float radius = gg_sqrt(x * x + y * y) * (1.0f / GG_SPHERE_UNITS) - 0x1p-26f;
	float across = join->distance * join->stretch;
	bool is_narrow = across < 28.0f * radius;

	across = is_narrow ? across / radius : 360.0f;
	if (gg_abs(box.xlo) + across >= 180.0f)
		across = 360.0f;
	box.xlo -= across;
	box.xhi += across;
	box.ylo -= join->distance;
	box.yhi += join->distance;
	return box;
}

/* Returns a box that meets that of every entry which the probe may match. */
GG_INLINE GgBox
probe_window(GG_GLOBAL const GgJoin *join, const GgKeyRow *key, int64_t origin)
{
	GgBox box = key_box(key, origin);

	if (join->distance < 0.0f || key_kind(key) <= GG_KEY_WILD)
		return box;
	return join->test == GG_TEST_SPHERE ? sphere_window(join, key, box)
										: box_padded(box, join->distance, 0x1p-34f);
}

GG_INLINE bool
key_may_match(GG_GLOBAL const GgJoin *join, uint32_t kind)
{
	return kind > GG_KEY_EMPTY || (kind == GG_KEY_EMPTY && (join->flags & GG_JOIN_EMPTIES_MEET));
}

GG_INLINE GgVerdict
spans_judge(GG_GLOBAL const GgJoin *join, const GgKeyRow *key, const GgKeyRow *operand)
{
	int64_t low = key_end(key, 0), high = key_end(key, 1);
	int64_t from = key_end(operand, 0), to = key_end(operand, 1);
	bool overlaps = join->relation == GG_OVERLAPS, within = join->relation == GG_WITHIN;
	bool passes = overlaps                        ? (low <= to) & (high >= from)
				  : within                        ? (low >= from) & (high <= to)
				  : join->relation == GG_CONTAINS ? (low <= from) & (high >= to)
												  : (low == from) & (high == to);
	bool ties = (low == from) | (low == to) | (high == from) | (high == to);
	bool is_exact = (join->operator_flags & GG_EXACT) && key_kind(key) == GG_KEY_SPAN &&
					key_kind(operand) == GG_KEY_SPAN;

	if (!passes)
		return GG_MISS;
	return (ties & !is_exact) || (join->operator_flags & GG_NEVER_CERTAIN) ? GG_DOUBTFUL
																		   : GG_CERTAIN;
}

GG_INLINE GgVerdict
boxes_judge(GG_GLOBAL const GgJoin *join, GgBox key, GgBox operand)
{
	GgQuery query;

	query.relation = join->relation;
	query.flags = join->operator_flags;
	query.widening = join->widening;
	return box_encloses(key, box_limits(&query, operand)) ? box_judge(&query, operand, key)
														  : GG_MISS;
}

/* The radii allow for the rounding of both points, and for 5 float steps of the square. */
GG_INLINE GgVerdict
chord_judge(GG_GLOBAL const GgJoin *join, const GgKeyRow *a, const GgKeyRow *b)
{
	float x = (float) (int32_t) (a->at[0] - b->at[0]), y = (float) (int32_t) (a->at[1] - b->at[1]);
	float z = (float) (int32_t) (a->at[2] - b->at[2]), square = x * x + y * y + z * z;

	return (GgVerdict) ((square <= join->outer) + (square < join->inner));
}

/* Returns the `slack` of geometry.h, for all that is no further out than twice this point. */
GG_INLINE float
vertex_slack(GgVertex point)
{
	return gg_max(gg_abs(point.x), gg_abs(point.y)) * 0x1p-43f + 0x1p-36f;
}

GG_INLINE GgRelateProbe
join_relate_probe(GG_GLOBAL const GgJoin *join, uint32_t first, uint32_t second, int32_t steps)
{
	GgRelateProbe probe = {join->passes[first][second],
						   join->fails[first][second],
						   {join->distance, join->distance},
						   steps,
						   0,
						   {0, 0}};

	return probe;
}

GG_INLINE GgVerdict
points_judge_distance(float distance, GgVertex p, GgVertex q)
{
	GgVector between = vector_between(p, q);
	float square = between.x * between.x + between.y * between.y;
	float margin = distance_margin(vector_size(between) + distance, vertex_slack(p));
	float inner = distance - margin, outer = distance + margin;

	return (GgVerdict) ((square <= outer * outer) + ((inner > 0.0f) & (square <= inner * inner)));
}

GG_INLINE GgVerdict
points_judge(GG_GLOBAL const GgJoin *join, GgVertex p, GgVertex q)
{
	GgRelateProbe probe;

	if (join->distance >= 0.0f)
		return points_judge_distance(join->distance, p, q);
	probe = join_relate_probe(join, GG_POINTS, GG_POINTS, 0);
	return cases_judge(&probe, (uint64_t) 1 << (vertices_equal(p, q)
													? GG_MEET | GG_INTERIORS_MEET | GG_CONTACT
													: GG_FIRST_OUT | GG_SECOND_OUT));
}

/* Does what relate_hit() does, where one geometry is a lone point and the other is not points. */
GG_INLINE GgVerdict
point_shape_judge(GG_GLOBAL const GgJoin *join, GgVertex p, bool point_probes,
				  GG_GLOBAL const GgGeometry *shape, int32_t *steps)
{
	GgRelateProbe probe = join_relate_probe(join, point_probes ? GG_POINTS : shape->dimension,
											point_probes ? shape->dimension : GG_POINTS, *steps);
	GgRelating test = relating_begin(shape, shape, *steps);
	uint32_t gaps = 0;

	if (shape->dimension == GG_POINTS && join->distance < 0.0f)
		return GG_DOUBTFUL;
	if (!point_probes)
		roles_swap(&test);
	test.facts = test.other_out;
	test.slack = gg_max(test.slack, vertex_slack(p));
	if (join->distance >= 0.0f)
	{
		GgReach reach = reach_of_edge(p, p, join->distance, false, test.slack);
		GG_GLOBAL const GgVertexBlock *block;
		GgDescent descent = descent_make();

		while ((gaps & 0xffffu) == 0 &&
			   (block = descent_next(shape, &descent, &reach, &test.steps)) != NULL)
			gaps |= point_near_lanes(block, shape->dimension != GG_POINTS, p, probe.distance,
									 test.slack);
	}
	if ((gaps & 0xffffu) == 0 && (join->distance < 0.0f || shape->dimension == GG_AREAS))
		vertex_place(&test, p);
	*steps = test.steps;
	if (join->distance >= 0.0f && ((gaps & 0xffffu) != 0 || (test.facts & GG_INTERIORS_MEET)))
		return GG_CERTAIN;
	if (test.doubt || gaps != 0 || test.steps < 0)
		return GG_DOUBTFUL;
	return cases_judge(&probe, (uint64_t) 1 << test.facts);
}

/* Returns where a row's prepared form lies, or NULL; and sets *is_map. */
GG_INLINE GG_GLOBAL const char *
shape_find(GgJoinView view, uint32_t side, uint32_t place, uint32_t which, bool *is_map)
{
	uint64_t link = join_segments(view.join, side)[place_segment(place)].links[which];
	uint32_t word = link == 0 ? 0 : join_link(uint32_t, view, link)[place_row(place)];

	*is_map = (word & GG_SHAPE_IS_MAP) != 0;
	return word == 0 ? NULL : ROW(char, join_link(char, view, link), word / 2);
}

GG_INLINE GgVerdict
point_judge_target(GgJoinView view, GgVertex point, uint32_t side, uint32_t place, int32_t *steps)
{
	bool is_map;
	GG_GLOBAL const char *target = shape_find(view, side, place, GG_LINK_POINT_TARGETS, &is_map);
	GG_GLOBAL const GgCellMap *map = (GG_GLOBAL const GgCellMap *) target;
	Cell cell;

	if (target == NULL)
		return GG_DOUBTFUL;
	if (!is_map)
		return point_shape_judge(view.join, point, side == GG_BUILD_SIDE,
								 (GG_GLOBAL const GgGeometry *) target, steps);
	cell = cell_map_place(map, point);
	if (cell == CELL_INSIDE || (cell == CELL_OUTSIDE && view.join->distance < 0.0f))
		return cell == CELL_INSIDE ? GG_CERTAIN : GG_MISS;
	*steps -= (int32_t) (cell_map_index(map)->attachment.bytes / GG_EDGE_INDEX_BYTES_A_STEP);
	return edge_index_judge_vertex(cell_map_index(map), point, view.join->distance);
}

GG_INLINE GgVerdict
shapes_judge_packed(GgJoinView view, GgJoinPair pair, int32_t *steps)
{
	bool is_map;
	GG_GLOBAL const GgGeometry *first = (GG_GLOBAL const GgGeometry *) shape_find(
		view, GG_PROBE_SIDE, pair.probe, GG_LINK_SHAPES, &is_map);
	GG_GLOBAL const GgGeometry *second = (GG_GLOBAL const GgGeometry *) shape_find(
		view, GG_BUILD_SIDE, pair.build, GG_LINK_SHAPES, &is_map);
	GgRelateProbe probe;
	GgVerdict verdict;
	GgHit hit;

	if (first == NULL || second == NULL)
		return GG_DOUBTFUL;
	probe = join_relate_probe(view.join, first->dimension, second->dimension, *steps);
	verdict = view.join->distance < 0.0f ? grid_relate(&probe, first, second) : GG_DOUBTFUL;
	if (verdict != GG_DOUBTFUL)
		return verdict;
	if (!relate_hit(&probe, first, second, 0, &hit, steps))
		return GG_MISS;
	return hit.entry == GG_HIT_DECIDED ? GG_CERTAIN : GG_DOUBTFUL;
}

GG_INLINE bool
sides_overlap(float low, float high)
{
	return high - low > (gg_abs(low) + gg_abs(high)) * 0x1p-21f + 0x1p-100f;
}

/* Two rectangles whose boxes overlap by more than those were rounded have interiors that meet. */
GG_INLINE GgVerdict
rectangles_judge(GG_GLOBAL const GgJoin *join, const GgKeyRow *probe, const GgKeyRow *entry)
{
	GgRelateProbe cases = join_relate_probe(join, GG_AREAS, GG_AREAS, 0);
	GgBox a = key_box(probe, 0), b = key_box(entry, 0);

	return (probe->at[4] & entry->at[4]) == GG_FILLS_BOX &&
				   sides_overlap(gg_max(a.xlo, b.xlo), a.xhi < b.xhi ? a.xhi : b.xhi) &&
				   sides_overlap(gg_max(a.ylo, b.ylo), a.yhi < b.yhi ? a.yhi : b.yhi)
			   ? cases_judge(&cases, cases_with(GG_MEET | GG_INTERIORS_MEET))
			   : GG_DOUBTFUL;
}

/* The index condition of a predicate such as ST_Contains.  The margin is for a point's box. */
GG_INLINE bool
boxes_suit(GG_GLOBAL const GgJoin *join, GgBox probe, GgBox build)
{
	return (!(join->flags & GG_JOIN_ENCLOSES(GG_PROBE_SIDE)) ||
			box_encloses(box_padded(probe, 0.0f, 0x1p-34f), build)) &&
		   (!(join->flags & GG_JOIN_ENCLOSES(GG_BUILD_SIDE)) ||
			box_encloses(box_padded(build, 0.0f, 0x1p-34f), probe));
}

/*
 * Makes the exact test of a pair whose boxes meet, in at most *steps, which it counts down. Without
 * `with_shapes` it leaves two shapes in doubt, and takes far fewer registers.  `is_foreign` says
 * that the probe's SRID is not the tree's.
 */
GG_INLINE GgVerdict
keys_judge(GgJoinView view, bool with_shapes, const GgKeyRow *probe, const GgKeyRow *entry,
		   bool is_foreign, int32_t *steps)
{
	GG_GLOBAL const GgJoin *join = view.join;
	uint32_t probe_kind = key_kind(probe), entry_kind = key_kind(entry);
	bool probe_has_keys = join->key_side == GG_PROBE_SIDE,
		 probe_is_point = probe_kind == GG_KEY_POINT;
	bool is_open = (probe_kind < GG_KEY_BOX) | (entry_kind < GG_KEY_BOX) | is_foreign |
				   ((join->flags & GG_JOIN_HOST_TEST) != 0);
	GgKeyRow key, operand;

	if (join->test == GG_TEST_GEOMETRY)
	{
		GgJoinPair pair = {probe->place, entry->place};
		GgVerdict verdict;

		if ((is_open | (probe_kind == entry_kind)) & (probe_kind > GG_KEY_WILD) &
				(entry_kind > GG_KEY_WILD) &&
			!boxes_suit(join, key_box(probe, 0), key_box(entry, 0)))
			return GG_MISS;
		if (is_open)
			return GG_DOUBTFUL;
		if (probe_is_point & (entry_kind == GG_KEY_POINT))
			return points_judge(join, key_vertex(probe), key_vertex(entry));
		if (probe_is_point | (entry_kind == GG_KEY_POINT))
			return point_judge_target(view, probe_is_point ? key_vertex(probe) : key_vertex(entry),
									  probe_is_point ? GG_BUILD_SIDE : GG_PROBE_SIDE,
									  probe_is_point ? pair.build : pair.probe, steps);
		verdict = with_shapes ? rectangles_judge(join, probe, entry) : GG_DOUBTFUL;
		return with_shapes && verdict == GG_DOUBTFUL ? shapes_judge_packed(view, pair, steps)
													 : verdict;
	}
	if (is_open)
		return GG_DOUBTFUL;
	if (join->test == GG_TEST_SPHERE)
		return chord_judge(join, probe, entry);
	key = probe_has_keys ? *probe : *entry;
	operand = probe_has_keys ? *entry : *probe;
	return join->test == GG_TEST_SPANS ? spans_judge(join, &key, &operand)
									   : boxes_judge(join, key_box(&key, 0), key_box(&operand, 0));
}

/* What became of a pair whose boxes meet.  Any other outcome is a set of the _OPEN flags. */
#define GG_PAIR_FILTERED 1u /* the exact test was not made */
#define GG_PAIR_MISSES 2u
#define GG_PAIR_MATCHES 0u

/* Returns GG_PAIR_FILTERED, GG_FILTER_OPEN or 0. */
GG_INLINE uint32_t
pair_screen(GgJoinView view, GgJoinPair pair)
{
	GgVerdict verdict = filter_run(view, view.join->pair_filter, pair);

	if (verdict == GG_MISS)
		return GG_PAIR_FILTERED;
	return verdict == GG_DOUBTFUL || (view.join->flags & GG_JOIN_HOST_FILTER) ? GG_FILTER_OPEN : 0u;
}

GG_INLINE uint32_t
pair_judge(GgJoinView view, bool with_shapes, const GgKeyRow *probe, const GgKeyRow *entry,
		   bool is_foreign, int32_t *steps)
{
	GgJoinPair pair = {probe->place & GG_PLACE, entry->place & GG_PLACE};
	uint32_t outcome = pair_screen(view, pair);
	GgVerdict verdict;

	if (outcome == GG_PAIR_FILTERED)
		return outcome;
	verdict = keys_judge(view, with_shapes, probe, entry, is_foreign, steps);
	return verdict == GG_MISS       ? GG_PAIR_MISSES
		   : verdict == GG_DOUBTFUL ? outcome | GG_TEST_OPEN
									: outcome;
}

#endif
