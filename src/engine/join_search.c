#include "engine/join_search.h"

#include "engine/cpu.h"
#include "engine/join_filter.h"
#include "engine/vertices.h"

#define STEPS_A_RETRY (1 << 20)

void
join_search_start(JoinSearch *search, const GgJoin *join, uint8_t *marks, uint32_t first,
				  uint32_t count, uint32_t first_entry)
{
	search->windows = (GgBlock){0};
	search->visit_count = search->candidate_count = search->candidates_done = 0;
	search->join = join;
	search->marks = marks;
	search->next = first;
	search->end = first + count;
	search->segment = GG_MOST_SEGMENTS;
	search->run_count = search->run_candidates = 0;
	search->first_entry = first_entry;
	search->steps = search->decided = 0;
}

/* A segment without a mask has no doubtful row. */
static void
segment_enter(JoinSearch *search, uint32_t number)
{
	const GgJoin *join = search->join;
	const GgSegment *segment = &join_segments(join, GG_PROBE_SIDE)[number];
	const GgKeyImage *keys = segment_keys((GgJoinView){join}, number);
	const GgPackedTree *tree = join_link(GgPackedTree, , join->tree);

	if (number == search->segment)
		return;
	search->segment = number;
	search->judges_quickly =
		keys->srid == tree->srid && !(join->flags & GG_JOIN_HOST_TEST) && search->first_entry == 0;
	search->makes_runs =
		search->judges_quickly && join->test == GG_TEST_GEOMETRY &&
		(keys->kinds & ~(1u << GG_KEY_NULL | 1u << GG_KEY_EMPTY)) == 1u << GG_KEY_POINT &&
		(tree->kinds & 1u << GG_KEY_BOX) && !(join->flags & GG_JOIN_EMPTIES_MEET);
	search->scanned = join_link(uint8_t, , segment->links[GG_LINK_MASK]);
	if (search->scanned == NULL && join->scan_filter != GG_PASSES && search->first_entry == 0)
	{
		segment_filter(join, segment, join->scan_filter, search->verdicts);
		search->scanned = search->verdicts;
	}
}

/* In a semi or anti join, a probe that has a match need not go on through the tree. */
static void
matched_probes_drop(JoinSearch *search)
{
	const GgJoin *join = search->join;
	const GgKeyImage *keys = segment_keys((GgJoinView){join}, search->segment);
	uint32_t probes = 0, matched = 0, kept = 0;

	for (uint32_t i = 0; i < search->visit_count; i++)
		probes |= search->visits[i].probes;
	for (; probes != 0; probes &= probes - 1)
	{
		uint32_t lane = gg_lowest_bit(probes);
		uint32_t place = probe_key(keys, search->position + lane).place;

		matched |= (uint32_t) (search->marks[place_number(join, GG_PROBE_SIDE, place)] != 0)
				   << lane;
	}
	for (uint32_t i = 0; i < search->visit_count; i++)
	{
		search->visits[kept] = search->visits[i];
		kept += (search->visits[kept].probes &= ~matched) != 0;
	}
	search->visit_count = kept;
}

uint32_t
join_search_next(JoinSearch *search, GgJoinPair *pairs)
{
	const JoinLoops *loops = &cpu_variants()->join;
	bool has_candidates = search->candidates_done < search->candidate_count;
	uint32_t count = 0, wants_one = GG_JOIN_ONLY_MARKS | GG_JOIN_MARKS(GG_PROBE_SIDE);

	if (!has_candidates && search->visit_count > 0 &&
		(search->join->flags & wants_one) == wants_one)
		matched_probes_drop(search);
	if (!has_candidates && search->visit_count == 0 && search->next < search->end)
		segment_enter(search, segment_at(search->join, search->next));
	if (search->join->test == GG_TEST_NEAREST)
		return loops->nearest(search, pairs);
	if (!has_candidates)
	{
		loops->find(search);
		count = search->judges_quickly ? loops->judge_quickly(search, pairs) : 0;
	}
	return count + loops->judge(search, pairs + count);
}

static GgVerdict
point_judge_float64(GgJoinView view, const GgKeyRow *point, const GgKeyRow *other, uint32_t side,
					double distance)
{
	double p[2], q[2];
	bool is_map;
	const char *target;

	vertex_restore(key_vertex(point), p);
	if (key_kind(other) == GG_KEY_POINT)
	{
		vertex_restore(key_vertex(other), q);
		return circle_judge_float64(p[0] - q[0], p[1] - q[1], distance);
	}
	target = shape_find(view, side, other->place, GG_LINK_POINT_TARGETS, &is_map);
	return is_map ? edge_index_judge_float64(cell_map_index((const GgCellMap *) target), p[0], p[1],
											 distance)
				  : GG_DOUBTFUL;
}

GgVerdict
join_pair_retry(const GgJoin *join, double distance, GgJoinPair *pair, uint8_t *kinds)
{
	GgJoinView view = {join};
	const GgPackedTree *tree = join_link(GgPackedTree, view, join->tree);
	const GgKeyImage *keys = segment_keys(view, place_segment(pair->probe));
	GgKeyRow key = probe_key(keys, pair->probe), entry = packed_entries(tree)[pair->build];
	int32_t steps = STEPS_A_RETRY;
	GgVerdict verdict = GG_DOUBTFUL;

	*pair =
		(GgJoinPair){(pair->probe & GG_PAIR_OPEN) | (key.place & GG_PLACE), entry.place & GG_PLACE};
	kinds[GG_PROBE_SIDE] = keys->srid == tree->srid ? key_kind(&key) : GG_KEY_OTHER;
	kinds[GG_BUILD_SIDE] = key_kind(&entry);
	if (join->test != GG_TEST_GEOMETRY || (join->flags & GG_JOIN_HOST_TEST) ||
		keys->srid != tree->srid || key_kind(&key) < GG_KEY_BOX || key_kind(&entry) < GG_KEY_BOX)
		return GG_DOUBTFUL;
	if (key_kind(&key) == GG_KEY_POINT)
		verdict = point_judge_float64(view, &key, &entry, GG_BUILD_SIDE, distance);
	else if (key_kind(&entry) == GG_KEY_POINT)
		verdict = point_judge_float64(view, &entry, &key, GG_PROBE_SIDE, distance);
	return verdict != GG_DOUBTFUL ? verdict : keys_judge(view, true, &key, &entry, false, &steps);
}
