/* Fused joins on a device, against brute force. */
#include "check.h"

#include <math.h>

#include "engine/packed_tree.h"
#include "engine/vertices.h"
#include "support/join_rig.h"

#define ROOMY (64 << 20)
#define CACHE_BYTES (4 << 20)
#define SIDE (small_sizes_only() ? 200 : 1000)
#define GROUPS 4 /* of each side, with NULL */
#define BUILD(input) (GG_SIDE_INPUTS + (input))

/* The inputs of both sides. */
enum
{
	AMOUNT, /* wide, of either sign, and so large that sums leave 64 bits */
	SMALL,  /* narrow */
	GROUP,  /* mapped */
	REAL,   /* a float */
	INPUTS
};

/* The words of a slot. */
enum
{
	AT_PAIRS = 0,
	AT_FILTERED = AT_PAIRS + GG_COUNT_WORDS,
	AT_SUM = AT_FILTERED + GG_COUNT_WORDS,
	AT_SHIFTED_SUM = AT_SUM + GG_SUM_WORDS,
	AT_FLOAT_SUM = AT_SHIFTED_SUM + GG_SUM_WORDS,
	AT_MIN = AT_FLOAT_SUM + GG_FLOAT_SUM_WORDS,
	AT_MAX,
	AT_SCALES,
	SLOT_WORDS
};

/* The tests of filters. */
enum
{
	PROBE_IS_LARGE,
	PROBE_IS_NULL,
	SIDES_DIFFER,
	BUILD_IS_NEGATIVE
};

typedef struct Setting
{
	JoinRig rig;
	GgJoin join;
	JoinSide sides[GG_SIDES];
} Setting;

static int64_t
wide_random(void)
{
	return (int64_t) ((uint64_t) random_below(UINT32_MAX) << 32 | random_below(UINT32_MAX));
}

static int64_t
input_random(uint32_t input)
{
	int64_t exponent =
		1023 + GG_LEAST_EXPONENT + random_below(GG_MOST_EXPONENT - GG_LEAST_EXPONENT);
	int64_t real = exponent << 52 | (wide_random() & ((INT64_C(1) << 52) - 1));

	if (random_below(10) == 0)
		return GG_NULL;
	if (input == GROUP)
		return 1 + random_below(GROUPS - 1);
	if (input == REAL)
		return real * ((int64_t) random_below(3) - 1);
	return input == SMALL || random_below(2) ? (int64_t) random_below(200) - 100 : wide_random();
}

static GgKeyRow
key_random(GgJoinTest test)
{
	float x = (float) random_below(SIDE), y = (float) random_below(SIDE);
	int64_t low = (INT64_C(1) << 50) + random_below(100 * SIDE);

	if (test == GG_TEST_NEAREST)
		return key_of_vertex(vertex_of(SIDE * random_unit(), SIDE * random_unit()), 0);
	if (random_below(50) == 0)
		return key_of_kind(GG_KEY_NULL, 0);
	if (test == GG_TEST_SPANS)
		return key_of_span(GG_KEY_SPAN, low, low + random_below(300), 0);
	return key_of_box(GG_KEY_BOX,
					  (GgBox){x, y, x + (float) random_below(60), y + (float) random_below(60)}, 0);
}

/* A tree has no NULL keys. */
static JoinSide
side_random(GgJoinTest test, uint32_t side, uint32_t count, uint32_t segment_rows)
{
	JoinSide rows = {count, segment_rows, must_alloc(count, sizeof(GgKeyRow))};

	for (uint32_t i = 0; i < count; i++)
		do
			rows.keys[i] = key_random(test);
		while (side == GG_BUILD_SIDE && key_kind(&rows.keys[i]) == GG_KEY_NULL);
	for (uint32_t input = 0; input < INPUTS; input++)
	{
		rows.inputs[input] = must_alloc(count, sizeof(int64_t));
		for (uint32_t i = 0; i < count; i++)
			rows.inputs[input][i] = input_random(input);
	}
	return rows;
}

/* Returns an overlap join that lists its pairs. */
static Setting *
setting_create(GgJoinTest test)
{
	Setting *setting = must_alloc(1, sizeof(Setting));
	uint32_t builds = small_sizes_only() ? 40 : 700;

	setting->rig = join_rig_create(test_gpu(), ROOMY, CACHE_BYTES);
	setting->sides[GG_PROBE_SIDE] =
		side_random(test, GG_PROBE_SIDE, small_sizes_only() ? 100 : 20000, builds + 1);
	setting->sides[GG_BUILD_SIDE] = side_random(test, GG_BUILD_SIDE, builds, builds * 3 / 7);
	setting->join = (GgJoin){
		.test = test,
		.relation = GG_OVERLAPS,
		.operator_flags = GG_EXACT,
		.distance = -1,
		.scan_filter = GG_PASSES,
		.pair_filter = GG_PASSES,
		.input_kinds = {[SMALL] = GG_INPUT_NARROW,
						[GROUP] = GG_INPUT_MAPPED,
						[BUILD(SMALL)] = GG_INPUT_NARROW,
						[BUILD(GROUP)] = GG_INPUT_MAPPED},
		.tests = {[PROBE_IS_LARGE] = {-50, SMALL, GG_NO_INPUT, 0, GG_GREATER, GG_PASSES,
									  PROBE_IS_NULL},
				  [PROBE_IS_NULL] = {0, SMALL, GG_NO_INPUT, 0, GG_UNKNOWN, GG_PASSES, GG_FAILS},
				  [SIDES_DIFFER] = {0, SMALL, BUILD(SMALL), 4, GG_LESS | GG_GREATER, GG_PASSES,
									GG_FAILS},
				  [BUILD_IS_NEGATIVE] = {0, BUILD(AMOUNT), GG_NO_INPUT, 0, GG_LESS, GG_PASSES,
										 GG_FAILS}},
	};
	return setting;
}

static void
setting_free(Setting *setting)
{
	for (uint32_t side = 0; side < GG_SIDES; side++)
	{
		free(setting->sides[side].keys);
		for (uint32_t input = 0; input < INPUTS; input++)
			free(setting->sides[side].inputs[input]);
	}
	join_rig_free(&setting->rig);
	free(setting);
}

static Reply
setting_run(Setting *setting, ImageHome home)
{
	Reply reply;

	join_rig_load(&setting->rig, &setting->join, setting->sides, home);
	reply = join_rig_run(&setting->rig);
	assert_int_equal(reply.status, REPLY_DONE);
	return reply;
}

static int64_t
value_of(const Setting *setting, uint32_t input, uint32_t row)
{
	return setting->sides[input / GG_SIDE_INPUTS].inputs[input % GG_SIDE_INPUTS][row];
}

static uint32_t
row_at(const Setting *setting, uint32_t side, uint32_t place)
{
	return place_segment(place) * setting->sides[side].segment_rows + place_row(place);
}

static bool
rows_match(const Setting *setting, uint32_t probe, uint32_t build)
{
	const GgKeyRow *a = &setting->sides[GG_PROBE_SIDE].keys[probe];
	const GgKeyRow *b = &setting->sides[GG_BUILD_SIDE].keys[build];
	int64_t left = value_of(setting, SMALL, probe), right = value_of(setting, BUILD(SMALL), build);
	GgBox p = key_box(a, 0), q = key_box(b, 0);

	if (key_kind(a) == GG_KEY_NULL ||
		(setting->join.scan_filter == PROBE_IS_LARGE && left != GG_NULL && left <= -50) ||
		(setting->join.pair_filter == SIDES_DIFFER &&
		 (left == GG_NULL || right == GG_NULL || left >> 4 == right >> 4)))
		return false;
	if (setting->join.test == GG_TEST_SPANS)
		return key_end(a, 0) <= key_end(b, 1) && key_end(b, 0) <= key_end(a, 1);
	return p.xlo <= q.xhi && q.xlo <= p.xhi && p.ylo <= q.yhi && q.ylo <= p.yhi;
}

/* Returns a byte for each pair of rows, which is 1 if the device has listed it as a match. */
static uint8_t *
listed_read(const Setting *setting, uint32_t count)
{
	size_t builds = setting->sides[GG_BUILD_SIDE].count;
	uint8_t *listed = must_alloc(setting->sides[GG_PROBE_SIDE].count, builds);

	for (uint32_t i = 0; i < count; i++)
	{
		GgJoinPair pair = setting->rig.shared->pairs[i];

		if (!(pair.probe & GG_PAIR_OPEN))
			assert_int_equal(++listed[row_at(setting, GG_PROBE_SIDE, pair.probe) * builds +
									  row_at(setting, GG_BUILD_SIDE, pair.build)],
							 1);
	}
	return listed;
}

static void
pairs_check(const Setting *setting, uint32_t count)
{
	uint8_t *listed = listed_read(setting, count), *next = listed;
	uint32_t matches = 0;

	for (uint32_t probe = 0; probe < setting->sides[GG_PROBE_SIDE].count; probe++)
		for (uint32_t build = 0; build < setting->sides[GG_BUILD_SIDE].count; build++)
		{
			if (*next != rows_match(setting, probe, build))
				fail_msg("probe %u and row %u are wrong", probe, build);
			matches += *next++;
		}
	assert_true(matches > 10);
	assert_int_equal(count, matches);
	free(listed);
}

static void
spans_and_boxes_list_their_pairs(void **state)
{
	for (GgJoinTest test = GG_TEST_BOXES; test <= GG_TEST_SPANS; test++)
	{
		Setting *setting = setting_create(test);
		Reply reply = setting_run(setting, HOME_CACHE);

		pairs_check(setting, reply.count);
		assert_in_range(reply.decided, reply.count, reply.pairs);
		setting->join.scan_filter = PROBE_IS_LARGE;
		setting->join.pair_filter = SIDES_DIFFER;
		pairs_check(
			setting,
			setting_run(setting, test == GG_TEST_SPANS ? HOME_EXCHANGE : HOME_EXCHANGE_ONCE).count);
		setting_free(setting);
	}
}

static void
a_full_list_is_refused_and_an_exact_one_is_not(void **state)
{
	Setting *setting = setting_create(GG_TEST_SPANS);
	JoinRig *rig = &setting->rig;
	uint32_t count = setting_run(setting, HOME_CACHE).count;

	for (rig->request.hit_room = 0; rig->request.hit_room < count;
		 rig->request.hit_room += count - 1)
		assert_int_equal(join_rig_run(rig).status, REPLY_FULL);
	rig->request.hit_room = count;
	assert_int_equal(join_rig_run(rig).status, REPLY_DONE);
	pairs_check(setting, count);
	assert_int_equal(rig->shared->pairs[count].probe, 0xa5a5a5a5);
	setting_free(setting);
}

/* Adds value * 2^shift to a number of `count` words, in two's complement, a bit at a time. */
static void
long_add(uint32_t *words, uint32_t count, int64_t value, uint32_t shift)
{
	uint32_t carry = 0;

	for (uint32_t bit = shift; bit < 32 * count; bit++)
	{
		uint32_t held = words[bit / 32] >> bit % 32 & 1;

		carry += held + (uint32_t) (value & 1);
		words[bit / 32] ^= (held ^ (carry & 1)) << bit % 32;
		carry >>= 1;
		value >>= 1;
	}
}

/* What brute force makes of a slot.  It has the extremes as values, and not as places. */
typedef struct Slot
{
	uint32_t words[SLOT_WORDS];
	int64_t least, greatest;
} Slot;

static void
extremes_take(Slot *slot, int64_t probe_value, int64_t build_value)
{
	if (probe_value != GG_NULL && (slot->least == GG_NULL || probe_value < slot->least))
		slot->least = probe_value;
	if (build_value > slot->greatest)
		slot->greatest = build_value;
}

static void
pair_take(const Setting *setting, Slot *slots, uint32_t probe, uint32_t build)
{
	int64_t amount = value_of(setting, AMOUNT, probe), real = value_of(setting, REAL, probe);
	int64_t other = value_of(setting, BUILD(AMOUNT), build);
	Slot *slot = &slots[(uint32_t) value_of(setting, GROUP, probe) +
						(uint32_t) value_of(setting, BUILD(GROUP), build) * GROUPS];

	long_add(slot->words + AT_PAIRS, GG_COUNT_WORDS, 1, 0);
	if (amount != GG_NULL && other != GG_NULL && other < 0)
		long_add(slot->words + AT_FILTERED, GG_COUNT_WORDS, 1, 0);
	if (amount != GG_NULL)
		long_add(slot->words + AT_SUM, GG_SUM_WORDS, amount, 0);
	if (other != GG_NULL)
	{
		long_add(slot->words + AT_SHIFTED_SUM, GG_SUM_WORDS, other >> GG_SCALE_BITS, 0);
		slot->words[AT_SCALES] |= 1u << (other & 31);
	}
	if (real != GG_NULL && real != 0)
	{
		int64_t bits = llabs(real);
		double size;
		int exponent;

		memcpy(&size, &bits, sizeof(size));
		size = ldexp(frexp(size, &exponent), 53);
		long_add(slot->words + AT_FLOAT_SUM, GG_FLOAT_SUM_WORDS,
				 (int64_t) (real < 0 ? -size : size), exponent - 53 + GG_FLOAT_SUM_SHIFT);
	}
	extremes_take(slot, amount, other);
}

static int64_t
extreme_read(const Setting *setting, uint32_t input, uint32_t word)
{
	return word == 0 ? GG_NULL
					 : value_of(setting, input, row_at(setting, input / GG_SIDE_INPUTS, word - 1));
}

/* Adds all the copies of the device's table to `slots`. */
static void
table_take(const Setting *setting, Slot *slots)
{
	const GgJoin *join = &setting->join;

	for (uint32_t i = 0; i < join->copies * join->slot_count; i++)
	{
		const uint32_t *words = &setting->rig.shared->table[(size_t) i * SLOT_WORDS];
		Slot *slot = &slots[i % join->slot_count];

		for (const GgFold *fold = join->folds; fold->word < AT_MIN; fold++)
			for (uint32_t word = fold->word; word < fold[1].word; word++)
				long_add(slot->words + word, fold[1].word - word, words[word], 0);
		slot->words[AT_SCALES] |= words[AT_SCALES];
		extremes_take(slot, extreme_read(setting, AMOUNT, words[AT_MIN]),
					  extreme_read(setting, BUILD(AMOUNT), words[AT_MAX]));
	}
}

static void
folds_arrange(GgJoin *join, uint32_t copies)
{
	static const GgFold folds[] = {
		{GG_FOLD_COUNT, GG_NO_INPUT, 0, GG_PASSES, AT_PAIRS},
		{GG_FOLD_COUNT, AMOUNT, 0, BUILD_IS_NEGATIVE, AT_FILTERED},
		{GG_FOLD_SUM, AMOUNT, 0, GG_PASSES, AT_SUM},
		{GG_FOLD_SUM, BUILD(AMOUNT), GG_SCALE_BITS, GG_PASSES, AT_SHIFTED_SUM},
		{GG_FOLD_FLOAT_SUM, REAL, 0, GG_PASSES, AT_FLOAT_SUM},
		{GG_FOLD_MIN, AMOUNT, 0, GG_PASSES, AT_MIN},
		{GG_FOLD_MAX, BUILD(AMOUNT), 0, GG_PASSES, AT_MAX},
		{GG_FOLD_SCALES, BUILD(AMOUNT), 0, GG_PASSES, AT_SCALES},
	};

	memcpy(join->folds, folds, sizeof(folds));
	join->flags |= GG_JOIN_FOLDS;
	join->fold_count = LENGTH(folds);
	join->group_key_count = 2;
	join->group_keys[0] = (GgGroupKey){1, GROUP};
	join->group_keys[1] = (GgGroupKey){GROUPS, BUILD(GROUP)};
	join->slot_count = GROUPS * GROUPS;
	join->slot_words = SLOT_WORDS;
	join->copies = copies;
}

/* The requests end in the middle of segments.  With one copy, all threads meet in each slot. */
static void
every_fold_is_exact_over_several_requests(void **state)
{
	Setting *setting = setting_create(GG_TEST_BOXES);
	Request *request = &setting->rig.request;
	uint32_t count = setting->sides[GG_PROBE_SIDE].count;
	Slot expected[GROUPS * GROUPS], found[GROUPS * GROUPS], empty[GROUPS * GROUPS];

	for (uint32_t i = 0; i < LENGTH(empty); i++)
		expected[i] = empty[i] = (Slot){.least = GG_NULL, .greatest = GG_NULL};
	setting->join.scan_filter = PROBE_IS_LARGE;
	for (uint32_t probe = 0; probe < count; probe++)
		for (uint32_t build = 0; build < setting->sides[GG_BUILD_SIDE].count; build++)
			if (rows_match(setting, probe, build))
				pair_take(setting, expected, probe, build);
	assert_true(expected[GROUPS + 1].words[AT_PAIRS] > 0);
	for (uint32_t copies = 1; copies <= 8; copies *= 8)
	{
		memcpy(found, empty, sizeof(found));
		folds_arrange(&setting->join, copies);
		join_rig_load(&setting->rig, &setting->join, setting->sides, HOME_CACHE);
		request->probe_count = count / (copies == 1 ? 1 : 4);
		request->hit_room = 0;
		for (; request->join.first < count; request->join.first += request->probe_count)
		{
			assert_int_equal(join_rig_run(&setting->rig).status, REPLY_DONE);
			table_take(setting, found);
		}
		for (uint32_t i = 0; i < LENGTH(found); i++)
		{
			assert_memory_equal(found[i].words, expected[i].words, sizeof(found[i].words));
			assert_int_equal(found[i].least, expected[i].least);
			assert_int_equal(found[i].greatest, expected[i].greatest);
		}
	}
	setting_free(setting);
}

static void
a_pair_with_an_odd_value_is_listed_and_not_folded(void **state)
{
	Setting *setting = setting_create(GG_TEST_SPANS);
	uint32_t all = setting_run(setting, HOME_CACHE).count, odd = 0, folded = 0;

	for (uint32_t probe = 0; probe < setting->sides[GG_PROBE_SIDE].count; probe += 7)
	{
		setting->sides[GG_PROBE_SIDE].inputs[REAL][probe] = GG_ODD;
		for (uint32_t build = 0; build < setting->sides[GG_BUILD_SIDE].count; build++)
			odd += rows_match(setting, probe, build);
	}
	folds_arrange(&setting->join, 1);
	setting->join.flags |= GG_JOIN_HAS_ODD;
	assert_int_equal(setting_run(setting, HOME_CACHE).count, odd);
	for (uint32_t slot = 0; slot < setting->join.slot_count; slot++)
		folded += setting->rig.shared->table[slot * SLOT_WORDS + AT_PAIRS];
	assert_int_equal(folded, all - odd);
	setting_free(setting);
}

static void
a_formula_is_summed_unless_it_overflows(void **state)
{
	Setting *setting = setting_create(GG_TEST_SPANS);
	GgJoin *join = &setting->join;
	const GgTerm terms[] = {{0, GG_PUSH, AMOUNT},
							{0, GG_PUSH, BUILD(SMALL)},
							{3, GG_PUSH, GG_NO_INPUT},
							{0, GG_SUBTRACT, .bits = 31},
							{0, GG_MULTIPLY, .bits = 40}};
	uint32_t overflows = 0;
	int64_t sum = 0, found;

	for (uint32_t probe = 0; probe < setting->sides[GG_PROBE_SIDE].count; probe++)
		for (uint32_t build = 0; build < setting->sides[GG_BUILD_SIDE].count; build++)
		{
			int64_t amount = value_of(setting, AMOUNT, probe),
					small = value_of(setting, BUILD(SMALL), build);

			if (!rows_match(setting, probe, build) || amount == GG_NULL || small == GG_NULL)
				continue;
			if (llabs(amount) >= INT64_C(1) << GG_OPERAND_BITS ||
				(llabs(amount) > 100 && small != 3))
				overflows++;
			else
				sum += amount * (small - 3);
		}
	memcpy(join->terms, terms, sizeof(terms));
	join->formula_starts[1] = LENGTH(terms);
	join->formula_count = join->fold_count = join->slot_count = join->copies = 1;
	join->folds[0] = (GgFold){GG_FOLD_SUM, GG_FIRST_FORMULA, 0, GG_PASSES};
	join->slot_words = GG_SUM_WORDS;
	join->flags = GG_JOIN_FOLDS;
	assert_int_equal(setting_run(setting, HOME_CACHE).count, overflows);
	memcpy(&found, setting->rig.shared->table, sizeof(found));
	assert_int_equal(found, sum);
	setting_free(setting);
}

/* Only the second probe segment is asked for, whose first row is not at the start of a word. */
static void
either_side_is_marked(void **state)
{
	Setting *setting = setting_create(GG_TEST_SPANS);
	Request *request = &setting->rig.request;
	uint32_t rows = setting->sides[GG_PROBE_SIDE].segment_rows;

	setting->join.pair_filter = SIDES_DIFFER;
	for (uint32_t side = 0; side < GG_SIDES; side++)
	{
		uint8_t *expected = must_alloc(rows, 1);
		Reply reply;

		setting->join.flags = GG_JOIN_MARKS(side) | GG_JOIN_ONLY_MARKS;
		setting_run(setting, HOME_CACHE);
		request->join.first = request->probe_count = rows;
		if (side == GG_PROBE_SIDE)
			request->join.first_mark = request->join.mark_count = rows;
		reply = join_rig_run(&setting->rig);
		assert_true(reply.status == REPLY_DONE && reply.count == 0);
		for (uint32_t probe = 0; probe < rows; probe++)
			for (uint32_t build = 0; build < setting->sides[GG_BUILD_SIDE].count; build++)
				expected[side == GG_PROBE_SIDE ? probe : build] |=
					rows_match(setting, rows + probe, build);
		assert_true(memchr(expected, 0, request->join.mark_count) && memchr(expected, 1, rows));
		assert_memory_equal(setting->rig.shared->marks, expected, request->join.mark_count);
		free(expected);
	}
	setting_free(setting);
}

static double
rows_distance(const Setting *setting, uint32_t probe, uint32_t build)
{
	const GgKeyRow *key = &setting->sides[GG_BUILD_SIDE].keys[build];
	double p[2], q[2];

	vertex_restore(key_vertex(&setting->sides[GG_PROBE_SIDE].keys[probe]), p);
	if (key_kind(key) == GG_KEY_POINT)
		vertex_restore(key_vertex(key), q);
	else
	{
		GgBox box = key_box(key, 0);
		double x = (double) box.xhi - box.xlo, y = (double) box.yhi - box.ylo;
		double along =
			fmin(fmax(((p[0] - box.xlo) * x + (p[1] - box.ylo) * y) / (x * x + y * y), 0), 1);

		q[0] = box.xlo + along * x;
		q[1] = box.ylo + along * y;
	}
	return (p[0] - q[0]) * (p[0] - q[0]) + (p[1] - q[1]) * (p[1] - q[1]);
}

static void
nearest_check(Setting *setting)
{
	size_t builds = setting->sides[GG_BUILD_SIDE].count;
	uint32_t probes = setting->sides[GG_PROBE_SIDE].count = small_sizes_only() ? 10 : 1500;

	for (const uint32_t *keep = (const uint32_t[]){1, 6, GG_MOST_NEAREST, 0}; *keep > 0; keep++)
	{
		uint32_t count, open = 0;
		uint8_t *listed;

		setting->join.keep = *keep;
		count = setting_run(setting, HOME_CACHE).count;
		listed = listed_read(setting, count);
		for (uint32_t probe = 0; probe < probes; probe++)
		{
			double furthest_kept = 0, nearest_left = INFINITY;
			uint32_t kept = 0;

			for (uint32_t build = 0; build < builds; build++)
			{
				double distance = rows_distance(setting, probe, build);

				kept += listed[probe * builds + build];
				if (listed[probe * builds + build])
					furthest_kept = fmax(furthest_kept, distance);
				else
					nearest_left = fmin(nearest_left, distance);
			}
			open += kept == 0;
			assert_true(kept == 0 || (kept == setting->join.keep && furthest_kept <= nearest_left));
		}
		assert_true(open <= 1 + probes / 100);
		assert_int_equal(count, (probes - open) * setting->join.keep + open);
		free(listed);
	}
	setting_free(setting);
}

static void
the_nearest_are_found_or_left_open(void **state)
{
	nearest_check(setting_create(GG_TEST_NEAREST));
}

static void
so_are_the_nearest_lines(void **state)
{
	Setting *setting = setting_create(GG_TEST_NEAREST);
	JoinSide *lines = &setting->sides[GG_BUILD_SIDE];

	lines->has_lines = true;
	for (GgKeyRow *key = lines->keys; key < lines->keys + lines->count; key++)
	{
		GgBox box = key_box(key, 0);

		box.xhi += 1 + (float) random_below(20);
		box.yhi += (float) random_below(20);
		*key = key_of_box(GG_KEY_BOX, box, 0);
	}
	nearest_check(setting);
}

static void
the_kernel_for_shapes_joins_boxes_too(void **state)
{
	Setting *setting = setting_create(GG_TEST_BOXES);

	join_rig_load(&setting->rig, &setting->join, setting->sides, HOME_CACHE);
	setting->rig.request.query.flags |= GG_RELATE;
	pairs_check(setting, join_rig_run(&setting->rig).count);
	setting_free(setting);
}

RUN_TESTS(cmocka_unit_test(spans_and_boxes_list_their_pairs),
		  cmocka_unit_test(a_full_list_is_refused_and_an_exact_one_is_not),
		  cmocka_unit_test(every_fold_is_exact_over_several_requests),
		  cmocka_unit_test(a_pair_with_an_odd_value_is_listed_and_not_folded),
		  cmocka_unit_test(a_formula_is_summed_unless_it_overflows),
		  cmocka_unit_test(either_side_is_marked),
		  cmocka_unit_test(the_nearest_are_found_or_left_open),
		  cmocka_unit_test(so_are_the_nearest_lines),
		  cmocka_unit_test(the_kernel_for_shapes_joins_boxes_too))
