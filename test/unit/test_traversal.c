/*
 * Whole traversals against brute force in float8, on each CPU variant and on a device.  Every true
 * match must be a hit, once, and every certain hit a true match.
 */
#include <math.h>

#include "check.h"
#include "engine/image.h"

#define TOLERANCE 1e-6
#define WIDENING 2.5e-6f

typedef struct Rect
{
	double xlo, ylo, xhi, yhi;
} Rect;

/* Coordinates lie on a coarse grid, so that edges often touch, give or take about the tolerance. */
typedef struct World
{
	double origin, step;
	uint32_t cells, widest;
} World;

typedef struct Trial
{
	GgQuery query;
	uint32_t key_count, probe_count;
	Rect *keys, *probes;
	GgBox *probe_boxes;
	Tree tree;
	uint32_t hit_room;
} Trial;

static const World worlds[] = {{0, 1, 60, 5},    {-30, 1, 60, 40},   {6.7e7, 0.5, 60, 20},
							   {0, 1e-6, 30, 6}, {0, 1e-46, 90, 30}, {5, 0, 1, 1}};

static float
down(double value)
{
	float rounded = (float) value;

	return rounded > value ? nextafterf(rounded, -INFINITY) : rounded;
}

static GgBox
outward(Rect rect, double by)
{
	return (GgBox){down(rect.xlo - by), down(rect.ylo - by), -down(-rect.xhi - by),
				   -down(-rect.yhi - by)};
}

static Rect
random_rect(World world, GgQuery query)
{
	static const double nudges[] = {0, 0, 0, 0.9e-6, 1e-6, 1.1e-6};
	double nudge = query.widening > 0 ? nudges[random_below(LENGTH(nudges))] : 0;
	double x = world.origin + world.step * random_below(world.cells) + nudge;
	double y = world.origin + world.step * random_below(world.cells) - nudge;
	Rect rect = {x, y, x + world.step * random_below(world.widest),
				 y + world.step * random_below(world.widest)};
	GgBox box = outward(rect, 0);

	return (query.flags & GG_EXACT) ? (Rect){box.xlo, box.ylo, box.xhi, box.yhi} : rect;
}

static bool
holds(Rect a, Rect b, double slack)
{
	return a.xlo <= b.xlo + slack && a.ylo <= b.ylo + slack && a.xhi + slack >= b.xhi &&
		   a.yhi + slack >= b.yhi;
}

static bool
truly_matches(GgQuery query, Rect key, Rect probe)
{
	double slack = query.widening > 0 ? TOLERANCE : 0;

	if (isnan(key.xlo))
		return query.flags & GG_SPECIALS_PASS_LEAF;
	if (query.relation == GG_OVERLAPS)
		return holds(key, (Rect){probe.xhi, probe.yhi, probe.xlo, probe.ylo}, slack);
	return (query.relation == GG_WITHIN || holds(key, probe, slack)) &&
		   (query.relation == GG_CONTAINS || holds(probe, key, slack));
}

static Trial
trial_create(World world, GgQuery query, uint32_t key_count, uint32_t probe_count, uint32_t fanout)
{
	Trial trial = {query,
				   key_count,
				   probe_count,
				   must_alloc(key_count, sizeof(Rect)),
				   must_alloc(probe_count, sizeof(Rect)),
				   must_alloc(probe_count, sizeof(GgBox)),
				   .hit_room = key_count * probe_count};
	GgBox *boxes = must_alloc(key_count, sizeof(GgBox));

	for (uint32_t i = 0; i < key_count; i++)
	{
		trial.keys[i] =
			random_below(50) == 0 ? (Rect){NAN, NAN, NAN, NAN} : random_rect(world, query);
		if (random_below(100) == 0)
			trial.keys[i].xhi = INFINITY;
		boxes[i] = outward(trial.keys[i], 0);
	}
	for (uint32_t i = 0; i < probe_count; i++)
	{
		Rect twin = key_count > 0 ? trial.keys[random_below(key_count)] : (Rect){.xhi = NAN};

		trial.probes[i] = i % 3 == 0 && isfinite(twin.xhi) ? twin : random_rect(world, query);
		trial.probe_boxes[i] = outward(trial.probes[i], query.widening);
	}
	trial.tree = tree_build(boxes, key_count, fanout, true);
	free(boxes);
	return trial;
}

static void
trial_free(Trial *trial)
{
	free(trial->keys);
	free(trial->probes);
	free(trial->probe_boxes);
	tree_free(&trial->tree);
}

/* Returns the number of certain hits. */
static uint32_t
assert_hits(const Trial *trial, const GgHit *hits, uint32_t count)
{
	uint8_t *verdicts = must_alloc(trial->probe_count, trial->key_count);
	uint32_t certain = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		const GgNode *leaf = &trial->tree.nodes[hits[i].node];
		uint8_t *verdict = &verdicts[(size_t) hits[i].probe * trial->key_count + hits[i].block];

		assert_int_equal(*verdict, GG_MISS);
		assert_int_equal(hits[i].offset, 1 + hits[i].block % 100);
		assert_int_equal(image_targets(node_image(leaf), leaf->count,
									   GG_PLANE_ROWS)[hits[i].entry & GG_HIT_ENTRY]
							 .block,
						 hits[i].block);
		*verdict = (hits[i].entry & GG_HIT_DOUBTFUL) ? GG_DOUBTFUL : GG_CERTAIN;
		certain += *verdict == GG_CERTAIN;
	}
	for (uint32_t probe = 0; probe < trial->probe_count; probe++)
		for (uint32_t key = 0; key < trial->key_count; key++)
		{
			bool truth = truly_matches(trial->query, trial->keys[key], trial->probes[probe]);
			GgVerdict verdict = verdicts[(size_t) probe * trial->key_count + key];
			bool may_doubt = isnan(trial->keys[key].xlo) ? truth : !(trial->query.flags & GG_EXACT);

			if (verdict == GG_DOUBTFUL ? !may_doubt : truth != (verdict == GG_CERTAIN))
				fail_msg("probe %u, key %u, relation %u: verdict %d", probe, key,
						 trial->query.relation, verdict);
		}
	free(verdicts);
	return certain;
}

static uint32_t
cpu_check(const Trial *trial)
{
	HitList found = {must_alloc(trial->hit_room, sizeof(GgHit)), 0, trial->hit_room};
	uint64_t *scratch = must_alloc(trial->probe_count, 3 * sizeof(uint64_t));
	uint32_t certain = 0;

	for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
	{
		assert_int_equal(tree_search(&trial->tree, variant, trial->query, trial->probe_boxes,
									 trial->probe_count, scratch, &found),
						 TRAVERSAL_DONE);
		certain = assert_hits(trial, found.hits, found.count);
	}
	free(found.hits);
	free(scratch);
	return certain;
}

static Rig
trial_rig(const Trial *trial, uint64_t capacity, uint32_t hit_room)
{
	Rig rig = rig_create(test_gpu(), &trial->tree, capacity, trial->probe_count, hit_room);

	memcpy(rig.probes, trial->probe_boxes, trial->probe_count * sizeof(GgBox));
	return rig;
}

/* Once cold and once warm, with room for all of the tree or for little of it. */
static uint32_t
device_check(const Trial *trial)
{
	Rig rig = trial_rig(trial, random_below(2) ? 1 << 24 : 1 << 16, trial->hit_room);
	uint32_t certain = 0;

	for (int run = 0; run < 2; run++)
	{
		Reply reply = rig_run(&rig, trial->query, trial->probe_count);

		assert_int_equal(reply.status, REPLY_DONE);
		certain = assert_hits(trial, rig.hits, reply.count);
	}
	rig_free(&rig);
	return certain;
}

static void
check_every_kind(uint32_t (*check)(const Trial *))
{
	static const GgQuery kinds[] = {
		{0, GG_EXACT, 0},
		{0, GG_EXACT | GG_SPECIALS_PASS_INNER | GG_SPECIALS_PASS_LEAF, 0},
		{0, 0, 0},
		{0, 0, WIDENING},
		{0, GG_NEVER_CERTAIN, WIDENING}};
	static const uint32_t key_counts[] = {0, 1, 17, 300, 1500}, probe_counts[] = {0, 1, 37, 301},
						  fanouts[] = {3, 16, 50, 291};
	uint32_t turn = 0;

	for (uint32_t kind = 0; kind < LENGTH(kinds); kind++)
		for (uint32_t relation = GG_OVERLAPS; relation <= GG_SAME; relation++)
		{
			GgQuery query = {relation, kinds[kind].flags, kinds[kind].widening};
			bool is_ever_certain = (query.flags & GG_EXACT) ||
								   (relation != GG_SAME && !(query.flags & GG_NEVER_CERTAIN));
			uint32_t certain = 0;

			for (uint32_t round = 0; round < (small_sizes_only() ? 1 : 3 * LENGTH(worlds));
				 round++, turn++)
			{
				Trial trial = round == 0
								  ? trial_create(worlds[1], query, 400, 60, 20)
								  : trial_create(worlds[round % LENGTH(worlds)], query,
												 key_counts[turn % LENGTH(key_counts)],
												 probe_counts[random_below(LENGTH(probe_counts))],
												 fanouts[random_below(LENGTH(fanouts))]);

				certain += check(&trial);
				trial_free(&trial);
			}
			assert_int_equal(certain > 0, is_ever_certain);
		}
}

static void
cpu_agrees_with_brute_force(void **state)
{
	check_every_kind(cpu_check);
}

static void
device_agrees_with_brute_force(void **state)
{
	check_every_kind(device_check);
}

static const GgQuery overlap = {GG_OVERLAPS, GG_EXACT, 0};

static void
large_batches_agree_with_brute_force(void **state)
{
	Trial trial = trial_create(worlds[small_sizes_only() ? 0 : 1], overlap,
							   small_sizes_only() ? 20 : 500, 9001, 5);

	assert_int_equal(cpu_check(&trial), device_check(&trial));
	trial_free(&trial);
}

static void
a_bfs_resumes_when_its_nodes_arrive(void **state)
{
	static Bfs bfs;
	Trial trial = trial_create(worlds[0], overlap, 3000, 500, 9);
	HitList found = {must_alloc(trial.hit_room, sizeof(GgHit)), 0, trial.hit_room};
	uint32_t ids[500], stops = 0;
	TraversalStatus status = TRAVERSAL_MISSING;

	for (uint32_t i = 0; i < LENGTH(ids); i++)
		ids[i] = i;
	bfs_start(&bfs, cpu_variants(), overlap, trial.probe_boxes, ids, LENGTH(ids),
			  (FusedCounters){0});
	for (; status != TRAVERSAL_DONE; status = bfs_advance(&bfs, trial.tree.nodes, &found))
	{
		assert_int_not_equal(status, TRAVERSAL_FULL);
		if (status != TRAVERSAL_MISSING)
			continue;
		for (uint32_t node = 0; node < trial.tree.node_count; node++)
			trial.tree.nodes[node].flags &= ~GG_NODE_READY;
		if (bfs.aside_count > 0)
			trial.tree.nodes[bfs.aside[0].node].flags |= GG_NODE_READY;
		stops++;
	}
	assert_true(stops > 100);
	assert_hits(&trial, found.hits, found.count);
	free(found.hits);
	trial_free(&trial);
}

static void
a_device_lists_the_nodes_that_the_host_lacks(void **state)
{
	Trial trial = trial_create(worlds[0], overlap, 1000, 40, 9);
	Rig rig = trial_rig(&trial, 1 << 20, trial.hit_room);
	uint32_t rounds = 0;
	Reply reply;

	for (uint32_t node = 0; node < trial.tree.node_count; node++)
		rig.sources[node].flags &= ~GG_NODE_READY;
	for (; (reply = rig_run(&rig, overlap, trial.probe_count)).status == REPLY_MISSING; rounds++)
		for (uint32_t i = 0; i < reply.count; i++)
		{
			assert_false(rig.sources[rig.missing[i]].flags & GG_NODE_READY);
			rig.sources[rig.missing[i]].flags |= GG_NODE_READY;
		}
	assert_true(rounds >= trial.tree.levels);
	assert_hits(&trial, rig.hits, reply.count);
	rig_free(&rig);
	trial_free(&trial);
}

static void
hits_are_never_cut_off(void **state)
{
	Trial trial = trial_create(worlds[1], overlap, 200, 50, 16);
	uint32_t hits = cpu_check(&trial);
	uint64_t scratch[3 * 50];

	for (uint32_t room = hits - 1; room <= hits; room++)
	{
		Rig rig = trial_rig(&trial, 1 << 20, room);
		HitList found = {must_alloc(room, sizeof(GgHit)), 0, room};

		assert_int_equal(rig_run(&rig, overlap, trial.probe_count).status,
						 room < hits ? REPLY_FULL : REPLY_DONE);
		assert_int_equal(tree_search(&trial.tree, cpu_variants(), overlap, trial.probe_boxes,
									 trial.probe_count, scratch, &found),
						 room < hits ? TRAVERSAL_FULL : TRAVERSAL_DONE);
		free(found.hits);
		rig_free(&rig);
	}
	trial_free(&trial);
}

RUN_TESTS(cmocka_unit_test(cpu_agrees_with_brute_force),
		  cmocka_unit_test(device_agrees_with_brute_force),
		  cmocka_unit_test(large_batches_agree_with_brute_force),
		  cmocka_unit_test(a_bfs_resumes_when_its_nodes_arrive),
		  cmocka_unit_test(a_device_lists_the_nodes_that_the_host_lacks),
		  cmocka_unit_test(hits_are_never_cut_off))
