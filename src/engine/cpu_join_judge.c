/*
 * The exact tests of a fused join on the CPU.  A loop without branches first decides the candidates
 * of the commonest kind.  Those that it leaves get the whole of pair_judge().
 */
#include "engine/geometry.h"
#include "engine/join_loops.h"
#include "kernels/prefetch.h"

#define STEPS_A_TEST 1024
#define PREFETCH_PAIRS 4u
#define SMALL_INDEX_BYTES 1088 /* as much of an edge index as is prefetched */

typedef enum QuickTest
{
	QUICK_IN_MAP, /* the probe is a point, and the entry has a cell map */
	QUICK_DISTANCE,
	QUICK_CHORD,
	QUICK_SPANS
} QuickTest;

/* Stands in for the map of an entry that has none.  All of it is crossed. */
static const union
{
	GgCellMap map;
	char row[GG_ROW_BYTES];
} no_map;

GG_INLINE const GgCellMap *
entry_map(const GgSegment *segments, uint32_t place)
{
	const char *image =
		join_link(char, , segments[place_segment(place)].links[GG_LINK_POINT_TARGETS]);
	uint32_t word = place >> GG_PLACE_BITS == GG_KEY_BOX && image != NULL
						? ((const uint32_t *) image)[place_row(place)]
						: 0;

	return (word & GG_SHAPE_IS_MAP) ? ROW(GgCellMap, image, word / 2) : &no_map.map;
}

/* Each pass asks for what the next will read, as the maps are too many for the processor's caches.
 */
GG_INLINE void
cells_read(const JoinSearch *search, const GgKeyRow *keys, uint8_t *cells)
{
	const GgKeyRow *entries = packed_entries(search_tree(search));
	const GgSegment *segments = join_segments(search->join, GG_BUILD_SIDE);
	const GgCellMap *maps[JOIN_BATCH];
	GgCellPlace places[JOIN_BATCH];
	GgCellWord words[JOIN_BATCH];
	uint32_t count = search->candidate_count;

	for (uint32_t i = 0; i < count; i++)
		PREFETCH(maps[i] = entry_map(segments, entries[search->entries[i]].place));
	for (uint32_t i = 0; i < count; i++)
	{
		places[i] = cell_find(*maps[i], key_vertex(&keys[place_row(search->positions[i])]));
		PREFETCH((const uint16_t *) (maps[i] + 1) + cell_tile(*maps[i], places[i]));
	}
	for (uint32_t i = 0; i < count; i++)
	{
		words[i] = cell_word(maps[i], places[i]);
		PREFETCH((const uint32_t *) maps[i] + words[i].at);
	}
	for (uint32_t i = 0; i < count; i++)
		cells[i] = (uint8_t) cell_read(maps[i], places[i], words[i]);
}

/* A packet's points, by lanes.  Those that no run has are whatever follows in the image. */
typedef struct __attribute__((aligned(64))) Points
{
	float x[GG_LANES], y[GG_LANES], x_low[GG_LANES], y_low[GG_LANES];
} Points;

GG_INLINE void
points_read(Points *points, const GgKeyRow *keys, uint32_t count)
{
	for (uint32_t lane = 0; lane < count; lane++)
	{
		GgVertex point = key_vertex(&keys[lane]);

		points->x[lane] = point.x;
		points->y[lane] = point.y;
		points->x_low[lane] = point.x_low;
		points->y_low[lane] = point.y_low;
	}
}

/* Where the points of a run lie on its entry's map. */
typedef struct __attribute__((aligned(64))) RunTiles
{
	uint32_t numbers[GG_LANES];
	const uint16_t *tiles;
	uint32_t on_map; /* a bit for each point, in both halves */
} RunTiles;

/* Asks for those tiles too.  A run's points lie close together, so a few stand for all. */
GG_INLINE void
tiles_find(RunTiles *restrict run, const GgCellMap *map, const Points *points)
{
	const GgCellMap own = *map;
	uint32_t on_map = 0;

	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
	{
		GgCellPlace cell = cell_find(own, (GgVertex){points->x[lane], points->y[lane],
													 points->x_low[lane], points->y_low[lane]});

		run->numbers[lane] = cell_tile(own, cell);
		on_map |= cell.on_map & 0x10001u << lane;
	}
	run->tiles = (const uint16_t *) (map + 1);
	run->on_map = on_map;
	GG_UNROLL
	for (int lane = 0; lane < (int) GG_LANES; lane += 3)
		PREFETCH(run->tiles + run->numbers[lane]);
}

/* Returns a bit for each point whose tile is wholly outside, and in the upper 16 bits inside. */
GG_INLINE uint32_t
tiles_place(const RunTiles *run)
{
	uint32_t tiles[GG_LANES], sum = 0;

	GG_UNROLL
	for (int lane = 0; lane < (int) GG_LANES; lane++)
		tiles[lane] = run->tiles[run->numbers[lane]];
	GG_VECTORIZE
	for (int lane = 0; lane < (int) GG_LANES; lane++)
		sum |= (tiles[lane] == CELL_OUTSIDE ? 1u << lane : 0u) |
			   (tiles[lane] == CELL_INSIDE ? 0x10000u << lane : 0u);
	return sum & run->on_map;
}

/* Writes the pairs of the runs that their tiles decide, and makes candidates of the others. */
GG_INLINE uint32_t
runs_judge(JoinSearch *search, GgJoinPair *restrict pairs)
{
	const GgKeyRow *keys =
		(const GgKeyRow *) (segment_keys((GgJoinView){search->join}, search->segment) + 1);
	const GgKeyRow *entries = packed_entries(search_tree(search));
	const GgSegment *segments = join_segments(search->join, GG_BUILD_SIDE);
	const CandidateRun *runs = search->runs;
	uint32_t count = 0, kept = search->candidate_count, run_count = search->run_count, decided;
	RunTiles tiles[JOIN_BATCH / FEWEST_IN_A_RUN];
	Points points = {{0}};

	for (uint32_t i = 0; i < run_count; i++)
	{
		uint32_t row = place_row(runs[i].position), left = search_segment(search)->count - row;

		if (i == 0 || runs[i].position != runs[i - 1].position)
			points_read(&points, keys + row, left < GG_LANES ? left : GG_LANES);
		tiles_find(&tiles[i], entry_map(segments, entries[runs[i].entry].place), &points);
	}
	for (uint32_t i = 0; i < run_count; i++)
	{
		const CandidateRun *run = &runs[i];
		const GgKeyRow *packet = keys + place_row(run->position);
		uint32_t place = entries[run->entry].place, placed = tiles_place(&tiles[i]), open;

		open = run->probes & ~(placed >> GG_LANES) & ~(search->join->distance < 0 ? placed : 0);
		for (uint32_t inside = run->probes & placed >> GG_LANES; inside != 0; inside &= inside - 1)
			pairs[count++] = (GgJoinPair){search->segment << GG_ROW_BITS |
											  place_row(packet[gg_lowest_bit(inside)].place),
										  place & GG_PLACE};
		kept += lanes_list(open, search->positions + kept, run->position, search->entries + kept,
						   run->entry);
	}
	decided = search->run_candidates - (kept - search->candidate_count);
	search->candidate_count = kept;
	search->steps += search->run_count;
	search->decided += decided;
	return count;
}

GG_INLINE GgVerdict
quick_judge(QuickTest test, const GgJoin *join, const GgKeyRow *key, const GgKeyRow *entry,
			Cell cell)
{
	/* Two bits for each Cell.  With a distance, a point outside may still be near. */
	const uint32_t by_cell = (join->distance < 0 ? GG_MISS : GG_DOUBTFUL) << 2 * CELL_OUTSIDE |
							 GG_CERTAIN << 2 * CELL_INSIDE | GG_DOUBTFUL << 2 * CELL_CROSSED;
	GgKeyKind kind = test == QUICK_CHORD   ? GG_KEY_ON_SPHERE
					 : test == QUICK_SPANS ? GG_KEY_SPAN
										   : GG_KEY_POINT;

	if (key_kind(key) != kind || (test != QUICK_IN_MAP && key_kind(entry) != kind))
		return GG_DOUBTFUL;
	if (test == QUICK_IN_MAP)
		return by_cell >> 2 * cell & 3;
	if (test == QUICK_DISTANCE)
		return points_judge_distance(join->distance, key_vertex(key), key_vertex(entry));
	if (test == QUICK_CHORD)
		return chord_judge(join, key, entry);
	return join->key_side == GG_PROBE_SIDE ? spans_judge(join, key, entry)
										   : spans_judge(join, entry, key);
}

/* Writes the pairs that certainly pass, and keeps only the doubtful candidates. */
GG_INLINE uint32_t
quick_loop(QuickTest test, JoinSearch *search, GgJoinPair *restrict pairs)
{
	const GgJoin *join = search->join;
	const GgKeyRow *keys =
		(const GgKeyRow *) (segment_keys((GgJoinView){join}, search->segment) + 1);
	const GgKeyRow *entries = packed_entries(search_tree(search));
	uint32_t all = search->candidate_count, segment = search->segment << GG_ROW_BITS, count = 0,
			 kept = 0;
	uint8_t cells[JOIN_BATCH];

	if (test == QUICK_IN_MAP)
		cells_read(search, keys, cells);
	for (uint32_t i = 0; i < all; i++)
	{
		uint32_t position = search->positions[i], number = search->entries[i];
		const GgKeyRow *key = &keys[place_row(position)], *entry = &entries[number];
		GgVerdict verdict =
			quick_judge(test, join, key, entry, test == QUICK_IN_MAP ? cells[i] : CELL_CROSSED);

		pairs[count] = (GgJoinPair){segment | place_row(key->place), entry->place & GG_PLACE};
		search->positions[kept] = position;
		search->entries[kept] = number;
		count += verdict == GG_CERTAIN;
		kept += verdict == GG_DOUBTFUL;
	}
	search->candidate_count = kept;
	search->steps += all - kept;
	search->decided += all - kept;
	return count;
}

/* Filters and marks those pairs. */
GG_INLINE uint32_t
passed_screen(const JoinSearch *search, GgJoinPair *pairs, uint32_t all)
{
	GgJoinView view = {search->join};
	bool only_marks = view.join->flags & GG_JOIN_ONLY_MARKS;
	uint32_t count = 0;

	if (view.join->pair_filter == GG_PASSES && !(view.join->flags & GG_JOIN_HOST_FILTER) &&
		search->marks == NULL)
		return all;
	for (uint32_t i = 0; i < all; i++)
	{
		GgJoinPair pair = pairs[i];
		uint32_t outcome = pair_screen(view, pair);

		if (search->marks != NULL)
			*pair_mark(search, pair) |= outcome == GG_PAIR_MATCHES;
		pairs[count] = (GgJoinPair){pair.probe | (outcome & GG_PAIR_OPEN), pair.build};
		count += (outcome == GG_FILTER_OPEN) | ((outcome == GG_PAIR_MATCHES) & !only_marks);
	}
	return count;
}

GG_INLINE uint32_t
quick_pairs(JoinSearch *search, GgJoinPair *pairs)
{
	const GgJoin *join = search->join;
	const GgKeyImage *keys = segment_keys((GgJoinView){join}, search->segment);
	const GgPackedTree *tree = search_tree(search);
	bool has_points = join->test == GG_TEST_GEOMETRY && (keys->kinds & 1u << GG_KEY_POINT);
	uint32_t count = 0;

	if (has_points && (tree->kinds & 1u << GG_KEY_BOX))
	{
		count = runs_judge(search, pairs);
		count += quick_loop(QUICK_IN_MAP, search, pairs + count);
	}
	else if (has_points && join->distance >= 0)
		count = quick_loop(QUICK_DISTANCE, search, pairs);
	else if (join->test == GG_TEST_SPHERE)
		count = quick_loop(QUICK_CHORD, search, pairs);
	else if (join->test == GG_TEST_SPANS)
		count = quick_loop(QUICK_SPANS, search, pairs);
	return passed_screen(search, pairs, count);
}

GG_INLINE void
shape_prefetch(GgJoinView view, uint32_t side, uint32_t place, uint32_t which)
{
	bool is_map;
	const char *shape = shape_find(view, side, place, which, &is_map);

	if (shape != NULL && is_map)
		shape = (const char *) cell_map_index((const GgCellMap *) shape);
	for (size_t at = 0; shape != NULL && at < (is_map ? SMALL_INDEX_BYTES : sizeof(PackedPoint));
		 at += GG_ROW_BYTES)
		PREFETCH(shape + at);
}

GG_INLINE void
candidates_prefetch(const JoinSearch *search, const GgKeyImage *keys, uint32_t place)
{
	GgJoinView view = {search->join};
	const GgKeyRow *entries = packed_entries(search_tree(search));
	const uint32_t *positions = search->positions + place + PREFETCH_PAIRS,
				   *numbers = search->entries + place + PREFETCH_PAIRS;
	GgKeyRow key;

	PREFETCH(&entries[numbers[PREFETCH_PAIRS]]);
	if (view.join->test != GG_TEST_GEOMETRY || key_kind(&entries[*numbers]) != GG_KEY_BOX)
		return;
	key = probe_key(keys, *positions);
	if (key_kind(&key) == GG_KEY_BOX && (key.at[4] & entries[*numbers].at[4]) == GG_FILLS_BOX)
		return;
	if (*numbers != numbers[-1])
		shape_prefetch(view, GG_BUILD_SIDE, entries[*numbers].place,
					   key_kind(&key) == GG_KEY_POINT ? GG_LINK_POINT_TARGETS : GG_LINK_SHAPES);
	if (key_kind(&key) == GG_KEY_BOX && *positions != positions[-1])
		shape_prefetch(view, GG_PROBE_SIDE, key.place, GG_LINK_SHAPES);
}

GG_INLINE uint32_t
candidates_judge(JoinSearch *search, GgJoinPair *pairs)
{
	GgJoinView view = {search->join};
	const GgKeyImage *keys = segment_keys(view, search->segment);
	const GgKeyRow *entries = packed_entries(search_tree(search));
	bool is_foreign = keys->srid != search_tree(search)->srid;
	bool only_marks = view.join->flags & GG_JOIN_ONLY_MARKS;
	uint32_t place = search->candidates_done, count = 0, decided = 0;
	int64_t steps = 0;

	for (; place < search->candidate_count && steps < STEPS_BETWEEN_PAUSES; place++)
	{
		GgJoinPair candidate = {search->positions[place], search->entries[place]};
		GgKeyRow key = probe_key(keys, candidate.probe);
		const GgKeyRow *entry = &entries[candidate.build];
		GgJoinPair pair = {key.place & GG_PLACE, entry->place & GG_PLACE};
		uint8_t *mark = pair_mark(search, pair);
		int32_t steps_left = STEPS_A_TEST;
		uint32_t outcome;

		if (place + 2 * PREFETCH_PAIRS < search->candidate_count)
			candidates_prefetch(search, keys, place);
		if (candidate.build < search->first_entry || (only_marks && mark != NULL && *mark))
			continue;
		outcome = pair_judge(view, true, &key, entry, is_foreign, &steps_left);
		steps += 1 + STEPS_A_TEST - steps_left;
		decided += outcome != GG_PAIR_FILTERED && !(outcome & GG_TEST_OPEN);
		if (mark != NULL)
			*mark |= outcome == GG_PAIR_MATCHES;
		pairs[count] = (outcome & GG_TEST_OPEN) ? candidate : pair;
		pairs[count].probe |= outcome & GG_PAIR_OPEN;
		count += (outcome & GG_PAIR_OPEN) || (outcome == GG_PAIR_MATCHES && !only_marks);
	}
	search->candidates_done = place;
	search->steps += steps;
	search->decided += decided;
	return count;
}

#define JUDGING_LOOPS(target, unit)                                                                \
	target uint32_t unit##_quick_pairs(JoinSearch *search, GgJoinPair *pairs)                      \
	{                                                                                              \
		return quick_pairs(search, pairs);                                                         \
	}                                                                                              \
	target uint32_t unit##_candidates_judge(JoinSearch *search, GgJoinPair *pairs)                 \
	{                                                                                              \
		return candidates_judge(search, pairs);                                                    \
	}

VECTOR_UNITS(JUDGING_LOOPS)
