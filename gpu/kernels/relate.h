/*
 * How two packed geometries lie to each other.
 *
 * Every predicate is a function of six facts.  A test starts with none, adds each that it finds
 * certain, and stops once the facts that are still unknown could not change the answer.  A fact
 * that it never finds is false, provided that it met no doubt.
 *
 * Two edges are certainly apart, certainly cross, share a vertex bit for bit, or are in doubt.
 * Along a ring or line, its place in the other geometry (inside, outside, or on the boundary)
 * changes only at a crossing or a shared vertex.  So it is enough to place its first vertex, and
 * the edge that leaves each shared vertex.  The rings of a packed polygon are simple, so a vertex
 * has one corner, which tells where such an edge goes.  Where two rings touch, that is in doubt.
 */
#ifndef GG_RELATE_H
#define GG_RELATE_H

#ifndef __OPENCL_VERSION__
#include "kernels/segments.h"
#endif

/* The facts.  Under a distance only the first is sought, and says that they lie within that. */
#define GG_MEET 1u
#define GG_INTERIORS_MEET 2u
#define GG_FIRST_OUT 4u /* a part of the first lies outside the second */
#define GG_SECOND_OUT 8u
#define GG_CONTACT 16u    /* their points, lines or rings meet */
#define GG_SHARE_EDGE 32u /* they are lines, and have an edge in common */
#define GG_FACT_SETS 64u

/*
 * A probe of JOB_RELATE or JOB_MEASURE.  Bit n of a mask is for the case in which exactly the facts
 * in n are true.
 */
typedef struct GgRelateProbe
{
	uint64_t passes, fails; /* a case that is in neither is left to the SQL function */
	GgBracket distance;     /* negative for none */
	int32_t steps;          /* the most nodes and blocks to visit */
	uint32_t unused;
	uint64_t geometries[2]; /* addresses on the host, and offsets from the probes on a device */
} GgRelateProbe;

/* A test that is under way.  Each pass goes over one geometry, its *own*, against the *other*. */
typedef struct GgRelating
{
	GG_GLOBAL const GgGeometry *own;
	GG_GLOBAL const GgGeometry *other;
	uint32_t own_out, other_out; /* the two _OUT facts, by those roles */
	uint32_t facts;
	int32_t steps;
	float slack;
	bool doubt;

	/*
	 * What two lines do gives no fact until the end.  They may cross at a boundary point, and the
	 * SQL function cuts a shared edge at a rounded point if that is also crossed.
	 */
	bool lines_cross, lines_share_edge;
} GgRelating;

/* Returns the mask of the cases in which all these facts are true. */
GG_INLINE uint64_t
cases_with(uint32_t facts)
{
	uint64_t cases = 1;

	GG_UNROLL
	for (uint32_t fact = 1; fact < GG_FACT_SETS; fact *= 2)
		cases = cases << fact | ((facts & fact) ? 0 : cases);
	return cases;
}

GG_INLINE GgVerdict
cases_judge(const GgRelateProbe *probe, uint64_t cases)
{
	return (cases & ~probe->passes) == 0  ? GG_CERTAIN
		   : (cases & ~probe->fails) == 0 ? GG_MISS
										  : GG_DOUBTFUL;
}

GG_INLINE bool
is_settled(const GgRelateProbe *probe, const GgRelating *test)
{
	return cases_judge(probe, cases_with(test->facts)) != GG_DOUBTFUL;
}

/* Notes a piece of the own geometry inside the other.  A ring has the outside beside it. */
GG_INLINE void
inside_note(GgRelating *test)
{
	test->facts |=
		GG_MEET | GG_INTERIORS_MEET | (test->own->dimension == GG_AREAS ? test->other_out : 0u);
}

/* Places a vertex in the other geometry.  That is an area, unless the own geometry is points. */
GG_INLINE void
vertex_place(GgRelating *test, GgVertex p)
{
	uint32_t dimension = test->other->dimension;
	GgReach reach = reach_of_box(edge_box(p, p));
	GG_GLOBAL const GgVertexBlock *block;
	GgDescent descent = descent_make();
	bool near_edge = false;

	reach.casts_ray = true;
	while ((block = descent_next(test->other, &descent, &reach, &test->steps)) != NULL)
	{
		uint32_t met =
			dimension == GG_POINTS ? block->lanes : ray_meets_lanes(block, p, test->slack);
		uint32_t near = met & 0xffffu;
		uint32_t same =
			near == 0 ? 0u : vertex_lanes(block, p) & (near | near << (dimension != GG_POINTS));

		if (same != 0)
		{
			bool interior = dimension != GG_AREAS && (same & block->marks) == 0;

			test->facts |= GG_MEET | GG_CONTACT | (interior ? GG_INTERIORS_MEET : 0u);
			return;
		}
		near_edge |= near != 0 && dimension != GG_POINTS;
		reach.parity += gg_bit_count(met >> GG_LANES);
	}
	if (near_edge || test->steps < 0)
		test->doubt = true;
	else if (dimension == GG_AREAS && reach.parity % 2 != 0)
		inside_note(test);
	else
		test->facts |= test->own_out;
}

/*
 * Returns 1 if an edge that leaves a corner of a ring certainly goes to the ring's left, -1 if to
 * its right, and else 0.  To the left lies the wedge that turns left from `ahead`, the ring's next
 * edge, to `back`, its last one reversed.
 */
GG_INLINE int
corner_side(GgVector edge, GgVector ahead, GgVector back, float slack)
{
	int past_ahead = vector_turn(ahead, edge, slack);
	int before_back = vector_turn(edge, back, slack);
	int convex = vector_turn(ahead, back, slack);
	bool left = convex < 0 ? past_ahead > 0 || before_back > 0 : past_ahead > 0 && before_back > 0;
	bool right = convex > 0 ? past_ahead < 0 || before_back < 0 : past_ahead < 0 && before_back < 0;

	return (int) left - (int) right;
}

/* Places an edge that leaves a corner of the other geometry, given its corner_side(). */
GG_INLINE void
corner_place(GgRelating *test, int side, GG_GLOBAL const GgVertexBlock *other, uint32_t lane)
{
	if (side == 0 || (other->marks >> lane & 1u))
		test->doubt = true;
	else if ((side > 0) == ((other->flags & GG_INTERIOR_LEFT) != 0))
		inside_note(test);
	else
		test->facts |= test->own_out;
}

GG_INLINE void
shared_edge_note(GgRelating *test, bool same_side)
{
	if (test->other->dimension == GG_LINES)
		test->lines_share_edge = true;
	else if (test->own->dimension == GG_AREAS)
		test->facts |= same_side ? GG_INTERIORS_MEET : GG_FIRST_OUT | GG_SECOND_OUT;
}

/*
 * Looks at an own edge and one of the other's that share a vertex.  The last two arguments are the
 * vertex_lanes() of the own edge's ends.
 */
GG_INLINE void
contact_examine(GgRelating *test, GG_GLOBAL const GgVertexBlock *block, uint32_t lane,
				GG_GLOBAL const GgVertexBlock *other, uint32_t other_lane, uint32_t p_lanes,
				uint32_t q_lanes)
{
	bool p_is_c = (p_lanes >> other_lane & 1u) != 0, at_p = (p_lanes >> other_lane & 3u) != 0;
	bool at_c = ((p_lanes | q_lanes) >> other_lane & 1u) != 0;
	GgVector edge, other_edge;

	test->facts |= GG_MEET | GG_CONTACT;
	if (at_p && (q_lanes >> other_lane & 3u) != 0)
	{
		shared_edge_note(test, p_is_c == !((block->flags ^ other->flags) & GG_INTERIOR_LEFT));
		return;
	}
	edge = lane_edge(block->at, (int) lane);
	other_edge = lane_edge(other->at, (int) other_lane);
	test->doubt |= !vectors_part(at_p ? edge : vector_back(edge),
								 at_c ? other_edge : vector_back(other_edge), test->slack);
	if (test->other->dimension == GG_LINES)
	{
		uint32_t ends = block->marks >> (lane + !at_p) | other->marks >> (other_lane + !at_c);

		test->facts |= (ends & 1u) ? 0u : GG_INTERIORS_MEET;
	}
	else if (p_is_c && !(q_lanes >> (other_lane - 1) & 1u))
		corner_place(test,
					 corner_side(edge, other_edge,
								 vector_back(lane_edge(other->at, (int) other_lane - 1)),
								 test->slack),
					 other, other_lane);
}

GG_INLINE void
crossing_note(GgRelating *test)
{
	test->facts |= GG_MEET | GG_CONTACT;
	if (test->other->dimension == GG_LINES)
		test->lines_cross = true;
	else
	{
		inside_note(test);
		test->facts |= test->own_out;
	}
}

/*
 * Tests an own edge against a block of the other's.  Returns true if that has the same edge.  Then
 * it is all that the edge meets of a valid polygon, but for the corners at its ends.
 */
GG_INLINE bool
edge_meet(GgRelating *test, GG_GLOBAL const GgVertexBlock *block, uint32_t lane,
		  GG_GLOBAL const GgVertexBlock *other)
{
	GgVertex p = block_vertex(block, lane), q = block_vertex(block, lane + 1);
	uint32_t near = edges_in_box(other, edge_box(p, q)), at_p, at_q, joined, same;

	if (near == 0)
		return false;
	at_p = vertex_lanes(other, p);
	at_q = vertex_lanes(other, q);
	joined = near & (at_p | at_p >> 1 | at_q | at_q >> 1);
	same = near & ((at_p & at_q >> 1) | (at_q & at_p >> 1));
	if (same != 0 && test->other->dimension == GG_AREAS)
		near = joined = same;
	if (near != joined)
	{
		uint32_t met = edge_meets_lanes(other, p, q, test->slack);

		if (met >> GG_LANES != 0)
			crossing_note(test);
		test->doubt |= (met & near & ~joined & ~(met >> GG_LANES)) != 0;
	}
	for (; joined != 0; joined &= joined - 1)
		contact_examine(test, block, lane, other, gg_lowest_bit(joined), at_p, at_q);
	return same != 0;
}

/* Tests the edges of an own block against all of the other's that are near. */
GG_INLINE void
block_meet(const GgRelateProbe *probe, GgRelating *test, GG_GLOBAL const GgVertexBlock *block)
{
	GgReach reach = reach_of_box(block->box);
	GG_GLOBAL const GgVertexBlock *other;
	GgDescent descent = descent_make();
	uint32_t shared = 0; /* the edges that the other has too */

	while ((other = descent_next(test->other, &descent, &reach, &test->steps)) != NULL)
		for (uint32_t lanes = edges_in_box(block, other->box); lanes != 0; lanes &= lanes - 1)
		{
			uint32_t lane = gg_lowest_bit(lanes), known = test->facts;

			test->steps--;
			shared |= edge_meet(test, block, lane, other) ? 1u << lane : 0u;
			if (test->facts != known && is_settled(probe, test))
				return;
		}
	if (test->other->dimension == GG_LINES && shared != block->lanes && !test->doubt &&
		test->steps >= 0)
		test->facts |= test->own_out;
}

/* Finds the facts that follow from where the own geometry's points, lines or rings lie. */
GG_INLINE void
own_place(const GgRelateProbe *probe, GgRelating *test, bool tests_edges)
{
	bool has_edges = test->own->dimension != GG_POINTS;
	GgReach reach = reach_of_box(test->other->box);
	GgDescent descent = descent_make();

	for (;;)
	{
		GG_GLOBAL const GgVertexBlock *block =
			descent_next(test->own, &descent, &reach, &test->steps);
		uint32_t lanes;

		test->facts |= reach.passed_some ? test->own_out : 0u;
		if (block == NULL || is_settled(probe, test))
			return;
		lanes = !has_edges ? block->lanes
				: test->other->dimension == GG_AREAS && (block->flags & GG_STARTS_PATH) ? 2u
																						: 0u;
		for (; lanes != 0; lanes &= lanes - 1)
		{
			vertex_place(test, block_vertex(block, gg_lowest_bit(lanes)));
			if (is_settled(probe, test))
				return;
		}
		if (has_edges && tests_edges)
			block_meet(probe, test, block);
	}
}

/* Returns a box that has all that is within the distance of another. */
GG_INLINE GgBox
box_padded(GgBox box, float distance, float slack)
{
	float size = gg_abs(box.xlo) + gg_abs(box.ylo) + gg_abs(box.xhi) + gg_abs(box.yhi) + distance;
	float more = distance + size * GG_TURN_ROUNDING + slack;
	GgBox around = {box.xlo - more, box.ylo - more, box.xhi + more, box.yhi + more};

	return around;
}

/* Returns the reach of all that is within a distance of an edge, and perhaps of its whole line. */
GG_INLINE GgReach
reach_of_edge(GgVertex p, GgVertex q, float distance, bool has_line, float slack)
{
	GgReach reach = reach_of_box(box_padded(edge_box(p, q), distance, slack));

	reach.has_line = has_line;
	reach.origin.x = p.x;
	reach.origin.y = p.y;
	reach.direction = vector_between(p, q);
	reach.slack = slack;
	return reach;
}

/* Returns the flags of point_edge_gap() from an own point or edge to the other geometry. */
GG_INLINE uint32_t
lane_measure(GgRelating *test, GG_GLOBAL const GgVertexBlock *block, uint32_t lane, bool has_edges,
			 GgBracket distance)
{
	GgVertex p = block_vertex(block, lane), q = block_vertex(block, lane + has_edges);
	GgReach reach = reach_of_edge(p, q, distance.most, has_edges, test->slack);
	GG_GLOBAL const GgVertexBlock *other;
	GgDescent descent = descent_make();
	uint32_t gaps = 0;

	while ((gaps & 0xffffu) == 0 &&
		   (other = descent_next(test->other, &descent, &reach, &test->steps)) != NULL)
		gaps |= has_edges ? edge_near_lanes(other, p, q, distance, test->slack)
						  : point_near_lanes(other, test->other->dimension != GG_POINTS, p,
											 distance, test->slack);
	return gaps;
}

/* Finds out if any own point, line or ring is within the distance of one of the other's. */
GG_INLINE void
own_measure(GgRelating *test, GgBracket distance)
{
	uint32_t gaps = 0;

	for (uint32_t i = 0; i < test->own->block_count && (gaps & 0xffffu) == 0 && test->steps >= 0;
		 i++)
	{
		GG_GLOBAL const GgVertexBlock *block = geometry_block(test->own, i);

		for (uint32_t lanes = block->lanes; lanes != 0 && (gaps & 0xffffu) == 0; lanes &= lanes - 1)
		{
			test->steps--;
			gaps |= test->own->dimension == GG_POINTS
						? lane_measure(test, block, gg_lowest_bit(lanes), false, distance)
						: lane_measure(test, block, gg_lowest_bit(lanes), true, distance);
		}
	}
	test->facts |= (gaps & 0xffffu) != 0 ? GG_MEET : 0u;
	test->doubt |= gaps != 0;
}

GG_INLINE void
roles_swap(GgRelating *test)
{
	GG_GLOBAL const GgGeometry *own = test->own;

	test->own = test->other;
	test->other = own;
	test->own_out ^= GG_FIRST_OUT | GG_SECOND_OUT;
	test->other_out ^= GG_FIRST_OUT | GG_SECOND_OUT;
}

/* Starts a test.  Its own geometry is the one of lower dimension, or else the smaller. */
GG_INLINE GgRelating
relating_begin(GG_GLOBAL const GgGeometry *first, GG_GLOBAL const GgGeometry *second, int32_t steps)
{
	GgRelating test = {
		first, second, GG_FIRST_OUT, GG_SECOND_OUT, 0, steps, gg_max(first->slack, second->slack),
		false, false,  false};

	if (first->dimension == second->dimension ? first->block_count > second->block_count
											  : first->dimension > second->dimension)
		roles_swap(&test);
	return test;
}

/*
 * Places the box of the own geometry in the other, an area, if no edge comes near that.  Most small
 * shapes lie so, and this takes one descent instead of three.
 */
GG_INLINE bool
box_place(GgRelating *test)
{
	GgVertex corner = {test->own->box.xhi, test->own->box.ylo, 0.0f, 0.0f, 0};
	GgReach reach = reach_of_box(test->own->box);
	GG_GLOBAL const GgVertexBlock *block;
	GgDescent descent = descent_make();

	reach.casts_ray = true;
	while ((block = descent_next(test->other, &descent, &reach, &test->steps)) != NULL)
	{
		uint32_t met = ray_meets_lanes(block, corner, test->slack);

		if ((edges_in_box(block, reach.box) | (met & 0xffffu)) != 0)
			return false;
		reach.parity += gg_bit_count(met >> GG_LANES);
	}
	if (test->steps >= 0)
		test->facts =
			test->other_out | (reach.parity % 2 != 0 ? GG_MEET | GG_INTERIORS_MEET : test->own_out);
	return true;
}

GG_INLINE void
passes_run(const GgRelateProbe *probe, GgRelating *test)
{
	bool measures = probe->distance.most >= 0.0f, tests_edges = !measures;
	bool alike = test->own->dimension == test->other->dimension;

	test->facts = alike ? 0u : test->other_out;
	if (!measures && test->own->dimension != GG_POINTS && test->other->dimension == GG_AREAS &&
		test->own->block_count * GG_LANES < test->other->block_count && box_place(test))
		return;
	if (measures)
		own_measure(test, probe->distance);
	if (measures && test->other->dimension != GG_AREAS)
		return;
	for (int pass = 0; pass < (alike ? 2 : 1) && !is_settled(probe, test); pass++)
	{
		own_place(probe, test, tests_edges);
		roles_swap(test);
		/* Rings that the first pass found to be apart need no second look. */
		tests_edges &=
			test->own->dimension != GG_AREAS || (test->facts & GG_CONTACT) || test->doubt;
	}
}

/*
 * Tests one pair of a JOB_RELATE, and writes its hit.  Returns false if it is a certain miss.  The
 * hit has GG_HIT_DECIDED if it certainly passes, and GG_HIT_DOUBTFUL if more steps might tell.
 */
GG_INLINE bool
relate_hit(const GgRelateProbe *probe, GG_GLOBAL const GgGeometry *first,
		   GG_GLOBAL const GgGeometry *second, uint32_t id, GgHit *hit, int32_t *steps_left)
{
	GgRelating test = relating_begin(first, second, probe->steps);
	GgVerdict verdict;
	GgHit made = {id, 0, 0, 0, 0};

	passes_run(probe, &test);
	verdict = cases_judge(probe, cases_with(test.facts));
	test.facts |= (test.lines_cross | test.lines_share_edge ? GG_INTERIORS_MEET : 0u) |
				  (test.lines_share_edge ? GG_SHARE_EDGE : 0u);
	if (verdict == GG_DOUBTFUL && !test.doubt && test.steps >= 0 &&
		!(test.lines_cross & test.lines_share_edge))
		verdict = cases_judge(probe, (uint64_t) 1 << test.facts);
	made.entry = (uint16_t) (verdict == GG_CERTAIN ? GG_HIT_DECIDED
							 : test.steps < 0      ? GG_HIT_DOUBTFUL
												   : 0u);
	*hit = made;
	*steps_left = test.steps;
	return verdict != GG_MISS;
}

#endif
