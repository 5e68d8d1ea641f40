/*
 * Depth-first traversals against brute force in float8, on each CPU variant and on a device.  No
 * distance may be overstated, and no match nearer than a probe's distance bound may be missing.
 */
#include <math.h>

#include "check.h"
#include "engine/image.h"

typedef struct Trial
{
	GgQuery query;
	uint32_t key_count, probe_count;
	GgBox *keys, *probes;
	Tree tree;
	HitList found;
	DfsResults results;
} Trial;

/* On a grid, so that ties are common. */
static GgBox
random_box(uint32_t cells, uint32_t widest, float step)
{
	float x = step * (float) random_below(cells), y = step * (float) random_below(cells);

	return (GgBox){x, y, x + step * (float) random_below(widest),
				   y + step * (float) random_below(widest)};
}

static void
trial_init(Trial *trial, GgQuery query, uint32_t key_count, uint32_t probe_count, uint32_t fanout,
		   float step)
{
	uint32_t cells = 2 + 2 * (uint32_t) sqrt(key_count), widest = 1 + random_below(2) * 4;
	uint32_t boxes = probe_count * query_boxes(&query), room = probe_count * query.keep;

	*trial = (Trial){query,
					 key_count,
					 probe_count,
					 must_alloc(key_count, sizeof(GgBox)),
					 must_alloc(boxes, sizeof(GgBox)),
					 .found = {must_alloc(room, sizeof(GgHit)), 0, room},
					 .results = {&trial->found, must_alloc(room, sizeof(double)),
								 must_alloc(probe_count, sizeof(float))}};
	for (uint32_t i = 0; i < key_count; i++)
		trial->keys[i] =
			random_below(200) == 0 ? (GgBox){NAN, NAN, NAN, NAN} : random_box(cells, widest, step);
	for (uint32_t i = 0; i < boxes; i++)
		trial->probes[i] = random_box(
			cells,
			(query.flags & GG_WINDOWED) && (i + 1) % query_boxes(&query) == 0 ? cells / 2 : 2,
			step);
	trial->tree = tree_build(trial->keys, key_count, fanout, true);
}

static void
trial_free(Trial *trial)
{
	free(trial->keys);
	free(trial->probes);
	free(trial->found.hits);
	free(trial->results.distances);
	free(trial->results.bounds);
	tree_free(&trial->tree);
}

/* Returns the key's true distance, or a negative number if it is no match. */
static double
true_distance(const Trial *trial, uint32_t probe, GgBox key)
{
	const GgBox *boxes = &trial->probes[(size_t) probe * query_boxes(&trial->query)];
	GgBox window = boxes[query_boxes(&trial->query) - 1];

	if (isnan(key.xlo) ||
		((trial->query.flags & GG_WINDOWED) &&
		 !(trial->query.relation == GG_WITHIN ? box_encloses(window, key)
											  : box_encloses(key, box_flip(window)))))
		return -1;
	return hypot(fmax(fmax((double) key.xlo - boxes->xhi, (double) boxes->xlo - key.xhi), 0),
				 fmax(fmax((double) key.ylo - boxes->yhi, (double) boxes->ylo - key.yhi), 0));
}

static const GgHit *
assert_probe(const Trial *trial, const GgHit *hit, bool *taken)
{
	const GgHit *first = hit, *end = trial->found.hits + trial->found.count;
	uint32_t probe = hit->probe;
	float bound = trial->results.bounds[probe];

	for (; hit < end && hit->probe == probe; hit++)
	{
		const double *least = &trial->results.distances[hit - trial->found.hits];
		double distance = true_distance(trial, probe, trial->keys[hit->block]);

		assert_false(taken[hit->block]);
		taken[hit->block] = true;
		assert_true(*least <= distance && *least <= bound && (hit == first || least[-1] <= *least));
		assert_true(*least >= fmin(distance * 0.9999 - 1e-18, 1e19));
	}
	assert_true(isinf(bound) ? hit - first < trial->query.keep
							 : hit - first == query_hits(&trial->query));
	return hit;
}

static void
assert_results(const Trial *trial)
{
	bool *taken = must_alloc(trial->probe_count, trial->key_count);

	for (const GgHit *hit = trial->found.hits; hit < trial->found.hits + trial->found.count;)
		hit = assert_probe(trial, hit, taken + (size_t) hit->probe * trial->key_count);
	for (uint32_t probe = 0; probe < trial->probe_count; probe++)
		for (uint32_t key = 0; key < trial->key_count; key++)
		{
			double distance = true_distance(trial, probe, trial->keys[key]);

			if (distance >= 0 && !taken[(size_t) probe * trial->key_count + key])
				assert_true(distance >= trial->results.bounds[probe]);
		}
	free(taken);
}

static Rig
trial_rig(const Trial *trial, uint64_t capacity)
{
	uint32_t boxes = trial->probe_count * query_boxes(&trial->query);
	Rig rig = rig_create(test_gpu(), &trial->tree, capacity, boxes, trial->found.room);

	memcpy(rig.probes, trial->probes, boxes * sizeof(GgBox));
	return rig;
}

static void
assert_candidates(Trial *trial, const Rig *rig)
{
	trial->found.count = 0;
	for (uint32_t i = 0; i < trial->probe_count; i++)
		candidates_to_hits(&trial->query, trial->probes, i,
						   (const uint64_t *) rig->hits + (size_t) i * trial->query.keep,
						   trial->tree.nodes, trial->results);
	assert_results(trial);
}

static void
cpu_check(Trial *trial)
{
	uint64_t *scratch = must_alloc(trial->probe_count, 3 * sizeof(uint64_t));

	for (const CpuVariant *variant = cpu_variants(); variant->name != NULL; variant++)
	{
		assert_int_equal(tree_dfs(&trial->tree, variant, trial->query, trial->probes,
								  trial->probe_count, scratch, trial->results),
						 TRAVERSAL_DONE);
		assert_results(trial);
	}
	free(scratch);
}

static Reply
device_check_within(Trial *trial, uint64_t capacity)
{
	Rig rig = trial_rig(trial, capacity);
	Reply reply = rig_run(&rig, trial->query, trial->probe_count);

	assert_int_equal(reply.status, REPLY_DONE);
	assert_candidates(trial, &rig);
	rig_free(&rig);
	return reply;
}

static void
device_check(Trial *trial)
{
	device_check_within(trial, 1 << 22);
}

static void
trials_run(void (*check)(Trial *), uint32_t count)
{
	static const GgQuery queries[] = {{.flags = GG_ORDERED},
									  {GG_OVERLAPS, GG_EXACT | GG_ORDERED | GG_WINDOWED},
									  {GG_WITHIN, GG_EXACT | GG_ORDERED | GG_WINDOWED},
									  {GG_OVERLAPS, GG_EXACT | GG_WINDOWED},
									  {GG_WITHIN, GG_EXACT | GG_WINDOWED}};
	static const uint32_t keeps[] = {2, 6, GG_FEW, GG_FEW + 1, 70, MOST_KEPT};
	static const uint32_t sizes[] = {0, 1, 16, 17, 300, 1500, 1500};
	static const uint32_t fanouts[] = {3, 16, 130, 400};
	static const float steps[] = {1, 1, 0.1f, 1e-24f, 1e30f};

	for (uint32_t i = 0; i < count; i++)
	{
		GgQuery query = queries[i % LENGTH(queries)];
		Trial trial;

		query.keep = keeps[random_below(LENGTH(keeps) - small_sizes_only())];
		trial_init(&trial, query, sizes[random_below(LENGTH(sizes) - 2 * small_sizes_only())],
				   small_sizes_only() ? 10 : 70, fanouts[random_below(LENGTH(fanouts))],
				   steps[random_below(LENGTH(steps))]);
		check(&trial);
		trial_free(&trial);
	}
}

static void
cpu_agrees_with_brute_force(void **state)
{
	trials_run(cpu_check, 300);
}

static void
device_agrees_with_brute_force(void **state)
{
	trials_run(device_check, small_sizes_only() ? 5 : 100);
}

static const GgQuery nearest = {.flags = GG_ORDERED, .keep = 6};

/* Enough probes to be sorted. */
static void
a_dfs_waits_for_pages_on_a_small_device(void **state)
{
	Trial trial;

	trial_init(&trial, nearest, small_sizes_only() ? 600 : 3000, small_sizes_only() ? 20 : 9000, 20,
			   1);
	assert_true(device_check_within(&trial, trial.tree.bytes / 5).after.evictions > 0);
	trial_free(&trial);
}

static void
a_device_lists_the_nodes_that_the_host_lacks(void **state)
{
	uint32_t rounds = 0;
	Trial trial;
	Reply reply;
	Rig rig;

	trial_init(&trial, nearest, 2000, small_sizes_only() ? 2 : 30, 16, 1);
	rig = trial_rig(&trial, 1 << 20);
	for (uint32_t node = 1; node < trial.tree.node_count; node++)
		rig.sources[node].flags &= ~GG_NODE_READY;
	for (; (reply = rig_run(&rig, nearest, trial.probe_count)).status == REPLY_MISSING; rounds++)
		for (uint32_t i = 0; i < reply.count; i++)
			rig.sources[rig.missing[i]].flags |= GG_NODE_READY;
	assert_in_range(rounds, trial.tree.levels - 1, 20);
	assert_candidates(&trial, &rig);
	rig_free(&rig);
	trial_free(&trial);
}

static void
first_matches_end_the_search(void **state)
{
	Trial trial;

	trial_init(&trial, (GgQuery){GG_OVERLAPS, GG_EXACT | GG_WINDOWED, 0, 1}, 3000, 10, 16, 1);
	for (uint32_t i = 0; i < trial.probe_count; i++)
		trial.probes[i] = (GgBox){-1e9f, -1e9f, 1e9f, 1e9f};
	assert_in_range(device_check_within(&trial, 1 << 22).pairs, 1,
					3 * trial.probe_count * trial.tree.levels);
	trial_free(&trial);
}

static void
a_dfs_that_meets_all_nodes_asks_for_all_at_once(void **state)
{
	Trial trial;
	Reply reply;
	Rig rig;

	trial_init(&trial, nearest, 600, 2, 16, 1);
	rig = trial_rig(&trial, 1 << 20);
	rig.request.meets_all = true;
	for (uint32_t node = 1; node < trial.tree.node_count; node++)
		rig.sources[node].flags &= ~GG_NODE_READY;
	assert_int_equal(rig_run(&rig, nearest, trial.probe_count).count, trial.tree.node_count - 1);
	memcpy(rig.sources, trial.tree.sources, trial.tree.node_count * sizeof(NodeSource));
	reply = rig_run(&rig, nearest, trial.probe_count);
	assert_true(reply.status == REPLY_DONE && reply.after.page_ins > trial.tree.node_count / 2);
	assert_candidates(&trial, &rig);
	rig.request.most_seconds = 1e-9;
	assert_int_equal(rig_run(&rig, nearest, trial.probe_count).status, REPLY_LATE);
	rig_free(&rig);
	trial_free(&trial);
}

static void
a_stack_too_small_is_refused(void **state)
{
	Trial trial;
	Rig rig;

	trial_init(&trial, nearest, 600, 10, 2, 1);
	rig = trial_rig(&trial, 1 << 22);
	rig.request.levels = 1;
	assert_int_equal(rig_run(&rig, nearest, trial.probe_count).status, REPLY_FULL);
	rig_free(&rig);
	trial_free(&trial);
}

RUN_TESTS(cmocka_unit_test(cpu_agrees_with_brute_force),
		  cmocka_unit_test(device_agrees_with_brute_force),
		  cmocka_unit_test(a_dfs_waits_for_pages_on_a_small_device),
		  cmocka_unit_test(a_device_lists_the_nodes_that_the_host_lacks),
		  cmocka_unit_test(a_dfs_that_meets_all_nodes_asks_for_all_at_once),
		  cmocka_unit_test(first_matches_end_the_search),
		  cmocka_unit_test(a_stack_too_small_is_refused))
