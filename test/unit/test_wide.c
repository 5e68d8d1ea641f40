/*
 * Breadth-first and depth-first traversals of wide indexes against brute force, on each CPU variant
 * and on a device.
 */
#include <math.h>

#include "check.h"
#include "engine/wide_image.h"

#define AXES 3
#define ELEMENTS 128 /* each has a bit of its own, so a signature is exact */
#define ROWS 16
#define PROBE_BOXES 16
#define KEEP 5

enum
{
	SPAN,
	BOX,
	SET,
	COLUMNS
};

/* In the order of an entry's words. */
typedef struct __attribute__((packed, aligned(4))) Key
{
	uint32_t flags;
	int64_t low, high;
	float sides[AXES][2];
	float size;
	uint32_t bits[GG_SHORT_SET];
} Key;

typedef struct Probe
{
	GgProbeHead head;
	GgSpanLimits span;
	GgAxisLimits axes[AXES];
	GgSetNeed need;
	GgWord bits;
	GgAxisLimits origin[AXES];
	GgSpanLimits span_origin;
	GgWord unused[2];
} Probe;

_Static_assert(sizeof(Key) == ROWS * sizeof(uint32_t) &&
				   sizeof(Probe) == PROBE_BOXES * sizeof(GgBox),
			   "as the parts say");

#define AT(member) (offsetof(Probe, member) / sizeof(GgBox))

static const GgPart columns[] = {{GG_INTERVALS, SPAN, 0, 1, 1, AT(span)},
								 {GG_BOXES, BOX, AXES, 1, 5, AT(axes)},
								 {GG_SETS, SET, GG_SHORT_SET, 1, 11, AT(need)}};

typedef struct Trial
{
	uint32_t key_count, probe_count;
	Key *keys;
	Probe *probes;
	Tree tree;
} Trial;

static Key
random_key(uint32_t widest)
{
	Key key = {random_below(20) == 0 ? GG_ENTRY_NONE(random_below(COLUMNS)) : 0,
			   INT64_MAX - 200 + random_below(100)};

	key.high = key.low + random_below(widest);
	for (int axis = 0; axis < AXES; axis++)
	{
		key.sides[axis][0] = (float) random_below(100);
		key.sides[axis][1] = key.sides[axis][0] + (float) random_below(widest);
	}
	for (int i = 0; i < 6; i++)
	{
		uint32_t element = random_below(ELEMENTS / 8) * 8;

		key.size += (float) !(key.bits[element / 32] >> element % 32 & 1);
		key.bits[element / 32] |= 1u << element % 32;
	}
	return key;
}

static Probe
random_probe(void)
{
	Key key = random_key(60);
	Probe probe = {.span = {INT64_MIN, key.high, key.low, INT64_MAX},
				   .need = {1.9f, 0.25f, key.size},
				   .bits = {key.bits[0], key.bits[1], key.bits[2], key.bits[3]},
				   .span_origin = {.a = key.low, .d = key.low}};

	for (int axis = 0; axis < AXES; axis++)
	{
		probe.axes[axis] =
			(GgAxisLimits){-INFINITY, key.sides[axis][1], key.sides[axis][0], INFINITY};
		probe.origin[axis] = (GgAxisLimits){.a = key.sides[axis][0], .d = key.sides[axis][0]};
	}
	return probe;
}

static void
node_add(Tree *tree, uint32_t node, const Key *keys, uint32_t first, uint32_t count, uint32_t flags)
{
	static GgTarget targets[GG_MOST_ENTRIES];
	static uint16_t order[GG_MOST_ENTRIES];
	static uint64_t last_id;
	GgBlock *image = (GgBlock *) (tree->images + tree->bytes);

	for (uint32_t i = 0; i < count; i++)
		targets[i] = (GgTarget){first + i, 1};
	wide_image_build(image,
					 &(WideEntries){count, ROWS, COLUMNS, columns,
									(const uint32_t *) (const void *) (keys + first), targets},
					 order);
	tree->nodes[node] = (GgNode){(uintptr_t) image, 1, 0, count, flags};
	tree->sources[node] = (NodeSource){
		++last_id, 0, tree->bytes, 1, 0, count, flags, image_device_bytes(count, ROWS)};
	tree->bytes += arena_rounded(image_device_bytes(count, ROWS));
}

/* A root whose entries hold everything, over leaves of `fanout`. */
static Trial
trial_create(uint32_t key_count, uint32_t probe_count, uint32_t fanout)
{
	uint32_t leaves = (key_count + fanout - 1) / fanout;
	Key *everything = must_alloc(leaves, sizeof(Key));
	Trial trial = {
		key_count,
		probe_count,
		must_alloc(key_count, sizeof(Key)),
		must_alloc(probe_count, sizeof(Probe)),
		{must_alloc(leaves + 1, arena_rounded(image_device_bytes(fanout + leaves, ROWS))), 0,
		 leaves + 1, 2, must_alloc(leaves + 1, sizeof(GgNode)),
		 must_alloc(leaves + 1, sizeof(NodeSource))}};

	for (uint32_t i = 0; i < key_count; i++)
		trial.keys[i] = random_key(9);
	for (uint32_t i = 0; i < probe_count; i++)
		trial.probes[i] = random_probe();
	for (uint32_t i = 0; i < leaves; i++)
	{
		everything[i] = (Key){0, INT64_MIN, INT64_MAX, {{0, 200}, {0, 200}, {NAN, NAN}}};
		node_add(&trial.tree, 1 + i, trial.keys, i * fanout,
				 i + 1 < leaves ? fanout : key_count - i * fanout, GG_NODE_READY | GG_NODE_LEAF);
	}
	node_add(&trial.tree, 0, everything, 0, leaves, GG_NODE_READY);
	free(everything);
	return trial;
}

static double
shared_elements(const Key *key, const Probe *probe)
{
	return gg_bit_count(key->bits[0] & probe->bits.a) + gg_bit_count(key->bits[1] & probe->bits.b) +
		   gg_bit_count(key->bits[2] & probe->bits.c) + gg_bit_count(key->bits[3] & probe->bits.d);
}

static bool
column_matches(int column, const Key *key, const Probe *probe)
{
	bool matches = true;

	for (int axis = 0; axis < AXES; axis++)
		matches &= key->sides[axis][0] <= probe->axes[axis].b &&
				   key->sides[axis][1] >= probe->axes[axis].c;
	if (column != BOX)
		matches = column == SPAN ? key->low <= probe->span.b && key->high >= probe->span.c
								 : shared_elements(key, probe) >= 1.9 + 0.25 * key->size;
	return matches && !(key->flags & GG_ENTRY_NONE(column));
}

/* Returns the key's true distance, or a negative number if it is no match. */
static double
true_distance(const GgQuery *query, const Key *key, const Probe *probe)
{
	double sum = 0;

	for (uint32_t i = 0; i < query->part_count; i++)
		if (!column_matches(query->parts[i].column, key, probe))
			return -1;
	if (!(query->flags & GG_ORDERED) || (key->flags & GG_ENTRY_NONE(query->order.column)))
		return (query->flags & GG_ORDERED) ? -1 : 0;
	if (query->order.column == SET)
		return 1 - shared_elements(key, probe) /
					   (probe->need.size + key->size - shared_elements(key, probe));
	if (query->order.column == SPAN)
		return fmax(fmax((double) (key->low - probe->span_origin.a),
						 (double) (probe->span_origin.a - key->high)),
					0);
	for (int axis = 0; axis < AXES; axis++)
		sum += powf(fmaxf(fmaxf(key->sides[axis][0] - probe->origin[axis].a,
								probe->origin[axis].a - key->sides[axis][1]),
						  0),
					2);
	return sqrt(sum);
}

/*
 * Every hit is a match, once; and every match is a hit, unless it lies at or beyond the distance
 * bound of a DFS.
 */
static void
assert_results(const Trial *trial, const GgQuery *query, DfsResults results)
{
	bool *taken = must_alloc(trial->probe_count, trial->key_count);

	for (uint32_t i = 0; i < results.found->count; i++)
	{
		const GgHit *hit = &results.found->hits[i];
		double distance =
			true_distance(query, &trial->keys[hit->block], &trial->probes[hit->probe]);

		assert_false(taken[(size_t) hit->probe * trial->key_count + hit->block]);
		taken[(size_t) hit->probe * trial->key_count + hit->block] = true;
		assert_true(distance >= 0 &&
					(query->keep == 0 || (results.distances[i] <= distance &&
										  results.distances[i] >= distance * 0.999 - 1e-4)));
	}
	for (size_t i = 0; i < (size_t) trial->probe_count * trial->key_count; i++)
	{
		double distance = true_distance(query, &trial->keys[i % trial->key_count],
										&trial->probes[i / trial->key_count]);

		assert_true(distance < 0 || taken[i] ||
					(query->keep > 0 && distance >= results.bounds[i / trial->key_count] -
														(query->order.column == SET ? 1e-4 : 0)));
	}
	free(taken);
}

static void
query_check(const Trial *trial, GgQuery query)
{
	uint32_t count = trial->probe_count, room = count * (trial->key_count + KEEP);
	const GgBox *probes = (const GgBox *) trial->probes;
	uint64_t *scratch = must_alloc(count, 3 * sizeof(uint64_t));
	HitList found = {must_alloc(room, sizeof(GgHit)), 0, room};
	DfsResults results = {&found, must_alloc(room, sizeof(double)),
						  must_alloc(count, sizeof(float))};
	Rig rig = rig_create(test_gpu(), &trial->tree, 1 << 17, count * PROBE_BOXES, room);
	Reply reply;

	for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
	{
		assert_int_equal(
			query.keep > 0
				? tree_dfs(&trial->tree, variant, query, probes, count, scratch, results)
				: tree_search(&trial->tree, variant, query, probes, count, scratch, &found),
			TRAVERSAL_DONE);
		assert_results(trial, &query, results);
	}
	memcpy(rig.probes, probes, count * sizeof(Probe));
	reply = rig_run(&rig, query, count);
	assert_int_equal(reply.status, REPLY_DONE);
	found.count = reply.count;
	memcpy(found.hits, rig.hits, reply.count * sizeof(GgHit));
	for (uint32_t i = 0; query.keep > 0 && i < count; i++)
		candidates_to_hits(&query, probes, i, (const uint64_t *) rig.hits + (size_t) i * query.keep,
						   trial->tree.nodes, results);
	assert_results(trial, &query, results);
	rig_free(&rig);
	free(scratch);
	free(found.hits);
	free(results.distances);
	free(results.bounds);
}

/* `tested` has a bit for each column; `order` is a column, or COLUMNS for none. */
static GgQuery
query_of(unsigned tested, int order, uint32_t keep)
{
	static const uint16_t origins[] = {AT(span_origin), AT(origin), AT(need)};
	GgQuery query = {.keep = keep, .rows = ROWS, .probe_boxes = PROBE_BOXES};

	for (int column = 0; column < COLUMNS; column++)
		if (tested >> column & 1)
			query.parts[query.part_count++] = columns[column];
	if (order < COLUMNS)
	{
		query.order = columns[order];
		query.order.at = origins[order];
		query.order.flags = order == SET ? GG_JACCARD : GG_EUCLID;
	}
	query.flags = (order < COLUMNS ? GG_ORDERED : 0) | (keep > 0 && tested != 0 ? GG_WINDOWED : 0) |
				  ((tested & ~(1u << SET)) == 0 && order >= SET ? GG_FLAT : 0);
	return query;
}

static void
every_mix_agrees_with_brute_force(void **state)
{
	static const uint32_t fanouts[] = {9, 40, 300};

	for (uint32_t round = 0; round < (small_sizes_only() ? 1 : LENGTH(fanouts)); round++)
	{
		Trial trial = small_sizes_only() ? trial_create(60, 3, 20)
										 : trial_create(2500, GG_GROUP + 5, fanouts[round]);

		for (unsigned tested = 0; tested < 1u << COLUMNS;
			 tested += small_sizes_only() ? 4 - tested / 4 : 1)
			for (int order = 0; order <= COLUMNS; order++)
			{
				if (tested != 0 || order < COLUMNS)
					query_check(&trial, query_of(tested, order, KEEP));
				if (tested == 0 && order == BOX)
				{
					GgQuery in_step = query_of(tested, order, KEEP);

					in_step.flags |= GG_IN_STEP;
					query_check(&trial, in_step);
				}
				if (tested != 0 && order == COLUMNS)
					query_check(&trial, query_of(tested, order, 0));
			}
		free(trial.keys);
		free(trial.probes);
		tree_free(&trial.tree);
	}
}

RUN_TESTS(cmocka_unit_test(every_mix_agrees_with_brute_force))
